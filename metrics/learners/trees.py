"""Gradient-boosted classification trees (Friedman 2001), as scikit-learn 0.20 grew them.

Two of its habits are kept because the study's numbers have them: logits start at the class
frequencies, not at their logarithms, and each tree sees the trees of its own round before it.

Histograms find about where each latent's best split is, and an exact scan of the rows on either side
settles it. That is as fast as histograms alone, and separates classes that lie closer than a bin.
Trees without a step limit magnify the least difference, so they search until the split is proven best.

Nodes are numbered as in a heap: the root is 1, and the children of n are 2n and 2n + 1. Every row,
the test rows included, carries the number of its node, so most passes are branch-free and vectorise.
"""

from typing import NamedTuple

import numpy as np

from disweep.common import jit
from disweep.metrics.core.columns import Array, Floats, Indices, numbered

# Sums may be reordered, which lets them vectorise; infinities keep their meaning.
compiled = jit.compiled(fastmath={"reassoc", "contract", "nsz"}, error_model="numpy", nogil=True)


_BINS = 256
# scikit-learn 0.20 leaves a node unsplit when its residuals' variance is no more than this.
_PURE = 1e-7
# A latent gets the exact scan if its best split between bins gains this share of the best one's gain.
_CONTENDER = 0.5


class Columns(NamedTuple):
    """Codes laid out for growing trees. Each array has a row per latent."""

    values: Array
    """Of the fitting rows, then the test rows."""
    order: Array
    """The fitting rows, by value."""
    bins: Array
    """The bin of each fitting row."""
    starts: Array
    """Where each bin starts in `order`, and where the last one ends."""


class _Node(NamedTuple):
    """A node that is to be split."""

    histogram: Floats
    nodes: Array
    """Every row's node."""
    number: int
    rows: float
    total: float
    """The sum of its rows' residuals."""


# The gain (negative if nothing splits), the latent, the threshold and the rows to its left.
_Split = tuple[float, int, float, float]


def lay_out(fit: Array, test: Array) -> Columns:
    """Sort and bin the codes of the `fit` rows, and put those of the `test` rows after them."""
    rows = len(fit)
    centre = np.median(fit, axis=0)
    values = np.ascontiguousarray((np.concatenate([fit, test]) - centre).T, dtype=np.float32)
    order = np.argsort(values[:, :rows], axis=1, kind="stable")
    # Bins narrow towards both ends, where a split can isolate a few rows.
    spaced = rows * (1 - np.cos(np.linspace(0, np.pi, _BINS + 1)[1:-1])) / 2
    cuts = np.arange(1, rows) if rows <= _BINS else np.minimum(np.ceil(spaced).astype(np.intp), rows - 1)
    bins = np.empty(order.shape, np.uint8)
    starts = np.zeros((len(values), len(cuts) + 2), np.int64)
    for latent, column in enumerate(values[:, :rows]):
        bins[latent] = np.searchsorted(column[order[latent, cuts]], column, side="right")
        starts[latent, 1:] = np.bincount(bins[latent], minlength=len(cuts) + 1).cumsum()
    return Columns(values, order.astype(np.uint32), bins, starts)


def empty_histograms(columns: Columns, depth: int) -> Floats:
    """Return the scratch space with which `grow` fits trees of this `depth` on `columns`.

    For each node, latent and bin, it holds the sum of the residuals and the count of rows.
    """
    counts = np.diff(columns.starts)
    histograms = np.zeros((2**depth, *counts.shape, 2))
    histograms[1, ..., 1] = counts
    return histograms


@compiled
def grow(
    columns: Columns,
    residuals: Floats,
    latents: Array,
    histograms: Floats,
    nodes: Array,
    gains: Floats,
    exact: bool,
) -> Array:
    """Fit one tree, and return which of its nodes are leaves.

    Args:
        columns: The codes.
        residuals: What the tree fits, for each fitting row.
        latents: The order in which the latents are tried. Among equal splits, the first wins.
        histograms: From `empty_histograms`.
        nodes: Gets each row's leaf.
        gains: Each latent's entry grows by the fall in squared error that the latent brought.
        exact: Whether every split is tried, and not only those near the best bins.
    """
    inner = len(histograms)
    leaves = np.zeros(2 * inner, np.bool_)
    leaves[1] = True
    nodes[:] = 1
    _sum_root(columns.bins, residuals, histograms[1])
    positive = np.flatnonzero(residuals > 0) if exact else np.empty(0, np.intp)
    for node in range(1, inner):
        if not leaves[node]:
            continue
        count, total, squares = _moments(nodes, node, residuals)
        if count < 2 or squares / count - (total / count) ** 2 <= _PURE:
            continue
        at = _Node(histograms[node], nodes, node, count, total)
        if exact:
            gain, latent, threshold, left_count = _best_split(columns, residuals, latents, at, positive)
        else:
            gain, latent, threshold, left_count = _good_split(columns, residuals, latents, at)
        if gain < 0:
            continue
        gains[latent] += gain
        leaves[node], leaves[2 * node], leaves[2 * node + 1] = False, True, True
        _send_down(columns.values[latent], threshold, nodes, node)
        if 2 * node < inner:
            smaller = 2 * node + (2 * left_count > count)
            _sum_children(columns.bins, residuals, nodes, smaller, histograms)
    return leaves


