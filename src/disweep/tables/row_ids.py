"""Row labels: telling them from data, and pairing the rows of two tables by them."""

import re
import unicodedata
from collections.abc import Collection, Hashable, Iterator, Sequence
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

NAMES_THE_ROWS = re.compile(
    r"(?i:(.*[ _.-])?(id|idx|index|indice|row|barcode|file|filename|path|number|no|nr)s?\.?|#|sample)"
    r"|.*[a-z]I[dD]"
)
"""The names of columns that are not scored if their values differ."""
ID_NAME = re.compile(
    r"(?i)((row|obs|sample|example|image|img|file|cell|codes?|factors?)[ _.-]?)?"
    r"(id|idx|index|indice|name|barcode|file|path)s?|row_labels"
)
"""The names that can only mean a row's own label, unlike `sort_index` or `nearest_id`."""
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
    neighbours: Sequence[Labels] = ()
    """Other arrays of the file that could label the rows, though their names do not say so."""
    ids_given: bool = False
    """Whether the user has named the labels, which are then the only index."""
    index_columns: Collection[str] = ()
    """The columns that the file marks as its index. They are scored only if they are asked for."""
    vectors: NDArray[Any] | None = None
    """Codes of shape (rows, units, width). `frame` then stands for them with a column per unit."""
    notes: Sequence[str] = ()
    """What was picked, dropped or ignored in reading the table. Whoever uses the table says these."""

    @classmethod
    def of_array(cls, array: NDArray[Any]) -> "Table":
        """Wrap an `array` of up to three axes. Its columns are called "0", "1", ... unless it has fields."""
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        vectors = array if array.ndim == 3 else None
        for name in (name for name in array.dtype.names or () if array.dtype[name].shape):
            raise _holds_vectors(name)
        frame = pd.DataFrame(array if vectors is None else vectors[:, :, 0], copy=False)
        return cls(frame.rename(columns=str), named=bool(array.dtype.names), vectors=vectors)

    @cached_property
    def label_columns(self) -> list[str]:
        """The names of the columns that label the rows."""
        columns = self.frame.items() if self.named else ()
        return [str(name) for name, column in columns if _holds_labels(str(name), column)]

    @cached_property
    def labels(self) -> list[Labels]:
        """The indexes and the columns of labels, in a form that compares across formats."""
        names = () if self.ids_given else self.label_columns
        columns = [column for name, column in self.frame.items() if name in names]
        return [*map(_comparable, self.indexes), *map(_comparable, columns)]

    def data(self, also_labels: Collection[str] = ()) -> tuple[pd.DataFrame, list[str]]:
        """Return the columns to score, and the names of those left out as labels, such as `also_labels`."""
        frame = self.frame if self.used is None else self.frame[self.used]
        labels = {*self.label_columns, *self.index_columns, *also_labels}.difference(self.kept)
        left_out = [name for name in frame.columns if name in labels]
        return (frame.drop(columns=left_out), left_out) if 0 < len(left_out) < frame.shape[1] else (frame, [])


class Pairing(NamedTuple):
    """The data of two tables, which of their rows belong together, and what the user must be told."""

    codes: pd.DataFrame
    factors: pd.DataFrame | None
    """In the order in which they were given, so that a message can name a row."""
    order: NDArray[np.intp]
    """For each row of the codes, its row of the factors."""
    notes: list[str]


class _Key(NamedTuple):
    """The labels of the codes and of the factors by which rows could be joined."""

    codes: Labels
    factors: Labels
    certain: bool = True
    """False if the two could agree in their values without being labels."""
    columns: Sequence[str] = ()
    """The columns that the key is made of."""


