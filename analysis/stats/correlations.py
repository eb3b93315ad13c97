"""Spearman's rank correlations, over the runs of one dataset or over settings between two."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from disweep.analysis.stats.bootstrap import CORRELATION, interval_columns, ratio, run_weights
from disweep.analysis.stats.grid import METHOD, SETTING, by_dataset, seeds_per_setting

# Two points always correlate perfectly.
MIN_POINTS = 3
_OUTCOME = ["spearman", "spearman_low", "spearman_high", "runs", "seeds", "draws"]


def correlation_cells(runs: pd.DataFrame, rows: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    """Correlate each of `rows` with each of `columns`, per dataset, over the `runs` that have both."""
    cells = [
        {"dataset": dataset, "metric_a": a, "metric_b": b, **outcome}
        for dataset, part in by_dataset(runs)
        for a, b, outcome in _correlate(part, rows, columns)
    ]
    return pd.DataFrame(cells, columns=["dataset", "metric_a", "metric_b", *_OUTCOME])


def trend_cells(runs: pd.DataFrame, scores: Sequence[str]) -> pd.DataFrame:
    """Correlate each of `scores` with the strength, per dataset and method of `runs`."""
    cells = [
        {"dataset": dataset, "model": model, "variant": variant, "metric": score, **outcome}
        for (dataset, model, variant), part in runs.groupby(["dataset", *METHOD])
        for _, score, outcome in _correlate(part, ["strength"], scores)
    ]
    return pd.DataFrame(cells, columns=["dataset", *METHOD, "metric", *_OUTCOME])


def dataset_cells(runs: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """Correlate the settings' medians between each two datasets of `runs`, for each of `metrics`."""
    medians = {
        name: part.groupby(SETTING, dropna=False)[list(metrics)].median() for name, part in by_dataset(runs)
    }
    cells = []
    for metric in metrics if medians else ():
        table = pd.concat({name: part[metric] for name, part in medians.items()}, axis=1)
        spearman, known = table.corr(method="spearman").to_numpy(), table.notna().to_numpy(int)
        shared = known.T @ known
        cells += [
            (metric, table.columns[a], table.columns[b], spearman[a, b], shared[a, b])
            for a, b in zip(*np.nonzero(shared >= MIN_POINTS), strict=True)
        ]
    return pd.DataFrame(cells, columns=["metric", "dataset_a", "dataset_b", "spearman", "settings"])


def _correlate(
    runs: pd.DataFrame, rows: Sequence[str], columns: Sequence[str]
) -> Iterator[tuple[str, str, dict[str, Any]]]:
    # A row per run, so that putting the runs in order moves whole rows.
    weights = np.ascontiguousarray(run_weights(runs).T)
    values = {column: runs[column].to_numpy(float, na_value=np.nan) for column in {*rows, *columns}}
    # Ranks depend on which runs have both scores; mostly that is all of them, so they are worth keeping.
    ranks: dict[str, np.ndarray] = {}
    ranked, seeds = np.zeros(len(runs), bool), 0
    for a, b in product(rows, columns):
        both = np.isfinite(values[a]) & np.isfinite(values[b])
        if both.sum() < MIN_POINTS:
            continue
        if not np.array_equal(both, ranked):
            ranks, ranked, seeds = {}, both, seeds_per_setting(runs[both])
        for column in {a, b} - set(ranks):
            ranks[column] = _unit_ranks(values[column][both], weights if both.all() else weights[both])
        draws = np.einsum("ij,ij->j", ranks[a], ranks[b]).clip(*CORRELATION)
        interval = interval_columns("spearman", draws, seeds, CORRELATION, int(both.sum()))
        yield a, b, {**interval, "runs": int(both.sum()), "seeds": seeds, "draws": draws}


def _unit_ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Per resample, the ranks (ties share their mean) scaled so that a dot product is a correlation."""
    order = np.argsort(values)
    _, starts, level = np.unique(values[order], return_index=True, return_inverse=True)
    counts = weights[order] if len(starts) == len(values) else np.add.reduceat(weights[order], starts)
    centred = counts.cumsum(axis=0)
    centred -= (counts + centred[-1]) / 2
    scaled = centred[level[np.argsort(order)]]
    scaled *= np.sqrt(weights)
    return ratio(scaled, np.sqrt(np.einsum("ij,ij->j", scaled, scaled)))
