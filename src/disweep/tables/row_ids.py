"""Row labels: telling them from data, and pairing the rows of two tables by them."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from disweep.common.errors import InputError
from disweep.common.text import some

Column: TypeAlias = "pd.Series[Any]"
Labels: TypeAlias = "pd.Index[Any]"
Pair: TypeAlias = "tuple[Labels, Labels]"
"""The labels of the codes, and those of the factors."""

NAMES_THE_ROWS = re.compile(
    r"(?i:(.*[ _.-])?(id|idx|index|indice|row|barcode|file|filename|path|number|no|nr)s?\.?|#|sample)"
    r"|.*[a-z]I[dD]"
)
# Labels with a few repeats are still labels, to be refused for that and not scored as a factor.
DISTINCT_SHARE = 0.9
# In fewer rows than this, a factor's values could all differ by chance.
_ROWS_TO_PROVE_LABELS = 15
_BY_POSITION = "If the rows are in the same order anyway, add --by-position (by_position=True in Python)."


@dataclass(frozen=True, eq=False)
class Table:
    """A table as it was given, before its labels are told from its data."""

    frame: pd.DataFrame
    indexes: Sequence[Labels] = ()
    """Labels that were stored apart from the columns, such as pandas' index."""
    named: bool = True
    """False for a bare array, whose columns are all data."""
    used: list[str] | None = None
    """The columns that were picked, if not all."""
    kept: Collection[str] = ()
    """The columns that are to be scored even if they look like labels."""

    @cached_property
    def label_columns(self) -> list[str]:
        columns = self.frame.items() if self.named else ()
        return [str(name) for name, column in columns if _holds_labels(str(name), column)]

    @cached_property
    def labels(self) -> list[Labels]:
        columns = [pd.Index(column) for name, column in self.frame.items() if name in self.label_columns]
        return [_comparable(labels) for labels in (*self.indexes, *columns)]

    def data(self, also_labels: Collection[str] = ()) -> tuple[pd.DataFrame, list[str]]:
        """The columns to score, and the names of those that are left out as labels."""
        frame = self.frame if self.used is None else self.frame[self.used]
        labels = {*self.label_columns, *also_labels}.difference(self.kept)
        left_out = [name for name in frame.columns if name in labels]
        return (frame.drop(columns=left_out), left_out) if 0 < len(left_out) < frame.shape[1] else (frame, [])


class Pairing(NamedTuple):
    codes: pd.DataFrame
    factors: pd.DataFrame | None
    """In the order in which they were given, so that a message can name a row."""
    order: NDArray[np.intp]
    """For each row of the codes, its row of the factors."""
    notes: list[str]


def paired(codes: Table, factors: Table | None, *, by_position: bool) -> Pairing:
    """The data of both tables, which rows belong together, and what the user should know of that."""
    notes: list[str] = []
    if factors is None or factors.frame is codes.frame:
        code_data = _data(codes, "codes", (), notes)
        same_rows = None if factors is None else _data(factors, "factors", (), notes)
        return Pairing(code_data, same_rows, np.arange(len(code_data)), notes)
    factors = _with_levels_of(codes, factors)
    codes = _with_levels_of(factors, codes)
    shared = [] if by_position else _shared_columns(codes, factors)
    pair, key = (None, []) if by_position else _labels_to_join(codes, factors, shared)
    order = _join(*pair) if pair else _by_position(codes, factors, [] if by_position else notes)

    code_data, factor_data = _data(codes, "codes", key, notes), _data(factors, "factors", key, notes)
    for name in shared:
        ours, theirs = _comparable(pd.Index(codes.frame[name])), _comparable(pd.Index(factors.frame[name]))
        if not ours.equals(theirs[order]) and ours.sort_values().equals(theirs.sort_values()):
            raise InputError(
                f"The codes and the factors both have a column '{name}', with its values in different "
                f"orders. Give both a column that labels the rows. {_BY_POSITION}"
            )
        if name in code_data and name not in codes.kept and ours.equals(theirs[order]):
            notes.append(f"'{name}' is in both tables, and is scored as a latent. See --code-columns.")
    return Pairing(code_data, factor_data, order, notes)


def _labels_to_join(codes: Table, factors: Table, shared: list[str]) -> "tuple[Pair | None, list[str]]":
    """The labels of both tables, from the surest sign to the least, and the columns that they use up."""
    if pair := _best_pair(codes, factors):
        return pair, []
    if shared and not codes.frame.duplicated(shared).any():
        return (joined(codes.frame[shared]), joined(factors.frame[shared])), shared
    if pair := _pair_with_same_values(codes, factors):
        return pair, [str(labels.name) for labels in pair]
    return _pair_with_counter(codes, factors), []


