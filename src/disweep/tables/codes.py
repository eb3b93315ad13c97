"""Finding the codes and the factors in the files that `disweep score` is given."""

import fnmatch
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from disweep.common.errors import InputError, unknown
from disweep.common.text import listed, some
from disweep.tables.arrays import FACTOR_KEYS, PickleError
from disweep.tables.formats import array_members
from disweep.tables.reading import read_labelled, sheet_names
from disweep.tables.row_ids import NAMES_THE_ROWS, Table

_KEYS = {"codes": ("codes",), "factors": ("factors", *FACTOR_KEYS, "obs")}
_LABEL_KEYS = ("row_labels", "obs_names", "names", "filenames", "file_names")
# What `disweep encode` writes beside the codes, and the counts in an AnnData file.
_EXPECTED_EXTRAS = ("logvar", "sampled", "X")
# A shorter sheet is too short to score, and holds notes.
_ROWS_OF_A_TABLE = 15


@dataclass(frozen=True)
class Source:
    """Where one of the two tables is."""

    path: Path
    key: str | None = None
    """The array or the sheet, in a file that holds several."""
    columns: Sequence[str] = ()
    """Names or shell-style patterns; none means all."""

    def picks(self, name: str) -> bool:
        return name in self.columns or any(fnmatch.fnmatchcase(name, pattern) for pattern in self.columns)


@dataclass
class Loaded:
    codes: Table
    factors: Table | None
    warnings: list[str] = field(default_factory=list)


def load(
    codes: Source, factors: Source, *, header: bool | None = None, classes: Collection[str] = ()
) -> Loaded:
    """Read both tables, which may be two files, two arrays of one file, or columns of one table.

    `classes` names the columns in which words may stand among numbers.
    """
    files = {path: _File(path, header, classes) for path in dict.fromkeys((codes.path, factors.path))}
    ours, theirs = files[codes.path], files[factors.path]
    factor_table: Table | None
    if ours is theirs and factors.key is None and not ours.default("factors"):
        table = ours.table("codes", codes, factors)
        factor_table = _picked(table, factors) if factors.columns else None
        code_table = _picked(table, codes, without=(factor_table and factor_table.used) or ())
    else:
        code_table = _picked(ours.table("codes", codes), codes)
        factor_table = _picked(theirs.table("factors", factors), factors)
        factor_table = factor_table if factor_table.used else None  # the `obs` of AnnData may be empty
    # Whoever names an array has seen what the file holds.
    guessed = {source.path for source in (codes, factors) if source.key is None}
    warnings = [line for path, file in files.items() for line in file.warnings(unread=path in guessed)]
    return Loaded(code_table, factor_table, warnings)


