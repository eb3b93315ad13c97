"""What is scored: a pool of codes, its factors, and the rows of it that fit and test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from disweep.common.errors import InputError
from disweep.common.seeding import stream_seed
from disweep.metrics.core.columns import (
    FIT_ROWS,
    TEST_ROWS,
    Array,
    Binning,
    Floats,
    Indices,
    bin_edges,
    varies,
)
from disweep.metrics.core.definition import Extra

Kind = Literal["categorical", "ordinal", "continuous"]

BINS = 20
# Cars3D has 183 objects, and dSprites 40 real-valued orientations: both are classes in the study.
_MOST_WHOLE_CLASSES = 256
_MOST_REAL_CLASSES = 50
# The BetaVAE and FactorVAE scores need many rows for each value of a factor. A dataset up to this size
# is encoded whole, and a larger one gives at least as many images as the study fits and tests on.
_WHOLE_DATASET = 50_000
_SMALLEST_POOL = FIT_ROWS + TEST_ROWS


@dataclass(frozen=True)
class FactorColumns:
    """Factors as numbers, with how each is to be taken.

    Args:
        values: Of shape (rows, factors).
        names: A name for each factor.
        kinds: Whether each is categorical, ordinal or continuous.
    """

    values: Floats
    names: tuple[str, ...]
    kinds: tuple[Kind, ...]

    def rows(self, rows: Array) -> "FactorColumns":
        """Return the factors of these `rows`."""
        return replace(self, values=self.values[rows])

    def columns(self, keep: Sequence[int]) -> "FactorColumns":
        """Return the factors whose indices are in `keep`."""
        names, kinds = tuple(self.names[i] for i in keep), tuple(self.kinds[i] for i in keep)
        return FactorColumns(self.values[:, list(keep)], names, kinds)

    def binned(self, like: "FactorColumns", binning: Binning) -> Floats:
        """Return the values, with each continuous factor cut by `binning` over its range in `like`.

        Latents are binned in the same way, so a latent that equals the factor has all its information.
        """
        values = self.values.copy()
        for index, kind in enumerate(self.kinds):
            if kind == "continuous":
                edges = bin_edges(like.values[:, index], BINS, binning)
                values[:, index] = np.digitize(values[:, index], edges)
        return values


def infer_kind(values: Array) -> Kind:
    """Return "continuous" if a factor's `values` are too many for each to be a class, else "ordinal"."""
    distinct = np.unique(values)
    whole = bool(np.all(distinct == np.round(distinct)))
    most = min(_MOST_WHOLE_CLASSES, len(values) // 2) if whole else min(_MOST_REAL_CLASSES, len(values) // 4)
    return "continuous" if len(distinct) > max(most, BINS) else "ordinal"


def dataset_factors(
    factors: Array | None, names: Sequence[str], categorical: Sequence[bool]
) -> FactorColumns | None:
    """Describe a dataset's factors, or return None if it has none.

    Args:
        factors: Numbers of shape (rows, factors).
        names: A name for each factor, or none at all.
        categorical: For each factor whether it has no order, or nothing if all have one.
    """
    if factors is None or factors.shape[1] == 0:
        return None
    values = np.asarray(factors, dtype=np.float64)
    names = tuple(names) or tuple(f"factor_{index}" for index in range(values.shape[1]))
    flags = tuple(categorical) or (False,) * len(names)
    kinds: list[Kind] = [
        "categorical" if flag else infer_kind(column) for flag, column in zip(flags, values.T, strict=True)
    ]
    return FactorColumns(values, names, tuple(kinds))


@dataclass(frozen=True)
class Sample:
    """A pool of codes with their factors, and the rows of it that fit and test.

    Args:
        pool: The codes, as (rows, latents).
        factors: Those of the pool's rows.
        fit: The rows of the pool that fit. They may repeat.
        test: The rows that test.
        seed: Each metric's random stream derives from it.
        noise: Posterior standard deviations, for the sampled representation. `pool` then holds the means.
        binning: How continuous factors are cut into classes.
        extras: What `encode_extras` gave. A metric that is not here chooses its images from the pool.
        device: Where a metric that trains a network does so.
    """

    pool: Array
    factors: FactorColumns | None
    fit: Indices
    test: Indices
    seed: int
    noise: Array | None = None
    binning: Binning = "width"
    extras: Mapping[str, Extra | str] = field(default_factory=dict)
    device: str = "cpu"

    @cached_property
    def rows(self) -> Indices:
        """The fitting rows, then the test rows."""
        return np.concatenate([self.fit, self.test])

    @cached_property
    def codes(self) -> Floats:
        """The codes of `rows`. A row that is drawn twice gets new noise each time."""
        codes = self.pool[self.rows].astype(np.float64)
        if self.noise is not None:
            random = np.random.default_rng(stream_seed(self.seed, "scoring", "posterior"))
            codes += self.noise[self.rows] * random.standard_normal(codes.shape)
        return codes

    @cached_property
    def varying(self) -> list[int]:
        """The factors that can be scored: those with more than one value among the fitting rows."""
        return [] if self.factors is None else np.flatnonzero(varies(self.factors.values[self.fit])).tolist()

    def factor_values(self, *, binned: bool) -> Floats:
        """Return the varying factors of the whole pool, with continuous ones in bins if `binned`."""
        assert self.factors is not None
        factors = self.factors.columns(self.varying)
        return factors.binned(factors.rows(self.fit), self.binning) if binned else factors.values


@dataclass(frozen=True)
class Rows:
    """The images that a run encodes, and which of them fit and test.

    Args:
        images: Sorted rows of the dataset.
        fit: Positions in `images`.
        test: Positions in `images`.
    """

    images: Indices
    fit: Indices
    test: Indices


def choose_rows(images: int, *, seed: int, fit_rows: int, test_rows: int, disjoint: bool) -> Rows:
    """Draw the images that a run encodes, and its fitting and test rows.

    Args:
        images: How many images the dataset has.
        seed: The run's.
        fit_rows: How many rows fit.
        test_rows: How many rows test.
        disjoint: Draw without replacement, unlike the study. Rows that would then outnumber the images
            shrink in proportion.

    >>> rows = choose_rows(300, seed=0, fit_rows=10_000, test_rows=5_000, disjoint=True)
    >>> len(rows.images), len(rows.fit), len(rows.test)
    (300, 200, 100)
    """
    if images < 3 or fit_rows < 2 or test_rows < 1:
        raise InputError(
            "Scoring needs at least 3 images, 2 fitting rows and 1 test row, "
            f"not {images}, {fit_rows} and {test_rows}."
        )
    random = np.random.default_rng(stream_seed(seed, "scoring", "rows"))
    wanted = fit_rows + test_rows
    if disjoint and wanted > images:
        fit_rows, wanted = min(max(images * fit_rows // wanted, 2), images - 1), images
    drawn = random.choice(images, wanted, replace=not disjoint)
    if images <= _WHOLE_DATASET:
        pool = np.arange(images)
    else:
        pool = np.union1d(drawn, random.choice(images, max(_SMALLEST_POOL - wanted, 0), replace=False))
    positions = np.searchsorted(pool, drawn)
    return Rows(pool, positions[:fit_rows], positions[fit_rows:])