def _with_levels_of(other: Table, table: Table) -> Table:
    """`table`, labelled by the levels of `other`'s index in their order, if it has them under those names."""
    for names in (index.names for index in other.indexes if index.nlevels > 1 and None not in index.names):
        parts: dict[Any, Any] = {name: column for name, column in table.frame.items() if name in names}
        for own in table.indexes:
            parts |= {name: own.get_level_values(level) for level, name in enumerate(own.names)}
        if parts.keys() >= set(names):
            return replace(table, indexes=[pd.MultiIndex.from_arrays([parts[n] for n in names], names=names)])
    return table


def joined(levels: pd.DataFrame) -> Labels:
    """One label a row, from several columns that only together tell the rows apart."""
    parts = [map(str, _comparable(pd.Index(column)).tolist()) for _, column in levels.items()]
    return pd.Index(
        [", ".join(row) for row in zip(*parts, strict=True)], dtype=object, name=", ".join(map(str, levels))
    )


def is_counter(labels: Labels) -> bool:
    """Whether these are the 0, 1, ... or 1, 2, ... that pandas and R write for rows that have no labels."""
    counts = labels.dtype.kind == "i" and labels[0] in (0, 1) and (np.diff(labels) == 1).all()
    return bool(counts) and labels.name in (None, "", "index")


def numbers_the_rows(values: NDArray[Any]) -> bool:
    """Whether these are consecutive whole numbers, in any order."""
    if values.dtype.kind not in "iuf" or len(values) < _ROWS_TO_PROVE_LABELS:
        return False
    return float(values.max()) - float(values.min()) == len(values) - 1 and bool(
        (np.diff(np.sort(values)) == 1).all() and values[0] % 1 == 0
    )


def _holds_labels(name: str, column: Column) -> bool:
    start = column.iloc[:200]  # which rules out most columns quickly
    if _is_real(start) or start.nunique() <= len(start) / 2 or _is_real(column):
        return False
    if column.nunique() <= DISTINCT_SHARE * len(column):
        return False
    if NAMES_THE_ROWS.fullmatch(name):
        return True
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    is_words = numbers.isna().mean() > 0.5 and len(column) >= _ROWS_TO_PROVE_LABELS
    return bool(is_words) or numbers_the_rows(numbers.to_numpy())


def _is_real(column: Column) -> bool:
    return column.dtype.kind == "c" or (column.dtype.kind == "f" and bool((column % 1 > 0).any()))


def _comparable(labels: Labels) -> Labels:
    """Whole numbers or composed text, so that 7, 7.0 and '007' are one label whatever format held them."""
    if isinstance(labels, pd.MultiIndex):
        return joined(labels.to_frame(index=False, allow_duplicates=True))
    if labels.dtype.kind in "iuf" and not labels.hasnans and (labels % 1 == 0).all():
        return labels.astype(np.int64)
    cells = (
        cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell) for cell in labels.tolist()
    )
    words = [unicodedata.normalize("NFC", cell).strip() for cell in cells]
    whole = all(re.fullmatch(r"-?[0-9]{1,18}(\.0)?", word) for word in words)
    if whole:
        return pd.Index([int(word.removesuffix(".0")) for word in words], name=labels.name)
    return pd.Index(words, dtype=object, name=labels.name)  # pandas' own strings are slow to look up


def _data(table: Table, what: str, key: Collection[str], notes: list[str]) -> pd.DataFrame:
    frame, left_out = table.data(key)
    if left_out:
        notes.append(
            f"Taken as row labels of the {what}, and not scored: {some([repr(n) for n in left_out], 5)}. "
            f"To score such a column, name it in --{what[:-1]}-columns{' or kinds=' * (what == 'factors')}."
        )
    for name, column in frame.items():
        if name not in table.kept and numbers_the_rows(column.to_numpy()):
            notes.append(f"Column '{name}' of the {what} numbers the rows. If it is only a label, drop it.")
    return frame


def _shared_columns(codes: Table, factors: Table) -> list[str]:
    """Columns of classes or labels that both tables have. Codes that are named after factors have none."""
    if not (codes.frame.columns.is_unique and factors.frame.columns.is_unique):
        return []
    names = [name for name in codes.frame.columns if name in factors.frame and not name.isdigit()]
    shared = [name for name in names if not _is_real(codes.frame[name]) and not _is_real(factors.frame[name])]
    return shared if len(names) < codes.frame.shape[1] else []


