"""A run's result, which is stored as its metrics.json. docs/results.md describes each key."""

from typing import Literal, NotRequired, TypedDict

from disweep.results import records
from disweep.results.records import Json
from disweep.results.records import learned_nothing as learned_nothing

REPRESENTATIONS = ("mean", "sampled")


class Result(TypedDict):
    """The content of a metrics.json. It stays a mapping, so that keys of other releases pass through."""

    format: int
    id: str
    status: Literal["done", "diverged"]
    cause: NotRequired[str]
    config: Json
    identity: Json
    training: Json
    learned_nothing: bool
    scores: dict[str, Json]
    """By representation and key."""
    reasons: dict[str, dict[str, str]]
    """Why a value is null, by representation or `training`, and by key."""
    metrics: dict[str, Json]
    """Each metric's recipe, its `keys`, and under `scores` the label, role and direction of each key."""
    warnings: list[str]
    provenance: Json
    scored_on: NotRequired[str]
    imported_scores: NotRequired[dict[str, Json]]
    exported: NotRequired[Json]


def new_result(
    run_id: str, config: Json, identity: Json, training: Json, reasons: dict[str, str], provenance: Json
) -> Result:
    """Build the result of a trained run that has no scores yet.

    Args:
        run_id: The hash that ends the name of the run's folder.
        config: The resolved config.
        identity: The settings that decide the run's numbers.
        training: The trained model's losses.
        reasons: Why each null among the losses is null.
        provenance: The code and the machine that trained it.
    """
    return Result(
        format=records.FORMAT,
        id=run_id,
        status="done",
        config=config,
        identity=identity,
        training=training,
        learned_nothing=learned_nothing(training),
        scores={name: {} for name in REPRESENTATIONS},
        reasons={**{name: {} for name in REPRESENTATIONS}, "training": reasons},
        metrics={},
        warnings=[],
        provenance=provenance,
    )
