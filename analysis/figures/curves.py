"""Medians against regularisation strength, and downstream accuracy against sample size."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Polygon

from disweep.analysis.figures.drawing import (
    LARGE,
    MEDIUM,
    Axis,
    Drawing,
    Look,
    Looks,
    Panel,
    Size,
    cross_out,
    datasets_by_scores,
    looks_for,
    size_for,
    wrapped,
)
from disweep.analysis.names import dataset_label, strength_label
from disweep.analysis.stats.grid import METHOD, THIRDS, accuracy_by_third, by_dataset
from disweep.analysis.summary import Lacking, Summary, rows_of

READING = "Lines are medians over seeds and bands span the quartiles."
_SUBJECTS = {
    "total_correlation": "Total correlation of the mean representation",
    "sampled_total_correlation": "Total correlation of the sampled representation",
    "mutual_information": "Average mutual information between latents of the mean representation",
    "sampled_mutual_information": "Average mutual information between latents of the sampled representation",
}
_THIRD_LOOKS = list(zip(THIRDS, ("#b8a9d4", "#7a5aa8", "#2d1250"), "vo^", strict=True))


def sampled_beside_mean(summary: Summary) -> Iterator[Drawing]:
    """Draw Figure 1 from `summary`: total correlation against strength, sampled and mean."""
    scores = summary.require("sampled_total_correlation", "total_correlation")
    dataset, table = summary.focus("color_dsprites", strength_curves(summary, scores, annealed=False))
    looks = looks_for(summary, table)
    panels = [
        curve_panel(table[table["metric"] == score], looks, LARGE, label=summary.glossary.label(score))
        for score in table["metric"].unique()
    ]
    caption = (
        f"Total correlation against strength on {dataset_label(dataset)}, without AnnealedVAE. {READING}"
    )
    yield Drawing([panels], table, caption, looks)


def score_by_dataset(summary: Summary, score: str, *, annealed: bool = True) -> Iterator[Drawing]:
    """Draw `score` against strength for each dataset of `summary`. `annealed` includes AnnealedVAE."""
    table = strength_curves(summary, summary.require(score), annealed=annealed)
    looks = looks_for(summary, table)
    size = size_for(min(table["dataset"].nunique(), 4))
    panels = [
        curve_panel(part, looks, size, dataset_label(name), summary.glossary.label(score))
        for name, part in by_dataset(table)
    ]
    caption = f"{_SUBJECTS[score]} against strength{'' if annealed else ', without AnnealedVAE'}. {READING}"
    yield Drawing(wrapped(panels), table, caption, looks)


def metrics_by_dataset(summary: Summary) -> Iterator[Drawing]:
    """Draw Figure 15 from `summary`: each metric against strength."""
    table = strength_curves(summary, summary.require_metrics())
    looks, metrics = looks_for(summary, table), list(table["metric"].unique())
    panels = datasets_by_scores(summary, table, metrics, lambda part, _, size: curve_panel(part, looks, size))
    yield Drawing(panels, table, f"Each metric against strength. {READING}", looks)


def accuracy_of_thirds(summary: Summary, metric: str) -> Iterator[Drawing]:
    """Draw GBT accuracy against sample size, for the thirds of the runs of `summary` by `metric`."""
    summary.require(metric)
    table = accuracy_by_third(summary.runs, metric)
    table = table[table.groupby("dataset")["third"].transform("nunique") > 1]
    if table.empty:
        raise Lacking(f"runs on one dataset that differ in {metric} and have a GBT accuracy")
    sizes = np.unique(table["rows"].to_numpy(int))
    looks = {
        third: Look(f"{third.capitalize()} third by {summary.glossary.label(metric)}", colour, marker)
        for third, colour, marker in _THIRD_LOOKS
    }

    def panel(dataset: str, part: pd.DataFrame) -> Panel:
        def paint(ax: Axes) -> None:
            for third, look in looks.items():
                curve = part[part["third"] == third]
                paint_curve(ax, curve["rows"].to_numpy(), curve, look)
            ax.set_xscale("log")
            ax.set_xticks(sizes, map("{:,}".format, sizes), rotation=45, ha="right", rotation_mode="anchor")
            ax.minorticks_off()

        x = Axis("Labelled examples", (sizes[0] / 1.5, sizes[-1] * 1.5))
        return Panel(paint, MEDIUM, dataset_label(dataset), x, Axis("GBT accuracy"))

    caption = (
        "Downstream accuracy of the bottom, middle and top third of runs by "
        f"{summary.glossary.label(metric)}: medians over runs, with bands between the quartiles."
    )
    yield Drawing(wrapped([panel(*each) for each in by_dataset(table)]), table, caption, looks)


def strength_curves(summary: Summary, scores: Sequence[str], *, annealed: bool = True) -> pd.DataFrame:
    """Return the quartiles of `scores` per setting of `summary`. `annealed` includes AnnealedVAE."""
    table = summary.quartiles(scores)
    if not annealed:
        table = table[table["model"] != "annealed_vae"]
    if not table.duplicated(["dataset", *METHOD, "metric"]).any():
        raise Lacking(
            f"two strengths of one model{'' if annealed else ' other than AnnealedVAE'} on a dataset"
        )
    return table


def curve_panel(table: pd.DataFrame, looks: Looks, size: Size, title: str = "", label: str = "") -> Panel:
    """Return a panel of medians against strength.

    Args:
        table: Quartiles per setting.
        looks: The methods to draw.
        size: The panel's inches.
        title: Its title.
        label: The label of its y axis.
    """
    ticks = table.drop_duplicates("strength_rank")
    # Ranks exist to put different models on one axis. A single model can show its strengths themselves.
    named = len({model for model, _ in looks}) == 1 and len(ticks) <= 6 * size[0]

    def paint(ax: Axes) -> None:
        for method, look in looks.items():
            curve = rows_of(table, method)
            paint_curve(ax, curve["strength_rank"].to_numpy(), curve, look)
        if named:
            ax.set_xticks(ticks["strength_rank"], [*map(strength_label, ticks["strength"])])

    x = Axis("Strength" if named else "Strength (rank)", (-0.06, 1.06))
    return Panel(paint, size, title, x, Axis(label))


def paint_curve(ax: Axes, x: np.ndarray, curve: pd.DataFrame, look: Look) -> None:
    """Draw the medians and quartiles of `curve` against `x` into `ax`, with this `look`."""
    low, median, high = (curve[key].to_numpy(float) for key in ("lower_quartile", "median", "upper_quartile"))
    if (low < high).any():
        # `fill_between` takes several times as long, and a report has a thousand bands.
        outline = np.column_stack([[*x, *x[::-1]], [*low, *high[::-1]]])
        ax.add_artist(Polygon(outline, color=look.colour, alpha=0.1, linewidth=0 if len(x) > 1 else 3))
        ax.update_datalim(outline)
    ax.plot(x, median, color=look.colour, marker=look.marker)
    cross_out(ax, x, median, curve)
