"""The main text's Figures 3 and 4, which set panels of different kinds side by side."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from disweep.analysis.evidence import Evidence, Lacking, rows_of
from disweep.analysis.figures import curves, heatmaps, violins
from disweep.analysis.figures.drawing import LARGE, Axis, Drawing, padded
from disweep.analysis.figures.looks import looks_for
from disweep.analysis.names import dataset_label, score_label
from disweep.analysis.stats.bootstrap import without_draws
from disweep.analysis.stats.grid import scored


def model_beside_seed(evidence: Evidence) -> Iterator[Drawing]:
    metric = _example_metric(evidence)
    runs = scored(evidence.runs, [metric])
    dataset = evidence.focus("cars3d", runs["dataset"])
    runs = runs[runs["dataset"] == dataset]
    looks = looks_for(evidence, runs)
    method = max(looks, key=lambda method: (method[0] == "factor_vae", len(rows_of(runs, method))))
    y = Axis(score_label(metric), limits=padded(runs[metric]))
    left = violins.model_panel(runs, metric, looks, LARGE)
    right = violins.strength_panel(rows_of(runs, method), metric, looks[method], LARGE)
    panels = [
        replace(left, title=dataset_label(dataset), y=y),
        replace(right, title=looks[method].label, y=y),
    ]
    caption = (
        f"{score_label(metric)} on {dataset_label(dataset)}: each model over its strengths and seeds (left), "
        f"and {looks[method].label} over seeds at each strength (right). {violins.READING}"
    )
    yield Drawing([panels], runs, caption)


def ways_to_choose(evidence: Evidence) -> Iterator[Drawing]:
    """As many of the three panels as the runs allow."""
    evidence.require_metrics()
    parts, lacks = [], []
    for build in (_by_strength, _by_label_free_score, _by_other_dataset):
        try:
            parts.append(build(evidence))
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


def _by_strength(evidence: Evidence) -> Drawing:
    metric = _example_metric(evidence)
    table = curves.strength_curves(evidence, [metric])
    dataset = evidence.focus("cars3d", table["dataset"])
    table = table[table["dataset"] == dataset]
    looks = looks_for(evidence, table)
    panel = curves.curve_panel(
        table, looks, (1.9, 1.35), title=dataset_label(dataset), y=Axis(score_label(metric))
    )
    return Drawing([[panel]], table, "by strength (medians and quartiles over seeds)", list(looks.values()))


def _by_label_free_score(evidence: Evidence) -> Drawing:
    cells = heatmaps.defined(evidence.selection)
    dataset = evidence.focus("shapes3d", cells["dataset"])
    cells = cells[cells["dataset"] == dataset]
    return Drawing([[heatmaps.score_panel(cells, dataset)]], without_draws(cells), "by a label-free score")


def _by_other_dataset(evidence: Evidence) -> Drawing:
    cells = heatmaps.comparable_datasets(evidence)
    metric = max(cells["metric"], key=lambda metric: metric == "dci_disentanglement")
    cells = cells[cells["metric"] == metric]
    return Drawing(
        [[heatmaps.dataset_panel(cells, metric)]], cells, "by the settings' medians on another dataset"
    )


def _example_metric(evidence: Evidence) -> str:
    """The paper's example, the FactorVAE score, or else the first metric."""
    return evidence.present(["factor_vae", *evidence.require_metrics()])[0]
