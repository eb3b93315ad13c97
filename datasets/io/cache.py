"""Converted datasets: written once, atomically, and then memory-mapped by every job."""

import hashlib
import json
import math
import os
import shutil
import socket
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from tqdm import tqdm

from disweep.common.console import say
from disweep.common.errors import InputError
from disweep.common.files import replacing, write_json
from disweep.datasets.io.contents import Contents, StoredFactors
from disweep.datasets.io.files import CACHE_FOLDER, cache_dir
from disweep.datasets.io.pixels import resize

FORMAT = 1
"""Raise this whenever the layout changes, or what any reader puts into it."""

_IMAGES, _FACTORS, _DESCRIPTION = "images.bin", "factors.npy", "description.json"
_ABANDONED_AFTER_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Cached:
    """A converted dataset, mapped into memory."""

    stored: NDArray[Any]
    """(rows, size, size, channels) of bytes, (rows, size * size / 8) of packed bits, or float32 vectors."""
    channels: int
    binary: bool
    """Whether the source was binary, although resizing may have given it grey edges."""
    factors: StoredFactors | None
    value_range: tuple[float, float]
    notes: list[str]


def open_cache(
    label: str, recipe: Mapping[str, Any], size: int | None, data_dir: Path, read: Callable[[], Contents]
) -> Cached:
    """Open a dataset's cache, building it first if need be.

    Args:
        label: The dataset's name.
        recipe: All that determines the contents. It holds the sources' digests, so changed files get a
            new cache.
        size: The side of the stored images, or None for vectors.
        data_dir: The data folder, which decides where the cache lies.
        read: Reads the sources.
    """
    key = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:20]
    name = f"{label}-{f'{size}px' if size else 'vectors'}-v{FORMAT}-{key}"
    folder = cache_dir(data_dir) / name
    # A colleague's read-only data folder may hold the cache already.
    if cached := _load(folder) or _load(data_dir / CACHE_FOLDER / name):
        return cached
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _acquire(folder.with_name(f".{name}.lock"), label):
            if _load(folder) is None:
                _build(folder, read(), size, label)
            return _map(folder)
    except OSError as error:
        raise InputError(
            f"Cannot write the cache of {label} in {folder.parent}: {error.strerror or error}. "
            "Set DISWEEP_CACHE_DIR to a writable folder with room for it."
        ) from error


def _acquire(path: Path, label: str) -> AbstractContextManager[object]:
    lock = FileLock(path)
    try:
        return lock.acquire(timeout=2)
    except Timeout:
        say(f"Waiting for another process that is converting {label}.")
        return lock.acquire()


def _load(folder: Path) -> Cached | None:
    """The cache in `folder`, or None if it is absent or damaged."""
    try:
        return _map(folder)
    except (OSError, ValueError, KeyError, EOFError):
        return None


def _map(folder: Path) -> Cached:
    # Earlier releases wrote none of these.
    description: dict[str, Any] = {"dtype": "uint8", "range": (0.0, 1.0), "notes": []}
    description |= json.loads((folder / _DESCRIPTION).read_text())
    stored = np.memmap(folder / _IMAGES, description["dtype"], "r", shape=tuple(description["shape"]))
    factors = None
    if names := description["factor_names"]:
        values = np.asarray(np.load(folder / _FACTORS, mmap_mode="r"))
        factors = StoredFactors(values, tuple(names), tuple(description["categorical"]))
    channels, binary, (low, high) = description["channels"], description["binary"], description["range"]
    return Cached(np.asarray(stored), channels, binary, factors, (low, high), description["notes"])


def _build(folder: Path, contents: Contents, size: int | None, label: str) -> None:
    """Locks may be local to a node, so each builder has a folder of its own, and the first to finish wins."""
    _remove_abandoned(folder)
    draft = folder.with_name(
        f".{folder.name}.partial.{socket.gethostname()}_{os.getpid()}_{uuid.uuid4().hex}"
    )
    draft.mkdir()
    try:
        _write(draft, contents, size, label)
        with suppress(OSError):  # a folder that holds anything is not replaced
            draft.rename(folder)
        if _load(folder) is None:
            with suppress(FileNotFoundError):
                folder.rename(draft / "damaged")
            shutil.rmtree(draft / "damaged", ignore_errors=True)
            with suppress(OSError):
                draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _remove_abandoned(folder: Path) -> None:
    """Remove the drafts of builders that were killed. Of another node's, only their age tells that."""
    for draft in folder.parent.glob(f".{folder.name}.partial.*"):
        with suppress(OSError, ValueError):
            host, process, _ = draft.name.partition(".partial.")[2].rsplit("_", 2)
            written = max(path.stat().st_mtime for path in (draft, *draft.iterdir()))
            is_old = time.time() - written > _ABANDONED_AFTER_SECONDS
            if is_old or (host == socket.gethostname() and not _is_running(int(process))):
                shutil.rmtree(draft)


def _is_running(process: int) -> bool:
    try:
        os.getpgid(process)
    except ProcessLookupError:
        return False
    return True


def _write(folder: Path, contents: Contents, size: int | None, label: str) -> None:
    shape, packed = [contents.count, contents.channels], False
    if size:
        packed = contents.binary and contents.shape == (size, size) and size * size % 8 == 0
        shape[1:] = [size * size // 8] if packed else [size, size, contents.channels]
    dtype = np.dtype("uint8" if size else "float32")
    needed, free = math.prod(shape) * dtype.itemsize, shutil.disk_usage(folder).free
    if needed > free:
        raise OSError(f"it needs {needed / 1e9:.1f} GB and {free / 1e9:.1f} GB are free")

    written, first, varied, low, high = 0, None, False, math.inf, -math.inf
    progress = tqdm(desc=f"Converting {label}", total=contents.count, unit=" rows", delay=2, disable=None)
    # Plain writes, as the dirty pages of a writable map would count against the job's memory.
    with progress, replacing(folder / _IMAGES) as temporary, temporary.open("wb") as file:
        for batch in contents.batches:
            rows = resize(batch, size, size, binary=contents.binary) if size else batch
            file.write(np.packbits(rows).data if packed else np.ascontiguousarray(rows, dtype).data)
            first = rows[0] if first is None else first
            varied = varied or bool((rows != first).any())
            low, high = (0.0, 1.0) if size else (min(low, float(rows.min())), max(high, float(rows.max())))
            written += len(rows)
            progress.update(len(rows))
    if not 0 < written == contents.count:
        raise InputError(f"The files of {label} gave {written:,} images and promised {contents.count:,}.")

    factors = contents.factors
    if factors is not None:
        with replacing(folder / _FACTORS) as temporary:
            np.save(temporary, np.ascontiguousarray(factors.values))
    same = (
        f"all images of {label} are the same (transparency counts as black)" if size else "no vector differs"
    )
    description = {
        "format": FORMAT,
        "shape": shape,
        "dtype": dtype.name,
        "range": (low, high),
        "channels": contents.channels,
        "binary": contents.binary,
        "factor_names": factors.names if factors else (),
        "categorical": factors.categorical if factors else (),
        "notes": [*contents.notes, *([] if varied else [f"There is nothing to learn: {same}."])],
    }
    write_json(folder / _DESCRIPTION, description)
