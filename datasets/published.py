"""The base of datasets that are read from their authors' files."""

import hashlib
from abc import abstractmethod
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np

from disweep.datasets.arrays import StoredArray
from disweep.datasets.base import ImageSet
from disweep.datasets.contents import Contents
from disweep.datasets.converted import Conversion, ConvertedDataset
from disweep.datasets.locations import cache_dir
from disweep.datasets.reading import BadFileError, advising
from disweep.datasets.sources import Found, Source, fetch_command
from disweep.errors import InputError


class PublishedDataset(ConvertedDataset):
    """With `checksum=False`, altered or smaller files in the same format are accepted, and their
    content becomes part of a run's identity."""

    location_keys = ("checksum",)
    name: ClassVar[str]
    sources: ClassVar[tuple[Source, ...]]

    def __init__(self, size: int = 64, checksum: bool = True, variant: str | None = None) -> None:
        super().__init__(size, variant)
        if not isinstance(checksum, bool):
            raise InputError(f"dataset.checksum must be true or false, not {checksum!r}.")
        self.checksum = checksum

    @abstractmethod
    def read(self, *found: Found) -> Contents:
        """Parse the files, which come in the order of `sources`."""

    def needed_files(self) -> tuple[Source, ...]:
        return self.sources + super().needed_files()

    def fingerprint(self, data_dir: Path) -> str | None:
        if self.checksum:
            return None
        digests = " ".join(found.digest(cache_dir(data_dir)) for found in self._find(data_dir))
        return f"sha256:{hashlib.sha256(digests.encode()).hexdigest()}"

    def conversion(self, data_dir: Path) -> Conversion:
        files, notes = self._find(data_dir), cache_dir(data_dir)
        if self.checksum:
            for found in files:
                found.check(notes)
        digests = {found.path.name: found.digest(notes) for found in files}
        recipe = {"sources": digests, "checksum_waived": not self.checksum}
        return Conversion(self.name, recipe, partial(self.read, *files))

    def verify(self, data_dir: Path) -> ImageSet:
        if self.checksum:
            with advising(self.advice(data_dir)):
                for found in self._find(data_dir):
                    found.check(notes=None)
        return self.open(data_dir)

    def advice(self, data_dir: Path) -> str:
        waiver = " To use an altered file on purpose, set dataset.checksum=false." if self.checksum else ""
        return f"For a good copy, run `{fetch_command(self.name, data_dir)}`.{waiver}"

    def expect_count(self, path: Path, count: int, published: int, things: str = "images") -> None:
        """Hold a file to its published length, which is all the check there is where no checksum is known."""
        if count == 0 or (self.checksum and count != published):
            raise BadFileError(path, f"has {count:,} {things}, not {published:,}.")

    def expect_images(self, images: StoredArray, published: tuple[int, ...]) -> None:
        """An altered file may have another length, height and width, but not another layout."""
        same_layout = len(images.shape) == len(published) and images.shape[3:] == published[3:]
        fits = images.shape == published if self.checksum else same_layout and 0 not in images.shape
        if not fits or images.dtype != np.uint8:
            raise images.refusal(f"not uint8 of shape {published}")

    def _find(self, data_dir: Path) -> list[Found]:
        return [source.require(data_dir, self.name) for source in self.sources]
