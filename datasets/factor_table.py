"""Matching the rows of a user's table of factors with the images of a folder."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from disweep.datasets.contents import Factors
from disweep.datasets.images import SUFFIXES
from disweep.datasets.user_factors import factors_from_columns
from disweep.errors import InputError
from disweep.tables import read_table

_NAMES_A_FILE = re.compile(r"(file|image|img)?[ _]?(name|path|file|id)?", re.IGNORECASE)


def read_factor_table(path: Path, images: Sequence[str]) -> Factors:
    """The factors in the order of `images`, which are sorted paths relative to the folder."""
    table = read_table(path)
    index = _ImageIndex(images)
    column = next((str(name) for name in table if _lists_files(table[name], index)), None)
    if column is None:
        _check_order_is_plain(path, len(table), images)
    else:
        table = table.iloc[_row_of_each_image(path, table.pop(column), index)]
    if table.columns.empty:
        raise InputError(f"{path} has file names but no factors. Add a column for each factor.")
    names = [f"factor_{name}" if str(name).isdigit() else str(name) for name in table]
    return factors_from_columns(names, [_values(table[name]) for name in table], str(path), images)


class _ImageIndex:
    """Finds an image by its path or its file name, with or without the ending."""

    def __init__(self, images: Sequence[str]) -> None:
        self.images = images
        self._by_path = {image: number for number, image in enumerate(images)}
        self._by_short_name: dict[str, set[int]] = defaultdict(set)
        for number, image in enumerate(images):
            file, stem = posixpath.basename(image), image.rpartition(".")[0]
            for name in (file, stem, _unpadded(posixpath.basename(stem))):
                self._by_short_name[name].add(number)

    def find(self, cell: object) -> set[int]:
        parts = _unpadded(str(cell).strip()).replace("\\", "/").split("/")
        # A table may give paths from a folder higher up, or absolute ones from another machine.
        for start in range(len(parts)):
            name = "/".join(parts[start:])
            if name in self._by_path:
                return {self._by_path[name]}
            if name in self._by_short_name:
                return self._by_short_name[name]
        return set()


def _unpadded(name: str) -> str:
    """A column of 001, 002, ... is read as numbers."""
    return str(int(name)) if name.isdecimal() else name


def _lists_files(column: "pd.Series[Any]", index: _ImageIndex) -> bool:
    if pd.api.types.is_numeric_dtype(column):
        return bool(_NAMES_A_FILE.fullmatch(str(column.name))) and any(index.find(cell) for cell in column)
    if any(str(cell).lower().endswith(SUFFIXES) for cell in column):
        return True
    return sum(bool(index.find(cell)) for cell in column.unique()) > len(column) / 2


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


def _check_order_is_plain(path: Path, rows: int, images: Sequence[str]) -> None:
    """Without file names rows go by position, which is a guess if 10.png might come before or after 2.png."""
    cure = "Add a column of file names."
    if rows != len(images):
        raise InputError(f"{path} has {rows:,} rows for {len(images):,} images, and names no files. {cure}")
    as_counted = sorted(images, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    if as_counted != list(images):
        raise InputError(
            f"{path} names no files, and the images sort differently as text and by number. {cure}"
        )


def _values(column: "pd.Series[Any]") -> NDArray[Any]:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan) if column.hasnans else np.array(column.tolist())
    return np.array(["" if pd.isna(cell) else str(cell) for cell in column])
