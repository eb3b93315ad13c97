"""The bases of the built-in datasets: find the sources, convert them once, and map the result."""

import hashlib
import multiprocessing
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from PIL import Image

from disweep.common.console import warn_once
from disweep.common.errors import InputError, unknown
from disweep.datasets.base import Dataset, ImageSet, Render
from disweep.datasets.io.cache import open_cache
from disweep.datasets.io.contents import Contents, StoredFactors
from disweep.datasets.io.files import cache_dir
from disweep.datasets.io.pixels import Pixels, decode_image
from disweep.datasets.io.sources import FileForm, LocalCopy, SourceFile, fetch_command
from disweep.tables.arrays import BadFileError, StoredArray, advising, reading

if TYPE_CHECKING:
    import torch

_LARGEST_SIZE = 1024
VARIANTS = ("color", "noisy", "scream")
# The file can be replaced upstream, so its digest is recorded and none is demanded.
PAINTING = SourceFile(
    FileForm("scream/scream.jpg"),
    "https://upload.wikimedia.org/wikipedia/commons/f/f4/The_Scream.jpg",
    alternatives=(FileForm("scream/The_Scream.jpg"),),
)
_WIDTH_AND_HEIGHT_AT_64 = (350, 274)


@dataclass(frozen=True)
class Conversion:
    """How a dataset's cache is made."""

    label: str
    recipe: dict[str, Any]
    """Everything that determines the contents. Each run records it."""
    read: Callable[[], Contents]
    factors: Callable[[], tuple[StoredFactors | None, list[str]]] | None = None
    """Reads a user's factors and their notes afresh, as a cache may hold an earlier release's reading."""
    is_vectors: bool = False


class ConvertedDataset(Dataset):
    """A dataset that is converted once and then read from its cache.

    Args:
        size: The side of the image that reaches the model.
        variant: "color", "noisy" or "scream", for binary images.
    """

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
        """Find and check the sources in `data_dir`, without reading their images yet."""

    def needed_files(self) -> tuple[SourceFile, ...]:
        """Return what `disweep data fetch` has to provide."""
        return (PAINTING,) if self.variant == "scream" else ()

    def advice(self, data_dir: Path) -> str:
        """Say what to do about a source file in `data_dir` that cannot be used."""
        return "Replace the file. docs/datasets.md says what it should hold."

    def verify(self, data_dir: Path) -> ImageSet:
        """Open the dataset in `data_dir` without trusting any remembered checksum."""
        return self.open(data_dir)

    def open(self, data_dir: Path) -> ImageSet:
        """Check the data in `data_dir`, cache it if need be, open it, and say its notes."""
        with advising(self.advice(data_dir)):
            conversion = self.conversion(data_dir)
        provenance, painting = dict(conversion.recipe), None
        if self.variant == "scream":
            painting, provenance["painting"] = open_painting(data_dir, self.size)
        with advising(self.advice(data_dir)):
            size = None if conversion.is_vectors else self.size
            cached = open_cache(conversion.label, conversion.recipe, size, data_dir, conversion.read)
            factors, notes = conversion.factors() if conversion.factors else (cached.factors, [])
        if self.variant and not cached.binary:
            raise InputError(
                f"dataset.variant={self.variant} needs binary images, with one channel that is only black "
                "or white. Threshold the images, or leave the variant out."
            )
        notes = [*notes, *cached.notes]
        # Workers open the dataset again, and would repeat what the command has said.
        for note in notes if multiprocessing.parent_process() is None else ():
            warn_once(note)
        return ImageSet(
            stored=cached.stored,
            shape=(3 if self.variant else cached.channels, size, size) if size else (cached.channels,),
            renderer=partial(_renderer, size=size, variant=self.variant, painting=painting),
            factors=factors.values if factors else None,
            factor_names=factors.names if factors else (),
            categorical=tuple(name in factors.categorical for name in factors.names) if factors else (),
            provenance=provenance,
            value_range=cached.value_range,
            notes=tuple(notes),
        )


def _renderer(device: "torch.device", **settings: Any) -> Render:
    # Planning a sweep and fetching data should not wait for torch to load.
    from disweep.datasets.rendering import renderer

    return renderer(device, **settings)


