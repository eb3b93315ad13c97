"""Finding the codes and the factors in a user's files, and saying what was picked."""

import fnmatch
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from disweep.common.errors import InputError, unknown
from disweep.common.text import listed, some
from disweep.tables.arrays import FACTOR_KEYS, IMAGE_KEYS, UnreadableArrayError
from disweep.tables.formats import array_members
from disweep.tables.reading import read_labelled, sheet_names
from disweep.tables.row_ids import ID_NAME, NAMES_THE_ROWS, Labels, Table, as_word

_KEYS = {"codes": ("codes",), "factors": ("factors", *FACTOR_KEYS, "obs")}
_BESIDE_THE_MEAN = ("logvar", "sampled")
# A shorter sheet is too short to score, and holds notes.
_ROWS_OF_A_TABLE = 15


@dataclass(frozen=True)
class TableSource:
    """Where a table is, and which of its columns are wanted."""

    path: Path
    key: str | None = None
    """The array or the sheet, in a file that holds several."""
    columns: Sequence[str] = ()
    """Names or shell-style patterns; none means all."""
    ids: Sequence[str] = ()
    """The columns or arrays that label the rows, if the user names them."""

    def picks(self, name: str) -> bool:
        """Return True if the column `name` is among `columns`."""
        return name in self.columns or any(fnmatch.fnmatchcase(name, pattern) for pattern in self.columns)


def load(
    codes: TableSource, factors: TableSource, *, header: bool | None = None, classes: Collection[str] = ()
) -> tuple[Table, Table | None]:
    """Read the codes and the factors from two files, two arrays of one file, or the columns of one table.

    Args:
        codes: Where the codes are.
        factors: Where the factors are. The file of the codes need not hold any.
        header: Whether text tables start with names. None works it out.
        classes: The columns in which words may stand among numbers.
    """
    code_file = _File(codes.path, header, classes)
    is_one_file = codes.path.resolve() == factors.path.resolve()
    factor_file = code_file if is_one_file else _File(factors.path, header, classes)
    wants_factors = not is_one_file or factors.key is not None or code_file.default("factors")
    factor_name = factor_file.choose("factors", factors.key) if wants_factors else None
    code_name = code_file.choose("codes", codes.key, taken=factor_name if is_one_file else None)

    factor_table: Table | None
    if factor_name is None or (is_one_file and factor_name == code_name):
        if factor_name is not None and not factors.columns:
            raise InputError(
                f"The codes and the factors are both '{code_name}' in {codes.path}. Name another array with "
                "--codes-key, or say which columns are factors with --factor-columns."
            )
        codes = replace(codes, ids=codes.ids or factors.ids)  # one table needs no joining
        table = code_file.table("codes", code_name, codes, factors)
        if factors.columns and table.vectors is not None:
            raise InputError(f"The codes have shape {table.vectors.shape}, so give the factors by --factors.")
        factor_table = _picked(table, factors) if factors.columns else None
        code_table = _picked(table, codes, without=(factor_table and factor_table.used) or ())
    else:
        code_table = _picked(code_file.table("codes", code_name, codes), codes)
        factor_table = _picked(factor_file.table("factors", factor_name, factors), factors)
        if is_one_file:  # an array beside both says nothing about their order
            code_table = replace(code_table, neighbours=())
            factor_table = replace(factor_table, neighbours=())
        # A bare array has no index, so given labels count its rows.
        if codes.ids and not factor_table.labels:
            factor_table = replace(factor_table, indexes=[pd.RangeIndex(len(factor_table.frame))])
        if factors.ids and not code_table.labels:
            code_table = replace(code_table, indexes=[pd.RangeIndex(len(code_table.frame))])
        factor_table = factor_table if factor_table.used else None  # the `obs` of AnnData may be empty

    notes = [*code_table.notes]
    for file, source in ((code_file, codes), (factor_file, factors)):
        # Whoever names an array has seen what the file holds.
        notes += file.notes + (file.unread("--codes-key and --factors-key") if source.key is None else [])
    if header is not None and not (code_file.is_text or factor_file.is_text):
        notes.append(f"--{'' if header else 'no-'}header is ignored, because arrays have no header.")
    return replace(code_table, notes=notes), factor_table


