"""From arrays, tensors and DataFrames to checked codes and factors, within the limits of size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from disweep.common.errors import InputError, unknown
from disweep.metrics.core.columns import Array
from disweep.metrics.core.diagnostics import check_finite
from disweep.metrics.core.sample import FactorColumns, Kind, infer_kind
from disweep.tables.arrays import as_array
from disweep.tables.factors import Factor, real_numbers, to_numbers
from disweep.tables.reading import MAX_COLUMNS, MAX_VALUES
from disweep.tables.row_ids import Table

MIN_ROWS = 15
MAX_LATENTS = 2_048
MAX_FACTORS = 100
MAX_CLASSES = 1_000
MAX_SCORED_ROWS = 500_000
MAX_SCORED_CELLS = 50_000_000


def check_shape(what: str, shape: tuple[int, ...], most_columns: int = MAX_COLUMNS) -> None:
    """Refuse a table by its shape alone, before it is loaded.

    Args:
        what: "codes" or "factors". Codes may have the shape (rows, units, width).
        shape: The table's shape.
        most_columns: The limit on its columns or units.
    """
    if not 1 <= len(shape) <= (3 if what == "codes" else 2) or 0 in shape[1:]:
        raise InputError(
            f"The {what} have shape {shape}. Give a table with a row per example and at least one column, "
            "for instance with .reshape(rows, -1)."
        )
    rows, columns = shape[0], shape[1] if len(shape) > 1 else 1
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
    if math.prod(shape) > MAX_VALUES:
        raise InputError(
            f"The {what} have {rows:,} x {math.prod(shape[1:]):,} values, over the limit of {MAX_VALUES:,}. "
            "Keep a random subset of the rows."
        )


def check_work(rows: int, latents: int, classes: int) -> None:
    """Refuse too many fitting and test `rows` for these `latents` and a factor's most `classes`."""
    most = min(MAX_SCORED_ROWS, MAX_SCORED_CELLS // max(latents, classes))
    if rows > most:
        raise InputError(
            f"{rows:,} fitting and test rows are over the limit, which is {most:,} for {latents:,} latents "
            f"and {classes:,} classes. Ask for fewer."
        )


def as_table(given: Any, what: str, names: Sequence[str] | None = None) -> Table:
    """Make a table with a row per example. Columns without names are called "0", "1", ...

    Args:
        given: An array, a tensor, a DataFrame or a mapping of columns.
        what: "codes" or "factors".
        names: Names for the columns, in place of their own.
    """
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
    if isinstance(given, np.ndarray):
        table = Table.of_array(given)
    else:
        table = Table(pd.DataFrame(given), [given.index])
    columns = table.frame.columns if names is None else names
    if len(columns) != table.frame.shape[1]:
        raise InputError(
            f"There are {len(columns)} factor names for {table.frame.shape[1]} factors. Give one each."
        )
    frame = table.frame.set_axis([str(name) for name in columns], axis=1)
    return replace(table, frame=frame, named=table.named or names is not None)


def checked_codes(codes: Array) -> Array:
    """Return `codes`, of shape (rows, latents) or (rows, units, width), as floats that can be scored."""
    check_shape("codes", codes.shape)
    flat = to_codes(Table.of_array(codes.reshape(len(codes), -1)).frame)
    return flat.reshape(codes.shape) if codes.ndim == 3 else flat


def to_codes(frame: pd.DataFrame) -> Array:
    """Return the columns of `frame` as an array of floats that can be scored."""
    columns = []
    for name, column in frame.items():
        numbers = real_numbers(column)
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


def to_factors(
    frame: pd.DataFrame, kinds: Mapping[str, Kind], notes: list[str], *, drop_unlabelled: bool = False
) -> FactorColumns:
    """Number the factors, and take each as `kinds` says or else as its values suggest.

    Args:
        frame: A column per factor.
        kinds: How to take a factor, by name.
        notes: Receives what the user should know of the conversion.
        drop_unlabelled: Let a missing value pass as NaN, because its row will be dropped.
    """
    check_shape("factors", frame.shape, MAX_FACTORS)
    names = list(frame.columns)
    for name, kind in kinds.items():
        if name not in names:
            raise unknown("factor", name, names)
        if kind not in get_args(Kind):
            raise unknown("kind of factor", str(kind), get_args(Kind))
    factors = to_numbers(frame, notes, classes=list(kinds))
    values = np.column_stack([factor.values for factor in factors.values()]).astype(np.float64)
    labelled = ~np.isnan(values).any(axis=1)
    try:
        check_finite(values[labelled] if drop_unlabelled and labelled.any() else values, "factors", names)
    except InputError as error:
        cure = " To score only the rows that have every factor, add --drop-unlabelled (drop_unlabelled=True)."
        raise InputError(
            f"{error}{cure if 0 < labelled.mean() < 1 and not drop_unlabelled else ''}"
        ) from None
    taken = [
        _kind(name, factor._replace(values=factor.values[labelled]), kinds.get(name))
        for name, factor in factors.items()
    ]
    return FactorColumns(values, tuple(names), tuple(taken))


def _kind(name: str, factor: Factor, asked: Kind | None) -> Kind:
    if asked == "continuous" and factor.words:
        raise InputError(f"The factor '{name}' is not all numbers, so it cannot be continuous.")
    kind = asked or factor.kind or infer_kind(factor.values)
    classes, rows = len(np.unique(factor.values)), len(factor.values)
    if kind != "continuous" and (classes > MAX_CLASSES or classes == rows):
        raise InputError(
            f"The factor '{name}' has {classes:,} values in {rows:,} rows. Classes must repeat, and "
            f"the limit is {MAX_CLASSES:,}. Leave it out (--factor-columns), or take numbers as continuous."
        )
    return kind
