"""Runs from disentanglement_lib's aggregate JSON or output folder."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

from disweep.analysis.loading import dlib_names as known
from disweep.analysis.loading import settings
from disweep.analysis.loading.dlib_records import Record, read_records
from disweep.analysis.loading.run import (
    MALFORMED,
    Reading,
    Run,
    finite,
    is_number,
    reason_for,
    strength_of,
    whole_number,
)
from disweep.errors import InputError
from disweep.records import Json
from disweep.text import listed

# Each stage's file repeats the earlier stages, so the first of these in a folder has everything.
STAGE_FILES = ("evaluation.json", "postprocess.json", "train.json")


def read_aggregate(path: Path, reading: Reading) -> None:
    _add_runs(read_records(path), reading)


def read_stage_files(paths: Iterable[Path], reading: Reading) -> None:
    records: list[Record] = []
    for path in paths:
        try:
            records += read_records(path)
        except InputError as error:
            reading.problems.append((str(path), reason_for(error, path)))
    _add_runs(records, reading)


def _add_runs(records: Iterable[Record], reading: Reading) -> None:
    by_model: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        trained = record.entries.get("train_results.uuid") or sorted(record.section("train_config").items())
        by_model[str(trained)].append(record)
    left_out: Counter[str] = Counter()
    unseeded = count(-1, -1)
    for same_model in by_model.values():
        try:
            run = _trained(same_model[0], unseeded)
            left_out.update(_add_scores(run, same_model))
            reading.runs.append(run)
        except MALFORMED as error:
            reading.problems.append((same_model[0].origin, reason_for(error, same_model[0].origin)))
    if left_out:
        listing = listed(f"{what} ({number:,})" for what, number in sorted(left_out.items()))
        reading.notes.append(f"Some of disentanglement_lib's evaluations were left out: {listing}.")


def _trained(record: Record, unseeded: Iterator[int]) -> Run:
    config, results = record.section("train_config"), record.section("train_results")
    model, strength_key = _model(config)
    dataset, seed = str(config["dataset.name"]), config.get("model.random_seed")
    run = Run(
        known.DATASETS.get(dataset, dataset),
        model,
        strength_of(config.pop(strength_key) if strength_key else None),
        next(unseeded) if seed is None else whole_number("seed", seed),
        values=_losses(results),
        id=str(results.get("uuid") or ""),
    )
    own = {key: value for key, value in config.items() if key not in known.NOT_SETTINGS}
    study = known.STUDY_TRAINING | {"dip_vae.lambda_d_factor": 10 if model == "dip_vae_i" else 1}
    if "model.training_steps" in config:
        # FactorVAE's two optimisers both advance the step counter.
        per_update = 2 if model == "factor_vae" else 1
        own["steps"] = run.steps = whole_number("steps", config["model.training_steps"]) // per_update
        study["steps"] = settings.study_steps(model)
    for key, value in settings.differences(own, study).items():
        run.settings[known.SETTINGS.get(key, key)] = value
    if run.values and all(map(math.isnan, run.values.values())):
        run.status, run.cause = "diverged", "the loss is not finite"
    return run


def _losses(results: Json) -> dict[str, float]:
    losses = {ours: finite(results[theirs]) for theirs, ours in known.TRAINING.items() if theirs in results}
    if math.isnan(losses.get("elbo", math.nan)) and {"reconstruction", "kl"} <= set(losses):
        # FactorVAE reports none.
        losses["elbo"] = -losses["reconstruction"] - losses["kl"]
    return losses


def _model(config: Json) -> tuple[str, str | None]:
    """Our name for the objective, and the key of its strength. `model.name` is only a user's label."""
    function = str(
        config.get("model.model") or known.FUNCTIONS.get(config["model.name"], config["model.name"])
    )
    if function == "dip_vae":
        default = "ii" if config.get("model.name") == "dip_vae_ii" else "i"
        return f"dip_vae_{config.get('dip_vae.dip_type', default)}", "dip_vae.lambda_od"
    if function in known.MODELS:
        return known.MODELS[function]
    numbers = [key for key, value in config.items() if key.startswith(f"{function}.") and is_number(value)]
    usual = [key for key in numbers if key.endswith((".beta", ".gamma"))]
    return function, usual[0] if usual else numbers[0] if len(numbers) == 1 else None


def _add_scores(run: Run, records: list[Record]) -> list[str]:
    """Give `run` its scores, and say which evaluations gave none."""
    trained = records[0].section("train_config")
    evaluations = [_Evaluation(record, trained) for record in records if record.section("evaluation_results")]
    left_out, used = [], set()
    # Where two evaluations give the same score, the one nearer the study's goes first.
    evaluations.sort(key=lambda found: (found.function == "unified_scores", len(found.settings)))
    for found in evaluations:
        new = {key: value for key, value in found.scores.items() if key not in run.values}
        if new:
            run.values |= new
            run.settings |= found.settings
            used.add(found.function)
        else:
            what = f"{found.function} of {found.representation}"
            left_out.append(f"a second {what}" if found.scores else what)
    run.metrics = frozenset(used)
    for prefix in ("lr", "gbt", "sampled_lr", "sampled_gbt"):
        few, many = (run.values.get(f"{prefix}_accuracy_{rows}") for rows in (100, 10_000))
        if few is not None and many:
            run.values[f"{prefix}_efficiency"] = few / many
    return left_out


class _Evaluation:
    """One metric of one representation, in our terms."""

    def __init__(self, record: Record, trained: Json) -> None:
        config, results = record.section("evaluation_config"), record.section("evaluation_results")
        extracted = record.section("postprocess_config")
        self.representation = str(
            extracted.get("postprocess.postprocess_fn") or extracted.get("postprocess.name") or "mean"
        ).removesuffix("_representation")
        name = str(config.get("evaluation.name"))
        self.function = str(config.get("evaluation.evaluation_fn") or known.FUNCTIONS.get(name, name))
        prefix = {"mean": "", "sampled": "sampled_"}.get(self.representation)
        keys = known.score_keys(self.function, config, results) if prefix is not None else {}
        self.scores = {
            f"{prefix}{ours}": finite(results[theirs]) for theirs, ours in keys.items() if theirs in results
        }
        own = {
            key.removeprefix(f"{self.function}."): value
            for key, value in config.items()
            if not key.startswith("evaluation.") and value != trained.get(key)
        }
        shown = {key: value for key, value in own.items() if key not in known.NOT_METRIC_SETTINGS}
        self.settings = settings.differences(
            shown, known.study_metric(self.function), f"metrics.{self.function}."
        )
