"""Is a method better than the baselines, once strength and seed have had their say?"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from disweep.analysis import names
from disweep.analysis.compare import text
from disweep.analysis.compare.caveats import supervision, unfairness
from disweep.analysis.compare.selectors import contenders
from disweep.analysis.compare.significance import (
    MOST_SEEDS,
    Contest,
    Difference,
    Judgement,
    Verdict,
    judge,
    seeds_needed,
)
from disweep.analysis.compare.tuning import FEWEST_SEEDS, TunedScore, TunedScores, tuned_scores
from disweep.analysis.latex import as_latex
from disweep.analysis.loading.run import UNFINISHED
from disweep.analysis.runs import Results, results_from_table
from disweep.analysis.stats.grid import metric_columns, mixes_likelihoods, ranking_metrics
from disweep.common.errors import InputError
from disweep.common.files import ensure_writable, write_bytes
from disweep.common.text import counted, listed
from disweep.tables import write_csv

_OUTCOMES = {1: "above", -1: "below", 0: "unclear"}


@dataclass(frozen=True)
class Comparison:
    """The verdict and what it rests on. docs/comparing.md lists the tables' columns.

    `cells` has a row per dataset and metric, `differences` one per dataset, metric and baseline, and
    `methods` one per dataset and model. `seeds_needed` is None unless more seeds would settle it.
    """

    candidate: str
    verdict: Verdict
    summary: str
    seeds_needed: int | None
    cells: pd.DataFrame
    differences: pd.DataFrame
    methods: pd.DataFrame
    warnings: list[str]

    def table(self) -> pd.DataFrame:
        """`cells` as text for a paper: a row per dataset and metric, under display names."""
        return text.as_table(self)

    @property
    def caption(self) -> str:
        """What `table` shows, with the verdict."""
        return text.as_caption(self)

    def write_table(self, path: Path | str) -> None:
        """Write `cells` with the verdict as `path`.csv, and `table` as `path`.tex."""
        stem = re.sub(r"\.(csv|tex)$", "", str(path))
        cells = self.cells.assign(candidate=self.candidate, verdict=self.verdict)
        if Path(f"{stem}.csv").is_file():
            with Path(f"{stem}.csv").open("rb") as earlier:
                if not earlier.readline(10_000).rstrip().endswith(b"candidate,verdict"):
                    raise InputError(f"{stem}.csv is no verdict, and would be lost. Choose another name.")
        ensure_writable(Path(stem).parent)
        write_csv(cells, Path(f"{stem}.csv"))
        write_bytes(Path(f"{stem}.tex"), as_latex(self.table(), self.caption, stubs=2).encode())

    def to_dict(self) -> dict[str, Any]:
        """As strict JSON would hold it: tables are lists of rows, and NaN is None."""
        return {"format": 1} | {
            name: json.loads(value.to_json(orient="records", double_precision=15))
            if isinstance(value, pd.DataFrame)
            else value
            for name, value in vars(self).items()
        }


def compare(
    results: Results | pd.DataFrame,
    candidate: str,
    *,
    baselines: Sequence[str] | None = None,
    metrics: Sequence[str] | None = None,
) -> Comparison:
    """Compare `candidate` with `baselines`. Each is a model, or a variant such as `beta_vae:latents=20`.

    `results` is what `load_results` returns, or a table shaped like runs.csv. The baselines default to the
    other models, or for a variant to the same model's other values of that key. `metrics` defaults to those
    of the study's six that the runs have.
    """
    if isinstance(results, pd.DataFrame):
        results = results_from_table(results)
    try:
        models, results = contenders(results, candidate, baselines)
        comparison = _comparison(results, models, _metrics(results.runs, metrics))
    except InputError as error:
        # What was left out may be the very thing that is lacking.
        raise InputError("\n".join([str(error), *results.left_out()])) from None
    return _flagging_idle_runs(comparison, results, models)


def _comparison(results: Results, models: list[str], metrics: list[str]) -> Comparison:
    candidate, entries = models[0], tuned_scores(results.runs, models, metrics)
    contests = {cell: found for cell, found in entries.items() if candidate in found and len(found) > 1}
    if not contests:
        is_ours = results.runs["model"] == candidate
        ours, theirs = (", ".join(sorted(set(results.runs["dataset"][side]))) for side in (is_ours, ~is_ours))
        raise InputError(
            f"{candidate} (on {ours}) shares no dataset and metric with a baseline (on {theirs or 'none'}). "
            "Run and score them alike."
        )
    cells = [_cell(found, candidate) for found in contests.values()]
    methods = _methods(results, models)
    forfeited = _forfeited(candidate, methods, entries)
    judgement = judge(cells, forfeited=forfeited)
    settled = judgement.verdict != "inconclusive"
    seeds, outlook = (None, "") if settled else _outlook(cells, contests, forfeited)
    differences = _differences(contests, candidate)
    if mixes_likelihoods(results.runs):
        differences["reconstruction_cost"] = np.nan
    table = _cells(differences, judgement)
    supervised = supervision(candidate, results.runs)
    summary = [_tally(candidate, judgement, forfeited), _by_dataset(table), outlook, *supervised]
    return Comparison(
        candidate,
        judgement.verdict,
        " ".join(filter(None, summary)),
        seeds,
        table,
        differences,
        methods,
        [
            *results.notes,
            *results.left_out(),
            *supervised,
            *unfairness(candidate, results.runs, methods, entries),
        ],
    )


def _flagging_idle_runs(comparison: Comparison, results: Results, models: list[str]) -> Comparison:
    """Say which runs learned nothing, and whether the verdict rests on them."""
    idle = results.runs["learned_nothing"]
    if not idle.any():
        return comparison
    counts = idle.groupby(results.runs["model"]).agg(["sum", "size"]).query("sum > 0")
    whose = listed(f"{model} {count} of {size}" for model, count, size in counts.itertuples())
    try:
        metrics = list(comparison.cells["metric"].unique())
        verdict: Verdict | None = _comparison(
            replace(results, runs=results.runs[~idle]), models, metrics
        ).verdict
        without = f"the verdict is {'the same' if verdict == comparison.verdict else verdict}"
    except InputError:
        verdict, without = None, "there is nothing to compare"
    warning = (
        f"Some runs learned nothing (they reconstruct hardly better than the mean image): {whose}. "
        f"They are counted. Without them {without}."
    )
    summary = comparison.summary if verdict == comparison.verdict else f"{comparison.summary} {warning}"
    return replace(comparison, summary=summary, warnings=[*comparison.warnings, warning])


def _metrics(runs: pd.DataFrame, asked: Sequence[str] | None) -> list[str]:
    metrics = ranking_metrics(runs) if asked is None else metric_columns(runs, list(dict.fromkeys(asked)))
    if not metrics:
        raise InputError("These runs have no disentanglement scores. Run the sweep again with metrics=six.")
    for metric in metrics:
        if not names.direction(metric):
            raise InputError(
                f"Higher is not better for {metric}, nor is lower, so it ranks nothing. Leave it out."
            )
    return list(metrics)


def _cell(entries: dict[str, TunedScore], candidate: str) -> Contest:
    baselines = [entry.estimate for model, entry in entries.items() if model != candidate]
    return Contest(entries[candidate].estimate, baselines)


def _differences(contests: TunedScores, candidate: str) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "dataset": dataset,
            "metric": metric,
            "baseline": baseline,
            **_versus(found[candidate], theirs, metric),
        }
        for (dataset, metric), found in contests.items()
        for baseline, theirs in found.items()
        if baseline != candidate
    )


def _versus(ours: TunedScore, theirs: TunedScore, metric: str) -> dict[str, Any]:
    """A row of `Comparison.differences`, in the metric's own sign."""
    difference, sign = Difference(ours.estimate, theirs.estimate), names.direction(metric)
    low, high = sorted(sign * end for end in difference.interval())
    # A tie counts as half a win.
    wins = (1 + np.sign(ours.scores[:, None] - theirs.scores)) / 2
    row: dict[str, Any] = {
        "difference": sign * difference.value + 0.0,
        "low": low,
        "high": high,
        "probability_of_improvement": min(1.0, float(ours.weights @ wins @ theirs.weights)),
        "reconstruction_cost": ours.reconstruction - theirs.reconstruction,
    }
    for side, entry in (("candidate", ours), ("baseline", theirs)):
        row |= {
            f"{side}_score": sign * entry.estimate.mean,
            f"{side}_strength": entry.strength,
            f"{side}_variant": entry.variant,
            f"{side}_setting_mean": sign * entry.setting_mean,
            f"{side}_seeds": entry.estimate.seeds,
        }
    return row | {"direction": "higher" if sign > 0 else "lower"}


