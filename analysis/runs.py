"""Results of any origin as one tidy table. docs/file-formats.md describes the inputs."""

import html
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import cast

import pandas as pd

from disweep.analysis import names
from disweep.analysis.loading import dlib, folders, settings, table, variants
from disweep.analysis.loading.run import (
    DETAIL_COLUMNS,
    LABEL_COLUMNS,
    OPTIONAL_COLUMNS,
    UNFINISHED,
    Reading,
    RunRecord,
)
from disweep.common.errors import InputError
from disweep.common.text import counted, some
from disweep.config import study
from disweep.metrics import Score
from disweep.metrics.core.keys import BOOKKEEPING
from disweep.results import records
from disweep.results.folder import RunFolder
from disweep.results.result import learned_nothing
from disweep.tables import write_csv

_TRAINING = ("reconstruction", "kl", "elbo")
_UNFINISHED_COLUMNS = [*LABEL_COLUMNS, "status", "cause", "id", "steps", "settings"]
_INPUTS = "a results folder, a runs.csv, or disentanglement_lib's aggregate JSON or output folder"
_FOLDERS_OF_A_PATH = re.compile(r"(?<![\w:/.])(?:[A-Za-z]:)?(?:[/\\][^\s/\\]+)+[/\\]")


@dataclass(frozen=True)
class Results:
    """Finished runs as a table, and what is known of the others. docs/file-formats.md has the columns.

    Args:
        runs: A row per finished run. Rows are seeds of each other only if they share dataset, model, variant
            and strength.
        unfinished: A row per failed, diverged or missing run.
        problems: The path of each unreadable record, and the reason.
        notes: What was chosen, told apart or left out while reading.
        varying: The config keys that vary among the runs. Each is a column of `runs`.
        declared: The label, role and direction that users' metrics give their scores.
    """

    runs: pd.DataFrame
    unfinished: pd.DataFrame = field(default_factory=lambda: _unfinished_table([], []))
    problems: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    varying: list[str] = field(default_factory=list)
    declared: Mapping[str, Score] = field(default_factory=dict)

    @property
    def glossary(self) -> names.Glossary:
        """The names of these runs' scores and models."""
        return names.Glossary.of(self.runs, self.declared)

    def still_missing(self) -> str:
        """Say in a sentence which models have planned runs that are missing. It is empty if none has."""
        counts = self.unfinished["model"][self.unfinished["status"] == "missing"].value_counts(sort=False)
        if len(counts):
            whose = some([f"{count:,} of {model}" for model, count in counts.items()], 6)
            return f"Planned runs are still missing: {whose}."
        if "provisional" in self.runs and self.runs["provisional"].any():
            models = names.ordered(self.runs["model"][self.runs["provisional"]], names.MODELS)
            return f"Planned runs of {some(models, 6)} were still missing when their table was written."
        return ""

    def key(self, typed: str) -> str:
        """Return the column of the varying config key `typed`.

        Its last part will do, if no other ends in it.
        """
        return settings.full_key(typed, ["strength"] * (self.runs["strength"].nunique() > 1) + self.varying)

    def along(self, *typed: str) -> pd.DataFrame:
        """Return `runs` with variants that leave the keys `typed` out, so that each is a curve over them.

        The column `changes_with_it` names the other settings that change along such a curve.
        """
        keys = [self.key(each) for each in typed]
        kept = self.runs.dropna(subset=keys)
        runs = records_of(kept)
        followers = variants.relabel_without([key for key in keys if key != "strength"], runs)
        return kept.assign(variant=[run.variant for run in runs], changes_with_it=", ".join(followers))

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

    def _repr_html_(self) -> str:
        counts = [f"{len(self.runs):,} finished"]
        counts += [
            f"{count:,} {status}" for status, count in self.unfinished["status"].value_counts().items()
        ]
        shown = self.runs.drop(columns=["id", "settings", "folder", "user_code"], errors="ignore")
        shown = shown.loc[:, (shown.notna() & (shown != "")).any()]
        table = shown.to_html(max_rows=30, max_cols=20, na_rep="", float_format="{:.4g}".format)
        sentences = [f"Runs: {', '.join(counts)}.", *self.notes, *self.left_out()]
        return table + "".join(f"<p>{html.escape(sentence)}</p>" for sentence in sentences)