def load_factors(source: TableSource, option: str) -> Table:
    """Read the factors at `source` alone. `option` is the setting by which a user names their array."""
    file = _File(source.path, None, None)
    table = file.table("factors", file.choose("factors", source.key, option=option), source)
    return replace(table, notes=[*table.notes, *file.notes, *([] if source.key else file.unread(option))])


class _File:
    """Remembers what was read of a file, so that the rest can be named."""

    def __init__(self, path: Path, header: bool | None, classes: Collection[str] | None) -> None:
        self._path, self._header, self._classes = path, header, classes
        arrays = array_members(path)
        self.is_text, self._arrays = arrays is None, arrays or {}
        self._names = (
            sheet_names(path, _ROWS_OF_A_TABLE) or sheet_names(path) if self.is_text else [*self._arrays]
        )
        self._read: set[str] = set()
        self.notes: list[str] = []

    def default(self, what: str) -> str | None:
        names = sorted(self._names, key=lambda name: not name.islower())
        return next((name for key in _KEYS[what] for name in names if name.lower() == key), None)

    def choose(self, what: str, key: str | None, taken: str | None = None, option: str = "") -> str:
        """Return the name that `key` gives, else the usual one, else the only one that it can be."""
        option = option or f"--{what}-key"
        if key is not None and self._names == [""]:
            raise InputError(f"{option} is for a file of several arrays, and {self._path} is not one.")
        name = self.default(what) if key is None else key.removeprefix("/")
        if name is not None and name not in self._names:
            name = name.removeprefix("obsm/")
        if name is None and len(self._names) == 1 and not (what == "factors" and self.default("codes")):
            name = self._names[0]
        elif name is None and not self.default("codes"):
            spoken_for = {taken, "factor_names", *IMAGE_KEYS, *self._companions()}
            spoken_for |= {*_KEYS["factors"], "labels"} if what == "codes" else set()
            left = [n for n in self._names if n not in spoken_for and not _names_labels(n)]
            if len(left) == 1:
                name = left[0]
                self.notes.append(f"The {what} are '{name}' of {self._path}. {option} names others.")
        if name is None or name not in self._names or (key is None and name == taken):
            raise InputError(
                f"{self._path} has no {'sheet' if self.is_text else 'array'} '{key or what}'. "
                f"It has: {', '.join(self._names[:20]) or 'none'}. Name one with {option}."
            )
        return name

    def table(self, what: str, name: str, source: TableSource, *also: TableSource) -> Table:
        """`also` picks further columns of the same table."""
        self._read.add(name)
        if self.is_text:

            def is_used(column: str) -> bool:
                return not source.columns or any(each.picks(column) for each in (source, *also))

            table = read_labelled(self._path, self._header, name or None, is_used, self._classes)
        else:
            table = self._as_table(what, name)
            # Beside the usual array of factors, the names are those of that array.
            if what == "factors" and "factor_names" in self._arrays and self.default(what) in (None, name):
                table = self._with_factor_names(table)
            table = table if source.ids else self._with_labels(table, what, name)
        return self._with_ids(table, source.ids) if source.ids else table

    def unread(self, option: str) -> list[str]:
        names = [name for name in self._names if name not in (*self._read, *self._companions())]
        if not names or "obs" in self._names:  # an AnnData file holds many embeddings
            return []
        usual = listed(["codes", *FACTOR_KEYS[:3], "factor_names", "row_labels"])
        return [f"Not read from {self._path}: {some(names, 12)}. The usual names are {usual}; see {option}."]

    def _companions(self) -> tuple[str, ...]:
        return _BESIDE_THE_MEAN if {"codes", "mean", "mu"} & {*self._names} else ()

    def _array(self, name: str) -> Any:
        self._read.add(name)
        return self._arrays[name].read()

    def _as_table(self, what: str, name: str) -> Table:
        array = self._array(name)
        if isinstance(array, pd.DataFrame):
            return Table(array.rename(columns=str), [array.index])
        if not 1 <= array.ndim <= (3 if what == "codes" else 2) or 0 in array.shape[1:]:
            where = f"'{name}' in {self._path}" if name else self._path
            cure = "Give a table with a row per example, for instance with .reshape(rows, -1)."
            raise InputError(f"{where} has shape {array.shape}. {cure}")
        return Table.of_array(array)

    def _with_factor_names(self, table: Table) -> Table:
        try:
            names = [as_word(name) for name in np.ravel(self._array("factor_names")).tolist()]
        except UnreadableArrayError as error:
            self.notes.append(f"The factors go by their numbers. {error}")
            return table
        if not len(set(names)) == len(names) == table.frame.shape[1]:
            raise InputError(
                f"{self._path} has {len(set(names))} different factor_names for {table.frame.shape[1]} "
                "factors. Give each factor its own."
            )
        return Table(table.frame.set_axis(names, axis=1), table.indexes)

    def _with_ids(self, table: Table, ids: Sequence[str]) -> Table:
        levels = []
        for name in ids:
            if name not in table.frame and name not in self._arrays:
                raise unknown("column or array", name, [*table.frame, *filter(None, self._arrays)])
            levels.append(table.frame[name] if name in table.frame else np.squeeze(self._array(name)))
            if levels[-1].shape != (len(table.frame),):
                raise InputError(f"'{name}' in {self._path} has no label for each row. Name another array.")
        levels = [each.astype(np.float32) if each.dtype == np.float16 else each for each in levels]
        index = pd.MultiIndex.from_arrays(levels, names=list(ids))
        return replace(table, indexes=[index if ids[1:] else index.get_level_values(0)], ids_given=True)

    def _with_labels(self, table: Table, what: str, name: str) -> Table:
        """Add the arrays that could label the rows, from the table's group and the groups above it."""
        ids: list[Labels] = []
        neighbours: list[Labels] = []
        for group in PurePosixPath(name).parents:
            others = [
                other for other in self._names if PurePosixPath(other).parent == group and other != name
            ]
            read = (self._as_labels(what, other, len(table.frame)) for other in others)
            candidates = [labels for labels in read if labels is not None]
            ids = [labels for labels in candidates if ID_NAME.fullmatch(str(labels.name))]
            neighbours += [labels for labels in candidates if not ID_NAME.fullmatch(str(labels.name))]
            if ids:
                break
        named = [labels for labels in (*ids, *neighbours) if _names_labels(str(labels.name))]
        for first, second in combinations(named, 2):
            if not first.equals(second) and set(first) == set(second):
                raise InputError(
                    f"{self._path} has the same labels in two orders, in {first.name} and {second.name}. "
                    "Say which is which with --code-ids and --factor-ids."
                )
        return replace(table, indexes=[*table.indexes, *ids], neighbours=neighbours)

    def _as_labels(self, what: str, name: str, rows: int) -> "Labels | None":
        short = PurePosixPath(name).name
        # `factor_ids` is not for the codes.
        other_side = "factor" if what == "codes" else "code"
        if short.startswith(other_side) or short in (*_KEYS["factors"], "codes", "factor_names"):
            return None
        is_id = bool(ID_NAME.fullmatch(short))
        try:
            if [length for length in self._arrays[name].shape() if length != 1] != [rows]:
                return None
            values = np.squeeze(self._arrays[name].read())
        except UnreadableArrayError as error:
            if _names_labels(short):
                self._read.add(name)
                self.notes.append(f"Rows are not joined by '{name}'. {error}")
            return None
        if values.shape != (rows,) or values.dtype.names:
            return None
        labels: Labels = pd.Index(values.tolist(), name=short)
        if is_id and labels.nunique() > rows / 2:
            self._read.add(name)
            return labels
        if labels.dtype.kind == "f" and (values % 1 == 0).all():  # as MATLAB keeps whole numbers
            labels = labels.astype(np.int64)
        return labels if labels.dtype.kind not in "fc" and labels.is_unique else None


def _names_labels(name: str) -> bool:
    return any(re.fullmatch(pattern, PurePosixPath(name).name) for pattern in (ID_NAME, NAMES_THE_ROWS))


def _picked(table: Table, source: TableSource, without: Collection[str] = ()) -> Table:
    names = list(table.frame.columns)
    picked = [] if source.columns else [name for name in names if name not in source.ids]
    for pattern in source.columns:
        matches = [pattern] if pattern in names else [n for n in names if fnmatch.fnmatchcase(n, pattern)]
        if not matches:
            raise unknown("column", pattern, names)
        picked += matches
    used = [name for name in dict.fromkeys(picked) if name not in without]
    notes = list(table.notes)
    if source.columns and (both := [name for name in dict.fromkeys(picked) if name in without]):
        notes.append(f"--code-columns includes factors, which are not scored as latents: {some(both, 5)}.")
    return replace(table, used=used, kept=source.columns, notes=notes)
