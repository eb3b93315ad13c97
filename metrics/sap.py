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
    """SAP as Locatello et al. 2019 compute it: the mean gap between each factor's two best latents.

    A latent's entry is the test accuracy of a class-balanced linear SVM on it alone. A real-valued
    factor, marked in `continuous`, has no classes and gets the squared correlation.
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
    """SAP on squared correlations alone, on the fitting rows."""
    matrix = squared_correlations(fitting(codes, fit_rows), fitting(factors, fit_rows))
    return mean_gap("sap_continuous", "squared_correlation", matrix)


def squared_correlations(codes: Array, factors: Array) -> Floats:
    """Of shape (latents, factors); 0 for a latent whose variance is under 1e-12."""
    alive = codes.var(axis=0, ddof=1, dtype=np.float64) > 1e-12
    return np.asarray(correlations(codes, factors) ** 2 * alive[:, None])


def mean_gap(key: str, matrix_name: str, matrix: Floats) -> MetricResult:
    result = MetricResult(matrices={matrix_name: matrix})
    if len(matrix) < 2:
        return result.without(key, NEEDS_TWO_LATENTS)
    result.values[key] = float(top_two_gap(matrix).mean())
    return result
