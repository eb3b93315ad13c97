"""Figures for a user's own paper: methods side by side, and over training time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from disweep.analysis import names
from disweep.analysis.compare.tuning import FEWEST_SEEDS
from disweep.analysis.figures import curves, violins
from disweep.analysis.figures.drawing import (
    MAX_METHODS,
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
    method_looks,
    setting_looks,
    size_for,
    with_references,
    wrapped,
)
from disweep.analysis.loading.settings import SUPERVISION
from disweep.analysis.stats.bootstrap import without_draws
from disweep.analysis.stats.grid import (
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
    methods_of,
    rows_of,
)
from disweep.common.text import counted, some

# More lines than this in a panel cannot be told apart.
MAX_CURVES = 12
# With more runs than this, their points would hide the means.
MAX_POINTS = 300
_SETTING = ["dataset", *SETTING]


def compared_scores(summary: Summary) -> list[str]:
    """Return the chosen metrics of `summary`, or else all its metrics and their cost in reconstruction."""
    if summary.chosen:
        return summary.metrics
    error = "reconstruction_error" if mixes_likelihoods(summary.runs) else "reconstruction"
    return summary.present([*(summary.metrics or ["elbo", "kl"]), "unfairness", error])


def best_settings(summary: Summary) -> tuple[pd.DataFrame, str]:
    """Return the runs of each method's best setting per dataset of `summary`, and a sentence on that choice.

    The choice is among the settings that `compare` tunes over: all strengths and variants with enough seeds.
    """
    runs, side, direction = summary.tunable, ["dataset", "contender"], summary.glossary.direction
    metrics = summary.headline_metrics or [key for key in summary.metrics if direction(key)]
    signs = {key: direction(key) for key in metrics} or {"reconstruction": -1}
    keys = [*side, *SETTING]
    settings = runs.reindex(columns=[*keys, LEARNED_NOTHING, *signs]).groupby(keys, dropna=False)
    means, seeds = settings[list(signs)].mean() * pd.Series(signs), settings[list(signs)].count()
    order = pd.DataFrame(
        {
            "too_few": (seeds < seeds.groupby(side).transform("max").clip(upper=FEWEST_SEEDS)).any(axis=1),
            "flagged": settings[LEARNED_NOTHING].any(),
            "rank": means.groupby(side).rank(ascending=False, na_option="bottom").mean(axis=1),
        }
    ).reset_index()
    best = order.sort_values(["too_few", "flagged", "rank", "strength"]).drop_duplicates(side)
    labels = some([*map(summary.glossary.label, signs)], 7)
    rule = f"the best average rank on {labels}" if len(signs) > 1 else f"the best mean {labels}"
    said = (
        f"Each method is at its setting with {rule}. The same seeds chose that setting, which "
        "flatters methods with many settings."
    )
    return in_reading_order(runs.merge(best[keys])), said if len(best) < len(order) else ""


def at_best_setting(summary: Summary) -> Iterator[Drawing]:
    """Draw the seeds behind each row of the table of methods of `summary`."""
    scores, (runs, rule) = summary.require_metrics(), best_settings(summary)
    runs, looks = runs[[*RUN, LEARNED_NOTHING, *scores]], method_looks(methods_of(runs), summary.glossary)
    if len(looks) > MAX_METHODS:
        raise Lacking(f"at most {MAX_METHODS} methods; choose some with --models")

    def panel(part: pd.DataFrame, score: str, size: Size) -> Panel:
        # Every method of the dataset keeps its place, also where it lacks this score.
        of_dataset = runs[runs["dataset"] == part["dataset"].iloc[0]]
        groups = [
            (names.strength_label(strength), rows, looks[model, variant])
            for (model, variant, strength), rows in of_dataset.groupby(SETTING, dropna=False, sort=False)
        ]
        return violins.groups_panel(groups, score, size, "Strength")

    sentences = ["Each method's scores over seeds.", rule, violins.READING]
    sentences += [*summary.inequalities, summary.provisional_note()]
    yield Drawing(
        datasets_by_scores(summary, runs, scores, panel), runs, " ".join(filter(None, sentences)), looks
    )


def scores_against_reconstruction(summary: Summary) -> Iterator[Drawing]:
    """Draw each metric of `summary` against the reconstruction loss."""
    runs, errors = summary.runs, summary.require("reconstruction", "reconstruction_error")
    x = errors[-1] if mixes_likelihoods(runs) else max(errors, key=lambda error: runs[error].count())
    scores = [score for score in summary.require_metrics() if score != x]
    scored = summary.scored(scores).join(runs[x])
    runs = scored.dropna(subset=x)
    if runs.empty:
        raise Lacking(f"runs that have both a score and {x}")
    looks = looks_for(summary, runs)

    def panel(part: pd.DataFrame, score: str, size: Size) -> Panel:
        def paint(ax: Axes) -> None:
            for method, look in looks.items():
                runs_of = rows_of(part, method)
                if len(part) <= MAX_POINTS:
                    ax.plot(
                        runs_of[x], runs_of[score], look.marker, color=look.colour, markersize=2, alpha=0.35
                    )
                means = runs_of.groupby("strength", dropna=False)[[x, score, LEARNED_NOTHING]].mean()
                ax.plot(means[x], means[score], color=look.colour, marker=look.marker, lw=0.7, markersize=4)
                cross_out(ax, means[x], means[score], means)

        return Panel(paint, size, x=Axis(summary.glossary.label(x)))

    caption = (
        "What each score costs in reconstruction. Further left is the better reconstruction. Lines join the "
        f"means over seeds in order of strength. Small points are runs, if there are at most {MAX_POINTS}."
    )
    if len(runs) < len(scored):
        caption += f" Left out: {counted(len(scored) - len(runs), 'run')} without a reconstruction."
    yield Drawing(datasets_by_scores(summary, runs, scores, panel), runs, caption, looks)


def over_training(summary: Summary, logged: pd.DataFrame) -> Iterator[Drawing]:
    """Draw the scores of `summary` over training time. `logged` has a row per run and scored step."""
    scores = present(logged, summary.drawn_metrics) or present(logged, logged.columns.drop([*RUN, "step"]))
    if not (scores := scores[:MAX_DRAWN_METRICS]):
        raise Lacking("the folders of runs that were trained with score_every=N")
    table = summary.with_learned_nothing(quartiles(logged, [*_SETTING, "step"], scores))
    for dataset, part in by_dataset(table):
        rule = ""
        if len(part[SETTING].drop_duplicates()) > MAX_CURVES:
            best, rule = best_settings(summary)
            best = part.merge(best[_SETTING].drop_duplicates())
            part, rule = (part, "") if best.empty else (best, rule)
        shown, looks = setting_looks(summary, part)
        caption = f"Scores during training on {names.dataset_label(dataset)}. {curves.READING} {rule}"
        panels = panel_per_score(summary, shown, partial(_training_panel, looks=looks))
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


def regrets(summary: Summary) -> Iterator[Drawing]:
    """Draw how far each way of choosing falls below the best run of `summary`."""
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
    yield Drawing(
        datasets_by_scores(summary, table, list(table["metric"].unique()), panel, score_on_y=False),
        table,
        caption,
    )


def panel_per_score(
    summary: Summary, table: pd.DataFrame, panel: Callable[[pd.DataFrame, Size], Panel]
) -> Grid:
    """Return a `panel` for each `metric` in `table`, which has one dataset's rows, named as in `summary`."""
    parts, dataset = table.groupby("metric", sort=False), table["dataset"].iloc[0]
    size = size_for(min(len(parts), 4))
    panels = {str(key): with_references(panel(part, size), summary, dataset, str(key)) for key, part in parts}
    return wrapped([replace(each, title=summary.glossary.label(key)) for key, each in panels.items()])
