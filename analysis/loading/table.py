"""Runs from a table shaped like runs.csv: a report's, or one that a user put together."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from disweep.analysis import names
from disweep.analysis.loading import settings, variants
from disweep.analysis.loading.run import (
    DETAIL_COLUMNS,
    LABEL_COLUMNS,
    MALFORMED,
    OPTIONAL_COLUMNS,
    Reading,
    RunRecord,
    finite,
    strength_of,
    whole_number,
)
from disweep.common.errors import InputError
from disweep.common.text import counted, listed, some
from disweep.metrics import Score
from disweep.metrics.core.keys import BOOKKEEPING
from disweep.tables.reading import read_labelled

# What we and experiment trackers call the ends of a run. Any other word counts as failed.
_STATUSES = {
    "done": ("", "done", "finished", "complete", "completed", "success", "succeeded", "ok"),
    "diverged": ("diverged",),
    "missing": ("missing", "running", "queued", "pending", "scheduled"),
}
_STATUS_OF = {word: status for status, words in _STATUSES.items() for word in words}
_WENT_WRONG = ("failed", "crashed", "killed", "diverged", "cancelled", "error", "timeout")
_TRUE = ("true", "yes", "1")
_NUMBERS = {"strength", "seed", "steps", *BOOKKEEPING}
_DESCRIPTIVE = {*LABEL_COLUMNS, *DETAIL_COLUMNS, *OPTIONAL_COLUMNS, "status", "cause"}
_TEXT = _DESCRIPTIVE - _NUMBERS


def unfinished_path(path: Path) -> Path:
    """Return the file beside the runs.csv at `path` that lists the unfinished runs."""
    return path.with_name(f"{path.stem}_unfinished.csv")


def declarations_path(path: Path) -> Path:
    """Return the file beside the runs.csv at `path` that has what users' metrics declare."""
    return path.with_name(f"{path.stem}_metrics.csv")


def read_file(path: Path, reading: Reading) -> None:
    """Add to `reading` the runs of the table at `path`, and what the two files beside it say."""
    declared: dict[str, Score] = {}
    try:
        if (beside := declarations_path(path)).exists():
            for row in rows(_read_table(beside, reading, header=True)):
                declared[str(row["key"])] = Score(str(row["label"]), row["role"], row["direction"])
    except MALFORMED as error:
        reading.skip(beside, error)
    runs = read_frame(_read_table(path, reading), str(path), reading, declared)
    read_list_of_unfinished(unfinished_path(path), reading, runs)


def read_list_of_unfinished(path: Path, reading: Reading, finished: Sequence[RunRecord] = ()) -> None:
    """Add to `reading` the runs that the file `path`, if there is one, lists beside the `finished` ones."""
    try:
        if path.exists():
            read_unfinished(_read_table(path, reading, header=True), str(path), reading, finished)
    except MALFORMED as error:
        reading.skip(path, error)


def read_unfinished(
    frame: pd.DataFrame, origin: str, reading: Reading, finished: Sequence[RunRecord]
) -> None:
    """Add to `reading` the runs that `frame`, read from `origin`, lists beside the `finished` ones."""
    # Before the file had that column, it did not say which variant a run was.
    unfinished = read_frame(
        frame if "settings" in frame else frame.assign(settings="unknown"), origin, reading
    )
    listed_models = {run.model for run in unfinished if run.status == "missing"}
    for run in finished:
        run.provisional &= run.model not in listed_models


def _read_table(path: Path, reading: Reading, header: bool | None = None) -> pd.DataFrame:
    """A setting may be a word among numbers, as in `sampler.k`, and two statuses may look alike."""

    def is_judged(name: str) -> bool:
        return "." not in name and name.lower() not in _TEXT - {"dataset", "model"}

    table = read_labelled(path, header, is_used=is_judged)
    reading.notes += table.notes
    return table.frame


