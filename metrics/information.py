"""Scores of the mutual information between binned latents and factors."""

import numpy as np

from disweep.metrics.core.columns import (
    Array,
    Binning,
    Floats,
    binned_columns,
    class_columns,
    entropy,
    fitting,
    mutual_information,
    top_two_gap,
)
from disweep.metrics.core.definition import NEEDS_TWO_FACTORS, NEEDS_TWO_LATENTS, MetricResult, Score, metric


def information_matrix(codes: Array, factors: Array, bins: int, binning: Binning) -> tuple[Floats, Floats]:
    """I(latent; factor) of shape (latents, factors), and each factor's entropy, in nats."""
    classes = class_columns(factors)
    latents = binned_columns(codes, bins, binning)
    matrix = np.array([[mutual_information(latent, labels) for labels in classes] for latent in latents])
    return matrix, np.array([entropy(labels) for labels in classes])


@metric({"mig": Score("MIG")}, factors="classes")
def mig(
    codes: Array, factors: Array, *, fit_rows: int | None = None, bins: int = 20, binning: Binning = "width"
) -> MetricResult:
    """Mutual information gap (Chen et al. 2018), on the fitting rows.

    The mean over factors of (I of the best latent - I of the second best) / H(factor).
    """
    matrix, entropies = information_matrix(
        fitting(codes, fit_rows), fitting(factors, fit_rows), bins, binning
    )
    result = MetricResult(matrices={"mutual_information": matrix})
    if len(matrix) < 2:
        return result.without("mig", NEEDS_TWO_LATENTS)
    result.values["mig"] = float(np.mean(top_two_gap(matrix) / entropies))
    return result


@metric({"modularity": Score("Modularity")}, factors="classes")
def modularity(
    codes: Array, factors: Array, *, fit_rows: int | None = None, bins: int = 20, binning: Binning = "width"
) -> MetricResult:
    """Modularity (Ridgeway and Mozer 2018), on the fitting rows.

    The mean over latents of 1 - (sum of I^2 but the largest) / (largest I^2 (factors - 1)); a latent
    without any information counts as 0.
    """
    matrix, _ = information_matrix(fitting(codes, fit_rows), fitting(factors, fit_rows), bins, binning)
    result = MetricResult(matrices={"mutual_information": matrix})
    others = matrix.shape[1] - 1
    if others == 0:
        return result.without("modularity", NEEDS_TWO_FACTORS)
    squared = matrix[matrix.max(axis=1) > 0] ** 2
    leakage = (squared.sum(axis=1) / squared.max(axis=1) - 1) / others
    result.values["modularity"] = float(np.sum(1 - leakage) / len(matrix))
    return result
