"""Arrays in npz and HDF5 files, read a batch of rows at a time and never unpickled."""

import math
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from disweep.datasets.reading import BadFileError, reading

_BATCH_BYTES = 16 << 20
_LARGEST_BATCH_BYTES = 512 << 20


class StoredArray(ABC):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name

    def __str__(self) -> str:
        return f"'{self.name}' in {self.path}, {self.dtype} of shape {self.shape},"

    @abstractmethod
    def batches(self) -> Iterator[NDArray[Any]]: ...

    def read(self) -> NDArray[Any]:
        if not self.shape or 0 in self.shape:
            raise BadFileError(f"{self} has no rows.")
        return np.concatenate(list(self.batches()))

    def _rows_in(self, size: int) -> int:
        return max(1, size // max(1, math.prod(self.shape[1:]) * self.dtype.itemsize))


class _NpzArray(StoredArray):
    def __init__(self, path: Path, name: str) -> None:
        super().__init__(path, name)
        with reading(path, "an npz file"), zipfile.ZipFile(path) as file, file.open(f"{name}.npy") as member:
            self.shape, self._column_major, self.dtype = _read_header(member)
        if self.dtype.hasobject:
            raise BadFileError(
                f"'{name}' in {path} holds pickled objects, which are never loaded. "
                "Save it as an array of numbers or of strings, as with .astype(float) or .astype(str)."
            )

    def batches(self) -> Iterator[NDArray[Any]]:
        # A column-major array has no whole row before its end.
        step = self.shape[0] if self._column_major else self._rows_in(_BATCH_BYTES)
        with (
            reading(self.path, "an npz file"),
            zipfile.ZipFile(self.path) as file,
            file.open(f"{self.name}.npy") as member,
        ):
            _read_header(member)
            for start in range(0, self.shape[0], step):
                shape = (min(step, self.shape[0] - start), *self.shape[1:])
                flat = np.frombuffer(member.read(math.prod(shape) * self.dtype.itemsize), self.dtype)
                yield flat.reshape(shape, order="F" if self._column_major else "C")


class _Hdf5Array(StoredArray):
    def __init__(self, path: Path, name: str) -> None:
        super().__init__(path, name)
        with reading(path, "an HDF5 file"), _open_hdf5(path) as file:
            self.shape, self.dtype, self._chunk = file[name].shape, file[name].dtype, file[name].chunks

    def batches(self) -> Iterator[NDArray[Any]]:
        # A compressed chunk is unpacked whole for any row in it, and may span thousands of images.
        chunk_rows = self._chunk[0] if self._chunk else 1
        whole_chunks = math.ceil(self._rows_in(_BATCH_BYTES) / chunk_rows) * chunk_rows
        step = min(whole_chunks, self._rows_in(_LARGEST_BATCH_BYTES))
        with reading(self.path, "an HDF5 file"), _open_hdf5(self.path) as file:
            for start in range(0, self.shape[0], step):
                yield file[self.name][start : start + step]


class ArrayFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.names: list[str] = []
        self._is_hdf5 = path.suffix.lower() in (".h5", ".hdf5")
        if self._is_hdf5:
            with reading(path, "an HDF5 file"), _open_hdf5(path) as file:
                file.visit(self.names.append)
        else:
            with reading(path, "an npz file"), zipfile.ZipFile(path) as archive:
                self.names = [name.removesuffix(".npy") for name in archive.namelist()]

    def find(self, *names: str) -> StoredArray | None:
        """The first of `names` that the file has."""
        kind = _Hdf5Array if self._is_hdf5 else _NpzArray
        return next((kind(self.path, name) for name in names if name in self.names), None)

    def require(self, *names: str) -> StoredArray:
        if array := self.find(*names):
            return array
        wanted = " or ".join(f"'{name}'" for name in names)
        raise BadFileError(
            f"{self.path} has no array {wanted}. It has: {', '.join(self.names[:20]) or 'none'}."
        )


def _read_header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    first_version = npy.read_magic(member) == (1, 0)
    return (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(member)


def _open_hdf5(path: Path) -> Any:
    import h5py

    # Cluster file systems and read-only mounts often refuse HDF5's locks, which a reader does not need.
    return h5py.File(path, "r", locking=False)
