"""Finding the codes and the factors in a user's files. Nothing is ever unpickled."""

import fnmatch
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
import pandas as pd
from numpy.lib import format as npy

from disweep.errors import InputError, unknown
from disweep.metrics.core.columns import Array
from disweep.metrics.user.inputs import as_frame
from disweep.metrics.user.limits import MAX_FACTORS, MAX_LATENTS, check_shape
from disweep.tables import read_table

# An array may hold codes and factors side by side, or more columns than will be picked from it.
_MOST_COLUMNS = 10 * (MAX_LATENTS + MAX_FACTORS)
_MOST_BYTES = 4 * 10**9


class _PickledError(InputError):
    pass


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
    if together and factors.key is None and not (_is_npz(codes.path) and "factors" in _arrays(codes.path)):
        picked = _columns(table, factors.columns) if factors.columns else []
        rest = _columns(table, codes.columns) if codes.columns else list(table.columns)
        latents = [name for name in rest if name not in picked]
        return Loaded(table[latents], table[picked] if picked else None)

    factor_table = _read(factors, "factors", header)
    if _is_npz(factors.path) and "factor_names" in _arrays(factors.path):
        try:
            factor_table = _named(factor_table, factors.path)
        except _PickledError:
            warnings.append("factor_names is a pickle, which is never loaded. Save it with .astype(str).")
    return Loaded(
        table[_columns(table, codes.columns)], factor_table[_columns(factor_table, factors.columns)], warnings
    )


def _read(source: Source, what: str, header: bool | None) -> pd.DataFrame:
    path = source.path
    if _is_npz(path):
        return as_frame(_npz_array(path, _array_name(source, what), what), what, _MOST_COLUMNS)
    if source.key is not None:
        raise InputError(f"--{what}-key names an array in an npz file, and {path} is not one.")
    if _starts_with(path, npy.MAGIC_PREFIX) or path.suffix.lower() == ".npy":
        with _parsing(path), path.open("rb") as file:
            return as_frame(_array(file, str(path), what), what, _MOST_COLUMNS)
    if path.suffix.lower() in (".pt", ".pth", ".pkl", ".pickle"):
        raise InputError(f"{path} is a pickle, which is never loaded. Save the {what} with numpy.savez.")
    return read_table(path, header=header)


def _array_name(source: Source, what: str) -> str:
    names = _arrays(source.path)
    if (source.key or what) in names:
        return source.key or what
    if source.key is None and len(names) == 1 and names[0] not in ("codes", "factors"):
        return names[0]
    raise InputError(
        f"{source.path} has no array '{source.key or what}'. It has: {', '.join(names[:20]) or 'none'}. "
        f"Name one with --{what}-key."
    )


def _named(factors: pd.DataFrame, path: Path) -> pd.DataFrame:
    stored = _npz_array(path, "factor_names", None).ravel().tolist()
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
    with _parsing(path), path.open("rb") as file:
        return file.read(len(signature)) == signature


def _is_npz(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def _arrays(path: Path) -> list[str]:
    with _parsing(path), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def _npz_array(path: Path, name: str, table_of: str | None) -> Array:
    with _parsing(path), zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as member:
        return _array(member, f"'{name}' in {path}", table_of)


def _array(file: IO[bytes], where: str, table_of: str | None) -> Array:
    """The header is checked first, so that an array past the limits is refused without being read."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise _PickledError(
            f"{where} is a pickle, which is never loaded. Save it with .astype(float) or (str)."
        )
    if table_of is not None:
        check_shape(table_of, shape, _MOST_COLUMNS if shape[1:] <= (_MOST_COLUMNS,) else MAX_LATENTS)
    if np.prod(shape, dtype=np.float64) * dtype.itemsize > _MOST_BYTES:
        raise InputError(f"{where} is over the limit of {_MOST_BYTES / 1e9:g} GB. Keep a subset of the rows.")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, EOFError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        raise InputError(f"{path} is cut off, damaged or not a NumPy file. Save or copy it again.") from error
