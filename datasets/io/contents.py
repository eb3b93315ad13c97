"""What a format's reader hands to the cache, and the checks on factors that a user gave."""

import multiprocessing
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from disweep.common.errors import InputError
from disweep.datasets.io.pixels import Pixels


@dataclass(frozen=True)
class StoredFactors:
    values: NDArray[Any]
    """One row per image and one numeric column per factor."""
    names: tuple[str, ...]
    categorical: tuple[str, ...] = ()
    """The names of those whose values have no order."""

    @classmethod
    def grid(cls, sizes: Mapping[str, int], categorical: tuple[str, ...]) -> Self:
        """Every combination of values, the last factor changing fastest."""
        values = np.indices(tuple(sizes.values()), dtype=np.int64).reshape(len(sizes), -1).T
        return cls(values, tuple(sizes), categorical)


@dataclass(frozen=True)
class Contents:
    batches: Iterable[Pixels]
    """Read lazily, so that a conversion holds one batch at a time."""
    count: int
    shape: tuple[int, ...] | None
    """Height and width, if all images have the same."""
    channels: int
    factors: StoredFactors | None = None
    binary: bool = False
    """Whether there is one channel, with no values but 0 and 255."""


def warn(message: str) -> None:
    """Workers open the dataset again, and would repeat what the command has said."""
    if multiprocessing.parent_process() is None:
        print(f"Warning: {message}", file=sys.stderr)


def factors_from_columns(
    names: Sequence[str], columns: Sequence[NDArray[Any]], where: str, images: Sequence[str] = ()
) -> StoredFactors:
    """Numbers stay as they are. Words become categorical factors, numbered in alphabetical order."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{where} has two factors named '{repeated[0]}'. Rename one.")
    kept = _without_labels(dict(zip(names, columns, strict=True)), where, bool(images))
    values, categorical = [], []
    for name, column in kept.items():
        if column.dtype.kind not in "biufSU":
            raise InputError(f"{where}: factor '{name}' holds {column.dtype}. Save it as numbers or words.")
        numbers = _as_numbers(column)
        absent = np.char.str_len(np.char.strip(column)) == 0 if numbers is None else ~np.isfinite(numbers)
        if absent.any():
            first = images[absent.argmax()] if images else f"image {absent.argmax():,} (counting from 0)"
            raise InputError(
                f"{where}: factor '{name}' is missing or not finite for {absent.sum():,} of the images, "
                f"first for {first}. Fill it in, or drop the factor."
            )
        if numbers is None:
            words, numbers = np.unique(column, return_inverse=True)
            _warn_of_likely_typos(words.tolist(), f"{where}: factor '{name}'")
            categorical.append(name)
        values.append(numbers)
    return StoredFactors(np.column_stack(values), tuple(kept), tuple(categorical))


def _without_labels(
    columns: dict[str, NDArray[Any]], where: str, images_are_named: bool
) -> dict[str, NDArray[Any]]:
    """Columns such as `id` are no factors. Real numbers stay, unless their name gives them away."""
    varied = {
        name: cells
        for name, cells in columns.items()
        if cells.ndim == 1 and 2 * len(set(cells[:200].tolist())) > len(cells[:200])
    }
    if not varied or len(columns) == 1:
        return columns
    import pandas as pd  # few datasets get this far, and the others should not wait for it

    from disweep.tables.row_ids import NAMES_THE_ROWS, Table

    found = Table(pd.DataFrame({name: cells.tolist() for name, cells in varied.items()})).label_columns
    labels = [name for name in found if columns[name].dtype.kind != "f" or NAMES_THE_ROWS.fullmatch(name)]
    if not 0 < len(labels) < len(columns):
        return columns
    warn(
        f"In {where}, these columns only label the rows, and are no factors: {', '.join(labels)}. "
        + ("" if images_are_named else "Rows belong to the images by position. ")
        + "To keep whole numbers that all differ as a factor, store them as floats."
    )
    return {name: cells for name, cells in columns.items() if name not in labels}


def _as_numbers(column: NDArray[Any]) -> NDArray[Any] | None:
    if column.dtype.kind in "biu":
        return column.astype(np.int64)
    # One column of words in an array turns all the others into text.
    try:
        return column.astype(np.float64)
    except ValueError:
        return None


def _warn_of_likely_typos(words: list[str | bytes], where: str) -> None:
    """They are not merged, because 'A' and 'a' may well be two classes."""
    spellings: dict[str, str | bytes] = {}
    for word in words:
        plain = unicodedata.normalize("NFKC", str(word)).casefold().strip(" .")
        if (other := spellings.setdefault(plain, word)) != word:
            warn(f"{where} has {other!r} and {word!r}, which count as two values.")
            return
