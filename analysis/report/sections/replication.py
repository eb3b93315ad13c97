"""The papers' published numbers, and ours beside them. published/README.md cites the sources."""

from collections.abc import Iterator
from functools import cache, partial
from importlib import resources
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from disweep.analysis import names
from disweep.analysis.figures.catalogue import FigureSpec
from disweep.analysis.figures.drawing import Axis, Drawing, Panel, wrapped
from disweep.analysis.figures.scatters import paint_diagonal
from disweep.analysis.loading import settings
from disweep.analysis.names import LEARNERS, SIX_METRICS, STUDY_DATASETS
from disweep.analysis.report.elements import ReportSection, ReportTable, crossed, number, percent
from disweep.analysis.report.output import Gallery
from disweep.analysis.stats.grid import present
from disweep.analysis.stats.model_selection import transfer_cells
from disweep.analysis.stats.variance import PREDICTORS
from disweep.analysis.summary import Summary
from disweep.common.text import counted, listed

KEYS = ["source", "panel", "row", "column"]
VARIANCE, TRANSFER = "Table 5", "Table 1"
_ORIGINAL_TREES = "trees that follow the original's"
_SYMMETRIC = ("Figure 12", "Figure 17")
PREDICTOR_LABELS = {"model_r2": "Model", "model_strength_r2": "Model \N{MULTIPLICATION SIGN} strength"}
_ANCHOR, _TITLE = "replication", "Beside the published numbers"
_LABELS = names.SCORES | names.DATASETS | PREDICTOR_LABELS
_SUBJECTS = {
    "Figure 12": "metric against metric",
    "Figure 16": "label-free score against metric",
    "Figure 17": "dataset against dataset",
    "Figure 19": "downstream task against metric",
    "Figure 24": "downstream task against label-free score",
    VARIANCE: "variance explained",
    TRANSFER: "transfer",
}


def published(name: str) -> pd.DataFrame:
    """Read the shipped table of published numbers that has this `name`."""
    with resources.files("disweep.analysis").joinpath("published", f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)


@cache
def study_numbers() -> pd.DataFrame:
    """All of Locatello et al.'s numbers as fractions, in a column `published` under `KEYS`."""
    correlations = published("locatello2019_rank_correlations").rename(columns={"spearman_x100": "value"})
    correlations["source"] = "Figure " + correlations["figure"].astype(str)
    variance = published("locatello2019_table5").rename(columns=lambda name: name.removesuffix("_percent"))
    variance = variance.iloc[variance["metric"].map(list(SIX_METRICS).index).argsort(kind="stable")]
    transfer = published("locatello2019_table1").rename(columns={"probability_percent": "probability"})
    parts = [correlations, _variance_numbers(variance), _transfer_numbers(transfer)]
    numbers = pd.concat(parts, ignore_index=True)
    return numbers[KEYS].assign(published=numbers["value"] / 100)


def side_by_side(summary: Summary) -> pd.DataFrame:
    """Return each published number that `summary` has too, as `ours`, `published` and `difference`."""
    by_dataset = {"dataset": "panel", "metric_a": "row", "metric_b": "column", "spearman": "value"}
    by_metric = {"metric": "panel", "dataset_a": "row", "dataset_b": "column", "spearman": "value"}
    study_runs = summary.runs[summary.runs["dataset"].isin(list(STUDY_DATASETS))]
    # With one model there is no variance for the model to explain, which is not a disagreement.
    variance = summary.variance.assign(model_r2=lambda cells: cells["model_r2"].where(cells["models"] > 1))
    # An efficiency is the paper's only if it is relative to the accuracy from 10,000 examples.
    others = [f"{key}_efficiency" for key in LEARNERS if f"{key}_accuracy_10000" not in summary.accuracies]
    downstream = summary.downstream[~summary.downstream["metric_a"].isin(others)]
    parts = [
        summary.agreement.rename(columns=by_dataset).assign(source="Figure 12"),
        summary.selection.rename(columns=by_dataset).assign(source="Figure 16"),
        summary.between_datasets.rename(columns=by_metric).assign(source="Figure 17"),
        downstream.rename(columns=by_dataset).assign(source="Figure 19"),
        summary.label_free_downstream.rename(columns=by_dataset).assign(source="Figure 24"),
        _variance_numbers(variance[variance["runs"] > variance["settings"]]),
        _transfer_numbers(transfer_cells(study_runs, summary.present(SIX_METRICS), summary.glossary)),
    ]
    types: dict[str, Any] = dict.fromkeys(KEYS, str) | {"value": float, "runs": "Int64"}
    measured = pd.concat(part.reindex(columns=list(types)).astype(types) for part in parts)
    measured = measured.dropna(subset="value")
    both = _each_pair_once(study_numbers()).merge(measured.rename(columns={"value": "ours"}), on=KEYS)
    both["difference"] = both["ours"] - both["published"]
    return both[[*KEYS, "ours", "published", "difference", "runs"]]


