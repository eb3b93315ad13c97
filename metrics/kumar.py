"""The scores of Kumar et al. 2018 (DIP-VAE) that the study does not use. Z-diff is in `interventions`."""

from collections.abc import Sequence

import numpy as np

from disweep.metrics.core.columns import (
    ACTIVE_DEVIATION,
    Array,
    Floats,
    Indices,
    class_labels,
    correlations,
    fitting,
    split,
)
from disweep.metrics.core.definition import MetricResult, Score, metric
from disweep.metrics.sap import mean_gap, squared_correlations

_CANDIDATE_THRESHOLDS = 512


@metric({"sap_kumar": Score("SAP (Kumar)")})
def sap_kumar(
    codes: Array,
    factors: Array,
    *,
    fit_rows: int | None = None,
    categorical: Sequence[bool] = (),
    min_deviation: float = ACTIVE_DEVIATION,
) -> MetricResult:
    """Compute the separated attribute predictability as its authors define it.

        SAP = mean over factors of (entry of the best latent - entry of the second best)

    An entry is the latent's squared correlation with an ordered factor. For a categorical factor it is
    the balanced test accuracy of the best thresholds on the latent.
    Kumar et al. 2018, https://arxiv.org/abs/1711.00848

    Args:
        codes: A row per example and a column per latent.
        factors: The same examples' factors.
        fit_rows: How many leading rows fit. The rest test. None takes 10,000, or two thirds if fewer.
        categorical: For each factor, whether its values have no order.
        min_deviation: A latent with a smaller standard deviation is inactive, and its entries are 0.

    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (30, 1))
    >>> round(sap_kumar(factors + 0.0, factors, categorical=[True, False]).values["sap_kumar"], 3)
    0.875
    """
    matrix = _predictability(codes, factors, fit_rows, categorical, min_deviation)
    return mean_gap("sap_kumar", "sap_kumar", matrix)


@metric({"sap_grouped": Score("SAP (grouped)")})
def sap_grouped(
    codes: Array,
    factors: Array,
    *,
    fit_rows: int | None = None,
    categorical: Sequence[bool] = (),
    min_deviation: float = ACTIVE_DEVIATION,
    min_correlation: float = 0.8,
) -> MetricResult:
    """Compute `sap_kumar` between groups of latents, so that copies of one latent cost nothing.

        SAP = mean over factors of (entry of the best group - entry of the second best)

    A group's entry is that of its best member.
    Kumar et al. 2018, https://arxiv.org/abs/1711.00848

    Args:
        codes: A row per example and a column per latent.
        factors: The same examples' factors.
        fit_rows: How many leading rows fit. The rest test. None takes 10,000, or two thirds if fewer.
        categorical: For each factor, whether its values have no order.
        min_deviation: A latent with a smaller standard deviation is inactive, and its entries are 0.
        min_correlation: Active latents whose absolute correlation reaches this join one group.

    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (30, 1))
    >>> round(sap_grouped(np.hstack([factors, factors]) + 0.0, factors).values["sap_grouped"], 6)
    1.0
    """
    from scipy.sparse.csgraph import connected_components

    matrix = _predictability(codes, factors, fit_rows, categorical, min_deviation)
    fit = fitting(codes, fit_rows)
    active = _active(fit, min_deviation)
    linked = (np.abs(correlations(fit, fit)) >= min_correlation - 1e-12) & np.outer(active, active)
    count, groups = connected_components(linked, directed=False)
    if count < 2:
        return MetricResult().without("sap_grouped", "It compares groups of latents, and there is only one.")
    grouped = np.stack([matrix[groups == group].max(axis=0) for group in range(count)])
    return MetricResult(mean_gap("sap_grouped", "sap_grouped", grouped).values)


