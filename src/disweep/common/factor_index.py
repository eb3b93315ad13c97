"""Finding rows by their factors, for datasets, samplers and scores."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


class FactorIndex:
    """The rows of a table of factors, grouped by their combination of values.

    The combinations that occur are numbered in ascending order, the last factor changing fastest. On a full
    grid that is `numpy.ravel_multi_index` of the values' ranks.

    Args:
        factors: A row per example and a column per factor, or one factor's column alone.

    Attributes:
        values: Each factor's distinct values, in ascending order.
        order: All rows, sorted by combination. Rows of one combination keep their order.
        counts: The number of rows of each combination.
        starts: Where each combination's rows start in `order`.

    >>> index = FactorIndex(np.array([[1, 5], [0, 7], [1, 5], [0, 5]]))
    >>> index.order.tolist(), index.counts.tolist(), index.starts.tolist()
    ([3, 1, 0, 2], [1, 1, 2], [0, 1, 2])
    >>> index.rows_with([[0, 7], [1, 7]]).tolist()
    [1, -1]
    """

    def __init__(self, factors: NDArray[Any]) -> None:
        self.values: list[NDArray[Any]] = []
        self._combinations = []
        numbers = np.zeros(len(factors), np.intp)
        # A factor at a time, so that no product of sizes can overflow.
        for column in factors.reshape(len(factors), -1).T:
            values, ranks = np.unique(column, return_inverse=True)
            if self.values:
                combinations, numbers = np.unique(numbers * len(values) + ranks, return_inverse=True)
            else:
                combinations, numbers = np.arange(len(values)), ranks
            self.values.append(values)
            self._combinations.append(combinations)
        self.order, self.counts = np.argsort(numbers, kind="stable"), np.bincount(numbers)
        self.starts = self.counts.cumsum() - self.counts

    def rows_with(self, factors: ArrayLike, random: np.random.Generator | None = None) -> NDArray[np.intp]:
        """Return the row that has each combination of values, or -1 where none has it.

        Args:
            factors: Values of shape (..., factors). The result has the shape (...).
            random: Picks among several rows with equal chances. Without it, the first is taken.
        """
        wanted = np.asarray(factors)
        numbers, exists = np.zeros(wanted.shape[:-1], np.intp), np.ones(wanted.shape[:-1], bool)
        columns = np.moveaxis(wanted, -1, 0)
        for column, values, combinations in zip(columns, self.values, self._combinations, strict=True):
            ranks = np.minimum(values.searchsorted(column), len(values) - 1)
            keys = numbers * len(values) + ranks
            numbers = np.minimum(combinations.searchsorted(keys), len(combinations) - 1)
            exists &= (values[ranks] == column) & (combinations[numbers] == keys)
        picks = 0 if random is None else random.integers(self.counts[numbers])
        return np.where(exists, self.order[self.starts[numbers] + picks], -1)
