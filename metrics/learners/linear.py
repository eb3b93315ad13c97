"""One-vs-rest linear classifiers, as scikit-learn 0.20 defined them, fitted for all classes at once.

Labels are 0, 1, ... with none missing. Weights have a row per class, the intercept last. Classifier k
minimises  sum_i cost_ki loss(sign_ki w_k . x_i) + sum_j penalty_j w_kj^2 / 2  by Newton's method.
The objectives are convex, so the result is the one that liblinear or L-BFGS approaches.
"""

from collections.abc import Callable

import numpy as np

from disweep.metrics.core.columns import Array, Floats, Indices

# From margins to the loss, minus its first derivative, and its second. It may overwrite the margins.
Loss = Callable[[Floats], tuple[Floats, Floats, Floats]]

# Up to this many features, forming the Hessians is cheaper than conjugate gradients.
_DIRECT_FEATURES = 24
_MAX_STEPS = 200
# A step that promises less than this share of the objective is the last; its error is about the square.
_TOLERANCE = 1e-5
# Classifiers are fitted in blocks of about this many margins, and no fewer than keep matrix products fast.
_BLOCK = 250_000
_LEAST_CLASSIFIERS = 24


def logistic(margins: Floats) -> tuple[Floats, Floats, Floats]:
    """Return log(1 + exp(-margin)) of `margins`, minus its first derivative, and its second."""
    # Past 300 the exponential would overflow, or be denormal and slow.
    odds = np.exp(np.negative(margins.clip(-300, 300, out=margins), out=margins), out=margins)
    total = odds + 1
    pull = np.divide(odds, total, out=odds)
    curvature = pull / total
    return np.log(total, out=total), pull, curvature


def squared_hinge(margins: Floats) -> tuple[Floats, Floats, Floats]:
    """Return max(0, 1 - margin)^2 of `margins`, minus its first derivative, and its second."""
    slack = np.maximum(1 - margins, 0, out=margins)
    return slack * slack, 2 * slack, 2 * np.sign(slack)


class Design:
    """Rows of `features`, with what every fit on them can share."""

    def __init__(self, features: Floats) -> None:
        self.features = np.asfortranarray(features)
        self.direct = features.shape[1] <= _DIRECT_FEATURES
        if self.direct:
            self._upper = np.triu_indices(features.shape[1])
            self._products = self.features[:, self._upper[0]] * self.features[:, self._upper[1]]
        else:
            spectrum, self._axes = np.linalg.eigh(features.T @ features)
            self._spectrum = spectrum.clip(min=spectrum[-1] * 1e-14)
            # Directions need not be exact, and on whitened features single precision loses little.
            self._whitened = (features @ self._axes / np.sqrt(self._spectrum)).astype(np.float32)

    def newton_steps(self, curvature: Floats, gradient: Floats, penalty: Floats) -> Floats:
        """Solve (X' diag(`curvature`_k) X + diag(`penalty`)) step_k = -`gradient`_k for each k."""
        if not self.direct:
            return self._conjugate_gradients(curvature, -gradient, penalty)
        size = len(penalty)
        hessians = np.empty((len(gradient), size, size))
        hessians[:, *self._upper] = hessians[:, *self._upper[::-1]] = curvature @ self._products
        diagonal = np.arange(size)
        # The small terms keep a Hessian invertible when latents repeat or every margin is saturated.
        hessians[:, diagonal, diagonal] = hessians[:, diagonal, diagonal] * (1 + 1e-12) + penalty + 1e-10
        return np.asarray(np.linalg.solve(hessians, -gradient[..., None])[..., 0], dtype=np.float64)

    def _conjugate_gradients(self, curvature: Floats, target: Floats, penalty: Floats) -> Floats:
        """An inexact solution in time linear in the features, preconditioned as if curvature were even."""
        root = np.sqrt(self._spectrum)
        even = curvature.mean(axis=1, keepdims=True) * self._spectrum + penalty.max()
        weights = np.where(curvature > 1e-20, curvature, 0).astype(np.float32)

        def times_hessian(vectors: Floats) -> Floats:
            margins = (vectors @ self._axes * root).astype(np.float32) @ self._whitened.T
            product = (margins * weights) @ self._whitened * root @ self._axes.T
            return np.asarray(product + (penalty + 1e-10) * vectors)

        solution, residual, direction = np.zeros_like(target), target, np.zeros_like(target)
        previous = goal = np.ones((len(target), 1))
        for iteration in range(50):
            preconditioned = (residual @ self._axes / even) @ self._axes.T
            size = _dots(residual, preconditioned)[:, None] + 1e-100
            if iteration == 0:
                goal = 0.01 * size
            elif np.all(size <= goal + 1e-30):
                break
            direction = preconditioned + size / previous * direction
            bent = times_hessian(direction)
            length = (size > goal) * size / (_dots(direction, bent)[:, None] + 1e-100)
            solution, residual, previous = solution + length * direction, residual - length * bent, size
        return solution


