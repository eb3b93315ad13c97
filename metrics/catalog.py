"""The metrics in conf/metrics, and what can be known of any metric without running it."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from disweep.common.errors import InputError, unknown
from disweep.config import defaults
from disweep.metrics.core.definition import Metric, Score, Spec, claim, resolve
from disweep.metrics.core.keys import refuse_taken
from disweep.metrics.core.sample import dataset_factors
from disweep.metrics.downstream import check_gbt, gbt

if TYPE_CHECKING:
    from disweep.datasets.base import ImageSet


@cache
def _metrics(*names: str) -> dict[str, Metric]:
    """The metrics of these files, or all built-in ones with the study's first."""
    if not names:
        # A set, or a file of other settings such as reasoning_paper, is not named after a metric in it.
        singles = [name for name in defaults.names("metrics") if name in defaults.written("metrics", name)]
        order = [
            name for group in ("all", "kumar") for name in defaults.written("metrics", group)["defaults"]
        ]
        names = tuple(dict.fromkeys([*order, *singles]))
    return {
        name: resolve(spec) for file in names for name, spec in defaults.resolved("metrics", file).items()
    }


def select(names: Iterable[str]) -> dict[str, tuple[Spec, set[str] | None]]:
    """Return the metrics behind `names` of sets, metrics or scores, each with its wanted keys (None: all).

    >>> select(["dci_completeness"])["dci"][1], list(select(["kumar"]))
    ({'dci_completeness'}, ['z_diff', 'sap_kumar', 'sap_grouped', 'attributes'])
    """
    chosen: dict[str, tuple[Spec, set[str] | None]] = {}
    for name in names:
        if name in defaults.names("metrics"):
            chosen |= {member: (spec, None) for member, spec in defaults.resolved("metrics", name).items()}
            continue
        owners = {key: owner for owner, metric in _metrics().items() for key in metric.keys()}  # noqa: SIM118
        if (owner := owners.get(name)) is None:
            raise unknown("metric", name, {*defaults.names("metrics"), *owners})
        _, keys = chosen.setdefault(owner, (defaults.resolved("metrics", owner)[owner], set()))
        if keys is not None:
            keys.add(name)
    return chosen


def scores(*names: str) -> dict[str, Score]:
    """Return the scores of the sets or metrics called `names`, at their default settings; by default all."""
    return {key: score for metric in _metrics(*names).values() for key, score in _declared(metric).items()}


@lru_cache(maxsize=4096)
def describe(key: str) -> Score | None:
    """Return what a built-in metric declares for `key`, under any settings."""
    return next((score for metric in _metrics().values() if (score := metric.traits.describe(key))), None)


def _declared(metric: Metric) -> dict[str, Score]:
    return {key: score for key in metric.keys() if (score := metric.traits.describe(key))}  # noqa: SIM118


def declared_scores(spec: Spec) -> dict[str, dict[str, Any]]:
    """Return the label, role and direction of each key of `spec`.

    A run stores them, so that a report need not import the metric.
    """
    return {key: asdict(score) for key, score in _declared(resolve(spec)).items()}


def metric_version(spec: Spec) -> int:
    """Check `spec`, and return the version that is stored with its scores."""
    return resolve(spec).traits.version


def without_neutral(spec: Spec) -> dict[str, Any]:
    """Return `spec` without the later settings that have their neutral value.

    That is the spec which an earlier release stored for the same numbers.
    """
    neutral = resolve(spec).traits.neutral
    return {name: value for name, value in spec.items() if name not in neutral or neutral[name] != value}


def check_metrics(metrics: Mapping[str, Spec], *, in_run: bool = True) -> None:
    """Refuse now what would otherwise go wrong only once the scoring has begun.

    Args:
        metrics: Specs by name.
        in_run: Whether the scores will stand beside a run's own values, whose names they must not take.
    """
    owners: dict[str, str] = {}
    for name, spec in metrics.items():
        metric = resolve(spec)
        claim(owners, name, metric.keys())
        if in_run:
            refuse_taken(name, metric.keys())
        if metric.function is gbt:
            check_gbt(metric.in_effect["library"], metric.in_effect["step_limit"])


def check_dataset(metrics: Mapping[str, Spec], data: "ImageSet", dataset: str) -> None:
    """Refuse, before a run trains, a dataset on which one of its metrics can give no score.

    Only a metric that asks for it is checked. The others give null, with the reason.

    Args:
        metrics: Specs by name.
        data: The opened dataset.
        dataset: Its name, for the message.
    """
    for name, spec in metrics.items():
        metric = resolve(spec)
        if metric.traits.refuses_dataset and metric.traits.choose:
            labelled = None if data.factors is None else data.factors[data.labelled_rows]
            factors = dataset_factors(labelled, data.factor_names, data.categorical)
            try:
                if factors is None:
                    raise InputError("It needs factors, and there are none. Leave the metric out.")
                metric.traits.choose(factors.values, factors.names, 0, metric.in_effect)
            except InputError as error:
                raise InputError(f"The metric {name} cannot score {dataset}. {error}") from error
