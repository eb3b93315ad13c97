"""Factors as users give them: turning their columns into numbers, and matching their rows to images."""

import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from disweep.common.errors import InputError
from disweep.tables.row_ids import NAMES_THE_ROWS, Column, Table, as_counted, as_word, is_counter
from disweep.tables.values import spells_a_fraction_twice

_NAMES_A_FILE = re.compile(r"(file|image|img)?[ _]?(name|path|file|id)?", re.IGNORECASE)
_IMAGE_ENDING = re.compile(r".*\.(png|jpe?g|bmp|gif|tiff?|webp|p[bgp]m)", re.IGNORECASE | re.DOTALL)
_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?")
# What .astype(str) makes of a missing value.
_SPELLED_MISSING = ("nan", "<NA>")
# Classes do not come in more distinct numbers than this.
_MOST_NUMBERED_CLASSES = 50


class Factor(NamedTuple):
    """One factor as numbers."""

    values: NDArray[Any]
    """int64 if they were stored so, and otherwise float64, with NaN for what is missing."""
    kind: Literal["categorical", "ordinal"] | None = None
    """How the factor is to be taken, if its type says so."""
    words: Sequence[str] = ()
    """The word that each number stands for, if the factor was given in words."""


def to_numbers(frame: pd.DataFrame, notes: list[str], classes: Sequence[str] = ()) -> dict[str, Factor]:
    """Convert each column to numbers. Words are numbered alphabetically, with "size 2" before "size 10".

    Args:
        frame: A column per factor.
        notes: Receives what the user should know of the conversion.
        classes: The factors that are known to be classes, so that words may stand among their numbers.

    >>> to_numbers(pd.DataFrame({"size": ["size 10", "size 1", "size 2"]}), [])["size"].values.tolist()
    [2, 0, 1]
    """
    name, count = Counter(frame.columns).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} factors are called '{name}'. Give each its own name.")
    return {str(name): _factor(str(name), column, notes, name in classes) for name, column in frame.items()}


