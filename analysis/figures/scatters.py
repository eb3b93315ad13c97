"""One score against another, with a point per run or per setting."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from disweep.analysis.figures.drawing import (
    LARGE,
    Axis,
    Drawing,
    Looks,
    Painter,
    Panel,
    Size,
    cross_out,
    datasets_by_scores,
    looks_for,
    padded,
    size_for,
    wrapped,
)
from disweep.analysis.figures.heatmaps import comparable_datasets
from disweep.analysis.names import BUILT_IN, EFFICIENCIES, dataset_label, strength_label
from disweep.analysis.stats.grid import (
    RUN,
    SETTING,
    by_dataset,
    median_table,
    present,
)
from disweep.analysis.summary import LEARNED_NOTHING, Lacking, Summary, is_method, rows_of

MAX_TURNS = 5
_ERROR = "reconstruction_error"
_EFFICIENCY = "Efficiency is the accuracy from 100 examples over that from the most (10,000 in the study)."
_BENEFITS = dict.fromkeys(EFFICIENCIES, _EFFICIENCY) | {
    "unfairness": "Unfairness is how far the predictions of one factor move when only another is changed."
}


def mean_against_sampled(summary: Summary) -> Iterator[Drawing]:
    """Draw Figure 10 from `summary`: the mean code's total correlation against the sampled code's."""
    scores = [*summary.require("sampled_total_correlation"), *summary.require("total_correlation")]
    runs = summary.runs.loc[(summary.runs[scores] > 0).all(axis=1), [*RUN, LEARNED_NOTHING, *scores]]
    runs = _with_a_pair(runs).assign(log_sampled=np.log(runs[scores[0]]), log_mean=np.log(runs[scores[1]]))
    looks, size = looks_for(summary, runs), size_for(min(runs["dataset"].nunique(), 4))
    axes = Axis("Log TC (sampled)"), Axis("Log TC (mean)")
    panels = [
        Panel(points(part, "log_sampled", "log_mean", looks, diagonal=True), size, dataset_label(name), *axes)
        for name, part in by_dataset(runs)
    ]
    caption = (
        "Total correlation of the mean against that of the sampled representation, a point per run in which "
        "both are positive. Above the dashed line the mean is the more correlated."
    )
    yield Drawing(wrapped(panels), runs, caption, looks)


def metric_pairs(summary: Summary) -> Iterator[Drawing]:
    """Draw Figure 11 from `summary`: each metric against each other, per dataset."""
    runs = summary.scored(summary.require_metrics(2))
    runs = _with_a_pair(runs[runs[summary.drawn_metrics].count(axis=1) > 1])
    for dataset, part in summary.focus_first("noisy_dsprites", runs):
        metrics, looks = present(part, summary.drawn_metrics), looks_for(summary, part)
        axes = {metric: Axis(summary.glossary.label(metric), padded(part[metric])) for metric in metrics}
        side = size_for(len(metrics) - 1)[0]
        panels = [
            [Panel(points(part, x, y, looks), (side, side), "", axes[x], axes[y]) for x in metrics[:row]]
            for row, y in enumerate(metrics[1:], 1)
        ]
        caption = f"Each metric against each other on {dataset_label(dataset)}, a point per run."
        yield Drawing(panels, part[[*RUN, LEARNED_NOTHING, *metrics]], caption, looks, dataset)


def one_efficiency(summary: Summary) -> Iterator[Drawing]:
    """Draw Figure 6 from `summary`: GBT efficiency against one metric."""
    dataset, runs = summary.focus("dsprites", _benefit_runs(summary, "gbt_efficiency"))
    x, y = present(runs, ["factor_vae", *summary.drawn_metrics])[0], "gbt_efficiency"
    runs = runs[[*RUN, LEARNED_NOTHING, x, y]].dropna(subset=x)
    looks, axes = looks_for(summary, runs), (Axis(summary.glossary.label(x)), Axis(summary.glossary.label(y)))
    panel = Panel(points(runs, x, y, looks), LARGE, dataset_label(dataset), *axes)
    caption = f"GBT efficiency against {summary.glossary.label(x)}, a point per run. {_EFFICIENCY}"
    yield Drawing([[panel]], runs, caption, looks)


def benefit_against_metrics(summary: Summary, benefit: str) -> Iterator[Drawing]:
    """Draw the score `benefit` against each metric of `summary`."""
    runs = _benefit_runs(summary, benefit)
    looks = looks_for(summary, runs)

    def panel(part: pd.DataFrame, metric: str, size: Size) -> Panel:
        y = Axis(summary.glossary.label(benefit), padded(part[benefit]))
        return Panel(points(part, metric, benefit, looks), size, y=y)

    caption = f"{summary.glossary.label(benefit)} against each metric, a point per run. {_BENEFITS[benefit]}"
    yield Drawing(
        datasets_by_scores(summary, runs, present(runs, summary.drawn_metrics), panel, score_on_y=False),
        runs,
        caption,
        looks,
    )


def dataset_against_dataset(summary: Summary) -> Iterator[Drawing]:
    """Draw Figure 18 from `summary`: each setting's median on one dataset against that on the others."""
    cells = comparable_datasets(summary).rename(columns={"dataset_a": "dataset"})
    base, cells = summary.focus("dsprites", cells[cells["dataset"] != cells["dataset_b"]])
    medians = summary.quartiles(summary.drawn_metrics)
    medians = medians[["dataset", *SETTING, "metric", "median", "runs"]]
    table = medians[medians["dataset"].isin(cells["dataset_b"])].merge(
        medians[medians["dataset"] == base], on=[*SETTING, "metric"], suffixes=("", "_base")
    )
    table, looks = summary.with_learned_nothing(table), looks_for(summary, table)

    def panel(part: pd.DataFrame, metric: str, size: Size) -> Panel:
        x = Axis(dataset_label(base), padded(table.loc[table["metric"] == metric, "median_base"]))
        return Panel(points(part, "median_base", "median", looks), size, x=x)

    caption = f"Each setting's median score on {dataset_label(base)} against its median on another dataset."
    yield Drawing(
        datasets_by_scores(summary, table, list(table["metric"].unique()), panel), table, caption, looks
    )


