"""The shape of a table of runs: its settings, its seeds and which of its columns are metrics."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from disweep.analysis import names
from disweep.errors import InputError, unknown
from disweep.text import listed

METHOD = ["model", "variant"]
SETTING = [*METHOD, "strength"]
RUN = ["dataset", *SETTING, "seed"]
_NOT_SCORES = {*RUN, "steps", "study", "id", "settings", "folder", "seconds", "mean_image_reconstruction"}


def tidy(runs: pd.DataFrame) -> pd.DataFrame:
    """`runs` as the statistics expect it: names as text, a `variant` column, and no infinities."""
    absent = [column for column in RUN if column != "variant" and column not in runs]
    if absent:
        raise InputError(f"The table of runs has no column {listed(absent, 'or')}. See runs.csv.")
    variant = runs["variant"].fillna("") if "variant" in runs else ""
    runs = runs.assign(variant=variant).astype(dict.fromkeys(["dataset", *METHOD], str))
    return runs.replace([np.inf, -np.inf], np.nan).reset_index(drop=True)


def present(runs: pd.DataFrame, columns: Iterable[str]) -> list[str]:
    """Those of `columns` for which some run has a value."""
    return [column for column in columns if column in runs and runs[column].notna().any()]


def scored(runs: pd.DataFrame, scores: Sequence[str]) -> pd.DataFrame:
    """The runs that have any of `scores`, with those and the columns that name a run."""
    return runs.loc[runs[list(scores)].notna().any(axis=1), [*RUN, *scores]]


def metric_columns(runs: pd.DataFrame, chosen: Sequence[str] | None = None) -> list[str]:
    """`chosen`, or else the papers' disentanglement metrics and then the user's own.

    The further scores that come with a full scoring (IRS, explicitness...) are in none of the paper's
    figures, so they stand in only when there is nothing else.
    """
    numeric = [str(column) for column in runs.select_dtypes("number")]
    if chosen is not None:
        for column in chosen:
            if column not in numeric:
                raise unknown("numeric column", column, numeric)
        return list(chosen)
    known = {*_NOT_SCORES, *names.SCORES, *names.accuracies(numeric)}
    own = [
        key
        for key in numeric
        if key not in known and not key.startswith(("sampled_", names.ATTRIBUTE_ACCURACY))
    ]
    usual = present(runs, [*names.SIX_METRICS, *names.KUMAR_METRICS, *own])
    return usual or present(runs, names.FURTHER_METRICS)


def ranking_metrics(runs: pd.DataFrame) -> list[str]:
    """The metrics behind the headline numbers: the paper's six, or whatever there is in their absence."""
    return present(runs, names.SIX_METRICS) or metric_columns(runs)


def by_dataset(runs: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    for dataset in names.ordered(runs["dataset"], names.DATASETS):
        yield dataset, runs[runs["dataset"] == dataset]


def group_numbers(runs: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """For each run, the number (from 0) of its combination of `columns`."""
    return runs.groupby(columns, dropna=False).ngroup().to_numpy()


def seeds_per_setting(runs: pd.DataFrame) -> int:
    """How many runs the median setting has."""
    return int(np.median(np.bincount(group_numbers(runs, ["dataset", *SETTING])))) if len(runs) else 0


def strength_ranks(runs: pd.DataFrame) -> pd.Series:
    """Each run's strength as a rank among its model's own values, from 0 (weakest) to 1 (strongest)."""
    rank = runs.groupby("model")["strength"].rank(method="dense") - 1
    return (rank / rank.groupby(runs["model"]).transform("max")).fillna(0.5)