def real_numbers(column: Column) -> NDArray[Any] | None:
    """Return `column` as floats, with NaN for what is missing, or None if the rest are not real numbers."""
    if column.dtype.kind in "cmM":
        return None
    # Python would read the name 1_11 as 111.
    if column.dtype.kind == "O" and any(isinstance(cell, str) and "_" in cell for cell in column):
        return None
    try:
        return column.to_numpy(np.float32 if column.dtype == np.float32 else np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        return None


def _factor(name: str, column: Column, notes: list[str], is_classes: bool) -> Factor:
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    if is_category and column.cat.ordered:
        return Factor(np.where(column.isna(), np.nan, column.cat.codes), "ordinal")
    kind: Literal["categorical"] | None = "categorical" if is_category or column.dtype.kind == "b" else None
    if column.dtype.kind in "biu" and not column.hasnans:
        return Factor(column.to_numpy(np.int64), kind)
    is_classes |= is_category
    are_names = is_classes and column.dtype.kind == "O" and spells_a_fraction_twice(column)
    if not are_names and (numbers := real_numbers(column)) is not None:
        return Factor(numbers.astype(np.float64), kind)

    places, cells = pd.factorize(column.astype(object).map(as_word, na_action="ignore").replace("", None))
    if (
        not are_names and (numbers := real_numbers(pd.Series(cells, dtype=object))) is not None
    ):  # among blanks
        return Factor(np.append(numbers, np.nan)[places], kind)
    words = sorted(cells, key=lambda word: (as_counted(word).casefold(), word))
    _check_words(name, words, notes, is_classes)
    ranks = pd.Index(words).get_indexer(cells)
    return Factor((ranks if places.min() >= 0 else np.append(ranks, np.nan))[places], "categorical", words)


def _check_words(name: str, words: list[str], notes: list[str], is_classes: bool) -> None:
    strangers = [word for word in words if not _NUMBER.fullmatch(word)]
    if not is_classes and len(words) > _MOST_NUMBERED_CLASSES and 0 < 11 * len(strangers) <= len(words):
        raise InputError(
            f"The factor '{name}' is numbers but for a few words, such as {strangers[0]!r}. Mend those "
            "cells, or take it as categorical."
        )
    for word in (word for word in words if word in _SPELLED_MISSING):
        notes.append(f"In the factor '{name}', {word!r} is a class. If it means no label, leave it empty.")
    # They are not merged, because 'A' and 'a' may well be two classes.
    spellings: dict[str, str] = {}
    for word in words:
        plain = unicodedata.normalize("NFKC", word).casefold().strip(" .")
        plain = plain.rstrip("0") if re.fullmatch(r"\d+\.\d+", plain) else plain
        if (other := spellings.setdefault(plain, word)) != word:
            notes.append(f"The factor '{name}' has {other!r} and {word!r}, which count as two values.")
            return


def match_images(
    path: Path, table: Table, images: Sequence[str], notes: list[str]
) -> tuple[pd.DataFrame, NDArray[np.intp]]:
    """Find the image of each row of a table of factors.

    Args:
        path: The table's file, for messages.
        table: The factors, perhaps with a column or an index that names the images.
        images: The sorted paths of the images within their folder.
        notes: Receives how the rows were matched, unless it was by their files' own paths.

    Returns:
        The table without its column of files, and each row's place in `images`.
    """
    frame, index = table.frame, _ImageIndex(images)
    labels = [labels.to_series() for labels in table.labels if not is_counter(labels)]
    columns = [*(frame[name] for name in frame if table.named), *labels]
    neighbours = [each.to_series() for each in table.neighbours]
    # Names say more than numbers, which may fit the files by chance.
    named = [column for column in columns if not _is_numeric(column) and _lists_files(column, index)]
    files = named or [column for column in columns if _is_numeric(column) and _lists_files(column, index)]
    if not files:
        files, unclear = _by_number(columns, images)
        _, unclear_neighbours = _by_number(neighbours, images)
        labels += unclear + unclear_neighbours + [each for each in neighbours if _lists_files(each, index)]
    if not files:
        _check_order_is_plain(path, len(frame), images, labels)
        notes.append(f"{path} names no files, so its rows belong to the images in the order of their names.")
        return frame, np.arange(len(frame))
    # A factor may be the name of a file too, such as a texture's.
    chosen, *others = sorted(files, key=lambda column: not column.is_unique)
    places = index.places(path, chosen)
    for other in others:
        rival = [min(index.find(cell), default=-1) for cell in other]
        is_plausible = _has_a_files_name(other) or not _has_a_files_name(chosen)
        if is_plausible and rival != places.tolist() and sorted(rival) == sorted(places):
            raise InputError(
                f"In {path}, {_title(chosen)} and {_title(other)} both name the images, in different "
                "orders. Keep only the one that names each row's own image."
            )
    for cell, place in zip(chosen, places, strict=True):
        if (folder := posixpath.dirname(_as_path(cell))) and folder != posixpath.dirname(
            as_word(images[place])
        ):
            notes.append(f"{path} lists '{cell}', which is taken to be '{images[place]}' in the folder.")
            break
    if not named:
        notes.append(f"The numbers in {_title(chosen)} of {path} are taken as those in the images' names.")
    return frame.drop(columns=[chosen.name], errors="ignore"), places


class _ImageIndex:
    """Finds an image by its path or its file name, with or without the ending."""

    def __init__(self, images: Sequence[str]) -> None:
        self._by_path: dict[str, set[int]] = defaultdict(set)
        self._by_short_name: dict[str, set[int]] = defaultdict(set)
        for number, image in enumerate(map(as_word, images)):
            self._by_path[image].add(number)
            file, stem = posixpath.basename(image), image.rpartition(".")[0]
            for name in (file, stem, _unpadded(posixpath.basename(stem))):
                self._by_short_name[name].add(number)

    def find(self, cell: object) -> set[int]:
        parts = _as_path(cell).split("/")
        # A table may give paths from a folder higher up, or absolute ones from another machine.
        for start in range(len(parts)):
            name = "/".join(parts[start:])
            if matches := self._by_path.get(name) or self._by_short_name.get(name):
                return matches
        return set()

    def places(self, path: Path, files: Column) -> NDArray[np.intp]:
        places: dict[int, None] = {}
        for cell in files:
            matches = self.find(cell)
            if not matches:
                raise InputError(
                    f"{path} lists '{cell}', which is not in the folder. Add it, or drop its row."
                )
            if len(matches) > 1:
                raise InputError(
                    f"{path} lists '{cell}', which fits several images. Give its path in the folder."
                )
            if min(matches) in places:
                raise InputError(f"{path} lists '{cell}' twice. Keep one row for each image.")
            places[min(matches)] = None
        return np.array(list(places))


def _title(column: Column) -> str:
    return f"'{column.name}'" if column.name else "the index"


def _has_a_files_name(column: Column) -> bool:
    return bool(_NAMES_A_FILE.fullmatch(str(column.name or "")))


def _is_numeric(column: Column) -> bool:
    return column.dtype.kind in "biuf"


def _as_path(cell: object) -> str:
    return _unpadded(as_word(cell)).replace("\\", "/").removeprefix("./")


def _unpadded(name: str) -> str:
    """A column of 001, 002, ... is read as numbers."""
    return str(int(name)) if name.isdecimal() else name


def _lists_files(column: Column, index: _ImageIndex) -> bool:
    if _is_numeric(column):
        return _has_a_files_name(column) and any(map(index.find, column))
    if any(_IMAGE_ENDING.fullmatch(as_word(cell)) for cell in column):
        return True
    return sum(bool(index.find(cell)) for cell in column.unique()) > len(column) / 2


def _by_number(columns: list[Column], images: Sequence[str]) -> tuple[list[Column], list[Column]]:
    """Find the columns that hold the 7 of img_7.png.

    Returns those that are named as labels, with files in place of their numbers, and the others as they are.
    """
    digits = [re.findall(r"\d+", posixpath.basename(image).rpartition(".")[0]) for image in images]
    by_number = {int(numbers[-1]): image for numbers, image in zip(digits, images, strict=True) if numbers}
    files, unclear = [], []
    for column in columns if len(by_number) == len(images) else ():
        if _is_numeric(column) and column.is_unique and set(column) <= set(by_number):
            if _has_a_files_name(column) or NAMES_THE_ROWS.fullmatch(str(column.name)):
                files.append(column.map(by_number))
            else:
                unclear.append(column)
    return files, unclear


def _check_order_is_plain(path: Path, rows: int, images: Sequence[str], labels: list[Column]) -> None:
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
    if sorted(images, key=as_counted) != list(images):
        raise InputError(
            f"{path} names no files, and the images sort differently as text and by number. {cure}"
        )
