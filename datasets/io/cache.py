"""Converted datasets: written once, atomically, and then memory-mapped by every job."""

import hashlib
import json
import math
import shutil
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from tqdm import tqdm

from disweep.common.errors import InputError
from disweep.common.files import replacing, write_json
from disweep.datasets.io.contents import Contents, StoredFactors
from disweep.datasets.io.files import CACHE_FOLDER, cache_dir
from disweep.datasets.io.pixels import resize

FORMAT = 1
"""Raise this whenever the layout changes, or what any reader puts into it."""

_IMAGES, _FACTORS, _DESCRIPTION = "images.bin", "factors.npy", "description.json"


@dataclass(frozen=True)
class Cached:
    stored: NDArray[np.uint8]
    """(rows, size, size, channels) of bytes, or (rows, size * size / 8) of packed bits."""
    channels: int
    binary: bool
    """Whether the source was binary, although resizing may have given it grey edges."""
    factors: StoredFactors | None


def open_cache(
    label: str, recipe: Mapping[str, Any], size: int, data_dir: Path, read: Callable[[], Contents]
) -> Cached:
    """Open the cache of `read()` at `size`, building it first if need be.

    `recipe` must determine the contents. It holds the sources' digests, so changed files get a new cache.
    """
    key = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:20]
    name = f"{label}-{size}px-v{FORMAT}-{key}"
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
        print(f"Waiting for another process that is converting {label}.", file=sys.stderr)
        return lock.acquire()


def _load(folder: Path) -> Cached | None:
    """The cache in `folder`, or None if it is absent or damaged."""
    try:
        return _map(folder)
    except (OSError, ValueError, KeyError, EOFError):
        return None


def _map(folder: Path) -> Cached:
    description = json.loads((folder / _DESCRIPTION).read_text())
    stored = np.memmap(folder / _IMAGES, np.uint8, "r", shape=tuple(description["shape"]))
    factors = None
    if names := description["factor_names"]:
        values = np.asarray(np.load(folder / _FACTORS, mmap_mode="r"))
        factors = StoredFactors(values, tuple(names), tuple(description["categorical"]))
    return Cached(np.asarray(stored), description["channels"], description["binary"], factors)


def _build(folder: Path, contents: Contents, size: int, label: str) -> None:
    """The description is written last, so a folder without one is never opened."""
    packed = contents.binary and contents.shape == (size, size) and size * size % 8 == 0
    shape = (contents.count, size * size // 8) if packed else (contents.count, size, size, contents.channels)
    shutil.rmtree(folder, ignore_errors=True)  # what a killed conversion left
    free = shutil.disk_usage(folder.parent).free
    if math.prod(shape) > free:
        raise OSError(f"it needs {math.prod(shape) / 1e9:.1f} GB and {free / 1e9:.1f} GB are free")
    folder.mkdir(exist_ok=True)
    try:
        _write_images(folder / _IMAGES, contents, size, packed, label)
        factors = contents.factors
        if factors is not None:
            with replacing(folder / _FACTORS) as temporary:
                np.save(temporary, np.ascontiguousarray(factors.values))
        description = {
            "format": FORMAT,
            "shape": shape,
            "channels": contents.channels,
            "binary": contents.binary,
            "factor_names": factors.names if factors else (),
            "categorical": factors.categorical if factors else (),
        }
        write_json(folder / _DESCRIPTION, description)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _write_images(path: Path, contents: Contents, size: int, packed: bool, label: str) -> None:
    written, first, varied = 0, None, False
    progress = tqdm(desc=f"Converting {label}", total=contents.count, unit=" images", delay=2, disable=None)
    # Plain writes, as the dirty pages of a writable map would count against the job's memory.
    with progress, replacing(path) as temporary, temporary.open("wb") as file:
        for batch in contents.batches:
            rows = resize(batch, size, size, binary=contents.binary)
            file.write(np.packbits(rows).data if packed else np.ascontiguousarray(rows).data)
            first = rows[0] if first is None else first
            varied = varied or bool((rows != first).any())
            written += len(rows)
            progress.update(len(rows))
    if not 0 < written == contents.count:
        raise InputError(f"The files of {label} gave {written:,} images and promised {contents.count:,}.")
    if not varied:
        print(f"Warning: all images of {label} are the same (transparency counts as black).", file=sys.stderr)
