"""Abstract reasoning (van Steenkiste et al. 2019): how fast a network learns from each kind of code."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from disweep.analysis import names
from disweep.analysis.figures import curves, heatmaps
from disweep.analysis.figures.drawing import (
    LARGE,
    LAST_ROW,
    TRUE_FACTORS,
    Axis,
    Drawing,
    Look,
    Looks,
    Panel,
    looks_for,
)
from disweep.analysis.stats.bootstrap import without_draws
from disweep.analysis.stats.grid import METHOD, quartiles
from disweep.analysis.summary import Lacking, Summary, rows_of

_CHANCE = Look("Chance", "0.6", "", ":")


def reasoning(summary: Summary) -> Iterator[Drawing]:
    """Draw, per dataset and kind of puzzle in `summary`, the accuracy by steps and its correlations."""
    if not summary.reasoning:
        raise Lacking("runs with metrics=reasoning")
    for place, runs, cells in summary.reasoning:
        steps = names.reasoning_steps(runs.dropna(axis=1, how="all"))
        table = quartiles(runs, ["dataset", *METHOD], list(steps))
        table["steps"] = table["metric"].map(steps)
        references = runs.reindex(columns=[names.LAST_ROW, *map(names.true_factors, steps)]).mean()
        table["true_factors"] = table["metric"].map(names.true_factors).map(references)
        table["last_row"] = references[names.LAST_ROW]
        looks = looks_for(summary, table)
        panels = [_accuracy_panel(table, looks)]
        caption = (
            f"Abstract reasoning on {names.dataset_label(place)}. The curves show the accuracy of a relation "
            "network on each method's codes, as medians over runs with bands between the quartiles. An "
            "accuracy below the last-row guesser's does not show that the network has read the first two "
            "rows."
        )
        has_accuracy = runs[list(steps)].notna()
        if has_accuracy.nunique(axis=1).max() > 1:
            caption += " Some runs lack some of the steps, so a curve's points are not of the same runs."
        if cells["spearman"].notna().any():
            matrix = cells.pivot(index="metric_a", columns="metric_b", values="spearman")
            matrix = matrix.reindex(index=cells["metric_a"].unique(), columns=list(steps))
            matrix = matrix.rename(
                index=summary.glossary.label, columns={key: f"{n:,}" for key, n in steps.items()}
            )
            heat_map = heatmaps.correlation_panel(matrix, "Correlation with accuracy", 1.1)
            panels.append(replace(heat_map, x=replace(heat_map.x, label="Steps")))
            caption += " The heat map gives Spearman's correlation over runs, times 100."
            table = pd.concat([table, without_draws(cells)], ignore_index=True)
        legend = [*looks.values(), TRUE_FACTORS, LAST_ROW, _CHANCE]
        yield Drawing([panels], table, caption, dict(enumerate(legend)), place, of_runs=False)


def _accuracy_panel(table: pd.DataFrame, looks: Looks) -> Panel:
    ceiling = table.drop_duplicates("steps").sort_values("steps")

    def paint(ax: Axes) -> None:
        for method, look in looks.items():
            curve = rows_of(table, method).sort_values("steps")
            curves.paint_curve(ax, curve["steps"].to_numpy(), curve, look)
        ax.plot(ceiling["steps"], ceiling["true_factors"], **TRUE_FACTORS.line)
        ax.axhline(ceiling["last_row"].iloc[0], **LAST_ROW.line)
        ax.axhline(1 / 6, **_CHANCE.line)
        ax.set_xscale("log")
        ax.set_xticks(ceiling["steps"])
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        ax.minorticks_off()

    return Panel(paint, LARGE, "Accuracy", Axis("Steps of the relation network"), Axis("", (0, 1)))
