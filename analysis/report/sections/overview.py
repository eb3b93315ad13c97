"""The top of the page: what was run, what is not there, and how it differs from the study."""

from collections import Counter, defaultdict
from typing import Any

import pandas as pd

from disweep.analysis import names
from disweep.analysis.loading import settings
from disweep.analysis.report.elements import BLANK, ReportTable
from disweep.analysis.runs import Results
from disweep.analysis.stats.grid import SETTING, seeds_per_setting
from disweep.analysis.summary import (
    LEARNED_NOTHING,
    MAX_DRAWN_METRICS,
    Summary,
    in_reading_order,
    methods_of,
    rows_of,
)
from disweep.common.text import counted, listed, some
from disweep.config import defaults, study

MAX_LISTED = 6


def overview(results: Results, summary: Summary) -> dict[str, Any]:
    """Return what the template shows of `results` and their `summary`, apart from the sections."""
    runs, statuses = summary.runs, Counter(results.unfinished["status"])
    absent = {status: statuses[status] for status in ("missing", "failed", "diverged")}
    return {
        "summary": _headline(summary),
        "counts": {
            "finished": len(runs),
            "of them learned nothing": int(runs[LEARNED_NOTHING].sum()),
            **absent,
            "unreadable": len(results.problems),
        },
        "scaled_down": _scaled_down(runs),
        "learned_nothing": summary.learned_nothing_note(),
        "provisional": summary.provisional_note(),
        "coverage": _coverage_table(summary),
        "unfinished": _unfinished_table(results.unfinished),
        "differences": [*_grid_differences(summary), *_setting_differences(runs)] if len(runs) else [],
        "notes": [
            *results.notes,
            *filter(None, [summary.width_note()]),
            *summary.inequalities,
            *_supervision_notes(summary),
            *_metric_notes(summary),
        ],
        "problems": results.problems,
    }


def _supervision_notes(summary: Summary) -> list[str]:
    runs, notes = summary.runs, []
    given = [
        f"{_some([summary.glossary.method_label(*method) for method in methods_of(part)])} had "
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


def _headline(summary: Summary) -> str:
    runs = summary.runs
    if runs.empty:
        return "No run has finished."
    studies = sorted(set(runs["study"]) - {""})
    models, datasets = (counted(runs[kind].nunique(), kind) for kind in ("model", "dataset"))
    return (
        f"{counted(len(runs), 'finished run')}{f' of study {_some(studies)}' if studies else ''}: "
        f"{models} on {datasets}, "
        f"with {_seeds(runs)}."
    )


def _seeds(runs: pd.DataFrame) -> str:
    are_equal = runs.groupby(["dataset", *SETTING], dropna=False).size().nunique() == 1
    return f"{counted(seeds_per_setting(runs), 'seed')} {'per' if are_equal else 'in the median'} setting"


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
        stand_ins = _some([*map(summary.glossary.label, summary.headline_metrics)])
        notes.append(
            f"No run has any of Locatello et al.'s six metrics, so their questions are put to {stand_ins}."
        )
    return notes


def _scaled_down(runs: pd.DataFrame) -> str:
    """A warning if any run is from a scaled-down study, or was trained for less than its study's steps."""
    small = 0
    for name, model, steps in runs[["study", "model", "steps"]].to_numpy():
        preset = defaults.written("study", name)
        full_steps = preset["steps"] if isinstance(preset.get("steps"), int) else defaults.steps(model)
        small += preset.get("study", {}).get("scaled_down", False) or steps < full_steps
    if not small:
        return ""
    subject = "These runs are" if small == len(runs) else f"{small:,} of these {len(runs):,} runs are"
    return (
        f"{subject} smaller or shorter than the papers', so each verdict holds at this scale only. A verdict "
        "says how these runs behave, and not whether a paper was right."
    )


def _coverage_table(summary: Summary) -> ReportTable:
    data = summary.runs.groupby(["dataset", *SETTING], dropna=False).size().rename("runs").reset_index()
    data = summary.with_learned_nothing(data)
    lines = []
    for method in methods_of(data):
        part = rows_of(data, method)
        strengths = ", ".join(map(names.strength_label, part["strength"].drop_duplicates().sort_values()))
        totals = part.groupby("dataset")[["runs", LEARNED_NOTHING]].sum()
        cells = {
            name: f"{runs} ({flagged})" if flagged else str(runs)
            for name, runs, flagged in totals.itertuples()
        }
        counts = [cells.get(name, BLANK) for name in summary.datasets]
        lines.append([summary.glossary.method_label(*method), strengths, *counts])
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
    runs, sentences = summary.runs, []
    for kind, studied in (("dataset", names.STUDY_DATASETS), ("model", names.MODELS)):
        present = names.ordered(runs[kind], studied)
        if absent := [label for name, label in studied.items() if name not in present]:
            sentences.append(f"The study's {kind}s without a run here: {listed(absent)}.")
        if further := [name for name in present if name not in studied]:
            sentences.append(f"{kind.capitalize()}s that are not the study's: {_some(further)}.")
    other = [
        names.MODELS[model]
        for model in names.ordered(runs["model"], names.MODELS)
        if model in names.MODELS
        and set(runs["strength"][runs["model"] == model])
        != set(defaults.written("model", model)["strengths"])
    ]
    if other:
        sentences.append(f"Models not run at exactly the study's six strengths: {listed(other)}.")
    if seeds_per_setting(runs) != study.SEEDS:
        sentences.append(f"{_seeds(runs)}, where the study has {study.SEEDS}.")
    if unscored := [key for key in names.SIX_METRICS if key not in summary.metrics]:
        sentences.append(f"The study's metrics that no run has: {listed(unscored)}.")
    return sentences


def _setting_differences(runs: pd.DataFrame) -> list[str]:
    """A line for each set of runs, with the settings in which exactly those runs differ from the study."""
    counts = runs["settings"].value_counts(sort=False)
    values: dict[str, dict[int, str]] = defaultdict(dict)
    for place, changed in enumerate(settings.of_rows(counts.index.to_frame(name="settings"))):
        for key, value in settings.departures(changed).items():
            values[key][place] = value
    lines: dict[frozenset[int], list[str]] = defaultdict(list)
    for key, by_place in sorted(values.items()):
        lines[frozenset(by_place)].append(f"{key} = {_some(names.ordered(by_place.values(), {}), 'or')}")
    sentences = []
    for places, line in lines.items():
        models = runs["model"][runs["settings"].isin(counts.index[list(places)])]
        whose = f"{counted(len(models), 'run')} of {_some(names.ordered(models, names.MODELS))}"
        sentences.append(
            (len(models), f"In {'every run' if len(models) == len(runs) else whose}: {'; '.join(line)}.")
        )
    return [sentence for _, sentence in sorted(sentences, reverse=True)]


def _some(words: list[str], conjunction: str = "and") -> str:
    return some(words, MAX_LISTED, conjunction)
