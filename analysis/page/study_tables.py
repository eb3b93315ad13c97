"""The three tables that every report has at its top: correlations, variance explained and transfer."""

import pandas as pd

from disweep.analysis.evidence import Evidence
from disweep.analysis.names import dataset_label, score_label
from disweep.analysis.page.content import BLANK, Table, crossed, number, percent
from disweep.analysis.replication import transfer_target
from disweep.analysis.stats.bootstrap import without_draws

PREDICTOR_LABELS = {"model_r2": "Model", "model_strength_r2": "Model \N{MULTIPLICATION SIGN} strength"}


def correlation_table(evidence: Evidence) -> Table:
    cells = without_draws(evidence.agreement)
    shown = crossed(
        {"Dataset": cells["dataset"].map(dataset_label), "Metric": cells["metric_a"].map(score_label)},
        cells["metric_b"].map(score_label),
        cells["spearman"].map(number),
    )
    caption = "Spearman's correlation between the metrics, over the runs of each dataset."
    return Table("metric_correlations", "Figure 12 as a table", caption, cells, shown, stubs=2, folded=True)


def variance_table(evidence: Evidence) -> Table:
    cells = without_draws(evidence.variance)
    long = pd.concat(
        cells.assign(predictor=label, text=[*map(_with_adjusted, cells[name], cells[f"{name}_adjusted"])])
        for name, label in PREDICTOR_LABELS.items()
    )
    stubs = {"Predictor": long["predictor"], "Dataset": long["dataset"].map(dataset_label)}
    caption = (
        "Percentage of each score's variance that least squares explains from the model alone, and from "
        "model and strength (R², with adjusted R² in brackets). Plain R² is inflated when seeds are few, and "
        "is 100 with a single seed."
    )
    shown = crossed(stubs, long["metric"].map(score_label), long["text"])
    return Table(
        "variance_explained",
        "Table 5",
        caption,
        cells,
        shown,
        stubs=2,
        needs="two scored runs on one dataset",
    )


def transfer_table(evidence: Evidence) -> Table:
    shown = pd.DataFrame(
        [
            (
                ", ".join(transfer_target(cell["same_metric"], cell["same_dataset"])).capitalize(),
                percent(cell["probability"], ".1f"),
                _interval(cell["probability_low"], cell["probability_high"]),
                percent(cell["chance"], ".1f"),
                f"{cell['trials']:,}",
            )
            for cell in evidence.transfer.to_dict("records")
        ],
        columns=["Target", "At least as good", "95% interval", "Chance", "Trials"],
    )
    caption = (
        "How often the best setting of one seed, metric and dataset scores at least as well as a random "
        "setting on another seed. The rival shares that other seed. Every possible trial is counted; chance "
        "is what choosing blindly achieves, ties included."
    )
    needs = "two scored settings that have two seeds in common"
    return Table("transfer", "Tables 1 and 6", caption, evidence.transfer, shown, needs=needs)


def _with_adjusted(plain: float, adjusted: float) -> str:
    return BLANK if pd.isna(plain) else f"{number(100 * plain, '.0f')} ({number(100 * adjusted, '.0f')})"


def _interval(low: float, high: float) -> str:
    return BLANK if pd.isna(low) else f"[{percent(low, '.1f')}, {percent(high, '.1f')}]"
