"""What every reader makes of its input."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from disweep.common.errors import InputError
from disweep.config.fields import is_number as is_number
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
OPTIONAL_COLUMNS = ("user_code", "provisional")
"""Details that a table of runs has only if some run has them."""
UNFINISHED = ("failed", "diverged", "missing")


@dataclass
class RunRecord:
    """One run, as any reader returns it. docs/file-formats.md describes the fields that are columns.

    Args:
        values: The training values and scores, by column.
        settings: What differs from the study's config, by dotted key. `format_value` gives the values.
        metrics: The metrics that were computed, if the input says. A metric's settings mean nothing for a
            run without that metric.
        user_code: A digest of each of the user's files that trained or scored the run.
        provisional: True if a table says that runs of this model were missing, and does not list them.
        data_file: The name of the file or folder of a user's own dataset.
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
    user_code: dict[str, str] = field(default_factory=dict)
    provisional: bool = False
    data_file: str = ""


@dataclass
class Reading:
    """The runs read so far, the unreadable records, what the user should know, and users' own scores."""

    runs: list[RunRecord] = field(default_factory=list)
    problems: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    declared: dict[str, Score] = field(default_factory=dict)

    def skip(self, origin: object, cause: Exception | str) -> None:
        """Record that the file or row `origin` was left out, and the `cause`."""
        self.problems.append((str(origin), reason_for(cause, origin)))

    def declare(self, scores: Mapping[str, Score]) -> None:
        """Add the declarations `scores`. A score that is declared with two directions gets none."""
        for key, score in scores.items():
            earlier = self.declared.setdefault(key, score)
            if earlier.direction != score.direction:
                self.declared[key] = replace(earlier, direction=None)
                self.notes.append(
                    f"These runs disagree on whether a higher {key} is better, so it ranks nothing. "
                    "Score them all with one version of its metric."
                )


# A record is JSON from anywhere, so any part of it can be absent or of the wrong type.
MALFORMED = (KeyError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)


def reason_for(error: Exception | str, origin: object) -> str:
    """Return `error` as a sentence on why a record is unreadable, without the path `origin`."""
    if isinstance(error, InputError | str):
        return re.sub(f"^{re.escape(str(origin))} ", "It ", str(error)).replace(f" {origin}:", " it:")
    return f"It has no {error}." if isinstance(error, KeyError) else f"It is malformed: {error}."


def finite(value: Any) -> float:
    """Return `value` as a float, which is NaN if the score is undefined."""
    return float(value) if (type(value) is float or is_number(value)) and math.isfinite(value) else math.nan


def whole_number(name: str, value: Any) -> int:
    """Return `value` as an int, or raise an `InputError` that calls it `name`."""
    if not is_number(value) or not abs(value) < 2**63 or value % 1:
        raise InputError(f"Its {name} is {value!r}, not a whole number.")
    return int(value)


def strength_of(value: Any) -> float | None:
    """Return `value` as a strength. It is None for a model that has no strength to set."""
    if value is not None and math.isnan(finite(value)):
        raise InputError(f"Its strength is {value!r}, not a finite number.")
    return None if value is None else float(value)
