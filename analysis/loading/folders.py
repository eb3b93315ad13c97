"""Runs from folders: disweep's own records, and whatever else a folder of results holds."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from disweep.analysis.loading import dlib, settings, table
from disweep.analysis.loading.run import (
    MALFORMED,
    Reading,
    RunRecord,
    finite,
    is_number,
    reason_for,
    strength_of,
    whole_number,
)
from disweep.common.text import counted
from disweep.config import scientific_settings
from disweep.metrics.core.keys import flat_values
from disweep.metrics.declarations import stored_declarations
from disweep.results import records, user_code
from disweep.results.folder import RunFolder
from disweep.results.records import Json
from disweep.results.selection import read_udr


def read_folder(root: Path, reading: Reading) -> None:
    """Add to `reading` all the runs at or below `root`, finished or not."""
    results, launched, aggregates, selections = [], {root: None}, [], list[Path]()
    before, failed_again = len(reading.runs), 0
    # Results are often gathered by linking to their folders.
    for folder, children, files in records.walk(root, reading.skip, follow_links=True):
        if records.METRICS in files:
            results.append(folder / records.METRICS)
            failed_again += records.STATE in files and RunFolder(folder).has_failed()
        if records.UNFINISHED in files:
            table.read_list_of_unfinished(folder / records.UNFINISHED, reading)
        if records.LAUNCHES in children:
            launched[folder] = None
        if folder.name == "aggregate":
            aggregates += [folder / name for name in dlib.last_stage(files)]
        # One for a part of the folder may be older, or by the other method.
        if records.SELECTION in files and not any(folder.is_relative_to(path.parent) for path in selections):
            selections.append(folder / records.SELECTION)
    read_records(results, reading)
    if failed_again:
        reading.notes.append(
            f"Scoring {counted(failed_again, 'run')} again failed, so their scores are the earlier ones. "
            "`disweep status` says why."
        )
    _read_selections(selections, reading.runs[before:], reading)
    if root / records.METRICS not in results:
        _read_unfinished(launched, reading)
    dlib.read_stage_files(aggregates, reading)
    if len(reading.runs) == before and (root / "runs.csv").exists():
        table.read_file(root / "runs.csv", reading)


def read_launched(out: Path, is_finished: Mapping[Path, bool], reading: Reading) -> None:
    """Add to `reading` the runs that were launched into `out`. `is_finished` has each one's folder."""
    read_records([folder / records.METRICS for folder, finished in is_finished.items() if finished], reading)
    # Such a run may have an earlier result, which is not what the launch asked for.
    if others := {folder for folder, finished in is_finished.items() if not finished}:
        reading.runs += [run for folder, run in _unfinished(out, reading, others) if folder in others]


def read_records(paths: Iterable[Path], reading: Reading) -> None:
    """Add to `reading` the run of each metrics.json in `paths`."""
    for path in paths:
        try:
            result = RunFolder(path.parent).result()
            run, declared = _run(result, path.parent), stored_declarations(result)
            reading.runs.append(run)
            reading.declare(declared)
        except MALFORMED as error:
            reading.skip(path, error)


def _read_selections(paths: Iterable[Path], runs: list[RunRecord], reading: Reading) -> None:
    """Give each run the UDR that `disweep select` found for it, unless that is out of date."""
    scores: Json = {}
    methods, seen, alone = set(), set(), set()
    finished = [run for run in runs if run.status == "done"]
    for path in paths:
        try:
            current, notes = read_udr(path, {run.id: Path(run.folder) for run in finished})
            scores |= current
            reading.notes += notes
            selection = records.read_json(path)
            seen |= set(selection["udr"])
            methods.add(str(selection.get("method")))
            unranked = selection.get("unranked", {}).items()
            alone |= {str(path.parent / folder) for folder, why in unranked if "unfinished" not in why}
        except MALFORMED as error:
            reading.skip(path, f"{reason_for(error, path)} Run `disweep select` again.")
    for run in finished:
        if run.id in scores:
            run.values["udr"] = finite(scores[run.id])
    late = [run for run in finished if run.id not in seen and run.folder not in alone]
    if seen and late:
        reading.notes.append(
            f"UDR is missing for {counted(len(late), 'later run')}. Run `disweep select` again."
        )
    if len(methods) > 1:
        reading.notes.append("UDR is by the Lasso for some runs and by Spearman for others. Select again.")


def _read_unfinished(roots: Iterable[Path], reading: Reading) -> None:
    """Add the failed and missing runs of results folders, which may lie inside one another."""
    unfinished: dict[Path, RunRecord] = {}
    for root in roots:
        try:
            unfinished |= dict(_unfinished(root, reading))
        except MALFORMED as error:
            reading.skip(root, f"Its failed and missing runs are not counted. {reason_for(error, root)}")
    reading.runs += unfinished.values()


