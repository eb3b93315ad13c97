"""Figures put together from the pictures that each run saved of itself."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from PIL import Image

from disweep.analysis.figures.drawing import Axis, Drawing, Panel, wrapped
from disweep.analysis.names import dataset_label
from disweep.analysis.stats.grid import METHOD, RUN, SETTING, by_dataset, present
from disweep.analysis.summary import LEARNED_NOTHING, Lacking, Summary, in_reading_order
from disweep.results.records import RECONSTRUCTIONS, TRAVERSALS

_READING = "Each row varies one latent, and the rows are ordered by KL."


def reconstructions(summary: Summary) -> Iterator[Drawing]:
    """Draw Figure 7 from `summary`: inputs and their reconstructions, from one run per dataset."""
    runs = _pictured(summary.runs, RECONSTRUCTIONS)
    order = present(runs, ["reconstruction"])
    chosen = pd.concat(part.sort_values(order).iloc[[len(part) // 2]] for _, part in by_dataset(runs))
    panels = [
        _panel(
            run,
            dataset_label(run["dataset"]),
            f"{_setting(summary, run)}, seed {run['seed']}",
            RECONSTRUCTIONS,
        )
        for _, run in chosen.iterrows()
    ]
    caption = "Inputs above their reconstructions, from each dataset's run with the median loss."
    yield Drawing(wrapped(panels, 2), chosen[[*RUN, *order]], caption)


def seed_traversals(summary: Summary) -> Iterator[Drawing]:
    """Draw, per dataset of `summary`, the best, median and worst seed of the best setting."""
    metric = summary.present(["mig", *summary.require_metrics()])[0]
    runs = _pictured(summary.runs.dropna(subset=metric), TRAVERSALS)
    settings = runs.groupby(["dataset", *SETTING], dropna=False)[metric]
    runs = runs.assign(shown=settings.transform("size").clip(upper=3), median=settings.transform("median"))
    if not (runs["shown"] > 1).any():
        raise Lacking(f"two seeds of one setting with {metric} and {TRAVERSALS}")
    for dataset, part in by_dataset(runs[runs["shown"] > 1]):
        best = part.sort_values(["shown", "median"]).iloc[[-1]]
        seeds = part.merge(best[SETTING]).sort_values(metric, ascending=False)
        places = {"Best": 0, "Median": len(seeds) // 2, "Worst": len(seeds) - 1}
        if len(seeds) == 2:
            del places["Median"]
        chosen = seeds.iloc[list(places.values())].assign(place=list(places))
        panels = [
            _panel(run, f"{run['place']}: seed {run['seed']}", _score(summary, run, metric))
            for _, run in chosen.iterrows()
        ]
        caption = (
            f"Only the seed differs among the {len(seeds)} runs of "
            f"{_setting(summary, chosen.iloc[0])}, the setting with the best median "
            f"{summary.glossary.label(metric)} on {dataset_label(dataset)}. {_READING}"
        )
        yield Drawing([panels], chosen[[*RUN, "place", metric]], caption, dataset=dataset)


def model_traversals(summary: Summary, by: str = "sap_kumar") -> Iterator[Drawing]:
    """Draw, per dataset in `summary`, each model's run with the best score `by`, or else the median loss."""
    for dataset, part in by_dataset(_pictured(summary.runs, TRAVERSALS)):
        scores = present(part, [by, "reconstruction"])[:1]
        is_scored = scores == [by]
        methods = part.sort_values(scores, ascending=False).groupby(
            METHOD if part["variant"].nunique() <= 3 else "model"
        )
        chosen = in_reading_order(
            pd.concat(runs.iloc[[0 if is_scored else len(runs) // 2]] for _, runs in methods)
        )
        panels = [
            _panel(run, _setting(summary, run), "".join(_score(summary, run, score) for score in scores))
            for _, run in chosen.iterrows()
        ]
        choice = f"the best {summary.glossary.label(by)}" if is_scored else "the median reconstruction loss"
        caption = f"Traversals on {dataset_label(dataset)} of each model's run with {choice}. {_READING}"
        yield Drawing(wrapped(panels, 3), chosen[[*RUN, *scores]], caption, dataset=dataset)


def _pictured(runs: pd.DataFrame, picture: str) -> pd.DataFrame:
    runs = runs.loc[[bool(folder) and Path(folder, picture).is_file() for folder in runs["folder"]]]
    if runs.empty:
        raise Lacking(
            f"the run folders themselves, with their {picture}. Runs on vectors or without a decoder have "
            "none"
        )
    return runs


def _setting(summary: Summary, run: pd.Series) -> str:
    return summary.glossary.setting_label(run["model"], run["variant"], run["strength"])


def _score(summary: Summary, run: pd.Series, score: str) -> str:
    return f"{summary.glossary.label(score)} {run[score]:.3g}"


def _panel(run: pd.Series, title: str, note: str, picture: str = TRAVERSALS) -> Panel:
    note += ", learned nothing" if run[LEARNED_NOTHING] else ""
    width = 2.2 if picture == TRAVERSALS else 3.3
    try:
        with Image.open(Path(run["folder"], picture), formats=["PNG"]) as image:
            pixels = np.asarray(image.convert("RGB"))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        # Pillow reports a broken PNG by any of these. One bad picture should not cost the others.
        pixels, note = np.full((1, 4, 3), 235, np.uint8), f"{note}: picture damaged"

    def paint(ax: Axes) -> None:
        ax.imshow(pixels, interpolation="none", aspect="auto")
        ax.set(xticks=[], yticks=[], frame_on=False)

    return Panel(
        paint, (width, width * pixels.shape[0] / pixels.shape[1]), title, Axis(note), narrowest=width / 1.6
    )
