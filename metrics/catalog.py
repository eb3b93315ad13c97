"""The metrics in conf/metrics, and what can be known of any metric without running it."""

import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import asdict
from functools import cache, lru_cache
from importlib import resources
from typing import TYPE_CHECKING, Any

import yaml

from disweep.common.errors import InputError, unknown
from disweep.metrics.core.definition import Metric, Score, Spec, claim, resolve
from disweep.metrics.core.keys import refuse_taken
from disweep.metrics.core.sample import dataset_factors
from disweep.metrics.downstream import check_gbt, gbt

if TYPE_CHECKING:
    from disweep.datasets.base import ImageSet

# A setting that follows a run's config. Outside a run it has the default that is written beside the key.
_FROM_RUN = re.compile(r"\$\{oc\.select:[\w.]+,(\w+)\}")


@cache
def _files() -> dict[str, Any]:
    folder = resources.files("disweep.conf") / "metrics"
    texts = {
        entry.name: entry.read_text("utf-8") for entry in folder.iterdir() if entry.name.endswith(".yaml")
    }
    files = {
        name.removesuffix(".yaml"): yaml.safe_load(_FROM_RUN.sub(r"\1", text)) for name, text in texts.items()
    }
    # A set that also changes its members' settings refers to a run's config, and only Hydra can read it.
    return {name: content for name, content in files.items() if len(content) <= 1}


def _specs(*names: str) -> dict[str, Spec]:
    """The metrics of these files, those of their sets included."""
    specs: dict[str, Spec] = {}
    for content in (_files()[name] for name in names):
        specs |= _specs(*content["defaults"]) if "defaults" in content else deepcopy(content)
    return specs


@cache
def _metrics(*names: str) -> dict[str, Metric]:
    # A file that gives a metric other settings, such as reasoning_paper, is not named after its metric.
    defaults = sorted(name for name, content in _files().items() if name in content)
    return {name: resolve(spec) for name, spec in _specs(*names or ("all", "kumar", *defaults)).items()}


def select(names: Iterable[str]) -> dict[str, tuple[Spec, set[str] | None]]:
    """The metrics behind names of sets, metrics or score keys, each with the keys wanted (None: all)."""
    owners = {key: name for name, metric in _metrics().items() for key in metric.keys()}  # noqa: SIM118
    chosen: dict[str, tuple[Spec, set[str] | None]] = {}
    for name in names:
        if name in _files():
            chosen |= {member: (spec, None) for member, spec in _specs(name).items()}
        elif (owner := owners.get(name)) is None:
            raise unknown("metric", name, {*_files(), *owners})
        elif (keys := chosen.setdefault(owner, (_specs(owner)[owner], set()))[1]) is not None:
            keys.add(name)
    return chosen


def scores(*names: str) -> dict[str, Score]:
    """The scores of these sets or metrics, at their default settings. Without names, all of ours."""
    return {key: score for metric in _metrics(*names).values() for key, score in _declared(metric).items()}


@lru_cache(maxsize=4096)
def describe(key: str) -> Score | None:
    """What our metrics declare for a key, under any settings."""
    return next((score for metric in _metrics().values() if (score := metric.traits.describe(key))), None)


def _declared(metric: Metric) -> dict[str, Score]:
    return {key: score for key in metric.keys() if (score := metric.traits.describe(key))}  # noqa: SIM118


def declared_scores(spec: Spec) -> dict[str, dict[str, Any]]:
    """Each key's label, role and direction. They are stored, so that a report need not import the metric."""
    return {key: asdict(score) for key, score in _declared(resolve(spec)).items()}


def score_keys(spec: Spec) -> list[str]:
    """As far as they are known before the metric runs."""
    return resolve(spec).keys()


def metric_version(spec: Spec) -> int:
    """Check a spec, and return the version that is stored with its scores."""
    return resolve(spec).traits.version


def without_neutral(spec: Spec) -> dict[str, Any]:
    """The spec as a release from before its newer settings would have written it, if it means the same."""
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
