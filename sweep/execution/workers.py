"""Worker processes that fail one at a time.

A `ProcessPoolExecutor` gives up all of its work when one worker is killed, so each worker has its own.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Generic, TypeVar

from disweep import factory
from disweep.common import console

Tag = TypeVar("Tag")


class WorkerKilledError(Exception):
    """A worker process died without raising an error of its own."""

    def __init__(self) -> None:
        super().__init__("its process was killed, perhaps for lack of memory")


def _start_worker(import_paths: list[str]) -> None:
    # Ctrl-C reaches the whole process group, and it is the parent that decides what happens then.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    factory.extend_import_paths(import_paths)
    console.show_warnings()
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


class Workers(Generic[Tag]):
    """Up to `count` processes that do one call each at a time. The death of one fails only its own call."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._idle: list[ProcessPoolExecutor] = []
        self._busy: dict[Future[Any], tuple[Tag, ProcessPoolExecutor]] = {}
        self._strangers = set(multiprocessing.active_children())

    @property
    def has_room(self) -> bool:
        return len(self._busy) < self._count

    @property
    def are_busy(self) -> bool:
        return bool(self._busy)

    def start(self, tag: Tag, function: Callable[..., Any], *arguments: Any) -> None:
        executor = self._idle.pop() if self._idle else self._new_executor()
        # A new process inherits this, so a Ctrl-C cannot break into its imports. Ours only comes later.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._busy[executor.submit(function, *arguments)] = tag, executor
        except BrokenProcessPool:
            self.start(tag, function, *arguments)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    @staticmethod
    def _new_executor() -> ProcessPoolExecutor:
        # A forked child would inherit a CUDA context and thread pools that it cannot use.
        spawn = multiprocessing.get_context("spawn")
        return ProcessPoolExecutor(1, spawn, _start_worker, (list(factory.import_paths),))

    def finished(self, timeout: float) -> Iterator[tuple[Tag, Any, BaseException | None]]:
        """The tag, value and error of each call that has ended, after waiting up to `timeout` for one."""
        for future in wait(self._busy, timeout, FIRST_COMPLETED).done:
            tag, executor = self._busy.pop(future)
            error = future.exception()
            if isinstance(error, BrokenProcessPool):
                error = WorkerKilledError()
            else:
                self._idle.append(executor)
            yield tag, None if error else future.result(), error

    def terminate(self) -> None:
        """Send SIGTERM, at which a worker that is training checkpoints and returns."""
        for child in set(multiprocessing.active_children()) - self._strangers:
            child.terminate()

    def close(self) -> None:
        if self._busy:
            self.terminate()
        for executor in [*self._idle, *(executor for _, executor in self._busy.values())]:
            executor.shutdown()
