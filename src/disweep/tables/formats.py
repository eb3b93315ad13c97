"""The tables and arrays in a file of codes or factors, whatever its format.

Each is read on demand, after its declared size has been checked. No object is ever unpickled.
"""

import importlib
import math
import pickle
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from disweep.common.errors import InputError
from disweep.tables.arrays import (
    HDF5_MAGIC,
    ArrayFile,
    NumpyArray,
    StoredArray,
    UnreadableArrayError,
    as_array,
    first_bytes,
    open_hdf5,
    open_zip,
    reading,
)
from disweep.tables.reading import check_size, optional_library

_ZARR_MARKS = {".zgroup", ".zarray", "zarr.json"}
_MATLAB_NUMBERS = {"double", "single", "logical", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64))}


class Member(NamedTuple):
    """One array or table in a file."""

    read: Callable[[], Any]
    """Gives an array or a DataFrame."""
    shape: Callable[[], tuple[int, ...]]
    """As the file declares it, which costs no reading."""


Members = dict[str, Member]
"""By name. A file's only array may have the name ""."""


def array_members(path: Path) -> Members | None:
    """List the arrays in the file `path`. Returns None for a file that is to be read as a table."""
    kind, find = _FORMATS.get(_format_of(path), ("", None))
    if find is None:
        return None
    with reading(path, kind):
        path.open("rb").close()  # some libraries report an absent file as a damaged one
        return {
            name: Member(partial(_read, path, kind, read), partial(_read, path, kind, shape))
            for name, (read, shape) in find(path).items()
        }


def _format_of(path: Path) -> str:
    """The usual ending of the file's format. Its content counts first, since endings are often made up."""
    suffix, start = path.suffix.lower(), first_bytes(path)
    parts = [part.name for part in path.iterdir()] if path.is_dir() else []
    if start.startswith(b"PK") and zipfile.is_zipfile(path):
        with reading(path, "a zip archive"), zipfile.ZipFile(path) as archive:
            parts = [name.rpartition("/")[2] for name in archive.namelist()]
    if _ZARR_MARKS.intersection(parts):
        raise InputError(
            f"{path} is a Zarr store, which is not read. For AnnData, convert it with "
            "anndata.read_zarr(...).write_h5ad('cells.h5ad'); save other arrays with numpy.savez."
        )
    if {"format.npy", "shape.npy", "data.npy"} <= set(parts):
        raise InputError(f"{path} holds a sparse matrix. Save its .toarray() with numpy.save.")
    if start.startswith(npy.MAGIC_PREFIX):
        return ".npy"
    if start.startswith(b"MATLAB"):
        return ".mat"
    if start.startswith(HDF5_MAGIC) and suffix != ".h5ad":
        return ".h5"
    if parts and start and all(part.endswith(".npy") for part in parts):
        return ".npz"
    if "data.pkl" in parts and start:
        return ".pt"
    if suffix in (".pkl", ".pickle", ".joblib"):
        raise InputError(f"{path} is a pickle, which is never loaded. Save its arrays with numpy.savez.")
    return suffix


def _read(path: Path, kind: str, read: Callable[[], Any]) -> Any:
    with reading(path, kind):
        return read()


def _stored(array: StoredArray) -> Any:
    check_size(array.path, math.prod(array.shape) * max(1, len(array.dtype.names or ())), array.size)
    return array.read()


def _members(names: Iterable[str], read: Callable[[str], Any], shape: Callable[[str], Any]) -> Members:
    return {name: Member(partial(read, name), partial(shape, name)) for name in names}


def _npy(path: Path) -> Members:
    return _members([""], lambda _: _stored(NumpyArray(path)), lambda _: NumpyArray(path).shape)


def _npz_or_hdf5(path: Path) -> Members:
    file = ArrayFile(path)
    return _members(
        file.names, lambda name: _stored(file.require(name)), lambda name: file.require(name).shape
    )


