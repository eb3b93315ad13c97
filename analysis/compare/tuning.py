"""A method's score once it is tuned, measured on seeds that had no say in the tuning."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from disweep.analysis import names

# With three runs a side, one side holds all the best scores by chance one time in ten.
FEWEST_SEEDS = 4
_SPLITS = 2000
# The jackknife overshoots when settings are alike. One split alone would have twice the variance of a mean
# over all seeds, and averaging splits can only lower that; the rest is room for the luck of the choice.
_MOST_INFLATION = 2.5

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class SeedMean:
    """A mean whose squared standard error is `variance / seeds`, which is NaN if the seeds are too few."""

    mean: float
    variance: float
    seeds: int


@dataclass(frozen=True)
class Tuned:
    """`weights` is each run's share in the estimate, and `usable` marks the settings that could be chosen."""

    estimate: SeedMean
    weights: Floats
    usable: NDArray[np.bool_]


def tune(scores: Floats) -> Tuned:
    """Let half of the seeds choose the best setting and the others score it, and average over the splits.

    `scores` is (settings, seeds), NaN where there is no run. A seed is on one side for all settings, since
    runs that share it share their initial weights. The variance is the jackknife's over seeds, so it
    includes the luck of the choice, and is never taken to be less than that between a setting's runs.
    """
    counts = (~np.isnan(scores)).sum(axis=1)
    usable = counts >= min(FEWEST_SEEDS, counts.max())
    present = ~np.isnan(scores) & usable[:, None]
    values = np.where(present, scores, 0)
    if usable.sum() == 1 or counts.max() == 1:
        # There is nothing to choose, or no other seed to choose on.
        weights, of_mean = present / present.sum(), 0.0
    else:
        weights, of_mean = _cross_fit(values, present)
    shares = weights.sum(axis=1)
    seeds = round(float(shares @ counts))
    variance = math.nan
    if seeds > 1:
        deviations = present * (values - (values.sum(axis=1) / counts.clip(min=1))[:, None])
        between_runs = shares @ ((deviations**2).sum(axis=1) / (counts - 1).clip(min=1))
        variance = float(np.clip(seeds * of_mean, between_runs, _MOST_INFLATION * between_runs))
    return Tuned(SeedMean(float((weights * values).sum()), variance, seeds), weights, usable)


def _cross_fit(values: Floats, present: NDArray[np.bool_]) -> tuple[Floats, float]:
    """Each run's weight, and the jackknife variance of the weighted mean."""
    choosing = _halves(values.shape[1])
    available = choosing @ present.T
    means = np.where(available > 0, choosing @ values.T / available.clip(min=1), -np.inf)
    # Settings that tie, as saturated scores do, share the choice.
    best = np.isclose(means, means.max(axis=1, keepdims=True), rtol=1e-12, atol=0)
    chosen, held_out = best / best.sum(axis=1, keepdims=True), 1 - choosing
    weights = (chosen.T @ held_out) * present

    def without_each_seed(per_run: Floats | NDArray[np.bool_]) -> Floats:
        """Sums over the splits in which a seed did not choose, less what it scored there."""
        scored = (chosen @ per_run) * held_out
        return np.asarray(scored.sum(axis=1) @ held_out - scored.sum(axis=0))

    counts = without_each_seed(present)
    if (counts < 1e-9).any():
        return weights / weights.sum(), math.nan
    return weights / weights.sum(), float((len(counts) - 1) * np.var(without_each_seed(values) / counts))


@lru_cache(maxsize=8)
def _halves(seeds: int) -> Floats:
    """Every way to take half of the seeds, a row of ones and zeros each; or a fixed sample of them."""
    half = seeds // 2
    if math.comb(seeds, half) <= _SPLITS:
        return np.asarray(np.eye(seeds)[list(combinations(range(seeds), half))].sum(axis=1))
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(seeds), (_SPLITS // 2, 1)), axis=1)
    return np.concatenate([orders < half, orders >= seeds - half]).astype(float)


@dataclass(frozen=True)
class TunedScore:
    """The runs that a model is judged by, with their weights, and the setting that it chose most often.

    Scores for which lower is better are negated here, so that higher is better throughout.
    """

    estimate: SeedMean
    scores: Floats
    weights: Floats
    reconstruction: float
    strength: float
    variant: str
    setting_mean: float
    skipped_settings: int
    unscored_runs: int


TunedScores = dict[tuple[str, str], dict[str, TunedScore]]
"""By dataset and metric, then by model."""


def tuned_scores(runs: pd.DataFrame, models: list[str], directions: dict[str, int]) -> TunedScores:
    """Tune each of `models` in `runs`, per dataset and metric. `directions` has each metric's sign."""
    groups = dict(iter(runs.groupby(["dataset", "model"])))
    entries: TunedScores = {}
    for dataset in names.ordered(runs["dataset"], names.DATASETS):
        grids = {model: _Grid(groups[dataset, model]) for model in models if (dataset, model) in groups}
        for metric, sign in directions.items():
            entries[dataset, metric] = {
                model: grid.entry(metric, sign) for model, grid in grids.items() if grid.has(metric)
            }
    return entries


class _Grid:
    """One model's runs on one dataset, by setting and seed. A variant is one more setting to choose from."""

    def __init__(self, runs: pd.DataFrame) -> None:
        self._runs = runs
        self._rows = runs.groupby(["variant", "strength"], dropna=False).ngroup().to_numpy()
        self._columns = np.unique(runs["seed"], return_inverse=True)[1]

    def has(self, metric: str) -> bool:
        return bool(self._runs[metric].notna().any())

    def entry(self, metric: str, sign: int) -> TunedScore:
        scores = self._values(metric) * sign
        tuned = tune(scores)
        counted = tuned.weights > 0
        weights, reconstructions = tuned.weights[counted], self._values("reconstruction")[counted]
        known = ~np.isnan(reconstructions)
        most_chosen = tuned.weights.sum(axis=1).argmax()
        favourite = self._runs[self._rows == most_chosen].iloc[0]
        return TunedScore(
            tuned.estimate,
            scores[counted],
            weights,
            float(np.average(reconstructions[known], weights=weights[known])) if known.any() else math.nan,
            float(favourite["strength"]),
            str(favourite["variant"]),
            float(np.nanmean(scores[most_chosen])),
            skipped_settings=int((~tuned.usable).sum()),
            unscored_runs=int(self._runs[metric].isna().sum()),
        )

    def _values(self, column: str) -> Floats:
        grid = np.full((self._rows.max() + 1, self._columns.max() + 1), np.nan)
        grid[self._rows, self._columns] = self._runs[column]
        return grid