def read_frame(
    frame: pd.DataFrame, origin: str, reading: Reading, declared: Mapping[str, Score] | None = None
) -> list[RunRecord]:
    """Add the runs of a table to a reading, and return them.

    Args:
        frame: A table shaped like runs.csv.
        origin: What messages call the table.
        reading: Takes the runs, the unreadable rows and the notes.
        declared: What users' metrics declare of its columns.
    """
    glossary = names.Glossary(declared or {})
    reading.declare(glossary.scores)
    frame, notes = _with_usual_names(frame, origin), list[str]()
    extra = [name for name in frame.columns if not _is_known(name) and not glossary.describe(name)]
    _refuse_other_statuses(frame, extra, origin)
    keys, doubtful = _setting_columns(frame, [name for name in extra if not name.startswith("sampled_")])
    scores = [
        name for name in frame.columns if name not in {*_DESCRIPTIVE, *keys} and _is_numeric(frame[name])
    ]
    with_strength = set(frame["model"][frame["strength"].notna()])
    runs = []
    for number, row in enumerate(rows(frame), 1):
        try:
            runs.append(_run(row, scores, keys, needs_strength=row["model"] in with_strength))
        except InputError as error:
            reading.skip(f"{origin}, row {number}", error)
    _keep_users_variants([run for run in runs if run.status == "done"])
    reading.runs += runs

    if doubtful:
        notes.append(
            f"rows taken as seeds of one setting differ in {_quoted(doubtful)}. "
            "If that is a setting, put it in a column called variant."
        )
    notes += _column_notes(frame, [name for name in extra if name not in (*keys, *doubtful)], scores)
    notes += _row_notes(frame, scores)
    reading.notes += [f"In {Path(origin).name}, {note}" for note in notes]
    return runs


