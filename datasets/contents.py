"""What a format's reader hands to the cache."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""Images as (rows, height, width, 1 or 3 channels), from 0 to 255."""


@dataclass(frozen=True)
class Factors:
    values: NDArray[Any]
    """One row per image and one numeric column per factor."""
    names: tuple[str, ...]
    categorical: tuple[str, ...] = ()
    """The names of those whose values have no order."""

    @classmethod
    def grid(cls, sizes: Mapping[str, int], categorical: tuple[str, ...]) -> Self:
        """Every combination of values, the last factor changing fastest."""
        values = np.indices(tuple(sizes.values()), dtype=np.int64).reshape(len(sizes), -1).T
        return cls(values, tuple(sizes), categorical)


@dataclass(frozen=True)
class Contents:
    batches: Iterable[Pixels]
    """Read lazily, so that a conversion holds one batch at a time."""
    count: int
    shape: tuple[int, ...] | None
    """Height and width, if all images have the same."""
    channels: int
    factors: Factors | None = None
    binary: bool = False
    """Whether there is one channel, with no values but 0 and 255."""
