"""Is a method better than the baselines, once strength and seed have had their say?"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from disweep.analysis import names
from disweep.analysis.compare.fairness import unfairness
from disweep.analysis.compare.tuning import FEWEST_SEEDS, Entries, Entry, tuned_entries
from disweep.analysis.compare.verdict import (
    MOST_SEEDS,
    Cell,
    Difference,
    Judgement,
    Verdict,
    judge,
    seeds_needed,
)
from disweep.analysis.loading.run import UNFINISHED
from disweep.analysis.runs import Results, results_from_table
from disweep.analysis.stats.grid import metric_columns, ranking_metrics
from disweep.errors import InputError, unknown
from disweep.text import counted, listed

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
    """Compare the model called `candidate` with `baselines` (by default all other models).

    `results` is what `load_results` returns, or a table shaped like runs.csv. Higher must be better for
    each of `metrics`, which defaults to those of the study's six that the runs have.
    """
    if isinstance(results, pd.DataFrame):
        results = results_from_table(results)
    models = _models(results, candidate, baselines)
    runs = results.runs[results.runs["model"].isin(models)]
    entries = tuned_entries(runs, models, _metrics(runs, candidate, metrics))
    contests = {cell: found for cell, found in entries.items() if candidate in found and len(found) > 1}
    if not contests:
        raise InputError(
            f"{candidate} shares no dataset and metric with a baseline. Run and score them alike."
        )
    cells = [_cell(found, candidate) for found in contests.values()]
    methods = _methods(results, models)
    forfeited = _forfeited(candidate, methods, entries)
    judgement = judge(cells, forfeited=forfeited)
    settled = judgement.verdict != "inconclusive"
    seeds, outlook = (None, "") if settled else _outlook(cells, contests, forfeited)
    differences = _differences(contests, candidate)
    return Comparison(
        candidate,
        judgement.verdict,
        f"{_tally(candidate, judgement, forfeited)} {outlook}".strip(),
        seeds,
        _cells(differences, judgement),
        differences,
        methods,
        [*_loading_warnings(results), *unfairness(candidate, runs, methods, entries)],
    )


def _models(results: Results, candidate: str, baselines: Sequence[str] | None) -> list[str]:
    """The candidate, then its baselines."""
    present = names.ordered([*results.runs["model"], *results.unfinished["model"]], names.MODELS)
    for name in (candidate, *(baselines or ())):
        if name not in present:
            raise unknown("model", name, present)
    if candidate not in set(results.runs["model"]):
        raise InputError(f"No run of {candidate} has finished. `disweep status` says why.")
    others = [name for name in present if name != candidate and (baselines is None or name in baselines)]
    if not others:
        raise InputError(f"There is no model to compare {candidate} with. Add the baselines' results.")
    return [candidate, *others]


def _metrics(runs: pd.DataFrame, candidate: str, asked: Sequence[str] | None) -> list[str]:
    metrics = ranking_metrics(runs) if asked is None else metric_columns(runs, list(dict.fromkeys(asked)))
    if not metrics:
        raise InputError("These runs have no disentanglement scores. Run the sweep again with metrics=six.")
    for metric in metrics:
        if metric.removeprefix("sampled_") in names.LABEL_FREE and metric != "elbo":
            raise InputError(
                f"Higher is not better for {metric}, so it cannot rank {candidate}. Leave it out."
            )
    return list(metrics)


def _cell(entries: dict[str, Entry], candidate: str) -> Cell:
    baselines = [entry.estimate for model, entry in entries.items() if model != candidate]
    return Cell(entries[candidate].estimate, baselines)


def _differences(contests: Entries, candidate: str) -> pd.DataFrame:
    return pd.DataFrame(
        {"dataset": dataset, "metric": metric, "baseline": baseline, **_versus(found[candidate], theirs)}
        for (dataset, metric), found in contests.items()
        for baseline, theirs in found.items()
        if baseline != candidate
    )


def _versus(ours: Entry, theirs: Entry) -> dict[str, Any]:
    """A row of `Comparison.differences`."""
    difference = Difference(ours.estimate, theirs.estimate)
    low, high = difference.interval()
    # A tie counts as half a win.
    wins = (1 + np.sign(ours.scores[:, None] - theirs.scores)) / 2
    row: dict[str, Any] = {
        "difference": difference.value,
        "low": low,
        "high": high,
        "probability_of_improvement": min(1.0, float(ours.weights @ wins @ theirs.weights)),
        "reconstruction_cost": ours.reconstruction - theirs.reconstruction,
    }
    for side, entry in (("candidate", ours), ("baseline", theirs)):
        row |= {
            f"{side}_score": entry.estimate.mean,
            f"{side}_strength": entry.strength,
            f"{side}_variant": entry.variant,
            f"{side}_seeds": entry.estimate.seeds,
        }
    return row


def _cells(differences: pd.DataFrame, judgement: Judgement) -> pd.DataFrame:
    best = differences.loc[differences.groupby(["dataset", "metric"], sort=False)["difference"].idxmin()]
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
            seeds = done["seed"].nunique()
            rows.append({"dataset": dataset, "model": model, "settings": tried, "seeds": seeds, **counts})
    return pd.DataFrame(rows)


def _forfeited(candidate: str, methods: pd.DataFrame, entries: Entries) -> int:
    """Breaking down on a dataset must not make a majority easier to win."""
    own = methods[methods["model"] == candidate]
    lost = set(own["dataset"][(own["done"] == 0) & (own["failed"] + own["diverged"] > 0)])
    return sum(1 for (dataset, _), found in entries.items() if found and dataset in lost)


def _loading_warnings(results: Results) -> list[str]:
    unreadable = [f"Left out {path}: {reason}" for path, reason in results.problems[:5]]
    if len(results.problems) > 5:
        unreadable.append(f"In all, {len(results.problems):,} records could not be read.")
    return [*results.notes, *unreadable]


def _tally(candidate: str, judgement: Judgement, forfeited: int) -> str:
    above, below = (judgement.outcomes > 0).sum(), (judgement.outcomes < 0).sum()
    return (
        f"{candidate} is significantly above the best baseline in {above} of "
        f"{counted(len(judgement.outcomes) + forfeited, 'dataset and metric cell')}, "
        f"and below it in {below}."
    ) + (f" In {forfeited}, all its runs failed or diverged." if forfeited else "")


def _outlook(cells: list[Cell], contests: Entries, forfeited: int) -> tuple[int | None, str]:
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
