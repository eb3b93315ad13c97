"""Scores that need no factors."""

import itertools

import numpy as np

from disweep.metrics.core.columns import (
    ACTIVE_DEVIATION,
    Array,
    Binning,
    binned_columns,
    correlations,
    fitting,
    mutual_information,
    varies,
)
from disweep.metrics.core.definition import NEEDS_TWO_LATENTS, MetricResult, Score, metric

SCORES = {
    "total_correlation": Score("TC (mean)", "label-free", "lower"),
    "wasserstein_correlation": Score("Wasserstein corr.", "label-free", "lower"),
    "mutual_information": Score("Avg. MI (mean)", "label-free", "lower"),
    "active_latents": Score("Active latents", "label-free", None),
}


@metric(SCORES, factors="unused")
def unsupervised(
    codes: Array,
    factors: Array | None = None,
    *,
    fit_rows: int | None = None,
    bins: int = 20,
    binning: Binning = "width",
    min_deviation: float = ACTIVE_DEVIATION,
) -> MetricResult:
    """Measure how dependent the latents are, and count the active ones.

        total_correlation       = -log det(correlation matrix) / 2, as for a Gaussian
        wasserstein_correlation = squared 2-Wasserstein distance from that Gaussian to its marginals' product
        mutual_information      = mean over pairs of binned latents, in nats

    Locatello et al. 2019, https://arxiv.org/abs/1811.12359

    Args:
        codes: A row per example and a column per latent.
        factors: Not read.
        fit_rows: How many leading rows are scored. None takes 10,000, or two thirds of a smaller table.
        bins: How many bins each latent is cut into.
        binning: Bins of equal "width", or by "quantile".
        min_deviation: A latent with a smaller standard deviation is not active.

    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (30, 1))
    >>> values = unsupervised(factors + 0.0).values
    >>> values["mutual_information"], values["active_latents"]
    (0.0, 2)
    """
    codes = fitting(codes, fit_rows).astype(np.float64)
    varying = codes[:, varies(codes)]
    result = MetricResult(
        {
            "total_correlation": total_correlation(varying),
            "wasserstein_correlation": wasserstein_correlation(varying),
            "mutual_information": mean_pairwise_information(codes, bins, binning),
            "active_latents": int(np.sum(varying.std(axis=0, ddof=1) >= min_deviation)),
        }
    )
    if result.values["total_correlation"] is None:
        result.without("total_correlation", "It is infinite: a latent is a linear function of the others.")
    if result.values["mutual_information"] is None:
        result.without("mutual_information", NEEDS_TWO_LATENTS)
    return result


def total_correlation(codes: Array) -> float | None:
    """Return -log det(correlation matrix of `codes`) / 2, or None if that matrix is singular."""
    if codes.shape[1] < 2:
        return 0.0
    spectrum = np.linalg.eigvalsh(correlations(codes, codes))
    if spectrum[0] <= spectrum[-1] * len(spectrum) * 10 * np.finfo(np.float64).eps:
        return None
    return max(-0.5 * float(np.log(spectrum).sum()), 0.0)


def wasserstein_correlation(codes: Array) -> float:
    """Return the squared 2-Wasserstein distance from a Gaussian fit of `codes` to its marginals' product.

    With the covariance S and its diagonal D, that is 2 tr S - 2 tr sqrt(D^1/2 S D^1/2).
    """
    if codes.shape[1] < 2:
        return 0.0
    covariance = np.cov(codes, rowvar=False)
    deviations = np.sqrt(np.diag(covariance))
    spectrum = np.linalg.eigvalsh(covariance * np.outer(deviations, deviations))
    return max(2 * float(np.trace(covariance) - np.sqrt(spectrum.clip(min=0)).sum()), 0.0)


def mean_pairwise_information(codes: Array, bins: int, binning: Binning) -> float | None:
    """Return the mean mutual information between columns of `codes`, cut into `bins` by `binning`."""
    pairs = itertools.combinations(binned_columns(codes, bins, binning), 2)
    information = [mutual_information(first, second) for first, second in pairs]
    return float(np.mean(information)) if information else None
