"""What scores do with the columns of a table: split their rows, describe them, and cut them into classes."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from disweep.common.errors import InputError
from disweep.common.factor_index import FactorIndex

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

Binning = Literal["width", "quantile"]

FIT_ROWS = 10_000
TEST_ROWS = 5_000
# The study's FactorVAE score takes a latent with a smaller standard deviation to have collapsed.
ACTIVE_DEVIATION = 0.05


def default_sizes(rows: int) -> tuple[int, int]:
    """Return the numbers of fitting and test rows for a table of `rows` rows.

    >>> default_sizes(20_000), default_sizes(300)
    ((10000, 5000), (200, 100))
    """
    if rows >= FIT_ROWS + TEST_ROWS:
        return FIT_ROWS, TEST_ROWS
    fit = 2 * rows // 3
    return fit, rows - fit


def split(table: Array, fit_rows: int | None) -> tuple[Array, Array]:
    """Return the first `fit_rows` rows of `table` and the rest. With None, `default_sizes` decides."""
    if fit_rows is not None:
        return table[:fit_rows], table[fit_rows:]
    fit, test = default_sizes(len(table))
    return table[:fit], table[fit : fit + test]


def fitting(table: Array, fit_rows: int | None) -> Array:
    """Return the rows of `table` that `split` gives for fitting, for this `fit_rows`."""
    return split(table, fit_rows)[0]


def varies(table: Array) -> NDArray[np.bool_]:
    """Return whether each column of `table` has more than one value.

    It compares the extremes, because the computed variance of a constant may not be 0.
    """
    return np.asarray(table.max(axis=0) > table.min(axis=0))


def standardised(table: Array, like: Array | None = None) -> Floats:
    """Shift and scale the columns of `table`, so that those of `like` get mean 0 and deviation 1.

    By default `like` is the table itself. A column that is constant in `like` becomes 0.
    """
    like = table if like is None else like
    deviation = like.std(axis=0, dtype=np.float64)
    scale = np.where(varies(like) & (deviation > 0), deviation, np.inf)
    return np.asarray((table - like.mean(axis=0, dtype=np.float64)) / scale)


def correlations(first: Array, second: Array) -> Floats:
    """Return Pearson's r between each column of `first` and each of `second`; 0 for a constant."""
    return np.clip(standardised(first).T @ standardised(second) / len(first), -1, 1)


def ranks(table: Array) -> Floats:
    """Return the ranks within each column of `table`. Ties share their mean rank."""
    from scipy.stats import rankdata

    return np.asarray(rankdata(table, axis=0))


def top_two_gap(matrix: Floats) -> Floats:
    """Return the largest entry less the second largest, for each column of `matrix`."""
    ordered = np.sort(matrix, axis=0)
    return np.asarray(ordered[-1] - ordered[-2])


def numbered(values: Array) -> tuple[Array, Indices]:
    """Return the distinct `values` in order of first appearance, and each row's place among them.

    No score then depends on what the classes are called. Any leading rows have exactly the classes from 0
    to their largest.

    >>> [each.tolist() for each in numbered(np.array([7, 3, 7, 5]))]
    [[7, 3, 5], [0, 1, 0, 2]]
    """
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return values[np.sort(first)], np.argsort(np.argsort(first))[inverse]


def class_labels(values: Array) -> Indices:
    """Return the class of each of the `values`, numbered by first appearance."""
    return numbered(values)[1]


def class_columns(factors: Array) -> list[Indices]:
    """Return `class_labels` of each column of `factors`."""
    return [class_labels(column) for column in factors.T]


def full_grid(factors: Array) -> FactorIndex:
    """Return the index of `factors`, or raise an `InputError` if a combination of their values has no row."""
    index = FactorIndex(factors)
    sizes = [len(values) for values in index.values]
    if len(index.counts) < math.prod(sizes):
        raise InputError(
            f"It needs a row for every combination of the factors' values ({' x '.join(map(str, sizes))}), "
            "and some have none. Score a whole grid, or an encoder on a dataset that is one."
        )
    return index


def bin_edges(values: Array, bins: int, binning: Binning) -> Floats:
    """Return the inner edges that cut `values` into `bins` bins, by the rule `binning`."""
    values = values.astype(np.float64)
    if binning == "width":
        return np.linspace(values.min(), values.max(), bins + 1)[1:-1]
    distinct = np.unique(values)
    if len(distinct) <= bins:
        # Quantiles would merge a rare value with its neighbour although there is a bin to spare.
        return distinct[1:]
    return np.quantile(values, np.linspace(0, 1, bins + 1)[1:-1])


def binned_columns(table: Array, bins: int, binning: Binning = "width") -> list[Indices]:
    """Return the bin of each entry, with each column of `table` cut into `bins` by `binning`."""
    return [np.digitize(column, bin_edges(column, bins, binning)) for column in table.T]


def mutual_information(first: Indices, second: Indices) -> float:
    """Return the plug-in estimate of the information between the labels `first` and `second`, in nats.

    It is exactly 0 if either is constant, because each ratio is of integers.
    """
    height, width = int(first.max()) + 1, int(second.max()) + 1
    joint = np.bincount(first * width + second, minlength=height * width).reshape(height, width)
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    seen = joint > 0
    total = joint[seen] @ np.log(joint[seen] * len(first) / independent[seen])
    return max(float(total) / len(first), 0.0)


def entropy(labels: Indices) -> float:
    """Return the entropy of `labels`, in nats."""
    return mutual_information(labels, labels)
