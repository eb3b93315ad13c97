"""Each model's entry in each dataset and metric cell, and how two entries differ."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from disweep.analysis import names
from disweep.analysis.comparing.tuning import Estimate, Floats, tune
from disweep.analysis.comparing.verdict import Difference


@dataclass(frozen=True)
class Entry:
    """The runs that a model is judged by, with their weights, and the setting it chose most often."""

    estimate: Estimate
    scores: Floats
    weights: Floats
    reconstruction: float
    strength: float
    variant: str
    skipped_settings: int
    unscored_runs: int


Entries = dict[tuple[str, str], dict[str, Entry]]
"""By dataset and metric, then by model."""


def tuned_entries(runs: pd.DataFrame, models: list[str], metrics: list[str]) -> Entries:
    groups = dict(iter(runs.groupby(["dataset", "model"])))
    entries: Entries = {}
    for dataset in names.ordered(runs["dataset"], names.DATASETS):
        grids = {model: _Grid(groups[dataset, model]) for model in models if (dataset, model) in groups}
        for metric in metrics:
            entries[dataset, metric] = {
                model: grid.entry(metric) for model, grid in grids.items() if grid.has(metric)
            }
    return entries


def versus(ours: Entry, theirs: Entry) -> dict[str, Any]:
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


class _Grid:
    """One model's runs on one dataset, by setting and seed. A variant is one more setting to choose from."""

    def __init__(self, runs: pd.DataFrame) -> None:
        self._runs = runs
        self._rows = runs.groupby(["variant", "strength"], dropna=False).ngroup().to_numpy()
        self._columns = np.unique(runs["seed"], return_inverse=True)[1]

    def has(self, metric: str) -> bool:
        return bool(self._runs[metric].notna().any())

    def entry(self, metric: str) -> Entry:
        scores = self._values(metric)
        tuned = tune(scores)
        counted = tuned.weights > 0
        weights, reconstructions = tuned.weights[counted], self._values("reconstruction")[counted]
        known = ~np.isnan(reconstructions)
        favourite = self._runs[self._rows == tuned.weights.sum(axis=1).argmax()].iloc[0]
        return Entry(
            tuned.estimate,
            scores[counted],
            weights,
            float(np.average(reconstructions[known], weights=weights[known])) if known.any() else math.nan,
            float(favourite["strength"]),
            str(favourite["variant"]),
            skipped_settings=int((~tuned.usable).sum()),
            unscored_runs=int(self._runs[metric].isna().sum()),
        )

    def _values(self, column: str) -> Floats:
        grid = np.full((self._rows.max() + 1, self._columns.max() + 1), np.nan)
        grid[self._rows, self._columns] = self._runs[column]
        return grid
