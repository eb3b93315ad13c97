"""Figures beyond Locatello et al.'s: ours against their numbers, and Kumar et al.'s Figures 1 and 2."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes

from disweep.analysis.evidence import Evidence, Lacking, rows_of
from disweep.analysis.figures.drawing import Axis, Drawing, Panel, padded, wrapped
from disweep.analysis.figures.looks import Looks, looks_for
from disweep.analysis.figures.scatters import paint_diagonal
from disweep.analysis.names import dataset_label, score_label, strength_label
from disweep.analysis.replication import TRANSFER, VARIANCE
from disweep.analysis.stats.grid import by_dataset, median_table, present

_ERROR = "reconstruction_error"


def ours_against_published(both: pd.DataFrame) -> Drawing:
    def panel(source: str, part: pd.DataFrame) -> Panel:
        def paint(ax: Axes) -> None:
            ax.plot(part["published"], part["ours"], "o", color="#33415c", alpha=0.6, markersize=2.6)
            paint_diagonal(ax)

        limits = (-0.03, 1.03) if source in (VARIANCE, TRANSFER) else (-1.06, 1.06)
        return Panel(
            paint, (1.35, 1.35), source, Axis("Published", limits=limits), Axis("These runs", limits=limits)
        )

    panels = [panel(str(source), part) for source, part in both.groupby("source", sort=False)]
    caption = "Each published number against the same number from these runs. On the dashed line they agree."
    return Drawing(wrapped(panels), both, caption)


def scores_against_error(evidence: Evidence) -> Iterator[Drawing]:
    scores = evidence.require("z_diff", "sap_kumar")
    table = median_table(evidence.runs, [*evidence.require(_ERROR), *scores])
    table = table.dropna(subset=_ERROR).dropna(subset=scores, how="all")
    if table.empty:
        raise Lacking(f"runs that have both a score and {_ERROR}")
    for dataset, part in by_dataset(table):
        looks = looks_for(evidence, part)
        caption = (
            f"Scores against reconstruction error on {dataset_label(dataset)}: a point per strength, which "
            "labels it, at the medians over seeds. Up and to the left is better."
        )
        panels = [_labelled_points(part, score, looks) for score in present(part, scores)]
        yield Drawing([panels], part, caption, list(looks.values()), dataset)


def _labelled_points(table: pd.DataFrame, score: str, looks: Looks) -> Panel:
    table = table.dropna(subset=score)

    def paint(ax: Axes) -> None:
        for method, look in looks.items():
            points = rows_of(table, method)
            ax.plot(points[_ERROR], points[score], color=look.colour, linewidth=0.5, alpha=0.5)
            ax.plot(points[_ERROR], points[score], look.marker, color=look.colour, markersize=4.5)
            for x, y, strength in points[[_ERROR, score, "strength"]].to_numpy():
                ax.annotate(
                    strength_label(strength),
                    (x, y),
                    (2, 2),
                    textcoords="offset points",
                    size=6,
                    color=look.colour,
                )

    x = Axis("Reconstruction error per pixel", limits=padded(table[_ERROR]))
    return Panel(paint, (2.9, 2.2), x=x, y=Axis(score_label(score), limits=padded(table[score])))
