"""A figure as plain data: a grid of panels, the table that they show, and a caption."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

from disweep.analysis.figures.looks import Look

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Size = tuple[float, float]

# Inches of the plotting area: in a grid of datasets and metrics, in a row of datasets, and standing alone.
SMALL = (1.05, 0.85)
MEDIUM = (1.5, 1.2)
LARGE = (2.3, 1.8)


@dataclass(frozen=True)
class Axis:
    """Neighbours with equal axes share one label, and one set of tick labels if those are fixed here."""

    label: str = ""
    categories: tuple[str, ...] | None = None
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Panel:
    paint: Callable[["Axes"], None]
    size: Size
    title: str = ""
    x: Axis = Axis()
    y: Axis = Axis()
    # Names the whole row, to the left of its first panel.
    row_title: str = ""


Grid = Sequence[Sequence[Panel | None]]


@dataclass(frozen=True)
class Drawing:
    panels: Grid
    data: pd.DataFrame
    caption: str
    legend: Sequence[Look] = field(default=())
    # Set when a figure comes once per dataset.
    dataset: str | None = None


def wrapped(panels: Sequence[Panel], most: int = 4) -> Grid:
    """The panels in as few rows of at most `most` as will hold them, evenly filled."""
    columns = math.ceil(len(panels) / math.ceil(len(panels) / most))
    return [panels[start : start + columns] for start in range(0, len(panels), columns)]


def size_for(columns: int) -> Size:
    """The largest panel of which `columns` fit across a page."""
    return LARGE if columns <= 2 else MEDIUM if columns <= 4 else SMALL


def padded(values: pd.Series) -> tuple[float, float]:
    """Axis limits with a little room around `values`."""
    low, high = float(values.min()), float(values.max())
    room = 0.06 * (high - low) or 0.05 * abs(high) or 0.05
    return low - room, high + room
