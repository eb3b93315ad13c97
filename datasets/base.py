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
from disweep.common.factor_index import FactorIndex

if TYPE_CHECKING:
    import torch

# Turns stored rows, already on the generator's device, into float32 images in [0, 1] of shape
# (rows, channels, height, width), channels last in memory, or into vectors of shape (rows, features).
# It uses tensor operations alone and never waits for the host, so that it can be captured in a CUDA
# graph. The meta device has no generator.
Render = Callable[["torch.Tensor", "torch.Generator | None"], "torch.Tensor"]


@dataclass(frozen=True)
class ImageSet:
    """An opened dataset of images or of vectors.

    Args:
        stored: A row per example, usually memory-mapped, in the form that the renderer takes.
        shape: The (channels, height, width) of a rendered image, or the (features,) of a vector.
        renderer: Takes a device, puts its constants there, and returns the function that renders rows.
        factors: A row per example and a numeric column per factor. A row with a NaN has no label.
        factor_names: A name for each factor.
        categorical: For each factor, whether its values have no order.
        provenance: What each run records of the data, such as its sources' checksums.
        value_range: The least and the greatest value that a rendered example may hold.
        notes: What was picked, dropped or ignored when the data was read.
    """

    stored: NDArray[Any]
    shape: tuple[int, ...]
    renderer: Callable[["torch.device"], Render]
    factors: NDArray[Any] | None = None
    factor_names: tuple[str, ...] = ()
    categorical: tuple[bool, ...] = ()
    provenance: dict[str, Any] = field(default_factory=dict)
    value_range: tuple[float, float] = (0.0, 1.0)
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.stored)

    @property
    def is_images(self) -> bool:
        """False for a table of vectors, which has no pictures."""
        return len(self.shape) == 3

    @cached_property
    def labelled_rows(self) -> NDArray[np.intp]:
        """The rows to score, in order: those that have every factor, or all if there are no factors."""
        if self.factors is None or self.factors.dtype.kind != "f":
            return np.arange(len(self))
        return np.flatnonzero(~np.isnan(self.factors).any(axis=1))

    def rows_with(self, factors: ArrayLike, random: np.random.Generator | None = None) -> NDArray[np.intp]:
        """Return the row that has each combination of factor values, or -1 where none has it.

        Args:
            factors: Values of shape (..., factors). The result has the shape (...).
            random: Picks among several rows with equal chances. Without it, the first is taken.
        """
        wanted = np.asarray(factors)
        if self.factors is None or wanted.shape[-1:] != self.factors.shape[1:]:
            count = 0 if self.factors is None else self.factors.shape[1]
            raise InputError(f"The dataset has {count} factors, and rows of shape {wanted.shape} were given.")
        return self._index.rows_with(wanted, random)

    @cached_property
    def _index(self) -> FactorIndex:
        assert self.factors is not None
        return FactorIndex(self.factors)


class Dataset(ABC):
    """Where the data comes from. The constructor takes its YAML's keys, less `name`, and reads no file."""

    location_keys: ClassVar[tuple[str, ...]] = ()
    """Config keys that say where the data is or how it is checked. They stay out of a run's identity."""

    def fingerprint(self, data_dir: Path) -> str | None:
        """Return a digest of the content in `data_dir`, if the config does not determine it.

        The digest joins a run's identity.
        """
        return None

    def declared_shape(self) -> tuple[int, ...] | None:
        """Return the (features,) of a table of vectors, if that can be told without opening the data."""
        return None

    @abstractmethod
    def open(self, data_dir: Path) -> ImageSet:
        """Check the data in `data_dir`, cache it if need be, and open it. Never downloads."""
