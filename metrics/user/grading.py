"""From a sample and a request to a scorecard."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from disweep.errors import InputError
from disweep.metrics.core.columns import Floats, standardised
from disweep.metrics.core.definition import MetricResult
from disweep.metrics.core.diagnostics import table_warnings
from disweep.metrics.core.sample import BINS, Sample
from disweep.metrics.core.scoring import evaluate, one_thread, widened
from disweep.metrics.information import information_matrix
from disweep.metrics.user import yardsticks
from disweep.metrics.user.limits import check_work
from disweep.metrics.user.request import Request
from disweep.metrics.user.scorecard import FactorSummary, Scorecard


def grade(
    sample: Sample, latent_names: Sequence[str], request: Request, warn: Callable[[str], None]
) -> Scorecard:
    """Warnings go to `warn` before the long work starts, and into the scorecard."""
    _check(sample, request)
    if request.standardise:
        sample = replace(sample, pool=standardised(sample.pool, like=sample.pool[sample.fit]))
    warnings = table_warnings(sample, latent_names)
    for warning in warnings:
        warn(warning)

    makers = {"shuffled": yardsticks.shuffled, "perfect": yardsticks.perfect}
    makers = makers if request.baselines and sample.varying else {}
    repeats = yardsticks.HALVES if request.interval else 0
    total = len(request.metrics) * (1 + len(makers) + repeats)
    with one_thread(), tqdm(total=total, unit="metric", leave=False, disable=None) as bar:
        result = _run(sample, request, bar)
        baselines = {name: _run(make(sample), request, bar).values for name, make in makers.items()}
        halves = [_run(yardsticks.half(sample, repeat), request, bar).values for repeat in range(repeats)]

    information, entropies = _information(sample)
    matrices = {"mutual_information": information, **result.matrices} if sample.varying else {}
    names = list(sample.factors.names) if sample.factors else []
    return Scorecard(
        scores=result.values,
        reasons=result.reasons,
        intervals=yardsticks.intervals(result.values, halves) if halves else {},
        baselines=baselines,
        factors=_summaries(sample, information / entropies, latent_names),
        matrices={key: pd.DataFrame(matrix, list(latent_names), names) for key, matrix in matrices.items()},
        warnings=warnings + result.warnings,
        setup=_setup(sample, request),
    )


def require_factors(request: Request, cause: str) -> None:
    if request.needs_factors:
        raise InputError(
            f"{cause} Without factors only the label-free scores exist (--metrics unsupervised)."
        )


def _check(sample: Sample, request: Request) -> None:
    classes = 1
    if sample.varying:
        classes = max(len(np.unique(column)) for column in sample.factor_values(binned=True)[sample.fit].T)
    check_work(len(sample.rows), sample.pool.shape[1], classes)
    if sample.factors is not None and not sample.varying:
        require_factors(request, "No factor has more than one value among the fitting rows.")


def _run(sample: Sample, request: Request, bar: "tqdm[Any]") -> MetricResult:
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


def _setup(sample: Sample, request: Request) -> dict[str, Any]:
    return {
        "rows": len(sample.pool),
        "fit_rows": len(sample.fit),
        "test_rows": len(sample.test),
        "latents": sample.pool.shape[1],
        "seed": int(request.seed),
        "standardise": request.standardise,
        "binning": request.binning,
        "metrics": {
            name: {"version": chosen.metric.traits.version, "settings": chosen.metric.settings}
            for name, chosen in request.metrics.items()
        },
    }
