"""The picture of Theorem 1: a row per prior, with its three representations and their scores."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from disweep.analysis import names
from disweep.analysis.figures.render import DPI, house_style

ORIGINAL, ENTANGLED, REFLECTED = "z", "f(z)", "A alone"
LABEL_FREE = {
    "total_correlation": "Total corr.",
    "wasserstein_correlation": "Wasserstein corr.",
    "mutual_information": "Avg. MI",
}
_TITLES = {
    ORIGINAL: "z: the factors",
    ENTANGLED: "f(z): same distribution",
    REFLECTED: "A alone, for contrast",
}


def save(scores: pd.DataFrame, points: pd.DataFrame, path: Path) -> Path:
    """Write the PNG at `path`, and a PDF beside it."""
    priors = list(scores["prior"].unique())
    with house_style():
        figure = Figure(figsize=(8, 1.75 * len(priors) + 0.5), layout="constrained")
        grid = figure.subplots(len(priors), len(_TITLES) + 1, width_ratios=[1, 1, 1, 1.05])
        for (*clouds, bars), prior in zip(grid, priors, strict=True):
            _draw_clouds(clouds, points[points["prior"] == prior])
            clouds[0].set_ylabel(f"{prior[0].upper()}{prior[1:]}\ncoordinate 2")
            _draw_scores(bars, scores[scores["prior"] == prior].set_index("representation"))
        for top, bottom, title in zip(grid[0], grid[-1], [*_TITLES.values(), "Scores"], strict=True):
            top.set_title(title)
            bottom.set_xlabel("score" if title == "Scores" else "coordinate 1")
        figure.align_ylabels(grid[:, 0])
        classes, _ = grid[0, 0].collections[0].legend_elements(markersize=5)
        labels = [str(number + 1) for number in range(len(classes))]
        figure.legend(
            classes,
            labels,
            title="Class of factor 1",
            loc="outside lower left",
            ncols=len(labels),
            frameon=False,
        )
        figure.legend(
            *grid[0, -1].get_legend_handles_labels(), loc="outside lower right", ncols=2, frameon=False
        )
        figure.savefig(path, dpi=DPI)
        figure.set_layout_engine("none")
        figure.savefig(path.with_suffix(".pdf"), dpi=300, metadata={"CreationDate": None})
    return path


def _draw_clouds(axes: list[Axes], points: pd.DataFrame) -> None:
    for ax, representation in zip(axes, _TITLES, strict=True):
        cloud = points[points["representation"] == representation]
        ax.scatter(
            cloud["code_1"], cloud["code_2"], c=cloud["factor_1"], s=3, lw=0, cmap="viridis", rasterized=True
        )
    for ax in axes[1:]:
        ax.sharex(axes[0])
        ax.sharey(axes[0])
        ax.tick_params(labelleft=False)
    axes[0].autoscale()


def _draw_scores(ax: Axes, scores: pd.DataFrame) -> None:
    labels = names.SIX_METRICS | LABEL_FREE
    before, after = scores.loc[[ORIGINAL, ENTANGLED], list(labels)].to_numpy(float)
    rows = np.arange(len(labels))
    ax.axhspan(len(names.SIX_METRICS) - 0.5, len(labels) - 0.5, color="0.93", lw=0)
    ax.text(1, len(labels) - 2, "need no labels", ha="right", va="center", color="0.35")
    ax.hlines(rows, after, before, color="0.7", zorder=1)
    ax.plot(before, rows, "o", color="#0072b2", markersize=6, label=ORIGINAL)
    ax.plot(after, rows, "D", color="#e69f00", markersize=3.5, label=ENTANGLED)
    ax.set_yticks(rows, list(labels.values()))
    ax.set(xlim=(-0.06, 1.06), ylim=(len(labels) - 0.5, -0.6), xticks=[0, 0.5, 1])
