"""Compiling with numba, with or without somewhere to keep the result."""

import hashlib
import os
import platform
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from llvmlite import binding

Function = TypeVar("Function", bound=Callable[..., Any])

# numba makes its attributes from the NUMBA_* variables, so a type checker cannot see them.
_CONFIG: Any = numba.config


def compiled(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit`, with a cache on disk that only ever saves time: no fault of it is an error."""

    def decorate(function: Function) -> Function:
        before = _CONFIG.CACHE_DIR
        try:
            for folder in _cache_folders():
                _CONFIG.CACHE_DIR = folder
                # numba raises if it can write nowhere, and a later one may have no `_cache` to wrap.
                with suppress(RuntimeError, AttributeError):
                    dispatcher = numba.njit(cache=True, **options)(function)
                    # If it cannot write there, it takes a folder that all kinds of CPU share.
                    if dispatcher.stats.cache_path.startswith(folder):
                        _forgive_faults(dispatcher._cache)
                        return cast(Function, dispatcher)
        finally:
            _CONFIG.CACHE_DIR = before
        return cast(Function, numba.njit(**options)(function))

    return decorate


@cache
def _cache_folders() -> list[str]:
    """For this kind of CPU alone.

    numba numbers a function's files without a lock, so two nodes that compile at once can leave one's code
    under the other's entry, which ends in SIGILL.
    """
    cpu = [platform.machine(), _CONFIG.CPU_NAME or binding.get_host_cpu_name()]
    features = _CONFIG.CPU_FEATURES
    with suppress(RuntimeError):
        features = binding.get_host_cpu_features().flatten() if features is None else features
    name = "-".join(["numba", *cpu, hashlib.sha256(repr(features).encode()).hexdigest()[:8]])
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    usual = [Path(__file__).parent / "__pycache__", platformdirs.user_cache_path("disweep")]
    return [str(root / name) for root in ([Path(chosen).absolute()] if chosen else usual)]


def _forgive_faults(files: Any) -> None:
    """numba has no public way to go on after a full quota or a damaged file."""
    load, save = files.load_overload, files.save_overload

    def load_or_forget(*arguments: Any) -> Any:
        try:
            return load(*arguments)
        except Exception:
            with suppress(OSError):
                files.flush()
            return None

    def try_to_save(*arguments: Any) -> None:
        with suppress(Exception):
            save(*arguments)

    files.load_overload, files.save_overload = load_or_forget, try_to_save
