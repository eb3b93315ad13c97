"""Writing files so that a reader never sees half of one."""

import json
import os
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from disweep.common.errors import InputError
from disweep.common.fence import Fence

fences: dict[Path, Fence] = {}
"""The folders that this process writes to only for as long as no other process has taken them over."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes `path`'s place once the block ends without an error."""
    check_fence = fence.check if (fence := fences.get(path.parent)) else lambda: None
    check_fence()
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}.partial.{path.name}")
    try:
        yield temporary
        # Without this, a node that dies just after the rename can leave an empty file under the new name.
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        # A successor that comes after this check removes the temporary file, so the rename cannot harm it.
        check_fence()
        temporary.replace(path)
    except OSError as error:
        check_fence()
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
    """Write `content` to `path`, so that the file is never half there."""
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def write_json(path: Path, content: Any, *, indent: int | None = 1) -> None:
    """Write `content` to `path` as strict JSON with this `indent`. NaN and infinity are errors."""
    write_bytes(path, (json.dumps(content, indent=indent, allow_nan=False) + "\n").encode())


def ensure_writable(folder: Path) -> None:
    """Create an output folder, or say why nothing can be written there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            pass
    except OSError as error:
        cure = isinstance(error, PermissionError) and sharing_cure(folder)
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. {cure or 'Choose another folder.'}"
        ) from error


def owner_of(path: Path) -> str:
    """Return the name of the user who owns `path`, or their number if this host has no name for them."""
    try:
        return path.owner()
    except KeyError:
        return str(path.stat().st_uid)


def sharing_cure(path: Path) -> str:
    """Say how to share `path`, if a colleague's umask keeps this user from writing it. Else return ""."""
    existing = next(each for each in (path, *path.absolute().parents) if os.path.exists(each))  # noqa: PTH110
    facts = existing.stat()
    if facts.st_uid in (0, os.geteuid()) or facts.st_mode & stat.S_IWGRP:
        return ""
    return (
        f"{owner_of(existing)} made it with a umask that lets nobody else write. To share the results "
        "folder, they run `chmod -R g+w` on it, and each of you sets `umask 002` before launching."
    )
