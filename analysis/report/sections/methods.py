"""The section for a user's own paper: the table of methods, the verdict of `compare`, and their figures."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd

from disweep.analysis import names
from disweep.analysis.compare import Comparison, compare, text
from disweep.analysis.compare.tuning import FEWEST_SEEDS
from disweep.analysis.figures.catalogue import TRAVERSALS, FigureSpec
from disweep.analysis.figures.methods import best_settings, compared_scores
from disweep.analysis.figures.request import Request, file_safe
from disweep.analysis.report.elements import BLANK, ReportFigure, ReportSection, ReportTable, number
from disweep.analysis.report.output import Gallery
from disweep.analysis.stats.grid import SETTING, seeds_per_setting
from disweep.analysis.summary import LEARNED_NOTHING, Summary, in_reading_order
from disweep.common.errors import InputError
from disweep.common.text import counted
from disweep.config import study

MAX_CANDIDATES = 6
_SUPERVISION_TAGS = {"": "", "pairs": " [pairs]", "labelled": " [labels]"}


def methods_section(
    comparisons: Sequence[Comparison], figures: Sequence[FigureSpec], gallery: Gallery, *, leads: bool = False
) -> ReportSection:
    """Build the section that sets the methods side by side.

    Args:
        comparisons: The verdicts to show.
        figures: The figures to show after the tables.
        gallery: Draws the figures.
        leads: Whether the page opens with this section. It then starts with pictures, if the runs have any.
    """
    summary = gallery.summary
    best, rule = best_settings(summary)
    answer = " ".join(
        f"The verdict on {text.label(each.candidate, each.glossary)} is: {text.verdict_words(each)}. "
        f"{each.summary}"
        for each in comparisons
    ) or _without_a_verdict(best)
    warnings = dict.fromkeys(
        warning for each in comparisons for warning in each.warnings if warning not in answer
    )
    traversals = [gallery.add(TRAVERSALS)] if leads else []
    exhibits: list[ReportTable | ReportFigure] = [
        *(figure for figure in traversals if figure.pictures),
        methods_table("methods", "Methods", summary, best, rule),
        *(_verdict_table(each, first=each is comparisons[0]) for each in comparisons),
        *map(gallery.add, figures),
    ]
    if len(best) < len(summary.runs):
        exhibits.append(methods_table("tables/settings", "Every setting", summary, summary.runs))
    return ReportSection("methods", "The methods side by side", answer, list(warnings), exhibits)


def _without_a_verdict(shown: pd.DataFrame) -> str:
    if (seeds := seeds_per_setting(shown)) < FEWEST_SEEDS:
        return (
            f"The table gives each method's scores over {counted(seeds, 'seed')}. A test of whether one "
            f"method is better needs {FEWEST_SEEDS} seeds."
        )
    return (
        "The table gives each method's scores over seeds. To test whether one method is better than the "
        "others, add --candidate MODEL."
    )


def comparisons_for(request: Request) -> list[Comparison]:
    """Judge the candidate of `request`, or else each model that is not the study's against those that are."""
    results, metrics = request.results, request.metrics
    if request.candidate:
        return [compare(results, request.candidate, baselines=request.baselines, metrics=metrics)]
    models, comparisons = names.ordered(results.runs["model"], names.MODELS), []
    baselines = [
        model
        for model in names.ordered([*models, *results.unfinished["model"]], names.MODELS)
        if model in study.MODELS
    ]
    for model in [model for model in models if baselines and model not in baselines][:MAX_CANDIDATES]:
        # Nobody asked for this verdict, so runs that allow none are no error.
        with suppress(InputError):
            comparisons.append(compare(results, model, baselines=baselines, metrics=metrics))
    return comparisons


