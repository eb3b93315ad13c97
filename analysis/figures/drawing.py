"""A figure as plain data: a grid of panels, each model's colour and marker, a table and a caption."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb, to_hex, to_rgb
from numpy.typing import ArrayLike

from disweep.analysis import names
from disweep.analysis.stats.grid import SETTING, by_dataset
from disweep.analysis.summary import LEARNED_NOTHING, Lacking, Method, Summary, in_reading_order, methods_of

# Okabe and Ito's colour-blind-safe palette for the six.
MODEL_COLOURS = dict(
    zip(names.MODELS, ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"), strict=True)
)
# Mostly Tol's muted palette. A colour from a name's hash may come close to another one.
_LATER_COLOURS = {
    "gvae": "#332288",
    "mlvae": "#44aa99",
    "ada_gvae": "#882255",
    "ada_mlvae": "#117733",
    "s2_beta_vae": "#999933",
    "s2_annealed_vae": "#8c510a",
    "s2_factor_vae": "#cc6677",
    "s2_beta_tcvae": "#aa4499",
    "s2_dip_vae_i": "#225555",
    "s2_dip_vae_ii": "#ddcc77",
    "supervised": "#555555",
}
MAX_METHODS = 60
MARKERS = "osD^vPp<>*hd"
CROSS: dict[str, Any] = {"marker": "x", "color": "black", "markersize": 5, "mew": 0.6, "linestyle": ""}


@dataclass(frozen=True)
class Look:
    """How a method or a reference line is drawn. `family` is the label that a model's variants share."""

    label: str
    colour: str
    marker: str
    dashes: str = "-"
    family: str = ""

    @property
    def line(self) -> dict[str, Any]:
        """The arguments that draw a line with this look."""
        return {"color": self.colour, "marker": self.marker, "linestyle": self.dashes}


TRUE_FACTORS = Look("True factors", "black", "", "--")
LAST_ROW = Look("Last-row guesser", "0.35", "", "-.")

Looks = dict[Method, Look]


def looks_for(summary: Summary, shown: pd.DataFrame) -> Looks:
    """Return the looks of the methods in `shown`. They come from all of `summary`, so that figures agree."""
    methods = methods_of(shown)
    if len(methods) > MAX_METHODS:
        raise Lacking(f"at most {MAX_METHODS} models and variants to tell apart, not {len(methods):,}")
    everything = method_looks(summary.methods, summary.glossary)
    return {method: everything[method] for method in methods}


def setting_looks(summary: Summary, shown: pd.DataFrame) -> tuple[pd.DataFrame, Looks]:
    """Return `shown` with each setting's label from `summary` as its variant, and a look for each."""
    shown = in_reading_order(shown)
    shown = shown.assign(variant=[*map(summary.glossary.setting_label, *(shown[key] for key in SETTING))])
    settings = list(dict.fromkeys(zip(shown["model"], shown["variant"], strict=True)))
    if len(settings) > MAX_METHODS:
        raise Lacking(f"at most {MAX_METHODS} settings, not {len(settings):,}; choose some with --models")
    looks = method_looks(settings, summary.glossary)
    return shown, {setting: replace(look, label=setting[1]) for setting, look in looks.items()}


def method_looks(methods: Sequence[Method], glossary: names.Glossary = names.BUILT_IN) -> Looks:
    """Return the look of each of `methods`, under its name in `glossary`.

    A model's colour and marker depend on its name alone. Its variants are shades of that colour.
    """
    looks = {}
    for model, variant in methods:
        colour, number = _model_look(model)
        variants = [other for name, other in methods if name == model]
        if len(variants) > 1 and variant != "default":
            others = [other for other in variants if other != "default"]
            colour = _shade(colour, others.index(variant), len(others), "default" in variants)
            number += others.index(variant) + ("default" in variants)
        label, family = glossary.method_label(model, variant), glossary.method_label(model, "")
        looks[model, variant] = Look(label, colour, MARKERS[number % len(MARKERS)], family=family)
    return looks


def _model_look(model: str) -> tuple[str, int]:
    """A colour, and the number of a marker. A user's models are darker than the six, with other markers."""
    if model in MODEL_COLOURS:
        return MODEL_COLOURS[model], list(MODEL_COLOURS).index(model)
    hue, value, marker, *_ = hashlib.sha256(model.encode(errors="replace")).digest()
    colour = _LATER_COLOURS.get(model) or to_hex(tuple(hsv_to_rgb((hue / 256, 0.85, 0.35 + value / 730))))
    return colour, len(MODEL_COLOURS) + marker % (len(MARKERS) - len(MODEL_COLOURS))


def _shade(colour: str, place: int, count: int, beside_default: bool) -> str:
    shades = np.linspace(-0.7 if count + beside_default > 2 else 0, 0.6, count + beside_default)
    # The shade nearest to the model's own colour is the default variant's.
    whiteness = (np.delete(shades, np.abs(shades).argmin()) if beside_default else shades)[place]
    rgb = np.array(to_rgb(colour))
    return to_hex(tuple(rgb + whiteness * (1 - rgb if whiteness > 0 else rgb)))


Size = tuple[float, float]
Painter = Callable[[Axes], None]