def agreement(both: pd.DataFrame) -> pd.DataFrame:
    """Return how near the two columns of `both` are, per figure or table of the paper."""
    rows = []
    for source, part in both.groupby("source", sort=False):
        measured, printed = part["ours"], part["published"]
        varied = len(part) > 2 and measured.nunique() > 1 and printed.nunique() > 1
        signed = source not in (VARIANCE, TRANSFER)
        rows.append(
            {
                "source": source,
                "numbers": len(part),
                "mean_difference": part["difference"].mean(),
                "mean_absolute_difference": part["difference"].abs().mean(),
                "pearson": measured.corr(printed) if varied else np.nan,
                "same_sign": (measured * printed > 0)[printed != 0].mean() if signed else np.nan,
            }
        )
    return pd.DataFrame(rows)


def transfer_target(same_metric: bool, same_dataset: bool) -> tuple[str, str]:
    """Name the target of a transfer, by whether it has the `same_metric` and the `same_dataset`."""
    return f"{'same' if same_metric else 'other'} metric", f"{'same' if same_dataset else 'other'} dataset"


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


def replication_section(gallery: Gallery) -> ReportSection:
    """Build the section that sets the runs of `gallery` beside the published numbers."""
    summary = gallery.summary.unsupervised
    both = side_by_side(summary)
    if both.empty:
        needs = f"three scored runs without supervision on {listed(names.STUDY_DATASETS, 'or')}"
        return ReportSection(_ANCHOR, _TITLE, f"Nothing to compare: that takes {needs}.")
    datasets = listed(label for name, label in names.STUDY_DATASETS.items() if name in summary.datasets)
    distance = both["difference"].abs()
    answer = (
        f"These runs give {len(both):,} of the published numbers, on {datasets}. They differ from the "
        f"paper's by {number(distance.mean())} on average, and "
        f"{percent((distance <= 0.1).mean())} are within 0.10."
    ) + summary.caveats(summary.runs.loc[summary.runs["dataset"].isin(names.STUDY_DATASETS), ["dataset"]])
    caveat = (
        "The published numbers are over the whole grid: 6 models, 6 strengths and 50 seeds, fully trained. "
        "Other models, fewer strengths or shorter training change what a correlation or R² measures, and "
        "not only its precision."
    )
    figure = gallery.add(
        FigureSpec("replication", "Ours against published", lambda _: _against_published(both))
    )
    tables = [_source_table(str(source), part) for source, part in both.groupby("source", sort=False)]
    return ReportSection(
        _ANCHOR, _TITLE, answer, [caveat, *trees_used(summary)], [_agreement_table(both), figure, *tables]
    )