class PublishedDataset(ConvertedDataset):
    """A dataset whose files have an address and perhaps a checksum.

    Args:
        size: The side of the image that reaches the model.
        checksum: False accepts altered or smaller files in the same format. Their content then becomes
            part of a run's identity.
        variant: "color", "noisy" or "scream", for binary images.
    """

    location_keys = ("checksum",)
    name: ClassVar[str]
    sources: ClassVar[tuple[SourceFile, ...]]

    def __init__(self, size: int = 64, checksum: bool = True, variant: str | None = None) -> None:
        super().__init__(size, variant)
        if not isinstance(checksum, bool):
            raise InputError(f"dataset.checksum must be true or false, not {checksum!r}.")
        self.checksum = checksum

    @abstractmethod
    def read(self, *copies: LocalCopy) -> Contents:
        """Parse the `copies` of the files, which come in the order of `sources`."""

    def needed_files(self) -> tuple[SourceFile, ...]:
        """Return the dataset's files, and the painting if its variant needs that."""
        return self.sources + super().needed_files()

    def fingerprint(self, data_dir: Path) -> str | None:
        """Return a digest of the files in `data_dir` if their checksums are waived."""
        if self.checksum:
            return None
        digests = " ".join(copy.digest(cache_dir(data_dir)) for copy in self._find(data_dir))
        return f"sha256:{hashlib.sha256(digests.encode()).hexdigest()}"

    def conversion(self, data_dir: Path) -> Conversion:
        """Find the files in `data_dir` and check their checksums."""
        files, cache = self._find(data_dir), cache_dir(data_dir)
        if self.checksum:
            for copy in files:
                copy.check(cache)
        digests = {copy.path.name: copy.digest(cache) for copy in files}
        recipe = {"sources": digests, "checksum_waived": not self.checksum}
        return Conversion(self.name, recipe, partial(self.read, *files))

    def verify(self, data_dir: Path) -> ImageSet:
        """Hash the files in `data_dir` afresh, and open the dataset."""
        if self.checksum:
            with advising(self.advice(data_dir)):
                for copy in self._find(data_dir):
                    copy.check(cache=None)
        return self.open(data_dir)

    def advice(self, data_dir: Path) -> str:
        """Give the command that fetches a good copy into `data_dir`."""
        waiver = " To use an altered file on purpose, set dataset.checksum=false." if self.checksum else ""
        return f"For a good copy, run `{fetch_command(self.name, data_dir)}`.{waiver}"

    def expect_count(self, path: Path, count: int, published: int, things: str = "images") -> None:
        """Refuse the file `path` if its `count` of `things` is not the `published` one."""
        if count == 0 or (self.checksum and count != published):
            raise BadFileError(path, f"has {count:,} {things}, not {published:,}.")

    def expect_images(self, images: StoredArray, published: tuple[int, ...]) -> None:
        """Refuse `images` that lack the `published` shape or, in an altered file, its layout."""
        same_layout = len(images.shape) == len(published) and images.shape[3:] == published[3:]
        fits = images.shape == published if self.checksum else same_layout and 0 not in images.shape
        if not fits or images.dtype != np.uint8:
            raise images.refusal(f"not uint8 of shape {published}")

    def _find(self, data_dir: Path) -> list[LocalCopy]:
        return [source.require(data_dir, self.name) for source in self.sources]


def open_painting(data_dir: Path, size: int) -> tuple[Pixels, str]:
    """Return the painting in `data_dir` and its digest. A crop of `size` shows what the study's crop does."""
    copy, command = PAINTING.require(data_dir, "scream_sprites"), fetch_command("scream_sprites", data_dir)
    with advising(f"For a good copy, run `{command}`."), reading(copy.path, "an image"):
        image = decode_image(copy.path.read_bytes(), copy.path).convert("RGB")
        limits = zip(_WIDTH_AND_HEIGHT_AT_64, image.size, strict=True)
        scale = min(1, *(limit / side for limit, side in limits)) * size / 64
        width, height = (round(side * scale) for side in image.size)
        if min(width, height) <= size:
            raise BadFileError(copy.path, f"is too small to crop: {image.width} x {image.height} pixels.")
        return np.asarray(image.resize((width, height), Image.Resampling.BICUBIC)), copy.digest(None)
