"""What every dataset gives to training and scoring."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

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
