"""The base of the built-in datasets: find the sources, convert them once, map the result."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from disweep.datasets.base import Dataset, ImageSet, Render
from disweep.datasets.cache import open_cache
from disweep.datasets.contents import Contents
from disweep.datasets.reading import advising
from disweep.datasets.sources import Source
from disweep.datasets.variants import PAINTING, VARIANTS, open_painting
from disweep.errors import InputError, unknown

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
    licence: ClassVar[str] = "your own"

    def __init__(self, size: int = 64, variant: str | None = None) -> None:
        if type(size) is not int or not 1 <= size <= _LARGEST_SIZE:
            raise InputError(f"dataset.size must be a whole number from 1 to {_LARGEST_SIZE}, not {size!r}.")
        if variant is not None and variant not in VARIANTS:
            raise unknown("dataset.variant", str(variant), (*VARIANTS, "null"))
        self.size = size
        self.variant = variant

    @abstractmethod
    def conversion(self, data_dir: Path) -> Conversion:
        """Find and check the sources, without reading their images yet."""

    def needed_files(self) -> tuple[Source, ...]:
        """What `disweep data fetch` has to provide."""
        return (PAINTING,) if self.variant == "scream" else ()

    def advice(self, data_dir: Path) -> str:
        """What to do about a source file that cannot be used."""
        return "Replace the file. docs/datasets.md says what it should hold."

    def verify(self, data_dir: Path) -> ImageSet:
        """Open the dataset without trusting any remembered checksum."""
        return self.open(data_dir)

    def open(self, data_dir: Path) -> ImageSet:
        with advising(self.advice(data_dir)):
            conversion = self.conversion(data_dir)
        provenance, painting = dict(conversion.recipe), None
        if self.variant == "scream":
            painting, provenance["painting"] = open_painting(data_dir, self.size)
        with advising(self.advice(data_dir)):
            cached = open_cache(conversion.label, conversion.recipe, self.size, data_dir, conversion.read)
        if self.variant and not cached.binary:
            raise InputError(
                f"dataset.variant={self.variant} needs binary images, with one channel that is only black "
                "or white. Threshold the images, or leave the variant out."
            )
        factors = cached.factors
        return ImageSet(
            stored=cached.stored,
            shape=(3 if self.variant else cached.channels, self.size, self.size),
            renderer=partial(_renderer, size=self.size, variant=self.variant, painting=painting),
            factors=factors.values if factors else None,
            factor_names=factors.names if factors else (),
            categorical=tuple(name in factors.categorical for name in factors.names) if factors else (),
            provenance=provenance,
        )


def _renderer(device: "torch.device", **settings: Any) -> Render:
    # Planning a sweep and fetching data should not wait for torch to load.
    from disweep.datasets.rendering import renderer

    return renderer(device, **settings)
