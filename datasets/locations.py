"""Where source files and converted caches live."""

import os
import stat
from pathlib import Path

import platformdirs

CACHE_FOLDER = "disweep-cache"


def default_data_dir() -> Path:
    """`$DISWEEP_DATA_DIR`, else a folder in the user's cache."""
    return _from_environment("DISWEEP_DATA_DIR") or platformdirs.user_cache_path("disweep") / "data"


def cache_dir(data_dir: Path) -> Path:
    """`$DISWEEP_CACHE_DIR`, else a folder in `data_dir` if that is writable, else one in the user's cache."""
    if chosen := _from_environment("DISWEEP_CACHE_DIR"):
        return chosen
    inside = data_dir / CACHE_FOLDER
    if is_writable(data_dir) and (not inside.exists() or is_writable(inside)):
        return inside
    return platformdirs.user_cache_path("disweep") / "cache"


def is_writable(folder: Path) -> bool:
    # Root may write anywhere, but a folder without write bits is still meant to be left alone.
    write_bits = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
    return os.access(folder, os.W_OK) and folder.is_dir() and bool(folder.stat().st_mode & write_bits)


def _from_environment(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None
