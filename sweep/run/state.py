"""A run's run.json, which is what the run says about itself until it has a result."""

import platform
import time
import traceback
from contextlib import suppress
from typing import Any

from disweep.common.console import say, warn
from disweep.common.errors import InputError
from disweep.common.fence import Fence, ReplacedError
from disweep.common.files import fences, remove_partial_files, write_bytes, write_json
from disweep.results import records
from disweep.results.folder import RunFolder
from disweep.results.locks import FolderLock
from disweep.sweep.jobs import Job

_ATTEMPT = ".attempt"

# `disweep status` holds a lock for an instant to see whether it is free.
_LOCK_PATIENCE_SECONDS = 2


def cause_of(error: BaseException) -> str:
    """Put `error` in one line, by which `disweep status` groups failures."""
    message = str(error).strip().partition("\n")[0]
    if isinstance(error, OSError) and error.strerror:
        message = error.strerror
    return message if isinstance(error, InputError) else f"{type(error).__name__}: {message}".rstrip(": ")


class RunState:
    """The lock and the state of a `job` at work. The system frees the lock if this process dies."""

    def __init__(self, job: Job) -> None:
        self.job = job
        job.folder.mkdir(parents=True, exist_ok=True)
        self._lock = FolderLock(job.folder, _LOCK_PATIENCE_SECONDS)
        self._fence = fences[job.folder] = Fence(job.folder / _ATTEMPT)
        remove_partial_files(job.folder)
        self._content: dict[str, Any] = {
            "format": records.FORMAT,
            "config": job.config.stored(),
            "launch": job.launch,
            "command": job.command,
            "host": platform.node(),
            "step": RunFolder(job.folder).state().get("step", 0),
        }

    def check(self) -> None:
        """Raise `ReplacedError` if another attempt has taken the run over. Every write does so itself."""
        self._fence.check()

    def say(self, state: str, **details: Any) -> None:
        """Write the `state` and further `details` to run.json."""
        self._content |= {"state": state, "time": time.time(), **details}
        try:
            write_json(self.job.folder / records.STATE, self._content)
        except OSError as error:
            # Only `disweep status` reads this, and a full disk may have room again by the next checkpoint.
            warn(f"Cannot write {self.job.folder / records.STATE}: {error.strerror}.")

    def fail(self, error: BaseException) -> None:
        """Record the `error`, and let go of the run."""
        text = "".join(traceback.format_exception(error))
        with suppress(ReplacedError):
            try:
                write_bytes(self.job.folder / records.TRACEBACK, text.encode())
            except OSError:
                say(text)
            self.say("failed", cause=cause_of(error))
        self.release()

    def leave(self, state: str) -> None:
        """Let go of the unfinished run, and say in which `state`."""
        with suppress(ReplacedError):
            self.say(state)
        self.release()

    def finish(self) -> None:
        """Let go of the run, whose metrics.json now says all there is to say."""
        with suppress(OSError, ReplacedError):
            self.check()
            for name in (records.STATE, records.TRACEBACK):
                (self.job.folder / name).unlink(missing_ok=True)
        self.release()

    def release(self) -> None:
        """Let go of the run, and write nothing."""
        if fences.get(self.job.folder) is self._fence:
            del fences[self.job.folder]
        self._fence.leave()
        self._lock.release()
