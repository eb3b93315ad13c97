"""What a user asks for, checked before any work is done."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, get_args

from disweep.errors import InputError, unknown
from disweep.metrics.catalog import select
from disweep.metrics.core.columns import Binning
from disweep.metrics.core.definition import Metric, Spec, resolve

# Names of sets, metrics or score keys, and a user's own functions of (codes, factors).
Metrics = str | Callable[..., Any] | Iterable[str | Callable[..., Any]]
Settings = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Chosen:
    metric: Metric
    keys: set[str] | None
    """The scores to report, or None for all."""


@dataclass(frozen=True)
class Request:
    metrics: dict[str, Chosen]
    seed: int
    standardise: bool
    binning: Binning
    baselines: bool
    interval: bool

    def __post_init__(self) -> None:
        if not isinstance(self.seed, Integral):
            raise InputError(f"The seed must be a whole number, not {self.seed!r}.")

    @property
    def needs_factors(self) -> bool:
        return any(chosen.metric.traits.factors != "unused" for chosen in self.metrics.values())


def choose_metrics(metrics: Metrics, settings: Settings | None, binning: Binning) -> dict[str, Chosen]:
    if binning not in get_args(Binning):
        raise unknown("binning", str(binning), get_args(Binning))
    if isinstance(metrics, str):
        metrics = [name.strip() for name in metrics.split(",") if name.strip()]
    entries = [metrics] if callable(metrics) else list(metrics)
    specs = select(entry for entry in entries if isinstance(entry, str))
    for function in (entry for entry in entries if not isinstance(entry, str)):
        name = getattr(function, "__name__", type(function).__name__)
        if name in specs:
            raise InputError(f"Two metrics are called '{name}'. Give each function its own name.")
        specs[name] = {"_target_": function}, None
    if not specs:
        raise InputError("No metric was chosen. Name some, such as all, six or mig,sap.")
    settings = settings or {}
    for name in settings:
        if name not in specs:
            raise unknown("metric among those chosen", name, specs)
    return {
        name: _chosen({**spec, **_narrowed(spec, keys, binning), **settings.get(name, {})}, keys)
        for name, (spec, keys) in specs.items()
    }


def _narrowed(spec: Spec, keys: set[str] | None, binning: Binning) -> dict[str, Any]:
    """The settings that follow from the other options."""
    changes: dict[str, Any] = {"binning": binning} if "binning" in spec else {}
    if "sizes" in spec and keys and not any(key.endswith("efficiency") for key in keys):
        changes["sizes"] = sorted(int(key.rpartition("_")[2]) for key in keys)
    return changes


def _chosen(spec: Spec, keys: set[str] | None) -> Chosen:
    metric = resolve(spec)
    if lost := sorted((keys or set()) - set(metric.keys())):
        raise InputError(f"With these settings there is no score '{lost[0]}'. Ask for the whole metric.")
    return Chosen(metric, keys)
