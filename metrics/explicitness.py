"""The explicitness score."""

import numpy as np

from disweep.metrics.columns import standardised
from disweep.metrics.definition import metric
from disweep.metrics.discrete import class_columns
from disweep.metrics.linear import decisions, logistic_regression
from disweep.metrics.result import Array, Floats, Indices, MetricResult
from disweep.metrics.split import split


@metric(["explicitness"])
def explicitness(
    codes: Array, factors: Array, *, fit_rows: int | None = None, c: float = 1.0
) -> MetricResult:
    """Explicitness (Ridgeway and Mozer 2018).

    The mean over factors of the macro ROC-AUC, on the test rows, of one-vs-rest logistic regression on
    standardised codes, its probabilities normalised over the classes.
    """
    fit, test = split(codes, fit_rows)
    fit, test = standardised(fit), standardised(test, like=fit)
    per_factor = []
    for labels in class_columns(factors):
        fit_labels, test_labels = split(labels, fit_rows)
        logits = decisions(logistic_regression(fit, fit_labels, c), test)
        probabilities = 1 / (1 + np.exp(-logits.clip(min=-700)))
        areas = _areas(probabilities / probabilities.sum(axis=1, keepdims=True), test_labels)
        if areas:
            per_factor.append(np.mean(areas))
    if not per_factor:
        return MetricResult().without("explicitness", "No factor varies among the test rows.")
    return MetricResult({"explicitness": float(np.mean(per_factor))})


def _areas(probabilities: Floats, labels: Indices) -> list[float]:
    """The ROC-AUC of each fitted class that some, but not all, of these rows belong to."""
    areas = []
    for label, column in enumerate(probabilities.T):
        own, rest = column[labels == label], np.sort(column[labels != label])
        if len(own) and len(rest):
            # The mean of both ends counts a tie as half.
            beaten = (np.searchsorted(rest, own, "left") + np.searchsorted(rest, own, "right")) / 2
            areas.append(float(beaten.mean() / len(rest)))
    return areas
