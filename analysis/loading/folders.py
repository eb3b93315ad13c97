"""Runs from disweep's own results folders."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any

from disweep import records
from disweep.analysis.loading import settings
from disweep.analysis.loading.run import (
    DETAIL_COLUMNS,
    LABEL_COLUMNS,
    MALFORMED,
    Reading,
    Run,
    finite,
    is_number,
    reason_for,
    strength_of,
    whole_number,
)
from disweep.records import Json

# What a config holds besides settings that bear on the result. Only a record without `identity` needs it.
_INCIDENTAL = {"out", "data_dir", "device", "cluster", "study", "metrics", "dry_run", "hydra"}
_NOT_PARAMETERS = {"name", "strengths", "default_steps"}
_COLUMNS = {*LABEL_COLUMNS, *DETAIL_COLUMNS}


def read_records(paths: Iterable[Path], reading: Reading) -> None:
    for path in paths:
        try:
            reading.runs.append(_run(records.read_json(path), path.parent))
        except MALFORMED as error:
            reading.problems.append((str(path), reason_for(error, path)))


def read_unfinished(roots: Iterable[Path], reading: Reading) -> None:
    """Add the failed and missing runs of results folders, which may lie inside one another."""
    found: dict[Path, Run] = {}
    for root in roots:
        try:
            found |= {run.folder: _unfinished(run) for run in records.unfinished_runs(root)}
        except MALFORMED as error:
            reason = f"Its failed and missing runs are not counted. {reason_for(error, root)}"
            reading.problems.append((str(root), reason))
    reading.runs += found.values()


def _unfinished(run: records.UnfinishedRun) -> Run:
    named = re.search(r"-([0-9a-f]{16,})$", run.folder.name)
    return Run(
        run.dataset,
        run.model,
        strength_of(run.strength),
        whole_number("seed", run.seed),
        id=named[1] if named else "",
        status=run.status,
        cause=run.cause or "",
    )


def _run(record: Json, folder: Path) -> Run:
    config = record["config"]
    study = config.get("study")
    run = Run(
        records.name_of(config["dataset"]),
        records.name_of(config["model"]),
        strength_of(config["strength"]),
        whole_number("seed", config["seed"]),
        steps=whole_number("steps", config["steps"]) if "steps" in config else None,
        study=str((study.get("name") if isinstance(study, dict) else study) or ""),
        id=str(record.get("id") or ""),
        folder=str(folder),
    )
    if record.get("status") == "diverged":
        reasons = (record.get("reasons") or {}).get("training") or {}
        run.status, run.cause = "diverged", str(next(iter(reasons.values()), ""))
        return run
    scores = record["scores"]
    run.values = (
        _values(record["training"]) | _values(scores.get("mean")) | _values(scores.get("sampled"), "sampled_")
    )
    run.settings = _settings(record, run)
    run.metrics = frozenset(record["metrics"]) if "metrics" in record else None
    return run


def _values(values: Json | None, prefix: str = "") -> dict[str, float]:
    return {
        f"score_{key}" if prefix + key in _COLUMNS else prefix + key: finite(value)
        for key, value in (values or {}).items()
        if value is None or is_number(value)
    }


def _settings(record: Json, run: Run) -> dict[str, str]:
    config, metrics = record["config"], record.get("metrics") or {}
    own = {
        key: _parameters(value) if key in ("dataset", "model") else value
        for key, value in (record.get("identity") or config).items()
        if key not in _INCIDENTAL and key not in ("strength", "seed")
    }
    # Each score stores the rows it was computed on, which an older config may not reflect.
    used = [metric["scoring"] for metric in metrics.values() if "scoring" in metric]
    scoring = max(used, key=used.count) if used else config.get("scoring") or {}
    own["scoring"] = {key: value for key, value in scoring.items() if key != "representations"}
    found = settings.differences(own, settings.study_settings(run.dataset, run.model, run.strength))
    for name, metric in metrics.items():
        stored = {
            **metric.get("settings", {}),
            **metric.get("scoring", {}),
            "version": metric.get("version", 1),
        }
        study = {**settings.shipped("metrics", name).get(name, {}), **scoring, "version": 1}
        found |= settings.differences(stored, study, f"metrics.{name}.")
    return found


def _parameters(entry: Any) -> Json:
    """A model's or dataset's own settings, with a file's hash cut short and its folder left out."""
    if not isinstance(entry, dict):
        return {}
    own = {key: value for key, value in entry.items() if key not in _NOT_PARAMETERS}
    if isinstance(own.get("content"), str):
        own["content"] = re.sub(r"([0-9a-f]{12})[0-9a-f]+", r"\1", own["content"])
    if isinstance(own.get("path"), str):
        own["path"] = PurePath(own["path"]).name
    return own
