"""From a `Drawing` to a PDF, a PNG and a CSV.

Panels keep their size in inches and the page grows around their labels. So type is the same size in every
figure, no name is too long to fit, and one measuring pass does, where matplotlib's layout engines take four.
"""

import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from disweep.analysis.figures.drawing import Axis, Drawing, Look, Panel
from disweep.tables import write_csv

DPI = 200
GAP = 0.1
CHARACTER_WIDTH = 0.06
LONGEST_LABEL = 48
_VARIANT = re.compile(r"(.+) \(([^\s=]+)=([^=]+)\)")
_STYLE = Path(__file__).parents[1] / "templates" / "figures.mplstyle"

Place = tuple[int, int]


def save(drawing: Drawing, folder: Path, name: str) -> tuple[float, float]:
    """Write NAME.pdf, NAME.png and NAME.csv, and return the figure's size in inches."""
    folder.mkdir(exist_ok=True)
    write_csv(drawing.data, folder / f"{name}.csv")
    with house_style():
        figure = render(drawing)
        figure.savefig(folder / f"{name}.png", dpi=DPI, pil_kwargs={"compress_level": 3})
        figure.savefig(folder / f"{name}.pdf", dpi=300, metadata={"CreationDate": None})
    return float(figure.get_figwidth()), float(figure.get_figheight())


@contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # A name in a script that the font lacks is drawn as boxes; the CSV and the page still spell it.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def render(drawing: Drawing) -> Figure:
    figure = Figure(figsize=(1, 1), dpi=DPI)
    FigureCanvasAgg(figure)
    panels = {
        (row, column): panel
        for row, line in enumerate(drawing.panels)
        for column, panel in enumerate(line)
        if panel is not None
    }
    axes = {place: _paint(figure, panels, place) for place in panels}
    corners, page = _arrange(axes)
    if drawing.legend:
        legend_size = _add_legend(figure, list(drawing.legend.values()), page[0])
        margin = max(0, legend_size[0] + GAP - page[0])
        corners = {place: corner + np.array([margin / 2, 0]) for place, corner in corners.items()}
        page = page + np.array([margin, legend_size[1] + GAP / 2])
    figure.set_size_inches(*page)
    for place, ax in axes.items():
        ax.set_position((*corners[place] / page, *panels[place].size / page))
    return figure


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


def _arrange(axes: dict[Place, Axes]) -> tuple[dict[Place, np.ndarray], np.ndarray]:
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
    corners = {(row, column): np.array([x[column], height - depth[row]]) for row, column in axes}
    return corners, np.array([x[-1] + right[-1], height])


def _add_legend(figure: Figure, looks: Sequence[Look], width: float) -> np.ndarray:
    """Put a legend along the top, in as many columns as fit `width`, and return its size in inches."""
    heading, labels = factored([look.label for look in looks])
    fitting = max(2, int(width / (0.3 + CHARACTER_WIDTH * np.mean([len(label) for label in labels]))))
    lines = -(-len(looks) // fitting)
    legend = Legend(
        figure,
        [Line2D([], [], color=look.colour, marker=look.marker, markersize=4.5) for look in looks],
        # Labels are set afterwards, because matplotlib may drop one that starts with an underscore.
        ["-"] * len(looks),
        title=heading or None,
        loc="upper center",
        ncols=-(-len(looks) // lines),
        frameon=False,
        borderaxespad=0.2,
        handlelength=1.5,
        handletextpad=0.4,
        columnspacing=1.2,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
    figure.legends.append(legend)
    return np.array([pixels / DPI for pixels in legend.get_window_extent().size])


def shortened(text: str) -> str:
    """One printable line of bounded length. Names tend to differ at their ends, so the middle goes."""
    line = "".join(character if character.isprintable() else " " for character in text)
    half = LONGEST_LABEL // 2
    return line if len(line) <= LONGEST_LABEL else f"{line[: half - 1]}…{line[-half:]}"


def factored(labels: Sequence[str]) -> tuple[str, list[str]]:
    """A heading and shortened labels. Variants of one model in one setting become that setting's values."""
    parts = [match.groups() for label in labels if (match := _VARIANT.fullmatch(label))]
    if len(parts) == len(labels) > 1 and len({part[:2] for part in parts}) == 1:
        return shortened(" by ".join(parts[0][:2])), [shortened(part[2]) for part in parts]
    return "", [shortened(label) for label in labels]