OneInput = str | os.PathLike[str] | Results | pd.DataFrame
Inputs = OneInput | Sequence[OneInput]
"""Whatever takes results takes any of these."""


def load_results(paths: Inputs) -> Results:
    """Read results into one table. A run that is in several inputs counts once.

    Args:
        paths: An input or a list of them: a results folder, a runs.csv, disentanglement_lib's aggregate or
            output folder, a `Results`, or a DataFrame shaped like runs.csv.

    Examples:
        >>> runs = pd.DataFrame({"dataset": "a", "model": "mine", "strength": 1, "seed": [0, 1], "mig": 0.5})
        >>> load_results(runs).runs["seed"].tolist()
        [0, 1]
    """
    if isinstance(paths, Results):
        return paths
    reading = Reading()
    is_one = isinstance(paths, str | os.PathLike | pd.DataFrame) or not isinstance(paths, Iterable)
    for source in cast(Iterable[OneInput], [paths] if is_one else paths):
        if isinstance(source, Results):
            _read_again(source, reading)
        elif isinstance(source, pd.DataFrame):
            table.read_frame(source, "the table", reading, names.Glossary.of(source.iloc[:0, :0]).scores)
        elif isinstance(source, str | os.PathLike):
            before = len(reading.runs) + len(reading.problems)
            _read(Path(source), reading)
            if len(reading.runs) + len(reading.problems) == before:
                raise InputError(f"{source} holds no runs. Give {_INPUTS}.")
        else:
            raise InputError(f"A {type(source).__name__} is no result. Give paths, Results or a DataFrame.")
    return _results(reading)


def load_runs(out: Path, is_finished: Mapping[Path, bool]) -> Results:
    """Read only the runs that were launched into `out`. `is_finished` has each one's folder."""
    reading = Reading()
    folders.read_launched(out, is_finished, reading)
    return _results(reading) if reading.runs or reading.problems else Results(_runs_table([], []))


def unfinished_for_export(root: Path) -> pd.DataFrame:
    """Return the failed and missing runs of the folder `root`, with no path or cause.

    Datasets keep their stored names, since the export's reader tells them apart anew.
    """
    reading = Reading()
    folders.read_folder(root, reading)
    others = [run for run in reading.runs if run.status != "done"]
    for run in others:
        run.cause, run.settings = (
            "",
            {key: settings.as_exported(value) for key, value in run.settings.items()},
        )
    done = [run for run in reading.runs if run.status == "done"]
    return _unfinished_table(others, done).query("status != 'diverged'")


def write_runs_csv(results: Results, path: Path) -> None:
    """Write the finished runs of `results` to `path`, and beside it what else is known.

    No path of this machine is written.
    """
    write_csv(results.runs.drop(columns="folder", errors="ignore"), path)
    causes = results.unfinished["cause"].str.replace(_FOLDERS_OF_A_PATH, "", regex=True)
    declared = [{"key": key, **asdict(score)} for key, score in results.declared.items()]
    for beside, frame in (
        (table.unfinished_path(path), results.unfinished.assign(cause=causes)),
        (table.declarations_path(path), pd.DataFrame(declared)),
    ):
        if frame.empty:
            beside.unlink(missing_ok=True)
        else:
            write_csv(frame, beside)


def load_curves(results: Inputs) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
    """Return the scores that `score_every` took in the runs of `results`, a row per run and step.

    The second value has the path of each file or curve that was left out, and the reason.
    """
    runs, labels = load_results(results).runs, [*LABEL_COLUMNS, "variant"]
    reading, curves = Reading(), []
    for run in runs[runs["folder"] != ""][[*labels, "folder"]].to_dict("records"):
        folder = RunFolder(Path(run.pop("folder")))
        try:
            curves += [run | row for row in folder.curves(reading.skip)]
        except InputError as error:
            reading.skip(folder.path / records.SCORE_LOG, error)
    columns = dict.fromkeys([*labels, "step", *(key for row in curves for key in row)])
    return pd.DataFrame(curves, columns=list(columns)).astype({"strength": float}), reading.problems