def paired(codes: Table, factors: Table | None, *, by_position: bool) -> Pairing:
    """Pair the rows of `codes` and `factors` by their labels, unless they have none or `by_position`."""
    notes = list(dict.fromkeys([*codes.notes, *(factors.notes if factors else ())]))
    if factors is None or factors.frame is codes.frame:
        code_data = _data(codes, "codes", (), notes)
        same_rows = None if factors is None else _data(factors, "factors", (), notes)
        return Pairing(code_data, same_rows, np.arange(len(code_data)), notes)
    factors = _with_levels_of(codes, factors)
    codes = _with_levels_of(factors, codes)
    shared = [] if by_position else _shared_columns(codes, factors)
    key = None if by_position else _find_key(codes, factors, shared)
    order = _join(key, notes) if key else _by_position(codes, factors, [] if by_position else notes)

    if key and _counts_up(key.codes) and key.codes.equals(key.factors):
        notes += _overruled(codes, factors, key)
    used_up = key.columns if key and key.certain else ()
    code_data, factor_data = _data(codes, "codes", used_up, notes), _data(factors, "factors", used_up, notes)
    for name in (name for name in map(str, code_data) if name in factors.frame and not name.isdigit()):
        if name not in codes.kept and np.array_equal(code_data[name], factors.frame[name].iloc[order]):
            notes.append(f"'{name}' is in both tables, and is scored as a latent. See --code-columns.")
    for name in shared:
        in_codes, in_factors = (_comparable(table.frame[name]) for table in (codes, factors))
        if not in_codes.equals(in_factors[order]) and in_codes.sort_values().equals(in_factors.sort_values()):
            raise InputError(
                f"The codes and the factors both have a column '{name}', with its values in different "
                f"orders. Give both a column that labels the rows. {_BY_POSITION}"
            )
    return Pairing(code_data, factor_data, order, notes)


def _find_key(codes: Table, factors: Table, shared: list[str]) -> _Key | None:
    """Try the signs of a key, from the surest to the least."""
    given = codes.ids_given or factors.ids_given

    def key(first: Labels, second: Labels) -> _Key:
        return _Key(first, second, given or _is_certain(first, second), [str(first.name), str(second.name)])

    def strength(pair: tuple[Labels, Labels]) -> tuple[bool, ...]:
        first, second = pair
        words, match = "i" not in (first.dtype.kind, second.dtype.kind), bool(first.isin(second).all())
        same_name = bool(first.name) and first.name == second.name
        return words and match, same_name, words, match, _is_certain(first, second)

    # These need not match: a pair that should match and does not is refused.
    telling = ([labels for labels in table.labels if not is_counter(labels)] for table in (codes, factors))
    if pair := max(((first, second) for first, second in product(*telling)), key=strength, default=None):
        return key(*pair)
    if shared and not given and not codes.frame.duplicated(shared).any():
        return _Key(joined(codes.frame[shared]), joined(factors.frame[shared]), columns=shared)

    keys = []
    for second, second_is_doubtful in _distinct_values(factors):
        for first, first_is_doubtful in _distinct_values(codes, among=second):
            if len(first) == len(second) and first.isin(second).all():
                keys.append(key(first, second))
                if not given and (first_is_doubtful or second_is_doubtful):
                    # Codes that are all named after factors are predictions of them.
                    predicted = first.name in codes.frame and set(codes.frame) <= set(factors.frame)
                    keys[-1] = keys[-1]._replace(certain=first.name == second.name and not predicted)
    # A default index labels its rows too, if the other table has what sorting or filtering leaves of one.
    for first, second in product(*([*table.labels, *table.neighbours] for table in (codes, factors))):
        table, labels, counter = (factors, second, first) if is_counter(first) else (codes, first, second)
        if not is_counter(counter) or is_counter(labels) or labels.dtype.kind != "i" or not labels.is_unique:
            continue
        if not labels.name or (counter.isin(labels).all() and not any(map(is_counter, table.labels))):
            keys.append(key(first, second))
    if given and not keys:
        raise InputError("The other table has no labels with those values. Give --code-ids and --factor-ids.")
    return max(keys, key=lambda each: (each.certain, not each.codes.equals(each.factors)), default=None)


def _overruled(codes: Table, factors: Table, key: _Key) -> list[str]:
    """A note if both tables have labels that say more than a `key` which only counts their rows."""
    first, second = ([each for each in table.labels if not _counts_up(each)] for table in (codes, factors))
    if codes.ids_given or factors.ids_given or not (first and second):
        return []
    return [
        f"Rows are paired by {_title('codes', key.codes)} and {_title('factors', key.factors)}, which only "
        f"count them, and not by {_title('codes', first[0])} and {_title('factors', second[0])}. "
        "--code-ids and --factor-ids name other labels."
    ]


def _title(what: str, labels: Labels) -> str:
    return f"the {what}' {repr(labels.name) if labels.name else 'index'}"


def _is_certain(first: Labels, second: Labels) -> bool:
    """Any ranking holds the numbers 0, 1, 2, ... once each, so only names prove that those are labels."""
    named = all(not labels.name or ID_NAME.fullmatch(str(labels.name)) for labels in (first, second))
    counts = first.dtype.kind == "i" and first.min() in (0, 1) and first.max() - first.min() < len(first)
    return named or first.name == second.name or not counts


