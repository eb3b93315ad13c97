"""The top of the page: what was run, what is not there, and how it differs from the study."""

from collections import Counter, defaultdict
from typing import Any

import pandas as pd

from disweep.analysis import names
from disweep.analysis.loading import settings
from disweep.analysis.report.elements import BLANK, ReportTable
from disweep.analysis.runs import Results, records_of
from disweep.analysis.stats.grid import SETTING, by_dataset, seeds_per_setting
from disweep.analysis.summary import (
    LEARNED_NOTHING,
    MAX_DRAWN_METRICS,
    Summary,
    in_reading_order,
    methods_of,
    rows_of,
)
from disweep.common.text import counted, listed, some
from disweep.config import study

MAX_LISTED = 6


def overview(results: Results, summary: Summary) -> dict[str, Any]:
    """What the template shows above the sections."""
    runs, statuses = summary.runs, Counter(results.unfinished["status"])
    absent = {status: statuses[status] for status in ("missing", "failed", "diverged")}
    return {
        "summary": _summary(summary),
        "counts": {
            "finished": len(runs),
            "of them learned nothing": int(runs[LEARNED_NOTHING].sum()),
            **absent,
            "unreadable": len(results.problems),
        },
        "scaled_down": _scaled_down(runs),
        "idle": _idle_note(runs),
        "coverage": _coverage_table(summary),
        "unfinished": _unfinished_table(results.unfinished),
        "differences": [*_grid_differences(summary), *_setting_differences(runs)] if len(runs) else [],
        "notes": [
            *results.notes,
            *_width_notes(runs),
            *_supervision_notes(summary),
            *_metric_notes(summary),
        ],
        "problems": results.problems,
    }


def cautions(summary: Summary) -> list[str]:
    """What someone who draws one figure, and never sees the page, must still be told."""
    return [*filter(None, [_idle_note(summary.runs)]), *_width_notes(summary.runs)]


def _idle_note(runs: pd.DataFrame) -> str:
    idle = in_reading_order(runs[runs[LEARNED_NOTHING]])
    if idle.empty:
        return ""
    places = []
    for dataset, part in by_dataset(idle):
        labels = dict.fromkeys(map(names.setting_label, *(part[key] for key in SETTING)))
        places.append(f"{_some(list(labels))} on {names.dataset_label(dataset)}")
    return (
        f"{counted(len(idle), 'run')} learned nothing, reconstructing hardly better than the mean image: "
        f"{'; '.join(places)}. They are counted, and marked in figures and tables."
    )


def _width_notes(runs: pd.DataFrame) -> list[str]:
    distinct = records_of(runs.drop_duplicates("settings"))
    widths = names.ordered((str(settings.value_of(run, "latents")) for run in distinct), {})
    if len(widths) < 2:
        return []
    return [
        f"These runs have {_some(widths, 'or')} latents. Scores are not comparable across widths: idle "
        "latents alone can raise DCI disentanglement and completeness."
    ]


def _supervision_notes(summary: Summary) -> list[str]:
    runs, notes = summary.runs, []
    given = [
        f"{_some([names.method_label(*method) for method in methods_of(part)])} had "
        f"{settings.SUPERVISION.get(str(kind), str(kind))}"
        for kind, part in runs[runs["supervision"] != ""].groupby("supervision")
    ]
    if given:
        others = len(summary.unsupervised.runs)
        use = f"rest on the other {counted(others, 'run')} alone" if others else "are not tested"
        notes.append(
            f"Supervision: {'; '.join(given)}. The paper's findings are about models that have none, so "
            f"its five answers and its published numbers {use}."
        )
    return notes


def _summary(summary: Summary) -> str:
    runs = summary.runs
    if runs.empty:
        return "No run has finished."
    studies = sorted(set(runs["study"]) - {""})
    models, datasets = (counted(runs[kind].nunique(), kind) for kind in ("model", "dataset"))
    return (
        f"{counted(len(runs), 'finished run')}{f' of study {_some(studies)}' if studies else ''}: "
        f"{models} on {datasets}, "
        f"with {counted(seeds_per_setting(runs), 'seed')} in the median setting."
    )


def _metric_notes(summary: Summary) -> list[str]:
    notes = []
    if undrawn := summary.metrics[MAX_DRAWN_METRICS:]:
        notes.append(f"Figures hold {MAX_DRAWN_METRICS} metrics. Only the tables have {_some(undrawn)}.")
    if len(summary.runs) and not summary.metrics:
        notes.append(
            "No run has a disentanglement score. If the data has factors, repeating the run command with "
            "metrics=all scores the kept weights without training again."
        )
    elif len(summary.runs) and not summary.present(names.SIX_METRICS):
        stand_ins = _some([*map(names.score_label, summary.headline_metrics)])
        notes.append(
            f"No run has any of Locatello et al.'s six metrics, so their questions are put to {stand_ins}."
        )
    return notes


