"""What every reader makes of its input."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from disweep.common.errors import InputError
from disweep.metrics import Score

LABEL_COLUMNS = ("dataset", "model", "strength", "seed")
DETAIL_COLUMNS = (
    "steps",
    "study",
    "id",
    "variant",
    "settings",
    "learned_nothing",
    "supervision",
    "display_name",
    "folder",
)
UNFINISHED = ("failed", "diverged", "missing")


@dataclass
class RunRecord:
    """`settings` holds only what differs from the study's, spelled as in runs.csv.

    `metrics` names those that were computed, where the input says; a metric's settings mean nothing for
    a run without it.
    """

    dataset: str
    model: str
    strength: float | None
    seed: int
    values: dict[str, float] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    metrics: frozenset[str] | None = None
    steps: int | None = None
    study: str = ""
    id: str = ""
    variant: str = ""
    learned_nothing: bool = False
    supervision: str = ""
    display_name: str = ""
    folder: str = ""
    status: str = "done"
    cause: str = ""


@dataclass
class Reading:
    """The runs read so far, the unreadable records, what the user should know, and users' own scores."""

    runs: list[RunRecord] = field(default_factory=list)
    problems: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    declared: dict[str, Score] = field(default_factory=dict)

    def skip(self, origin: object, cause: Exception | str) -> None:
        self.problems.append((str(origin), reason_for(cause, origin)))


# A record is JSON from anywhere, so any part of it can be absent or of the wrong type.
MALFORMED = (KeyError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)


def reason_for(error: Exception | str, origin: object) -> str:
    """Why a record is unreadable, as a sentence that does not repeat its path."""
    if isinstance(error, InputError | str):
        return re.sub(f"^{re.escape(str(origin))} ", "It ", str(error)).replace(f" {origin}:", " it:")
    return f"It has no {error}." if isinstance(error, KeyError) else f"It is malformed: {error}."


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def finite(value: Any) -> float:
    """A score as a float, NaN where it is undefined."""
    return float(value) if is_number(value) and math.isfinite(value) else math.nan


def whole_number(name: str, value: Any) -> int:
    if not is_number(value) or not abs(value) < 2**63 or value % 1:
        raise InputError(f"Its {name} is {value!r}, not a whole number.")
    return int(value)


def strength_of(value: Any) -> float | None:
    """None is for a model that has no strength to set."""
    if value is not None and math.isnan(finite(value)):
        raise InputError(f"Its strength is {value!r}, not a finite number.")
    return None if value is None else float(value)
