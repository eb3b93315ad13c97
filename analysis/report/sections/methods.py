"""The section for a user's own paper: the table of methods, the verdict of `compare`, and their figures."""

from collections.abc import Sequence
from contextlib import suppress

import pandas as pd

from disweep.analysis import names
from disweep.analysis.compare import Comparison, compare
from disweep.analysis.figures.catalogue import FigureSpec
from disweep.analysis.figures.methods import best_strengths, compared_scores
from disweep.analysis.report.elements import BLANK, ReportFigure, ReportSection, ReportTable, number
from disweep.analysis.report.output import Gallery, file_safe
from disweep.analysis.runs import Results
from disweep.analysis.stats.grid import SETTING
from disweep.analysis.summary import LEARNED_NOTHING, in_reading_order
from disweep.common.errors import InputError
from disweep.common.text import counted
from disweep.config import study

MAX_CANDIDATES = 6
_SUPERVISION_TAGS = {"": "", "pairs": " [pairs]", "labelled": " [labels]"}


def methods_section(
    comparisons: Sequence[Comparison], figures: Sequence[FigureSpec], gallery: Gallery
) -> ReportSection:
    summary = gallery.summary
    answer = " ".join(
        f"The verdict on {_label(each.candidate)} is: {each.verdict}. {each.summary}" for each in comparisons
    ) or (
        "The table gives each method's scores over seeds. To test whether one is better than the others, "
        "add --candidate MODEL."
    )
    warnings = dict.fromkeys(warning for each in comparisons for warning in each.warnings)
    best, rule = best_strengths(summary)
    exhibits: list[ReportTable | ReportFigure] = [
        methods_table("methods", "Methods", best, compared_scores(summary), rule),
        *(_verdict_table(each, first=each is comparisons[0]) for each in comparisons),
        *map(gallery.add, figures),
    ]
    if rule:
        exhibits.append(
            methods_table("tables/settings", "Every strength", summary.runs, compared_scores(summary))
        )
    return ReportSection("methods", "The methods side by side", answer, list(warnings), exhibits)


def comparisons_for(
    results: Results, candidate: str | None, baselines: Sequence[str] | None, metrics: Sequence[str] | None
) -> list[Comparison]:
    """On `candidate`; or else on each model that is not the study's, against those that are."""
    if candidate:
        return [compare(results, candidate, baselines=baselines, metrics=metrics)]
    if baselines:
        raise InputError("Baselines need a candidate to be compared with. Add --candidate MODEL.")
    models, found = names.ordered(results.runs["model"], names.MODELS), []
    baselines = [model for model in models if model in study.MODELS]
    for model in [model for model in models if baselines and model not in baselines][:MAX_CANDIDATES]:
        # Nobody asked for this verdict, so runs that allow none are no error.
        with suppress(InputError):
            found.append(compare(results, model, baselines=baselines, metrics=metrics))
    return found


def methods_table(
    path: str, title: str, runs: pd.DataFrame, scores: Sequence[str], rule: str = ""
) -> ReportTable:
    """A row per setting of `runs`, with each score's mean and standard deviation over seeds."""
    groups = runs.groupby(["dataset", *SETTING], dropna=False)
    columns = {
        "runs": groups.size(),
        LEARNED_NOTHING: groups[LEARNED_NOTHING].sum(),
        "supervision": groups["supervision"].max(),
    }
    columns |= {f"{key}_{how}": groups[key].agg(how) for key in scores for how in ("mean", "std")}
    data = in_reading_order(pd.DataFrame(columns).reset_index())
    data.insert(4, "method", [*map(names.method_label, data["model"], data["variant"])])
    rows = [
        names.setting_label(*(row[key] for key in SETTING))
        + _SUPERVISION_TAGS.get(row["supervision"], f" [{row['supervision']}]")
        + "†" * bool(row[LEARNED_NOTHING])
        for row in data.to_dict("records")
    ]
    text = [("Dataset", [*map(names.dataset_label, data["dataset"])]), ("Method at strength", rows)]
    seeds = "seeds"
    if data["runs"].nunique() == 1:
        seeds = counted(int(data["runs"].iloc[0]), "seed")
    else:
        text.append(("Seeds", [*map(str, data["runs"])]))
    for key in scores:
        spec = ".3f" if data[f"{key}_mean"].abs().max() < 10 else ".1f"
        lower = names.direction(key) < 0 or key.startswith("reconstruction")
        cells = [_spread(mean, std, spec) for mean, std in data[[f"{key}_mean", f"{key}_std"]].to_numpy()]
        text.append((names.score_label(key) + "↓" * lower, cells))
    shown = pd.DataFrame(zip(*(cells for _, cells in text), strict=True), columns=[head for head, _ in text])
    notes = [
        f"Mean ± standard deviation over {seeds}.",
        rule,
        "↓ Lower is better." * any("↓" in head for head, _ in text),
        "Brackets name a method's supervision." * bool((data["supervision"] != "").any()),
        "† Some or all of its runs learned nothing." * bool(data[LEARNED_NOTHING].any()),
    ]
    caption, needs = " ".join(filter(None, notes)), "a finished run"
    return ReportTable(path, title, caption, data, shown, 2, folded="/" in path, needs=needs, grouped=True)


def _spread(mean: float, std: float, spec: str) -> str:
    return BLANK if pd.isna(mean) else number(mean, spec) + f"±{number(std, spec)}" * pd.notna(std)


def _verdict_table(comparison: Comparison, *, first: bool) -> ReportTable:
    path = "verdict" if first else f"tables/verdict_{file_safe(comparison.candidate)}"
    data = comparison.cells.assign(candidate=comparison.candidate, verdict=comparison.verdict)
    title = f"The verdict on {_label(comparison.candidate)}"
    return ReportTable(path, title, comparison.caption, data, comparison.table(), 2, grouped=True)


def _label(contender: str) -> str:
    model, _, variant = contender.partition(":")
    return names.method_label(model, variant)