def _best_pair(codes: Table, factors: Table) -> "Pair | None":
    """The labels to join by. They need not match: a pair that should and does not is to be refused."""

    def strength(pair: Pair) -> tuple[bool, ...]:
        ours, theirs = pair
        words, match = "i" not in (ours.dtype.kind, theirs.dtype.kind), bool(ours.isin(theirs).all())
        return words and match, bool(ours.name) and ours.name == theirs.name, words, match

    telling = ([labels for labels in table.labels if not is_counter(labels)] for table in (codes, factors))
    return max(((ours, theirs) for ours, theirs in product(*telling)), key=strength, default=None)


def _pair_with_same_values(codes: Table, factors: Table) -> "Pair | None":
    """Under any names, a column or index of each table in which the same values stand once each."""

    def candidates(table: Table, among: "Labels | None" = None) -> Iterator[tuple[Labels, bool]]:
        yield from ((labels, False) for labels in table.labels if not is_counter(labels) and labels.is_unique)
        frame = table.frame if table.named else table.frame.iloc[:, :0]
        # Every real-valued latent is without repeats, and its first value rules out nearly all of them.
        if among is not None:
            known = {str(label).removesuffix(".0") for label in among.tolist()}
            firsts = frame.iloc[:1].astype(object).iloc[0]
            frame = frame.loc[:, [str(cell).removesuffix(".0") in known for cell in firsts]]
        for _, column in frame.items():
            if column.iloc[:200].is_unique and column.is_unique:
                yield _comparable(pd.Index(column)), _is_real(column)

    for theirs, is_real in candidates(factors):
        for ours, _ in candidates(codes, theirs):
            if len(ours) != len(theirs) or not ours.isin(theirs).all():
                continue
            # Perfect codes also repeat a real-valued factor, and must not be paired by it.
            if not is_real or (
                ours.name == theirs.name and not codes.frame.columns.isin(factors.frame.columns).all()
            ):
                return ours, theirs
            if not ours.equals(theirs):
                raise InputError(
                    f"The codes' '{ours.name}' and the factors' '{theirs.name}' have the same values in "
                    f"different orders. If they label the rows, make them the index. {_BY_POSITION}"
                )
    return None


def _pair_with_counter(codes: Table, factors: Table) -> "Pair | None":
    """A default index labels its rows too, if the other table has what sorting or filtering leaves of one."""
    for ours, theirs in product(codes.labels, factors.labels):
        if is_counter(ours) != is_counter(theirs):
            table, labels, counter = (factors, theirs, ours) if is_counter(ours) else (codes, ours, theirs)
            if labels.dtype.kind == "i" and labels.is_unique:
                same = counter.isin(labels).all() and not any(map(is_counter, table.labels))
                if same or not labels.name:
                    return ours, theirs
    return None


def _join(ours: Labels, theirs: Labels) -> NDArray[np.intp]:
    """For each row of the codes, the row of the factors with its label."""
    if ours.equals(theirs):
        return np.arange(len(ours))
    problems = []
    for what, other, labels, others in (
        ("codes", "factors", ours, theirs),
        ("factors", "codes", theirs, ours),
    ):
        where = f"the {what}' {f'column {labels.name!r}' if labels.name else 'index'}"
        if len(absent := labels[~labels.isin(others)]):
            problems.append(
                f"{where} has {len(absent):,} that the {other} lack, first {absent.tolist()[0]!r}"
            )
        elif labels.has_duplicates:
            problems.append(f"{where} has {labels[labels.duplicated()].tolist()[0]!r} more than once")
    if problems:
        raise InputError(
            f"The row labels do not match: {'; '.join(problems)}. Each label needs one row in both tables. "
            + _BY_POSITION * (len(ours) == len(theirs))
        )
    return theirs.get_indexer(ours)


def _by_position(codes: Table, factors: Table, notes: list[str]) -> NDArray[np.intp]:
    (rows, latents), (other_rows, columns) = codes.frame.shape, factors.frame.shape
    if rows != other_rows:
        hint = ""
        if abs(rows - other_rows) == 1:
            hint = " A header may have been read as data, or the reverse (see --header)."
        elif latents == other_rows or columns == rows:
            hint = " One of them may need transposing."
        raise InputError(
            f"The codes have {rows:,} rows and the factors {other_rows:,}. "
            f"Each example needs one row in both, in the same order.{hint}"
        )
    for what, table in (("codes", codes), ("factors", factors)):
        if any(not labels.is_monotonic_increasing for labels in table.labels):
            notes.append(
                f"The {what}' row labels are not in order, and the other table has none to join by, so rows "
                "are paired by position. If that is not right, give both the same labels."
            )
    return np.arange(rows)
