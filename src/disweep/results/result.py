"""A run's result, which is stored as its metrics.json. docs/results.md describes each key."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

from disweep.results import records
from disweep.results.records import Json

REPRESENTATIONS = ("mean", "sampled")

_LITTLE_SHARE = 0.1
_LITTLE_NATS = 50
# For a run that did not record the loss of a perfect reconstruction.
_USUAL_POSSIBLE_SHARE = 0.4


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


def learned_nothing(training: Mapping[Any, Any]) -> bool:
    """Return whether a run with these `training` values reconstructs hardly better than the mean image.

    It must gain little both as a share of the possible gain and in nats. The share alone would condemn good
    models of noisy data, most of whose possible gain is noise that no code can hold.
    """
    loss, of_mean, least = (
        training.get(key) for key in ("reconstruction", "mean_image_reconstruction", "least_reconstruction")
    )
    # An objective that owns its loss may give `reconstruction` in units of its own.
    standard = (training.get(f"{kind}_reconstruction") for kind in ("represented", "likelihood"))
    loss = min((each for each in standard if each is not None and not math.isnan(each)), default=loss)
    if loss is None or of_mean is None:
        return False
    known = least is not None and not math.isnan(least)
    possible = of_mean - least if known else _USUAL_POSSIBLE_SHARE * of_mean
    return bool(of_mean - loss < min(_LITTLE_SHARE * possible, _LITTLE_NATS))
