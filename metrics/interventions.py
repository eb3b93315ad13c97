"""Scores that hold one factor fixed and watch the latents.

The study renders and encodes new images for every batch. Drawing rows that share a factor's value from
one encoded pool gives the same distribution.
"""

from collections.abc import Callable

import numpy as np

from disweep.common.factor_index import FactorIndex
from disweep.metrics.core.columns import ACTIVE_DEVIATION, Array, Floats, Indices, class_columns, varies
from disweep.metrics.core.definition import NEEDS_TWO_FACTORS, MetricResult, Score, metric
from disweep.metrics.learners.linear import accuracy, linear_svm, logistic_regression

# Batches are drawn in chunks of about this many numbers, which stay in the processor's cache.
_CHUNK = 100_000


@metric({"beta_vae": Score("BetaVAE score")}, factors="classes")
def beta_vae(
    codes: Array,
    factors: Array,
    *,
    noise: Array | None = None,
    seed: int = 0,
    batch_size: int = 64,
    fit_points: int = 10_000,
    test_points: int = 5_000,
    c: float = 1.0,
) -> MetricResult:
    """Measure how well the differences between pairs of codes tell which factor the pairs share.

        point = mean of |z1 - z2| over pairs of rows that agree on one factor
        score = test accuracy of one-vs-rest logistic regression that names that factor

    Higgins et al. 2017, https://openreview.net/forum?id=Sy2fzU9gl

    Args:
        codes: A row per example and a column per latent.
        factors: The same examples' factors.
        noise: Each row's posterior standard deviations. With them, every draw is a new sample.
        seed: For the batches.
        batch_size: How many pairs make a point.
        fit_points: How many points fit the classifier.
        test_points: How many points test it.
        c: The inverse of the penalty on the weights.

    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (30, 1))
    >>> beta_vae(factors + 0.0, factors, fit_points=100, test_points=100).values
    {'beta_vae': 1.0}
    """
    pool = _Interventions(codes, factors, noise, seed, batch_size)
    return _name_the_factor("beta_vae", pool, logistic_regression, c, fit_points, test_points)


@metric({"z_diff": Score("Z-diff")}, factors="classes")
def z_diff(
    codes: Array,
    factors: Array,
    *,
    noise: Array | None = None,
    seed: int = 0,
    batch_size: int = 64,
    fit_points: int = 10_000,
    test_points: int = 5_000,
    c: float = 0.01,
) -> MetricResult:
    """Compute the BetaVAE score with a linear SVM as its classifier.

        point = mean of |z1 - z2| over pairs of rows that agree on one factor
        score = test accuracy of a one-vs-rest linear SVM that names that factor

    Kumar et al. 2018, https://arxiv.org/abs/1711.00848

    Args:
        codes: A row per example and a column per latent.
        factors: The same examples' factors.
        noise: Each row's posterior standard deviations. With them, every draw is a new sample.
        seed: For the batches.
        batch_size: How many pairs make a point.
        fit_points: How many points fit the classifier.
        test_points: How many points test it.
        c: The inverse of the penalty on the weights.

    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (30, 1))
    >>> z_diff(factors + 0.0, factors, fit_points=100, test_points=100).values
    {'z_diff': 1.0}
    """
    pool = _Interventions(codes, factors, noise, seed, batch_size)
    return _name_the_factor("z_diff", pool, linear_svm, c, fit_points, test_points)


@metric({"factor_vae": Score("FactorVAE score")}, factors="classes")
def factor_vae(
    codes: Array,
    factors: Array,
    *,
    noise: Array | None = None,
    seed: int = 0,
    batch_size: int = 64,
    fit_points: int = 10_000,
    test_points: int = 5_000,
    variance_rows: int = 10_000,
    min_deviation: float = ACTIVE_DEVIATION,
    repeats: int = 5,
) -> MetricResult:
    """Measure how well the steadiest latent of a batch tells which factor the batch shares.

        point = the active latent with the least (variance within the batch) / (overall variance)
        score = test accuracy of naming, for each latent, the factor that most of its points had

    Kim and Mnih 2018, https://arxiv.org/abs/1802.05983

    Args:
        codes: A row per example and a column per latent.
        factors: The same examples' factors.
        noise: Each row's posterior standard deviations. With them, every draw is a new sample.
        seed: For the batches.
        batch_size: How many rows make a point.
        fit_points: How many points fit the classifier.
        test_points: How many points test it.
        variance_rows: How many rows estimate the overall variance.
        min_deviation: A latent with a smaller standard deviation is not active.
        repeats: How many runs of the whole procedure are averaged.

    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (30, 1))
    >>> factor_vae(factors + 0.0, factors, fit_points=100, test_points=100).values
    {'factor_vae': 1.0}
    """
    if factors.shape[1] < 2:
        return MetricResult().without("factor_vae", NEEDS_TWO_FACTORS)
    pool = _Interventions(codes, factors, noise, seed, batch_size)
    votes, accuracies = np.zeros((repeats, codes.shape[1], factors.shape[1])), np.zeros(repeats)
    for repeat in range(repeats):
        # The study estimates this from a sample, whose error can raise the expected score by 0.01.
        overall = pool.overall_variance(variance_rows)
        active = np.flatnonzero((overall > 0) & (np.sqrt(overall) >= min_deviation))
        if len(active):
            variances, fixed = pool.points(pool.variances, fit_points)
            np.add.at(votes[repeat], (_steadiest(variances, overall, active), fixed), 1)
            variances, fixed = pool.points(pool.variances, test_points)
            guesses = votes[repeat].argmax(axis=1)[_steadiest(variances, overall, active)]
            accuracies[repeat] = np.mean(guesses == fixed)
    matrices = {"factor_vae_votes": votes.mean(axis=0)}
    return MetricResult({"factor_vae": float(accuracies.mean())}, matrices=matrices)


