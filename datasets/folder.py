"""A user's folder of image files, with an optional table of factors."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from disweep.common.errors import InputError
from disweep.common.text import some
from disweep.datasets.converted import Conversion, ConvertedDataset
from disweep.datasets.io.contents import Contents, StoredFactors, factors_from_columns, warn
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
from disweep.tables.arrays import reading

if TYPE_CHECKING:
    import pandas as pd

_NAMES_A_FILE = re.compile(r"(file|image|img)?[ _]?(name|path|file|id)?", re.IGNORECASE)
_BATCH = 256
# Of 255. Twelve bits that are stored in sixteen reach 16.
_DARK = 32


class FolderImages(NamedTuple):
    names: list[str]
    """Paths relative to the folder, in the order of the rows."""
    factors: StoredFactors | None
    batches: Iterator[NDArray[np.float32]]


class Folder(ConvertedDataset):
    """Every image under `path`, in the order of their names.

    Factors come from the table `factors_path`, or else from a `factors.csv` in the folder.
    """

    location_keys = ("path", "factors_path")

    def __init__(
        self,
        path: str | Path | None = None,
        factors_path: str | Path | None = None,
        size: int = 64,
        variant: str | None = None,
    ) -> None:
        super().__init__(size, variant)
        if not path:
            raise InputError("dataset=folder needs a folder of images. Add dataset.path=FOLDER.")
        self.path = Path(str(path)).expanduser().absolute()
        self.factors_path = Path(str(factors_path)).expanduser().absolute() if factors_path else None

    def fingerprint(self, data_dir: Path) -> str:
        return str(self.conversion(data_dir).recipe["content"])

    def conversion(self, data_dir: Path) -> Conversion:
        notes = cache_dir(data_dir)
        with reading(self.path, "a folder of images"):
            names, table = self._image_names(), self._table()
            content = folder_digest(self.path, names, notes)
            if table:
                content += f" {file_digest(table, notes)}"
        factors = cache(partial(self._factors, names, table))
        return Conversion("folder", {"content": content}, lambda: self._contents(names, factors()), factors)

    def as_in_training(self, shape: Sequence[int]) -> FolderImages:
        """The images as a model that takes `shape` would have been given them. Nothing is cached."""
        names = self._image_names()
        contents = self._contents(names, self._factors(names, self._table()))
        images = (model_input(image, shape, binary=contents.binary)[0] for image in contents.batches)
        batches = iter(lambda: list(islice(images, _BATCH)), [])
        return FolderImages(names, contents.factors, map(np.stack, batches))

    def _image_names(self) -> list[str]:
        if not self.path.is_dir():
            raise InputError(f"There is no folder {self.path}. Check dataset.path.")
        if names := member_names(self.path, SUFFIXES):
            return names
        raise InputError(f"{self.path} holds no images ({', '.join(SUFFIXES)}). Check dataset.path.")

    def _table(self) -> Path | None:
        table = self.factors_path or self.path / "factors.csv"
        if self.factors_path and not table.is_file():
            raise InputError(f"There is no file {table}. Check dataset.factors_path.")
        return table if table.is_file() else None

    def _factors(self, names: list[str], table: Path | None) -> StoredFactors | None:
        others = [name for name in member_names(self.path, ("",)) if not name.lower().endswith(SUFFIXES)]
        if unread := [name for name in others if self.path / name != table]:
            cure = (
                ""
                if table
                else " A table of factors is called factors.csv, or given as dataset.factors_path."
            )
            warn(f"Not read from {self.path}: {some(unread, 4)}.{cure}")
        return _read_factor_table(table, names) if table else None

    def _contents(self, names: list[str], factors: StoredFactors | None) -> Contents:
        grey, is_deep, shapes, stacks = True, False, set(), []
        for path in (self.path / name for name in names):
            with open_image(path, path) as image:
                grey, is_deep = grey and is_grey(image), is_deep or image.mode.startswith("I")
                shapes.add((image.height, image.width))
                stacks += [path.name] if getattr(image, "is_animated", False) else []
        if stacks:
            warn(
                f"Only the first frame is used of {some(stacks, 4)}. Save each frame as an image of its own."
            )
        channels = 1 if grey else 3
        if is_deep and all(image.max() < _DARK for image in self._images(names, channels)):
            warn(
                f"The images in {self.path} have 16 or 32 bits, so 65,535 is taken as white, and all are "
                "nearly black. Rescale them to that range, or save them with 8 bits."
            )
        levels = measure_range(self._images(names, channels), str(self.path))
        batches = (to_bytes(image, levels.white) for image in self._images(names, channels))
        shape = shapes.pop() if len(shapes) == 1 else None
        return Contents(batches, len(names), shape, channels, factors, binary=levels.two_valued and grey)

    def _images(self, names: list[str], channels: int) -> Iterator[Pixels]:
        for path, content in read_members(self.path, names):
            pixels = image_pixels(content, path)
            yield np.broadcast_to(pixels, (*pixels.shape[:3], channels))


def _read_factor_table(path: Path, images: Sequence[str]) -> StoredFactors:
    """The factors in the order of `images`, which are sorted paths relative to the folder."""
    # Only a folder with a table should wait for pandas.
    from disweep.tables.reading import read_labelled
    from disweep.tables.row_ids import is_counter

    given, index = read_labelled(path), _ImageIndex(images)
    table = given.frame
    labels = [labels.to_series() for labels in given.labels if not is_counter(labels)]
    # Names say more than numbers, which may fit the files by chance.
    candidates = sorted([*(table[name] for name in table), *labels], key=_is_numeric)
    files = next((column for column in candidates if _lists_files(column, index)), None)
    if files is None:
        files, labels = _by_number(candidates, images, labels)
    if files is None:
        _check_order_is_plain(path, len(table), images, labels)
    else:
        table = table.drop(columns=[files.name], errors="ignore").iloc[_row_of_each_image(path, files, index)]
    if table.columns.empty:
        raise InputError(f"{path} has file names but no factors. Add a column for each factor.")
    names = [f"factor_{name}" if str(name).isdigit() else str(name) for name in table]
    return factors_from_columns(names, [_values(table[name]) for name in table], str(path), images)


class _ImageIndex:
    """Finds an image by its path or its file name, with or without the ending."""

    def __init__(self, images: Sequence[str]) -> None:
        self.images = images
        self._by_path: dict[str, set[int]] = defaultdict(set)
        self._by_short_name: dict[str, set[int]] = defaultdict(set)
        for number, image in enumerate(map(_composed, images)):
            self._by_path[image].add(number)
            file, stem = posixpath.basename(image), image.rpartition(".")[0]
            for name in (file, stem, _unpadded(posixpath.basename(stem))):
                self._by_short_name[name].add(number)

    def find(self, cell: object) -> set[int]:
        parts = _unpadded(_composed(str(cell)).strip()).replace("\\", "/").split("/")
        # A table may give paths from a folder higher up, or absolute ones from another machine.
        for start in range(len(parts)):
            name = "/".join(parts[start:])
            if name in self._by_path:
                return self._by_path[name]
            if name in self._by_short_name:
                return self._by_short_name[name]
        return set()


def _composed(name: str) -> str:
    """macOS stores an accent in a file's name as a character of its own."""
    return unicodedata.normalize("NFC", name)


