"""What a format's reader hands to the cache."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class StoredFactors:
    """A dataset's factors as numbers."""

    values: NDArray[Any]
    """One row per image and one column per factor. NaN stands for no label."""
    names: tuple[str, ...]
    categorical: tuple[str, ...] = ()
    """The names of those whose values have no order."""

    @classmethod
    def grid(cls, sizes: Mapping[str, int], categorical: tuple[str, ...]) -> Self:
        """Make every combination of factors with these `sizes`, the last changing fastest.

        `categorical` names those whose values have no order.
        """
        values = np.indices(tuple(sizes.values()), dtype=np.int64).reshape(len(sizes), -1).T
        return cls(values, tuple(sizes), categorical)


@dataclass(frozen=True)
class Contents:
    """A dataset's images as 8-bit pixels, or its vectors, with what is known of them."""

    batches: Iterable[NDArray[Any]]
    """Read lazily, so that a conversion holds one batch at a time."""
    count: int
    shape: tuple[int, ...] | None
    """Height and width, if all images have the same."""
    channels: int
    """For vectors, the number of features."""
    factors: StoredFactors | None = None
    binary: bool = False
    """Whether there is one channel, with no values but 0 and 255."""
    notes: Sequence[str] = ()
    """What was dropped or changed. The cache keeps these, so they name no path."""
