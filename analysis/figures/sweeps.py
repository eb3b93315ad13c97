"""Scores against the config keys of `--by`: curves along one key, and heat maps over two."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from scipy.special import stdtrit

from disweep.analysis import names
from disweep.analysis.figures.drawing import (
    Drawing,
    Looks,
    Panel,
    Size,
    category_panel,
    cross_out,
    setting_looks,
    size_for,
    wrapped,
)
from disweep.analysis.figures.heatmaps import heat_map
from disweep.analysis.figures.methods import panel_per_score
from disweep.analysis.stats.bootstrap import LEVEL
from disweep.analysis.stats.grid import (
    SETTING,
    by_dataset,
    present,
)
from disweep.analysis.summary import (
    LEARNED_NOTHING,
    MAX_DRAWN_METRICS,
    Lacking,
    Summary,
    in_reading_order,
    rows_of,
)

# A key with more values than this was searched and not swept, and would make a heat map of gaps.
MAX_VALUES = 12
MAX_HEAT_MAPS = 12
_SETTING = ["dataset", *SETTING]
_COLOURS = colormaps["viridis"].with_extremes(bad="0.94")


def seed_means(runs: pd.DataFrame, keys: Sequence[str], scores: Sequence[str]) -> pd.DataFrame:
    """Return the mean, deviation and Student's interval of `scores` over the `runs` that share `keys`."""
    groups = runs.groupby(list(keys), dropna=False)
    parts = [groups[score].agg(["mean", "std", "count"]).assign(metric=score) for score in scores]
    table = pd.concat(part.join(groups[LEARNED_NOTHING].sum()) for part in parts).rename(
        columns={"count": "runs"}
    )
    table = table[table["runs"] > 0].reset_index()
    reach = stdtrit(table["runs"] - 1, (1 + LEVEL) / 2) * table["std"] / np.sqrt(table["runs"])
    table = table.assign(low=table["mean"] - reach, high=table["mean"] + reach)
    return table[[*keys, "metric", "mean", "low", "high", "std", "runs", LEARNED_NOTHING]]


def along_key(summary: Summary, runs: pd.DataFrame, key: str, scores: Sequence[str]) -> Iterator[Drawing]:
    """Draw scores against a config key, per dataset.

    Args:
        summary: Gives the names of scores and methods.
        runs: Runs whose variants leave out the key.
        key: The config key.
        scores: The columns to draw.
    """
    if not (scores := present(runs, scores)):
        raise Lacking("runs with a score")
    table = seed_means(runs, list(dict.fromkeys([*_SETTING, key])), scores)
    for dataset, part in by_dataset(table):
        values, ticks = _in_order(part[key])
        places = part.assign(place=part[key].map(values.index))
        shown, looks = setting_looks(summary, places.assign(strength=np.nan) if key == "strength" else places)
        caption = (
            f"Scores against {key} on {names.dataset_label(dataset)}: means over seeds, with 95% intervals "
            "where there are two seeds or more. The values stand in order, evenly spaced."
            + _confounders(runs)
        )
        panels = panel_per_score(
            summary, shown, partial(_interval_panel, looks=looks, ticks=ticks, label=key)
        )
        yield Drawing(panels, part, caption, looks, dataset)


def _confounders(runs: pd.DataFrame) -> str:
    others = runs["changes_with_it"].iloc[0] if "changes_with_it" in runs else ""
    return f" These settings change along with it, and may be the cause: {others}." if others else ""


def _interval_panel(table: pd.DataFrame, size: Size, looks: Looks, ticks: list[str], label: str) -> Panel:
    def paint(ax: Axes) -> None:
        shifts = np.linspace(-0.2, 0.2, len(looks) + 2)[1:-1]
        for shift, (setting, look) in zip(shifts, looks.items(), strict=True):
            curve = rows_of(table, setting).sort_values("place")
            x = curve["place"] + shift
            ax.vlines(x, curve["low"], curve["high"], color=look.colour, linewidth=0.7)
            ax.plot(x, curve["mean"], color=look.colour, marker=look.marker, markersize=4)
            cross_out(ax, x, curve["mean"], curve)

    return category_panel(paint, ticks, size, label)


