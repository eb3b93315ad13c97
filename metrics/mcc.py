"""The mean correlation coefficient."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from disweep.metrics.core.columns import Array, correlations, ranks, split
from disweep.metrics.core.definition import MetricResult, Score, metric


@metric({"mcc": Score("MCC")})
def mcc(
    codes: Array,
    factors: Array,
    *,
    fit_rows: int | None = None,
    categorical: Sequence[bool] = (),
    correlation: Literal["pearson", "spearman"] = "pearson",
    held_out: bool = False,
) -> MetricResult:
    """MCC (Khemakhem et al. 2020): the mean absolute correlation of each factor with a latent of its own.

    The latents are matched to the factors so that the mean is largest on the fitting rows. It is then
    measured on those rows, or on the test rows if `held_out`.
    """
    from scipy.optimize import linear_sum_assignment

    if codes.shape[1] < factors.shape[1]:
        reason = f"It needs a latent for each of {factors.shape[1]} factors, and has {codes.shape[1]}."
        return MetricResult().without("mcc", reason)
    taken = ranks if correlation == "spearman" else np.asarray
    fit, test = (
        np.abs(correlations(taken(some_codes), taken(their_factors)))
        for some_codes, their_factors in zip(split(codes, fit_rows), split(factors, fit_rows), strict=True)
    )
    matrix = test if held_out else fit
    score = matrix[linear_sum_assignment(fit, maximize=True)].mean()
    result = MetricResult({"mcc": float(score)}, matrices={"correlation": matrix})
    if any(len(np.unique(factors[:, column])) > 2 for column in np.flatnonzero(categorical)):
        result.warnings.append(
            "mcc takes the classes of a factor without order as numbers, so it depends on their numbering."
        )
    return result
