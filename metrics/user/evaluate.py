"""From a sample and what a user asks for to a scorecard, with its baselines and intervals."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, get_args

import numpy as np
import pandas as pd
from tqdm import tqdm

from disweep.common.errors import InputError, unknown
from disweep.common.seeding import stream_seed
from disweep.common.text import counted, listed
from disweep.common.vector_codes import UnitComponents
from disweep.metrics.catalog import check_metrics, select
from disweep.metrics.core.columns import Array, Binning, Floats, Indices, standardised, varies
from disweep.metrics.core.definition import Metric, MetricResult, Spec, resolve
from disweep.metrics.core.diagnostics import table_warnings
from disweep.metrics.core.sample import BINS, Sample
from disweep.metrics.core.scoring import evaluate, one_thread, widened
from disweep.metrics.information import information_matrix
from disweep.metrics.user.inputs import MAX_LATENTS, check_work
from disweep.metrics.user.scorecard import FactorSummary, Scorecard, ScoreNote, ScoreWarning
from disweep.tables.reading import MAX_COLUMNS

# Names of sets, metrics or score keys, and a user's own functions of (codes, factors).
Metrics = str | Callable[..., Any] | Iterable[str | Callable[..., Any]]
Settings = Mapping[str, Mapping[str, Any]]
HALVES = 10
# Student's t at 97.5%, with HALVES - 1 degrees of freedom.
_T_QUANTILE = 2.262
_AT_MOST_ONE = re.compile(
    "beta_vae|factor_vae|z_diff|mig|modularity|explicitness|irs|dci_|sap|mcc|info|.*_accuracy"
)
Scores = Mapping[str, float | None]


@dataclass(frozen=True)
class Chosen:
    """A metric that the user asked for."""

    metric: Metric
    keys: set[str] | None
    """The scores to report, or None for all."""


@dataclass(frozen=True)
class ScoreRequest:
    """What to score and how. The fields are the arguments of `disweep.score`."""

    metrics: dict[str, Chosen]
    seed: int
    standardise: bool
    binning: Binning
    baselines: bool
    interval: bool
    pca: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.seed, Integral):
            raise InputError(f"The seed must be a whole number, not {self.seed!r}.")
        if self.pca is not None and not (isinstance(self.pca, Integral) and 1 <= self.pca <= MAX_LATENTS):
            raise InputError(f"--pca must be a whole number from 1 to {MAX_LATENTS:,}, not {self.pca!r}.")

    @property
    def most_latents(self) -> int:
        """The limit on the columns of the codes."""
        return MAX_LATENTS if self.pca is None else MAX_COLUMNS

    @property
    def needs_factors(self) -> bool:
        """Whether any of the metrics uses factors."""
        return any(chosen.metric.traits.factors != "unused" for chosen in self.metrics.values())


def choose_metrics(metrics: Metrics, settings: Settings | None, binning: Binning) -> dict[str, Chosen]:
    """Resolve and check the `metrics`, `settings` and `binning` that `disweep.score` takes."""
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
    full = {
        name: {**spec, **_narrowed(spec, keys, binning), **settings.get(name, {})}
        for name, (spec, keys) in specs.items()
    }
    check_metrics(full, in_run=False)
    return {name: _chosen(full[name], keys) for name, (_, keys) in specs.items()}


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


def grade(
    sample: Sample,
    latent_names: Sequence[str],
    request: ScoreRequest,
    warn: Callable[[str, type[Warning]], None],
    notes: Sequence[str] = (),
) -> Scorecard:
    """Score a sample. Every note and warning goes to `warn`, and into the scorecard.

    Args:
        sample: The codes and factors. Its pool may have the shape (rows, units, width).
        latent_names: A name for each latent or unit.
        request: What to score and how.
        warn: Is given a message and its category, before the long work starts where possible.
        notes: What was picked, paired anew, dropped or ignored in making the sample.
    """
    _check(sample, request)
    notes = [*notes, *_ignored(sample, request)]
    if sample.pool.ndim == 3:
        components = UnitComponents(sample.pool[sample.fit])
        sample, notes = _transformed(sample, components), [*notes, components.note]
    if request.pca is not None:
        sample, note = _principal_components(sample, request.pca)
        latent_names, notes = [f"pc{number + 1}" for number in range(request.pca)], [*notes, note]
    if request.standardise:
        sample = _transformed(sample, partial(standardised, like=sample.pool[sample.fit]))
    warnings = table_warnings(sample, latent_names)
    for note in notes:
        warn(note, ScoreNote)
    for warning in warnings:
        warn(warning, ScoreWarning)

    makers = {"shuffled": shuffled, "perfect": perfect}
    makers = makers if request.baselines and sample.varying else {}
    repeats = HALVES if request.interval else 0
    # A metric that chooses its own rows would choose others in each half, so it gets no interval.
    by_split = {
        name: chosen for name, chosen in request.metrics.items() if chosen.metric.traits.choose is None
    }
    total = len(request.metrics) * (1 + len(makers)) + len(by_split) * repeats
    with one_thread(), tqdm(total=total, unit="metric", leave=False, disable=None) as bar:
        result = _run(sample, request, bar)
        baselines = {name: _run(make(sample), request, bar).values for name, make in makers.items()}
        halved = replace(request, metrics=by_split)
        halves = [_run(half(sample, repeat), halved, bar).values for repeat in range(repeats)]

    information, entropies = _information(sample)
    matrices = {"mutual_information": information, **result.matrices} if sample.varying else {}
    names = list(sample.factors.names) if sample.factors else []
    for warning in result.warnings:
        warn(warning, ScoreWarning)
    return Scorecard(
        scores=result.values,
        reasons=result.reasons,
        intervals=intervals(result.values, halves) if halves else {},
        baselines=baselines,
        factors=_summaries(sample, information / entropies, latent_names),
        matrices={key: pd.DataFrame(matrix, list(latent_names), names) for key, matrix in matrices.items()},
        warnings=notes + warnings + result.warnings,
        setup=_setup(sample, request),
    )


def require_factors(request: ScoreRequest, cause: str) -> None:
    """Refuse a `request` that needs factors, with the `cause` of there being none."""
    if request.needs_factors:
        raise InputError(
            f"{cause} Without factors only the label-free scores exist (--metrics unsupervised)."
        )


def _ignored(sample: Sample, request: ScoreRequest) -> list[str]:
    notes = []
    if request.baselines and not sample.varying:
        notes.append("There are no baselines, because there are no factors that vary.")
    choosing = [name for name, chosen in request.metrics.items() if chosen.metric.traits.choose]
    if request.interval and choosing:
        notes.append(f"A metric that draws its own rows gets no interval: {listed(choosing)}.")
    return notes


def _check(sample: Sample, request: ScoreRequest) -> None:
    classes = 1
    if sample.varying:
        classes = max(len(np.unique(column)) for column in sample.factor_values(binned=True)[sample.fit].T)
    check_work(len(sample.rows), request.pca or sample.pool.shape[1], classes)
    if sample.factors is not None and not sample.varying:
        require_factors(request, "No factor has more than one value among the fitting rows.")


def _principal_components(sample: Sample, count: int) -> tuple[Sample, str]:
    """They are found on the fitting rows alone, so that the test rows stay unseen."""
    from sklearn.decomposition import PCA

    fitting = sample.pool[sample.fit]
    if count > min(fitting.shape):
        raise InputError(
            f"--pca {count} asks for more components than {fitting.shape[1]:,} latents in {len(fitting):,} "
            "fitting rows have. Ask for fewer."
        )
    if not varies(fitting).any():
        raise InputError("Every latent is constant, so there are no principal components.")
    # scikit-learn squares a narrow table, for which float32 has too few digits.
    fitting = fitting.astype(np.float64) if fitting.shape[1] <= 1000 else fitting
    with one_thread():
        pca = PCA(count, random_state=stream_seed(sample.seed, "scoring", "pca") % 2**32).fit(fitting)
        # Below this, a component is rounding noise, which the scores would magnify.
        if (real := int((pca.singular_values_ > 1e-5 * pca.singular_values_[0]).sum())) < count:
            raise InputError(f"The codes vary in only {counted(real, 'direction')}. Give --pca {real}.")
        return _transformed(sample, pca.transform), (
            f"The scores are those of {counted(count, 'principal component')}, which keep "
            f"{pca.explained_variance_ratio_.sum():.0%} of the variance. PCA turns the axes, so scores "
            "that look at single latents no longer describe yours."
        )


def _transformed(sample: Sample, transform: Callable[[Array], Array]) -> Sample:
    extras = {
        name: extra if isinstance(extra, str) else replace(extra, codes=transform(extra.codes))
        for name, extra in sample.extras.items()
    }
    return replace(sample, pool=transform(sample.pool), extras=extras)


def _run(sample: Sample, request: ScoreRequest, bar: "tqdm[Any]") -> MetricResult:
    merged = MetricResult()
    for name, chosen in request.metrics.items():
        bar.set_description(name)
        result = evaluate(name, chosen.metric, sample)
        keys = [key for key in result.values if chosen.keys is None or key in chosen.keys]
        if clash := [key for key in keys if key in merged.values]:
            raise InputError(f"Two metrics give a score called '{clash[0]}'. Rename the one from {name}.")
        merged.values |= {key: result.values[key] for key in keys}
        merged.reasons |= {key: result.reasons[key] for key in keys if key in result.reasons}
        merged.matrices |= result.matrices
        merged.warnings += result.warnings
        bar.update()
    return merged


def _information(sample: Sample) -> tuple[Floats, Floats]:
    """For every factor; one that was left out gets no information and an entropy of 1."""
    shape = sample.pool.shape[1], len(sample.factors.names) if sample.factors else 0
    matrix, entropies = np.zeros(shape), np.ones(shape[1])
    if sample.varying:
        classes = sample.factor_values(binned=True)[sample.fit]
        narrow, entropies[sample.varying] = information_matrix(
            sample.pool[sample.fit], classes, BINS, sample.binning
        )
        matrix = widened(narrow, sample)
    return matrix, entropies


def _summaries(sample: Sample, shares: Floats, latent_names: Sequence[str]) -> list[FactorSummary]:
    if sample.factors is None:
        return []
    summaries = []
    for index, (name, kind) in enumerate(zip(sample.factors.names, sample.factors.kinds, strict=True)):
        column = shares[:, index]
        ranked = [(latent_names[row], float(column[row])) for row in np.argsort(-column, kind="stable")[:2]]
        best, second, *_ = [*(entry for entry in ranked if entry[1] > 0), (None, 0.0), (None, 0.0)]
        values = len(np.unique(sample.factors.values[:, index]))
        summaries.append(FactorSummary(name, kind, values, *best, *second))
    return summaries


def _setup(sample: Sample, request: ScoreRequest) -> dict[str, Any]:
    return {
        "rows": len(sample.pool),
        "fit_rows": len(sample.fit),
        "test_rows": len(sample.test),
        "latents": sample.pool.shape[1],
        "seed": int(request.seed),
        "standardise": request.standardise,
        "pca": request.pca and int(request.pca),
        "binning": request.binning,
        "metrics": {
            name: {"version": chosen.metric.traits.version, "settings": chosen.metric.settings}
            for name, chosen in request.metrics.items()
        },
    }


def shuffled(sample: Sample) -> Sample:
    """Return `sample` with its codes in a random order, unrelated to the factors."""
    random = np.random.default_rng(stream_seed(sample.seed, "scoring", "shuffled codes"))
    return replace(sample, pool=random.permutation(sample.pool), extras={})


def perfect(sample: Sample) -> Sample:
    """Return `sample` with one latent per factor, which is that factor at a VAE's scale."""
    return replace(sample, pool=standardised(sample.factor_values(binned=False)), extras={})