def _cells(differences: pd.DataFrame, judgement: Judgement) -> pd.DataFrame:
    lead = differences["difference"] * differences["metric"].map(names.direction)
    best = differences.loc[lead.groupby([differences["dataset"], differences["metric"]], sort=False).idxmin()]
    outcomes = [_OUTCOMES[outcome] for outcome in judgement.outcomes]
    return best.assign(p_value=judgement.p_values, outcome=outcomes).reset_index(drop=True)


def _methods(results: Results, models: list[str]) -> pd.DataFrame:
    everything = pd.concat([results.runs.assign(status="done"), results.unfinished], ignore_index=True)
    groups = dict(iter(everything.groupby(["dataset", "model"])))
    rows = []
    for dataset in names.ordered(everything["dataset"], names.DATASETS):
        for model in (model for model in models if (dataset, model) in groups):
            own = groups[dataset, model]
            done = own[own["status"] == "done"]
            # A strength at which every run broke down was tried too.
            lost = own["strength"][
                own["status"].isin(["failed", "diverged"]) & ~own["strength"].isin(done["strength"])
            ]
            tried = len(done[["variant", "strength"]].drop_duplicates()) + lost.nunique()
            counts = {status: int((own["status"] == status).sum()) for status in ("done", *UNFINISHED)}
            counts["learned_nothing"] = int(done["learned_nothing"].sum())
            seeds = done["seed"].nunique()
            rows.append({"dataset": dataset, "model": model, "settings": tried, "seeds": seeds, **counts})
    return pd.DataFrame(rows)


