"""Choosing a model without its labels: by a stand-in for the score, or by carrying a good setting over.

Does the best setting of one seed, metric and dataset stay good on another? (The paper's Tables 1 and 6.)
A trial draws a seed, a metric and a dataset and takes the best setting there. It then draws a target metric
and dataset and another seed, and succeeds if that setting scores at least as well on the target as a rival
setting drawn at random. The rival shares the target's seed and may be the chosen setting itself.

The paper samples 10,000 trials a cell. Here every possible trial is counted, which gives the number that
such a sample estimates. Settings that tie for best share the trial. A trial is void if it has only one
setting to choose from, or if the chosen setting has no run on the target.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from disweep.analysis.loading import settings
from disweep.analysis.names import Glossary
from disweep.analysis.stats.bootstrap import FRACTION, interval_columns, ratio, seed_weights
from disweep.analysis.stats.grid import (
    RUN,
    SETTING,
    by_dataset,
    group_numbers,
    oriented,
    present,
    scored,
    seeds_per_setting,
)

CHOOSERS = {
    "random": "At random",
    "elbo": "ELBO",
    "udr": "UDR",
    "validation_mig": "Few labels (MIG)",
    "validation_dci": "Few labels (DCI)",
    "validation_sap": "Few labels (SAP)",
    "validation_loss": "Few labels (S2 loss)",
}
# The settings that change what a value to choose by means.
_CONDITIONS = ("sampler.", "dataset.", "likelihood", "metrics.validation.", "model.sup_regularizer")
_REGRETS = [f"{name}{end}" for name in ("regret", "versus_random") for end in ("", "_low", "_high")]
_COLUMNS = ["probability", "probability_low", "probability_high", "chance", "trials", "runs", "seeds"]


@dataclass(frozen=True)
class _Task:
    """One metric on one dataset. The arrays are (settings, seeds), and zero where there is no run."""

    dataset: str
    metric: str
    chosen: np.ndarray
    scored: np.ndarray
    wins: np.ndarray
    chance: np.ndarray


def transfer_cells(runs: pd.DataFrame, metrics: Sequence[str], glossary: Glossary) -> pd.DataFrame:
    """Count how often the best setting of `runs` transfers, over `metrics` with their signs in `glossary`."""
    runs = scored(runs, metrics).drop_duplicates(RUN)
    # A seed that a single run has takes part in no trial, and the tallies grow with the square of the seeds.
    runs = runs[runs.duplicated(["dataset", "seed"], keep=False)]
    tasks = _tasks(runs, metrics, glossary)
    tallies: dict[tuple[bool, bool], np.ndarray] = {}
    for source, target in product(tasks, tasks):
        cell = source.metric == target.metric, source.dataset == target.dataset
        tally = source.chosen.T @ np.stack([target.scored, target.wins, target.chance])
        tallies[cell] = tallies.get(cell, 0) + tally

    cells, seeds = [], seeds_per_setting(runs)
    for (same_metric, same_dataset), tally in sorted(
        tallies.items(), key=lambda item: item[0][::-1], reverse=True
    ):
        weights = seed_weights(tally.shape[-1])
        other_seed = tally * (1 - np.eye(tally.shape[-1]))
        trials, wins, chance = ((weights @ other_seed) * weights).sum(axis=-1)
        if trials[0] > 0:
            cells.append(
                {"same_metric": same_metric, "same_dataset": same_dataset}
                | interval_columns("probability", ratio(wins, trials), seeds, FRACTION)
                | {
                    "chance": chance[0] / trials[0],
                    "trials": round(trials[0]),
                    "runs": len(runs),
                    "seeds": seeds,
                }
            )
    return pd.DataFrame(cells, columns=["same_metric", "same_dataset", *_COLUMNS])


def _tasks(runs: pd.DataFrame, metrics: Sequence[str], glossary: Glossary) -> list[_Task]:
    places = pd.DataFrame(
        {"setting": group_numbers(runs, SETTING), "seed": group_numbers(runs, ["seed"])}, index=runs.index
    )
    tasks = []
    for (dataset, part), metric in product(by_dataset(runs), metrics):
        scores = np.full(tuple(places.max() + 1), np.nan)
        scores[tuple(places.loc[part.index].to_numpy().T)] = oriented(part, metric, glossary)
        tasks.append(_task(dataset, metric, scores))
    return tasks


def _task(dataset: str, metric: str, scores: np.ndarray) -> _Task:
    rivals = np.isfinite(scores).sum(axis=0)
    scored = np.isfinite(scores) & (rivals > 1)
    # With ties ranked at their highest, a rank is the number of settings that score no better.
    wins = np.where(scored, ratio(pd.DataFrame(scores).rank(method="max").to_numpy(), rivals), 0)
    best = wins == 1
    chosen = best / np.maximum(best.sum(axis=0), 1)
    return _Task(dataset, metric, chosen, scored, wins, scored * wins.sum(axis=0) / np.maximum(rivals, 1))


def regret_cells(runs: pd.DataFrame, metrics: Sequence[str], glossary: Glossary) -> pd.DataFrame:
    """Score each way of choosing among `runs`, per dataset and each of `metrics`, with signs from `glossary`.

    Each seed is a trial in which one of that seed's runs is picked. `regret` is the mean shortfall from the
    trial's best run. `versus_random` is the mean gain over a random pick among the `runs` that have the value
    to choose by. `overall_regret` is the shortfall of one pick among all seeds, which has no honest interval.
    Runs with other labels, data or likelihoods never meet in a pick.
    """
    cells = []
    for (dataset, part), metric in product(by_dataset(runs), metrics):
        pool = part[part[metric].notna()]
        if len(pool) < 2:
            continue
        scores, alike = oriented(pool, metric, glossary), _comparable(pool)
        trials = np.concatenate([_trials(pool, members) for members in alike])
        for chooser in ("random", *present(pool, list(CHOOSERS)[1:])):
            values = np.zeros(len(pool)) if chooser == "random" else oriented(pool, chooser, glossary)
            held = trials[(trials & np.isfinite(values)).sum(axis=1) > 1]
            if not len(held):
                continue
            picked, weights = _pick(values, scores, held), seed_weights(len(held)) / len(held)
            regret = weights @ (_pick(scores, scores, held) - picked).clip(min=0)
            gain = weights @ (picked - _pick(0 * values, scores, held))
            whole = alike[(alike & np.isfinite(values)).any(axis=1)]
            cells.append(
                {"dataset": dataset, "metric": metric, "chooser": chooser}
                | interval_columns("regret", regret, len(held), (0, np.inf))
                | interval_columns("versus_random", gain, len(held), (-np.inf, np.inf))
                | {"overall_regret": np.mean(_pick(scores, scores, whole) - _pick(values, scores, whole))}
                | {"runs": int(np.isfinite(values).sum()), "seeds": len(held)}
                | {"draws": regret, "versus_random_draws": gain}
            )
    columns = ["dataset", "metric", "chooser", *_REGRETS, "overall_regret", "runs", "seeds"]
    return pd.DataFrame(cells, columns=[*columns, "draws", "versus_random_draws"])


def _comparable(runs: pd.DataFrame) -> np.ndarray:
    """(groups, runs): those whose ELBOs and validation scores are measured alike."""

    alike = [
        str(sorted(pair for pair in changed.items() if pair[0].startswith(_CONDITIONS)))
        for changed in settings.of_rows(runs)
    ]
    keys = runs.filter(["supervision"]).assign(alike=alike)
    groups = group_numbers(keys, list(keys.columns))
    return np.asarray(np.unique(groups)[:, None] == groups)


def _trials(runs: pd.DataFrame, members: np.ndarray) -> np.ndarray:
    """(trials, runs): who is in each. Where a seed offers no choice, a few seeds together make a trial."""
    seeds = group_numbers(runs[members], ["seed"])
    together = 1 if np.median(np.bincount(seeds)) > 1 else max(2, math.isqrt(seeds.max() + 1))
    trials = np.full(len(runs), -1)
    trials[members] = seeds // together
    return np.asarray(np.unique(trials[members])[:, None] == trials)


def _pick(values: np.ndarray, scores: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Per trial, the score of the run with the highest value. Runs that tie share the pick."""
    offered = np.where(trials & np.isfinite(values), values, -np.inf)
    picks = offered == offered.max(axis=1, keepdims=True)
    return np.asarray(picks @ scores / picks.sum(axis=1))
