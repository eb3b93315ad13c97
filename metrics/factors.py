"""Factors as numbers, with how each is to be taken."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from disweep.metrics.discrete import Binning, bin_edges
from disweep.metrics.result import Array, Floats

Kind = Literal["categorical", "ordinal", "continuous"]

BINS = 20
# Cars3D has 183 objects, and dSprites 40 real-valued orientations: both are classes in the study.
_MOST_WHOLE_CLASSES = 256
_MOST_REAL_CLASSES = 50


@dataclass(frozen=True)
class Factors:
    values: Floats
    """Of shape (rows, factors)."""
    names: tuple[str, ...]
    kinds: tuple[Kind, ...]

    def rows(self, rows: Array) -> "Factors":
        return replace(self, values=self.values[rows])

    def columns(self, keep: Sequence[int]) -> "Factors":
        names, kinds = tuple(self.names[i] for i in keep), tuple(self.kinds[i] for i in keep)
        return Factors(self.values[:, list(keep)], names, kinds)

    def binned(self, like: "Factors", binning: Binning) -> Floats:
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
) -> Factors | None:
    """A dataset's factors, which are numbers already. It may leave the names and the flags empty."""
    if factors is None or factors.shape[1] == 0:
        return None
    values = np.asarray(factors, dtype=np.float64)
    names = tuple(names) or tuple(f"factor_{index}" for index in range(values.shape[1]))
    flags = tuple(categorical) or (False,) * len(names)
    kinds: list[Kind] = [
        "categorical" if flag else infer_kind(column) for flag, column in zip(flags, values.T, strict=True)
    ]
    return Factors(values, names, tuple(kinds))
