"""Runs from a table shaped like runs.csv: a report's, or one that a user put together."""

import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from disweep import study
from disweep.analysis import names
from disweep.analysis.loading import settings, variants
from disweep.analysis.loading.run import (
    DETAIL_COLUMNS,
    LABEL_COLUMNS,
    UNFINISHED,
    Reading,
    Run,
    finite,
    strength_of,
    whole_number,
)
from disweep.errors import InputError
from disweep.tables import read_table
from disweep.text import listed

_TEXT = ("dataset", "model", "study", "id", "variant", "settings", "folder", "status", "cause")
_DESCRIPTIVE = {*LABEL_COLUMNS, *DETAIL_COLUMNS, *_TEXT}
_MEASURED = {*names.SCORES, "seconds", "mean_image_reconstruction"}
_KNOWN = _DESCRIPTIVE | _MEASURED | {f"sampled_{key}" for key in names.SCORES}
_CONFIG_KEYS = re.compile(
    r"batch_size|latents|holdout|precision|lr|(model|network|optimizer|dataset|scoring)\..+"
)


def unfinished_path(path: Path) -> Path:
    """runs.csv has finished runs only; the others are in a file beside it."""
    return path.with_name(f"{path.stem}_unfinished.csv")


def read_file(path: Path, reading: Reading) -> None:
    read_frame(read_table(path), str(path), reading)
    if (beside := unfinished_path(path)).exists():
        try:
            read_frame(read_table(beside), str(beside), reading)
        except InputError as error:
            reading.pass_over(beside, error)


def read_frame(frame: pd.DataFrame, origin: str, reading: Reading) -> None:
    frame = _with_our_names(frame, origin)
    own = _setting_columns(frame, origin, reading)
    scores = [
        name
        for name in frame.columns
        if name not in _DESCRIPTIVE and name not in own and _is_numeric(frame[name])
    ]
    with_strength = set(frame["model"][frame["strength"].notna()])
    runs = []
    for number, row in enumerate(frame.astype(object).where(frame.notna(), None).to_dict("records"), 1):
        try:
            if row["strength"] is None and row["model"] in with_strength:
                raise InputError("It has no strength, unlike other runs of its model.")
            runs.append(_run(row, scores, own))
        except InputError as error:
            reading.pass_over(f"{origin}, row {number}", error)
    _keep_users_variants([run for run in runs if run.status == "done"])
    reading.runs += runs


def _with_our_names(frame: pd.DataFrame, origin: str) -> pd.DataFrame:
    """Spreadsheets turn `dci_disentanglement` into `DCI Disentanglement`."""
    ours = [re.sub(r"[\s-]+", "_", str(name).strip().lower()) for name in frame]
    frame = frame.set_axis(
        [new if new in _KNOWN else str(old) for new, old in zip(ours, frame, strict=True)], axis=1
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
    for name in frame:
        if name in _KNOWN and name not in _TEXT and not _is_numeric(frame[name]):
            numbers = pd.to_numeric(frame[name], errors="coerce")
            if (words := frame[name][numbers.isna()].dropna()).size:
                raise InputError(
                    f"{origin}: column '{name}' has {words.iloc[0]!r}, which is not a number. "
                    "Correct it, or leave the cell empty."
                )
            frame[name] = numbers
    return frame


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _setting_columns(frame: pd.DataFrame, origin: str, reading: Reading) -> list[str]:
    """A user's columns that are settings: config keys, and those that tell one seed's rows apart."""
    extra = [
        name
        for name in frame.columns
        if name not in _KNOWN and not name.startswith(("sampled_", names.ATTRIBUTE_ACCURACY))
    ]
    own = [name for name in extra if _CONFIG_KEYS.fullmatch(name)]
    key = [name for name in (*LABEL_COLUMNS, "steps", "variant", "settings") if name in frame]
    # A setting's values repeat, and a measurement's do not.
    repeating = [
        name
        for name in extra
        if name not in own and 1 < frame[name].nunique(dropna=False) <= frame[name].count() / 2
    ]
    unused = []
    for name in sorted(repeating, key=lambda name: frame[name].nunique()):
        if frame.duplicated([*key, *own, name]).sum() < frame.duplicated([*key, *own]).sum():
            own.append(name)
        elif f"sampled_{name}" not in frame:
            unused.append(name)
    seeds = frame.groupby([name for name in (*key, *own) if name != "seed"], dropna=False)
    if doubtful := [f"'{name}'" for name in unused if seeds[name].nunique().max() > 1]:
        reading.notes.append(
            f"In {Path(origin).name}, rows taken as seeds of one setting differ in {listed(doubtful)}. "
            "If that is a setting, put it in a column called variant."
        )
    return own


def _run(row: Mapping[Hashable, Any], scores: list[str], own: list[str]) -> Run:
    text = {name: "" if row.get(name) is None else _as_text(row[name]) for name in _TEXT}
    for name in ("dataset", "model", "seed"):
        if row[name] in (None, ""):
            raise InputError(f"It has no {name}.")
    status = text["status"].lower()
    run = Run(
        text["dataset"],
        text["model"],
        strength_of(row["strength"]),
        whole_number("seed", row["seed"]),
        values={name: finite(row[name]) for name in scores},
        settings=settings.from_text(text["settings"]),
        steps=None if row.get("steps") is None else whole_number("steps", row["steps"]),
        study=text["study"],
        id=text["id"],
        variant=text["variant"],
        folder=text["folder"],
        status=status if status in UNFINISHED else "done",
        cause=text["cause"],
    )
    given = {name: row[name] for name in own} | ({} if run.steps is None else {"steps": run.steps})
    run.settings |= settings.differences(given, study.settings(run.dataset, run.model, run.strength))
    return run


def _as_text(cell: Any) -> str:
    return settings.spell(cell) if isinstance(cell, float) else str(cell)


def _keep_users_variants(runs: list[Run]) -> None:
    """A report's labels are worked out again from all the inputs; any other label is a setting."""
    for group in variants.by_dataset_and_model(runs):
        if [run.variant for run in group] != variants.labels(group):
            for run in group:
                if run.variant:
                    run.settings[variants.USERS_LABEL] = settings.spell(run.variant)
