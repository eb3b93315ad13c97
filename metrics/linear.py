"""One-vs-rest linear classifiers, as scikit-learn 0.20 defined them.

Labels are 0, 1, ... with none missing. Weights have a row per class, the intercept last.
"""

import numpy as np

from disweep.metrics.newton import Design, Loss, logistic, minimise, squared_hinge
from disweep.metrics.result import Array, Floats, Indices

_C_GRID = np.logspace(-4, 4, 10)


def logistic_regression(features: Array, labels: Indices, c: float) -> Floats:
    """liblinear's, which penalises the intercept like any weight."""
    return _liblinear(features, labels, logistic, c, balanced=False)


def linear_svm(features: Array, labels: Indices, c: float, *, balanced: bool = False) -> Floats:
    """liblinear's, with the squared hinge loss."""
    return _liblinear(features, labels, squared_hinge, c, balanced=balanced)


def cross_validated_logistic_regression(features: Array, labels: Indices, folds: int) -> Floats:
    """Each class takes the smallest C of best binary accuracy over unshuffled folds; intercepts are free."""
    # A free intercept absorbs any shift, and centred features are better conditioned.
    centre = features.mean(axis=0, dtype=np.float64)
    rows, signs = _with_intercept(features - centre), _signs(labels)
    penalties = [np.append(np.full(len(centre), 1 / c), 0.0) for c in _C_GRID]

    design, weights = Design(rows), np.zeros((len(signs), rows.shape[1]))
    weights[:, -1] = np.log(((signs > 0).sum(axis=1) + 0.5) / ((signs < 0).sum(axis=1) + 0.5))
    path = []
    for penalty in penalties:
        weights = minimise(design, signs, logistic, penalty, weights)
        path.append(weights)

    accuracies = np.zeros((len(path), len(signs)))
    for held_out in np.array_split(np.arange(len(rows)), min(folds, len(rows))):
        design, kept_signs = Design(np.delete(rows, held_out, axis=0)), np.delete(signs, held_out, axis=1)
        held_rows, held_positive = rows[held_out].T, signs[:, held_out] > 0
        for index, penalty in enumerate(penalties):
            weights = minimise(design, kept_signs, logistic, penalty, path[index])
            accuracies[index] += np.mean((weights @ held_rows > 0) == held_positive, axis=1)

    # These sums are taken as scikit-learn took them, so rounding breaks ties in the same way.
    weights = np.stack(path)[accuracies.argmax(axis=0), np.arange(len(signs))]
    weights[:, -1] -= weights[:, :-1] @ centre
    return _per_class(weights, labels)


def decisions(weights: Floats, features: Array) -> Floats:
    """Of shape (rows, classes)."""
    return _with_intercept(features) @ weights.T


def accuracy(weights: Floats, features: Array, labels: Indices) -> float:
    return float(np.mean(decisions(weights, features).argmax(axis=1) == labels))


def _liblinear(features: Array, labels: Indices, loss: Loss, c: float, *, balanced: bool) -> Floats:
    rows, signs = _with_intercept(features), _signs(labels)
    costs = None
    if balanced:
        counts = np.bincount(labels)
        row_costs = (len(labels) / (len(counts) * counts))[labels]
        # With more than two classes, liblinear weights the one class and leaves the rest at 1.
        costs = row_costs[None] if len(counts) == 2 else np.where(signs > 0, row_costs, 1.0)
    start = np.zeros((len(signs), rows.shape[1]))
    weights = minimise(Design(rows), signs, loss, np.full(rows.shape[1], 1 / c), start, costs)
    return _per_class(weights, labels)


def _with_intercept(features: Array) -> Floats:
    return np.column_stack([features, np.ones(len(features))])


def _signs(labels: Indices) -> Array:
    """+1 for a classifier's own class and -1 for the rest. Two classes share one classifier."""
    classes = np.array([1]) if labels.max() == 1 else np.arange(labels.max() + 1)
    return np.where(labels == classes[:, None], np.int8(1), np.int8(-1))


def _per_class(weights: Floats, labels: Indices) -> Floats:
    return np.concatenate([-weights, weights]) if labels.max() == 1 else weights
