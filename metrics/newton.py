"""Many L2-penalised binary linear classifiers on the same rows, fitted at once by Newton's method.

Classifier k minimises  sum_i cost_ki loss(sign_ki w_k . x_i) + sum_j penalty_j w_kj^2 / 2.
The objectives are convex, so the result is the one that liblinear or L-BFGS approaches.
"""

from collections.abc import Callable

import numpy as np

from disweep.metrics.result import Array, Floats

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
    """log(1 + exp(-margin))."""
    # Past 300 the exponential would overflow, or be denormal and slow.
    odds = np.exp(np.negative(margins.clip(-300, 300, out=margins), out=margins), out=margins)
    total = odds + 1
    pull = np.divide(odds, total, out=odds)
    curvature = pull / total
    return np.log(total, out=total), pull, curvature


def squared_hinge(margins: Floats) -> tuple[Floats, Floats, Floats]:
    """max(0, 1 - margin)^2."""
    slack = np.maximum(1 - margins, 0, out=margins)
    return slack * slack, 2 * slack, 2 * np.sign(slack)


class Design:
    """Rows of features, with what every fit on them can share."""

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
        """Solve (X' diag(curvature_k) X + diag(penalty)) step_k = -gradient_k for each k."""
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
    """The weights, a row per classifier. `signs` and `costs` have a row per classifier too."""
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
