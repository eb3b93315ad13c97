"""A user's folder of image files, with an optional table of factors."""

import posixpath
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from disweep.common import outputs
from disweep.common.console import note
from disweep.common.errors import InputError
from disweep.common.text import some
from disweep.datasets.converted import Conversion, ConvertedDataset
from disweep.datasets.io.contents import Contents, StoredFactors
from disweep.datasets.io.files import cache_dir, file_digest, folder_digest, member_names, read_members
from disweep.datasets.io.pixels import (
    SUFFIXES,
    Pixels,
    image_pixels,
    is_grey,
    measure_range,
    model_input,
    open_image,
    to_bytes,
)
from disweep.results.folder import RunFolder
from disweep.tables.arrays import reading

_BATCH = 256
# Of 255. Twelve bits that are stored in sixteen reach 16.
_DARK = 32


class FolderImages(NamedTuple):
    """A folder's images as a model's input, with their names and factors."""

    names: list[str]
    """Paths relative to the folder, in the order of the rows."""
    factors: StoredFactors | None
    batches: Iterator[NDArray[np.float32]]


class Folder(ConvertedDataset):
    """Every image in a folder, in the order of their names, with factors for all of them, some or none.

    Args:
        path: The folder.
        factors_path: A table or an array of factors. By default it is `factors.csv` in the folder.
        size: The side of the image that reaches the model.
        variant: "color", "noisy" or "scream", for binary images.
        factors_key: The array or sheet of the factors, if their file holds several.
    """

    location_keys = ("path", "factors_path", "factors_key")

    def __init__(
        self,
        path: str | Path | None = None,
        factors_path: str | Path | None = None,
        size: int = 64,
        variant: str | None = None,
        factors_key: str | None = None,
    ) -> None:
        super().__init__(size, variant)
        if not path:
            raise InputError("dataset=folder needs a folder of images. Add dataset.path=FOLDER.")
        self.path = Path(str(path)).expanduser().absolute()
        self.factors_path = Path(str(factors_path)).expanduser().absolute() if factors_path else None
        self.factors_key = None if factors_key is None else str(factors_key)

    def fingerprint(self, data_dir: Path) -> str:
        """Return the digests of the images and the table, which are remembered in `data_dir`'s cache."""
        return str(self.conversion(data_dir).recipe["content"])

    def conversion(self, data_dir: Path) -> Conversion:
        """Find the images and the table, without reading them yet. `data_dir` holds the cache."""
        digests = cache_dir(data_dir)
        with reading(self.path, "a folder of images"):
            names, table = self._image_names(), self._table()
            content = folder_digest(self.path, names, digests)
            if table:
                content += f" {file_digest(table, digests)}"
        content += "" if self.factors_key is None else f" factors={self.factors_key}"
        factors = cache(partial(self._factors, names, table))
        return Conversion(
            "folder", {"content": content}, lambda: self._contents(names, factors()[0]), factors
        )

    def as_in_training(self, shape: Sequence[int]) -> FolderImages:
        """Prepare the images for a model that takes `shape`, and say their notes. Nothing is cached."""
        names = self._image_names()
        if len(shape) != 3:
            raise InputError(f"{self.path} holds images, and the model takes vectors. Give an npz file.")
        factors, notes = self._factors(names, self._table())
        contents = self._contents(names, factors)
        for text in (*notes, *contents.notes):
            note(text)
        images = (model_input(image, shape, binary=contents.binary)[0] for image in contents.batches)
        batches = iter(lambda: list(islice(images, _BATCH)), [])
        return FolderImages(names, contents.factors, map(np.stack, batches))

    def _image_names(self) -> list[str]:
        if not self.path.is_dir():
            raise InputError(f"There is no folder {self.path}. Check dataset.path.")
        if names := [name for name in _users_files(self.path) if name.lower().endswith(SUFFIXES)]:
            return names
        raise InputError(f"{self.path} holds no images ({', '.join(SUFFIXES)}). Check dataset.path.")

    def _table(self) -> Path | None:
        table = self.factors_path or self.path / "factors.csv"
        if (self.factors_path or self.factors_key) and not table.is_file():
            raise InputError(f"There is no file {table}. Check dataset.factors_path.")
        return table if table.is_file() else None

    def _factors(self, names: list[str], table: Path | None) -> tuple[StoredFactors | None, list[str]]:
        notes = []
        others = [name for name in _users_files(self.path) if not name.lower().endswith(SUFFIXES)]
        if unread := [name for name in others if self.path / name != table]:
            cure = " A table of factors is called factors.csv, or given as dataset.factors_path."
            notes.append(f"Not read from {self.path}: {some(unread, 4)}.{'' if table else cure}")
        return _read_factors(table, self.factors_key, names, notes) if table else None, notes

    def _contents(self, names: list[str], factors: StoredFactors | None) -> Contents:
        grey, is_deep, has_alpha, shapes, stacks, notes = True, False, False, set(), [], []
        for path in (self.path / name for name in names):
            with open_image(path, path) as image:
                grey, is_deep = grey and is_grey(image), is_deep or image.mode.startswith("I")
                has_alpha = has_alpha or image.has_transparency_data
                shapes.add((image.height, image.width))
                stacks += [path.name] if getattr(image, "is_animated", False) else []
        if stacks:
            notes.append(f"Only the first frame is used of {some(stacks, 4)}. Save each frame as an image.")
        if has_alpha:
            notes.append("What is transparent in the images is taken as black.")
        if any(height != width for height, width in shapes):
            notes.append("The images are not all square, and are stretched to a square.")
        channels = 1 if grey else 3
        if is_deep and all(image.max() < _DARK for image in self._images(names, channels)):
            notes.append(
                "The images have 16 or 32 bits, so 65,535 is taken as white, and all are nearly black. "
                "Rescale them to that range, or save them with 8 bits."
            )
        levels = measure_range(self._images(names, channels), str(self.path))
        batches = (to_bytes(image, levels.white) for image in self._images(names, channels))
        shape = shapes.pop() if len(shapes) == 1 else None
        return Contents(batches, len(names), shape, channels, factors, levels.two_valued and grey, notes)

    def _images(self, names: list[str], channels: int) -> Iterator[Pixels]:
        for path, content in read_members(self.path, names):
            pixels = image_pixels(content, path)
            yield np.broadcast_to(pixels, (*pixels.shape[:3], channels))


