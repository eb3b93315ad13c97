"""The papers' published numbers, and ours beside them. published/README.md cites the sources."""

from functools import cache
from importlib import resources

import numpy as np
import pandas as pd

from disweep.analysis.evidence import Evidence
from disweep.analysis.names import LEARNERS, SIX_METRICS, STUDY_DATASETS
from disweep.analysis.stats.choosing import transfer_cells
from disweep.analysis.stats.variance import PREDICTORS

KEYS = ["source", "panel", "row", "column"]
VARIANCE, TRANSFER = "Table 5", "Table 1"
_SYMMETRIC = ("Figure 12", "Figure 17")


def published(name: str) -> pd.DataFrame:
    with resources.files("disweep.analysis").joinpath("published", f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)


@cache
def study_numbers() -> pd.DataFrame:
    """All of Locatello et al.'s numbers as fractions, in a column `published` under `KEYS`."""
    correlations = published("locatello2019_rank_correlations")
    correlations["source"] = "Figure " + correlations["figure"].astype(str)
    variance = published("locatello2019_table5").rename(columns=lambda name: name.removesuffix("_percent"))
    variance = variance.sort_values(
        "metric", key=lambda keys: keys.map(list(SIX_METRICS).index), kind="stable"
    )
    transfer = published("locatello2019_table1").rename(columns={"probability_percent": "probability"})
    parts = [
        correlations.rename(columns={"spearman_x100": "value"}),
        _variance_numbers(variance),
        _transfer_numbers(transfer),
    ]
    numbers = pd.concat(parts, ignore_index=True)
    return numbers[KEYS].assign(published=numbers["value"] / 100)


def side_by_side(evidence: Evidence) -> pd.DataFrame:
    """Each published number that these runs have too: `ours`, `published`, `difference` and our `runs`."""
    by_dataset = {"dataset": "panel", "metric_a": "row", "metric_b": "column", "spearman": "value"}
    by_metric = {"metric": "panel", "dataset_a": "row", "dataset_b": "column", "spearman": "value"}
    study_runs = evidence.runs[evidence.runs["dataset"].isin(list(STUDY_DATASETS))]
    # With one model there is no variance for the model to explain, which is not a disagreement.
    variance = evidence.variance.assign(model_r2=lambda cells: cells["model_r2"].where(cells["models"] > 1))
    # An efficiency is the paper's only if it is relative to the accuracy from 10,000 examples.
    others = [f"{key}_efficiency" for key in LEARNERS if f"{key}_accuracy_10000" not in evidence.accuracies]
    downstream = evidence.downstream[~evidence.downstream["metric_a"].isin(others)]
    parts = [
        evidence.agreement.rename(columns=by_dataset).assign(source="Figure 12"),
        evidence.selection.rename(columns=by_dataset).assign(source="Figure 16"),
        evidence.between_datasets.rename(columns=by_metric).assign(source="Figure 17"),
        downstream.rename(columns=by_dataset).assign(source="Figure 19"),
        evidence.label_free_downstream.rename(columns=by_dataset).assign(source="Figure 24"),
        _variance_numbers(variance[variance["runs"] > variance["settings"]]),
        _transfer_numbers(transfer_cells(study_runs, evidence.present(SIX_METRICS))),
    ]
    ours = pd.concat(part.reindex(columns=[*KEYS, "value", "runs"]) for part in parts)
    ours = ours.astype(dict.fromkeys(KEYS, str) | {"value": float, "runs": "Int64"}).rename(
        columns={"value": "ours"}
    )
    both = _each_pair_once(study_numbers()).merge(ours.dropna(subset="ours"), on=KEYS)
    return both.assign(difference=both["ours"] - both["published"])[
        [*KEYS, "ours", "published", "difference", "runs"]
    ]


def agreement(both: pd.DataFrame) -> pd.DataFrame:
    """How near `side_by_side`'s two columns are, per figure or table of the paper."""
    rows = []
    for source, part in both.groupby("source", sort=False):
        ours, theirs = part["ours"], part["published"]
        varied = len(part) > 2 and ours.nunique() > 1 and theirs.nunique() > 1
        signed = source not in (VARIANCE, TRANSFER)
        rows.append(
            {
                "source": source,
                "numbers": len(part),
                "mean_difference": part["difference"].mean(),
                "mean_absolute_difference": part["difference"].abs().mean(),
                "pearson": ours.corr(theirs) if varied else np.nan,
                "same_sign": (ours * theirs > 0)[theirs != 0].mean() if signed else np.nan,
            }
        )
    return pd.DataFrame(rows)


def transfer_target(same_metric: bool, same_dataset: bool) -> tuple[str, str]:
    return (
        "same metric" if same_metric else "other metric",
        "same dataset" if same_dataset else "other dataset",
    )


def _each_pair_once(numbers: pd.DataFrame) -> pd.DataFrame:
    """Without the diagonals and mirror images of symmetric tables, which would flatter the agreement."""
    place = {name: number for number, name in enumerate([*SIX_METRICS, *STUDY_DATASETS])}
    return numbers[
        ~numbers["source"].isin(_SYMMETRIC) | (numbers["row"].map(place) < numbers["column"].map(place))
    ]


def _variance_numbers(table: pd.DataFrame) -> pd.DataFrame:
    table = table.rename(columns={"dataset": "row", "metric": "column"})
    return pd.concat(table.assign(source=VARIANCE, panel=name, value=table[name]) for name in PREDICTORS)


def _transfer_numbers(table: pd.DataFrame) -> pd.DataFrame:
    targets = map(transfer_target, table["same_metric"], table["same_dataset"])
    places = pd.DataFrame(targets, columns=["row", "column"], index=table.index)
    return table.join(places).assign(source=TRANSFER, panel="transfer", value=table["probability"])