def half(sample: Sample, repeat: int) -> Sample:
    """Return a random half, seeded by `repeat`, of `sample`'s fitting rows, test rows and others.

    A score varies between such halves as much as it would between new tables of the full size (the
    delete-half jackknife). A bootstrap would repeat rows, which inflates mutual information.
    """
    seed = stream_seed(sample.seed, "scoring", "half", str(repeat))
    random = np.random.default_rng(seed)

    def halved(rows: Indices) -> Indices:
        return random.permutation(rows)[: (len(rows) + 1) // 2]

    fit, test = halved(sample.fit), halved(sample.test)
    others = halved(np.setdiff1d(np.arange(len(sample.pool)), sample.rows))
    kept = np.unique(np.concatenate([fit, test, others]))
    factors = None if sample.factors is None else sample.factors.rows(kept)
    fit, test = np.searchsorted(kept, fit), np.searchsorted(kept, test)
    return replace(sample, pool=sample.pool[kept], factors=factors, fit=fit, test=test, seed=seed, extras={})


def intervals(scores: Scores, halves: Sequence[Scores]) -> dict[str, tuple[float, float]]:
    """Return 95% intervals for those of the `scores` that each of the `halves` has too."""
    bounds = {}
    for key, score in scores.items():
        values = [value for each in halves if (value := each.get(key)) is not None]
        if score is not None and len(values) == len(halves):
            reach = _T_QUANTILE * float(np.std(values, ddof=1))
            floor = 0.0 if min(score, *values) >= 0 else -np.inf
            bounded = score <= 1 and _AT_MOST_ONE.match(key)
            bounds[key] = max(score - reach, floor), min(score + reach, 1.0 if bounded else np.inf)
    return bounds
