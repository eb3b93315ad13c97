"""The explicitness score."""

import numpy as np

from disweep.metrics.core.columns import Array, class_columns, split, standardised, varies
from disweep.metrics.core.definition import MetricResult, Score, metric
from disweep.metrics.learners.linear import decisions, logistic_regression


@metric({"explicitness": Score("Explicitness", "further")}, factors="classes")
def explicitness(
    codes: Array, factors: Array, *, fit_rows: int | None = None, c: float = 1.0
) -> MetricResult:
    """Measure how well a linear classifier reads each factor from the codes.

        explicitness = mean over factors and their classes of the ROC-AUC on the test rows

    The classifier is one-vs-rest logistic regression on standardised codes. Its probabilities are
    normalised over the classes.
    Ridgeway and Mozer 2018, https://arxiv.org/abs/1802.05312

    Args:
        codes: A row per example and a column per latent.
        factors: The same examples' factors.
        fit_rows: How many leading rows fit. The rest test. None takes 10,000, or two thirds if fewer.
        c: The inverse of the penalty on the weights.

    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (30, 1))
    >>> explicitness(factors // 2 + 0.0, factors // 2).values
    {'explicitness': 1.0}
    """
    from sklearn.metrics import roc_auc_score

    fit, test = split(codes, fit_rows)
    fit, test = standardised(fit), standardised(test, like=fit)
    per_factor = []
    for labels in class_columns(factors):
        fit_labels, test_labels = split(labels, fit_rows)
        logits = decisions(logistic_regression(fit, fit_labels, c), test)
        probabilities = 1 / (1 + np.exp(-logits.clip(min=-700)))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        members = test_labels[:, None] == np.arange(logits.shape[1])
        # A class has an area only if some test rows belong to it, and some do not.
        if (judged := varies(members)).any():
            per_factor.append(roc_auc_score(members[:, judged], probabilities[:, judged]))
    if not per_factor:
        return MetricResult().without("explicitness", "No factor varies among the test rows.")
    return MetricResult({"explicitness": float(np.mean(per_factor))})