def _forfeited(candidate: str, methods: pd.DataFrame, entries: TunedScores) -> int:
    """Breaking down on a dataset must not make a majority easier to win."""
    own = methods[methods["model"] == candidate]
    lost = set(own["dataset"][(own["done"] == 0) & (own["failed"] + own["diverged"] > 0)])
    return sum(1 for (dataset, _), found in entries.items() if found and dataset in lost)


def _tally(candidate: str, judgement: Judgement, forfeited: int) -> str:
    above, below = (judgement.outcomes > 0).sum(), (judgement.outcomes < 0).sum()
    return (
        f"{candidate} is significantly above the best baseline in {above} of "
        f"{counted(len(judgement.outcomes) + forfeited, 'dataset and metric cell')}, "
        f"and below it in {below}."
    ) + (f" In {forfeited}, all its runs failed or diverged." if forfeited else "")


def _by_dataset(cells: pd.DataFrame) -> str:
    """Each dataset's part in the tally, unless all say the same."""
    datasets = defaultdict(list)
    for dataset, part in cells.groupby("dataset", sort=False):
        above, below = (int((part["outcome"] == outcome).sum()) for outcome in ("above", "below"))
        lead = part["difference"] * part["metric"].map(names.direction)
        behind = int(((part["outcome"] == "unclear") & (lead < 0)).sum())
        datasets[above, below, behind, len(part)].append(str(dataset))
    if len({(above, below) for above, below, _, _ in datasets}) == 1:
        return ""
    sides = {np.sign(above - below) for above, below, _, _ in datasets}
    parts = (
        f"on {listed(where)} above in {above} of {size} and below in {below}"
        + (f", and behind without significance in {behind}" if behind else "")
        for (above, below, behind, size), where in datasets.items()
    )
    return f"{'The datasets disagree' if {1, -1} <= sides else 'By dataset'}: {'; '.join(parts)}."


def _outlook(cells: list[Contest], contests: TunedScores, forfeited: int) -> tuple[int | None, str]:
    """How many seeds would settle an inconclusive comparison, as a number and in words."""
    entries = (entry for found in contests.values() for entry in found.items())
    few = dict.fromkeys(model for model, entry in entries if entry.estimate.seeds < FEWEST_SEEDS)
    lack = f"A test needs {FEWEST_SEEDS} seeds per setting; there are fewer of {listed(few)}. " if few else ""
    if any(math.isnan(side.variance) for cell in cells for side in cell.sides):
        return FEWEST_SEEDS, f"{lack}Run at least that many; their spread will show how many would settle it."
    if needed := seeds_needed(cells, forfeited=forfeited):
        seeds, verdict = needed
        return (
            seeds,
            f"{lack}If the differences hold, about {seeds} seeds per setting would show it {verdict}.",
        )
    return None, (
        f"{lack}If the differences hold, even {MOST_SEEDS:,} seeds per setting would not settle it: "
        "they are too small, too few or point both ways."
    )
