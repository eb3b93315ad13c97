"""Medians and quartiles over seeds, and differences between two groups of runs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from disweep.analysis.names import accuracies
from disweep.analysis.stats.bootstrap import Estimate, estimate, ratio, run_weights
from disweep.analysis.stats.grid import SETTING, scored, seeds_per_setting, strength_ranks

THIRDS = ("bottom", "middle", "top")


def setting_quartiles(runs: pd.DataFrame, scores: Sequence[str]) -> pd.DataFrame:
    keys = ["dataset", *SETTING, "strength_rank"]
    return _quartiles(runs.assign(strength_rank=strength_ranks(runs)), keys, scores)


def median_table(runs: pd.DataFrame, scores: Sequence[str]) -> pd.DataFrame:
    """A row per setting that has any of `scores`: their medians over seeds, and the count of `runs`."""
    settings = scored(runs, scores).groupby(["dataset", *SETTING], dropna=False)
    return settings[list(scores)].median().assign(runs=settings.size()).reset_index()


def accuracy_by_third(runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """GBT accuracy at each sample size, for each dataset's bottom, middle and top third by `metric`.

    Runs that tie stay in one third.
    """
    sizes = accuracies(runs.columns, ["gbt"])
    runs = runs[runs[metric].notna()]
    scores = runs.groupby("dataset")[metric]
    third = (3 * (scores.rank() - 0.5) // scores.transform("size")).astype(int)
    table = _quartiles(runs.assign(third=third), ["dataset", "third"], list(sizes))
    table = table.assign(third=table["third"].map(dict(enumerate(THIRDS))), metric=table["metric"].map(sizes))
    return table.rename(columns={"metric": "rows"}).sort_values(["dataset", "rows"], kind="stable")


def mean_difference(runs: pd.DataFrame, values: pd.Series, first: str, second: str) -> Estimate:
    """The mean of `values` over the runs of model `first`, less that over model `second`."""
    runs = runs[values.notna() & runs["model"].isin([first, second])]
    if runs["model"].nunique() < 2:
        return Estimate(np.nan, np.nan, np.nan)
    means = []
    for model in (first, second):
        weights = run_weights(runs) * (runs["model"] == model).to_numpy()
        means.append(ratio(weights @ values[runs.index].to_numpy(float), weights.sum(axis=1)))
    return estimate(means[0] - means[1], seeds_per_setting(runs), (-np.inf, np.inf))


def _quartiles(runs: pd.DataFrame, keys: list[str], scores: Sequence[str]) -> pd.DataFrame:
    groups = runs.groupby(keys, dropna=False)
    tables = [
        pd.DataFrame(
            {
                "metric": score,
                "median": groups[score].median(),
                "lower_quartile": groups[score].quantile(0.25),
                "upper_quartile": groups[score].quantile(0.75),
                "runs": groups[score].count(),
            }
        ).reset_index()
        for score in scores
    ]
    if not tables:
        return pd.DataFrame(columns=[*keys, "metric", "median", "lower_quartile", "upper_quartile", "runs"])
    table = pd.concat(tables)
    return table[table["runs"] > 0].reset_index(drop=True)
