"""The interventional robustness score."""

import numpy as np

from disweep.metrics.core.columns import Array, Floats, Indices, binned_columns, fitting, varies
from disweep.metrics.core.definition import MetricResult, Score, metric


@metric({"irs": Score("IRS", "further")})
def irs(
    codes: Array, factors: Array, *, fit_rows: int | None = None, bins: int = 20, quantile: float = 0.99
) -> MetricResult:
    """Measure how little each latent strays while its factor is held and the others change.

        robustness = 1 - (distance of the latent from its mean within a bin of the factor) / reach
        IRS        = mean over latents of its best robustness, weighted by reach

    The distance is a quantile within each bin, averaged over bins. A latent's reach is its largest
    distance from its overall mean.
    Suter et al. 2019, https://arxiv.org/abs/1811.00007

    Args:
        codes: A row per example and a column per latent.
        factors: The same examples' factors.
        fit_rows: How many leading rows are scored. None takes 10,000, or two thirds of a smaller table.
        bins: How many bins each factor is cut into.
        quantile: Of the distances within a bin.

    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (30, 1))
    >>> irs(factors + 0.0, factors).values
    {'irs': 1.0}
    """
    codes = fitting(codes, fit_rows).astype(np.float64)
    groups = binned_columns(fitting(factors, fit_rows), bins)
    matrix = np.zeros((codes.shape[1], len(groups)))
    active = varies(codes)
    if not active.any():
        return MetricResult({"irs": 0.0}, matrices={"irs": matrix})
    codes = codes[:, active]
    reach = _distances(codes).max(axis=0)
    matrix[active] = np.column_stack([1 - _straying(codes, group, quantile) / reach for group in groups])
    score = np.average(matrix[active].max(axis=1), weights=reach)
    return MetricResult({"irs": float(score)}, matrices={"irs": matrix})


def _distances(codes: Floats) -> Floats:
    return np.asarray(np.abs(codes - codes.mean(axis=0)))


def _straying(codes: Floats, group: Indices, quantile: float) -> Floats:
    """Per latent, a quantile of the distance from the group's mean, averaged over groups."""
    per_group = [np.quantile(_distances(codes[group == each]), quantile, axis=0) for each in np.unique(group)]
    return np.asarray(np.mean(per_group, axis=0))