def methods_table(path: str, title: str, summary: Summary, runs: pd.DataFrame, rule: str = "") -> ReportTable:
    """Build a table with a row per setting, and each score's mean and standard deviation over seeds.

    Args:
        path: Where its files go in the report, without an ending.
        title: Its name on the page.
        summary: Gives the scores and their names.
        runs: The runs of the settings to show.
        rule: A sentence on how those settings were chosen.
    """
    scores = compared_scores(summary)
    groups = runs.groupby(["dataset", *SETTING], dropna=False)
    columns = {
        "runs": groups.size(),
        LEARNED_NOTHING: groups[LEARNED_NOTHING].sum(),
        "supervision": groups["supervision"].max(),
    }
    columns |= {f"{key}_{how}": groups[key].agg(how) for key in scores for how in ("mean", "std")}
    data = in_reading_order(pd.DataFrame(columns).reset_index())
    data.insert(4, "method", [*map(summary.glossary.method_label, data["model"], data["variant"])])
    if summary.missing:
        data["provisional"] = True
    rows = [
        summary.glossary.setting_label(*(row[key] for key in SETTING))
        + _SUPERVISION_TAGS.get(row["supervision"], f" [{row['supervision']}]")
        + "†" * bool(row[LEARNED_NOTHING])
        for row in data.to_dict("records")
    ]
    columns_of_text = [
        ("Dataset", [*map(names.dataset_label, data["dataset"])]),
        ("Method at strength", rows),
    ]
    seeds = "seeds"
    if data["runs"].nunique() == 1:
        seeds = counted(int(data["runs"].iloc[0]), "seed")
    else:
        columns_of_text.append(("Seeds", [*map(str, data["runs"])]))
    best: set[tuple[int, int]] = set()
    has_gaps = False
    for key in scores:
        spec = ".3f" if data[f"{key}_mean"].abs().max() < 10 else ".1f"
        lower = summary.glossary.is_lower_better(key)
        cells = [_spread(mean, std, spec) for mean, std in data[[f"{key}_mean", f"{key}_std"]].to_numpy()]
        scored = groups[key].count().rename("scored").reset_index()
        for row, count in enumerate(data[["dataset", *SETTING]].merge(scored)["scored"]):
            if 0 < count < data["runs"].iloc[row]:
                cells[row], has_gaps = f"{cells[row]} ({count})", True
        if lower or summary.glossary.direction(key):
            means = data[f"{key}_mean"].map(f"{{:{spec}}}".format).astype(float) * (-1 if lower else 1)
            rivals = means.groupby(data["dataset"])
            is_best = (means == rivals.transform("max")) & (rivals.transform("count") > 1)
            best |= {(int(row), len(columns_of_text)) for row in np.flatnonzero(is_best)}
        columns_of_text.append((summary.glossary.label(key) + "↓" * lower, cells))
    shown = pd.DataFrame(
        zip(*(cells for _, cells in columns_of_text), strict=True),
        columns=[head for head, _ in columns_of_text],
    )
    notes = [
        f"Mean ± standard deviation over {seeds}.",
        "Where some runs lack a score, the number that have it stands in parentheses." * has_gaps,
        rule,
        "The best mean is bold." * bool(best),
        "↓ Lower is better." * any("↓" in head for head, _ in columns_of_text),
        "Brackets name a method's supervision." * bool((data["supervision"] != "").any()),
        "† Some or all of its runs learned nothing." * bool(data[LEARNED_NOTHING].any()),
        *summary.inequalities,
        summary.provisional_note(),
    ]
    caption, needs = " ".join(filter(None, notes)), "a finished run"
    return ReportTable(
        path, title, caption, data, shown, 2, folded="/" in path, needs=needs, grouped=True, best=best
    )


def _spread(mean: float, std: float, spec: str) -> str:
    return BLANK if pd.isna(mean) else number(mean, spec) + f"±{number(std, spec)}" * pd.notna(std)


def _verdict_table(comparison: Comparison, *, first: bool) -> ReportTable:
    path = "verdict" if first else f"tables/verdict_{file_safe(comparison.candidate)}"
    title = f"The verdict on {text.label(comparison.candidate, comparison.glossary)}"
    return ReportTable(
        path,
        title,
        comparison.caption,
        comparison.as_csv(),
        comparison.table(),
        2,
        grouped=True,
        best=text.better_scores(comparison),
        latex=partial(text.as_verdict_latex, comparison),
    )