def _is_numeric(column: "pd.Series[Any]") -> bool:
    return column.dtype.kind in "biuf"


def _unpadded(name: str) -> str:
    """A column of 001, 002, ... is read as numbers."""
    return str(int(name)) if name.isdecimal() else name


def _lists_files(column: "pd.Series[Any]", index: _ImageIndex) -> bool:
    if _is_numeric(column):
        return bool(_NAMES_A_FILE.fullmatch(str(column.name or ""))) and any(
            index.find(cell) for cell in column
        )
    if any(str(cell).lower().endswith(SUFFIXES) for cell in column):
        return True
    return sum(bool(index.find(cell)) for cell in column.unique()) > len(column) / 2


def _by_number(
    columns: "list[pd.Series[Any]]", images: Sequence[str], labels: "list[pd.Series[Any]]"
) -> "tuple[pd.Series[Any] | None, list[pd.Series[Any]]]":
    """The files, if a column is named as theirs and has the 7 of img_7.png. Any other such is a label."""
    from disweep.tables.row_ids import NAMES_THE_ROWS

    digits = [re.findall(r"\d+", posixpath.basename(image).rpartition(".")[0]) for image in images]
    named = {int(found[-1]): image for found, image in zip(digits, images, strict=True) if found}
    for column in columns:
        if _is_numeric(column) and len(column) == len(named) == len(images) and set(column) == set(named):
            name = str(column.name or "")
            if _NAMES_A_FILE.fullmatch(name) or NAMES_THE_ROWS.fullmatch(name):
                return column.map(named), labels
            labels = [*labels, column]
    return None, labels


def _row_of_each_image(path: Path, files: "pd.Series[Any]", index: _ImageIndex) -> NDArray[np.intp]:
    rows = np.full(len(index.images), -1)
    for row, cell in enumerate(files):
        matches = index.find(cell)
        if not matches:
            raise InputError(f"{path} lists '{cell}', which is not in the folder. Add it, or drop its row.")
        if len(matches) > 1:
            raise InputError(
                f"{path} lists '{cell}', which fits several images. Give its path in the folder."
            )
        if rows[image := min(matches)] >= 0:
            raise InputError(f"{path} lists '{cell}' twice. Keep one row for each image.")
        rows[image] = row
    if (unlisted := np.flatnonzero(rows < 0)).size:
        raise InputError(
            f"{path} has no row for {unlisted.size:,} of the images, first {index.images[unlisted[0]]}. "
            "Add their rows, or move them out of the folder."
        )
    return rows


def _check_order_is_plain(
    path: Path, rows: int, images: Sequence[str], labels: "list[pd.Series[Any]]"
) -> None:
    """Without file names rows go by position, which is a guess if 10.png might come before or after 2.png."""
    cure = "Add a column of file names."
    if rows != len(images):
        raise InputError(f"{path} has {rows:,} rows for {len(images):,} images, and names no files. {cure}")
    for column in labels:
        if not (_is_numeric(column) and column.is_monotonic_increasing):
            raise InputError(
                f"{path} labels its rows ('{column.iloc[0]}', ...), but not with the names of the images, so "
                f"their order is unknown. {cure}"
            )
    as_counted = sorted(images, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    if as_counted != list(images):
        raise InputError(
            f"{path} names no files, and the images sort differently as text and by number. {cure}"
        )


def _values(column: "pd.Series[Any]") -> NDArray[Any]:
    if _is_numeric(column):
        return column.to_numpy(float, na_value=np.nan) if column.hasnans else np.array(column.tolist())
    return np.array([str(cell) for cell in column.astype(object).where(column.notna(), "")])