def _distinct_values(table: Table, among: "Labels | None" = None) -> Iterator[tuple[Labels, bool]]:
    """Yield each index, column and neighbour that repeats no value, and whether it may be something else.

    A neighbour may be sorted by anything, and perfect codes repeat a real-valued factor.
    """
    yield from ((labels, False) for labels in table.labels if not is_counter(labels) and labels.is_unique)
    yield from ((_comparable(labels), True) for labels in table.neighbours)
    frame = table.frame if table.named and not table.ids_given else table.frame.iloc[:, :0]
    # Every real-valued latent is without repeats, and its first value rules out nearly all of them.
    if among is not None:
        known = {str(label).removesuffix(".0") for label in among.tolist()}
        firsts = frame.iloc[:1].astype(object).iloc[0]
        frame = frame.loc[:, [str(cell).removesuffix(".0") in known for cell in firsts]]
    for _, column in frame.items():
        if column.iloc[:200].is_unique and column.is_unique:
            yield _comparable(column), _is_real(column)


def _with_levels_of(other: Table, table: Table) -> Table:
    """Label `table` by the levels of `other`'s index, in their order, if it has them under those names."""
    for names in (index.names for index in other.indexes if index.nlevels > 1 and None not in index.names):
        parts: dict[Any, Any] = {name: column for name, column in table.frame.items() if name in names}
        for index in table.indexes:
            parts |= {name: index.get_level_values(level) for level, name in enumerate(index.names)}
        if parts.keys() >= set(names):
            return replace(table, indexes=[pd.MultiIndex.from_arrays([parts[n] for n in names], names=names)])
    return table


def joined(levels: pd.DataFrame) -> Labels:
    """Make one label a row from the columns of `levels`, which only together tell the rows apart."""
    parts = [map(str, _comparable(column).tolist()) for _, column in levels.items()]
    return pd.Index(
        [", ".join(row) for row in zip(*parts, strict=True)], dtype=object, name=", ".join(map(str, levels))
    )


def is_counter(labels: Labels) -> bool:
    """Return True if `labels` are the 0, 1, ... or 1, 2, ... that pandas and R write by default."""
    return _counts_up(labels) and labels.name in (None, "", "index")


def _counts_up(labels: Labels) -> bool:
    return bool(labels.dtype.kind == "i" and labels[0] in (0, 1) and (np.diff(labels) == 1).all())


def as_word(cell: Any) -> str:
    """Return `cell` as trimmed text with composed accents, since macOS would make one word two."""
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    return unicodedata.normalize("NFC", text).strip()


