"""Runs from folders: disweep's own records, and whatever else a folder of results holds."""

import csv
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from disweep.analysis import names
from disweep.analysis.loading import dlib, settings, table
from disweep.analysis.loading.run import (
    DETAIL_COLUMNS,
    LABEL_COLUMNS,
    MALFORMED,
    Reading,
    RunRecord,
    finite,
    is_number,
    reason_for,
    strength_of,
    whole_number,
)
from disweep.common.errors import InputError
from disweep.common.text import counted
from disweep.config import scientific_settings
from disweep.metrics import Score
from disweep.results import records
from disweep.results.records import Json

_COLUMNS = {*LABEL_COLUMNS, *DETAIL_COLUMNS}


def read_folder(root: Path, reading: Reading) -> None:
    ours, launched, theirs, selections = [], {root: None}, [], list[Path]()
    # Results are often gathered by linking to their folders.
    for folder, children, files in records.walk(root, reading.skip, follow_links=True):
        if records.METRICS in files:
            ours.append(folder / records.METRICS)
        if records.LAUNCHES in children:
            launched[folder] = None
        if folder.name == "aggregate":
            theirs += [folder / name for name in dlib.last_stage(files)]
        # One for a part of the folder may be older, or by the other method.
        if records.SELECTION in files and not any(folder.is_relative_to(path.parent) for path in selections):
            selections.append(folder / records.SELECTION)
    before = len(reading.runs)
    read_records(ours, reading)
    _read_selections(selections, reading.runs[before:], reading)
    _read_unfinished(launched, reading)
    dlib.read_stage_files(theirs, reading)
    if len(reading.runs) == before and (root / "runs.csv").exists():
        table.read_file(root / "runs.csv", reading)


def read_records(paths: Iterable[Path], reading: Reading) -> None:
    for path in paths:
        try:
            record = records.read_json(path)
            run, declared = _run(record, path.parent), _declared(record)
            reading.runs.append(run)
            reading.declared |= declared
        except MALFORMED as error:
            reading.skip(path, error)


def read_score_log(path: Path) -> list[dict[str, float]]:
    """The rows of a run's scores.csv; none if it has no such file."""
    try:
        text = path.read_text(encoding="utf-8")
        if not text.endswith("\n"):
            raise ValueError("its last line is cut off")
        header, *rows = csv.reader(text.splitlines())
        numbers = [dict(zip(header, (float(cell or "nan") for cell in row), strict=True)) for row in rows]
        return [row | {"step": int(row["step"])} for row in numbers]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (KeyError, ValueError, OverflowError, csv.Error) as error:
        raise InputError(f"{path} is damaged: {error}.") from error


def _read_selections(paths: Iterable[Path], runs: list[RunRecord], reading: Reading) -> None:
    """Give each run the UDR that `disweep select` found for it."""
    scores: Json = {}
    methods, alone = set(), set()
    for path in paths:
        try:
            selection = records.read_json(path)
            scores |= selection["udr"].items()
            methods.add(str(selection.get("method")))
            unranked = selection.get("unranked", {}).items()
            alone |= {str(path.parent / folder) for folder, why in unranked if "unfinished" not in why}
        except MALFORMED as error:
            reading.skip(path, f"{reason_for(error, path)} Run `disweep select` again.")
    for run in runs:
        if run.id in scores:
            run.values["udr"] = finite(scores[run.id])
    late = [run for run in runs if run.status == "done" and run.id not in scores and run.folder not in alone]
    if scores and late:
        reading.notes.append(f"`disweep select` has not seen {counted(len(late), 'run')}. Run it again.")
    if len(methods) > 1:
        reading.notes.append("UDR is by the Lasso for some runs and by Spearman for others. Select again.")


def _read_unfinished(roots: Iterable[Path], reading: Reading) -> None:
    """Add the failed and missing runs of results folders, which may lie inside one another."""
    found: dict[Path, RunRecord] = {}
    for root in roots:
        try:
            found |= dict(_unfinished(root, reading))
        except MALFORMED as error:
            reading.skip(root, f"Its failed and missing runs are not counted. {reason_for(error, root)}")
    reading.runs += found.values()


