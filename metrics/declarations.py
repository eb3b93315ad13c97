"""What is declared of each score in some results. It is a value that the results carry, not a registry."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from disweep.config.fields import is_number
from disweep.metrics import catalog
from disweep.metrics.core.definition import Score
from disweep.metrics.core.keys import BOOKKEEPING, RUN_SCORES, SAMPLED, score_columns


def built_in(key: str) -> Score | None:
    """Return what disweep itself declares for `key`, if anything."""
    return RUN_SCORES.get(key) or catalog.describe(key)


@dataclass(frozen=True)
class Declarations:
    """The label, role and direction of each column of a table of runs.

    Args:
        scores: What users' metrics declare, by column. disweep's own scores are always known.

    >>> declared = Declarations({"error": Score("Error", direction="lower")})
    >>> declared.direction("error"), Declarations().direction("error"), declared.label("sampled_mig")
    (-1, 1, 'MIG (sampled)')
    """

    scores: Mapping[str, Score] = field(default_factory=dict)

    def describe(self, key: str) -> Score | None:
        """Return what is declared for the column `key`, if anything."""
        mean_key = key.removeprefix(SAMPLED)
        score = built_in(mean_key) or self.scores.get(mean_key)
        if score and key != mean_key:
            return replace(score, label=f"{score.label.removesuffix(' (mean)')} (sampled)")
        return score

    def label(self, key: str) -> str:
        """Return what the column `key` is called in figures and tables."""
        return (self.describe(key) or Score(key)).label

    def role(self, key: str) -> str:
        """Return the part of the report that the column `key` joins."""
        return (self.describe(key) or Score(key)).role

    def direction(self, key: str) -> int:
        """Return 1 if a higher `key` is better, as for an undeclared score; -1 if a lower is; else 0."""
        return {"higher": 1, "lower": -1, None: 0}[(self.describe(key) or Score(key)).direction]

    def is_lower_better(self, key: str) -> bool:
        """Return True if a lower `key` is better. So it is for a reconstruction loss, which ranks nothing."""
        return self.direction(key) < 0 or (not self.direction(key) and key.startswith("reconstruction"))


def stored_declarations(result: Mapping[str, Any]) -> dict[str, Score]:
    """Return what `result`, a run's metrics.json, declares of the columns that are not disweep's own.

    A further training value, such as a term of the loss, is no score to rank by.
    """
    training, scores = result.get("training") or {}, result.get("scores") or {}
    columns = score_columns({**(scores.get("mean") or {}), **(scores.get("sampled") or {})}, training)
    declared = {
        key: Score(key, "label-free", None)
        for key, value in training.items()
        if is_number(value) and key not in BOOKKEEPING and not built_in(key)
    }
    for metric in (result.get("metrics") or {}).values():
        for key, declaration in metric.get("scores", {}).items():
            if not built_in(column := columns.get(key, key)):
                declared[column] = Score(**declaration)
    return declared
