"""Finding the codes and the factors in a user's files. Nothing is ever unpickled."""

import fnmatch
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from numpy.lib import format as npy

from disweep.arrays import ArrayFile, NumpyArray, PickleError, StoredArray, reading
from disweep.errors import InputError, unknown
from disweep.tables.reading import MAX_BYTES, read_table

_MOST_VALUES = 100_000_000


@dataclass(frozen=True)
class Source:
    """Where one of the two tables is."""

    path: Path
    key: str | None = None
    """The array, in an npz file."""
    columns: Sequence[str] = ()
    """Names or shell-style patterns; none means all."""


@dataclass
class Loaded:
    codes: pd.DataFrame
    factors: pd.DataFrame | None
    warnings: list[str] = field(default_factory=list)


def load(codes: Source, factors: Source, *, header: bool | None = None) -> Loaded:
    """Read both tables, which may be two files, two arrays of one npz, or columns of one table."""
    table, warnings = _read(codes, "codes", header), list[str]()
    together = factors.path == codes.path
    if (
        together
        and factors.key is None
        and not (_is_npz(codes.path) and "factors" in ArrayFile(codes.path).names)
    ):
        picked = _columns(table, factors.columns) if factors.columns else []
        rest = _columns(table, codes.columns) if codes.columns else list(table.columns)
        latents = [name for name in rest if name not in picked]
        return Loaded(table[latents], table[picked] if picked else None)

    factor_table = _read(factors, "factors", header)
    if _is_npz(factors.path) and "factor_names" in ArrayFile(factors.path).names:
        try:
            factor_table = _named(factor_table, factors.path)
        except PickleError:
            warnings.append("factor_names is a pickle, which is never loaded. Save it with .astype(str).")
    return Loaded(
        table[_columns(table, codes.columns)], factor_table[_columns(factor_table, factors.columns)], warnings
    )


def _read(source: Source, what: str, header: bool | None) -> pd.DataFrame:
    path = source.path
    if _is_npz(path):
        return _frame(NumpyArray(path, _array_name(source, what)))
    if source.key is not None:
        raise InputError(f"--{what}-key names an array in an npz file, and {path} is not one.")
    if _starts_with(path, npy.MAGIC_PREFIX) or path.suffix.lower() == ".npy":
        return _frame(NumpyArray(path))
    if path.suffix.lower() in (".pt", ".pth", ".pkl", ".pickle"):
        raise InputError(f"{path} is a pickle, which is never loaded. Save the {what} with numpy.savez.")
    return read_table(path, header=header)


def _array_name(source: Source, what: str) -> str:
    names = ArrayFile(source.path).names
    if (source.key or what) in names:
        return source.key or what
    if source.key is None and len(names) == 1 and names[0] not in ("codes", "factors"):
        return names[0]
    raise InputError(
        f"{source.path} has no array '{source.key or what}'. It has: {', '.join(names[:20]) or 'none'}. "
        f"Name one with --{what}-key."
    )


def _named(factors: pd.DataFrame, path: Path) -> pd.DataFrame:
    stored = NumpyArray(path, "factor_names").read().ravel().tolist()
    names = [name.decode(errors="replace") if isinstance(name, bytes) else str(name) for name in stored]
    if len(set(names)) != len(names) or len(names) != factors.shape[1]:
        raise InputError(
            f"{path} has {len(set(names))} different factor_names for {factors.shape[1]} factors. "
            "Give each factor its own."
        )
    return factors.set_axis(names, axis=1)


def _columns(table: pd.DataFrame, patterns: Sequence[str]) -> list[str]:
    names = list(table.columns)
    picked = [] if patterns else names
    for pattern in patterns:
        matches = [pattern] if pattern in names else [n for n in names if fnmatch.fnmatchcase(n, pattern)]
        if not matches:
            raise unknown("column", pattern, names)
        picked += matches
    return list(dict.fromkeys(picked))


def _starts_with(path: Path, signature: bytes) -> bool:
    # A pipe can be read only once, so it is left whole for the table reader.
    if not path.is_file():
        return False
    with reading(path, "readable"), path.open("rb") as file:
        return file.read(len(signature)) == signature


def _is_npz(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def _frame(array: StoredArray) -> pd.DataFrame:
    """An array past the limits is refused without being read."""
    if len(array.shape) not in (1, 2):
        raise array.refusal("not a row per example; save it with .reshape(rows, -1)")
    if (values := math.prod(array.shape)) > _MOST_VALUES or values * array.dtype.itemsize > MAX_BYTES:
        raise array.refusal(f"over the limit of {_MOST_VALUES:,} values or 4 GB; keep a subset of the rows")
    table = array.read()
    return pd.DataFrame(table.astype(table.dtype.newbyteorder("="), copy=False)).rename(columns=str)
