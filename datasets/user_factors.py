"""Checking a user's factors, and numbering those given as words."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from disweep.datasets.contents import Factors
from disweep.errors import InputError


def factors_from_columns(names: Sequence[str], columns: Sequence[NDArray[Any]], where: str) -> Factors:
    """Numbers stay as they are. Words become categorical factors, numbered in alphabetical order."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{where} has two factors named '{repeated[0]}'. Rename one.")
    values, categorical = [], []
    for name, column in zip(names, columns, strict=True):
        if column.dtype.kind not in "biufSU":
            raise InputError(f"{where}: factor '{name}' holds {column.dtype}. Save it as numbers or words.")
        numbers = _as_numbers(column)
        absent = np.char.str_len(np.char.strip(column)) == 0 if numbers is None else ~np.isfinite(numbers)
        if absent.any():
            raise InputError(
                f"{where}: factor '{name}' is missing or not finite for {absent.sum():,} of the images, "
                f"first for image {absent.argmax():,} (counting from 0). Fill it in, or drop the factor."
            )
        if numbers is None:
            numbers = np.unique(column, return_inverse=True)[1]
            categorical.append(name)
        values.append(numbers)
    return Factors(np.column_stack(values), tuple(names), tuple(categorical))


def _as_numbers(column: NDArray[Any]) -> NDArray[Any] | None:
    if column.dtype.kind in "biu":
        return column.astype(np.int64)
    # One column of words in an array turns all the others into text.
    try:
        return column.astype(np.float64)
    except ValueError:
        return None