# Inches of the plotting area: in a grid of datasets and metrics, in a row of datasets, and standing alone.
SMALL = (1.05, 0.85)
MEDIUM = (1.5, 1.2)
LARGE = (2.3, 1.8)
MAX_INCHES = 9


@dataclass(frozen=True)
class Axis:
    """Neighbours with equal axes share one label, and one set of tick labels if those are fixed here."""

    label: str = ""
    limits: tuple[float, float] | None = None
    categories: tuple[str, ...] = ()


@dataclass(frozen=True)
class Panel:
    """One plot of a figure: a function that paints it, its size in inches, and its labels."""

    paint: Painter
    size: Size
    title: str = ""
    x: Axis = Axis()
    y: Axis = Axis()
    # Names the whole row, to the left of its first panel.
    row_title: str = ""
    # The least width at which it can still be read, when the figure must fit a column.
    narrowest: float = 0.8


Grid = Sequence[Sequence[Panel | None]]


@dataclass(frozen=True)
class Drawing:
    """A whole figure before it is rendered: its panels, the table behind them, and its caption."""

    panels: Grid
    data: pd.DataFrame
    caption: str
    legend: Mapping[Any, Look] = field(default_factory=dict)
    # Set when a figure comes once per dataset.
    dataset: str | None = None
    # Whether it shows all the runs that `data` names, so that their caveats apply.
    of_runs: bool = True


def wrapped(panels: Sequence[Panel], most: int = 4) -> Grid:
    """Arrange `panels` evenly in as few rows as possible, with at `most` so many in a row."""
    columns = math.ceil(len(panels) / math.ceil(len(panels) / most))
    return [panels[start : start + columns] for start in range(0, len(panels), columns)]


def category_panel(paint: Painter, ticks: Sequence[str], size: Size, label: str = "") -> Panel:
    """Return a panel whose places along x are named, and which widens to hold the names.

    Args:
        paint: Draws the content.
        ticks: The names.
        size: The least size, in inches.
        label: The label of the x axis.
    """
    needed = min(0.14 * len(ticks), MAX_INCHES)
    x = Axis(label, (-0.6, len(ticks) - 0.4), tuple(ticks))
    return Panel(paint, (max(size[0], needed), size[1]), x=x, narrowest=max(Panel.narrowest, needed))


def datasets_by_scores(
    summary: Summary,
    table: pd.DataFrame,
    scores: Sequence[str],
    panel: Callable[[pd.DataFrame, str, Size], Panel],
    *,
    score_on_y: bool = True,
) -> Grid:
    """Return a grid with a row per dataset and a column per score.

    Args:
        summary: Gives the scores' names and reference lines.
        table: The rows to draw. A score is a column of it, or a value of its column `metric`.
        scores: The grid's columns.
        panel: Makes a panel from one dataset's rows, a score and a size.
        score_on_y: Whether the panels show the score itself along y.
    """

    def cell(dataset: str, part: pd.DataFrame, score: str) -> Panel | None:
        part = part[part["metric"] == score] if "metric" in part else part.dropna(subset=score)
        if part.empty:
            return None
        drawn = panel(part, score, size_for(len(scores)))
        drawn = with_references(drawn, summary, dataset, score) if score_on_y else drawn
        return replace(drawn, title=summary.glossary.label(score), row_title=names.dataset_label(dataset))

    return [[cell(dataset, part, score) for score in scores] for dataset, part in by_dataset(table)]


def with_references(panel: Panel, summary: Summary, dataset: str, score: str) -> Panel:
    """Add to `panel` the lines beside which a reasoning `score` is read, from `summary` on `dataset`."""
    if not names.reasoning_steps([score]):
        return panel
    runs = summary.runs[summary.runs["dataset"] == dataset.partition(" (")[0]]
    levels = runs.reindex(columns=[names.true_factors(score), names.LAST_ROW]).mean()

    def paint(ax: Axes) -> None:
        panel.paint(ax)
        for level, look in zip(levels, (TRUE_FACTORS, LAST_ROW), strict=True):
            if not math.isnan(level):
                ax.axhline(level, gid=look.label, **look.line)

    return replace(panel, paint=paint, y=replace(panel.y, limits=None))


def size_for(columns: int) -> Size:
    """The largest panel of which `columns` fit across a page."""
    return LARGE if columns <= 2 else MEDIUM if columns <= 4 else SMALL


def padded(values: pd.Series) -> tuple[float, float]:
    """Axis limits with a little room around `values`."""
    low, high = float(values.min()), float(values.max())
    room = 0.06 * (high - low) or 0.05 * abs(high) or 0.05
    return low - room, high + room


def cross_out(ax: Axes, x: ArrayLike, y: ArrayLike, rows: pd.DataFrame) -> None:
    """Mark in `ax` the points `x`, `y` of those `rows` that are, or count, runs that learned nothing."""
    if LEARNED_NOTHING in rows and (idle := rows[LEARNED_NOTHING].to_numpy() > 0).any():
        ax.plot(np.asarray(x)[idle], np.asarray(y)[idle], gid=LEARNED_NOTHING, zorder=4, **CROSS)
