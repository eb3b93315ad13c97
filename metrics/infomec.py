"""Modularity, explicitness and compactness in terms of information."""

import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from disweep.common.errors import InputError
from disweep.metrics.core.columns import (
    Array,
    Floats,
    Indices,
    class_columns,
    entropy,
    fitting,
    mutual_information,
    standardised,
    varies,
)
from disweep.metrics.core.definition import NEEDS_TWO_FACTORS, MetricResult, Score, metric

SCORES = {"infom": Score("InfoM"), "infoe": Score("InfoE", "further"), "infoc": Score("InfoC")}
_MOST_DISCRETE_VALUES = 50


@metric(SCORES, factors="classes")
def infomec(
    codes: Array,
    factors: Array,
    *,
    fit_rows: int | None = None,
    seed: int = 0,
    discrete: bool | None = None,
    neighbours: int = 10,
    min_range: float = 0.05,
) -> MetricResult:
    """Compute modularity, explicitness and compactness in terms of information.

        NMI   = I(latent; factor) / H(factor)
        InfoM = mean over active latents of (largest NMI / sum of NMI), rescaled to run from 0 to 1
        InfoC = the same for each factor, over the active latents
        InfoE = mean over factors of 1 - (log-loss of a linear classifier) / log(classes)

    Hsu et al. 2023, https://arxiv.org/abs/2305.18378

    Args:
        codes: A row per example and a column per latent.
        factors: The same examples' factors.
        fit_rows: How many leading rows are scored. None takes 10,000, or two thirds of a smaller table.
        seed: For the jitter of the estimator of mutual information.
        discrete: Whether the latents are discrete. With None they are if each has few distinct values.
        neighbours: How many neighbours estimate the information of a continuous latent.
        min_range: A continuous latent is active if its range exceeds this share of the widest.

    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (30, 1))
    >>> [round(value, 2) for value in infomec(factors, factors, discrete=True).values.values()]
    [1.0, 1.0, 1.0]
    """
    if not 0 <= min_range < 1:
        raise InputError(f"infomec's min_range must be from 0 to under 1, not {min_range}.")
    codes, classes = fitting(codes, fit_rows), class_columns(fitting(factors, fit_rows))
    result, ranges = MetricResult(), np.ptp(codes, axis=0)
    latents = class_columns(codes)
    if discrete is None:
        most = max(int(latent.max()) + 1 for latent in latents)
        discrete = most <= min(_MOST_DISCRETE_VALUES, max(len(codes) // 10, 1))
        if discrete and most > 1:
            result.warnings.append(
                f"No latent has more than {most} values, so infomec takes them as discrete. If they are "
                "not, set its `discrete` to false."
            )
    if discrete:
        information = np.array(
            [[mutual_information(latent, labels) for labels in classes] for latent in latents]
        )
    else:
        information = np.column_stack([_by_neighbours(codes, labels, neighbours, seed) for labels in classes])
    nmi = result.matrices["nmi"] = information / [entropy(labels) for labels in classes]
    active = nmi[ranges > (0 if discrete else min_range * ranges.max())]

    features = np.column_stack(latents) if discrete else standardised(codes)
    result.values = {
        "infom": _concentration(active),
        "infoe": float(np.mean([_explained(features, labels, one_hot=discrete) for labels in classes])),
        "infoc": _concentration(active.T),
    }
    if len(classes) == 1:
        result.without("infom", NEEDS_TWO_FACTORS)
    if len(active) == 1:
        result.without("infoc", "It compares active latents, and there is only one.")
    return result


def _by_neighbours(codes: Array, labels: Indices, neighbours: int, seed: int) -> Floats:
    """Each latent's mutual information with the labels, by the estimator of Ross 2014."""
    from sklearn.feature_selection import mutual_info_classif

    if np.bincount(labels).max() < 2:
        return np.zeros(codes.shape[1])
    estimate = mutual_info_classif(standardised(codes), labels, n_neighbors=neighbours, random_state=seed)
    return np.asarray(estimate * varies(codes))


def _concentration(nmi: Floats) -> float:
    """The mean of each row's max / sum, rescaled from [1 / length, 1] to [0, 1]. Zeros count as 0."""
    rows, length = nmi[nmi.sum(axis=1) > 0], nmi.shape[1]
    if not len(rows) or length < 2:
        return 0.0
    return float(np.sum(rows.max(axis=1) / rows.sum(axis=1) * length - 1) / (length - 1) / len(nmi))


def _explained(features: Array, labels: Indices, *, one_hot: bool) -> float:
    """1 - log-loss / log(classes), of an unpenalised and class-balanced multinomial regression."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss
    from sklearn.preprocessing import OneHotEncoder

    features = OneHotEncoder().fit_transform(features) if one_hot else features
    # The score is defined by 100 steps, converged or not. The imports may have loaded new thread pools.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1):
        model = LogisticRegression(C=np.inf, class_weight="balanced", max_iter=100, tol=1e-8).fit(
            features, labels
        )
        return float(1 - log_loss(labels, model.predict_proba(features)) / np.log(len(model.classes_)))
