"""Locks that the system frees when their process dies.

A marker file would outlive a killed job, and its run would stay locked for ever. So these are `flock`s, and a
file system without them is refused.
"""

import fcntl
import time
from pathlib import Path
from typing import Self

from disweep import records
from disweep.errors import InputError


class BusyError(Exception):
    """Another process holds the lock."""


class FolderLock:
    """Taken on construction, after waiting up to `patience` seconds."""

    def __init__(self, folder: Path, patience: float) -> None:
        self._file = (folder / records.LOCK).open("ab")
        deadline = time.monotonic() + patience
        while True:
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    self.release()
                    raise BusyError from None
                time.sleep(0.05)
            except OSError as error:
                self.release()
                raise InputError(
                    f"Cannot lock {folder}: {error.strerror}. Choose a file system that has flock."
                ) from error

    def release(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


def is_locked(folder: Path) -> bool:
    """Needs no right to write, so a colleague can ask too. It holds the lock for an instant."""
    try:
        with (folder / records.LOCK).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
