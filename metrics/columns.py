"""Column statistics that several scores share."""

import numpy as np
from numpy.typing import NDArray

from disweep.metrics.result import Array, Floats

# The study's FactorVAE score takes a latent with a smaller standard deviation to have collapsed.
ACTIVE_DEVIATION = 0.05


def varies(table: Array) -> NDArray[np.bool_]:
    """Per column. Unlike a computed variance, the range of a constant is exactly 0."""
    return np.asarray(table.max(axis=0) > table.min(axis=0))


def standardised(table: Array, like: Array | None = None) -> Floats:
    """Columns shifted and scaled so that those of `like`, or they, have mean 0 and deviation 1.

    A column that is constant there becomes 0.
    """
    like = table if like is None else like
    deviation = like.std(axis=0, dtype=np.float64)
    scale = np.where(varies(like) & (deviation > 0), deviation, np.inf)
    return np.asarray((table - like.mean(axis=0, dtype=np.float64)) / scale)


def correlations(first: Array, second: Array) -> Floats:
    """Pearson's, between each column of `first` and each of `second`; 0 where one is constant."""
    return np.clip(standardised(first).T @ standardised(second) / len(first), -1, 1)


def top_two_gap(matrix: Floats) -> Floats:
    """Per column, the largest entry less the second largest."""
    ordered = np.sort(matrix, axis=0)
    return np.asarray(ordered[-1] - ordered[-2])
