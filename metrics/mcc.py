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
    """Compute the mean correlation coefficient, once each factor is matched to a different latent.

        MCC = max over matchings of the mean over factors of |correlation(factor, its latent)|

    Khemakhem et al. 2020, https://arxiv.org/abs/1907.04809

    Args:
        codes: A row per example and a column per latent.
        factors: The same examples' factors.
        fit_rows: How many leading rows fit. The rest test. None takes 10,000, or two thirds if fewer.
        categorical: For each factor, whether its values have no order.
        correlation: "pearson" or "spearman".
        held_out: Whether the mean is taken on the test rows. The fitting rows always choose the matching.

    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (30, 1))
    >>> round(mcc(-3.0 * factors[:, ::-1], factors).values["mcc"], 6)
    1.0
    """
    from scipy.optimize import linear_sum_assignment

    if codes.shape[1] < factors.shape[1]:
        reason = f"It needs a latent for each of {factors.shape[1]} factors, and has {codes.shape[1]}."
        return MetricResult().without("mcc", reason)
    prepared = ranks if correlation == "spearman" else np.asarray
    fit, test = (
        np.abs(correlations(prepared(some_codes), prepared(some_factors)))
        for some_codes, some_factors in zip(split(codes, fit_rows), split(factors, fit_rows), strict=True)
    )
    matrix = test if held_out else fit
    score = matrix[linear_sum_assignment(fit, maximize=True)].mean()
    result = MetricResult({"mcc": float(score)}, matrices={"correlation": matrix})
    if any(len(np.unique(factors[:, column])) > 2 for column in np.flatnonzero(categorical)):
        result.warnings.append(
            "mcc takes the classes of a factor without order as numbers, so it depends on their numbering."
        )
    return result
