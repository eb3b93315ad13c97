"""The shape of a table of runs (its settings, its seeds, its metrics), and its medians over seeds."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from disweep.analysis import names
from disweep.analysis.loading.run import DETAIL_COLUMNS, LABEL_COLUMNS, OPTIONAL_COLUMNS
from disweep.analysis.loading.settings import config_keys
from disweep.analysis.stats.bootstrap import IntervalEstimate, estimate, ratio, run_weights
from disweep.common.errors import InputError, unknown
from disweep.common.text import listed
from disweep.metrics.core.keys import BOOKKEEPING
from disweep.results.result import learned_nothing

METHOD = ["model", "variant"]
SETTING = [*METHOD, "strength"]
RUN = ["dataset", *SETTING, "seed"]
_NOT_SCORES = {*LABEL_COLUMNS, *DETAIL_COLUMNS, *OPTIONAL_COLUMNS, *BOOKKEEPING}


def tidy(runs: pd.DataFrame) -> pd.DataFrame:
    """`runs` as the statistics expect it: names as text, the usual columns, and no infinities."""
    absent = [column for column in RUN if column != "variant" and column not in runs]
    if absent:
        raise InputError(f"The table of runs has no column {listed(absent, 'or')}. See runs.csv.")
    variant = runs["variant"].fillna("") if "variant" in runs else ""
    if "learned_nothing" not in runs:
        training = runs.filter(regex="reconstruction|^seed$").to_dict("records")
        runs = runs.assign(learned_nothing=np.array([*map(learned_nothing, training)], bool))
    supervision = runs["supervision"].fillna("") if "supervision" in runs else ""
    runs = runs.assign(variant=variant, supervision=supervision).astype(
        dict.fromkeys(["dataset", *METHOD], str)
    )
    # pandas copies these in every operation. A glossary carries them from here on.
    runs.attrs.clear()
    return runs.replace([np.inf, -np.inf], np.nan).reset_index(drop=True)


def present(runs: pd.DataFrame, columns: Iterable[str]) -> list[str]:
    """Return those of `columns` for which one of `runs` has a value."""
    return [column for column in columns if column in runs and runs[column].notna().any()]


def scored(runs: pd.DataFrame, scores: Sequence[str]) -> pd.DataFrame:
    """Return the `runs` that have any of `scores`, with those columns and the ones that name a run."""
    return runs.loc[runs[list(scores)].notna().any(axis=1), [*RUN, *scores]]


def metric_columns(
    runs: pd.DataFrame, chosen: Sequence[str] | None = None, glossary: names.Glossary | None = None
) -> list[str]:
    """Return `chosen`, or else the columns of `runs` that measure disentanglement according to `glossary`.

    The further scores that come with a full scoring (IRS, explicitness...) are in none of the paper's
    figures, so they stand in only when there is nothing else.
    """
    numeric = [str(column) for column in runs.select_dtypes("number")]
    if chosen is not None:
        for column in chosen:
            if column not in numeric:
                raise unknown("numeric column", column, numeric)
        return list(chosen)
    glossary = glossary or names.Glossary.of(runs)
    others = {*_NOT_SCORES, *config_keys(runs)}
    scores = [key for key in numeric if key not in others and not key.startswith("sampled_")]
    scores = present(runs, dict.fromkeys([*(key for key in names.SCORES if key in scores), *scores]))
    usual = [key for key in scores if glossary.role(key) == "disentanglement"]
    return usual or [key for key in scores if glossary.role(key) == "further"]


def ranking_metrics(runs: pd.DataFrame, glossary: names.Glossary) -> list[str]:
    """Return those of the study's six metrics that `runs` has, or else any with a sign in `glossary`."""
    return present(runs, names.SIX_METRICS) or list(
        filter(glossary.direction, metric_columns(runs, None, glossary))
    )


