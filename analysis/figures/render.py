"""From a `Drawing` to a PDF, a PNG and a CSV.

Panels keep their size in inches and the page grows around their labels. So type is the same size in every
figure, no name is too long to fit, and one measuring pass does, where matplotlib's layout engines take four.
"""

import gc
import io
import math
import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from disweep.analysis.figures.drawing import (
    CROSS,
    LAST_ROW,
    TRUE_FACTORS,
    Axis,
    Drawing,
    Grid,
    Look,
    Panel,
    wrapped,
)
from disweep.analysis.summary import LEARNED_NOTHING
from disweep.tables import write_csv

DPI = 200
GAP = 0.1
CHARACTER_WIDTH = 0.064
MAX_ZOOM = 1.5
LONGEST_LABEL = 48
LONGEST_LEGEND = 14
_VARIANT = re.compile(r"(.+) \(([^\s=]+)=([^=]+)\)")
_STYLE = Path(__file__).parents[1] / "templates" / "figures.mplstyle"

Place = tuple[int, int]


def save(drawing: Drawing, folder: Path, name: str, width: float | None = None) -> tuple[float, float]:
    """Write a figure as PDF, PNG and CSV, and return its size in inches.

    Args:
        drawing: The figure.
        folder: Where the files go.
        name: Their name, without an ending.
        width: The inches that the figure must fit, if any.
    """
    folder.mkdir(exist_ok=True)
    write_csv(drawing.data, folder / f"{name}.csv")
    with house_style(), _without_collecting():
        figure = render(drawing, width)
        figure.savefig(folder / f"{name}.png", dpi=DPI, pil_kwargs={"compress_level": 3})
        figure.savefig(folder / f"{name}.pdf", dpi=300, metadata={"CreationDate": None})
        size = float(figure.get_figwidth()), float(figure.get_figheight())
        del figure
    return size


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Collect a figure's garbage once, at the end. Its many artists would set off pass after pass."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.collect(0)
        if was_enabled:
            gc.enable()


@cache
def _style() -> dict[Any, Any]:
    return dict(matplotlib.rc_params_from_file(_STYLE, use_default_template=False))


@contextmanager
def house_style() -> Iterator[None]:
    """Draw with disweep's fonts and sizes, whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", _style()]), warnings.catch_warnings():
        # A name in a script that the font lacks is drawn as boxes; the CSV and the page still spell it.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def render(drawing: Drawing, width: float | None = None) -> Figure:
    """Return `drawing` as a matplotlib figure. It is `width` inches wide, unless one panel needs more."""
    layout = _lay_out(drawing.panels) if width is None else _fit(drawing.panels, width)
    figure, page = layout.figure, layout.page
    legend = _add_legend(figure, list(drawing.legend.values()), width or page[0])
    margin = max(page[0], legend[0], width or 0) - page[0]
    page = page + np.array([margin, legend[1]])
    figure.set_size_inches(*page)
    for ax, corner in layout.corners.items():
        ax.set_position((*(corner + np.array([margin / 2, 0])) / page, *ax.get_position().size / page))
    return figure


class _StyledFigure(Figure):
    """A figure that keeps the house style when a user saves it, and shows itself in a notebook."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with matplotlib.rc_context(_style()):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=130)
        return image.getvalue()


class _Layout(NamedTuple):
    """Painted panels that are yet to be moved to their corners. Lengths are in inches."""

    figure: Figure
    corners: dict[Axes, np.ndarray]
    page: np.ndarray


def _lay_out(grid: Grid, zoom: float = 1) -> _Layout:
    figure = _StyledFigure(figsize=(1, 1), dpi=DPI)
    FigureCanvasAgg(figure)
    panels = {
        (row, column): replace(panel, size=(zoom * panel.size[0], zoom * panel.size[1]))
        for row, line in enumerate(grid)
        for column, panel in enumerate(line)
        if panel is not None
    }
    return _Layout(figure, *_arrange({place: _paint(figure, panels, place) for place in panels}))


def _fit(grid: Grid, width: float) -> _Layout:
    """Fold the grid until it fits at its narrowest, and then let the panels take the room that is left."""
    zoom = max(min(1, panel.narrowest / panel.size[0]) for line in grid for panel in line if panel)
    most = max(map(len, grid))
    for columns in dict.fromkeys(math.ceil(most / folds) for folds in range(1, most + 1)):
        folded = _folded(grid, columns)
        plotted = max(sum(panel.size[0] for panel in line if panel) for line in folded)
        if columns == 1 or zoom * plotted < width:
            layout = _lay_out(folded, zoom)
            if layout.page[0] <= width:
                break
    # Larger panels have other tick labels, which may take more room than was measured.
    for spare in (0.02, 0.2):
        if (room := width - spare - layout.page[0]) > 0:
            larger = _lay_out(folded, min(MAX_ZOOM, zoom + room / plotted))
            if larger.page[0] <= width:
                return larger
    return layout


def _folded(grid: Grid, columns: int) -> Grid:
    """The grid in at most `columns` columns. Rows that have titles stay rows."""
    panels, most = [panel for line in grid for panel in line if panel], max(map(len, grid))
    if columns < most and not any(panel.row_title for panel in panels):
        return wrapped(panels, columns)
    blocks = (line[start : start + columns] for start in range(0, most, columns) for line in grid)
    return [line for line in blocks if any(line)]