def minimise(
    design: Design, signs: Array, loss: Loss, penalty: Floats, start: Floats, costs: Floats | None = None
) -> Floats:
    """Return the weights of least penalised loss, with a row per classifier.

    Args:
        design: The features.
        signs: +1 or -1, for each classifier and row.
        loss: `logistic` or `squared_hinge`.
        penalty: On each feature's squared weight.
        start: The first weights.
        costs: A weight on the loss, for each classifier and row.
    """
    size = max(_BLOCK // signs.shape[1], _LEAST_CLASSIFIERS)
    blocks = [slice(first, first + size) for first in range(0, len(signs), size)]
    return np.concatenate(
        [
            _descend(design, signs[rows], loss, penalty, start[rows], None if costs is None else costs[rows])
            for rows in blocks
        ]
    )


def _descend(
    design: Design, signs: Array, loss: Loss, penalty: Floats, start: Floats, costs: Floats | None
) -> Floats:
    """Damped Newton. Each pass tries one point per unfinished classifier: a new step, or half the last."""
    signs = signs.astype(np.float64)
    weights, steps = start.copy(), np.zeros_like(start)
    objective = np.full(len(start), np.inf)
    active = np.arange(len(start))
    for _ in range(_MAX_STEPS):
        trial = weights[active] + steps[active]
        margins = trial @ design.features.T
        margins *= signs
        losses, pull, curvature = loss(margins)
        if costs is not None:
            losses, pull, curvature = losses * costs, pull * costs, curvature * costs
        value = losses.sum(axis=1) + trial**2 @ penalty / 2
        pull *= signs
        gradient = penalty * trial - pull @ design.features
        proposal = design.newton_steps(curvature, gradient, penalty)

        better = value <= objective[active]
        accepted = active[better]
        weights[accepted], objective[accepted] = trial[better], value[better]
        steps[active] = np.where(better[:, None], proposal, steps[active] / 2)
        done = better & (-_dots(gradient, proposal) <= _TOLERANCE * value + 1e-7)
        weights[active[done]] += proposal[done]
        if done.all():
            break
        if done.any():
            active, signs = active[~done], signs[~done]
            costs = None if costs is None else costs[~done]
    return weights


def _dots(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("kj,kj->k", first, second))


_C_GRID = np.logspace(-4, 4, 10)


def logistic_regression(features: Array, labels: Indices, c: float) -> Floats:
    """Fit `labels` from `features` as liblinear does, with the inverse penalty `c`.

    The intercept is penalised like any weight.
    """
    return _liblinear(features, labels, logistic, c, balanced=False)


def linear_svm(features: Array, labels: Indices, c: float, *, balanced: bool = False) -> Floats:
    """Fit `labels` from `features` by the squared hinge loss as liblinear does, with the inverse penalty `c`.

    If `balanced`, a row counts in inverse proportion to the size of its class.
    """
    return _liblinear(features, labels, squared_hinge, c, balanced=balanced)


def cross_validated_logistic_regression(features: Array, labels: Indices, folds: int) -> Floats:
    """Fit `labels` from `features`, with each class's penalty chosen on `folds` unshuffled folds.

    A class takes the smallest C of best binary accuracy. Intercepts are not penalised.
    """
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
    """Return the margins that `weights` give `features`, as (rows, classes)."""
    return _with_intercept(features) @ weights.T


def accuracy(weights: Floats, features: Array, labels: Indices) -> float:
    """Return the share of `labels` that `weights` predict from `features`."""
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
