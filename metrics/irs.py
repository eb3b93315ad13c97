"""The interventional robustness score."""

import numpy as np

from disweep.metrics.core.columns import Array, Floats, Indices, binned_columns, fitting, varies
from disweep.metrics.core.definition import MetricResult, Score, metric


@metric({"irs": Score("IRS", "further")})
def irs(
    codes: Array, factors: Array, *, fit_rows: int | None = None, bins: int = 20, quantile: float = 0.99
) -> MetricResult:
    """Interventional robustness (Suter et al. 2019), on the fitting rows.

    An entry of the matrix is 1 - (how far a latent strays while a factor stays in one bin) / (its reach),
    the reach being its largest distance from its mean. The score is the mean of each latent's best
    entry, weighted by reach.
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
