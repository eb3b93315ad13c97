"""Distributions of scores over runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D

from disweep.analysis.figures.drawing import (
    Axis,
    Drawing,
    Look,
    Looks,
    Panel,
    Size,
    category_panel,
    cross_out,
    datasets_by_scores,
    looks_for,
    padded,
    size_for,
)
from disweep.analysis.figures.render import factored
from disweep.analysis.names import dataset_label, strength_label
from disweep.analysis.stats.grid import RUN, SETTING, present
from disweep.analysis.summary import LEARNED_NOTHING, Lacking, Summary, rows_of

# A density fitted to fewer runs would suggest a shape that they cannot show.
MIN_VIOLIN_RUNS = 10
MAX_MODELS_ABREAST = 12
LONGEST_TICK = 12
READING = (
    f"Violins end at the data, fewer than {MIN_VIOLIN_RUNS} runs are drawn as points, and bars mark medians."
)


def metrics_by_model(summary: Summary) -> Iterator[Drawing]:
    """Draw Figure 13 from `summary`: each metric's distribution by model."""
    metrics = summary.require_metrics()
    runs = summary.scored(metrics)
    looks = looks_for(summary, runs)
    panels = datasets_by_scores(
        summary, runs, metrics, lambda part, score, size: model_panel(part, score, looks, size)
    )
    if len(looks) > MAX_MODELS_ABREAST:
        # Many models make wide panels, which are better stacked than set side by side.
        columns = zip(*panels, strict=True)
        panels = [[p and replace(p, title=p.row_title, row_title=p.title) for p in each] for each in columns]
    yield Drawing(
        panels, runs, f"Each model's scores, over all its strengths and seeds. {READING}", numbered(looks)
    )


def metrics_by_strength(summary: Summary) -> Iterator[Drawing]:
    """Draw Figure 14 from `summary`: each metric's distribution by model and strength."""
    table = summary.scored(summary.require_metrics())
    table = table[table.duplicated(["dataset", *SETTING]).groupby(table["dataset"]).transform("any")]
    if table.empty:
        raise Lacking("two seeds of one setting")
    for dataset, runs in summary.focus_first("cars3d", table):
        metrics = present(runs, summary.drawn_metrics)
        panels = [
            [
                replace(
                    strength_panel(rows_of(runs, method), metric, look, size_for(len(metrics))),
                    title=summary.glossary.label(metric),
                    y=Axis(limits=padded(runs[metric])),
                    row_title=look.label,
                )
                for metric in metrics
            ]
            for method, look in looks_for(summary, runs).items()
        ]
        caption = f"Scores over seeds for each model and strength on {dataset_label(dataset)}. {READING}"
        yield Drawing(panels, runs[[*RUN, LEARNED_NOTHING, *metrics]], caption, dataset=dataset)


def model_panel(runs: pd.DataFrame, metric: str, looks: Looks, size: Size) -> Panel:
    """Return a panel of this `size` with the `metric` of `runs`, for each method in `looks`."""
    ticks = map(str, range(1, len(looks) + 1)) if numbered(looks) else (look.label for look in looks.values())
    groups = [
        (tick, rows_of(runs, method), look) for tick, (method, look) in zip(ticks, looks.items(), strict=True)
    ]
    return groups_panel(groups, metric, size)


def numbered(looks: Looks) -> Looks:
    """Return a legend of `looks` with numbers, if their names are too long to stand under each panel."""
    _, labels = factored([look.label for look in looks.values()])
    if max(map(len, labels)) <= LONGEST_TICK:
        return {}
    return {
        method: replace(look, label=f"{number}: {look.label}", family="")
        for number, (method, look) in enumerate(looks.items(), 1)
    }


def strength_panel(runs: pd.DataFrame, metric: str, look: Look, size: Size) -> Panel:
    """Return a panel of this `size` with the `metric` of one method's `runs` by strength, in its `look`."""
    parts = [
        part for _, part in runs[["strength", metric, LEARNED_NOTHING]].groupby("strength", dropna=False)
    ]
    groups = [(strength_label(part["strength"].iloc[0]), part, look) for part in parts]
    return groups_panel(groups, metric, size, "Strength")


def groups_panel(
    groups: Sequence[tuple[str, pd.DataFrame, Look]], metric: str, size: Size, label: str = ""
) -> Panel:
    """Return a panel with groups of runs side by side.

    Args:
        groups: Each group's tick label, runs and look.
        metric: The column to draw.
        size: The panel's inches.
        label: The label of the x axis.
    """

    def paint(ax: Axes) -> None:
        outlines, colours, medians = [], [], {}
        for place, (_, runs, look) in enumerate(groups):
            runs = runs.dropna(subset=metric) if runs[metric].hasnans else runs
            sample, beside = runs[metric].to_numpy(), place + np.linspace(-0.25, 0.25, len(runs) + 2)[1:-1]
            cross_out(ax, beside, sample, runs)
            if len(sample) >= MIN_VIOLIN_RUNS and np.ptp(sample) > 0:
                outlines.append(violin_outline(sample) + np.array([place, 0]))
                colours.append(look.colour)
            else:
                ax.plot(beside, sample, look.marker, color=look.colour, alpha=0.85, markersize=3.2)
            if len(sample) > 1:
                medians[place] = np.median(sample)
        ax.add_collection(PolyCollection(outlines, facecolors=colours, linewidths=0, alpha=0.85))
        # One line with gaps is quicker to draw than a collection.
        xs = np.add.outer(list(medians), [-0.28, 0.28, np.nan]).ravel()
        ax.add_artist(
            Line2D(
                xs, np.repeat(list(medians.values()), 3), color="0.1", lw=0.8, zorder=3, solid_capstyle="butt"
            )
        )
        ax.autoscale_view()

    return category_panel(paint, [tick for tick, _, _ in groups], size, label)


def violin_outline(sample: np.ndarray) -> np.ndarray:
    """Return the mirrored Gaussian kernel density of `sample` (Scott's bandwidth), cut off at its ends."""
    heights = np.linspace(sample.min(), sample.max(), 48)
    bandwidth = sample.std(ddof=1) * len(sample) ** -0.2
    density = np.exp(-0.5 * ((heights[:, None] - sample) / bandwidth) ** 2).sum(axis=1)
    side = np.column_stack([0.43 * density / density.max(), heights])
    return np.vstack([side, side[::-1] * (-1, 1)])