def points(table: pd.DataFrame, x: str, y: str, looks: Looks, *, diagonal: bool = False) -> Painter:
    """Return a painter of a scatter plot.

    Args:
        table: A row per point.
        x: The column along x.
        y: The column along y.
        looks: The methods to draw.
        diagonal: Whether to add the line y = x.
    """

    def paint(ax: Axes) -> None:
        places = np.column_stack([table[x].to_numpy(float), table[y].to_numpy(float)])
        shown = ~np.isnan(places).any(axis=1)
        diameter = np.clip(11 * ax.get_position().width ** 0.5 / (1 + shown.sum()) ** 0.25, 1.5, 4)
        clouds = [(places[shown & is_method(table, method)], look) for method, look in looks.items()]
        # Drawn one after the other, the last model would cover the rest; so they take turns.
        turns = min(MAX_TURNS, 1 + shown.sum() // 100)
        for turn, (cloud, look) in product(range(turns), clouds):
            xs, ys = cloud[turn::turns].T
            ax.add_artist(
                Line2D(xs, ys, color=look.colour, marker=look.marker, ls="", ms=diameter, alpha=0.8)
            )
        ax.update_datalim(places[shown])
        ax.autoscale_view()
        cross_out(ax, places[:, 0], places[:, 1], table)
        if diagonal:
            paint_diagonal(ax)

    return paint


def paint_diagonal(ax: Axes) -> None:
    """Draw the line y = x into `ax`, and stretch the axes just enough to keep it in view."""
    middle, (bottom, top) = sum(ax.get_xlim()) / 2, ax.get_ylim()
    ax.set(xlim=ax.get_xlim(), ylim=(min(bottom, middle), max(top, middle)))
    ax.axline((0, 0), slope=1, color="0.5", linewidth=0.6, linestyle="--", zorder=0)


def _benefit_runs(summary: Summary, benefit: str) -> pd.DataFrame:
    metrics = [key for key in summary.require_metrics() if key != benefit]
    runs = summary.runs.dropna(subset=summary.require(benefit)).dropna(subset=metrics, how="all")
    return _with_a_pair(runs[[*RUN, LEARNED_NOTHING, *metrics, benefit]])


def _with_a_pair(runs: pd.DataFrame) -> pd.DataFrame:
    if not runs["dataset"].duplicated().any():
        raise Lacking("two runs on one dataset that have both of the scores to be plotted")
    return runs


def scores_against_error(summary: Summary) -> Iterator[Drawing]:
    """Draw Kumar et al.'s Figures 1 and 2 from `summary`: Z-diff and SAP against the error."""
    scores = summary.require("z_diff", "sap_kumar")
    table = summary.with_learned_nothing(median_table(summary.runs, [*summary.require(_ERROR), *scores]))
    table = table.dropna(subset=_ERROR).dropna(subset=scores, how="all")
    if table.empty:
        raise Lacking(f"runs that have both a score and {_ERROR}")
    for dataset, part in by_dataset(table):
        looks = looks_for(summary, part)
        caption = (
            f"Scores against reconstruction error on {dataset_label(dataset)}: a point per strength, which "
            "labels it, at the medians over seeds. Up and to the left is better."
        )
        panels = [_labelled_points(part, score, looks) for score in present(part, scores)]
        yield Drawing([panels], part, caption, looks, dataset)


def _labelled_points(table: pd.DataFrame, score: str, looks: Looks) -> Panel:
    table = table.dropna(subset=score)

    def paint(ax: Axes) -> None:
        for method, look in looks.items():
            points = rows_of(table, method)
            ax.plot(points[_ERROR], points[score], color=look.colour, linewidth=0.5, alpha=0.5)
            ax.plot(points[_ERROR], points[score], look.marker, color=look.colour, markersize=4.5)
            for x, y, strength in points[[_ERROR, score, "strength"]].to_numpy():
                label = strength_label(strength)
                ax.annotate(label, (x, y), (2, 2), textcoords="offset points", color=look.colour)
        cross_out(ax, table[_ERROR], table[score], table)

    x = Axis("Reconstruction error per pixel", padded(table[_ERROR]))
    return Panel(paint, (2.9, 2.2), x=x, y=Axis(BUILT_IN.label(score), padded(table[score])))
