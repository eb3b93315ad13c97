"""Turning whatever a damaged file makes a parser raise into a message that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from disweep.errors import InputError


class BadFileError(InputError):
    """A source file that cannot be used. A published dataset adds where to get a good copy."""


@contextmanager
def reading(path: Path | str, kind: str) -> Iterator[None]:
    """Wrap calls into a parser. They raise nearly any type on bad bytes, so all are caught."""
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except MemoryError as error:
        raise BadFileError(f"{path} declares more data than fits in memory.") from error
    except Exception as error:
        if isinstance(path, Path):
            refuse_placeholder(path)
        detail = " ".join(str(error).split())[:120] or type(error).__name__
        raise BadFileError(f"{path} is cut off, damaged or not {kind} ({detail}).") from error


def refuse_placeholder(path: Path) -> None:
    """Name the things that a failed download leaves in a file's place."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        start = file.read(512).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if path.stat().st_size == 0:
        raise BadFileError(f"{path} is empty.")
    if start.startswith((b"<!doctype", b"<html", b"<head", b"<body", b"<!--", b"<?xml")):
        raise BadFileError(f"{path} is an HTML page, not the data.")
    if start.startswith(b"version https://git-lfs"):
        raise BadFileError(f"{path} is a Git LFS pointer, not the data.")
