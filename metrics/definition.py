"""What the runner must know about a metric function, beyond its signature."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
Keys = Sequence[str] | Callable[[Mapping[str, Any]], Sequence[str]]


@dataclass(frozen=True)
class Traits:
    """The defaults are those of a user's plain function."""

    keys: Keys = ()
    """The score keys, or a function from the settings to them."""
    factors: Literal["values", "classes", "unused"] = "values"
    """With "classes", real-valued factors arrive cut into bins."""
    version: int = 1
    """Raise it when the numbers change, so that stored scores are computed again."""
    built_in: bool = False


def metric(
    keys: Keys, *, factors: Literal["values", "classes", "unused"] = "classes", version: int = 1
) -> Callable[[Function], Function]:
    """Attach `Traits` to one of our own metrics, which stays a plain function."""

    def attach(function: Function) -> Function:
        vars(function)["disweep_traits"] = Traits(keys, factors, version, built_in=True)
        return function

    return attach


def traits_of(function: Callable[..., Any]) -> Traits:
    return getattr(function, "disweep_traits", None) or Traits(version=getattr(function, "version", 1))
