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

IMAGE_KEYS = ("imgs", "images")
FACTOR_KEYS = ("latents_classes", "factors", "latents_values", "latents/classes", "latents/values")
"""The names of an array of factors, in order of preference. All but one are those of dSprites' files."""
HDF5_MAGIC = b"\x89HDF"
_BATCH_BYTES = 16 << 20
_LARGEST_BATCH_BYTES = 512 << 20
_LARGEST_WHOLE_BYTES = 4 * 10**9


class BadFileError(InputError):
    """A file that cannot be used. The message is its `path`, followed by the `problem`."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return f"{self.path} {self.problem}"


class UnreadableArrayError(BadFileError):
    """An array of objects, such as a pickle or a MATLAB table. The file's other arrays can be read."""


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn a parser's errors into a message that `path` is damaged or not `kind`, such as "an npz file".

    Parsers raise nearly any type on bad bytes, so all are caught.
    """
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
    """Add `cure`, which the parser does not know, to a bad file's message."""
    try:
        yield
    except BadFileError as error:
        raise BadFileError(error.path, f"{error.problem}\n{cure}") from error


def refuse_placeholder(path: Path) -> None:
    """Raise if `path` is what a failed download leaves: nothing, a web page or a Git LFS pointer."""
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
    """The array `name` in the file `path`, of which only the shape and the type have been read."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name

    @property
    def size(self) -> int:
        """The number of bytes."""
        return math.prod(self.shape) * self.dtype.itemsize

    @abstractmethod
    def batches(self) -> Iterator[NDArray[Any]]:
        """Yield the rows, some 16 MB at a time."""

    def read(self) -> NDArray[Any]:
        """Return the whole array."""
        if not self.shape or self.shape[0] <= 0:
            raise self.refusal("with no rows")
        return np.concatenate(list(self.batches()))

    def refusal(self, reason: str) -> BadFileError:
        """Return an error that gives the array's type and shape, and then `reason`."""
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
    """The array `name` of the npz file `path` or, without a name, an npy file."""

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
            raise UnreadableArrayError(path, self.refusal(cure).problem)

    def read(self) -> NDArray[Any]:
        """Return the whole array."""
        with self._opened() as file:
            return npy.read_array(file, allow_pickle=False)

    def batches(self) -> Iterator[NDArray[Any]]:
        """Yield the rows, some 16 MB at a time."""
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
        if self.dtype.hasobject:
            if "vlen" not in (self.dtype.metadata or {}) or self.dtype.metadata["vlen"] not in (str, bytes):
                cure = "not plain numbers or words; save it as one of those"
                raise UnreadableArrayError(path, self.refusal(cure).problem)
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
    """The npz or HDF5 file `path`, whose arrays are listed in `names`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.names: list[str] = []
        start = first_bytes(path)
        if start.startswith(b"MATLAB"):
            cure = "Save its arrays with numpy.savez, with a row per example."
            raise BadFileError(path, f"is a MATLAB file, not an npz or HDF5 file. {cure}")
        has_ending = path.suffix.lower() in (".h5", ".hdf5", ".hdf")
        self._is_hdf5 = start.startswith(HDF5_MAGIC) or (has_ending and not start.startswith(b"PK"))
        if self._is_hdf5:
            with reading(path, "an HDF5 file"), open_hdf5(path) as file:
                file.visititems(
                    lambda name, item: (
                        self.names.append(name) if getattr(item, "shape", None) is not None else None
                    )
                )
        else:
            with reading(path, "an npz file"), open_zip(path) as archive:
                self.names = [name.removesuffix(".npy") for name in archive.namelist()]

    def find(self, *names: str) -> StoredArray | None:
        """Return the first of `names` that the file has."""
        kind = _Hdf5Array if self._is_hdf5 else NumpyArray
        return next((kind(self.path, name) for name in names if name in self.names), None)

    def require(self, *names: str, cure: str = "") -> StoredArray:
        """Return the first of `names` that the file has, or raise an error that ends with `cure`."""
        if array := self.find(*names):
            return array
        wanted = " or ".join(f"'{name}'" for name in names)
        present = ", ".join(self.names[:20]) or "none"
        raise BadFileError(self.path, f"has no array {wanted}. It has: {present}. {cure}".rstrip())


def first_bytes(path: Path) -> bytes:
    """Return the start of the file `path`, which tells its format."""
    # A pipe can be read only once, so it is left whole for the table reader.
    if not path.is_file():
        return b""
    with reading(path, "readable"), path.open("rb") as file:
        return file.read(8)


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open the archive `path`, unless it was saved to repeatedly, when Python would read the last part."""
    with zipfile.ZipFile(path) as archive:
        members, names = archive.infolist(), archive.namelist()
        if len(set(names)) < len(names) or min((member.header_offset for member in members), default=0):
            raise _saved_repeatedly(path)
        yield archive


def _saved_repeatedly(path: Path) -> BadFileError:
    cure = "Join the parts, for instance with numpy.concatenate, and save once."
    return BadFileError(path, f"was saved to more than once, and only one part would be read. {cure}")


def open_hdf5(path: Path) -> Any:
    """Open the HDF5 file `path` for reading."""
    import h5py

    # Cluster file systems and read-only mounts often refuse HDF5's locks, which a reader does not need.
    return h5py.File(path, "r", locking=False)


def as_array(values: Any) -> NDArray[Any]:
    """Convert `values`, which may be a tensor, a sparse matrix or a list. What a mask hides becomes NaN."""
    if hasattr(values, "detach"):
        # A torch tensor, perhaps on a GPU, with a gradient, or of a half precision that numpy lacks.
        values = values.detach().cpu().to_dense()
        values = values.float() if values.is_floating_point() and values.element_size() < 4 else values
    elif isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        values = [as_array(row) for row in values]
    elif hasattr(values, "toarray"):
        values = values.toarray()
    elif np.ma.is_masked(values):
        values = values.astype(float if values.dtype.kind in "biuf" else object).filled(np.nan)
    return np.asarray(values)
