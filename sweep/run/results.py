"""A run's metrics.json: what it still lacks, and adding to it."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from disweep.common.console import warn_once
from disweep.common.errors import InputError
from disweep.common.files import replacing, write_json
from disweep.config import run_id
from disweep.metrics.catalog import declared_scores
from disweep.metrics.core.definition import Extra
from disweep.metrics.core.sample import Rows
from disweep.metrics.core.scoring import score_posterior
from disweep.results import records
from disweep.results.records import Json
from disweep.sweep.jobs import Job, unmet_recipes
from disweep.sweep.run.logs import Row, add_scores

log = logging.getLogger(__name__)

REPRESENTATIONS = ("mean", "sampled")

_NO_POSTERIOR = "The model has no posterior: its objective's `loss` returns no `kl`."
_EVEN_SAMPLERS = ("uniform", "pairs", "labelled")
_NOT_OF_THE_MODEL = ("seconds", "mean_image_reconstruction", "least_reconstruction")


def read_result(folder: Path) -> Json | None:
    """The run's result, or None if it has none or a damaged one, which the kept weights can replace."""
    if not (folder / records.METRICS).exists():
        return None
    try:
        result = records.read_result(folder)
    except records.NewerFormatError:
        raise
    except InputError as error:
        warn_once(f"{error} The run counts as unfinished.")
        return None
    return result if {"status", "training", "scores", "metrics"} <= result.keys() else None


def lacking_metrics(result: Json | None, job: Job) -> Json:
    """The chosen metrics that `result` lacks, or has from other settings or another version."""
    return {
        name: job.setting.config.metrics[name] for name in unmet_recipes(result or {}, job.setting.recipes)
    }


def is_finished(job: Job) -> bool:
    result = read_result(job.folder)
    return result is not None and (result["status"] == "diverged" or not lacking_metrics(result, job))


def new_result(job: Job, training: Json, provenance: Json) -> Json:
    return {
        "format": records.FORMAT,
        "id": run_id(job.identity),
        "status": "done",
        "config": job.config.stored(),
        "identity": job.identity,
        "training": training,
        "learned_nothing": records.learned_nothing(training),
        "scores": {name: {} for name in REPRESENTATIONS},
        "reasons": {
            **{name: {} for name in REPRESENTATIONS},
            "training": {key: _NO_POSTERIOR for key, value in training.items() if value is None},
        },
        "metrics": {},
        "warnings": list(_training_warnings(training)),
        "provenance": provenance,
    }


def _training_warnings(training: Json) -> Iterator[str]:
    own, decoded = training["reconstruction"], training.get("represented_reconstruction")
    standard = training.get("likelihood_reconstruction", decoded)
    if standard is not None and decoded > 1.5 * standard:
        yield (
            f"Decoding the codes gives a loss of {decoded:.4g}, where the objective gets {standard:.4g}. "
            "So the pictures and reconstruction_error are not the model's. Define its `reconstruct`."
        )
    if records.learned_nothing(training):
        yield (
            "The model has learned nothing: it reconstructs about as well as the dataset's mean image, "
            "so its scores describe noise. Train it longer or with a lower strength."
        )
    if standard is not None and not standard / 2 <= own <= standard * 2:
        yield (
            f"The objective reports a reconstruction of {own:.4g} where the run's likelihood gives "
            f"{standard:.4g}, so its reconstruction and ELBO cannot be compared with other models'."
        )


def diverged_result(job: Job, cause: str, provenance: Json) -> Json:
    result = new_result(job, dict.fromkeys(("reconstruction", "kl", "elbo")), provenance)
    result["reasons"]["training"] = dict.fromkeys(result["training"], cause)
    return {**result, "status": "diverged", "cause": cause}


@dataclass(frozen=True)
class Pool:
    """A run's encoded images: all that scoring needs, so that another process can do it."""

    codes: NDArray[np.float32]
    logvar: NDArray[np.float32] | None
    """None where the codes are no posterior's means."""
    factors: NDArray[Any] | None
    factor_names: tuple[str, ...]
    categorical: tuple[bool, ...]
    rows: Rows
    extras: Mapping[str, Extra | str]
    """The images that some metrics choose for themselves, encoded."""