@metric(
    {
        "attribute_accuracy": Score("Attribute accuracy", "downstream"),
        "attribute_accuracy_*": Score("Attribute *", "downstream"),
    }
)
def attributes(
    codes: Array, factors: Array, *, fit_rows: int | None = None, factor_names: Sequence[str] = ()
) -> MetricResult:
    """Measure the test accuracy of a simple classifier for each two-valued factor, and their mean.

        prediction = sign(z . (mean z of one class - mean z of the other) + bias)

    Only the bias is fitted, by hinge loss. CelebA's attributes are such factors.
    Kumar et al. 2018, https://arxiv.org/abs/1711.00848

    Args:
        codes: A row per example and a column per latent.
        factors: The same examples' factors.
        fit_rows: How many leading rows fit. The rest test. None takes 10,000, or two thirds if fewer.
        factor_names: They end the scores' keys.

    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (30, 1))
    >>> attributes(factors + 0.0, factors[:, :1] // 2, factor_names=["left"]).values
    {'attribute_accuracy': 1.0, 'attribute_accuracy_left': 1.0}
    """
    fit, test = split(codes.astype(np.float64), fit_rows)
    names = factor_names or [str(index) for index in range(factors.shape[1])]
    accuracies = {}
    for name, factor in zip(names, factors.T, strict=True):
        fit_labels, test_labels = split(class_labels(factor), fit_rows)
        if fit_labels.max() == 1 and test_labels.max() <= 1:
            direction = fit[fit_labels == 1].mean(axis=0) - fit[fit_labels == 0].mean(axis=0)
            bias = hinge_bias(fit @ direction, fit_labels == 1)
            predicted = test @ direction + bias > 0
            accuracies[f"attribute_accuracy_{name}"] = float(np.mean(predicted == test_labels))
    if not accuracies:
        return MetricResult().without("attribute_accuracy", "No factor has exactly two values.")
    return MetricResult({"attribute_accuracy": float(np.mean(list(accuracies.values()))), **accuracies})


def hinge_bias(projections: Floats, positive: Array) -> float:
    """Return the middle of the b that minimise sum max(0, 1 - sign (projection + b)).

    The slope in b starts at minus the number of positive rows, and rises by one at each row's kink.

    Args:
        projections: A number for each row.
        positive: For each row, whether its sign is +1.
    """
    kinks = np.sort(np.where(positive, 1, -1) - projections)
    count = int(positive.sum())
    return float(kinks[count - 1] + kinks[count]) / 2


def threshold_accuracy(fit: Array, fit_labels: Indices, test: Array, test_labels: Indices) -> float:
    """Return the balanced test accuracy of giving each class one interval of a latent.

    The intervals follow the order of the class medians. Dynamic programming finds the thresholds of best
    balanced accuracy on the fitting rows.

    Args:
        fit, fit_labels: The latent and the classes of the fitting rows.
        test, test_labels: Those of the test rows.
    """
    distinct = np.unique(fit)
    middles = (distinct[1:] + distinct[:-1]) / 2
    if len(middles) > _CANDIDATE_THRESHOLDS:
        middles = middles[np.linspace(0, len(middles) - 1, _CANDIDATE_THRESHOLDS).astype(np.intp)]
    cuts = np.concatenate([[-np.inf], middles, [np.inf]])
    members = [np.sort(fit[fit_labels == label]) for label in range(fit_labels.max() + 1)]
    order = np.argsort([np.median(values) for values in members], kind="stable")
    below = [np.searchsorted(members[label], cuts, side="right") / len(members[label]) for label in order]

    # `best[c]` is the largest sum of recalls of the classes so far, if the last one ends at cut c.
    best, before = below[0], []
    for share in below[1:]:
        before.append(best - share)
        best = share + np.maximum.accumulate(before[-1])
    ends = [len(cuts) - 1]
    for candidates in reversed(before):
        ends.append(int(candidates[: ends[-1] + 1].argmax()))
    predicted = order[np.searchsorted(cuts[ends[:0:-1]], test, side="left")]

    counts = np.bincount(test_labels)
    hits = np.bincount(test_labels, weights=predicted == test_labels)
    return float(np.mean(hits[counts > 0] / counts[counts > 0]))


def _active(codes: Array, min_deviation: float) -> Array:
    deviation = codes.std(axis=0, ddof=1, dtype=np.float64)
    return np.asarray(deviation >= max(min_deviation, 1e-6))


def _predictability(
    codes: Array, factors: Array, fit_rows: int | None, categorical: Sequence[bool], min_deviation: float
) -> Floats:
    fit, test = split(codes.astype(np.float64), fit_rows)
    active = _active(fit, min_deviation)
    matrix = squared_correlations(fit, fitting(factors, fit_rows)) * active[:, None]
    for index in np.flatnonzero(categorical):
        fit_labels, test_labels = split(class_labels(factors[:, index]), fit_rows)
        for latent in np.flatnonzero(active):
            matrix[latent, index] = threshold_accuracy(
                fit[:, latent], fit_labels, test[:, latent], test_labels
            )
    return np.asarray(matrix)
