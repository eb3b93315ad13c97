"""Scoring a trained model from one encoded pool of images."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from disweep.errors import InputError, unknown
from disweep.metrics.diagnostics import check_finite, factor_warnings, latent_warnings
from disweep.metrics.evaluation import Sample, evaluate, one_thread
from disweep.metrics.factors import dataset_factors
from disweep.metrics.result import Array, Indices, MetricResult
from disweep.metrics.spec import Spec, resolve
from disweep.metrics.split import FIT_ROWS, TEST_ROWS
from disweep.seeding import stream_seed

__all__ = ["REPRESENTATIONS", "MetricResult", "Rows", "choose_rows", "metric_version", "score_posterior"]

REPRESENTATIONS = ("mean", "sampled")
# The BetaVAE and FactorVAE scores need many rows for each value of a factor. A dataset up to this size
# is encoded whole, and a larger one gives at least as many images as the study fits and tests on.
_WHOLE_DATASET = 50_000
_SMALLEST_POOL = FIT_ROWS + TEST_ROWS


@dataclass(frozen=True)
class Rows:
    images: Indices
    """Sorted dataset indices, to be encoded once each."""
    fit: Indices
    """Positions in `images`."""
    test: Indices


def choose_rows(images: int, *, seed: int, fit_rows: int, test_rows: int, disjoint: bool) -> Rows:
    """Draw the fitting and test rows: with replacement, as the study does, or `disjoint`.

    Disjoint rows that would outnumber the images shrink in proportion.
    """
    if images < 3 or fit_rows < 2 or test_rows < 1:
        raise InputError(
            "Scoring needs at least 3 images, 2 fitting rows and 1 test row, "
            f"not {images}, {fit_rows} and {test_rows}."
        )
    random = np.random.default_rng(stream_seed(seed, "scoring", "rows"))
    wanted = fit_rows + test_rows
    if disjoint and wanted > images:
        fit_rows, wanted = min(max(images * fit_rows // wanted, 2), images - 1), images
    drawn = random.choice(images, wanted, replace=not disjoint)
    if images <= _WHOLE_DATASET:
        pool = np.arange(images)
    else:
        pool = np.union1d(drawn, random.choice(images, max(_SMALLEST_POOL - wanted, 0), replace=False))
    positions = np.searchsorted(pool, drawn)
    return Rows(pool, positions[:fit_rows], positions[fit_rows:])


def score_posterior(
    mean: Array,
    logvar: Array,
    factors: Array | None,
    rows: Rows,
    *,
    factor_names: Sequence[str],
    categorical: Sequence[bool],
    seed: int,
    metrics: Mapping[str, Spec],
    representations: Sequence[str],
) -> Iterator[tuple[str, str, MetricResult]]:
    """Yield (metric, representation, result) as each finishes. The arrays are aligned with `rows.images`."""
    resolved = {name: resolve(spec) for name, spec in metrics.items()}
    described = dataset_factors(factors, factor_names, categorical)
    check_finite(mean, "posterior means")
    samples = {}
    for representation in representations:
        if representation not in REPRESENTATIONS:
            raise unknown("representation", representation, REPRESENTATIONS)
        noise = None
        if representation == "sampled":
            noise = np.exp(np.asarray(logvar, dtype=np.float64) / 2)
            check_finite(noise, "posterior standard deviations")
        samples[representation] = Sample(mean, described, rows.fit, rows.test, seed, noise)
    warnings = {name: latent_warnings(sample) + factor_warnings(sample) for name, sample in samples.items()}
    for name, metric in resolved.items():
        for representation, sample in samples.items():
            with one_thread():
                result = evaluate(name, metric, sample)
            result.warnings = warnings[representation] + result.warnings
            yield name, representation, result


def metric_version(spec: Spec) -> int:
    """Check a spec, and return the version that is stored with its scores."""
    return resolve(spec).traits.version