def _paint(figure: Figure, panels: dict[Place, Panel], place: Place) -> Axes:
    row, column = place
    panel = panels[place]
    above, below = panels.get((row - 1, column)), panels.get((row + 1, column))
    left = panels.get((row, column - 1))
    # The figure is one inch square for now, so these fractions are the panel's final size.
    ax = figure.add_axes((0, 0, *panel.size))
    for axis, inches, fewest in zip((ax.xaxis, ax.yaxis), panel.size, (2, 3), strict=True):
        axis.set_major_locator(MaxNLocator(round(1.5 + 2 * inches), steps=[1, 2, 5, 10], min_n_ticks=fewest))
    panel.paint(ax)
    _label(ax, "x", panel.x, shared=below is not None and below.x == panel.x)
    _label(ax, "y", panel.y, shared=left is not None and left.y == panel.y)
    if above is None or above.title != panel.title:
        ax.set_title(shortened(panel.title))
    if panel.row_title and left is None:
        lines = textwrap.wrap(shortened(panel.row_title), round(18 * panel.size[1]))
        ax.set_ylabel("\n".join([*lines, ax.get_ylabel()]).strip())
    return ax


def _label(ax: Axes, which: Literal["x", "y"], spec: Axis, *, shared: bool) -> None:
    axis = ax.xaxis if which == "x" else ax.yaxis
    heading, labels = factored(spec.categories)
    if labels and shared:
        axis.set_ticks([])
    elif labels:
        axis.set_ticks(
            range(len(labels)), labels, **(_slant(labels, ax.get_position().width) if which == "x" else {})
        )
    if spec.limits is not None:
        ax.set(**{f"{which}lim": spec.limits})
        ax.tick_params(which, label1On=not shared)
    if not shared:
        axis.set_label_text(shortened(spec.label or heading))


def _slant(labels: Sequence[str], width: float) -> dict[str, Any]:
    """How to turn tick labels so that they fit side by side in `width` inches."""
    closest = max((len(a) + len(b) for a, b in pairwise(labels)), default=0) / 2
    if closest * CHARACTER_WIDTH <= width / len(labels):
        return {}
    # Slanted, a long label would reach under the panel to its left.
    if max(map(len, labels)) > 20:
        return {"rotation": 90}
    return {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}


def _arrange(axes: dict[Place, Axes]) -> tuple[dict[Axes, np.ndarray], np.ndarray]:
    """Each panel's lower left corner, and the size of the page, in inches."""
    # How far each panel, labels included, reaches from its corner. NaN marks an empty place.
    reach = np.full((4, *np.max(list(axes), axis=0) + 1), np.nan)
    for (row, column), ax in axes.items():
        box = ax.get_tightbbox(bbox_extra_artists=[])
        assert box is not None
        reach[:, row, column] = np.abs(box.extents) / DPI + GAP / 2
    left, down, right, up = reach
    left, right = np.nan_to_num(left).max(axis=0), np.nan_to_num(right).max(axis=0)
    x = (left + right).cumsum() - right
    # Labels may hang into an empty place below them, so rows are only as far apart as neighbours require.
    steps = np.maximum(np.nan_to_num(down[:-1] + up[1:]).max(axis=1), np.nanmax(up[1:], axis=1))
    depth = np.cumsum([np.nanmax(up[0]), *steps])
    height = np.nanmax(depth[:, None] + down)
    corners = {ax: np.array([x[column], height - depth[row]]) for (row, column), ax in axes.items()}
    return corners, np.array([x[-1] + right[-1], height])


def _add_legend(figure: Figure, looks: Sequence[Look], width: float) -> np.ndarray:
    """Put a legend along the top, in as many columns as fit `width`, and return its size in inches."""
    variants = Counter(look.family for look in looks if look.family)
    if len(looks) > LONGEST_LEGEND:
        # The figure's CSV names each one.
        middles = {
            family: [look for look in looks if look.family == family][count // 2]
            for family, count in variants.items()
            if count > 3
        }
        merged = {
            family: replace(look, label=f"{family}, {variants[family]} settings")
            for family, look in middles.items()
        }
        looks = list(dict.fromkeys(merged.get(look.family, look) for look in looks))
    drawn = {line.get_gid() for ax in figure.axes for line in ax.lines}
    looks = [*looks, *(look for look in (TRUE_FACTORS, LAST_ROW) if look.label in drawn)]
    heading, labels = factored([look.label for look in looks])
    keys = [Line2D([], [], markersize=4.5, **look.line) for look in looks]
    if LEARNED_NOTHING in drawn:
        keys, labels = [*keys, Line2D([], [], **CROSS)], [*labels, "learned nothing"]
    if not keys:
        return np.zeros(2)
    fitting = 1 + int(width / (0.3 + CHARACTER_WIDTH * np.mean([len(label) for label in labels])))
    for columns in range(min(fitting, len(keys)), 0, -1):
        even = math.ceil(len(keys) / math.ceil(len(keys) / columns))
        # Labels are set afterwards, because matplotlib may drop one that starts with an underscore.
        legend = Legend(
            figure, keys, ["-"] * len(keys), title=heading or None, loc="upper center", ncols=even
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(label)
        size = np.asarray(np.divide(legend.get_window_extent().size, DPI) + GAP / 2)
        if size[0] <= width:
            break
    figure.legends.append(legend)
    return size


def shortened(text: str) -> str:
    """Return `text` as one printable line of bounded length.

    Names differ at their ends, so the middle goes.
    """
    line = "".join(character if character.isprintable() else " " for character in text)
    half = LONGEST_LABEL // 2
    return line if len(line) <= LONGEST_LABEL else f"{line[: half - 1]}…{line[-half:]}"


def factored(labels: Sequence[str]) -> tuple[str, list[str]]:
    """Return a heading and shortened `labels`. Variants of one model in one key become that key's values."""
    parts = [match.groups() for label in labels if (match := _VARIANT.fullmatch(label))]
    if len(parts) == len(labels) > 1 and len({part[:2] for part in parts}) == 1:
        return shortened(" by ".join(parts[0][:2])), [shortened(part[2]) for part in parts]
    return "", [shortened(label) for label in labels]
