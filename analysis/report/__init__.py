"""From results to a folder of figures and tables with one page that shows them all."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypedDict, Unpack

import pandas as pd
from tqdm import tqdm

from disweep.analysis import names
from disweep.analysis.figures import catalogue
from disweep.analysis.figures.catalogue import FIGURES, FigureSpec
from disweep.analysis.figures.methods import along_key, compared_scores, over_training
from disweep.analysis.report.output import FOLDER, Gallery, file_safe
from disweep.analysis.report.page import INDEX, RUNS, write_page
from disweep.analysis.report.sections.methods import comparisons_for
from disweep.analysis.report.sections.overview import cautions
from disweep.analysis.runs import Results, load_curves, load_results, write_runs_csv
from disweep.analysis.stats.grid import metric_columns
from disweep.analysis.summary import Summary, methods_of
from disweep.common.errors import InputError, unknown
from disweep.common.outputs import staged

__all__ = ["write_figure", "write_report"]

# In inches: a column and the whole text of a two-column paper, such as ICML's.
WIDTHS = {"column": 3.25, "page": 6.75}
NARROWEST, WIDEST = 2, 20
_progress = partial(tqdm, desc="Drawing", unit=" figures", disable=None, leave=False)


class Options(TypedDict, total=False):
    """The flags of `disweep report`, which docs/report.md explains."""

    by: str | Sequence[str] | None
    models: Sequence[str] | None
    datasets: Sequence[str] | None
    metrics: Sequence[str] | None
    width: str | float | None


def write_report(
    inputs: Sequence[Path],
    out: Path,
    *,
    candidate: str | None = None,
    baselines: Sequence[str] | None = None,
    **options: Unpack[Options],
) -> Path:
    """Write the report on `inputs` into `out`, in place of any earlier one, and return its index.html."""
    width, out, everything = _inches(options.get("width")), Path(out), load_results(inputs)
    results, summary, figures = _prepared(everything, options)
    comparisons = comparisons_for(results, candidate, baselines, options.get("metrics"))
    with staged(out, "report", expected=(INDEX, RUNS), replaces="") as stage, _progress() as progress:
        # All the runs, whatever was chosen: this file may be the input, and the only copy.
        write_runs_csv(everything, stage / RUNS)
        write_page(results, comparisons, figures, Gallery(summary, stage, progress, width))
    return out / INDEX


def write_figure(
    inputs: Sequence[Path], out: Path, number: int | str, **options: Unpack[Options]
) -> list[Path]:
    """Write only the figure with this number in Locatello et al., or this name, and return its files."""
    width, out = _inches(options.get("width")), Path(out)
    _, summary, figures = _prepared(load_results(inputs), options)
    named = {
        each.name: each for each in [*figures, catalogue.SEEDS, catalogue.CHOOSING, catalogue.UNFAIRNESS]
    }
    known = {str(place): entry for place, entry in FIGURES.items()} | named
    along = next((name for name in named if name.startswith("by_")), None)
    if number == "by" and not along:
        raise InputError("That figure needs a config key to draw the scores against. Add --by KEY.")
    if not (entry := known.get(str(along if number == "by" else number))):
        raise InputError(
            f"There is no Figure {number}. The paper's figures are 1 to {max(FIGURES)}, and the others are "
            f"{', '.join(named)}."
        )
    with staged(out, "report", replaces=f"{FOLDER}/{entry.name}") as stage, _progress() as progress:
        figure = Gallery(summary, stage, progress, width).add(entry)
        if figure.lacks:
            raise InputError(f"'{entry.title}' cannot be drawn from these results. It needs {figure.lacks}.")
    return [out / f"{picture.path}.{kind}" for picture in figure.pictures for kind in ("pdf", "png", "csv")]


def _prepared(everything: Results, options: Options) -> tuple[Results, Summary, list[FigureSpec]]:
    """The chosen runs, their statistics, and the figures that compare their methods."""
    results = _cut(_cut(everything, "model", options.get("models")), "dataset", options.get("datasets"))
    chosen = options.get("metrics")
    metrics = metric_columns(results.runs, list(dict.fromkeys(chosen))) if chosen else None
    summary = Summary(results.runs, metrics, methods_of(everything.runs))
    by = options.get("by") or []
    along = [
        entry for key in ([by] if isinstance(by, str) else by) for entry in _along(results, summary, key)
    ]
    logged, unreadable = load_curves(results)
    results = replace(results, problems=[*results.problems, *unreadable])
    training = FigureSpec("training", "Scores during training", partial(over_training, logged=logged))
    _warn(results, summary)
    return results, summary, [*along, catalogue.METHODS, catalogue.TRADEOFF, training]


def _cut(results: Results, kind: str, chosen: Sequence[str] | None) -> Results:
    if not chosen:
        return results
    there = names.ordered([*results.runs[kind], *results.unfinished[kind]], {})
    for name in chosen:
        if name not in there:
            raise unknown(kind, name, there)
    runs, unfinished = (table[table[kind].isin(chosen)] for table in (results.runs, results.unfinished))
    note = f"Only these {kind}s are shown and counted: {', '.join(chosen)}. runs.csv has every run."
    return replace(results, runs=runs, unfinished=unfinished, notes=[*results.notes, note])


def _along(results: Results, summary: Summary, typed: str) -> list[FigureSpec]:
    """The scores that methods are compared on against a config key, and then all the others."""
    key, runs = results.key(typed), results.along(typed)
    if runs[key].nunique() < 2:
        raise InputError(
            f"{key} does not vary among the chosen runs. Choose more with --models or --datasets."
        )
    name = f"by_{typed if re.fullmatch(r'[a-z0-9_.]{1,60}', typed) else file_safe(typed)}"
    first = compared_scores(summary)
    rest = [score for score in summary.present(names.SCORES) if score not in first and not summary.chosen]
    draw = partial(along_key, runs=runs, key=key)
    others = (
        [FigureSpec(f"others_{name}", f"Other scores by {key}", partial(draw, scores=rest))] if rest else []
    )
    return [FigureSpec(name, f"Scores by {key}", partial(draw, scores=first)), *others]


def _inches(width: str | float | None) -> float | None:
    if width is None:
        return None
    inches = WIDTHS.get(str(width)) or pd.to_numeric(width, errors="coerce")
    if not NARROWEST <= inches <= WIDEST:
        raise InputError(f"'{width}' is no width. Give column, page, or inches from {NARROWEST} to {WIDEST}.")
    return float(inches)


def _warn(results: Results, summary: Summary) -> None:
    warnings = [*results.notes, *results.left_out(), *cautions(summary)]
    if len(results.unfinished):
        counts = results.unfinished["status"].value_counts()
        warnings.append(f"Runs left out: {', '.join(f'{count:,} {kind}' for kind, count in counts.items())}.")
    for warning in warnings:
        print(f"disweep: {warning}", file=sys.stderr)