def trees_used(summary: Summary) -> list[str]:
    """Say which boosted trees gave the scores of `summary` that stand beside the published ones."""
    runs = summary.runs[summary.runs["dataset"].isin(list(STUDY_DATASETS))]
    accuracy = next(iter(names.accuracies(runs.columns, ["gbt"])), "")
    sentences, doubtful = [], False
    for metric, score, subject in (("dci", "dci_disentanglement", "DCI"), ("gbt", accuracy, "GBT accuracy")):
        if present(runs, [score]):
            scored = runs[runs[score].notna()]
            studies = scored["study"].tolist() if "study" in scored else [""] * len(scored)
            trees = pd.Series(map(partial(_trees, metric), studies, settings.of_rows(scored)), scored.index)
            uses = (
                f"{kind} on {listed(map(names.dataset_label, names.ordered(where, STUDY_DATASETS)))} "
                f"({counted(len(where), 'run')})"
                for kind, where in scored["dataset"].groupby(trees)
            )
            sentences.append(f"{subject} here comes from {', and from '.join(uses)}.")
            doubtful |= bool(((scored["dataset"] == "cars3d") & (trees != _ORIGINAL_TREES)).any())
    if doubtful:
        sentences.append(
            "The published numbers come from the original's trees, which diverge on Cars3D. Other trees "
            "give other DCI scores and higher accuracies there. To follow the original, add "
            "metrics.dci.step_limit=null metrics.gbt.library=builtin metrics.gbt.step_limit=null."
        )
    return [" ".join(sentences)] if sentences else []


def _trees(metric: str, study: str, changed: dict[str, str]) -> str:
    if settings.ORIGINAL in (study, changed.get(f"metrics.{metric}.version")):
        return _ORIGINAL_TREES
    if metric == "gbt" and changed.get("metrics.gbt.library") != "builtin":
        return "XGBoost's trees"
    return (
        _ORIGINAL_TREES
        if changed.get(f"metrics.{metric}.step_limit") == "null"
        else "trees with a step limit"
    )


def _against_published(both: pd.DataFrame) -> Iterator[Drawing]:
    def panel(source: str, part: pd.DataFrame) -> Panel:
        def paint(ax: Axes) -> None:
            ax.plot(part["published"], part["ours"], "o", color="#33415c", alpha=0.6, markersize=2.6)
            paint_diagonal(ax)

        limits = (-0.03, 1.03) if source in (VARIANCE, TRANSFER) else (-1.06, 1.06)
        return Panel(paint, (1.35, 1.35), source, Axis("Published", limits), Axis("These runs", limits))

    panels = [panel(str(source), part) for source, part in both.groupby("source", sort=False)]
    caption = "Each published number against the same number from these runs. On the dashed line they agree."
    yield Drawing(wrapped(panels), both, caption, of_runs=False)


def _agreement_table(both: pd.DataFrame) -> ReportTable:
    data = agreement(both)
    shown = pd.DataFrame(
        {
            "In the paper": [f"{source}: {_SUBJECTS[source]}" for source in data["source"]],
            "Numbers": data["numbers"].astype(str),
            "Mean difference": [number(value, "+.2f") for value in data["mean_difference"]],
            "Mean distance": data["mean_absolute_difference"].map(number),
            "Pearson's r": data["pearson"].map(number),
            "Same sign": data["same_sign"].map(percent),
        }
    )
    caption = "These runs less Locatello et al. (2019), over the numbers that both have. A pair counts once."
    return ReportTable("tables/replication", "Agreement", caption, data, shown)


def _source_table(source: str, part: pd.DataFrame) -> ReportTable:
    panels, rows, columns = (
        part[key].map(lambda name: _LABELS.get(name, name)) for key in ("panel", "row", "column")
    )
    stubs = {"Target": rows} if source == TRANSFER else {"Panel": panels, "Row": rows}
    cells = [
        f"{number(measured, '.0f')} / {number(printed, '.0f')} ({number(difference, '+.0f')})"
        for measured, printed, difference in 100 * part[["ours", "published", "difference"]].to_numpy()
    ]
    path, title = (
        f"tables/replication_{source.lower().replace(' ', '')}",
        f"Beside {source}: {_SUBJECTS[source]}",
    )
    caption = f"These runs / {source} of Locatello et al. (2019), and the difference, all times 100."
    shown = crossed(stubs, columns, pd.Series(cells))
    return ReportTable(
        path, title, caption, part, shown, len(stubs), folded=source not in (VARIANCE, TRANSFER)
    )