def over_two_keys(
    summary: Summary, runs: pd.DataFrame, keys: list[str], scores: Sequence[str]
) -> Iterator[Drawing]:
    """Draw a heat map per dataset, method and score.

    Args:
        summary: Gives the names and directions of the scores.
        runs: Runs whose variants leave out the keys.
        keys: The config key along x, and the one along y.
        scores: The columns to draw.
    """
    if not (scores := present(runs, scores)[:MAX_DRAWN_METRICS]):
        raise Lacking("runs with a score")
    table = seed_means(runs, list(dict.fromkeys([*_SETTING, *keys])), scores)
    others = [key for key in SETTING if key not in keys]
    varied = table.groupby(["dataset", *others], dropna=False)[keys].transform("nunique")
    if (table := table[(varied > 1).all(axis=1)]).empty:
        raise Lacking(f"runs of one method that differ in both {keys[0]} and {keys[1]}, and in nothing else")
    for dataset, part in by_dataset(table):
        methods = [rows for _, rows in in_reading_order(part).groupby(others, dropna=False, sort=False)]
        if len(methods) > MAX_HEAT_MAPS:
            raise Lacking(f"at most {MAX_HEAT_MAPS} methods, not {len(methods)}; choose some with --models")
        grid = [[_map_panel(summary, part, rows, keys, score) for score in scores] for rows in methods]
        caption = (
            f"Scores against {keys[0]} and {keys[1]} on {names.dataset_label(dataset)}, as means over seeds. "
            "Brighter is better. The values of a key stand in order, evenly spaced." + _confounders(runs)
        )
        panels = wrapped([panel for panel in grid[0] if panel]) if len(grid) == 1 else grid
        yield Drawing(panels, part, caption, dataset=dataset)


def _map_panel(
    summary: Summary, table: pd.DataFrame, rows: pd.DataFrame, keys: list[str], score: str
) -> Panel | None:
    """One method's `rows`, on the scale of colours that all of `table` has for this score."""
    rows, means = rows[rows["metric"] == score], table["mean"][table["metric"] == score]
    if rows.empty:
        return None
    is_lower = summary.glossary.is_lower_better(score)
    scale, palette = Normalize(means.min(), means.max()), _COLOURS.reversed() if is_lower else _COLOURS
    text = ("{:.3f}" if means.abs().max() < 10 else "{:.0f}" if means.abs().max() > 999 else "{:.1f}").format
    (xs, x_ticks), (ys, y_ticks) = (_in_order(rows[key]) for key in keys)
    if max(len(xs), len(ys)) <= MAX_VALUES:
        matrix = rows.pivot(index=keys[1], columns=keys[0], values="mean").reindex(index=ys[::-1], columns=xs)
        matrix = matrix.set_axis(y_ticks[::-1]).set_axis(x_ticks, axis=1)
        panel = heat_map(matrix, palette(scale(np.ma.masked_invalid(matrix))), text, (0.38, 0.26))
        title = summary.glossary.label(score)
    else:

        def paint(ax: Axes) -> None:
            x, y = rows[keys[0]].map(xs.index), rows[keys[1]].map(ys.index)
            ax.scatter(x, y, 24, rows["mean"], cmap=palette, norm=scale, edgecolors="0.3", linewidths=0.3)
            for axis, ticks in ((ax.xaxis, x_ticks), (ax.yaxis, y_ticks)):
                places = np.unique(np.linspace(0, len(ticks) - 1, 3).round().astype(int))
                axis.set_ticks(places, [ticks[place] for place in places])

        panel = Panel(paint, size_for(4))
        title = f"{summary.glossary.label(score)}, {text(means.min())} to {text(means.max())}"
    first = rows.iloc[0]
    method = summary.glossary.setting_label(
        first["model"], first["variant"], np.nan if "strength" in keys else first["strength"]
    )
    return replace(
        panel,
        title=title,
        row_title=method,
        x=replace(panel.x, label=keys[0]),
        y=replace(panel.y, label=keys[1]),
    )


def _in_order(column: pd.Series) -> tuple[list[Any], list[str]]:
    """A key's distinct values, and their labels."""
    if pd.api.types.is_numeric_dtype(column):
        return sorted(set(column)), [names.strength_label(value) for value in sorted(set(column))]
    return names.ordered(column, {}), names.ordered(column, {})
