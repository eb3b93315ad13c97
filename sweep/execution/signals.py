"""Turning signals into a request to stop, which the work honours at its next safe point."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class Stopped(BaseException):
    """Raised at a safe point. It is no `Exception`, so that nothing takes it for a failure of the run."""


class StopRequest:
    """The signals that have asked this process to stop. It is true once there is one."""

    def __init__(self) -> None:
        self.signals: list[int] = []
        self._is_urgent = False

    def __bool__(self) -> bool:
        return bool(self.signals)

    def check(self) -> None:
        if self:
            raise Stopped

    @contextmanager
    def anywhere(self) -> Iterator[None]:
        """Within this, every point is safe: for long work that has nothing to checkpoint."""
        self._is_urgent = True
        try:
            self.check()
            yield
        finally:
            self._is_urgent = False

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in self.signals:
            raise KeyboardInterrupt
        self.signals.append(number)
        if self._is_urgent:
            self._is_urgent = False
            raise Stopped


@contextmanager
def stop_on(*numbers: int) -> Iterator[StopRequest]:
    """Note SIGINT, SIGTERM and these signals instead of dying. A second Ctrl-C ends the process at once."""
    request = StopRequest()
    in_main_thread = threading.current_thread() is threading.main_thread()
    wanted = (signal.SIGINT, signal.SIGTERM, *numbers) if in_main_thread else ()
    before = {number: signal.signal(number, request._receive) for number in wanted}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