def _scaled_down(runs: pd.DataFrame) -> str:
    """A warning if any run is from a scaled-down study, or was trained for less than its study's steps."""
    small = 0
    for name, model, steps in runs[["study", "model", "steps"]].to_numpy():
        preset = study.shipped("study", name)
        full_steps = preset["steps"] if isinstance(preset.get("steps"), int) else study.steps(model)
        small += preset.get("study", {}).get("scaled_down", False) or steps < full_steps
    if not small:
        return ""
    subject = "These runs are" if small == len(runs) else f"{small:,} of these {len(runs):,} runs are"
    return (
        f"{subject} smaller or shorter than the papers'. So each verdict holds at this scale only: it says "
        "how these runs behave, and not whether a paper was right."
    )


def _coverage_table(summary: Summary) -> ReportTable:
    data = summary.runs.groupby(["dataset", *SETTING], dropna=False).size().rename("runs").reset_index()
    data = summary.with_learned_nothing(data)
    lines = []
    for method in methods_of(data):
        part = rows_of(data, method)
        strengths = ", ".join(map(names.strength_label, part["strength"].drop_duplicates().sort_values()))
        totals = part.groupby("dataset")[["runs", LEARNED_NOTHING]].sum()
        cells = {name: f"{runs} ({idle})" if idle else str(runs) for name, runs, idle in totals.itertuples()}
        counts = [cells.get(name, BLANK) for name in summary.datasets]
        lines.append([names.method_label(*method), strengths, *counts])
    shown = pd.DataFrame(lines, columns=["Model", "Strengths", *map(names.dataset_label, summary.datasets)])
    caption = "Finished runs per model and dataset." + " Brackets count those that learned nothing." * any(
        data[LEARNED_NOTHING]
    )
    return ReportTable(
        "tables/coverage", "Runs", caption, in_reading_order(data), shown, 2, folded=len(shown) > 12
    )


def _unfinished_table(unfinished: pd.DataFrame) -> ReportTable:
    models = unfinished.fillna({"cause": ""}).groupby(["status", "dataset", "cause"])["model"]
    groups = pd.DataFrame({"models": models.unique().map(", ".join), "runs": models.size()}).reset_index()
    shown = groups.astype(str).replace("", BLANK).rename(columns=str.capitalize)
    caption = "Runs without a result, which no figure includes. runs_unfinished.csv lists each one."
    return ReportTable(
        "tables/unfinished", "Missing, failed and diverged", caption, groups, shown, 4, len(shown) > 12
    )


def _grid_differences(summary: Summary) -> list[str]:
    runs, found = summary.runs, []
    for kind, theirs in (("dataset", names.STUDY_DATASETS), ("model", names.MODELS)):
        present = names.ordered(runs[kind], theirs)
        if absent := [label for name, label in theirs.items() if name not in present]:
            found.append(f"The study's {kind}s without a run here: {listed(absent)}.")
        if further := [name for name in present if name not in theirs]:
            found.append(f"{kind.capitalize()}s that are not the study's: {_some(further)}.")
    other = [
        names.MODELS[model]
        for model in names.ordered(runs["model"], names.MODELS)
        if model in names.MODELS
        and set(runs["strength"][runs["model"] == model]) != set(study.shipped("model", model)["strengths"])
    ]
    if other:
        found.append(f"Models not run at exactly the study's six strengths: {listed(other)}.")
    if (seeds := seeds_per_setting(runs)) != study.SEEDS:
        found.append(f"{counted(seeds, 'seed')} in the median setting, where the study has {study.SEEDS}.")
    if unscored := [key for key in names.SIX_METRICS if key not in summary.metrics]:
        found.append(f"The study's metrics that no run has: {listed(unscored)}.")
    return found


def _setting_differences(runs: pd.DataFrame) -> list[str]:
    """A line for each set of runs, with the settings in which exactly those runs differ from the study."""
    spellings = runs["settings"].value_counts()
    values: dict[str, dict[str, str]] = defaultdict(dict)
    for text in map(str, spellings.index):
        for key, value in settings.departures(text).items():
            values[key][text] = value
    lines: dict[frozenset[str], list[str]] = defaultdict(list)
    for key, by_text in sorted(values.items()):
        lines[frozenset(by_text)].append(f"{key} = {_some(names.ordered(by_text.values(), {}), 'or')}")
    groups = sorted(
        ((int(spellings[list(texts)].sum()), line) for texts, line in lines.items()), reverse=True
    )
    return [
        f"In {'every run' if count == len(runs) else counted(count, 'run')}: {'; '.join(line)}."
        for count, line in groups
    ]


def _some(words: list[str], conjunction: str = "and") -> str:
    return some(words, MAX_LISTED, conjunction)
