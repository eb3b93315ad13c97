"""Figures for a user's own paper: methods side by side, over training time, and along any config key."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter
from scipy.special import stdtrit

from disweep.analysis import names
from disweep.analysis.figures import curves, violins
from disweep.analysis.figures.drawing import (
    Axis,
    Drawing,
    Grid,
    Looks,
    Panel,
    Size,
    category_panel,
    cross_out,
    datasets_by_scores,
    looks_for,
    setting_looks,
    size_for,
    wrapped,
)
from disweep.analysis.loading.settings import SUPERVISION
from disweep.analysis.stats.bootstrap import LEVEL, without_draws
from disweep.analysis.stats.grid import (
    METHOD,
    RUN,
    SETTING,
    by_dataset,
    mixes_likelihoods,
    present,
    quartiles,
)
from disweep.analysis.stats.model_selection import CHOOSERS
from disweep.analysis.summary import (
    LEARNED_NOTHING,
    MAX_DRAWN_METRICS,
    Lacking,
    Summary,
    in_reading_order,
    rows_of,
)
from disweep.common.text import some

# More lines than this in a panel cannot be told apart.
MAX_CURVES = 12
# With more runs than this, their points would hide the means.
MAX_POINTS = 300
_SETTING = ["dataset", *SETTING]


def compared_scores(summary: Summary) -> list[str]:
    """What methods are compared on: the metrics that were asked for, or else all with their cost."""
    if summary.chosen:
        return summary.metrics
    error = "reconstruction_error" if mixes_likelihoods(summary.runs) else "reconstruction"
    return summary.present([*(summary.metrics or ["elbo", "kl"]), "unfairness", error])


def best_strengths(summary: Summary) -> tuple[pd.DataFrame, str]:
    """Per dataset and method, the runs of one strength; and a sentence that says which that is."""
    runs = summary.runs
    metrics = summary.headline_metrics or [key for key in summary.metrics if names.direction(key)]
    signs = {key: names.direction(key) for key in metrics} or {"reconstruction": -1}
    settings = runs.reindex(columns=[*_SETTING, LEARNED_NOTHING, *signs]).groupby(_SETTING, dropna=False)
    means = settings[list(signs)].mean() * pd.Series(signs)
    ranks = means.groupby(["dataset", *METHOD]).rank(ascending=False, na_option="bottom").mean(axis=1)
    order = pd.DataFrame({"idle": settings[LEARNED_NOTHING].any(), "rank": ranks}).reset_index()
    best = order.sort_values(["idle", "rank", "strength"]).drop_duplicates(["dataset", *METHOD])
    labels = some([*map(names.score_label, signs)], 7)
    rule = f"the best average rank on {labels}" if len(signs) > 1 else f"the best mean {labels}"
    said = (
        f"Each method is at its strength with {rule}. That choice is made on the seeds shown, so it "
        "flatters methods with many strengths."
    )
    return in_reading_order(runs.merge(best[_SETTING])), said if len(best) < len(order) else ""


def seed_means(runs: pd.DataFrame, keys: Sequence[str], scores: Sequence[str]) -> pd.DataFrame:
    """Per group and score: the `mean` over seeds, their `std`, and Student's interval `low` to `high`."""
    groups = runs.groupby(list(keys), dropna=False)
    parts = [groups[score].agg(["mean", "std", "count"]).assign(metric=score) for score in scores]
    table = pd.concat(part.join(groups[LEARNED_NOTHING].sum()) for part in parts).rename(
        columns={"count": "runs"}
    )
    table = table[table["runs"] > 0].reset_index()
    reach = stdtrit(table["runs"] - 1, (1 + LEVEL) / 2) * table["std"] / np.sqrt(table["runs"])
    table = table.assign(low=table["mean"] - reach, high=table["mean"] + reach)
    return table[[*keys, "metric", "mean", "low", "high", "std", "runs", LEARNED_NOTHING]]


def at_best_strength(summary: Summary) -> Iterator[Drawing]:
    scores, (runs, rule) = summary.require_metrics(), best_strengths(summary)
    runs, looks = runs[[*RUN, LEARNED_NOTHING, *scores]], looks_for(summary, runs)

    def panel(part: pd.DataFrame, score: str, size: Size) -> Panel:
        # Every method of the dataset keeps its place, also where it lacks this score.
        own = runs[runs["dataset"] == part["dataset"].iloc[0]]
        settings = own[SETTING].drop_duplicates().itertuples(index=False)
        groups = [(names.setting_label(*each), rows_of(own, each[:2]), looks[each[:2]]) for each in settings]
        return violins.groups_panel(groups, score, size)

    caption = f"Each method's scores over seeds. {rule} {violins.READING}"
    yield Drawing(datasets_by_scores(runs, scores, panel), runs, caption)