def as_counted(text: str) -> str:
    """Return a sort key for `text` by which 2 comes before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text)


def _is_in_order(labels: Labels) -> bool:
    """Sorted names are no proof of order where 10.png stands before 2.png."""
    counted = labels if labels.dtype.kind == "i" else labels.map(as_counted)
    return labels.is_monotonic_increasing and counted.is_monotonic_increasing


def _numbers_the_rows(values: NDArray[Any]) -> bool:
    """Whether these are consecutive whole numbers, in any order."""
    if values.dtype.kind not in "iuf" or len(values) < _ROWS_TO_PROVE_LABELS:
        return False
    return float(values.max()) - float(values.min()) == len(values) - 1 and bool(
        (np.diff(np.sort(values)) == 1).all() and values[0] % 1 == 0
    )


def _holds_vectors(name: str) -> InputError:
    return InputError(f"Column '{name}' has several values in a cell. Give each value a column of its own.")


def _holds_labels(name: str, column: Column) -> bool:
    if column.dtype == object and not isinstance(column.iloc[0], Hashable):
        raise _holds_vectors(name)
    start = column.iloc[:200]  # which rules out most columns quickly
    if _is_real(start) or start.nunique() <= len(start) / 2 or _is_real(column):
        return False
    if column.nunique() <= DISTINCT_SHARE * len(column):
        return False
    if NAMES_THE_ROWS.fullmatch(name):
        return True
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    is_words = numbers.isna().mean() > 0.5 and len(column) >= _ROWS_TO_PROVE_LABELS
    return bool(is_words) or _numbers_the_rows(numbers.to_numpy())


def _is_real(column: Column) -> bool:
    return column.dtype.kind == "c" or (column.dtype.kind == "f" and bool((_fractions(column) > 0).any()))


def _fractions(numbers: "Column | Labels") -> NDArray[Any]:
    """Columns that Arrow backs have no remainder of their own."""
    with np.errstate(invalid="ignore"):
        return numbers.to_numpy(np.float64, na_value=np.nan) % 1


def _comparable(values: "Column | Labels") -> Labels:
    """Whole numbers or composed text, so that 7, 7.0 and '007' are one label whatever format held them."""
    if isinstance(values, pd.MultiIndex):
        return joined(values.to_frame(index=False, allow_duplicates=True))
    labels = pd.Index(values.astype(np.float32) if values.dtype == np.float16 else values)
    if labels.dtype.kind in "iuf" and (_fractions(labels) == 0).all():
        return labels.astype(np.int64)
    words = [as_word(cell) for cell in labels.tolist()]
    if all(re.fullmatch(r"-?[0-9]{1,18}(\.0)?", word) for word in words):
        return pd.Index([int(word.removesuffix(".0")) for word in words], name=labels.name)
    return pd.Index(words, dtype=object, name=labels.name)  # pandas' own strings are slow to look up


def _data(table: Table, what: str, key: Collection[str], notes: list[str]) -> pd.DataFrame:
    frame, left_out = table.data(key if table.named else ())
    if left_out:
        notes.append(
            f"Taken as row labels of the {what}, and not scored: {some([repr(n) for n in left_out], 5)}. "
            f"To score such a column, name it in --{what[:-1]}-columns{' or kinds=' * (what == 'factors')}."
        )
    for name, column in frame.items():
        if name not in table.kept and _numbers_the_rows(column.to_numpy()):
            notes.append(f"Column '{name}' of the {what} numbers the rows. If it is only a label, drop it.")
    return frame


def _shared_columns(codes: Table, factors: Table) -> list[str]:
    """Columns of classes or labels that both tables have. Codes that are named after factors have none."""
    if not (codes.frame.columns.is_unique and factors.frame.columns.is_unique):
        return []
    names = [name for name in codes.frame.columns if name in factors.frame and not name.isdigit()]
    shared = [name for name in names if not _is_real(codes.frame[name]) and not _is_real(factors.frame[name])]
    return shared if len(names) < codes.frame.shape[1] else []


def _join(key: _Key, notes: list[str]) -> NDArray[np.intp]:
    """Return, for each row of the codes, the row of the factors with its label."""
    if key.codes.equals(key.factors):
        return np.arange(len(key.codes))
    sides = {"codes": key.codes, "factors": key.factors}
    where = {what: _title(what, at) for what, at in sides.items()}
    problems = []
    for what, other in (("codes", "factors"), ("factors", "codes")):
        labels = sides[what]
        if len(absent := labels[~labels.isin(sides[other])].tolist()):
            problems.append(f"{where[what]} has {len(absent):,} that the {other} lack, first {absent[0]!r}")
        elif labels.has_duplicates:
            problems.append(f"{where[what]} has {labels[labels.duplicated()].tolist()[0]!r} more than once")
    if problems:
        raise InputError(
            f"The row labels do not match: {'; '.join(problems)}. Each label needs one row in both tables. "
            + _BY_POSITION * (len(key.codes) == len(key.factors))
        )
    both = " and ".join(where.values())
    if not key.certain:
        flags = " ".join(f"--{what[:-1]}-ids {at.name}" for what, at in sides.items() if at.name)
        raise InputError(
            f"T{both[1:]} have the same values in different orders. If they label the rows, add {flags} "
            f"(in Python, make them the index). {_BY_POSITION}"
        )
    order = key.factors.get_indexer(key.codes)
    moved = np.count_nonzero(order != np.arange(len(order)))
    notes.append(f"Rows are paired by {both}. That moves {moved:,} of {len(order):,} rows. {_BY_POSITION}")
    return order


def _by_position(codes: Table, factors: Table, notes: list[str]) -> NDArray[np.intp]:
    (rows, latents), (other_rows, columns) = codes.frame.shape, factors.frame.shape
    if rows != other_rows:
        hints = list(notes)
        if abs(rows - other_rows) == 1:
            hints.append("A header may have been read as data, or the reverse (see --header).")
        elif latents == other_rows or columns == rows:
            hints.append("One of them may need transposing.")
        elif other_rows < rows and factors.named:
            hints.append("A text table's empty rows are skipped, so write NA for a missing factor.")
        counts = f"The codes have {rows:,} rows and the factors {other_rows:,}."
        raise InputError(" ".join([counts, "Each example needs one row in both, in the same order.", *hints]))
    for what, table in (("codes", codes), ("factors", factors)):
        if not all(map(_is_in_order, table.labels)):
            notes.append(
                f"The {what}' row labels are not in order, and the other table has none to join by, so rows "
                "are paired by position. If that is not right, give both the same labels."
            )
    return np.arange(rows)
