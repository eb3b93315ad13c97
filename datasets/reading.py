"""Turning whatever a damaged file makes a parser raise into a message that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from disweep.errors import InputError


class BadFileError(InputError):
    """A source file that cannot be used, and that another download may mend."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return f"{self.path} {self.problem}"


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Wrap calls into a parser. They raise nearly any type on bad bytes, so all are caught."""
    try:
        yield
    except InputError:
        raise
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    except MemoryError as error:
        raise InputError(f"There is not enough memory to read {path}.") from error
    except Exception as error:
        refuse_placeholder(path)
        detail = " ".join(str(error).split())[:120] or type(error).__name__
        raise BadFileError(path, f"is cut off, damaged or not {kind} ({detail}).") from error


@contextmanager
def advising(cure: str) -> Iterator[None]:
    """Add to a bad file's message the cure, which its parser does not know."""
    try:
        yield
    except BadFileError as error:
        raise BadFileError(error.path, f"{error.problem}\n{cure}") from error


def refuse_placeholder(path: Path) -> None:
    """Name the things that a failed download leaves in a file's place."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        start = file.read(512)
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not start:
        raise BadFileError(path, "is empty.")
    if text.startswith((b"<!doctype", b"<html", b"<head", b"<body", b"<!--", b"<?xml")):
        raise BadFileError(path, "is an HTML page, not the data.")
    if text.startswith(b"version https://git-lfs"):
        raise BadFileError(path, "is a Git LFS pointer, not the data.")
