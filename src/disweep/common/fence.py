"""Keeping a process that has been replaced from writing.

A lock cannot do that where it holds on one node only: a node that hangs and comes back would write over the
work of its successor. So the latest process leaves a token in a file, and every write checks the token first.
"""

import secrets
from contextlib import suppress
from pathlib import Path


class ReplacedError(Exception):
    """Another process has taken over this work."""


class Fence:
    """Takes over whatever `path` guards from every process before this one. `host` is where this one runs.

    Attributes:
        predecessor: The host of an earlier process that never left, or an empty string.
    """

    def __init__(self, path: Path, host: str = "") -> None:
        self._path, self._token = path, f"{secrets.token_hex(8)} {host}"
        self.predecessor = self._read().partition(" ")[2]
        # A colleague's file may be one that we can remove but not write to.
        path.unlink(missing_ok=True)
        path.write_text(self._token)

    def _read(self) -> str:
        try:
            return self._path.read_text(errors="replace")
        except FileNotFoundError:
            return ""

    def check(self) -> None:
        """Raise `ReplacedError` if a later process has taken over."""
        if self._read() != self._token:
            raise ReplacedError("another process has taken it over")

    def leave(self) -> None:
        """Remove the token, unless it is a later process's by now."""
        with suppress(ReplacedError, OSError):
            self.check()
            self._path.unlink()
