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
    """The study's numbers of fitting and test rows, or two thirds and a third of a smaller table."""
    if rows >= FIT_ROWS + TEST_ROWS:
        return FIT_ROWS, TEST_ROWS
    fit = 2 * rows // 3
    return fit, rows - fit


def split(table: Array, fit_rows: int | None) -> tuple[Array, Array]:
    """The first `fit_rows` rows and the rest; with None, the rows that `default_sizes` gives."""
    if fit_rows is not None:
        return table[:fit_rows], table[fit_rows:]
    fit, test = default_sizes(len(table))
    return table[:fit], table[fit : fit + test]


def fitting(table: Array, fit_rows: int | None) -> Array:
    return split(table, fit_rows)[0]


def varies(table: Array) -> NDArray[np.bool_]:
    """Per column. Unlike a computed variance, the range of a constant is exactly 0."""
    return np.asarray(table.max(axis=0) > table.min(axis=0))


def standardised(table: Array, like: Array | None = None) -> Floats:
    """Columns shifted and scaled so that those of `like`, or they, have mean 0 and deviation 1.

    A column that is constant there becomes 0.
    """
    like = table if like is None else like
    deviation = like.std(axis=0, dtype=np.float64)
    scale = np.where(varies(like) & (deviation > 0), deviation, np.inf)
    return np.asarray((table - like.mean(axis=0, dtype=np.float64)) / scale)


def correlations(first: Array, second: Array) -> Floats:
    """Pearson's, between each column of `first` and each of `second`; 0 where one is constant."""
    return np.clip(standardised(first).T @ standardised(second) / len(first), -1, 1)


def ranks(table: Array) -> Floats:
    """Within each column; ties share their mean rank."""
    from scipy.stats import rankdata

    return np.asarray(rankdata(table, axis=0))


def top_two_gap(matrix: Floats) -> Floats:
    """Per column, the largest entry less the second largest."""
    ordered = np.sort(matrix, axis=0)
    return np.asarray(ordered[-1] - ordered[-2])


def numbered(values: Array) -> tuple[Array, Indices]:
    """The distinct values in order of first appearance, and each row's place among them.

    No score then depends on what the classes are called, and the classes of any leading rows are
    exactly 0 to the largest label among them.
    """
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return values[np.sort(first)], np.argsort(np.argsort(first))[inverse]


def class_labels(values: Array) -> Indices:
    return numbered(values)[1]


def class_columns(factors: Array) -> list[Indices]:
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
    """The inner edges of `bins` bins of equal width or of equal counts."""
    values = values.astype(np.float64)
    if binning == "width":
        return np.linspace(values.min(), values.max(), bins + 1)[1:-1]
    distinct = np.unique(values)
    if len(distinct) <= bins:
        # Quantiles would merge a rare value with its neighbour although there is a bin to spare.
        return distinct[1:]
    return np.quantile(values, np.linspace(0, 1, bins + 1)[1:-1])


def binned_columns(table: Array, bins: int, binning: Binning = "width") -> list[Indices]:
    return [np.digitize(column, bin_edges(column, bins, binning)) for column in table.T]


def mutual_information(first: Indices, second: Indices) -> float:
    """The plug-in estimate, in nats. Exactly 0 when either is constant, as the ratio is of integers."""
    height, width = int(first.max()) + 1, int(second.max()) + 1
    joint = np.bincount(first * width + second, minlength=height * width).reshape(height, width)
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    seen = joint > 0
    total = joint[seen] @ np.log(joint[seen] * len(first) / independent[seen])
    return max(float(total) / len(first), 0.0)


def entropy(labels: Indices) -> float:
    return mutual_information(labels, labels)
