"""The separated attribute predictability score, in the study's two forms."""

from collections.abc import Sequence

import numpy as np

from disweep.metrics.core.columns import (
    Array,
    Floats,
    class_labels,
    correlations,
    fitting,
    split,
    top_two_gap,
)
from disweep.metrics.core.definition import NEEDS_TWO_LATENTS, MetricResult, Score, metric
from disweep.metrics.learners.linear import accuracy, linear_svm


@metric({"sap": Score("SAP")})
def sap(
    codes: Array,
    factors: Array,
    *,
    fit_rows: int | None = None,
    continuous: Sequence[bool] = (),
    c: float = 0.01,
) -> MetricResult:
    """Compute the separated attribute predictability as the study does, with linear SVMs.

        SAP = mean over factors of (entry of the best latent - entry of the second best)

    An entry is the test accuracy of a class-balanced linear SVM on that latent alone.
    Locatello et al. 2019, https://arxiv.org/abs/1811.12359

    Args:
        codes: A row per example and a column per latent.
        factors: The same examples' factors.
        fit_rows: How many leading rows fit. The rest test. None takes 10,000, or two thirds if fewer.
        continuous: For each factor, whether it is real-valued. Its entries are then squared correlations.
        c: The inverse of the penalty on the weights.

    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (30, 1))
    >>> sap(factors // 2 - 0.5, factors // 2).values  # the second best latent is at chance
    {'sap': 0.5}
    """
    fit, test = split(codes, fit_rows)
    matrix = squared_correlations(fit, fitting(factors, fit_rows))
    for index, factor in enumerate(factors.T):
        if len(continuous) and continuous[index]:
            continue
        fit_labels, test_labels = split(class_labels(factor), fit_rows)
        for latent in range(codes.shape[1]):
            weights = linear_svm(fit[:, [latent]], fit_labels, c, balanced=True)
            matrix[latent, index] = accuracy(weights, test[:, [latent]], test_labels)
    return mean_gap("sap", "sap", matrix)


@metric({"sap_continuous": Score("SAP (continuous)", "further")})
def sap_continuous(codes: Array, factors: Array, *, fit_rows: int | None = None) -> MetricResult:
    """Compute the separated attribute predictability from squared correlations alone.

        SAP = mean over factors of (r^2 of the best latent - r^2 of the second best)

    Kumar et al. 2018, https://arxiv.org/abs/1711.00848

    Args:
        codes: A row per example and a column per latent.
        factors: The same examples' factors.
        fit_rows: How many leading rows are scored. None takes 10,000, or two thirds of a smaller table.

    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (30, 1))
    >>> round(sap_continuous(factors + 0.0, factors).values["sap_continuous"], 6)
    1.0
    """
    matrix = squared_correlations(fitting(codes, fit_rows), fitting(factors, fit_rows))
    return mean_gap("sap_continuous", "squared_correlation", matrix)


def squared_correlations(codes: Array, factors: Array) -> Floats:
    """Return r^2 between `codes` and `factors`, as (latents, factors). It is 0 at a variance under 1e-12."""
    alive = codes.var(axis=0, ddof=1, dtype=np.float64) > 1e-12
    return np.asarray(correlations(codes, factors) ** 2 * alive[:, None])


def mean_gap(key: str, matrix_name: str, matrix: Floats) -> MetricResult:
    """Return the mean over factors of the gap between the two best latents, as a metric's result.

    Args:
        key: The score's key.
        matrix_name: The name under which the result keeps the matrix.
        matrix: An entry for each latent and factor.
    """
    result = MetricResult(matrices={matrix_name: matrix})
    if len(matrix) < 2:
        return result.without(key, NEEDS_TWO_LATENTS)
    result.values[key] = float(top_two_gap(matrix).mean())
    return result