def _unfinished(
    root: Path, reading: Reading, also: Collection[Path] = ()
) -> Iterator[tuple[Path, RunRecord]]:
    """The runs that were planned for, or started in, `root` and have no result, and `also` these."""

    def uncounted(path: Path, reason: str) -> None:
        reading.skip(path, f"{reason} Runs that it planned and that never started are not counted.")

    # A part of a results folder, such as one dataset's, has its plans a level or two above it.
    whole = root.resolve()
    above = (
        folder for folder in (whole, *whole.parents[:2]) if os.access(folder / records.LAUNCHES, os.F_OK)
    )
    home = next(above, whole)
    part = whole.relative_to(home)
    planned: dict[Path, RunRecord] = {}
    for _, plan in records.plans(root if home == whole else home, uncounted):
        blanks = [
            _described({**entry, "config": entry["config"] | {"seed": 0}}) for entry in plan["settings"]
        ]
        for entry in plan["runs"]:
            if (folder := PurePath(entry["folder"])).is_relative_to(part):
                planned[root / folder.relative_to(part)] = replace(
                    blanks[entry["setting"]], seed=entry["seed"]
                )
    for folder in sorted({*planned, *records.run_folders(root, reading.skip)}):
        # `exists` raises in a folder that is closed to us.
        if folder not in also and os.access(folder / records.METRICS, os.F_OK):
            continue
        state = RunFolder(folder).state()
        if run := planned.get(folder) or (_described(state) if state.get("config") else None):
            named = re.search(r"-([0-9a-f]{16,})$", folder.name)
            run.id, run.cause = named[1] if named else "", state.get("cause") or ""
            run.status = "failed" if state.get("state") == "failed" else "missing"
            yield folder, run


def _described(record: Mapping[str, Any]) -> RunRecord:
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
    if isinstance(dataset := config["dataset"], dict) and isinstance(dataset.get("path"), str):
        run.data_file = PurePath(dataset["path"]).stem
    run.supervision = dlib.supervision_of(run.model) if config.get("imported") else ""
    return run


def _run(record: Mapping[str, Any], folder: Path) -> RunRecord:
    run = _described(record)
    run.id, run.folder = str(record.get("id") or ""), str(folder)
    if (status := record.get("status", "done")) == "diverged":
        reasons = (record.get("reasons") or {}).get("training") or {}
        run.status, run.cause = "diverged", str(record.get("cause") or next(iter(reasons.values()), ""))
    elif status != "done":
        run.status, run.cause = "failed", f"Its status is {status!r}."
    else:
        values = flat_values(record["training"], record["scores"]).items()
        run.values = {
            key: finite(value)
            for key, value in values
            if type(value) is float or value is None or is_number(value)
        }
        run.metrics = frozenset(record["metrics"]) if "metrics" in record else None
    run.user_code = _user_code(record)
    return run


def _user_code(record: Mapping[str, Any]) -> dict[str, str]:
    parts = [("", user_code.of_result(record))]
    parts += [
        (settings.SCORED_BY, metric.get("user_code") or {})
        for metric in (record.get("metrics") or {}).values()
    ]
    return {
        settings.format_key(use + file): str(digest)[:8]
        for use, files in parts
        for file, digest in files.items()
    }


def _settings(record: Mapping[str, Any], run: RunRecord) -> dict[str, str]:
    config, metrics = record["config"], record.get("metrics") or {}
    described = {
        key: _parameters(value) if key in ("dataset", "model") else value
        for key, value in (record.get("identity") or scientific_settings(config)).items()
        if key not in ("strength", "seed")
    }
    # Each score stores the rows it was computed on, which an older config may not reflect.
    used = [metric["scoring"] for metric in metrics.values() if "scoring" in metric]
    scoring = (config.get("scoring") or {}) | (max(used, key=used.count) if used else {})
    described["scoring"] = {key: value for key, value in scoring.items() if key != "representations"}
    chosen = {group: entry.get("name") for group, entry in described.items() if isinstance(entry, dict)}
    changed = settings.differences(described, settings.usual_config(run, chosen))
    for name, metric in metrics.items():
        stored = {
            **metric.get("settings", {}),
            **metric.get("scoring", {}),
            "version": metric.get("version", 1),
        }
        changed |= settings.differences(stored, settings.metric_defaults(name) | scoring, f"metrics.{name}.")
    return changed


def _parameters(entry: Any) -> Json:
    """A model's or dataset's own settings, with a file's hash cut short and its folder left out."""
    if not isinstance(entry, dict):
        return {}
    described = {key: value for key, value in entry.items() if key != "name"}
    if isinstance(described.get("content"), str):
        described["content"] = re.sub(r"([0-9a-f]{12})[0-9a-f]+", r"\1", described["content"])
    if isinstance(described.get("path"), str):
        described["path"] = PurePath(described["path"]).name
    return described
