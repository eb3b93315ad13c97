"""Arrays in users' and publishers' files, read a batch of rows at a time and never unpickled.

Whatever a damaged file makes a parser raise becomes a message that names the file.
"""

import io
import math
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from disweep.common.errors import InputError

FACTOR_KEYS = ("latents_classes", "factors", "latents_values", "latents/classes", "latents/values")
"""The names of an array of factors, in order of preference. All but one are those of dSprites' files."""
_BATCH_BYTES = 16 << 20
_LARGEST_BATCH_BYTES = 512 << 20
_LARGEST_WHOLE_BYTES = 4 * 10**9


class BadFileError(InputError):
    """A source file that cannot be used, and that another download may mend."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return f"{self.path} {self.problem}"


class PickleError(BadFileError):
    """An array of Python objects, which only unpickling could read."""


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Wrap calls into a parser. They raise nearly any type on bad bytes, so all are caught."""
    try:
        yield
    except InputError:
        raise
    except (PermissionError, FileNotFoundError, IsADirectoryError) as error:
        raise InputError(
            f"Cannot read {error.filename or path}: {error.strerror}. Check the path."
        ) from error
    except MemoryError as error:
        raise InputError(f"There is not enough memory to read {path}. Keep a subset of it.") from error
    except Exception as error:
        refuse_placeholder(path)
        detail = " ".join(str(error).split())[:120] or type(error).__name__
        raise BadFileError(
            path, f"is cut off, damaged or not {kind} ({detail}). Save or copy it again."
        ) from error


@contextmanager
def advising(cure: str) -> Iterator[None]:
    """Add to a bad file's message the cure, which its parser does not know."""
    try:
        yield
    except BadFileError as error:
        raise BadFileError(error.path, f"{error.problem}\n{cure}") from error


