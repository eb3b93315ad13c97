"""Bootstrap intervals over seeds.

A seed fixes initialisation and batches in every setting alike, so whole seeds are resampled. A resample is a
row of weights: how often each seed was drawn. The statistics of this package are computed for all rows at
once, and their tables carry the outcome in a column `draws`, whose first entry is the estimate itself.

The interval is the estimate plus or minus Student's t times the bootstrap standard error. Percentiles would
be far too narrow with a handful of seeds. A few runs can also give the same ranks in every
resample, so their correlation's interval is never narrower than Fisher's.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

RESAMPLES = 200
MIN_SEEDS = 3
FEW_RUNS = 20
LEVEL = 0.95
CORRELATION = (-1.0, 1.0)
FRACTION = (0.0, 1.0)


@dataclass(frozen=True)
class IntervalEstimate:
    """A number and its 95% interval, whose ends are NaN when there are too few seeds."""

    value: float
    low: float
    high: float


@lru_cache(maxsize=16)
def seed_weights(seeds: int) -> np.ndarray:
    """Return how often each resample draws each of so many `seeds`. The first row is the data as they are."""
    draws = np.random.default_rng(0).multinomial(seeds, np.full(seeds, 1 / seeds), size=RESAMPLES)
    return np.vstack([np.ones(seeds), draws])


def run_weights(runs: pd.DataFrame) -> np.ndarray:
    """Return how often each resample draws each of `runs`.

    Tables with the same seeds get the same resamples.
    """
    numbers, seeds = pd.factorize(runs["seed"], sort=True, use_na_sentinel=False)
    return seed_weights(len(seeds))[:, numbers]


def estimate(draws: np.ndarray, seeds: int, bounds: tuple[float, float], runs: int = 0) -> IntervalEstimate:
    """Return a statistic with its interval.

    Args:
        draws: The statistic, and then its value in each resample.
        seeds: How many seeds were resampled.
        bounds: The least and the greatest value that it can take.
        runs: For a rank correlation, how many runs it is over.
    """
    value, resampled = float(draws[0]), draws[1:][np.isfinite(draws[1:])]
    if seeds < MIN_SEEDS or len(resampled) < RESAMPLES / 2:
        return IntervalEstimate(value, np.nan, np.nan)
    # The bootstrap's variance is (n - 1) / n of the unbiased one.
    error = resampled.std(ddof=1) * np.sqrt(seeds / (seeds - 1))
    reach = stdtrit(seeds - 1, (1 + LEVEL) / 2) * error
    low, high = value - reach, value + reach
    if bounds == CORRELATION and 0 < runs <= FEW_RUNS:
        z, spread = fisher_z(value, runs)
        margin = ndtri((1 + LEVEL) / 2) * spread
        low, high = min(low, np.tanh(z - margin)), max(high, np.tanh(z + margin))
    elif bounds == FRACTION and reach < 1e-9:
        # Seeds that all agree leave room for the share of others that so few would have missed.
        unseen = 1 - ((1 - LEVEL) / 2) ** (1 / seeds)
        low, high = value - unseen * value, value + unseen * (1 - value)
    low, high = np.clip([low, high], *bounds)
    return IntervalEstimate(value, float(low), float(high))


def fisher_z(correlation: ArrayLike, runs: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return Fisher's z of a rank `correlation` over so many `runs`, and its standard error.

    A few runs often fall in the same order by chance, so z stays finite. Three runs give an infinite error.
    """
    count = np.asarray(runs, float)
    most = (count - 1).clip(min=0) / (count + 1)
    with np.errstate(divide="ignore"):
        return np.arctanh(np.clip(correlation, -most, most)), np.sqrt(1.06 / (count - 3).clip(min=0))


def mean_estimate(
    cells: pd.DataFrame, bounds: tuple[float, float], column: str = "draws"
) -> IntervalEstimate:
    """Return the mean of the defined `cells`, within `bounds`. Their resamples are in `column`."""
    defined = cells.loc[[bool(np.isfinite(draws[0])) for draws in cells[column]]]
    if defined.empty:
        return IntervalEstimate(np.nan, np.nan, np.nan)
    draws = np.stack(list(defined[column]))
    means = ratio(np.nansum(draws, axis=0), (~np.isnan(draws)).sum(axis=0))
    # Each independent set of runs spends three of them on its own mean, spread and correlation.
    return estimate(means, int(defined["seeds"].median()), bounds, 3 + int((run_sets(defined) - 3).sum()))


def run_sets(cells: pd.DataFrame) -> pd.Series:
    """Return the size of each set of runs behind `cells`. Those of one dataset and method share theirs."""
    return cells.groupby([key for key in ("dataset", "model", "variant") if key in cells])["runs"].max()


def interval_columns(
    name: str, draws: np.ndarray, seeds: int, bounds: tuple[float, float], runs: int = 0
) -> dict[str, float]:
    """Return `estimate(draws, seeds, bounds, runs)` as the columns `name`, `name_low` and `name_high`."""
    interval = estimate(draws, seeds, bounds, runs)
    return {name: interval.value, f"{name}_low": interval.low, f"{name}_high": interval.high}


def without_draws(cells: pd.DataFrame) -> pd.DataFrame:
    """Return `cells` without the columns that hold resamples."""
    return cells.drop(columns=[column for column in cells.columns if column.endswith("draws")])


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return `numerator` over `denominator`, which is NaN where the denominator is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))