def _unfinished(root: Path, reading: Reading) -> Iterator[tuple[Path, RunRecord]]:
    """The runs that were planned for, or started in, `root` and have no result."""

    def uncounted(path: Path, reason: str) -> None:
        reading.skip(path, f"{reason} Runs that it planned and that never started are not counted.")

    planned: dict[Path, RunRecord] = {}
    for _, plan in records.plans(root, uncounted):
        blanks = [
            _described({**entry, "config": entry["config"] | {"seed": 0}}) for entry in plan["settings"]
        ]
        for entry in plan["runs"]:
            planned[root / entry["folder"]] = replace(blanks[entry["setting"]], seed=entry["seed"])
    for folder in sorted({*planned, *records.run_folders(root, reading.skip)}):
        if os.access(folder / records.METRICS, os.F_OK):  # `exists` raises in a folder that is closed to us.
            continue
        state = records.read_state(folder)
        if run := planned.get(folder) or (_described(state) if state.get("config") else None):
            named = re.search(r"-([0-9a-f]{16,})$", folder.name)
            run.id, run.cause = named[1] if named else "", state.get("cause") or ""
            run.status = "failed" if state.get("state") == "failed" else "missing"
            yield folder, run


def _described(record: Json) -> RunRecord:
    """A run without its results, from anything that has its `config`."""
    config = record["config"]
    model, preset = config["model"], config.get("study")
    run = RunRecord(
        records.name_of(config["dataset"]),
        records.name_of(model),
        strength_of(config["strength"]),
        whole_number("seed", config["seed"]),
        steps=whole_number("steps", config["steps"]) if "steps" in config else None,
        study=str((preset.get("name") if isinstance(preset, dict) else preset) or ""),
        display_name=str(model.get("display_name") or "") if isinstance(model, dict) else "",
    )
    run.settings = _settings(record, run)
    run.supervision = dlib.supervision_of(run.model) if config.get("imported") else ""
    return run


def _run(record: Json, folder: Path) -> RunRecord:
    run = _described(record)
    run.id, run.folder = str(record.get("id") or ""), str(folder)
    if (status := record.get("status", "done")) == "diverged":
        reasons = (record.get("reasons") or {}).get("training") or {}
        run.status, run.cause = "diverged", str(record.get("cause") or next(iter(reasons.values()), ""))
    elif status != "done":
        run.status, run.cause = "failed", f"Its status is {status!r}."
    else:
        scores = record["scores"]
        run.values = _values(record["training"]) | _values(scores.get("mean"))
        run.values |= _values(scores.get("sampled"), "sampled_")
        run.metrics = frozenset(record["metrics"]) if "metrics" in record else None
    return run


def _declared(record: Json) -> dict[str, Score]:
    """What the record says of values that are not our own. A term of the loss is no score to rank by."""
    terms = {
        key: Score(key, "label-free", None)
        for key, value in record.get("training", {}).items()
        if is_number(value) and key not in (*names.SCORES, *names.BOOKKEEPING)
    }
    return terms | {
        key: Score(**declaration)
        for metric in (record.get("metrics") or {}).values()
        for key, declaration in metric.get("scores", {}).items()
        if key not in names.SCORES and not names.built_in(key)
    }


def _values(values: Json | None, prefix: str = "") -> dict[str, float]:
    return {
        f"score_{key}" if prefix + key in _COLUMNS else prefix + key: finite(value)
        for key, value in (values or {}).items()
        if value is None or is_number(value)
    }


def _settings(record: Json, run: RunRecord) -> dict[str, str]:
    config, metrics = record["config"], record.get("metrics") or {}
    own = {
        key: _parameters(value) if key in ("dataset", "model") else value
        for key, value in (record.get("identity") or scientific_settings(config)).items()
        if key not in ("strength", "seed")
    }
    # Each score stores the rows it was computed on, which an older config may not reflect.
    used = [metric["scoring"] for metric in metrics.values() if "scoring" in metric]
    scoring = (config.get("scoring") or {}) | (max(used, key=used.count) if used else {})
    own["scoring"] = {key: value for key, value in scoring.items() if key != "representations"}
    chosen = {group: entry.get("name") for group, entry in own.items() if isinstance(entry, dict)}
    found = settings.differences(own, settings.defaults(run, chosen))
    for name, metric in metrics.items():
        stored = {
            **metric.get("settings", {}),
            **metric.get("scoring", {}),
            "version": metric.get("version", 1),
        }
        found |= settings.differences(stored, settings.metric_defaults(name) | scoring, f"metrics.{name}.")
    return found


def _parameters(entry: Any) -> Json:
    """A model's or dataset's own settings, with a file's hash cut short and its folder left out."""
    if not isinstance(entry, dict):
        return {}
    own = {key: value for key, value in entry.items() if key != "name"}
    if isinstance(own.get("content"), str):
        own["content"] = re.sub(r"([0-9a-f]{12})[0-9a-f]+", r"\1", own["content"])
    if isinstance(own.get("path"), str):
        own["path"] = PurePath(own["path"]).name
    return own
