"""Checks on numbers that come from a config. Each returns the number or raises `InputError`."""

import math
from typing import Any

from disweep.common.errors import InputError


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def non_negative(name: str, value: Any) -> float:
    if not is_number(value) or value < 0:
        raise InputError(f"{name} must be a finite number, 0 or more, not {value!r}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    if not is_number(value) or value <= 0:
        raise InputError(f"{name} must be a finite number above 0, not {value!r}.")
    return float(value)


def fraction(name: str, value: Any) -> float:
    if not is_number(value) or not 0 <= value < 1:
        raise InputError(f"{name} must be at least 0 and below 1, not {value!r}.")
    return float(value)


def whole(name: str, value: Any, least: int = 1) -> int:
    if not is_number(value) or value < least or value % 1:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def adam_betas(name: str, value: Any) -> tuple[float, float]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise InputError(f"{name} must be two numbers, as in [0.9,0.999], not {value!r}.")
    return fraction(name, value[0]), fraction(name, value[1])
