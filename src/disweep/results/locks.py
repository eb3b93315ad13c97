"""The lock that keeps two processes off one folder.

A marker file would outlive a killed job, and its run would stay locked for ever. So the locks are the
system's, which it frees when their process dies, and a file system without them is refused. There are two
kinds. Earlier releases take a `flock`, but on GPFS that holds on one node only, while a record lock holds on
all. So both are taken.
"""

import fcntl
import struct
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Self

from disweep.common.errors import InputError
from disweep.results import records


class BusyError(Exception):
    """Another process holds the lock."""


def _lock_records(file: BinaryIO, kind: int) -> bool:
    """Whether nobody else holds the record lock. True too where there are none, as on macOS."""
    # Unlike `lockf`'s, this lock belongs to the open file, so closing another handle does not drop it.
    if hasattr(fcntl, "F_OFD_SETLK"):
        try:
            # A `struct flock`: the kind, and then zeros, which mean the whole file.
            fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("h62x", kind))
        except OSError as error:
            return not isinstance(error, BlockingIOError | PermissionError)
    return True


def _lock(file: BinaryIO, *, shared: bool = False) -> bool:
    whole, record = (fcntl.LOCK_SH, fcntl.F_RDLCK) if shared else (fcntl.LOCK_EX, fcntl.F_WRLCK)
    try:
        fcntl.flock(file, whole | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    if _lock_records(file, record):
        return True
    # Where the two kinds are one, as on NFS, our own flock may be what stands in the way.
    fcntl.flock(file, fcntl.LOCK_UN)
    return _lock_records(file, record)


class FolderLock:
    """Locks `folder` on construction, or raises `BusyError` after `patience` seconds."""

    def __init__(self, folder: Path, patience: float) -> None:
        self._file = (folder / records.LOCK).open("ab")
        deadline = time.monotonic() + patience
        try:
            while not _lock(self._file):
                if time.monotonic() >= deadline:
                    self.release()
                    raise BusyError
                time.sleep(0.05)
        except OSError as error:
            self.release()
            raise InputError(
                f"Cannot lock {folder}: {error.strerror}. Choose a file system that has flock."
            ) from error

    def release(self) -> None:
        """Free the lock."""
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


def is_locked(folder: Path) -> bool:
    """Return whether a process holds the lock on `folder`. A colleague without the right to write can ask."""
    with suppress(OSError), (folder / records.LOCK).open("rb") as file:
        return not _lock(file, shared=True)
    return False
