"""The base of the built-in datasets: find the sources, convert them once, map the result."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from disweep.datasets.base import Dataset, ImageSet, Render
from disweep.datasets.cache import open_cache
from disweep.datasets.contents import Contents
from disweep.errors import InputError

if TYPE_CHECKING:
    import torch

_LARGEST_SIZE = 1024


@dataclass(frozen=True)
class Conversion:
    label: str
    recipe: dict[str, Any]
    """Everything that determines the contents. Each run records it."""
    read: Callable[[], Contents]


class ConvertedDataset(Dataset):
    def __init__(self, size: int = 64, variant: str | None = None) -> None:
        if type(size) is not int or not 1 <= size <= _LARGEST_SIZE:
            raise InputError(f"dataset.size must be a whole number from 1 to {_LARGEST_SIZE}, not {size!r}.")
        self.size = size
        self.variant = variant

    @abstractmethod
    def conversion(self, data_dir: Path) -> Conversion:
        """Find and check the sources, without reading their images yet."""

    def open(self, data_dir: Path) -> ImageSet:
        conversion = self.conversion(data_dir)
        cached = open_cache(conversion.label, conversion.recipe, self.size, data_dir, conversion.read)
        factors = cached.factors
        return ImageSet(
            stored=cached.stored,
            shape=(cached.channels, self.size, self.size),
            renderer=partial(_renderer, size=self.size),
            factors=factors.values if factors else None,
            factor_names=factors.names if factors else (),
            categorical=tuple(name in factors.categorical for name in factors.names) if factors else (),
            provenance=dict(conversion.recipe),
        )


def _renderer(device: "torch.device", **settings: Any) -> Render:
    # Planning a sweep and fetching data should not wait for torch to load.
    from disweep.datasets.rendering import renderer

    return renderer(device, **settings)
