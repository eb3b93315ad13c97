"""Writing files so that a reader never sees half of one."""

import json
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from disweep.common.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes `path`'s place once the block ends without an error."""
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}.partial.{path.name}")
    try:
        yield temporary
        # Without this, a node that dies just after the rename can leave an empty file under the new name.
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    except OSError as error:
        # A failed write names no file, and the temporary name would tell a user nothing.
        if error.errno and error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Delete what killed writers left behind. The caller must be the folder's only writer."""
    for leftover in folder.glob(".*.partial.*"):
        leftover.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def write_json(path: Path, content: Any, *, indent: int | None = 1) -> None:
    """Write strict JSON: NaN and infinity are errors."""
    write_bytes(path, (json.dumps(content, indent=indent, allow_nan=False) + "\n").encode())


def ensure_writable(folder: Path) -> None:
    """Create an output folder, or say why nothing can be written there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            pass
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
