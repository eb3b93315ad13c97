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
    """Return I(latent; factor) as (latents, factors), and each factor's entropy, in nats.

    Args:
        codes: A row per example and a column per latent.
        factors: The same examples' factors.
        bins: How many bins each latent is cut into.
        binning: Bins of equal "width", or by "quantile".
    """
    classes = class_columns(factors)
    latents = binned_columns(codes, bins, binning)
    matrix = np.array([[mutual_information(latent, labels) for labels in classes] for latent in latents])
    return matrix, np.array([entropy(labels) for labels in classes])


@metric({"mig": Score("MIG")}, factors="classes")
def mig(
    codes: Array, factors: Array, *, fit_rows: int | None = None, bins: int = 20, binning: Binning = "width"
) -> MetricResult:
    """Compute the mutual information gap between each factor's two most informative latents.

        MIG = mean over factors v of (I(best latent; v) - I(second best latent; v)) / H(v)

    Chen et al. 2018, https://arxiv.org/abs/1802.04942

    Args:
        codes: A row per example and a column per latent.
        factors: The same examples' factors.
        fit_rows: How many leading rows are scored. None takes 10,000, or two thirds of a smaller table.
        bins: How many bins each latent is cut into.
        binning: Bins of equal "width", or by "quantile".

    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (30, 1))
    >>> round(mig(factors + 0.0, factors).values["mig"], 6)
    1.0
    >>> mig(np.hstack([factors, factors]) + 0.0, factors).values  # each latent has a copy
    {'mig': 0.0}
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
    """Compute how far each latent is informative about one factor only.

        modularity = mean over latents of 1 - (sum of I^2 but the largest) / (largest I^2 (factors - 1))

    I is the latent's mutual information with each factor. A latent without any counts as 0.
    Ridgeway and Mozer 2018, https://arxiv.org/abs/1802.05312

    Args:
        codes: A row per example and a column per latent.
        factors: The same examples' factors.
        fit_rows: How many leading rows are scored. None takes 10,000, or two thirds of a smaller table.
        bins: How many bins each latent is cut into.
        binning: Bins of equal "width", or by "quantile".

    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (30, 1))
    >>> codes = np.column_stack([factors[:, 0], np.zeros(len(factors))])
    >>> modularity(codes, factors).values
    {'modularity': 0.5}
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
