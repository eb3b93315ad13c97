"""One score against another, with a point per run or per setting."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from disweep.analysis.evidence import Evidence, Lacking, rows_of
from disweep.analysis.figures.drawing import LARGE, Axis, Drawing, Panel, Size, padded, size_for, wrapped
from disweep.analysis.figures.heatmaps import comparable_datasets
from disweep.analysis.figures.looks import Looks, looks_for
from disweep.analysis.names import DATASETS, dataset_label, ordered, score_label
from disweep.analysis.stats.grid import RUN, SETTING, by_dataset, present, scored, setting_quartiles

MAX_TURNS = 5
_EFFICIENCY = "Efficiency is the accuracy from 100 examples over that from the most (10,000 in the study)."


def mean_against_sampled(evidence: Evidence) -> Iterator[Drawing]:
    scores = [*evidence.require("sampled_total_correlation"), *evidence.require("total_correlation")]
    runs = evidence.runs.loc[(evidence.runs[scores] > 0).all(axis=1), [*RUN, *scores]]
    runs = _with_a_pair(runs).assign(log_sampled=np.log(runs[scores[0]]), log_mean=np.log(runs[scores[1]]))
    looks, size = looks_for(evidence, runs), size_for(min(runs["dataset"].nunique(), 4))
    panels = [
        replace(
            scatter_panel(part, "log_sampled", "log_mean", looks, size, diagonal=True),
            title=dataset_label(dataset),
            x=Axis("Log TC (sampled)"),
            y=Axis("Log TC (mean)"),
        )
        for dataset, part in by_dataset(runs)
    ]
    caption = (
        "Total correlation of the mean against that of the sampled representation, a point per run in which "
        "both are positive. Above the dashed line the mean is the more correlated."
    )
    yield Drawing(wrapped(panels), runs, caption, list(looks.values()))


def metric_pairs(evidence: Evidence) -> Iterator[Drawing]:
    runs = scored(evidence.runs, evidence.require_metrics(2))
    runs = _with_a_pair(runs[runs[evidence.drawn_metrics].count(axis=1) > 1])
    first = evidence.focus("noisy_dsprites", runs["dataset"])
    for dataset, part in sorted(by_dataset(runs), key=lambda each: each[0] != first):
        metrics, looks = present(part, evidence.drawn_metrics), looks_for(evidence, part)
        axes = {metric: Axis(score_label(metric), limits=padded(part[metric])) for metric in metrics}
        side = size_for(len(metrics) - 1)[0]
        panels = [
            [
                replace(scatter_panel(part, x, y, looks, (side, side)), x=axes[x], y=axes[y])
                for x in metrics[:row]
            ]
            for row, y in enumerate(metrics[1:], 1)
        ]
        caption = f"Each metric against each other on {dataset_label(dataset)}, a point per run."
        yield Drawing(panels, part[[*RUN, *metrics]], caption, list(looks.values()), dataset)


def one_efficiency(evidence: Evidence) -> Iterator[Drawing]:
    runs = _efficiency_runs(evidence, "gbt_efficiency")
    runs = runs[runs["dataset"] == evidence.focus("dsprites", runs["dataset"])]
    metric = present(runs, ["factor_vae", *evidence.drawn_metrics])[0]
    runs = runs[[*RUN, metric, "gbt_efficiency"]].dropna(subset=metric)
    looks = looks_for(evidence, runs)
    panel = scatter_panel(runs, metric, "gbt_efficiency", looks, LARGE)
    caption = f"GBT efficiency against {score_label(metric)}, a point per run. {_EFFICIENCY}"
    yield Drawing(
        [[replace(panel, title=dataset_label(runs["dataset"].iloc[0]))]], runs, caption, list(looks.values())
    )


def efficiency_against_metrics(evidence: Evidence, efficiency: str) -> Iterator[Drawing]:
    runs = _efficiency_runs(evidence, efficiency)
    metrics, looks = present(runs, evidence.drawn_metrics), looks_for(evidence, runs)

    def panel(dataset: str, part: pd.DataFrame, metric: str) -> Panel | None:
        if not present(part, [metric]):
            return None
        points = scatter_panel(part, metric, efficiency, looks, size_for(len(metrics)))
        y = Axis(score_label(efficiency), limits=padded(part[efficiency]))
        return replace(points, y=y, row_title=dataset_label(dataset))

    panels = [[panel(dataset, part, metric) for metric in metrics] for dataset, part in by_dataset(runs)]
    caption = f"{score_label(efficiency)} against each metric, a point per run. {_EFFICIENCY}"
    yield Drawing(panels, runs, caption, list(looks.values()))


def dataset_against_dataset(evidence: Evidence) -> Iterator[Drawing]:
    cells = comparable_datasets(evidence)
    cells = cells[cells["dataset_a"] != cells["dataset_b"]]
    base = evidence.focus("dsprites", cells["dataset_a"])
    others = ordered(cells.loc[cells["dataset_a"] == base, "dataset_b"], DATASETS)
    medians = setting_quartiles(evidence.runs, evidence.drawn_metrics)
    medians = medians[["dataset", *SETTING, "metric", "median", "runs"]]
    table = medians[medians["dataset"].isin(others)].merge(
        medians[medians["dataset"] == base], on=[*SETTING, "metric"], suffixes=("", "_base")
    )
    metrics, looks = table["metric"].unique(), looks_for(evidence, table)

    def panel(dataset: str, part: pd.DataFrame, metric: str) -> Panel | None:
        if not (part["metric"] == metric).any():
            return None
        points = scatter_panel(
            part[part["metric"] == metric], "median_base", "median", looks, size_for(len(metrics))
        )
        x = Axis(dataset_label(base), limits=padded(table.loc[table["metric"] == metric, "median_base"]))
        return replace(points, title=score_label(metric), x=x, y=Axis(dataset_label(dataset)))

    panels = [[panel(dataset, part, metric) for metric in metrics] for dataset, part in by_dataset(table)]
    caption = f"Each setting's median score on {dataset_label(base)} against its median on another dataset."
    yield Drawing(panels, table, caption, list(looks.values()))


def scatter_panel(
    table: pd.DataFrame, x: str, y: str, looks: Looks, size: Size, *, diagonal: bool = False
) -> Panel:
    def paint(ax: Axes) -> None:
        points = table.dropna(subset=[x, y])
        diameter = np.clip(11 * size[0] ** 0.5 / (1 + len(points)) ** 0.25, 1.5, 4)
        clouds = [(rows_of(points, method)[[x, y]].to_numpy(), look) for method, look in looks.items()]
        # Drawn one after the other, the last model would cover the rest; so they take turns.
        turns = min(MAX_TURNS, 1 + len(points) // 100)
        for turn, (cloud, look) in product(range(turns), clouds):
            ax.plot(*cloud[turn::turns].T, look.marker, color=look.colour, markersize=diameter, alpha=0.8)
        if diagonal:
            paint_diagonal(ax)

    return Panel(paint, size, x=Axis(score_label(x)), y=Axis(score_label(y)))


def paint_diagonal(ax: Axes) -> None:
    """The line y = x, stretching the axes no more than it takes to keep it in view."""
    middle, (bottom, top) = sum(ax.get_xlim()) / 2, ax.get_ylim()
    ax.set(xlim=ax.get_xlim(), ylim=(min(bottom, middle), max(top, middle)))
    ax.axline((0, 0), slope=1, color="0.5", linewidth=0.6, linestyle="--", zorder=0)


def _efficiency_runs(evidence: Evidence, efficiency: str) -> pd.DataFrame:
    metrics = evidence.require_metrics()
    runs = evidence.runs.dropna(subset=evidence.require(efficiency)).dropna(subset=metrics, how="all")
    return _with_a_pair(runs[[*RUN, *metrics, efficiency]])


def _with_a_pair(runs: pd.DataFrame) -> pd.DataFrame:
    if not runs["dataset"].duplicated().any():
        raise Lacking("two runs on one dataset that have both of the scores to be plotted")
    return runs