def scores_against_reconstruction(summary: Summary) -> Iterator[Drawing]:
    runs, errors = summary.runs, summary.require("reconstruction", "reconstruction_error")
    x = errors[-1] if mixes_likelihoods(runs) else max(errors, key=lambda error: runs[error].count())
    scores = [score for score in summary.require_metrics() if score != x]
    runs = summary.scored(scores).join(runs[x]).dropna(subset=x)
    if runs.empty:
        raise Lacking(f"runs that have both a score and {x}")
    looks = looks_for(summary, runs)

    def panel(part: pd.DataFrame, score: str, size: Size) -> Panel:
        def paint(ax: Axes) -> None:
            for method, look in looks.items():
                own = rows_of(part, method)
                if len(part) <= MAX_POINTS:
                    ax.plot(own[x], own[score], look.marker, color=look.colour, markersize=2, alpha=0.35)
                means = own.groupby("strength", dropna=False)[[x, score, LEARNED_NOTHING]].mean()
                ax.plot(means[x], means[score], color=look.colour, marker=look.marker, lw=0.7, markersize=4)
                cross_out(ax, means[x], means[score], means)

        return Panel(paint, size, x=Axis(names.score_label(x)))

    caption = (
        "What each score costs in reconstruction; further left is the better reconstruction. Lines join the "
        f"means over seeds in order of strength. Small points are runs, if there are at most {MAX_POINTS}."
    )
    yield Drawing(datasets_by_scores(runs, scores, panel), runs, caption, looks)


def over_training(summary: Summary, logged: pd.DataFrame) -> Iterator[Drawing]:
    """`logged` has a row per run and scored step."""
    scores = present(logged, summary.drawn_metrics) or present(logged, logged.columns.drop([*RUN, "step"]))
    if not (scores := scores[:MAX_DRAWN_METRICS]):
        raise Lacking("the folders of runs that were trained with score_every=N")
    table = summary.with_learned_nothing(quartiles(logged, [*_SETTING, "step"], scores))
    for dataset, part in by_dataset(table):
        rule = ""
        if len(part[SETTING].drop_duplicates()) > MAX_CURVES:
            best, rule = best_strengths(summary.where(summary.runs["dataset"] == dataset))
            best = part.merge(best[SETTING].drop_duplicates())
            part, rule = (part, "") if best.empty else (best, rule)
        shown, looks = setting_looks(summary, part)
        caption = f"Scores during training on {names.dataset_label(dataset)}. {curves.READING} {rule}"
        panels = _panel_per_score(shown, partial(_training_panel, looks=looks))
        yield Drawing(panels, part, caption.strip(), looks, dataset)


def _training_panel(table: pd.DataFrame, size: Size, looks: Looks) -> Panel:
    def paint(ax: Axes) -> None:
        for setting, look in looks.items():
            curve = rows_of(table, setting).sort_values("step")
            # The flag is about where a run ended, so only the last point has it.
            curve = curve.assign(
                **{LEARNED_NOTHING: curve[LEARNED_NOTHING] * (curve["step"] == curve["step"].max())}
            )
            curves.paint_curve(ax, curve["step"].to_numpy(), curve, look)
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))

    return Panel(paint, size, x=Axis("Step", (0, 1.04 * table["step"].max() or 1)))


def along_key(summary: Summary, runs: pd.DataFrame, key: str, scores: Sequence[str]) -> Iterator[Drawing]:
    """`runs` have variants that leave `key` out. `scores` are drawn against it."""
    if not (scores := present(runs, scores)):
        raise Lacking("runs with a score")
    table = seed_means(runs, list(dict.fromkeys([*_SETTING, key])), scores)
    for dataset, part in by_dataset(table):
        numeric = pd.api.types.is_numeric_dtype(part[key])
        values = sorted(set(part[key])) if numeric else names.ordered(part[key], {})
        places = part.assign(place=part[key].map(values.index))
        shown, looks = setting_looks(summary, places.assign(strength=np.nan) if key == "strength" else places)
        ticks = [f"{value:g}" if numeric else value for value in values]
        caption = (
            f"Scores against {key} on {names.dataset_label(dataset)}: means over seeds, with 95% intervals "
            "where there are two seeds or more. The values stand in order, evenly spaced."
        )
        panels = _panel_per_score(shown, partial(_interval_panel, looks=looks, ticks=ticks, label=key))
        yield Drawing(panels, part, caption, looks, dataset)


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


def regrets(summary: Summary) -> Iterator[Drawing]:
    table = without_draws(summary.regret)
    if table.empty:
        raise Lacking("two scored runs on one dataset")
    # Runs with supervision are drawn only if there are no others; the table has them all.
    table = table[table["supervision"] == table["supervision"].min()]
    choosers = [key for key in CHOOSERS if key in set(table["chooser"])]

    def panel(part: pd.DataFrame, _: str, size: Size) -> Panel:
        def paint(ax: Axes) -> None:
            x = part["chooser"].map(choosers.index)
            ax.bar(x, part["regret"], 0.7, color=np.where(x == 0, "0.75", "#56b4e9"))
            ax.vlines(x, part["regret_low"], part["regret_high"], color="0.1", linewidth=0.7)
            ax.set_ylim(bottom=0)

        bars = category_panel(paint, [CHOOSERS[key] for key in choosers], size)
        return replace(bars, y=Axis("Shortfall"))

    caption = "How far a pick among one seed's runs falls below the best of them, with 95% intervals."
    if summary.runs["supervision"].nunique() > 1:
        kind = table["supervision"].min()
        drawn = f"trained with {SUPERVISION.get(kind, kind)}" if kind else "without supervision"
        caption += f" These are the runs {drawn}; the table has the others."
    yield Drawing(datasets_by_scores(table, list(table["metric"].unique()), panel), table, caption)


def _panel_per_score(table: pd.DataFrame, panel: Callable[[pd.DataFrame, Size], Panel]) -> Grid:
    parts = table.groupby("metric", sort=False)
    size = size_for(min(len(parts), 4))
    return wrapped([replace(panel(part, size), title=names.score_label(str(key))) for key, part in parts])