def records_of(frame: pd.DataFrame) -> list[RunRecord]:
    """Return the rows of `frame`, a part of `Results.runs` or `Results.unfinished`, without their values."""
    known = frame.reindex(columns=[*LABEL_COLUMNS, "steps", "variant"], fill_value="")
    return [
        RunRecord(**{**row, "settings": dict(changed), "steps": row["steps"] and int(row["steps"])})
        for row, changed in zip(table.rows(known), settings.of_rows(frame), strict=True)
    ]


def _read_again(results: Results, reading: Reading) -> None:
    runs = table.read_frame(results.runs, "the results", reading, results.declared)
    table.read_unfinished(results.unfinished, "the results", reading, runs)
    reading.problems += results.problems
    reading.notes += results.notes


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
    variants.spell_paths_alike(reading.runs)
    renamed = variants.name_datasets(reading.runs)
    done, notes = variants.separate([run for run in reading.runs if run.status == "done"])
    others = [run for run in reading.runs if run.status != "done"]
    for run in done:
        run.learned_nothing |= learned_nothing(run.values)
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
    taken = dict.fromkeys(key for run in done for key in run.values)
    varying = [key for key in settings.varying_keys(done) if key not in taken]
    unfinished = _unfinished_table(others, done)
    # The flag lets a runs.csv or a DataFrame say so alone, without the list of unfinished runs.
    waiting = set(unfinished["model"][unfinished["status"] == "missing"])
    for run in done:
        run.provisional |= run.model in waiting
    glossary = names.Glossary(reading.declared)
    declared = {
        key: glossary.describe(key) or Score(key)
        for key in dict.fromkeys(key.removeprefix("sampled_") for key in taken)
        if key not in BOOKKEEPING and not names.BUILT_IN.describe(key)
    }
    runs = _runs_table(done, varying)
    if declared:
        # Whatever a user cuts out of this table then knows which way each score is better.
        runs.attrs[names.DECLARED] = {key: asdict(score) for key, score in declared.items()}
    diverged = [*_diverged_twins(others, done), *_diverged_versions(others, done)]
    notes = [*reading.notes, *renamed, *notes, *diverged, *_origin_notes(done)]
    problems = list(dict.fromkeys(reading.problems))
    return Results(runs, unfinished, problems, list(dict.fromkeys(notes)), varying, declared)


def _diverged_versions(unfinished: list[RunRecord], done: list[RunRecord]) -> list[str]:
    """A run that diverged before its method was mended would count against the mended one."""
    versions: dict[tuple[str, str], set[str]] = defaultdict(set)
    for run in done:
        for file, digest in run.user_code.items():
            versions[run.model, file].add(digest)
    others = Counter(
        (run.model, file)
        for run in unfinished
        for file, digest in run.user_code.items()
        if digest not in versions.get((run.model, file), {digest})
    )
    return [
        f"{counted(count, 'run')} of {model} diverged under another version of {file} than its finished "
        "runs. To train them with today's version, launch them with changed_code=retrain."
        for (model, file), count in sorted(others.items())
    ]


def _diverged_twins(unfinished: list[RunRecord], done: list[RunRecord]) -> list[str]:
    finished = {(run.id, run.seed) for run in done if run.id}
    return [
        f"Run {run.id} ({run.model} on {run.dataset}, seed {run.seed}) stands twice: it diverged in one "
        "input and finished in another. The finished one is kept."
        for run in unfinished
        if run.status == "diverged" and (run.id, run.seed) in finished
    ]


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
    optional = [name for name in OPTIONAL_COLUMNS if any(getattr(run, name) for run in runs)]
    details = _columns(runs, [*DETAIL_COLUMNS[:-1], *optional, "folder"])
    return pd.concat([_columns(runs, LABEL_COLUMNS), values, keys, details], axis=1)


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
    types = {
        "strength": "float64",
        "seed": "int64",
        "steps": steps,
        "learned_nothing": "bool",
        "provisional": "bool",
    }
    return pd.DataFrame(
        {
            name: pd.Series([getattr(run, name) for run in runs], dtype=types[name])
            if name in types
            else pd.Series([_text(run, name) for run in runs], dtype="str")
            for name in columns
        }
    )


def _text(run: RunRecord, name: str) -> str:
    value = getattr(run, name)
    text: str = value if isinstance(value, str) else settings.as_text(value)
    # pandas cannot hold the name of a folder that is not valid UTF-8.
    return text.encode(errors="replace").decode()
