"""Results of any origin as one tidy table. docs/file-formats.md describes the inputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from disweep import records
from disweep.analysis import names
from disweep.analysis.loading import dlib, folders, settings, table, variants
from disweep.analysis.loading.run import DETAIL_COLUMNS, LABEL_COLUMNS, UNFINISHED, Reading, Run
from disweep.errors import InputError
from disweep.tables import write_csv

_TRAINING = ("reconstruction", "kl", "elbo")
_UNFINISHED_COLUMNS = [*LABEL_COLUMNS, "status", "cause", "id"]
_INPUTS = "a results folder, a runs.csv, or disentanglement_lib's aggregate JSON or output folder"
_FOLDERS_OF_A_PATH = re.compile(r"(?<![\w:/.])(?:[A-Za-z]:)?(?:[/\\][^\s/\\]+)+[/\\]")


@dataclass(frozen=True)
class Results:
    """Runs, and what kept others out.

    `runs` has a row per finished run: `dataset, model, strength, seed`, training values and scores, then
    `steps, study, id, variant, settings, folder`. Rows are seeds of each other only if they share dataset,
    model, variant and strength. `unfinished` lists the failed, diverged and missing runs, and `problems`
    the path and reason of each unreadable record.
    """

    runs: pd.DataFrame
    unfinished: pd.DataFrame = field(default_factory=lambda: _unfinished_table([], []))
    problems: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def load_results(paths: Sequence[Path | str] | Path | str) -> Results:
    """Read results folders, runs.csv files and disentanglement_lib's aggregates or output folders."""
    reading = Reading()
    for path in map(Path, [paths] if isinstance(paths, Path | str) else paths):
        before = len(reading.runs) + len(reading.problems)
        _read(path, reading)
        if len(reading.runs) + len(reading.problems) == before:
            raise InputError(f"{path} holds no runs. Give {_INPUTS}.")
    return _results(reading)


def results_from_table(runs: pd.DataFrame) -> Results:
    """Check a table in memory as `load_results` checks a runs.csv."""
    reading = Reading()
    table.read_frame(runs, "the table", reading)
    return _results(reading)


def write_runs_csv(results: Results, path: Path) -> None:
    """Write the finished runs to `path` and any others beside it, without paths of this machine."""
    write_csv(results.runs.drop(columns="folder", errors="ignore"), path)
    if results.unfinished.empty:
        table.unfinished_path(path).unlink(missing_ok=True)
    else:
        causes = results.unfinished["cause"].str.replace(_FOLDERS_OF_A_PATH, "", regex=True)
        write_csv(results.unfinished.assign(cause=causes), table.unfinished_path(path))


def _read(path: Path, reading: Reading) -> None:
    if path.is_dir():
        folders.read_folder(path, reading)
    elif not path.exists():
        raise InputError(f"{path} does not exist. Give {_INPUTS}.")
    elif path.name == records.METRICS:
        folders.read_records([path], reading)
    elif path.suffix.lower() == ".json":
        dlib.read_aggregate(path, reading)
    else:
        table.read_file(path, reading)


def _results(reading: Reading) -> Results:
    if not reading.runs:
        if not reading.problems:
            raise InputError(f"There are no runs. Give {_INPUTS}.")
        path, reason = reading.problems[0]
        raise InputError(f"No run could be read ({len(reading.problems):,} tried). {path}: {reason}")
    done, notes = variants.separate(run for run in reading.runs if run.status == "done")
    others = [run for run in reading.runs if run.status != "done"]
    problems = list(dict.fromkeys(reading.problems))
    return Results(
        _runs_table(done), _unfinished_table(others, done), problems, [*dict.fromkeys(reading.notes), *notes]
    )


def _runs_table(runs: list[Run]) -> pd.DataFrame:
    runs = sorted(runs, key=lambda run: (run.dataset, run.model, run.variant, run.strength or 0, run.seed))
    values = pd.DataFrame([run.values for run in runs], dtype=float)
    order = {key: key for key in (*_TRAINING, *names.SCORES)}
    means = names.ordered(
        (key for key in (*_TRAINING, *values.columns) if not key.startswith("sampled_")), order
    )
    sampled = names.ordered(
        (key.removeprefix("sampled_") for key in values.columns if key.startswith("sampled_")), order
    )
    values = values.reindex(columns=[*means, *(f"sampled_{key}" for key in sampled)])
    details = _columns(runs, DETAIL_COLUMNS)
    return pd.concat([_columns(runs, LABEL_COLUMNS), values, details], axis=1)


def _unfinished_table(runs: list[Run], done: list[Run]) -> pd.DataFrame:
    """A run that is in several inputs counts once, by what says most about it."""
    finished = {run.id for run in done if run.id}
    distinct: dict[object, Run] = {}
    for run in sorted(runs, key=lambda run: UNFINISHED.index(run.status)):
        if run.id not in finished:
            distinct.setdefault((run.id, run.dataset, run.model, run.strength, run.seed), run)
    listing = _columns(list(distinct.values()), _UNFINISHED_COLUMNS)
    return listing.sort_values([*LABEL_COLUMNS, "id"], ignore_index=True)


def _columns(runs: list[Run], columns: Sequence[str]) -> pd.DataFrame:
    steps = "float64" if any(run.steps is None for run in runs) else "int64"
    numeric = {"strength": "float64", "seed": "int64", "steps": steps}
    return pd.DataFrame(
        {
            name: pd.Series([getattr(run, name) for run in runs], dtype=numeric[name])
            if name in numeric
            else pd.Series([_text(run, name) for run in runs], dtype="str")
            for name in columns
        }
    )


def _text(run: Run, name: str) -> str:
    text: str = settings.as_text(run.settings) if name == "settings" else getattr(run, name)
    # pandas cannot hold the name of a folder that is not valid UTF-8.
    return text.encode(errors="replace").decode()
