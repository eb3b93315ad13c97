"""Telling the user things, on standard error, without tearing a progress bar."""

import logging
import sys
from functools import cache

from tqdm import tqdm


def say(text: str) -> None:
    tqdm.write(text, file=sys.stderr)


@cache
def warn_once(text: str) -> None:
    logging.getLogger(__name__).warning("%s", text)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"warning: {record.getMessage()}")


def show_warnings() -> None:
    logger = logging.getLogger("disweep")
    if not any(isinstance(handler, _Warnings) for handler in logger.handlers):
        logger.addHandler(_Warnings(logging.WARNING))
