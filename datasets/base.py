"""What every dataset gives to training and scoring."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from disweep.common.errors import InputError

if TYPE_CHECKING:
    import torch

# Turns stored rows, already on the generator's device, into float32 images in [0, 1] of shape
# (rows, channels, height, width), channels last in memory. It uses tensor operations alone and never
# waits for the host, so that it can be captured in a CUDA graph. The meta device has no generator.
Render = Callable[["torch.Tensor", "torch.Generator | None"], "torch.Tensor"]


@dataclass(frozen=True)
class ImageSet:
    """An opened dataset."""

    stored: NDArray[np.uint8]
    """One row per image, usually memory-mapped, in the form that the renderer takes."""
    shape: tuple[int, int, int]
    """Channels, height and width of a rendered image."""
    renderer: Callable[["torch.device"], Render]
    """Puts the renderer's constants on a device, once."""
    factors: NDArray[Any] | None = None
    """One row per image and one numeric column per factor."""
    factor_names: tuple[str, ...] = ()
    categorical: tuple[bool, ...] = ()
    """Per factor, whether its values have no order."""
    provenance: dict[str, Any] = field(default_factory=dict)
    """Recorded with each run: source checksums, and whether one was waived."""

    def __len__(self) -> int:
        return len(self.stored)

    def rows_with(self, factors: ArrayLike, random: np.random.Generator | None = None) -> NDArray[np.intp]:
        """For factor values of shape (..., factors), the rows that have them, of shape (...).

        A combination that no image has gives -1. Of several images that have it, `random` picks one
        with equal chances; without `random` it is the first.
        """
        wanted = np.asarray(factors)
        if self.factors is None or wanted.shape[-1:] != self.factors.shape[1:]:
            count = 0 if self.factors is None else self.factors.shape[1]
            raise InputError(f"The dataset has {count} factors, and rows of shape {wanted.shape} were given.")
        return self._index.rows(wanted, random)

    @cached_property
    def _index(self) -> "_FactorIndex":
        assert self.factors is not None
        return _FactorIndex(self.factors)


class _FactorIndex:
    """Numbers the combinations that occur, a factor at a time, so that no product of sizes can overflow."""

    def __init__(self, factors: NDArray[Any]) -> None:
        self._levels = []
        numbers = np.zeros(len(factors), np.intp)
        for column in factors.T:
            values, ranks = np.unique(column, return_inverse=True)
            combinations, numbers = np.unique(numbers * len(values) + ranks, return_inverse=True)
            self._levels.append((values, combinations))
        self._order, self._counts = np.argsort(numbers, kind="stable"), np.bincount(numbers)
        self._starts = self._counts.cumsum() - self._counts

    def rows(self, wanted: NDArray[Any], random: np.random.Generator | None) -> NDArray[np.intp]:
        numbers, found = np.zeros(wanted.shape[:-1], np.intp), np.ones(wanted.shape[:-1], bool)
        for column, (values, combinations) in zip(np.moveaxis(wanted, -1, 0), self._levels, strict=True):
            ranks = np.minimum(values.searchsorted(column), len(values) - 1)
            keys = numbers * len(values) + ranks
            numbers = np.minimum(combinations.searchsorted(keys), len(combinations) - 1)
            found &= (values[ranks] == column) & (combinations[numbers] == keys)
        picks = 0 if random is None else random.integers(self._counts[numbers])
        return np.where(found, self._order[self._starts[numbers] + picks], -1)


class Dataset(ABC):
    """Where images come from. The constructor takes the keys of its YAML, less `name`, and reads no file."""

    location_keys: ClassVar[tuple[str, ...]] = ()
    """Config keys that say where the data is or how it is checked. They stay out of a run's identity."""

    def fingerprint(self, data_dir: Path) -> str | None:
        """A digest of the content, for data that the config does not determine. It joins the identity."""
        return None

    @abstractmethod
    def open(self, data_dir: Path) -> ImageSet:
        """Check the data, cache it if need be, and open it. Never downloads."""
