"""Distributions of scores over runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from disweep.analysis.evidence import Evidence, Lacking, rows_of
from disweep.analysis.figures.drawing import Axis, Drawing, Panel, Size, padded, size_for
from disweep.analysis.figures.looks import Look, Looks, looks_for
from disweep.analysis.names import dataset_label, score_label, strength_label
from disweep.analysis.stats.grid import RUN, SETTING, by_dataset, present, scored

# A density fitted to fewer runs would suggest a shape that they cannot show.
MIN_VIOLIN_RUNS = 10
MAX_MODELS_ABREAST = 12
MAX_INCHES = 9
READING = (
    f"Violins end at the data, fewer than {MIN_VIOLIN_RUNS} runs are drawn as points, and bars mark medians."
)


def metrics_by_model(evidence: Evidence) -> Iterator[Drawing]:
    metrics = evidence.require_metrics()
    runs = scored(evidence.runs, metrics)
    looks = looks_for(evidence, runs)

    # Many models make wide panels, which are better stacked than set side by side.
    stacked = len(looks) > MAX_MODELS_ABREAST

    def panel(dataset: str, part: pd.DataFrame, metric: str) -> Panel | None:
        if not present(part, [metric]):
            return None
        titles = score_label(metric), dataset_label(dataset)
        title, row_title = titles[::-1] if stacked else titles
        return replace(
            model_panel(part, metric, looks, size_for(len(metrics))), title=title, row_title=row_title
        )

    panels = [[panel(dataset, part, metric) for metric in metrics] for dataset, part in by_dataset(runs)]
    caption = f"Each model's scores, over all its strengths and seeds. {READING}"
    yield Drawing(list(zip(*panels, strict=True)) if stacked else panels, runs, caption)


def metrics_by_strength(evidence: Evidence) -> Iterator[Drawing]:
    repeated = [
        (dataset, runs)
        for dataset, runs in by_dataset(scored(evidence.runs, evidence.require_metrics()))
        if runs.duplicated(SETTING).any()
    ]
    if not repeated:
        raise Lacking("two seeds of one setting")
    first = evidence.focus("cars3d", dict(repeated))
    for dataset, runs in sorted(repeated, key=lambda each: each[0] != first):
        metrics = present(runs, evidence.drawn_metrics)
        panels = [
            [
                replace(
                    strength_panel(rows_of(runs, method), metric, look, size_for(len(metrics))),
                    title=score_label(metric),
                    y=Axis(limits=padded(runs[metric])),
                    row_title=look.label,
                )
                for metric in metrics
            ]
            for method, look in looks_for(evidence, runs).items()
        ]
        caption = f"Scores over seeds for each model and strength on {dataset_label(dataset)}. {READING}"
        yield Drawing(panels, runs[[*RUN, *metrics]], caption, dataset=dataset)


def model_panel(runs: pd.DataFrame, metric: str, looks: Looks, size: Size) -> Panel:
    samples = [rows_of(runs, method)[metric].dropna().to_numpy() for method in looks]
    return _panel(samples, list(looks.values()), "", [look.label for look in looks.values()], size)


def strength_panel(runs: pd.DataFrame, metric: str, look: Look, size: Size) -> Panel:
    groups = [part for _, part in runs.groupby("strength", dropna=False)]
    samples = [part[metric].dropna().to_numpy() for part in groups]
    ticks = [strength_label(part["strength"].iloc[0]) for part in groups]
    return _panel(samples, [look] * len(groups), "Strength", ticks, size)


def _panel(
    samples: Sequence[np.ndarray], looks: Sequence[Look], label: str, ticks: Sequence[str], size: Size
) -> Panel:
    def paint(ax: Axes) -> None:
        outlines, colours, medians = [], [], {}
        for place, (sample, look) in enumerate(zip(samples, looks, strict=True)):
            if len(sample) >= MIN_VIOLIN_RUNS and np.ptp(sample) > 0:
                outlines.append(violin_outline(sample) + np.array([place, 0]))
                colours.append(look.colour)
            else:
                beside = place + np.linspace(-0.25, 0.25, len(sample) + 2)[1:-1]
                ax.plot(beside, sample, look.marker, color=look.colour, alpha=0.85, markersize=3.2)
            if len(sample) > 1:
                medians[place] = np.median(sample)
        ax.add_collection(PolyCollection(outlines, facecolors=colours, linewidths=0, alpha=0.85))
        places = np.array(list(medians))
        ax.hlines(list(medians.values()), places - 0.28, places + 0.28, color="0.1", linewidth=0.8, zorder=3)
        ax.autoscale_view()

    x = Axis(label, tuple(ticks), (-0.6, len(samples) - 0.4))
    return Panel(paint, (min(max(size[0], 0.14 * len(samples)), MAX_INCHES), size[1]), x=x)


def violin_outline(sample: np.ndarray) -> np.ndarray:
    """A mirrored Gaussian kernel density (Scott's bandwidth), from the least value to the greatest."""
    heights = np.linspace(sample.min(), sample.max(), 48)
    bandwidth = sample.std(ddof=1) * len(sample) ** -0.2
    density = np.exp(-0.5 * ((heights[:, None] - sample) / bandwidth) ** 2).sum(axis=1)
    side = np.column_stack([0.43 * density / density.max(), heights])
    return np.vstack([side, side[::-1] * (-1, 1)])
