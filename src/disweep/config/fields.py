"""The kinds of value that a config holds, and the markers that say what a key means for a run's identity."""

import math
from functools import cache
from typing import Annotated, Any, TypeVar, cast

from annotated_types import Ge, Gt, Lt
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from disweep.common.errors import InputError

INCIDENTAL = "incidental"
"""Marks a key that changes none of a run's numbers. Every other key is scientific, a user's own included."""

T = TypeVar("T")
# Where pydantic's own words would puzzle someone who wrote YAML.
_DEMANDS = {
    "bool_type": "be true or false",
    "int_from_float": "be a whole number",
    "int_parsing_size": "be smaller",
    "list_type": "be a list, in brackets",
    "too_short": "have at least one entry",
}


def is_number(value: Any) -> bool:
    """Return True if `value` is a finite int or float. A bool is no number."""
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _number(value: Any) -> Any:
    if not is_number(value):
        raise ValueError("Input should be a finite number")
    return value


def _pair(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("Input should be two numbers, as in [0.9,0.999]")
    return value


_NUMBER = BeforeValidator(_number)

# Through a shared `Field`, pydantic 2.7 hands one key's default to others, which changes runs' identities.
Count = Annotated[int, Ge(1), _NUMBER]
Natural = Annotated[int, Ge(0), _NUMBER]
Positive = Annotated[float, Gt(0), _NUMBER]
NonNegative = Annotated[float, Ge(0), _NUMBER]
Fraction = Annotated[float, Ge(0), Lt(1), _NUMBER]
Betas = Annotated[tuple[Fraction, Fraction], BeforeValidator(_pair)]


def checked(kind: type[T], name: str, value: Any, **bounds: float) -> T:
    """Return `value` as a `kind`, or raise an `InputError` that says what the setting must be.

    Args:
        kind: One of the types above, or any other that pydantic checks.
        name: The setting, as the message calls it.
        value: What the user gave.
        **bounds: Further limits, as `ge`, `gt`, `le` and `lt`.

    >>> checked(Count, "steps", 3e5)
    300000
    >>> checked(Count, "sampler.labels", 5, ge=10)
    Traceback (most recent call last):
    disweep.common.errors.InputError: sampler.labels must be at least 10, not 5.
    """
    try:
        return cast(T, _adapter(cast(Any, kind), **bounds).validate_python(value))
    except ValidationError as error:
        raise InputError(f"{name} must {demand(error.errors()[0])}, not {value!r}.") from None


@cache
def _adapter(kind: Any, **bounds: Any) -> TypeAdapter[Any]:
    return TypeAdapter(Annotated[kind, Field(**bounds)] if bounds else kind)


def demand(problem: Any) -> str:
    """Word a `problem` from pydantic's list of errors as what a value must be, such as "be at least 1"."""
    if problem["type"] in _DEMANDS:
        return _DEMANDS[problem["type"]]
    words = str(problem["msg"]).partition(" should ")[2] or f"be valid ({problem['msg']})"
    return words.replace("greater than or equal to", "at least").replace("less than or equal to", "at most")


class Section(BaseModel):
    """A mapping in the config. The default of a scientific key is its neutral value.

    That is the value which runs had in effect before the key existed. A key stays out of the identity while
    it has that value, so adding one renames no stored run.
    """

    model_config = ConfigDict(frozen=True, extra="allow", protected_namespaces=(), defer_build=True)

    def stored(self) -> dict[str, Any]:
        """Return the keys that were given, as JSON."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)

    @property
    def arguments(self) -> dict[str, Any]:
        """The keys that disweep does not know, which are for the class that `_target_` names."""
        return dict(self.model_extra or {})