def _safetensors(path: Path) -> Members:
    from safetensors import safe_open

    file = safe_open(path, "pt")  # NumPy has no bfloat16

    def shape(name: str) -> tuple[int, ...]:
        return tuple(file.get_slice(name).get_shape())

    def read(name: str) -> Any:
        check_size(path, math.prod(shape(name)))
        return as_array(file.get_tensor(name))

    return _members(file.keys(), read, shape)


def _torch(path: Path) -> Members:
    import torch

    # In earlier versions a file can run code in spite of `weights_only` (CVE-2026-24747).
    if torch.__version__ < "2.10":
        raise InputError(
            f"PyTorch {torch.__version__} cannot load {path} safely. Upgrade to 2.10 or later, or save the "
            "tensors with numpy.savez or safetensors."
        )
    size, start, is_zip = path.stat().st_size, first_bytes(path), zipfile.is_zipfile(path)
    if is_zip:
        with open_zip(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            for name in (name for name in archive.namelist() if name.endswith("/data.pkl")):
                start = archive.open(name).read(2)
    check_size(path, 0, size)
    if start[:2] in (b"\x80\x04", b"\x80\x05"):
        raise InputError(
            f"{path} was saved with pickle protocol {start[1]}, which cannot be loaded safely. Save it with "
            "torch.save and no pickle_protocol, or with numpy.savez."
        )
    try:
        with warnings.catch_warnings(action="ignore"):  # of protocol 3, which loads
            saved = torch.load(path, map_location="cpu", weights_only=True, mmap=is_zip)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is damaged or holds more than tensors, and a pickle is never loaded. Save a tensor or a "
            "dict of tensors; torch.from_numpy converts an array."
        ) from error

    leaves = dict(_leaves(saved, ""))

    def shape(name: str) -> tuple[int, ...]:
        value = leaves[name]
        return (len(value),) if isinstance(value, list | tuple) else tuple(getattr(value, "shape", ()))

    def read(name: str) -> Any:
        check_size(path, math.prod(shape(name)))
        return as_array(leaves[name])

    return _members(leaves, read, shape)


def _leaves(saved: Any, name: str) -> Iterator[tuple[str, Any]]:
    """What nested dicts and sequences of tensors hold, under names such as `test/codes` and `0`."""
    if isinstance(saved, list | tuple) and saved and getattr(saved[0], "ndim", 0) > 0:
        saved = dict(enumerate(saved))
    if isinstance(saved, Mapping):
        for key, value in saved.items():
            yield from _leaves(value, f"{name}/{key}" if name else str(key))
    else:
        yield name, saved


def _matlab(path: Path) -> Members:
    """Numbers and text. The fields of a struct are listed under names such as `results/codes`."""
    from scipy.io import loadmat, matlab, whosmat

    if matlab.matfile_version(path)[0] >= 2:
        return _matlab_hdf5(path)

    def load(name: str) -> Any:
        check_size(path, math.prod(shapes[name]))
        return loadmat(path, variable_names=[name], simplify_cells=True)[name]

    def read(name: str) -> Any:
        array = as_array(fields[name] if name in fields else load(name))
        is_plain = array.dtype != object or all(np.isscalar(cell) for cell in array.flat)
        if array.dtype.names or not is_plain:
            raise _matlab_object(path, name)
        return array

    try:
        variables = whosmat(path)
    except TypeError as error:
        if "NoneType" not in str(error):  # SciPy finds no shape in a table, a string array or a categorical
            raise
        raise _matlab_object(path, None) from None
    shapes = {name: shape for name, shape, _ in variables}
    fields: dict[str, Any] = {}
    for name in (name for name, _, kind in variables if kind == "struct"):
        fields |= dict(_leaves(load(name), name))
        del shapes[name]
    shapes |= {name: np.shape(value) for name, value in fields.items()}
    shapes.pop("__function_workspace__", None)
    return _members(shapes, read, shapes.__getitem__)


