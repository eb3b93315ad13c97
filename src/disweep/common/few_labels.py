"""The few labelled images of Locatello et al., "Disentangling Factors of Variation Using Few Labels" (2020).

Training and validation both draw them here, so the same settings give both the same images and labels.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from disweep.common.errors import InputError, unknown
from disweep.common.seeding import stream_seed

CORRUPTIONS = ("none", "binned", "noisy", "partial", "permuted")
LEAST_LABELS = 10
_COARSE_VALUES = 5
_NOISE_RATE = 0.1
_PARTIAL_FACTORS = 2
# A factor with more values than this is taken as real-valued, and labelled by bins of equal width.
_MOST_VALUES = 256
_BINS = 20


@dataclass(frozen=True)
class Labels:
    """Labelled images.

    Args:
        rows: Distinct rows of the dataset.
        values: For each image and labelled factor, the rank of its value, from 0, after corruption.
        sizes: How many values each labelled factor can take.
        factors: The dataset's column for each labelled factor.
    """

    rows: NDArray[np.int64]
    values: NDArray[np.int64]
    sizes: tuple[int, ...]
    factors: tuple[int, ...]

    @property
    def training(self) -> int:
        """How many of the leading labels are for training."""
        return training_count(len(self.rows))


def training_count(labels: int) -> int:
    """Return how many of so many `labels` are for training or fitting: 90%, rounded up. The rest validate."""
    return labels - labels // 10


def draw_labels(
    factors: NDArray[Any], *, count: int = 100, corruption: str = "none", draw: int = 0
) -> Labels:
    """Label some images of a dataset, leaving out the factors that have one value.

    Args:
        factors: The dataset's, with a row per image.
        count: How many images to label.
        corruption: "none", or one of these.
            binned: a factor's n values are merged into 5, as floor(5 y / n), if n is more.
            noisy: each entry is drawn anew, uniformly, with probability 0.1.
            partial: only two random factors are labelled.
            permuted: each factor's values are put in a random order.
        draw: The labels' own seed. It alone decides the images, whatever the corruption.

    >>> labels = draw_labels(np.indices((3, 40)).reshape(2, -1).T, count=20, corruption="binned")
    >>> labels.sizes, labels.training
    ((3, 5), 18)
    """
    if count < LEAST_LABELS or draw < 0:
        raise InputError(f"The labels must number {LEAST_LABELS} or more, and their draw must be 0 or more.")
    if corruption not in CORRUPTIONS:
        raise unknown("corruption of labels", str(corruption), CORRUPTIONS)
    if count > len(factors):
        raise InputError(
            f"It needs {count:,} images to label, and there are {len(factors):,}. Ask for fewer."
        )
    kept = np.flatnonzero(factors.max(axis=0) > factors.min(axis=0))
    least = _PARTIAL_FACTORS if corruption == "partial" else 1
    if len(kept) < least:
        raise InputError(f"These labels need {least} or more factors that vary, and there are {len(kept)}.")

    random = np.random.default_rng(stream_seed(draw, "labels"))
    rows = random.choice(len(factors), count, replace=False)
    if corruption == "partial":
        kept = random.choice(kept, _PARTIAL_FACTORS, replace=False)
    steps = [_steps(factors[:, index]) for index in kept]
    sizes = np.array([len(each) + 1 for each in steps])
    values = np.column_stack(
        [np.digitize(factors[rows, at], each) for at, each in zip(kept, steps, strict=True)]
    )
    if corruption == "binned":
        coarse = np.minimum(sizes, _COARSE_VALUES)
        values, sizes = values * coarse // sizes, coarse
    elif corruption == "noisy":
        redrawn = random.random(values.shape) < _NOISE_RATE
        values = np.where(redrawn, random.integers(sizes, size=values.shape), values)
    elif corruption == "permuted":
        values = np.column_stack(
            [random.permutation(size)[y] for size, y in zip(sizes, values.T, strict=True)]
        )
    return Labels(rows, values, tuple(sizes.tolist()), tuple(kept.tolist()))


def _steps(column: NDArray[Any]) -> NDArray[Any]:
    """The values at which a factor's label rises by one."""
    distinct = np.unique(column).astype(np.float64)
    if len(distinct) > min(_MOST_VALUES, max(len(column) // 2, _BINS)):
        return np.linspace(distinct[0], distinct[-1], _BINS + 1)[1:-1]
    return distinct[1:]
