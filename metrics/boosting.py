"""Gradient-boosted classification trees (Friedman 2001), as scikit-learn 0.20 grew them.

Two of its habits are kept because the study's numbers have them: logits start at the class
frequencies, not at their logarithms, and each tree sees the trees of its own round before it.
"""

from typing import NamedTuple

import numpy as np

from disweep.metrics.compiled import compiled
from disweep.metrics.result import Array, Floats, Indices
from disweep.metrics.trees import Columns, empty_histograms, grow

# A step of -log(machine epsilon) already turns any even chance into certainty. scikit-learn has no such
# limit: with a hundred classes its logits pass 1e100, and its importances then hang on rounding.
_LONGEST_STEP = 36.0


class _Softmax(NamedTuple):
    """Logits, with their exponentials kept up to date so that a tree costs no pass over all classes."""

    logits: Floats
    """Of shape (classes, fitting and test rows)."""
    odds: Floats
    """exp(logit - a shift per row), of shape (classes, fitting rows)."""
    totals: Floats
    """Each fitting row's sum of odds."""


def boost(
    columns: Columns, labels: Indices, *, rounds: int, depth: int, rate: float, seed: int
) -> tuple[Indices, Floats]:
    """Fit to the labels of the fitting rows. Return the test rows' predicted labels, and each latent's
    share of the fall in squared error (all 0 if nothing was split)."""
    latents, all_rows = columns.values.shape
    rows, frequencies = len(labels), np.bincount(labels) / len(labels)
    classes = len(frequencies)
    # Two classes share one tree a round, which fits the log odds of the second.
    fitted = range(classes) if classes > 2 else range(1, classes)
    start = frequencies if classes > 2 else np.log(frequencies)
    step_scale = rate * (classes - 1) / classes if classes > 2 else rate
    odds = np.repeat(np.exp(start)[:, None], rows, axis=1)
    softmax = _Softmax(np.repeat(start[:, None], all_rows, axis=1), odds, odds.sum(axis=0))

    random = np.random.default_rng(seed)
    histograms, gains = empty_histograms(columns, depth), np.zeros(latents)
    nodes, residuals, curvatures = np.empty(all_rows, np.uint8), np.empty(rows), np.empty(rows)
    for _ in range(rounds):
        tie_orders = random.permuted(np.tile(np.arange(latents), (classes, 1)), axis=1)
        for label in fitted:
            _differentiate(softmax, labels, label, residuals, curvatures)
            leaves = grow(columns, residuals, tie_orders[label], histograms, nodes, gains)
            _step(softmax, label, nodes, _newton_steps(leaves, nodes, residuals, curvatures, step_scale))
    return softmax.logits[:, rows:].argmax(axis=0), gains / (gains.sum() or 1)


@compiled
def _differentiate(
    softmax: _Softmax, labels: Indices, label: int, residuals: Floats, curvatures: Floats
) -> None:
    odds, totals = softmax.odds[label], softmax.totals
    for row in range(len(labels)):
        probability = min(odds[row] / totals[row], 1.0)
        residuals[row] = (1.0 if labels[row] == label else 0.0) - probability
        curvatures[row] = probability * (1 - probability)


@compiled
def _newton_steps(leaves: Array, nodes: Array, residuals: Floats, curvatures: Floats, scale: float) -> Floats:
    steps = np.zeros(len(leaves))
    for leaf in range(len(leaves)):
        if leaves[leaf]:
            slope = curvature = 0.0
            for row in range(len(residuals)):
                inside = 1.0 if nodes[row] == leaf else 0.0
                slope += inside * residuals[row]
                curvature += inside * curvatures[row]
            if curvature > 1e-150:
                steps[leaf] = min(max(scale * slope / curvature, -_LONGEST_STEP), _LONGEST_STEP)
    return steps


@compiled
def _step(softmax: _Softmax, label: int, nodes: Array, steps: Floats) -> None:
    logits, odds, totals = softmax.logits[label], softmax.odds[label], softmax.totals
    for row in range(len(nodes)):
        logits[row] += steps[nodes[row]]
    growth = np.empty(len(steps))
    for leaf in range(len(steps)):
        # A huge step is marked as infinite, which sends its rows to be worked out afresh.
        growth[leaf] = np.expm1(steps[leaf]) if abs(steps[leaf]) < 10 else np.inf
    for row in range(len(odds)):
        change = odds[row] * growth[nodes[row]]
        odds[row] += change
        totals[row] += change
        if not 1e-3 < totals[row] < 1e6:
            _refresh(softmax, row)


@compiled
def _refresh(softmax: _Softmax, row: int) -> None:
    """Work out a row's odds from its logits, before running sums overflow or lose their digits."""
    shift = -np.inf
    for label in range(len(softmax.odds)):
        shift = max(shift, softmax.logits[label, row])
    softmax.totals[row] = 0.0
    for label in range(len(softmax.odds)):
        below = softmax.logits[label, row] - shift
        # Denormal numbers are slow, and would change nothing.
        softmax.odds[label, row] = np.exp(below) if below > -300 else 0.0
        softmax.totals[row] += softmax.odds[label, row]
