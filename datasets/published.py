"""The base of datasets that are read from their authors' files."""

import hashlib
from abc import abstractmethod
from functools import partial
from pathlib import Path
from typing import ClassVar

from disweep.datasets.base import ImageSet
from disweep.datasets.contents import Contents
from disweep.datasets.converted import Conversion, ConvertedDataset
from disweep.datasets.locations import cache_dir
from disweep.datasets.reading import BadFileError
from disweep.datasets.sources import Found, Source
from disweep.errors import InputError


class PublishedDataset(ConvertedDataset):
    """With `checksum=False`, altered or smaller files in the same format are accepted, and their
    content becomes part of a run's identity."""

    location_keys = ("checksum",)
    name: ClassVar[str]
    licence: ClassVar[str]
    sources: ClassVar[tuple[Source, ...]]

    def __init__(self, size: int = 64, checksum: bool = True, variant: str | None = None) -> None:
        super().__init__(size, variant)
        if not isinstance(checksum, bool):
            raise InputError(f"dataset.checksum must be true or false, not {checksum!r}.")
        self.checksum = checksum

    @abstractmethod
    def read(self, *found: Found) -> Contents:
        """Parse the files, which come in the order of `sources`."""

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

    def open(self, data_dir: Path) -> ImageSet:
        try:
            return super().open(data_dir)
        except BadFileError as error:
            waiver = (
                " To use an altered file on purpose, set dataset.checksum=false." if self.checksum else ""
            )
            raise InputError(
                f"{error}\nFor a good copy, run: disweep data fetch {self.name}.{waiver}"
            ) from error

    def _find(self, data_dir: Path) -> list[Found]:
        files = []
        for source in self.sources:
            if (found := source.find(data_dir)) is None:
                raise InputError(
                    f"{self.name} is missing. Run disweep data fetch, or {source.by_hand(data_dir)}."
                )
            files.append(found)
        return files
