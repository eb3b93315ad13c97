"""A run's metrics.json: what it still lacks, and adding to it."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from disweep.common.console import warn_once
from disweep.common.text import listed, some
from disweep.config import run_id
from disweep.metrics.catalog import declared_scores
from disweep.metrics.core.keys import flat_values
from disweep.metrics.core.scoring import score_posterior
from disweep.results import records, sources
from disweep.results.folder import Row, RunFolder
from disweep.results.records import Json
from disweep.results.result import REPRESENTATIONS, Result, learned_nothing, new_result
from disweep.sweep.jobs import Job
from disweep.sweep.run import logs
from disweep.trained.pool import Pool

_NO_POSTERIOR = "The model has no posterior: its objective's `loss` returns no `kl`."
_NO_DECODER = "The model has no decoder."
_EVEN_SAMPLERS = ("uniform", "pairs", "labelled")
_NOT_OF_THE_MODEL = ("seconds", "mean_image_reconstruction", "least_reconstruction")


def read_result(folder: Path) -> Result | None:
    """Return the result in a run's `folder`, or None if it has none that can be used."""
    return RunFolder(folder).usable_result()


def lacking_metrics(result: Result, job: Job) -> Json:
    """Return the metrics of `job` that `result` lacks, or has from other sources, with their settings."""
    stale = sources.stale_metrics(result["metrics"], job.setting.recipes)
    return {name: job.setting.config.metrics[name] for name in stale}


def is_finished(job: Job) -> bool:
    """Return whether nothing is left to do for `job`."""
    if (result := read_result(job.folder)) is None:
        return False
    lacking = result["status"] != "diverged" and lacking_metrics(result, job)
    if lacking and "exported" in result and not (job.folder / records.WEIGHTS).exists():
        warn_once(
            f"Runs that were exported without weights cannot be scored for {some(list(lacking), 4)} with "
            "these settings, and keep the scores that they have. Delete their folders to train them here."
        )
        return True
    return not lacking


def trained_result(job: Job, training: Json, provenance: Json) -> Result:
    """Build the result of `job` before it is scored, from its `training` values and its `provenance`."""
    causes = {
        "kl": _NO_POSTERIOR,
        "elbo": _NO_DECODER if training["reconstruction"] is None else _NO_POSTERIOR,
    }
    reasons = {key: causes.get(key, _NO_DECODER) for key, value in training.items() if value is None}
    result = new_result(
        run_id(job.identity), job.config.stored(), job.identity, training, reasons, provenance
    )
    result["warnings"] += _training_warnings(training)
    return result


def _training_warnings(training: Json) -> Iterator[str]:
    reported, decoded = training["reconstruction"], training.get("represented_reconstruction")
    if reported is None:
        return
    standard = training.get("likelihood_reconstruction", decoded)
    if standard is not None and decoded > 1.5 * standard:
        yield (
            f"Decoding the codes gives a loss of {decoded:.4g}, where the objective gets {standard:.4g}. "
            "So the pictures and reconstruction_error are not the model's. Define its `reconstruct`."
        )
    if learned_nothing(training):
        yield (
            "The model has learned nothing: it reconstructs no better, or barely better, than the dataset's "
            "mean image. So its scores describe noise. Train it longer or with a lower strength."
        )
    if standard is not None and not standard / 2 <= reported <= standard * 2:
        yield (
            f"The objective reports a reconstruction of {reported:.4g} where the run's likelihood gives "
            f"{standard:.4g}, so its reconstruction and ELBO cannot be compared with other models'."
        )


def diverged_result(job: Job, cause: str, provenance: Json) -> Result:
    """Build the result of a `job` that diverged for this `cause`, with its `provenance`."""
    result = trained_result(job, dict.fromkeys(("reconstruction", "kl", "elbo")), provenance)
    result["reasons"]["training"] = dict.fromkeys(result["training"], cause)
    result["status"], result["cause"] = "diverged", cause
    return result


