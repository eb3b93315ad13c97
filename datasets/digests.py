"""Checksums of files and folders, remembered for as long as the files stay untouched."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from disweep.files import write_bytes

# Less than this is hashed faster than a note of its digest is written.
_REMEMBER_FROM_BYTES = 4 << 20
_COST_OF_OPENING_BYTES = 64 << 10


def file_digest(path: Path, notes: Path | None = None, algorithm: str = "sha256") -> str:
    """`algorithm:hex` of a file. With `notes`, a cache folder, a large file is read only once."""
    return _remembered([str(path)], notes, algorithm, lambda: _hash_file(path, algorithm))


def folder_digest(folder: Path, names: Sequence[str], notes: Path | None = None) -> str:
    """The SHA-256 of what `sha256sum NAMES` prints in `folder`. Stored runs depend on this definition."""

    def compute() -> str:
        listing = "".join(f"{_hash_file(folder / name, 'sha256')}  {name}\n" for name in names)
        return hashlib.sha256(os.fsencode(listing)).hexdigest()

    return _remembered([f"{folder}/{name}" for name in names], notes, "sha256", compute)


def _hash_file(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()


def _remembered(paths: Sequence[str], notes: Path | None, algorithm: str, compute: Callable[[], str]) -> str:
    stamp, cost = hashlib.sha256(algorithm.encode()), 0
    for path in paths:
        status = os.stat(path)  # noqa: PTH116  (twice as fast as Path on 200,000 images)
        # The change time gives away a copy that kept the old size and modification time.
        stamp.update(os.fsencode(f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\n"))
        cost += status.st_size + _COST_OF_OPENING_BYTES
    if notes is None or cost < _REMEMBER_FROM_BYTES:
        return f"{algorithm}:{compute()}"
    note = notes / "digests" / stamp.hexdigest()[:32]
    with suppress(OSError):
        return note.read_text()
    digest = f"{algorithm}:{compute()}"
    with suppress(OSError):  # without the note, the next call is slower but still right
        note.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(note, digest.encode())
    return digest