@compiled
def _moments(nodes: Array, node: int, residuals: Floats) -> tuple[float, float, float]:
    count = total = squares = 0.0
    for row in range(len(residuals)):
        inside = 1.0 if nodes[row] == node else 0.0
        count += inside
        total += inside * residuals[row]
        squares += inside * residuals[row] * residuals[row]
    return count, total, squares


@compiled
def _send_down(values: Array, threshold: float, nodes: Array, node: int) -> None:
    parent, left, right = np.uint8(node), np.uint8(2 * node), np.uint8(2 * node + 1)
    for row in range(len(nodes)):
        child = right if values[row] > threshold else left
        nodes[row] = child if nodes[row] == parent else nodes[row]


@compiled
def _sum_root(bins: Array, residuals: Floats, histogram: Floats) -> None:
    """The root's counts never change, so only its sums are taken."""
    for latent in range(len(bins)):
        cells, column = histogram[latent].ravel(), bins[latent]
        for cell in range(0, len(cells), 2):
            cells[cell] = 0.0
        for row in range(len(residuals)):
            cells[np.uint32(2 * column[row])] += residuals[row]


@compiled
def _sum_children(bins: Array, residuals: Floats, nodes: Array, smaller: int, histograms: Floats) -> None:
    """Sum the smaller child's rows. Its sibling's histogram is what is left of their parent's."""
    rows, count = np.empty(len(residuals) + 1, np.uint32), 0
    for row in range(len(residuals)):
        rows[np.uint32(count)] = row
        count += nodes[row] == smaller
    for latent in range(len(bins)):
        cells, column = histograms[smaller, latent].ravel(), bins[latent]
        cells[:] = 0.0
        # As one complex number, a cell's sum and count take one addition.
        pairs = cells.view(np.complex128)
        for index in range(count):
            row = rows[index]
            pairs[column[row]] += complex(residuals[row], 1.0)
        parent, sibling = histograms[smaller // 2, latent].ravel(), histograms[smaller ^ 1, latent].ravel()
        for index in range(len(cells)):
            sibling[index] = parent[index] - cells[index]


@compiled
def _good_split(columns: Columns, residuals: Floats, latents: Array, node: _Node) -> _Split:
    """The best split near the contenders' best splits between bins."""
    rough_gains, rough_bins = np.empty(len(latents)), np.empty(len(latents), np.int64)
    for latent in range(len(latents)):
        rough_gains[latent], rough_bins[latent] = _scan_bins(node.histogram[latent], node.rows, node.total)
    best, best_rough = (-1.0, 0, 0.0, 0.0), rough_gains.max()
    for latent in latents:
        if rough_gains[latent] >= _CONTENDER * best_rough:
            best = _better(best, _scan_rows(columns, residuals, latent, rough_bins[latent], node))
    return best


@compiled
def _best_split(columns: Columns, residuals: Floats, latents: Array, node: _Node, positive: Array) -> _Split:
    """The best of all splits. A bin's rows are scanned unless a bound shows that none of them can give it.

    Inside a bin, the sum of residuals rises by no more than its `positive` rows bring, and those are few.
    """
    count, mean = node.rows, node.total / node.rows
    best, to_beat = (-1.0, 0, 0.0, 0.0), 0.0
    for latent in latents:
        to_beat = max(to_beat, _scan_bins(node.histogram[latent], count, node.total)[0])
    positive, rises = positive[node.nodes[positive] == node.number], np.empty(node.histogram.shape[1])
    for latent in latents:
        cells, left_count, left_excess = node.histogram[latent], 0.0, 0.0
        rises[:] = 0.0
        for row in positive:
            rises[columns.bins[latent, row]] += residuals[row]
        for index in range(len(cells)):
            rows = cells[index, 1]
            if rows == 0:
                continue
            excess, rise = cells[index, 0] - mean * rows, rises[index] + max(-mean, 0.0) * rows
            reach = max(abs(left_excess + rise), abs(left_excess + excess - rise))
            fewest, most = left_count + 1, min(left_count + rows, count - 1)
            balance = min(fewest * (count - fewest), most * (count - most))
            if reach * reach * count >= to_beat * balance * (1 - 1e-6):
                best = _better(best, _scan_rows(columns, residuals, latent, index, node))
                to_beat = max(to_beat, best[0])
            left_count, left_excess = left_count + rows, left_excess + excess
    return best


@compiled
def _better(first: _Split, second: _Split) -> _Split:
    # Without the margin, rounding would settle ties, and always for the same latent.
    return second if second[0] > first[0] * (1 + 1e-9) and second[0] >= 0 else first


@compiled
def _scan_bins(cells: Floats, count: float, total: float) -> tuple[float, int]:
    """The largest gain of a split between bins, and the last bin on its left."""
    mean = total / count
    best_gain, best_bin = 0.0, 0
    left_count = left_excess = 0.0
    for index in range(len(cells) - 1):
        left_excess += cells[index, 0] - mean * cells[index, 1]
        left_count += cells[index, 1]
        balance = left_count * (count - left_count)
        if left_excess * left_excess > best_gain * balance and balance > 0:
            best_gain, best_bin = left_excess * left_excess / balance, index
    return best_gain * count, best_bin


@compiled
def _scan_rows(columns: Columns, residuals: Floats, latent: int, rough_bin: int, node: _Node) -> _Split:
    """The best exact split among the node's rows in the two occupied bins around a rough one."""
    cells, count, total = node.histogram[latent], node.rows, node.total
    first, last = rough_bin, rough_bin + 1
    while first > 0 and cells[first, 1] == 0:
        first -= 1
    while last < len(cells) - 1 and cells[last, 1] == 0:
        last += 1
    mean = total / count
    left_count = left_excess = 0.0
    for index in range(first):
        left_excess += cells[index, 0] - mean * cells[index, 1]
        left_count += cells[index, 1]
    best, previous = (-1.0, 0, 0.0, 0.0), np.inf
    for index in range(first, min(last + 1, len(cells))):
        if cells[index, 1] == 0:
            continue
        for row in columns.order[latent, columns.starts[latent, index] : columns.starts[latent, index + 1]]:
            if node.nodes[row] != node.number:
                continue
            value = np.float64(columns.values[latent, row])
            if value > previous:
                gain = left_excess * left_excess * count / (left_count * (count - left_count))
                if gain > best[0]:
                    best = (gain, latent, (previous + value) / 2, left_count)
            left_excess += residuals[row] - mean
            left_count += 1
            previous = value
    return best


class _Softmax(NamedTuple):
    """Logits, with their exponentials kept up to date so that a tree costs no pass over all classes."""

    logits: Floats
    """Of shape (classes, fitting and test rows)."""
    odds: Floats
    """exp(logit - a shift per row), of shape (classes, fitting rows)."""
    totals: Floats
    """Each fitting row's sum of odds."""


def boost(
    columns: Columns,
    targets: Array,
    *,
    rounds: int,
    depth: int,
    rate: float,
    step_limit: float | None,
    seed: int,
) -> tuple[Array, Floats]:
    """Fit boosted trees, and return the test rows' predicted classes and each latent's importance.

    An importance is the latent's share of the fall in squared error. All are 0 if nothing was split.

    Args:
        columns: The codes.
        targets: The classes of the fitting rows.
        rounds: How many rounds of boosting.
        depth: Of each tree.
        rate: The learning rate.
        step_limit: The most that a tree moves a logit. scikit-learn has no limit: with a hundred classes
            its logits pass 1e100, and its importances then hang on rounding and on the order of the
            classes. With None, both are therefore as in scikit-learn.
        seed: Breaks ties between splits.
    """
    names, labels = np.unique(targets, return_inverse=True) if step_limit is None else numbered(targets)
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
            if step_limit is None:
                _round_as_original(residuals, curvatures)
            leaves = grow(columns, residuals, tie_orders[label], histograms, nodes, gains, step_limit is None)
            steps = _newton_steps(
                leaves, nodes, residuals, curvatures, step_scale, float(step_limit or np.inf)
            )
            _step(softmax, label, nodes, steps)
    return names[softmax.logits[:, rows:].argmax(axis=0)], gains / (gains.sum() or 1)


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
def _round_as_original(residuals: Floats, curvatures: Floats) -> None:
    """scikit-learn takes p (1 - p) from the residual, in which a row's own class loses any p under 1e-16.

    A leaf of such rows then has no curvature and stays as it is, where it would otherwise leap.
    """
    for row in range(len(residuals)):
        size = abs(residuals[row])
        curvatures[row] = size * (1 - size)


@compiled
def _newton_steps(
    leaves: Array, nodes: Array, residuals: Floats, curvatures: Floats, scale: float, limit: float
) -> Floats:
    steps = np.zeros(len(leaves))
    for leaf in range(len(leaves)):
        if leaves[leaf]:
            slope = curvature = 0.0
            for row in range(len(residuals)):
                inside = 1.0 if nodes[row] == leaf else 0.0
                slope += inside * residuals[row]
                curvature += inside * curvatures[row]
            if curvature > 1e-150:
                steps[leaf] = min(max(scale * slope / curvature, -limit), limit)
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
