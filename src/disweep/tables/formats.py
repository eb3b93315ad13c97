"""The tables and arrays in a file of codes or factors, whatever its format.

Each is read on demand, after its declared size has been checked. No object is ever unpickled.
"""

import importlib
import math
import pickle
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from disweep.common.errors import InputError
from disweep.tables.arrays import ArrayFile, NumpyArray, StoredArray, as_array, open_hdf5, open_zip, reading
from disweep.tables.reading import check_size, optional_library


class Member(NamedTuple):
    read: Callable[[], Any]
    """Gives an array or a DataFrame."""
    shape: Callable[[], tuple[int, ...]]
    """As the file declares it, which costs no reading."""


Members = dict[str, Member]
"""By name. A file's only array may have the name ""."""


def array_members(path: Path) -> Members | None:
    """None for a file that is to be read as a table."""
    suffix = path.suffix.lower()
    if suffix in (".pkl", ".pickle", ".joblib"):
        raise InputError(f"{path} is a pickle, which is never loaded. Save its arrays with numpy.savez.")
    kind, find = _FORMATS.get(suffix) or (_FORMATS[".npy"] if _is_npy(path) else ("", None))
    if find is None:
        return None
    with reading(path, kind):
        path.open("rb").close()  # some libraries report an absent file as a damaged one
        return {
            name: Member(partial(_read, path, kind, read), partial(_read, path, kind, shape))
            for name, (read, shape) in find(path).items()
        }


def _read(path: Path, kind: str, read: Callable[[], Any]) -> Any:
    with reading(path, kind):
        return read()


def _is_npy(path: Path) -> bool:
    # A pipe can be read only once, so it is left whole for the table reader.
    if not path.is_file():
        return False
    with reading(path, "readable"), path.open("rb") as file:
        return file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX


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

    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with open_zip(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    check_size(path, 0, size)
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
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
    from scipy.io import loadmat, matlab, whosmat

    def read(name: str) -> Any:
        check_size(path, math.prod(shapes[name]))
        return as_array(loadmat(path, variable_names=[name], squeeze_me=True)[name])

    if matlab.matfile_version(path)[0] < 2:
        shapes = {name: shape for name, shape, _ in whosmat(path)}
        return _members(shapes, read, shapes.__getitem__)
    # Version 7.3 is HDF5, with the axes in reverse.
    members = {name: member for name, member in _npz_or_hdf5(path).items() if not name.startswith("#")}
    if "factor_names" in members:  # they are references into MATLAB's own store, so they count as unread
        members["factor_names (of version 7.3)"] = members.pop("factor_names")
    return _members(
        members, lambda name: np.squeeze(members[name].read().T), lambda name: members[name].shape()[::-1]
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
