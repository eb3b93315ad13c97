"""A run's lock and its run.json, which is what it says about itself until it has a result.

A marker file would outlive a killed job, and its run would stay locked for ever. So the locks are the
system's, which it frees when their process dies, and a file system without them is refused. There are two
kinds. Earlier releases take a `flock`, but on GPFS that holds on one node only, while a record lock holds on
all. So both are taken.
"""

import fcntl
import logging
import struct
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, Self

from disweep import records
from disweep.errors import InputError
from disweep.files import remove_partial_files, write_bytes, write_json
from disweep.sweep.planning.plan import Job

log = logging.getLogger(__name__)

# `disweep status` holds a lock for an instant to see whether it is free.
_LOCK_PATIENCE_SECONDS = 2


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
    """Taken on construction, after waiting up to `patience` seconds."""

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
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


def is_locked(folder: Path) -> bool:
    """Needs no right to write, so a colleague can ask too. It holds the lock for an instant."""
    with suppress(OSError), (folder / records.LOCK).open("rb") as file:
        return not _lock(file, shared=True)
    return False


def cause_of(error: BaseException) -> str:
    """One line, by which `disweep status` groups failures."""
    message = str(error).strip().partition("\n")[0]
    if isinstance(error, OSError) and error.strerror:
        message = error.strerror
    return message if isinstance(error, InputError) else f"{type(error).__name__}: {message}".rstrip(": ")


class RunState:
    """Held while a process works on a run. The system frees the lock if that process dies."""

    def __init__(self, job: Job) -> None:
        self.job = job
        job.folder.mkdir(parents=True, exist_ok=True)
        self._lock = FolderLock(job.folder, _LOCK_PATIENCE_SECONDS)
        remove_partial_files(job.folder)
        self._content: dict[str, Any] = {
            "format": records.FORMAT,
            "config": job.config.stored(),
            "launch": job.launch,
            "command": job.command,
            "step": records.read_state(job.folder).get("step", 0),
        }

    def say(self, state: str, **details: Any) -> None:
        self._content |= {"state": state, "time": time.time(), **details}
        try:
            write_json(self.job.folder / records.STATE, self._content)
        except OSError as error:
            # Only `disweep status` reads this, and a full disk may have room again by the next checkpoint.
            log.warning("Cannot write %s: %s.", self.job.folder / records.STATE, error.strerror)

    def fail(self, error: BaseException) -> None:
        text = "".join(traceback.format_exception(error))
        try:
            write_bytes(self.job.folder / records.TRACEBACK, text.encode())
        except OSError:
            log.error("%s", text)
        self.say("failed", cause=cause_of(error))
        self.release()

    def finish(self) -> None:
        """metrics.json now says all there is to say."""
        with suppress(OSError):
            for name in (records.STATE, records.TRACEBACK):
                (self.job.folder / name).unlink(missing_ok=True)
        self.release()

    def release(self) -> None:
        self._lock.release()
