"""From arrays, tensors and DataFrames to checked codes and factors, within the limits of size."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import numpy as np
import pandas as pd

from disweep.common.errors import InputError, unknown
from disweep.metrics.core.columns import Array, Floats
from disweep.metrics.core.diagnostics import check_finite
from disweep.metrics.core.sample import FactorColumns, Kind, infer_kind
from disweep.tables.arrays import as_array
from disweep.tables.reading import MAX_COLUMNS, MAX_VALUES
from disweep.tables.row_ids import Table

MIN_ROWS = 15
MAX_LATENTS = 2_048
MAX_FACTORS = 100
MAX_CLASSES = 1_000
MAX_SCORED_ROWS = 500_000
MAX_SCORED_CELLS = 50_000_000


def check_shape(what: str, shape: tuple[int, ...], most_columns: int = MAX_COLUMNS) -> None:
    """Needs only a shape, so that a file can be refused before it is loaded."""
    if len(shape) not in (1, 2) or 0 in shape[1:]:
        raise InputError(
            f"The {what} have shape {shape}. Give a table with a row per example and at least one column, "
            "for instance with .reshape(rows, -1)."
        )
    rows, columns = shape[0], shape[1] if len(shape) == 2 else 1
    flipped = " If examples are in columns, transpose the table." if columns > rows > 0 else ""
    if rows < MIN_ROWS:
        raise InputError(
            f"The {what} have {rows} rows, too few to score: the least is {MIN_ROWS}, and thousands are "
            f"better.{flipped}"
        )
    if columns > most_columns:
        cure = ", or score their principal components (--pca N)" if most_columns == MAX_LATENTS else ""
        raise InputError(
            f"The {what} have {columns:,} columns, over the limit of {most_columns:,}. "
            f"Keep fewer{cure}.{flipped}"
        )
    if rows * columns > MAX_VALUES:
        raise InputError(
            f"The {what} have {rows:,} x {columns:,} values, over the limit of {MAX_VALUES:,}. "
            "Keep a random subset of the rows."
        )


def check_work(rows: int, latents: int, classes: int) -> None:
    """`rows` are those that fit and test, and `classes` the most that any factor has."""
    most = min(MAX_SCORED_ROWS, MAX_SCORED_CELLS // max(latents, classes))
    if rows > most:
        raise InputError(
            f"{rows:,} fitting and test rows are over the limit, which is {most:,} for {latents:,} latents "
            f"and {classes:,} classes. Ask for fewer."
        )


def as_table(given: Any, what: str, names: Sequence[str] | None = None) -> Table:
    """A row per example. Columns without names are called "0", "1", ..."""
    if isinstance(given, Table):
        check_shape(what, (len(given.frame), given.frame.shape[1] if given.used is None else len(given.used)))
        return given
    if hasattr(given, "to_pandas"):  # Polars, Arrow and xarray, whose names and labels NumPy would lose
        given = given.to_pandas()
    try:
        if isinstance(given, Mapping):
            given = pd.DataFrame(
                {n: c if isinstance(c, pd.Series) else as_array(c) for n, c in given.items()}
            )
        elif not isinstance(given, pd.DataFrame | pd.Series):
            given = as_array(given)
    except ValueError as error:
        raise InputError(f"The {what} are not a table: their rows or columns differ in length.") from error
    check_shape(what, given.shape)
    is_array = isinstance(given, np.ndarray)
    if is_array and not given.dtype.isnative:
        given = given.astype(given.dtype.newbyteorder("="))
    frame = pd.DataFrame(given, copy=False)
    if names is not None and len(names) != frame.shape[1]:
        raise InputError(f"There are {len(names)} factor names for {frame.shape[1]} factors. Give one each.")
    frame = frame.set_axis([str(name) for name in (frame.columns if names is None else names)], axis=1)
    named = not is_array or names is not None or bool(given.dtype.names)
    return Table(frame, [] if is_array else [frame.index], named)


def to_codes(frame: pd.DataFrame) -> Array:
    columns = []
    for index, name in enumerate(frame.columns):
        column = frame.iloc[:, index]
        numbers = _numbers(column)
        if numbers is None:
            strangers = column[pd.to_numeric(column, errors="coerce").isna() & column.notna()]
            example = f", such as {strangers.iloc[0]!r}" if len(strangers) else ""
            raise InputError(
                f"Column '{name}' of the codes has values that are not real numbers{example}. Mend them, "
                "or say which columns are which (--code-columns, --factor-columns)."
            )
        columns.append(numbers)
    codes = np.column_stack(columns)
    check_finite(codes, "codes", list(frame.columns))
    return codes


def to_factors(frame: pd.DataFrame, kinds: Mapping[str, str]) -> FactorColumns:
    """Number the factors, and take each as `kinds` says or else as its values suggest."""
    check_shape("factors", frame.shape, MAX_FACTORS)
    names = list(frame.columns)
    repeated, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} factors are called '{repeated}'. Give each its own name.")
    for name, kind in kinds.items():
        if name not in names:
            raise unknown("factor", name, names)
        if kind not in get_args(Kind):
            raise unknown("kind of factor", str(kind), get_args(Kind))
    taken = [_factor(name, frame.iloc[:, index], kinds.get(name)) for index, name in enumerate(names)]
    values = np.column_stack([column for column, _ in taken])
    check_finite(values, "factors", names)
    return FactorColumns(values, tuple(names), tuple(kind for _, kind in taken))


def _factor(name: str, column: "pd.Series[Any]", asked: Any) -> tuple[Floats, Kind]:
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    ordered = declared and column.cat.ordered
    numbers = np.where(column.isna(), np.nan, column.cat.codes) if ordered else _numbers(column)
    kind: Kind
    if numbers is None:
        if asked == "continuous":
            raise InputError(f"The factor '{name}' is not all numbers, so it cannot be continuous.")
        numbers, kind = _numbered_words(name, column, declared or bool(asked)), "categorical"
    elif declared or pd.api.types.is_bool_dtype(column):
        kind = "ordinal" if ordered else "categorical"
    else:
        kind = infer_kind(numbers)
    kind = asked or kind

    classes = len(np.unique(numbers))
    if kind != "continuous" and (classes > MAX_CLASSES or classes == len(numbers)):
        raise InputError(
            f"The factor '{name}' has {classes:,} values in {len(numbers):,} rows. Classes must repeat, and "
            f"the limit is {MAX_CLASSES:,}. Leave it out (--factor-columns), or take numbers as continuous."
        )
    return numbers.astype(np.float64), kind


def _numbers(column: "pd.Series[Any]") -> Array | None:
    """As floats, with NaN for what is missing; None unless the rest are all real numbers."""
    if column.dtype.kind in "cmM":
        return None
    try:
        return column.to_numpy(np.float32 if column.dtype == np.float32 else np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        return None


def _numbered_words(name: str, column: "pd.Series[Any]", declared: bool) -> Floats:
    """In alphabetical order, with digits read as numbers so that "size 2" comes before "size 10"."""
    words = column.astype(object).map(lambda cell: _word(cell) or None, na_action="ignore")
    distinct = sorted(set(words.dropna()), key=lambda word: (re.sub(r"\d+", _padded, word).casefold(), word))
    strangers = [word for word in distinct if not re.fullmatch(r"[-+]?[\d.]+([eE][-+]?\d+)?", word)]
    if not declared and 0 < 10 * len(strangers) <= len(distinct) - len(strangers) and len(distinct) > 50:
        raise InputError(
            f"The factor '{name}' is numbers but for a few words, such as {strangers[0]!r}. Mend those "
            "cells, or take it as categorical."
        )
    return words.map({word: number for number, word in enumerate(distinct)}).to_numpy(np.float64)


def _word(cell: Any) -> str:
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    return unicodedata.normalize("NFC", text).strip()


def _padded(digits: re.Match[str]) -> str:
    return digits[0].zfill(20)