def rows(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Return each row of `frame` by column name, with None in the empty cells."""
    columns, cells = list(frame.columns), frame.astype(object).to_numpy(copy=True)
    cells[pd.isna(cells)] = None
    return [dict(zip(columns, row, strict=True)) for row in cells.tolist()]


def _is_known(name: str) -> bool:
    return name in _DESCRIPTIVE or name in _NUMBERS or names.BUILT_IN.describe(name) is not None


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _with_usual_names(frame: pd.DataFrame, origin: str) -> pd.DataFrame:
    """Spreadsheets turn `dci_disentanglement` into `DCI Disentanglement`."""
    usual = [re.sub(r"[\s-]+", "_", str(name).strip().lower()) for name in frame]
    for place, name in enumerate(usual):
        is_words = not _is_numeric(frame.iloc[:, place])
        if "status" not in usual and (name == "state" or (name.endswith(("_status", "_state")) and is_words)):
            usual[place] = "status"
    known = {*filter(_is_known, usual), *settings.config_keys(pd.DataFrame(columns=sorted({*usual})))}
    frame = frame.set_axis(
        [new if new in known else str(old) for new, old in zip(usual, frame, strict=True)], axis=1
    )
    if absent := [name for name in LABEL_COLUMNS if name not in frame]:
        raise InputError(
            f"{origin} has no column {listed(absent, 'or')}. A table of runs needs a header with "
            f"{', '.join(LABEL_COLUMNS)} and the scores; this one starts {', '.join(frame.columns[:6])}."
        )
    if frame.columns.has_duplicates:
        raise InputError(
            f"{origin} has two columns for '{frame.columns[frame.columns.duplicated()][0]}'. Drop one."
        )
    for name in frame.columns:
        if _is_known(name) and name not in _TEXT and not _is_numeric(frame[name]):
            numbers = pd.to_numeric(frame[name], errors="coerce")
            if (words := frame[name][numbers.isna()].dropna()).size:
                raise InputError(
                    f"{origin}: column '{name}' has {words.iloc[0]!r}, which is not a number. "
                    "Correct it, or leave the cell empty."
                )
            frame[name] = numbers
    return frame


def _refuse_other_statuses(frame: pd.DataFrame, extra: list[str], origin: str) -> None:
    """A column that we do not read as the status must not say of a run that is done that it went wrong."""
    done = frame[frame["status"].map(_word).isin(_STATUSES["done"])] if "status" in frame else frame
    for name in extra:
        if (is_flag := _word(name) in _WENT_WRONG) or not _is_numeric(done[name]):
            wrong = done[name].map(_word).isin(_TRUE if is_flag else _WENT_WRONG)
            if wrong.any():
                raise InputError(
                    f"{origin}: column '{name}' says that {counted(int(wrong.sum()), 'run')} went wrong. "
                    "Put `failed` for them in a column called status, or drop the column to count them."
                )


def _word(cell: Any) -> str:
    return "" if pd.isna(cell) else _as_text(cell).strip().lower()


def _setting_columns(frame: pd.DataFrame, extra: list[str]) -> tuple[list[str], list[str]]:
    """The `extra` columns that are settings, and those that might be.

    Settings are the config keys, and the columns that tell one seed's rows apart.
    """
    # A group's name goes first, since the defaults of its other keys depend on it.
    keys = sorted(
        {*settings.config_keys(frame)} & {*extra}, key=lambda name: (not name.endswith(".name"), name)
    )
    key = [name for name in (*LABEL_COLUMNS, "steps", "variant", "settings") if name in frame]
    # A setting's values repeat, and a measurement's do not.
    repeating = [
        name
        for name in extra
        if name not in keys and 1 < frame[name].nunique(dropna=False) <= frame[name].count() / 2
    ]
    unused = []
    for name in sorted(repeating, key=lambda name: frame[name].nunique()):
        if frame.duplicated([*key, *keys, name]).sum() < frame.duplicated([*key, *keys]).sum():
            keys.append(name)
        elif f"sampled_{name}" not in frame:
            unused.append(name)
    seeds = frame.groupby([name for name in (*key, *keys) if name != "seed"], dropna=False)
    return keys, [name for name in unused if seeds[name].nunique().max() > 1]


def _run(row: Mapping[str, Any], scores: list[str], keys: list[str], *, needs_strength: bool) -> RunRecord:
    text = {name: _as_text(row.get(name)) for name in _TEXT}
    for name in ("dataset", "model", "seed"):
        if row[name] in (None, ""):
            raise InputError(
                f"It has no {name}. Fill it in on every row; a merged cell fills only its first."
            )
    if needs_strength and row["strength"] is None:
        raise InputError("It has no strength, unlike other runs of its model.")
    word = text.pop("status").strip().lower()
    if _word(text["supervision"]) in ("none", "no", "false", "unsupervised"):
        text["supervision"] = ""
    run = RunRecord(
        strength=strength_of(row["strength"]),
        seed=whole_number("seed", row["seed"]),
        steps=None if row.get("steps") is None else whole_number("steps", row["steps"]),
        values={name: finite(row[name]) for name in scores},
        settings=settings.from_text(text.pop("settings")),
        learned_nothing=text.pop("learned_nothing").lower() in _TRUE,
        user_code=settings.from_text(text.pop("user_code")),
        provisional=text.pop("provisional").lower() in _TRUE,
        status=_STATUS_OF.get(word, "failed"),
        metrics=None,
        data_file="",
        **text,
    )
    if run.status == "failed" and word != "failed":
        run.cause = run.cause or f"Its status is '{word}'."
    if run.status != "done" and run.variant:
        run.settings[settings.USERS_LABEL] = settings.format_value(run.variant)
    for name in ("steps", *keys):
        if row.get(name) is not None:
            settings.assign(run, name, row[name])
    return run


def _as_text(cell: Any) -> str:
    return "" if cell is None else settings.format_value(cell) if isinstance(cell, float) else str(cell)


def _keep_users_variants(runs: list[RunRecord]) -> None:
    """A report's labels are worked out again from all the inputs; any other label is a setting."""
    for group in variants.by_dataset_and_model(runs):
        if [run.variant for run in group] != variants.labels(group):
            for run in group:
                if run.variant:
                    run.settings[settings.USERS_LABEL] = settings.format_value(run.variant)


def _column_notes(frame: pd.DataFrame, extra: list[str], scores: list[str]) -> list[str]:
    """What was made of the columns that are neither ours nor settings."""
    filled, notes = [name for name in extra if frame[name].notna().any()], []
    if words := [name for name in filled if name not in scores]:
        notes.append(f"columns that are not all numbers were left out: {_quoted(words)}.")
    if numbers := [name for name in filled if name in scores and name.removeprefix("sampled_") == name]:
        notes.append(f"unknown columns were taken as scores for which higher is better: {_quoted(numbers)}.")
    return notes


def _row_notes(frame: pd.DataFrame, scores: list[str]) -> list[str]:
    notes = []
    if "status" in frame:
        words = Counter(frame["status"].map(_word))
        read_as = [
            f"'{word}' as {_STATUS_OF.get(word, 'failed')} ({counted(count, 'row')})"
            for word, count in sorted(words.items())
            if word not in ("failed", *_STATUSES)
        ]
        if read_as and set(words) != {""}:
            notes.append(f"only runs that are done are used, and the status was read so: {some(read_as, 8)}.")
    if infinite := [name for name in scores if np.isinf(frame[name].astype(float)).any()]:
        notes.append(f"infinite values count as undefined in {_quoted(infinite)}.")
    shares = [name for name in scores if name.removeprefix("sampled_") in names.SIX_METRICS]
    if outside := [
        name for name in shares if (frame[name].astype(float) - 0.5).abs().between(0.6, 1e300).any()
    ]:
        notes.append(f"some values of {_quoted(outside)} lie outside 0 to 1, as no such score does.")
    if copies := int(frame.astype(str).duplicated().sum()):
        notes.append(f"a row that repeats another counts once, which leaves out {counted(copies, 'row')}.")
    return notes


def _quoted(columns: list[str]) -> str:
    return some([f"'{name}'" for name in columns], 8)
