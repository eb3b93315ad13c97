"""Results of any origin as one tidy table. docs/file-formats.md describes the inputs."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pandas as pd

from disweep.analysis import names
from disweep.analysis.loading import dlib, folders, settings, table, variants
from disweep.analysis.loading.run import DETAIL_COLUMNS, LABEL_COLUMNS, UNFINISHED, Reading, RunRecord
from disweep.common.errors import InputError
from disweep.common.text import counted, some
from disweep.config import study
from disweep.results import records
from disweep.tables import write_csv

_TRAINING = ("reconstruction", "kl", "elbo")
_UNFINISHED_COLUMNS = [*LABEL_COLUMNS, "status", "cause", "id", "steps", "settings"]
_INPUTS = "a results folder, a runs.csv, or disentanglement_lib's aggregate JSON or output folder"
_FOLDERS_OF_A_PATH = re.compile(r"(?<![\w:/.])(?:[A-Za-z]:)?(?:[/\\][^\s/\\]+)+[/\\]")


@dataclass(frozen=True)
class Results:
    """Runs, and what kept others out.

    `runs` has a row per finished run: `dataset, model, strength, seed`, training values and scores, the
    config keys that are `varying` among the runs, and details such as `variant`. Rows are seeds of each other
    only if they share dataset, model, variant and strength. `unfinished` lists the failed, diverged and
    missing runs, and `problems` the path and reason of each unreadable record.
    """

    runs: pd.DataFrame
    unfinished: pd.DataFrame = field(default_factory=lambda: _unfinished_table([], []))
    problems: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    varying: list[str] = field(default_factory=list)

    def key(self, typed: str) -> str:
        """The column of a config key that varies. A key's last part will do, if no other ends in it."""
        return settings.full_key(typed, ["strength"] * (self.runs["strength"].nunique() > 1) + self.varying)

    def along(self, typed: str) -> pd.DataFrame:
        """`runs`, with variants that leave one key out, so that each is a curve over that key."""
        key = self.key(typed)
        kept = self.runs[self.runs[key].notna()]
        runs = records_of(kept)
        if key != "strength":
            variants.relabel_without(key, runs)
        return kept.assign(variant=[run.variant for run in runs])

    def left_out(self) -> list[str]:
        """`problems` in a few sentences, with the rows or files of one reason together."""
        origins: dict[tuple[str, str], list[str]] = defaultdict(list)
        for origin, reason in self.problems:
            path, is_row, row = origin.rpartition(", row ")
            origins[path if is_row else "", reason].append(row)
        sentences = [
            f"Left out {counted(len(where), 'row')} of {path} ({some(where, 8)}): {reason}"
            if path
            else f"Left out {some(where, 3)}: {reason}"
            for (path, reason), where in origins.items()
        ]
        more = [f"In all, {len(self.problems):,} records could not be read."] * (len(sentences) > 5)
        return [*sentences[:5], *more]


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
    """Write the finished runs to `path`, without paths of this machine, and beside it what else is known."""
    write_csv(results.runs.drop(columns="folder", errors="ignore"), path)
    causes = results.unfinished["cause"].str.replace(_FOLDERS_OF_A_PATH, "", regex=True)
    declared = [
        {"key": key, **asdict(score)}
        for key in results.runs.columns
        if not key.startswith("sampled_") and not names.built_in(key) and (score := names.describe(key))
    ]
    for beside, frame in (
        (table.unfinished_path(path), results.unfinished.assign(cause=causes)),
        (table.declarations_path(path), pd.DataFrame(declared)),
    ):
        if frame.empty:
            beside.unlink(missing_ok=True)
        else:
            write_csv(frame, beside)


def load_curves(results: Results) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
    """The scores that `score_every` took, a row per run and step; and the files that could not be read."""
    labels, reading, curves = [*LABEL_COLUMNS, "variant"], Reading(), []
    for run in results.runs[results.runs["folder"] != ""][[*labels, "folder"]].to_dict("records"):
        path = Path(run.pop("folder"), records.SCORE_LOG)
        try:
            curves += [run | row for row in folders.read_score_log(path)]
        except InputError as error:
            reading.skip(path, error)
    columns = dict.fromkeys([*labels, "step", *(key for row in curves for key in row)])
    return pd.DataFrame(curves, columns=list(columns)).astype({"strength": float}), reading.problems


