"""Locatello et al.'s figures by number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from disweep.analysis.evidence import Evidence
from disweep.analysis.figures import curves, heatmaps, pictures, scatters, summaries, violins
from disweep.analysis.figures.drawing import Drawing

Builder = Callable[[Evidence], Iterator[Drawing]]


@dataclass(frozen=True)
class Entry:
    """`name` starts the names of the figure's files. `build` raises `Lacking` if the runs do not allow it."""

    name: str
    title: str
    build: Builder


_BUILDERS: dict[int, Builder] = {
    1: curves.sampled_beside_mean,
    2: partial(heatmaps.metric_agreement, only="noisy_dsprites"),
    3: summaries.model_beside_seed,
    4: summaries.ways_to_choose,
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
    20: partial(scatters.efficiency_against_metrics, efficiency="lr_efficiency"),
    21: partial(scatters.efficiency_against_metrics, efficiency="gbt_efficiency"),
    22: partial(curves.accuracy_of_thirds, metric="dci_disentanglement"),
    23: partial(curves.accuracy_of_thirds, metric="mig"),
    24: heatmaps.downstream_against_label_free,
    25: partial(curves.score_by_dataset, score="sampled_total_correlation"),
    26: partial(curves.score_by_dataset, score="total_correlation"),
    27: partial(curves.score_by_dataset, score="sampled_mutual_information"),
    28: partial(curves.score_by_dataset, score="mutual_information"),
}
FIGURES = {
    number: Entry(f"figure{number:02}", f"Figure {number}", build) for number, build in _BUILDERS.items()
}
SEEDS = Entry("seeds", "Best, median and worst seed", pictures.seed_traversals)