def score_and_store(job: Job, result: Result, pool: Pool | None, *, ends_curves: bool = False) -> Row:
    """Add the lacking metrics to a result, write it, and return its row for scores.csv.

    Args:
        job: The run.
        result: What it has so far.
        pool: Its codes, or None if no metric is lacking.
        ends_curves: Whether this is the run's first result, which is the last row of its curves.
    """
    run = RunFolder(job.folder)
    if pool is not None:
        redone = [name for name in lacking_metrics(result, job) if name in result["metrics"]]
        outdated = {column for name in redone for column in logs.columns_of(result, name)}
        run.write_matrices(run.matrices() | _add_lacking(result, job, pool))
        if distribution := _scored_on(result):
            result["scored_on"] = distribution
        if run.set_aside_curves(outdated):
            warn_once(
                f"The curve of {listed(redone)} was made with other settings, and earlier weights are not "
                f"kept. It moves to each run's {records.PREVIOUS_SCORE_LOG}."
            )
    row = _as_row(result, job.config.steps)
    # First, because nothing comes back to a run once it has its result.
    if ends_curves and (every := job.config.score_every):
        logs.add_scores(run, job.setting.recipes, row)
        if gaps := _gaps(run.curves(), every, result["provenance"].get("from_step", 0)):
            result["warnings"].append(gaps)
            warn_once(gaps)
    elif ends_curves:
        logs.set_aside_outdated(run, job.setting.recipes)
    run.write_result(result)
    logs.forget_curve_sources(run)
    return row


def _gaps(curves: list[Row], every: int, resumed_at: int) -> str:
    """A run that took up a checkpoint has only the rows that were scored on the way to it."""
    final, rows = curves[-1], {row["step"]: row for row in curves}
    columns = [column for column, value in final.items() if not math.isnan(value)]
    steps = [
        f"{step:,}"
        for step in range(every, final["step"], every)
        # An empty cell of a later step is a score that was undefined then.
        if step not in rows or (step <= resumed_at and any(math.isnan(rows[step][name]) for name in columns))
    ]
    if not steps:
        return ""
    return (
        f"The curves in {records.SCORE_LOG} lack values at step {some(steps, 4)}. A step can be scored only "
        "while training passes it, so train from step 0 in another `out` for whole curves."
    )


def _scored_on(result: Result) -> str | None:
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
    """Score an earlier step as the last one is scored, and return its row for scores.csv.

    Args:
        job: The run.
        step: The updates that the model had had.
        training: Its training values then, or None if they were not finite.
        pool: Its codes then.
    """
    if training is None:
        return {"step": step}
    result = trained_result(job, training, {})
    if pool is not None:
        _add_lacking(result, job, pool)
    return _as_row(result, step)


def _as_row(result: Result, step: int) -> Row:
    training = {key: value for key, value in result["training"].items() if key not in _NOT_OF_THE_MODEL}
    return {"step": step, **flat_values(training, result["scores"])}


def _add_lacking(result: Result, job: Job, pool: Pool) -> dict[str, Any]:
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
        device=pool.device,
        taken={key: name for name, entry in result["metrics"].items() for key in entry["keys"]},
    ):
        entry = result["metrics"][name]
        entry["keys"] = list(dict.fromkeys([*entry["keys"], *scored.values]))
        result["scores"][representation] |= scored.values
        result["reasons"][representation] |= scored.reasons
        warnings = [*pool.notes, *(f"{representation}: {warning}" for warning in scored.warnings)]
        if digests := sorted({*entry.get("warning_digests", ()), *map(sources.digest, warnings)}):
            entry["warning_digests"] = digests
        result["warnings"] = list(dict.fromkeys([*result["warnings"], *warnings]))
        matrices |= {f"{representation}.{key}": matrix for key, matrix in scored.matrices.items()}
    return matrices


def drop_metric(result: Result, name: str) -> None:
    """Remove from `result` all that the metric `name` stored."""
    entry = result["metrics"].pop(name, {})
    others = {digest for other in result["metrics"].values() for digest in other.get("warning_digests", ())}
    withdrawn = set(entry.get("warning_digests", ())) - others
    result["warnings"] = [text for text in result["warnings"] if sources.digest(text) not in withdrawn]
    for key in entry.get("keys", ()):
        for representation in REPRESENTATIONS:
            result["scores"][representation].pop(key, None)
            result["reasons"][representation].pop(key, None)


def _start_afresh(result: Result, name: str, job: Job) -> None:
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
