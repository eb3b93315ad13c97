"""The one channel to the user: progress, notes and warnings on standard error, and tables as text."""

import logging
import sys
from collections.abc import Iterable, Sequence
from functools import cache

from tqdm import tqdm

_log = logging.getLogger("disweep")


def say(text: str) -> None:
    """Print `text` as a line of progress on standard error, without tearing a progress bar."""
    tqdm.write(text, file=sys.stderr)


def note(text: str) -> None:
    """Tell the user in `text` what disweep chose, dropped or ignored on their behalf."""
    _log.warning("%s", text, extra={"kind": "note"})


def warn(text: str) -> None:
    """Tell the user in `text` what may make a result mislead, or what went wrong."""
    _log.warning("%s", text)


@cache
def warn_once(text: str) -> None:
    """Give the warning `text`, unless this command has given it before."""
    warn(text)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"{getattr(record, 'kind', 'warning')}: {record.getMessage()}")


def show_warnings() -> None:
    """Print notes and warnings with their prefixes. A command or a worker process calls this as it starts."""
    warn_once.cache_clear()
    if not any(isinstance(handler, _Handler) for handler in _log.handlers):
        _log.addHandler(_Handler(logging.WARNING))


def duration(seconds: float) -> str:
    """Format a time in seconds, minutes or hours.

    >>> duration(45), duration(600), duration(36_000)
    ('45 s', '10 min', '10.0 h')
    """
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def text_table(rows: Iterable[Sequence[object]], align: str = "l") -> str:
    """Align cells in columns. Cells are printed as they are, so format numbers first.

    Args:
        rows: The cells, with the header as the first row if there is one.
        align: An `l` or `r` for each column. The last letter also serves the columns after it.

    >>> print(text_table([["score", "mean"], ["mig", "0.250"]], "lr"))
    score   mean
    mig    0.250
    """
    from tabulate import tabulate

    cells = [[str(cell) for cell in row] for row in rows]
    columns = max(map(len, cells), default=0)
    sides = ["left" if side == "l" else "right" for side in align.ljust(columns, align[-1])[:columns]]
    return tabulate(cells, tablefmt="plain", colalign=sides, disable_numparse=True)
