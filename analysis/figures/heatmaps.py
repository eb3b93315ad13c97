"""Tables of rank correlations, drawn as annotated heat maps."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from disweep.analysis import names
from disweep.analysis.figures.drawing import Axis, Drawing, Panel, Size, wrapped
from disweep.analysis.stats.bootstrap import without_draws
from disweep.analysis.stats.correlations import MIN_POINTS
from disweep.analysis.summary import Lacking, Summary

CELL = (0.235, 0.19)
_COLOURS = LinearSegmentedColormap.from_list("", ["#2369bd", "#faf5f5", "#a9373b"]).with_extremes(bad="0.94")
_READING = "Numbers are Spearman's correlation over runs, times 100."


def metric_agreement(summary: Summary, only: str | None = None) -> Iterator[Drawing]:
    """Draw the correlations between the metrics of `summary`, per dataset or `only` on one."""
    metrics, cells = summary.require_metrics(2), summary.agreement
    cells = cells[cells["metric_a"].isin(metrics) & cells["metric_b"].isin(metrics)]
    yield _per_dataset(summary, cells, "How the metrics agree", only)


def label_free_against_metrics(summary: Summary) -> Iterator[Drawing]:
    """Draw Figure 16 from `summary`: the label-free scores against the metrics."""
    summary.require_metrics()
    yield _per_dataset(summary, summary.selection, "Label-free scores against the metrics")


def downstream_against_metrics(summary: Summary, only: str | None = None) -> Iterator[Drawing]:
    """Draw the downstream tasks of `summary` against its metrics, per dataset or `only` on one."""
    summary.require_metrics()
    _require_downstream(summary)
    yield _per_dataset(summary, summary.downstream, "Downstream tasks against the metrics", only)


def downstream_against_label_free(summary: Summary) -> Iterator[Drawing]:
    """Draw Figure 24 from `summary`: downstream accuracy against the label-free scores."""
    _require_downstream(summary)
    yield _per_dataset(summary, summary.label_free_downstream, "Accuracy against label-free scores")


def between_datasets(summary: Summary) -> Iterator[Drawing]:
    """Draw Figure 17 from `summary`: how well datasets agree on which settings are good."""
    cells = comparable_datasets(summary)
    panels = [dataset_panel(summary, cells, metric) for metric in cells["metric"].unique()]
    caption = (
        "Do datasets agree on which settings are good? Numbers are Spearman's correlation of the settings' "
        "medians, times 100."
    )
    yield Drawing(wrapped(panels, 3 if cells["dataset_a"].nunique() > 3 else 6), cells, caption)


def comparable_datasets(summary: Summary) -> pd.DataFrame:
    """Return the correlations between the datasets of `summary`, of which there must be two."""
    summary.require_metrics()
    cells = summary.between_datasets
    if (cells["dataset_a"] == cells["dataset_b"]).all():
        raise Lacking(f"two datasets with {MIN_POINTS} scored settings in common")
    return cells


def dataset_panel(summary: Summary, cells: pd.DataFrame, metric: str) -> Panel:
    """Return a heat map of the `cells` of one `metric` between datasets, named as in `summary`."""
    datasets = names.ordered(cells["dataset_a"], names.DATASETS)
    matrix = cells[cells["metric"] == metric].pivot(index="dataset_a", columns="dataset_b", values="spearman")
    matrix = matrix.reindex(index=datasets, columns=datasets)
    # Two or three datasets would make a panel narrower than its title.
    return correlation_panel(
        matrix.rename(index=names.dataset_label, columns=names.dataset_label),
        summary.glossary.label(metric),
        max(1, 4 / len(datasets)),
    )


def score_panel(summary: Summary, cells: pd.DataFrame, dataset: str, zoom: float = 1) -> Panel:
    """Return a heat map of one dataset's correlations, on the rows and columns that any dataset has.

    Args:
        summary: Gives the names of the scores.
        cells: The correlations of all datasets.
        dataset: The one to draw.
        zoom: How much larger than usual a cell is.
    """
    matrix = cells[cells["dataset"] == dataset].pivot(index="metric_a", columns="metric_b", values="spearman")
    matrix = matrix.reindex(index=cells["metric_a"].unique(), columns=cells["metric_b"].unique())
    label = summary.glossary.label
    return correlation_panel(matrix.rename(index=label, columns=label), names.dataset_label(dataset), zoom)


def defined(cells: pd.DataFrame) -> pd.DataFrame:
    """Return the `cells` of the datasets that have any correlation to show."""
    cells = cells[cells.groupby("dataset")["spearman"].transform("count") > 0]
    if cells.empty:
        raise Lacking(f"{MIN_POINTS} runs on one dataset that differ in the scores to be correlated")
    return cells


def _require_downstream(summary: Summary) -> None:
    if not summary.accuracies:
        raise Lacking("runs with a downstream accuracy, such as gbt_accuracy_100")


def _per_dataset(summary: Summary, cells: pd.DataFrame, subject: str, only: str | None = None) -> Drawing:
    """A panel per dataset; or, given the dataset that the paper singles out, that one or its stand-in."""
    cells = defined(cells)
    if only:
        _, cells = summary.focus(only, cells)
    datasets = cells["dataset"].unique()
    panels = [score_panel(summary, cells, dataset, 1.3 if len(datasets) <= 2 else 1) for dataset in datasets]
    return Drawing(wrapped(panels), without_draws(cells), f"{subject}. {_READING}")


def correlation_panel(matrix: pd.DataFrame, title: str, zoom: float) -> Panel:
    """Return a heat map of the correlations in `matrix` under `title`, with cells `zoom` times the usual."""
    values = matrix.to_numpy(float)
    panel = heat_map(matrix, _COLOURS((values + 1) / 2), lambda value: str(round(100 * value)), CELL)
    return replace(panel, title=title, size=(zoom * panel.size[0], zoom * panel.size[1]))


def heat_map(matrix: pd.DataFrame, colours: np.ndarray, text: Callable[[float], str], cell: Size) -> Panel:
    """Return a panel of coloured cells, each with its number.

    Args:
        matrix: The numbers. Its index and columns are the labels.
        colours: Each cell's RGBA.
        text: Formats a number.
        cell: A cell's width and height in inches.
    """
    values = matrix.to_numpy(float)
    rows, columns = values.shape
    is_dark = colours[..., :3] @ [0.3, 0.59, 0.11] < 0.52

    def paint(ax: Axes) -> None:
        edges = np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5
        ax.pcolormesh(*edges, colours, edgecolors="white", linewidth=0.5)
        for (row, column), value in np.ndenumerate(values):
            number = "·" if np.isnan(value) else text(value).replace("-", "\N{MINUS SIGN}")
            colour = "white" if is_dark[row, column] else "black"
            ax.text(column, row, number, ha="center", va="center_baseline", color=colour, clip_on=True)
        ax.set_frame_on(False)
        ax.tick_params(length=0)

    x = Axis("", (-0.5, columns - 0.5), tuple(matrix.columns))
    y = Axis("", (rows - 0.5, -0.5), tuple(matrix.index))
    return Panel(paint, (cell[0] * columns, cell[1] * rows), "", x, y, narrowest=cell[0] * columns)
