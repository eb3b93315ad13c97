"""Locatello et al.'s figures by number, and their Figures 3 and 4, which mix panels of several kinds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from disweep.analysis.figures import curves, heatmaps, methods, pictures, reasoning, scatters, violins
from disweep.analysis.figures.drawing import LARGE, Axis, Drawing, looks_for, padded
from disweep.analysis.names import dataset_label
from disweep.analysis.stats.bootstrap import without_draws
from disweep.analysis.summary import Lacking, Summary, rows_of


def model_beside_seed(summary: Summary) -> Iterator[Drawing]:
    """Draw Figure 3 from `summary`: one metric by model, and by strength for one model."""
    metric = _example_metric(summary)
    dataset, runs = summary.focus("cars3d", summary.scored([metric]))
    looks = looks_for(summary, runs)
    method = max(looks, key=lambda method: (method[0] == "factor_vae", len(rows_of(runs, method))))
    y = Axis(summary.glossary.label(metric), padded(runs[metric]))
    left = violins.model_panel(runs, metric, looks, LARGE)
    right = violins.strength_panel(rows_of(runs, method), metric, looks[method], LARGE)
    panels = [
        replace(left, title=dataset_label(dataset), y=y),
        replace(right, title=looks[method].label, y=y),
    ]
    caption = (
        f"{summary.glossary.label(metric)} on {dataset_label(dataset)}: each model over its strengths and "
        f"seeds (left), and {looks[method].label} over seeds at each strength (right). {violins.READING}"
    )
    yield Drawing([panels], runs, caption, violins.numbered(looks))


def ways_to_choose(summary: Summary) -> Iterator[Drawing]:
    """Draw as many of the three panels of Figure 4 as `summary` allows."""
    summary.require_metrics()
    parts, lacks = [], []
    for build in (_by_strength, _by_label_free_score, _by_other_dataset):
        try:
            parts.append(build(summary))
        except Lacking as lack:
            lacks.append(str(lack))
    if not parts:
        raise Lacking("; or ".join(lacks))
    data = pd.concat([part.data.assign(panel=number) for number, part in enumerate(parts, 1)])
    caption = (
        f"Ways to choose a model without its labels: {'; '.join(part.caption for part in parts)}. "
        "Numbers are Spearman's correlation times 100."
    )
    panels = [
        replace(panel, size=(panel.size[0], 1.35)) for part in parts for panel in part.panels[0] if panel
    ]
    yield Drawing([panels], data, caption, parts[0].legend)


def _by_strength(summary: Summary) -> Drawing:
    metric = _example_metric(summary)
    dataset, table = summary.focus("cars3d", curves.strength_curves(summary, [metric]))
    looks = looks_for(summary, table)
    panel = curves.curve_panel(
        table, looks, (1.9, 1.35), dataset_label(dataset), summary.glossary.label(metric)
    )
    return Drawing([[panel]], table, "by strength (medians and quartiles over seeds)", looks)


def _by_label_free_score(summary: Summary) -> Drawing:
    dataset, cells = summary.focus("shapes3d", heatmaps.defined(summary.selection))
    return Drawing(
        [[heatmaps.score_panel(summary, cells, dataset)]], without_draws(cells), "by a label-free score"
    )


def _by_other_dataset(summary: Summary) -> Drawing:
    cells = heatmaps.comparable_datasets(summary)
    metric = max(cells["metric"], key=lambda metric: metric == "dci_disentanglement")
    cells = cells[cells["metric"] == metric]
    return Drawing(
        [[heatmaps.dataset_panel(summary, cells, metric)]], cells, "by the medians on another dataset"
    )


def _example_metric(summary: Summary) -> str:
    """The paper's example, the FactorVAE score, or else the first metric."""
    return summary.present(["factor_vae", *summary.require_metrics()])[0]


Builder = Callable[[Summary], Iterator[Drawing]]


@dataclass(frozen=True)
class FigureSpec:
    """`name` starts the names of the figure's files. `build` raises `Lacking` if the runs do not allow it."""

    name: str
    title: str
    build: Builder


_BUILDERS: dict[int, Builder] = {
    1: curves.sampled_beside_mean,
    2: partial(heatmaps.metric_agreement, only="noisy_dsprites"),
    3: model_beside_seed,
    4: ways_to_choose,
    5: partial(heatmaps.downstream_against_metrics, only="dsprites"),
    6: scatters.one_efficiency,
    7: pictures.reconstructions,
    8: partial(curves.score_by_dataset, score="sampled_total_correlation", annealed=False),
    9: partial(curves.score_by_dataset, score="total_correlation", annealed=False),
    10: scatters.mean_against_sampled,
    11: scatters.metric_pairs,
    12: heatmaps.metric_agreement,
    13: violins.metrics_by_model,
    14: violins.metrics_by_strength,
    15: curves.metrics_by_dataset,
    16: heatmaps.label_free_against_metrics,
    17: heatmaps.between_datasets,
    18: scatters.dataset_against_dataset,
    19: heatmaps.downstream_against_metrics,
    20: partial(scatters.benefit_against_metrics, benefit="lr_efficiency"),
    21: partial(scatters.benefit_against_metrics, benefit="gbt_efficiency"),
    22: partial(curves.accuracy_of_thirds, metric="dci_disentanglement"),
    23: partial(curves.accuracy_of_thirds, metric="mig"),
    24: heatmaps.downstream_against_label_free,
    25: partial(curves.score_by_dataset, score="sampled_total_correlation"),
    26: partial(curves.score_by_dataset, score="total_correlation"),
    27: partial(curves.score_by_dataset, score="sampled_mutual_information"),
    28: partial(curves.score_by_dataset, score="mutual_information"),
}
FIGURES = {
    number: FigureSpec(f"figure{number:02}", f"Figure {number}", build) for number, build in _BUILDERS.items()
}
CHOOSING = FigureSpec("choosing", "Ways to pick a run", methods.regrets)
UNFAIRNESS = FigureSpec(
    "unfairness", "Unfairness", partial(scatters.benefit_against_metrics, benefit="unfairness")
)
METHODS = FigureSpec("methods", "Methods", methods.at_best_setting)
TRADEOFF = FigureSpec("tradeoff", "Scores against reconstruction", methods.scores_against_reconstruction)
SEEDS = FigureSpec("seeds", "Best, median and worst seed", pictures.seed_traversals)
TRAVERSALS = FigureSpec("traversals", "What each model learned", partial(pictures.model_traversals, by="mig"))
REASONING = FigureSpec("reasoning", "Abstract reasoning", reasoning.reasoning)
NAMED = (TRAVERSALS, SEEDS, CHOOSING, UNFAIRNESS, REASONING)
