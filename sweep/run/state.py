"""A run's run.json, which is what the run says about itself until it has a result."""

import logging
import time
import traceback
from contextlib import suppress
from typing import Any

from disweep.common.errors import InputError
from disweep.common.files import remove_partial_files, write_bytes, write_json
from disweep.results import records
from disweep.results.locks import FolderLock
from disweep.sweep.jobs import Job

log = logging.getLogger(__name__)

# `disweep status` holds a lock for an instant to see whether it is free.
_LOCK_PATIENCE_SECONDS = 2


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