def refuse_placeholder(path: Path) -> None:
    """Name the things that a failed download leaves in a file's place."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        start = file.read(512)
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not start:
        raise BadFileError(path, "is empty.")
    if text.startswith((b"<!doctype", b"<html", b"<head", b"<body", b"<!--", b"<?xml")):
        raise BadFileError(path, "is an HTML page, not the data.")
    if text.startswith(b"version https://git-lfs"):
        raise BadFileError(path, "is a Git LFS pointer, not the data.")


class StoredArray(ABC):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @abstractmethod
    def batches(self) -> Iterator[NDArray[Any]]: ...

    def read(self) -> NDArray[Any]:
        if not self.shape or self.shape[0] <= 0:
            raise self.refusal("with no rows")
        return np.concatenate(list(self.batches()))

    def refusal(self, reason: str) -> BadFileError:
        what = f"has '{self.name}' as" if self.name else "holds"
        return BadFileError(self.path, f"{what} {self.dtype} of shape {self.shape}, {reason}.")

    def _batches_from(self, file: IO[bytes] | io.BufferedIOBase) -> Iterator[NDArray[Any]]:
        """Rows that follow each other in a stream."""
        step = self._rows_in(_BATCH_BYTES)
        for start in range(0, self.shape[0], step):
            shape = (min(step, self.shape[0] - start), *self.shape[1:])
            size = math.prod(shape) * self.dtype.itemsize
            if len(content := file.read(size)) < size:
                raise BadFileError(self.path, f"is cut off: '{self.name}' ends before its last row.")
            yield np.frombuffer(content, self.dtype).reshape(shape)

    def _rows_in(self, size: int) -> int:
        if (row := math.prod(self.shape[1:]) * self.dtype.itemsize) > _LARGEST_BATCH_BYTES:
            raise self.refusal("with rows over the limit of 512 MB each")
        return max(1, size // max(1, row))


class NumpyArray(StoredArray):
    """An array of an npz file or, without a name, an npy file."""

    def __init__(self, path: Path, name: str = "") -> None:
        super().__init__(path, name)
        with self._opened() as file:
            first_version = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
            self.shape, self._column_major, self.dtype = read_header(file)
            self._start = file.tell()
            if any(length < 0 for length in self.shape):
                raise ValueError("a negative length")
        if not (name or self.dtype.hasobject) and path.stat().st_size > self._start + self.size:
            raise _saved_repeatedly(path)
        if self.dtype.hasobject:
            cure = "a pickle, which is never loaded; convert it with .astype(float) or .astype(str)"
            raise PickleError(path, self.refusal(cure).problem)

    def read(self) -> NDArray[Any]:
        with self._opened() as file:
            return npy.read_array(file, allow_pickle=False)

    def batches(self) -> Iterator[NDArray[Any]]:
        if self._column_major:  # no row is whole before the end
            if self.size > _LARGEST_WHOLE_BYTES:
                raise self.refusal(
                    "in Fortran order and over the limit of 4 GB; save numpy.ascontiguousarray of it"
                )
            whole, step = self.read(), self._rows_in(_BATCH_BYTES)
            yield from (whole[start : start + step] for start in range(0, len(whole), step))
        else:
            with self._opened() as file:
                file.read(self._start)
                yield from self._batches_from(file)

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with reading(self.path, "an npz file" if self.name else "a NumPy file"), ExitStack() as stack:
            if self.name:
                yield stack.enter_context(zipfile.ZipFile(self.path)).open(f"{self.name}.npy")
            else:
                yield stack.enter_context(self.path.open("rb"))


class _Hdf5Array(StoredArray):
    def __init__(self, path: Path, name: str) -> None:
        super().__init__(path, name)
        with reading(path, "an HDF5 file"), open_hdf5(path) as file:
            self.shape, self.dtype, self._chunk = file[name].shape, file[name].dtype, file[name].chunks
        if self.dtype.hasobject:  # strings of varying length
            self.dtype = np.dtype(bytes)

    def batches(self) -> Iterator[NDArray[Any]]:
        # A compressed chunk is unpacked whole for any row in it, and may span thousands of images.
        chunk_rows = self._chunk[0] if self._chunk else 1
        whole_chunks = math.ceil(self._rows_in(_BATCH_BYTES) / chunk_rows) * chunk_rows
        step = min(whole_chunks, self._rows_in(_LARGEST_BATCH_BYTES))
        with reading(self.path, "an HDF5 file"), open_hdf5(self.path) as file:
            for start in range(0, self.shape[0], step):
                yield np.asarray(file[self.name][start : start + step], self.dtype)


class ArrayFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.names: list[str] = []
        self._is_hdf5 = path.suffix.lower() in (".h5", ".hdf5", ".hdf", ".mat")
        if self._is_hdf5:
            with reading(path, "an HDF5 file"), open_hdf5(path) as file:
                file.visititems(
                    lambda name, item: self.names.append(name) if hasattr(item, "shape") else None
                )
        else:
            with reading(path, "an npz file"), open_zip(path) as archive:
                self.names = [name.removesuffix(".npy") for name in archive.namelist()]

    def find(self, *names: str) -> StoredArray | None:
        """The first of `names` that the file has."""
        kind = _Hdf5Array if self._is_hdf5 else NumpyArray
        return next((kind(self.path, name) for name in names if name in self.names), None)

    def require(self, *names: str) -> StoredArray:
        if array := self.find(*names):
            return array
        wanted = " or ".join(f"'{name}'" for name in names)
        present = ", ".join(self.names[:20]) or "none"
        raise BadFileError(self.path, f"has no array {wanted}. It has: {present}.")


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    """Python would read only the last of several archives in one file, or of several members of one name."""
    with zipfile.ZipFile(path) as archive:
        members, names = archive.infolist(), archive.namelist()
        if len(set(names)) < len(names) or min((member.header_offset for member in members), default=0):
            raise _saved_repeatedly(path)
        yield archive


def _saved_repeatedly(path: Path) -> BadFileError:
    cure = "Join the parts, for instance with numpy.concatenate, and save once."
    return BadFileError(path, f"was saved to more than once, and only one part would be read. {cure}")


def open_hdf5(path: Path) -> Any:
    import h5py

    # Cluster file systems and read-only mounts often refuse HDF5's locks, which a reader does not need.
    return h5py.File(path, "r", locking=False)


def as_array(values: Any) -> NDArray[Any]:
    """An array from a tensor, a sparse matrix or a list. What a mask hides becomes NaN."""
    if hasattr(values, "detach"):
        # A torch tensor, perhaps on a GPU, with a gradient, or of a half precision that numpy lacks.
        values = values.detach().cpu().to_dense()
        values = values.float() if values.is_floating_point() and values.element_size() < 4 else values
    elif hasattr(values, "toarray"):
        values = values.toarray()
    elif np.ma.is_masked(values):
        values = values.astype(float if values.dtype.kind in "biuf" else object).filled(np.nan)
    return np.asarray(values)