class _File:
    """Remembers what was read of a file, so that the rest can be named."""

    def __init__(self, path: Path, header: bool | None, classes: Collection[str]) -> None:
        self._path, self._header, self._classes = path, header, classes
        self._arrays = array_members(path)
        self._names = (
            list(self._arrays)
            if self._arrays is not None
            else sheet_names(path, _ROWS_OF_A_TABLE) or sheet_names(path)
        )
        self._read: set[str] = set()
        self._warnings: list[str] = []

    def default(self, what: str) -> str | None:
        return next((name for key in _KEYS[what] for name in self._names if name.lower() == key), None)

    def table(self, what: str, source: Source, *also: Source) -> Table:
        """`also` picks further columns of the same table."""
        name = self._choose(what, source.key)
        self._read.add(name)
        if self._arrays is None:

            def is_used(column: str) -> bool:
                return not source.columns or any(each.picks(column) for each in (source, *also))

            return read_labelled(self._path, self._header, name or None, is_used, self._classes)
        table = self._as_table(name)
        if what == "factors" and "factor_names" in self._arrays:
            table = self._with_factor_names(table)
        return replace(table, indexes=[*table.indexes, *self._labels(what, name, len(table.frame))])

    def warnings(self, *, unread: bool) -> list[str]:
        names = [name for name in self._names if name not in (*self._read, *_EXPECTED_EXTRAS)]
        found = list(dict.fromkeys(self._warnings))
        if not (unread and names) or "obs" in self._names:  # an AnnData file holds many embeddings
            return found
        keys = listed(["codes", *FACTOR_KEYS[:3], "factor_names", "row_labels"])
        cure = f"The names looked for are {keys}; --codes-key and --factors-key give others."
        return [*found, f"Not read from {self._path}: {some(names, 12)}. {cure}"]

    def _choose(self, what: str, key: str | None) -> str:
        if key is not None and self._names == [""]:
            raise InputError(f"--{what}-key is for a file of several arrays, and {self._path} is not one.")
        name = self.default(what) if key is None else key.removeprefix("/")
        if name is not None and name not in self._names:
            name = name.removeprefix("obsm/")
        spoken_for = {*map(self.default, _KEYS), "factor_names", "imgs", "images", *_EXPECTED_EXTRAS}
        others = [other for other in self._names if not (other in spoken_for or _names_labels(other))]
        if name is None and len(self._names) == 1 and self._names[0] in _EXPECTED_EXTRAS:
            return self._names[0]
        if name is None and len(others) == 1 and not self.default("codes"):
            return others[0]
        if name is None or name not in self._names:
            raise InputError(
                f"{self._path} has no {'sheet' if self._arrays is None else 'array'} '{key or what}'. "
                f"It has: {', '.join(self._names[:20]) or 'none'}. Name one with --{what}-key."
            )
        return name

    def _array(self, name: str) -> Any:
        assert self._arrays is not None
        self._read.add(name)
        return self._arrays[name].read()

    def _as_table(self, name: str) -> Table:
        array = self._array(name)
        if isinstance(array, pd.DataFrame):
            return Table(array.rename(columns=str), [array.index])
        if array.ndim not in (1, 2):
            where = f"'{name}' in {self._path}" if name else self._path
            cure = "Give a table with a row per example, for instance with .reshape(rows, -1)."
            raise InputError(f"{where} has shape {array.shape}. {cure}")
        frame = pd.DataFrame(array.astype(array.dtype.newbyteorder("="), copy=False), copy=False)
        return Table(frame.rename(columns=str), named=bool(array.dtype.names))

    def _with_factor_names(self, table: Table) -> Table:
        try:
            stored = np.ravel(self._array("factor_names")).tolist()
        except PickleError:
            self._warnings.append(
                "factor_names is a pickle, which is never loaded. Save it with .astype(str)."
            )
            return table
        names = [
            (name.decode(errors="replace") if type(name) is bytes else str(name)).strip() for name in stored
        ]
        if not len(set(names)) == len(names) == table.frame.shape[1]:
            raise InputError(
                f"{self._path} has {len(set(names))} different factor_names for {table.frame.shape[1]} "
                "factors. Give each factor its own."
            )
        return Table(table.frame.set_axis(names, axis=1), table.indexes)

    def _labels(self, what: str, table: str, rows: int) -> list["pd.Index[Any]"]:
        """Arrays that give each row its own label, from the table's group or else the nearest above it."""
        found: list[pd.Index[Any]] = []
        for group in PurePosixPath(table).parents:
            names = [name for name in self._names if PurePosixPath(name).parent == group and name != table]
            found = [labels for name in names if (labels := self._as_labels(what, name, rows)) is not None]
            if found:
                break
        for first, second in combinations([each for each in found if _names_labels(str(each.name))], 2):
            if not first.equals(second) and set(first) == set(second):
                raise InputError(
                    f"{self._path} has the same labels in two orders, in {first.name} and {second.name}. "
                    "Call them code_ids and factor_ids."
                )
        return found

    def _as_labels(self, what: str, name: str, rows: int) -> "pd.Index[Any] | None":
        assert self._arrays is not None
        short = PurePosixPath(name).name
        # `factor_ids` is not for the codes.
        if short.startswith("factor" if what == "codes" else "code") or short in (*_KEYS["factors"], "codes"):
            return None
        is_named = _names_labels(short)
        try:
            if [length for length in self._arrays[name].shape() if length != 1] != [rows]:
                return None
            values = np.squeeze(self._arrays[name].read())
        except PickleError:
            if is_named:
                self._read.add(name)
                cure = "Save it with .astype(str)."
                self._warnings.append(f"'{name}' is a pickle, so rows are not joined by it. {cure}")
            return None
        if values.shape != (rows,) or values.dtype.names:
            return None
        labels: pd.Index[Any] = pd.Index(values.tolist(), name=short)
        # Under any other name, only words or whole numbers that all differ are labels.
        if labels.nunique() > rows / 2 if is_named else labels.is_unique and labels.dtype.kind not in "fc":
            self._read.add(name)
            return labels
        return None


def _names_labels(name: str) -> bool:
    return name in _LABEL_KEYS or bool(NAMES_THE_ROWS.fullmatch(name))


def _picked(table: Table, source: Source, without: Collection[str] = ()) -> Table:
    names = list(table.frame.columns)
    picked = [] if source.columns else names
    for pattern in source.columns:
        matches = [pattern] if pattern in names else [n for n in names if fnmatch.fnmatchcase(n, pattern)]
        if not matches:
            raise unknown("column", pattern, names)
        picked += matches
    used = [name for name in dict.fromkeys(picked) if name not in without]
    return replace(table, used=used, kept=source.columns)
