"""Bootstrap intervals over seeds.

A seed fixes initialisation and batches in every setting alike, so whole seeds are resampled. A resample is a
row of weights: how often each seed was drawn. The statistics of this package are computed for all rows at
once, and their tables carry the outcome in a column `draws`, whose first entry is the estimate itself.

The interval is the estimate plus or minus Student's t times the bootstrap standard error. Percentiles would
be far too narrow with a handful of seeds.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

RESAMPLES = 200
MIN_SEEDS = 3
LEVEL = 0.95
CORRELATION = (-1.0, 1.0)
FRACTION = (0.0, 1.0)


@dataclass(frozen=True)
class IntervalEstimate:
    """A number and its 95% interval, whose ends are NaN when there are too few seeds."""

    value: float
    low: float
    high: float


def seed_weights(seeds: int) -> np.ndarray:
    """(1 + RESAMPLES, seeds) counts. The first row is all ones: the data as they are."""
    draws = np.random.default_rng(0).multinomial(seeds, np.full(seeds, 1 / seeds), size=RESAMPLES)
    return np.vstack([np.ones(seeds), draws])


def run_weights(runs: pd.DataFrame) -> np.ndarray:
    """(1 + RESAMPLES, runs) counts. Tables with the same seeds get the same resamples."""
    numbers, seeds = pd.factorize(runs["seed"], sort=True, use_na_sentinel=False)
    return seed_weights(len(seeds))[:, numbers]


def estimate(draws: np.ndarray, seeds: int, bounds: tuple[float, float]) -> IntervalEstimate:
    value, resampled = float(draws[0]), draws[1:][np.isfinite(draws[1:])]
    if seeds < MIN_SEEDS or len(resampled) < RESAMPLES / 2:
        return IntervalEstimate(value, np.nan, np.nan)
    # The bootstrap's variance is (n - 1) / n of the unbiased one.
    error = resampled.std(ddof=1) * np.sqrt(seeds / (seeds - 1))
    reach = stdtrit(seeds - 1, (1 + LEVEL) / 2) * error
    low, high = np.clip([value - reach, value + reach], *bounds)
    return IntervalEstimate(value, float(low), float(high))


def mean_estimate(
    cells: pd.DataFrame, bounds: tuple[float, float], column: str = "draws"
) -> IntervalEstimate:
    """The mean of the defined estimates among `cells`, averaged within each resample."""
    defined = cells.loc[[bool(np.isfinite(draws[0])) for draws in cells[column]]]
    if defined.empty:
        return IntervalEstimate(np.nan, np.nan, np.nan)
    means = pd.DataFrame(np.stack(list(defined[column]))).mean().to_numpy()
    return estimate(means, int(defined["seeds"].median()), bounds)


def interval_columns(
    name: str, draws: np.ndarray, seeds: int, bounds: tuple[float, float]
) -> dict[str, float]:
    found = estimate(draws, seeds, bounds)
    return {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}


def without_draws(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.drop(columns=[column for column in cells.columns if column.endswith("draws")])


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """The quotient, NaN where the denominator is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))