def _users_files(path: Path) -> list[str]:
    """All files below `path` but disweep's own, whose pictures would become data with dataset.path=."""
    names = member_names(path, ("",))
    inner = set(map(posixpath.dirname, names))
    folders = inner | {str(parent) for folder in inner for parent in PurePosixPath(folder).parents}
    written = {
        posixpath.normpath(posixpath.join(folder, file))
        for folder in folders
        for file in outputs.files_in(path / folder)
    }
    runs = {folder for folder in inner if RunFolder(path / folder).has_started}
    return [name for name in names if name not in written and posixpath.dirname(name) not in runs]


def _read_factors(path: Path, key: str | None, images: Sequence[str], notes: list[str]) -> StoredFactors:
    """The factors in the order of `images`, which are sorted paths relative to the folder."""
    # Only a folder with a table should wait for pandas.
    from disweep.datasets.io.labels import users_factors
    from disweep.tables.codes import TableSource, load_factors
    from disweep.tables.factors import match_images

    table = load_factors(TableSource(path, key), "dataset.factors_key")
    notes += table.notes
    frame, places = match_images(path, table, images, notes)
    if frame.columns.empty:
        raise InputError(f"{path} has file names but no factors. Add a column for each factor.")
    frame = frame.rename(columns=lambda name: f"factor_{name}" if name.isdigit() else name)
    return users_factors(frame, str(path), notes, images, places)
