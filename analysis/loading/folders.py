"""Runs from folders: disweep's own records, and whatever else a folder of results holds."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any

from disweep import records, study
from disweep.analysis.loading import dlib, settings, table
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


def read_folder(root: Path, reading: Reading) -> None:
    ours, launched, theirs = [], {root: None}, []
    # Results are often gathered by linking to their folders.
    for folder, children, files in records.walk(root, reading.pass_over, follow_links=True):
        if records.METRICS in files:
            ours.append(folder / records.METRICS)
        if records.LAUNCHES in children:
            launched[folder] = None
        if folder.name == "aggregate":
            theirs += [folder / stage for stage in dlib.STAGE_FILES if stage in files][:1]
    before = len(reading.runs)
    read_records(ours, reading)
    _read_unfinished(launched, reading)
    dlib.read_stage_files(theirs, reading)
    if len(reading.runs) == before and (root / "runs.csv").exists():
        table.read_file(root / "runs.csv", reading)


def read_records(paths: Iterable[Path], reading: Reading) -> None:
    for path in paths:
        try:
            reading.runs.append(_run(records.read_json(path), path.parent))
        except MALFORMED as error:
            reading.pass_over(path, error)


def _read_unfinished(roots: Iterable[Path], reading: Reading) -> None:
    """Add the failed and missing runs of results folders, which may lie inside one another."""
    found: dict[Path, Run] = {}
    for root in roots:
        try:
            found |= dict(_unfinished(root, reading))
        except MALFORMED as error:
            reading.pass_over(root, f"Its failed and missing runs are not counted. {reason_for(error, root)}")
    reading.runs += found.values()


def _unfinished(root: Path, reading: Reading) -> Iterator[tuple[Path, Run]]:
    """The runs that were planned for, or started in, `root` and have no result."""

    def uncounted(path: Path, reason: str) -> None:
        reading.pass_over(path, f"{reason} Runs that it planned and that never started are not counted.")

    planned = {
        root / run["folder"]: {**plan["settings"][run["setting"]]["config"], "seed": run["seed"]}
        for _, plan in records.plans(root, uncounted)
        for run in plan["runs"]
    }
    for folder in sorted({*planned, *records.run_folders(root, reading.pass_over)}):
        if os.access(folder / records.METRICS, os.F_OK):  # `exists` raises in a folder that is closed to us.
            continue
        state = records.read_state(folder)
        if config := planned.get(folder) or state.get("config"):
            run, named = _labelled(config), re.search(r"-([0-9a-f]{16,})$", folder.name)
            run.id, run.cause = named[1] if named else "", state.get("cause") or ""
            run.status = "failed" if state.get("state") == "failed" else "missing"
            yield folder, run


def _labelled(config: Json) -> Run:
    names = records.name_of(config["dataset"]), records.name_of(config["model"])
    return Run(*names, strength_of(config["strength"]), whole_number("seed", config["seed"]))


def _run(record: Json, folder: Path) -> Run:
    config = record["config"]
    run, preset = _labelled(config), config.get("study")
    run.steps = whole_number("steps", config["steps"]) if "steps" in config else None
    run.study = str((preset.get("name") if isinstance(preset, dict) else preset) or "")
    run.id, run.folder = str(record.get("id") or ""), str(folder)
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
    found = settings.differences(own, study.settings(run.dataset, run.model, run.strength))
    for name, metric in metrics.items():
        stored = {
            **metric.get("settings", {}),
            **metric.get("scoring", {}),
            "version": metric.get("version", 1),
        }
        usual = {**study.shipped("metrics", name).get(name, {}), **scoring, "version": 1}
        found |= settings.differences(stored, usual, f"metrics.{name}.")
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