def mixes_likelihoods(runs: pd.DataFrame) -> bool:
    """Return True if `runs` differ in likelihood. Their reconstruction losses then differ in units."""
    return "likelihood" in runs and runs["likelihood"].nunique() > 1


def oriented(runs: pd.DataFrame, score: str, glossary: names.Glossary) -> np.ndarray:
    """Return the values of `score` in `runs`, negated if `glossary` says that lower is better."""
    return np.asarray(runs[score].to_numpy(float, na_value=np.nan) * (glossary.direction(score) or 1))


def by_dataset(runs: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each dataset's name and its rows of `runs`, in the order of the figures."""
    for dataset in names.ordered(runs["dataset"].unique(), names.DATASETS):
        yield dataset, runs[runs["dataset"] == dataset]


def group_numbers(runs: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """Number the combinations of `columns` from 0, and return the number of each of `runs`."""
    return runs.groupby(columns, dropna=False).ngroup().to_numpy()


def seeds_per_setting(runs: pd.DataFrame) -> int:
    """Return how many of `runs` the median setting has."""
    return int(np.median(np.bincount(group_numbers(runs, ["dataset", *SETTING])))) if len(runs) else 0


def strength_ranks(runs: pd.DataFrame) -> pd.Series:
    """Rank the strength of each of `runs` among its model's values, from 0 (weakest) to 1 (strongest)."""
    rank = runs.groupby("model")["strength"].rank(method="dense") - 1
    return (rank / rank.groupby(runs["model"]).transform("max")).fillna(0.5)


THIRDS = ("bottom", "middle", "top")


def setting_quartiles(runs: pd.DataFrame, scores: Sequence[str]) -> pd.DataFrame:
    """Return the median and quartiles of `scores` over the seeds of each setting of `runs`."""
    keys = ["dataset", *SETTING, "strength_rank"]
    return quartiles(runs.assign(strength_rank=strength_ranks(runs)), keys, scores)


def median_table(runs: pd.DataFrame, scores: Sequence[str]) -> pd.DataFrame:
    """A row per setting that has any of `scores`: their medians over seeds, and the count of `runs`."""
    settings = scored(runs, scores).groupby(["dataset", *SETTING], dropna=False)
    return settings[list(scores)].median().assign(runs=settings.size()).reset_index()


def accuracy_by_third(runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return the GBT accuracy by sample size, for each dataset's thirds of `runs` by `metric`.

    Runs that tie stay in one third.
    """
    sizes = names.accuracies(runs.columns, ["gbt"])
    runs = runs[runs[metric].notna()]
    scores = runs.groupby("dataset")[metric]
    third = (3 * (scores.rank() - 0.5) // scores.transform("size")).astype(int)
    table = quartiles(runs.assign(third=third), ["dataset", "third"], list(sizes))
    table = table.assign(third=table["third"].map(dict(enumerate(THIRDS))), metric=table["metric"].map(sizes))
    return table.rename(columns={"metric": "rows"}).sort_values(["dataset", "rows"], kind="stable")


def mean_difference(runs: pd.DataFrame, values: pd.Series, first: str, second: str) -> IntervalEstimate:
    """Return the mean of `values` over the `runs` of the model `first`, less that of the model `second`."""
    runs = runs[values.notna() & runs["model"].isin([first, second])]
    if runs["model"].nunique() < 2:
        return IntervalEstimate(np.nan, np.nan, np.nan)
    means = []
    for model in (first, second):
        weights = run_weights(runs) * (runs["model"] == model).to_numpy()
        means.append(ratio(weights @ values[runs.index].to_numpy(float), weights.sum(axis=1)))
    return estimate(means[0] - means[1], seeds_per_setting(runs), (-np.inf, np.inf))


def quartiles(runs: pd.DataFrame, keys: list[str], scores: Sequence[str]) -> pd.DataFrame:
    """Return the median and quartiles of each of `scores`, over the `runs` that share `keys`."""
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
