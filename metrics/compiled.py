"""Compiling with numba, wherever the package is installed."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which lets them vectorise; infinities keep their meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy", "nogil": True}


def compiled(function: Function) -> Function:
    """Compile on first use, and keep the result beside the source or in the user's cache folder."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:
        # Neither place can be written, so each process compiles for itself.
        return cast(Function, numba.njit(**_OPTIONS)(function))