def records_of(frame: pd.DataFrame) -> list[RunRecord]:
    """The settings behind the rows of `Results.runs` or `Results.unfinished`."""
    known = frame.reindex(columns=[*LABEL_COLUMNS, "settings", "steps", "variant"], fill_value="")
    return [
        RunRecord(
            **{
                **row,
                "settings": settings.from_text(row["settings"]),
                "steps": row["steps"] and int(row["steps"]),
            }
        )
        for row in table.rows(known)
    ]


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
    for run in done:
        run.learned_nothing |= records.learned_nothing(run.values)
        sampler = settings.value_of(run, "sampler.name")
        # The study's six models learn from the images alone, whatever else their sampler gives.
        if sampler in settings.SUPERVISION and run.model not in study.MODELS:
            run.supervision = str(sampler)
    # One name for a model, also where some of its runs are from before it had one.
    display_names = {run.model: run.display_name for run in sorted(done, key=lambda run: run.display_name)}
    shown = Counter(name or study.MODEL_NAMES.get(model, model) for model, name in display_names.items())
    display_names |= {model: f"{name} ({model})" for model, name in display_names.items() if shown[name] > 1}
    for run in done:
        run.display_name = display_names[run.model]
    names.adopt(display_names, reading.declared)
    taken = {key for run in done for key in run.values}
    varying = [key for key in settings.varying_keys(done) if key not in taken]
    return Results(
        _runs_table(done, varying),
        _unfinished_table(others, done),
        list(dict.fromkeys(reading.problems)),
        [*dict.fromkeys(reading.notes), *notes, *_origin_notes(done)],
        varying,
    )


def _origin_notes(runs: list[RunRecord]) -> list[str]:
    """What a reader must know of how runs were trained and scored, even if all are alike in it."""
    notes = []
    if imported := sum(run.settings.get("imported") == settings.ORIGINAL for run in runs):
        notes.append(f"Trained by disentanglement_lib and imported: {counted(imported, 'run')}.")
    if len({run.settings.get("likelihood") for run in runs}) > 1:
        notes.append("The likelihoods differ, so reconstructions and ELBOs are in different units.")
    scored_on = Counter(
        "that same correlated distribution"
        if run.settings.get("scoring.distribution") == "training"
        else "uniformly drawn factors"
        for run in runs
        if run.settings.get("sampler.name") == "correlated"
    )
    return notes + [
        f"Trained on correlated factors and scored on {distribution}: {counted(count, 'run')}."
        for distribution, count in scored_on.items()
    ]


def _runs_table(runs: list[RunRecord], varying: list[str]) -> pd.DataFrame:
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
    keys = pd.DataFrame({key: _key_column(runs, key) for key in varying if key != "steps"})
    return pd.concat([_columns(runs, LABEL_COLUMNS), values, keys, _columns(runs, DETAIL_COLUMNS)], axis=1)


def _key_column(runs: list[RunRecord], key: str) -> pd.Series:
    """Numbers if every value is one, or else text. It is empty for runs that have no such key."""
    spelled = [settings.value_of(run, key) for run in runs]
    column = pd.Series([value and settings.plain(value) for value in spelled], dtype="str")
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers if numbers.count() == column.count() else column


def _unfinished_table(runs: list[RunRecord], done: list[RunRecord]) -> pd.DataFrame:
    """A run that is in several inputs counts once, by what says most about it."""

    def identity(run: RunRecord) -> tuple[object, ...]:
        return run.id or settings.as_text(run.settings), run.dataset, run.model, run.strength, run.seed

    finished = {identity(run) for run in done if run.id}
    distinct: dict[object, RunRecord] = {}
    for run in sorted(runs, key=lambda run: UNFINISHED.index(run.status)):
        if identity(run) not in finished:
            distinct.setdefault(identity(run), run)
    listing = _columns(list(distinct.values()), _UNFINISHED_COLUMNS)
    return listing.sort_values([*LABEL_COLUMNS, "id"], ignore_index=True)


def _columns(runs: list[RunRecord], columns: Sequence[str]) -> pd.DataFrame:
    steps = "float64" if any(run.steps is None for run in runs) else "int64"
    types = {"strength": "float64", "seed": "int64", "steps": steps, "learned_nothing": "bool"}
    return pd.DataFrame(
        {
            name: pd.Series([getattr(run, name) for run in runs], dtype=types[name])
            if name in types
            else pd.Series([_text(run, name) for run in runs], dtype="str")
            for name in columns
        }
    )


def _text(run: RunRecord, name: str) -> str:
    text: str = settings.as_text(run.settings) if name == "settings" else getattr(run, name)
    # pandas cannot hold the name of a folder that is not valid UTF-8.
    return text.encode(errors="replace").decode()
