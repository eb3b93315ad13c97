"""The runs that a method may be tuned and scored on: one dataset's, without the seeds of a search."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

import pandas as pd

from disweep.analysis.compare.tuning import FEWEST_SEEDS
from disweep.analysis.loading import settings
from disweep.analysis.loading.variants import is_planned_seed
from disweep.analysis.runs import Results, records_of
from disweep.common.text import counted, listed, some

Searches = dict[tuple[Hashable, Hashable], int]
"""How many settings a search tried, by dataset and model."""


def tunable(results: Results) -> tuple[Results, list[str], Searches]:
    """Return the `results` that count when each model is tuned, a sentence on each change, and searches."""
    results, sentences = _one_dataset_each(results)
    runs, dropped, searches = results.runs, [], Searches()
    for (dataset, model), part in runs.groupby(["dataset", "model"]):
        if seeds := _search_seeds(part, results.unfinished):
            dropped += list(part.index[part["seed"].isin(seeds)])
            searches[dataset, model] = part.groupby(_SETTING, dropna=False).ngroups
            numbers = f"{'seeds' if len(seeds) > 1 else 'seed'} {some([*map(str, sorted(seeds))], 6)}"
            sentences.append(
                f"On {dataset}, a search tried "
                f"{counted(searches[dataset, model], 'setting')} of {model} on "
                f"{numbers}. Those seeds favour its winner, so only the other seeds count."
            )
        elif trials := _trials_with_own_seeds(part):
            sentences.append(
                f"On {dataset}, {counted(trials, 'setting')} of {model} each ran on a seed of their own. "
                "If that was a search, its winner's first seed favours it, so remove that run."
            )
    return replace(results, runs=runs.drop(index=dropped)), sentences, searches


_SETTING = ["variant", "strength"]


def _search_seeds(runs: pd.DataFrame, unfinished: pd.DataFrame) -> set[int]:
    """The seeds after which several of one model's settings were given up, while others went on."""
    by_setting = [part for _, part in runs.groupby(_SETTING, dropna=False)["seed"]]
    most = max(map(len, by_setting))
    trials = defaultdict(list)
    for part in by_setting:
        trials[frozenset(part)].append(part.index[0])
    is_whole = "provisional" not in runs or not runs["provisional"].any()
    seeds: set[int] = set()
    for tried, rows in trials.items() if most >= FEWEST_SEEDS else ():
        # A table with a few gaps also has settings that lack a seed or two.
        are_most = is_whole and len(tried) < FEWEST_SEEDS and 2 * len(rows) > len(by_setting)
        if len(rows) > 1 and (2 * len(tried) <= most or are_most):
            others = unfinished[unfinished["model"].isin(runs["model"]) & ~unfinished["seed"].isin(tried)]
            planned = records_of(others.drop_duplicates(["dataset", "strength", "settings"]))
            going_on = [
                any(is_planned_seed(run, trial) for run in planned) for trial in records_of(runs.loc[rows])
            ]
            if going_on.count(False) > 1:
                seeds |= tried
    return seeds if seeds < set(runs["seed"]) else set()


def _trials_with_own_seeds(runs: pd.DataFrame) -> int:
    """Count the settings with one run, whose seed no other has. Two or fewer are taken for no search."""
    alone = ~runs.duplicated(_SETTING, keep=False) & ~runs.duplicated("seed", keep=False)
    return int(alone.sum()) if 2 < alone.sum() < len(runs) else 0


def _one_dataset_each(results: Results) -> tuple[Results, list[str]]:
    """Split a dataset on which a model has runs of different data, so that no tuning picks the easier."""
    runs, unfinished, sentences = results.runs.copy(), results.unfinished.copy(), []
    for dataset, part in results.runs.groupby("dataset"):
        changed = pd.DataFrame(settings.of_rows(part), index=part.index).filter(regex=r"^dataset\.")
        values = changed.fillna("").groupby(part["model"]).nunique()
        if keys := [str(key) for key in values if values[key].max() > 1]:
            for table in (runs, unfinished):
                rows = table[table["dataset"] == dataset]
                table.loc[rows.index, "dataset"] = [
                    _data_name(str(dataset), each, keys) for each in settings.of_rows(rows)
                ]
            sentences.append(
                f"Runs on {dataset} differ in {listed(keys)}. Each value counts as a dataset of its own."
            )
    return replace(results, runs=runs, unfinished=unfinished), sentences


def _data_name(dataset: str, changed: dict[str, str], keys: list[str]) -> str:
    label = " ".join(f"{key.removeprefix('dataset.')}={changed[key]}" for key in keys if key in changed)
    return f"{dataset} ({label})" if label else dataset
