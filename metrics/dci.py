"""Disentanglement, completeness and informativeness."""

import numpy as np

from disweep.metrics.core.columns import Array, Floats, split
from disweep.metrics.core.definition import NEEDS_TWO_FACTORS, NEEDS_TWO_LATENTS, MetricResult, Score, metric

# A step of -log(machine epsilon) already turns any even chance into certainty.
STEP_LIMIT = 36.0

SCORES = {
    "dci_disentanglement": Score("DCI disent."),
    "dci_completeness": Score("DCI compl.", "further"),
    "dci_informativeness": Score("DCI inform.", "further"),
}


@metric(SCORES, factors="classes", neutral={"step_limit": STEP_LIMIT})
def dci(
    codes: Array,
    factors: Array,
    *,
    fit_rows: int | None = None,
    seed: int = 0,
    rounds: int = 100,
    depth: int = 3,
    rate: float = 0.1,
    step_limit: float | None = STEP_LIMIT,
) -> MetricResult:
    """Compute disentanglement, completeness and informativeness, from trees that predict each factor.

        disentanglement = sum over latents of its share of R x (1 - entropy of its row of R, to base factors)
        completeness    = the same for each factor's column of R, to base latents
        informativeness = the trees' test accuracy, averaged over factors

    R holds the importance of each latent in the gradient-boosted trees of each factor.
    Eastwood and Williams 2018, https://openreview.net/forum?id=By-7dz-AZ

    Args:
        codes: A row per example and a column per latent.
        factors: The same examples' factors.
        fit_rows: How many leading rows fit. The rest test. None takes 10,000, or two thirds if fewer.
        seed: Breaks ties between splits.
        rounds: How many rounds of boosting.
        depth: Of each tree.
        rate: The learning rate of boosting.
        step_limit: The most that a tree moves a logit. None gives the original's trees, which diverge on a
            factor of very many values.

    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (30, 1))
    >>> dci(factors + 0.0, factors, rounds=10).values["dci_informativeness"]
    1.0
    """
    # numba takes a while to import, and planning a sweep imports this module.
    from disweep.metrics.learners.trees import boost, lay_out

    columns = lay_out(*split(codes, fit_rows))
    importances, accuracies = [], []
    for labels in factors.T:
        fit_labels, test_labels = split(labels, fit_rows)
        predicted, importance = boost(
            columns, fit_labels, rounds=rounds, depth=depth, rate=rate, step_limit=step_limit, seed=seed
        )
        importances.append(importance)
        accuracies.append(np.mean(predicted == test_labels))

    matrix = np.column_stack(importances)
    result = MetricResult(matrices={"dci_importance": matrix})
    for key, table, reason in (
        ("dci_disentanglement", matrix, NEEDS_TWO_FACTORS),
        ("dci_completeness", matrix.T, NEEDS_TWO_LATENTS),
    ):
        if table.shape[1] < 2:
            result.without(key, reason)
        else:
            result.values[key] = concentration(table)
    result.values["dci_informativeness"] = float(np.mean(accuracies))
    return result


def concentration(importance: Floats) -> float:
    """Return 1 - the entropy of each row of `importance`, to the base of its length, weighted by its sum.

    >>> concentration(np.array([[1.0, 0.0], [0.5, 0.5]]))
    0.5
    """
    rows = importance[importance.sum(axis=1) > 0]
    if not len(rows):
        return 0.0
    weights = rows.sum(axis=1)
    shares = rows / weights[:, None]
    entropies = -np.sum(shares * np.log(np.where(shares > 0, shares, 1)), axis=1) / np.log(rows.shape[1])
    return max(float(np.average(1 - entropies, weights=weights)), 0.0)