def _matlab_hdf5(path: Path) -> Members:
    """Version 7.3 is HDF5, with the axes in reverse and text as numbers."""

    def kind_of(item: Any) -> str:
        return bytes(np.bytes_(item.attrs.get("MATLAB_class", b"double"))).decode()

    def names_in(group: Any) -> Iterator[str]:
        for name, item in group.items():
            if not name.startswith("#"):
                is_struct = hasattr(item, "keys") and "MATLAB_sparse" not in item.attrs
                yield from names_in(item) if is_struct else [item.name.removeprefix("/")]

    def decoded(item: Any, name: str) -> Any:
        kind = kind_of(item)
        if not hasattr(item, "shape") or kind not in (*_MATLAB_NUMBERS, "char", "cell") or item.dtype.names:
            raise _matlab_object(path, name)
        check_size(path, item.size)
        if "MATLAB_empty" in item.attrs:
            return np.array("" if kind == "char" else np.nan)
        array = item[()].T
        if kind == "char":
            array = np.array([row.astype("<u2").tobytes().decode("utf-16-le").strip() for row in array])
        elif array.dtype == object:
            cells = [decoded(item.file[reference], name) for reference in array.flat]
            if any(cell.ndim for cell in cells):
                raise _matlab_object(path, name)
            array = np.array([cell.item() for cell in cells], object).reshape(array.shape)
        return np.squeeze(array)

    def read(name: str) -> Any:
        with open_hdf5(path) as file:
            return decoded(file[name], name)

    def shape(name: str) -> tuple[int, ...]:
        with open_hdf5(path) as file:
            item = file[name]
            if "MATLAB_object_decode" in item.attrs:  # it has the shape of a pointer
                raise _matlab_object(path, name)
            return tuple(getattr(item, "shape", ())[::-1][: 1 if kind_of(item) == "char" else None])

    with open_hdf5(path) as file:
        return _members(list(names_in(file)), read, shape)


def _matlab_object(path: Path, name: str | None) -> UnreadableArrayError:
    return UnreadableArrayError(
        path,
        f"has {repr(name) if name else 'a variable'} as a MATLAB object, such as a table, a string "
        "array or a nested cell. Save plain matrices, and words as cellstr(...).",
    )


def _anndata(path: Path) -> Members:
    """`anndata.read_h5ad` would also load the layers, which are far larger than what is wanted."""
    optional_library("anndata", "anndata", path)
    read_element = importlib.import_module("anndata.io").read_elem

    def shape(name: str) -> tuple[int, ...]:
        with open_hdf5(path) as file:
            element, sizes = file[places[name]], []
            if name == "obs_names" and "values" in getattr(element, "keys", tuple)():  # nullable strings
                element = element["values"]
            if hasattr(element, "visititems"):  # a table or a sparse matrix
                element.visititems(lambda _, part: sizes.append(getattr(part, "size", 0)))
            return tuple(map(int, getattr(element, "shape", element.attrs.get("shape", [sum(sizes)]))))

    def read(name: str) -> Any:
        check_size(path, math.prod(shape(name)))
        with open_hdf5(path) as file:
            value = read_element(file[places[name]])
        return value if hasattr(value, "columns") else as_array(value)

    with open_hdf5(path) as file:
        if "_index" not in getattr(file.get("obs"), "attrs", ()):
            raise InputError(
                f"{path} was written before anndata 0.7, or is not AnnData. Convert an old file with "
                "anndata.read_h5ad(...).write_h5ad('new.h5ad')."
            )
        places = {name: f"obsm/{name}" for name in file.get("obsm", ())}
        places |= {name: name for name in ("X", "obs") if name in file}
        places["obs_names"] = f"obs/{file['obs'].attrs['_index']}"
    return _members(places, read, shape)


_FORMATS: dict[str, tuple[str, Callable[[Path], Members] | None]] = {
    ".npy": ("a NumPy file", _npy),
    ".npz": ("an npz file", _npz_or_hdf5),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), ("an HDF5 file", _npz_or_hdf5)),
    **dict.fromkeys((".pt", ".pth"), ("a PyTorch file", _torch)),
    ".safetensors": ("a safetensors file", _safetensors),
    ".mat": ("a MATLAB file", _matlab),
    ".h5ad": ("an AnnData file", _anndata),
}
