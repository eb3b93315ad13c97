"""What makes sense for each setting of our own metrics. A name means the same in all of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from disweep.checks import is_number
from disweep.errors import InputError


@dataclass(frozen=True)
class _Rule:
    wanted: str
    holds: Callable[[Any], bool]


def _whole(low: int, high: int) -> _Rule:
    return _Rule(
        f"a whole number from {low:,} to {high:,}",
        lambda value: is_number(value) and isinstance(value, int) and low <= value <= high,
    )


def _one_of(*choices: str) -> _Rule:
    return _Rule(" or ".join(choices), lambda value: value in choices)


def _are_sizes(value: Any) -> bool:
    return isinstance(value, Sequence) and len(value) > 0 and all(map(_whole(2, 10**7).holds, value))


_POSITIVE = _Rule("a number above 0", lambda value: is_number(value) and value > 0)
_FRACTION = _Rule("a number above 0 and at most 1", lambda value: is_number(value) and 0 < value <= 1)

_RULES = {
    "batch_size": _whole(2, 10_000),
    "binning": _one_of("width", "quantile"),
    "bins": _whole(2, 1_000),
    "c": _POSITIVE,
    "depth": _whole(1, 6),
    "fit_points": _whole(10, 10**6),
    "folds": _whole(2, 100),
    "library": _one_of("xgboost", "builtin"),
    "min_correlation": _FRACTION,
    "min_deviation": _Rule("a number of 0 or more", lambda value: is_number(value) and value >= 0),
    "quantile": _FRACTION,
    "rate": _FRACTION,
    "repeats": _whole(1, 1_000),
    "rounds": _whole(1, 10_000),
    "sizes": _Rule("a list of row counts of 2 or more, such as [100,1000]", _are_sizes),
    "test_points": _whole(10, 10**6),
    "variance_rows": _whole(10, 10**6),
}


def check_setting(metric: str, name: str, value: Any) -> None:
    rule = _RULES[name]
    if not rule.holds(value):
        raise InputError(f"The setting '{name}' of {metric} must be {rule.wanted}, not {value!r}.")
