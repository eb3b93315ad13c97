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
    """Factors as numbers, with how each is to be taken."""

    values: Floats
    """Of shape (rows, factors)."""
    names: tuple[str, ...]
    kinds: tuple[Kind, ...]

    def rows(self, rows: Array) -> "FactorColumns":
        return replace(self, values=self.values[rows])

    def columns(self, keep: Sequence[int]) -> "FactorColumns":
        names, kinds = tuple(self.names[i] for i in keep), tuple(self.kinds[i] for i in keep)
        return FactorColumns(self.values[:, list(keep)], names, kinds)

    def binned(self, like: "FactorColumns", binning: Binning) -> Floats:
        """The values, with each continuous factor cut into bins that are laid over its values in `like`.

        Latents are binned in the same way, so a latent that equals the factor has all its information.
        """
        values = self.values.copy()
        for index, kind in enumerate(self.kinds):
            if kind == "continuous":
                edges = bin_edges(like.values[:, index], BINS, binning)
                values[:, index] = np.digitize(values[:, index], edges)
        return values


def infer_kind(values: Array) -> Kind:
    """A numeric factor is continuous if it has too many distinct values for each to be a class."""
    distinct = np.unique(values)
    whole = bool(np.all(distinct == np.round(distinct)))
    most = min(_MOST_WHOLE_CLASSES, len(values) // 2) if whole else min(_MOST_REAL_CLASSES, len(values) // 4)
    return "continuous" if len(distinct) > max(most, BINS) else "ordinal"


def dataset_factors(
    factors: Array | None, names: Sequence[str], categorical: Sequence[bool]
) -> FactorColumns | None:
    """A dataset's factors, which are numbers already. It may leave the names and the flags empty."""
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
    """A pool of codes with their factors, and the rows of it that fit and test."""

    pool: Array
    factors: FactorColumns | None
    fit: Indices
    test: Indices
    seed: int
    noise: Array | None = None
    """Posterior standard deviations, for the sampled representation; `pool` then holds the means."""
    binning: Binning = "width"
    """How continuous factors are cut into classes."""
    extras: Mapping[str, Extra | str] = field(default_factory=dict)
    """What `encode_extras` gave. A metric that is not here chooses its images from the pool."""
    device: str = "cpu"
    """Where a metric that trains a network does so."""

    @cached_property
    def rows(self) -> Indices:
        return np.concatenate([self.fit, self.test])

    @cached_property
    def codes(self) -> Floats:
        """The fitting rows, then the test rows. A row that is drawn twice gets new noise each time."""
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
        """The varying factors of the whole pool."""
        assert self.factors is not None
        factors = self.factors.columns(self.varying)
        return factors.binned(factors.rows(self.fit), self.binning) if binned else factors.values


@dataclass(frozen=True)
class Rows:
    images: Indices
    """Sorted dataset indices, to be encoded once each."""
    fit: Indices
    """Positions in `images`."""
    test: Indices


def choose_rows(images: int, *, seed: int, fit_rows: int, test_rows: int, disjoint: bool) -> Rows:
    """Draw the fitting and test rows: with replacement, as the study does, or `disjoint`.

    Disjoint rows that would outnumber the images shrink in proportion.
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