def _steadiest(variances: Array, overall: Floats, active: Indices) -> Indices:
    return np.asarray(active[np.argmin(variances[:, active] / overall[active], axis=1)])


class _Groups:
    """The rows of a pool, sorted so that those with one value of a factor are adjacent."""

    def __init__(self, labels: Indices) -> None:
        index = FactorIndex(labels)
        self.rows = index.order
        self.starts = np.repeat(index.starts, index.counts)
        self.sizes = np.repeat(index.counts, index.counts)
        # A row that is alone with its value has no variation to show.
        self.anchors = np.flatnonzero(self.sizes >= min(2, index.counts.max()))


class _Interventions:
    """Draws batches of a pool's rows in which one factor is held."""

    def __init__(self, codes: Array, factors: Array, noise: Array | None, seed: int, batch_size: int) -> None:
        # Centred first, so that single precision is enough whatever the offset.
        centred = np.empty(codes.shape, np.float32)
        self._codes = np.subtract(codes, codes.mean(axis=0, dtype=np.float64), out=centred)
        self._noise = None if noise is None else np.ascontiguousarray(noise, dtype=np.float32)
        self._random = np.random.default_rng(seed)
        self._batch_size = batch_size
        self.groups = [_Groups(labels) for labels in class_columns(factors)]

    def points(self, statistic: Callable[[_Groups, int], Array], count: int) -> tuple[Array, Indices]:
        """About `count` values of a statistic, with the factor that was fixed for each.

        Every factor gets the same share: that is the study's expectation, with less variance.
        """
        share = -(-count // len(self.groups))
        chunk = max(_CHUNK // (self._batch_size * self._codes.shape[1]), 1)
        sizes = [min(chunk, share - done) for done in range(0, share, chunk)]
        values = np.concatenate([statistic(groups, size) for groups in self.groups for size in sizes])
        return values, np.repeat(np.arange(len(self.groups)), share)

    def differences(self, groups: _Groups, count: int) -> Array:
        first = self._random.choice(groups.anchors, (self._batch_size, count))
        starts, sizes = groups.starts[first], groups.sizes[first]
        # A row is never its own partner: in a small table those zeros would give the factor away.
        offsets = 1 + (self._random.random(first.shape) * (sizes - 1)).astype(np.intp)
        second = starts + (first - starts + offsets) % sizes
        difference = self._draw(groups.rows[first]) - self._draw(groups.rows[second])
        return np.asarray(np.abs(difference, out=difference).mean(axis=0))

    def variances(self, groups: _Groups, count: int) -> Array:
        anchors = self._random.choice(groups.anchors, count)
        offsets = (self._random.random((self._batch_size, count)) * groups.sizes[anchors]).astype(np.intp)
        return np.asarray(self._draw(groups.rows[groups.starts[anchors] + offsets]).var(axis=0, ddof=1))

    def overall_variance(self, rows: int) -> Floats:
        codes = self._draw(self._random.integers(len(self._codes), size=rows))
        return np.asarray(codes.var(axis=0, ddof=1, dtype=np.float64) * varies(codes))

    def _draw(self, rows: Indices) -> Array:
        codes: Array = self._codes.take(rows, axis=0)
        if self._noise is not None:
            codes += self._noise.take(rows, axis=0) * self._random.standard_normal(codes.shape, np.float32)
        return codes


def _name_the_factor(
    key: str,
    pool: _Interventions,
    classifier: Callable[[Array, Indices, float], Floats],
    c: float,
    fit_points: int,
    test_points: int,
) -> MetricResult:
    if len(pool.groups) < 2:
        return MetricResult().without(key, NEEDS_TWO_FACTORS)
    weights = classifier(*pool.points(pool.differences, fit_points), c)
    return MetricResult({key: accuracy(weights, *pool.points(pool.differences, test_points))})
