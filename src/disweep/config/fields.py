"""The kinds of value that a config holds, and the markers that say what a key means for a run's identity."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from disweep.common.checks import is_number

INCIDENTAL = "incidental"
"""Marks a key that changes none of a run's numbers. Every other key is scientific, a user's own included."""


def _number(value: Any) -> Any:
    if not is_number(value):
        raise ValueError("Input should be a finite number")
    return value


_NUMBER = BeforeValidator(_number)

Count = Annotated[int, Field(ge=1), _NUMBER]
Natural = Annotated[int, Field(ge=0), _NUMBER]
Positive = Annotated[float, Field(gt=0), _NUMBER]
NonNegative = Annotated[float, Field(ge=0), _NUMBER]
Fraction = Annotated[float, Field(ge=0, lt=1), _NUMBER]


class Section(BaseModel):
    """A mapping in the config. The default of a scientific key is its neutral value.

    That is the value which runs had in effect before the key existed. A key stays out of the identity while
    it has that value, so adding one renames no stored run.
    """

    model_config = ConfigDict(frozen=True, extra="allow", protected_namespaces=(), defer_build=True)

    def stored(self) -> dict[str, Any]:
        """The keys that were given, as JSON."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)

    @property
    def arguments(self) -> dict[str, Any]:
        """The keys that disweep does not know, which are for the class that `_target_` names."""
        return dict(self.model_extra or {})