def score_and_store(job: Job, result: Json, pool: Pool | None, *, ends_curves: bool = False) -> Row:
    """Add the lacking metrics to `result`, and write it."""
    if pool is not None:
        matrices = _read_matrices(job.folder) | _add_lacking(result, job, pool)
        if distribution := _scored_on(result):
            result["scored_on"] = distribution
        with replacing(job.folder / records.MATRICES) as temporary:
            np.savez_compressed(temporary, **matrices)
    row = _as_row(result, job.config.steps)
    # First, because nothing comes back to a run once it has its result.
    if ends_curves and job.config.score_every:
        add_scores(job.folder, row)
    write_json(job.folder / records.METRICS, result)
    return row


def _scored_on(result: Json) -> str | None:
    """Which distribution the scores describe, if the run may have trained on another one."""
    sampler = result["config"].get("sampler", {}).get("name", "uniform")
    if sampler in _EVEN_SAMPLERS:
        return None
    places = {
        "uniform": f"the whole dataset, drawn uniformly, and not as sampler={sampler} draws it",
        "training": f"the training distribution, drawn by sampler={sampler}",
    }
    metrics: dict[str, list[str]] = {}
    for name, entry in result["metrics"].items():
        metrics.setdefault(places[entry["scoring"].get("distribution", "uniform")], []).append(name)
    said = [
        f"{place} ({', '.join(names)})" if len(metrics) > 1 else place for place, names in metrics.items()
    ]
    return f"Scored on {', and on '.join(said)}. scoring.distribution=uniform|training chooses."


def score_step(job: Job, step: int, training: Json | None, pool: Pool | None) -> Row:
    """The scores of the model as it was after `step`, computed as the final ones are."""
    if training is None:
        return {"step": step}
    result = new_result(job, training, {})
    if pool is not None:
        _add_lacking(result, job, pool)
    return _as_row(result, step)


def _as_row(result: Json, step: int) -> Row:
    training = {key: value for key, value in result["training"].items() if key not in _NOT_OF_THE_MODEL}
    sampled = {f"sampled_{key}": value for key, value in result["scores"]["sampled"].items()}
    return {"step": step, **training, **result["scores"]["mean"], **sampled}


def _add_lacking(result: Json, job: Job, pool: Pool) -> dict[str, Any]:
    """Score into `result`, and return the matrices behind the new scores."""
    matrices: dict[str, Any] = {"factor_names": np.array(pool.factor_names, dtype=str)}
    lacking = lacking_metrics(result, job)
    for name in lacking:
        _start_afresh(result, name, job)
    for name, representation, scored in score_posterior(
        pool.codes,
        pool.logvar,
        pool.factors,
        pool.rows,
        factor_names=pool.factor_names,
        categorical=pool.categorical,
        seed=job.seed,
        metrics=lacking,
        representations=job.config.scoring.representations,
        extras=pool.extras,
        taken={key: name for name, entry in result["metrics"].items() for key in entry["keys"]},
    ):
        entry = result["metrics"][name]
        entry["keys"] = list(dict.fromkeys([*entry["keys"], *scored.values]))
        result["scores"][representation] |= scored.values
        result["reasons"][representation] |= scored.reasons
        warnings = [f"{representation}: {warning}" for warning in scored.warnings]
        result["warnings"] = list(dict.fromkeys([*result["warnings"], *warnings]))
        matrices |= {f"{representation}.{key}": matrix for key, matrix in scored.matrices.items()}
    return matrices


def drop_metric(result: Json, name: str) -> None:
    """Remove from `result` all that the metric `name` stored."""
    for key in result["metrics"].pop(name, {}).get("keys", ()):
        for representation in REPRESENTATIONS:
            result["scores"][representation].pop(key, None)
            result["reasons"][representation].pop(key, None)


def _start_afresh(result: Json, name: str, job: Job) -> None:
    # Other settings may have keyed its scores differently.
    drop_metric(result, name)
    config = job.setting.config
    result["metrics"][name] = {
        **job.setting.recipes[name],
        "keys": [],
        "scores": declared_scores(config.metrics[name]),
    }
    metrics = {**result["config"]["metrics"], name: config.metrics[name]}
    result["config"] = {**result["config"], "metrics": metrics, "scoring": config.scoring.stored()}


def _read_matrices(folder: Path) -> dict[str, Any]:
    try:
        with np.load(folder / records.MATRICES) as stored:
            return dict(stored)
    except FileNotFoundError:
        return {}
    except Exception as error:
        log.warning("%s cannot be read (%s), and is written anew.", folder / records.MATRICES, error)
        return {}
