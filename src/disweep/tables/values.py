"""From cells of text to numbers, truth values or words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from disweep.common.errors import InputError
from disweep.common.spreadsheets import unguarded

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none")

# Space, no-break space, narrow no-break space and the Swiss apostrophe.
THOUSANDS_MARKS = " \u00a0\u202f'"
MINUS_SIGN = "\u2212"
# Up to this share of words, a column is damaged numbers; above it, categories such as 1, 2, many.
_STRAY_SHARE = 0.02
# Categories do not come in more distinct numbers than this.
_MOST_NUMBERED_CATEGORIES = 10
CellError = Callable[[int, str], InputError]
"""Makes the error for a row, given what is wrong with it."""


def _number(decimal: str, thousands: str) -> str:
    """A pattern that suits both Python's `re` and Arrow's RE2."""
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{THOUSANDS_MARKS}][0-9]{{3}})+)"
    digits = f"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return f"(?i)^[-+{MINUS_SIGN}]?(?:{digits}(?:e[-+]?[0-9]+)?|inf|infinity)$"


NUMBER_BY_DECIMAL_MARK = {".": _number(".", ","), ",": _number(",", ".")}
_WITH_POINT, _WITH_COMMA = map(re.compile, NUMBER_BY_DECIMAL_MARK.values())


def is_text(column: pa.ChunkedArray) -> bool:
    """Return True if `column` has not been converted to numbers."""
    return bool(column.type == pa.string())


def is_number(cell: str) -> bool:
    """Return True if `cell` is a number, with a decimal point or a decimal comma."""
    return bool(_WITH_POINT.match(cell) or _WITH_COMMA.match(cell))


def is_word(cell: str) -> bool:
    """Return True if `cell` is neither a number nor missing."""
    return cell.lower() not in MISSING and not is_number(cell)


def spells_a_fraction_twice(cells: Iterable[object]) -> bool:
    """Return True if reading `cells` as numbers would merge names such as 1.1 and 1.10."""
    fractions = {cell for cell in cells if isinstance(cell, str) and re.fullmatch(r"\d+\.0*[1-9]\d*", cell)}
    return len(set(map(float, fractions))) < len(fractions)


def has_decimal_point(cell: str) -> bool:
    """Whether `cell` is a number whose point cannot be a thousands mark."""
    return bool(_WITH_POINT.match(cell) and not _WITH_COMMA.match(cell))


@dataclass(frozen=True)
class _Column:
    """Cells, and the decimal marks under which all of them are numbers: none for words."""

    name: str
    cells: pa.ChunkedArray
    marks: frozenset[str]


def convert_columns(
    cells: dict[str, pa.ChunkedArray],
    separator: str,
    error: CellError,
    is_used: Callable[[str], bool],
    classes: Collection[str] | None,
) -> dict[str, NDArray[Any] | pd.Series]:
    """Convert each column of text to numbers, truth values or words.

    Args:
        cells: The columns by name.
        separator: The file's separator, which hints at its decimal mark.
        error: Makes the error for a row.
        is_used: Tells by its name whether a column is used.
        classes: The columns that may mix words and numbers; None where the user has no way to say so.
    """

    def judging(name: str) -> AbstractContextManager[None]:
        """A column that is not used stays text if anything is wrong with it."""
        return nullcontext() if is_used(name) else suppress(InputError)

    converted: dict[str, NDArray[Any] | pd.Series] = {}
    columns = []
    for name, column in cells.items():
        with judging(name):
            columns.append(_classify(name, column, error, classes))
    proven = {mark for column in columns if len(column.marks) == 1 for mark in column.marks}
    for column in (column for column in columns if column.marks):
        with judging(column.name):
            converted[column.name] = _numbers(column.cells, _decimal_mark(column, proven, separator, error))
    return {name: converted[name] if name in converted else _words(cells[name]) for name in cells}


def _classify(
    name: str, cells: pa.ChunkedArray, error: CellError, classes: Collection[str] | None
) -> _Column:
    if not is_text(cells):
        return _Column(name, cells, frozenset("."))
    declared = name in (classes or ())
    if declared and spells_a_fraction_twice(cells.unique().to_pylist()):
        return _Column(name, cells, frozenset())
    missing = pc.is_in(pc.ascii_lower(cells), pa.array(MISSING))
    present = pc.if_else(missing, None, cells)
    misfits = {
        mark: ~pc.match_substring_regex(present, pattern).fill_null(True).to_numpy()
        for mark, pattern in NUMBER_BY_DECIMAL_MARK.items()
    }
    if marks := frozenset(mark for mark, wrong in misfits.items() if not wrong.any()):
        return _Column(name, present, marks)
    words = np.flatnonzero(misfits["."] & misfits[","])
    if len(words) == 0 and not declared:
        row = int(min(misfits.values(), key=np.count_nonzero).argmax())
        raise error(
            row, f"column '{name}' mixes decimal points and commas, as in {_shown(cells, row)}. Use one."
        )
    if not declared and _is_damaged(present, words):
        row = int(words[0])
        flag = "" if classes is None else " If the column holds classes, name it in --categorical."
        raise error(
            row,
            f"{_shown(cells, row)} is not a number, unlike the rest of column '{name}'. "
            f"Correct it, or remove the row if it is not data.{flag}",
        )
    _refuse_stray_spelling(name, cells, error)
    return _Column(name, cells, frozenset())


def _is_stray(occurrences: int, among: int) -> bool:
    return occurrences <= _STRAY_SHARE * among or (occurrences == 1 and among > 3)


def _is_damaged(present: pa.ChunkedArray, words: NDArray[np.intp]) -> bool:
    """Whether the words at those rows are misspelled numbers, such as negatives in brackets."""
    count = len(present) - present.null_count
    numbers = pc.count_distinct(present).as_py() - pc.count_distinct(present.take(words)).as_py()
    return _is_stray(len(words), count) or (numbers > _MOST_NUMBERED_CATEGORIES and len(words) < 0.75 * count)


def _refuse_stray_spelling(name: str, cells: pa.ChunkedArray, error: CellError) -> None:
    """One `Heart.` among many `heart` would silently be a class of its own. `a` and `A` may well be two."""
    counts = Counter(cells.to_pylist())
    commonest: dict[str, str] = {}
    for cell, count in counts.most_common():
        usual = commonest.setdefault(unicodedata.normalize("NFKC", cell).casefold().rstrip("."), cell)
        if len(cell) > 1 and clean_word(cell) != clean_word(usual) and _is_stray(count, counts[usual]):
            raise error(
                pc.index(cells, cell).as_py(),
                f"column '{name}' has {cell!r} here and {usual!r} elsewhere. Spell them alike.",
            )


def _decimal_mark(column: _Column, proven: set[str], separator: str, error: CellError) -> str:
    """A column of values like 1.234 or 1,234 follows the rest of the file, if that shows a mark."""
    for evidence in (column.marks, proven):
        if len(evidence) == 1:
            return next(iter(evidence))
    doubtful = pc.match_substring_regex(column.cells, "[.,]" if separator == ";" else ",")
    if (row := pc.index(doubtful, True).as_py()) >= 0:
        raise error(
            row,
            f"the mark in {_shown(column.cells, row)} (column '{column.name}') could set off decimals or "
            "thousands. Save the table with decimal points, commas between cells and no thousands marks.",
        )
    return "."


def _numbers(cells: pa.ChunkedArray, decimal_mark: str) -> NDArray[Any]:
    if is_text(cells):
        thousands = THOUSANDS_MARKS + ("," if decimal_mark == "." else ".")
        if pc.any(pc.match_substring_regex(cells, f"[{thousands}{MINUS_SIGN}]")).as_py():
            cells = pc.replace_substring(
                pc.replace_substring_regex(cells, f"[{thousands}]", ""), MINUS_SIGN, "-"
            )
        cells = pc.replace_substring(cells, ",", ".")
        whole = not cells.null_count and pc.all(pc.match_substring_regex(cells, "^-?[0-9]{1,18}$")).as_py()
        cells = cells.cast(pa.int64() if whole else pa.float64())
    return np.asarray(cells.to_numpy())


def _words(cells: pa.ChunkedArray) -> NDArray[Any] | pd.Series:
    lowered = pc.ascii_lower(cells)
    if pc.all(pc.is_in(lowered, pa.array(["true", "false"]))).as_py():
        return np.asarray(pc.equal(lowered, "true").to_numpy())
    spelled = {cell: clean_word(cell) or None for cell in cells.unique().to_pylist()}
    return pd.Series([spelled[cell] for cell in cells.to_pylist()])


def clean_word(cell: str) -> str:
    """Return `cell` without the guard against formulas, and with its accents composed."""
    return unguarded(unicodedata.normalize("NFC", cell))


def _shown(cells: pa.ChunkedArray, row: int) -> str:
    return repr(cells[row].as_py()[:40])
