"""The ways of choosing a step's rows."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from disweep import checks
from disweep.errors import InputError, unknown
from disweep.labels import CORRUPTIONS, LEAST_LABELS, draw_labels
from disweep.models.base import Draw, Sampler

if TYPE_CHECKING:
    from disweep.datasets.base import ImageSet


def _factors_of(data: "ImageSet") -> NDArray[Any]:
    if data.factors is None or not data.factors.size:
        raise InputError(
            "It needs each image's factors, and the dataset has none. "
            "Choose a dataset with factors, or a model that trains with sampler=uniform."
        )
    return data.factors


def _below(limits: Tensor, generator: Generator | None) -> Tensor:
    """For each limit, a uniform whole number below it."""
    return torch.randint(2**62, limits.shape, generator=generator, device=limits.device) % limits


class Uniform(Sampler):
    """Every row with the same chance, with replacement, as in the study."""

    def draw(self, size: int, step: Tensor, generator: Generator | None) -> Draw:
        picks = torch.randint(len(self.rows), (size,), generator=generator, device=self.rows.device)
        return Draw(self.rows[picks])


class Pairs(Sampler):
    """Pairs of images, the second with some of the first's factors drawn anew (Locatello et al. 2020).

    Those are one factor or `k`, by a coin toss as in disentanglement_lib, or always `k` if `exact`.
    With `k="random"`, each pair draws its own k below the number of factors. A factor may get its old
    value again. Factors that have one value are left out.

    The rows are all the first images, then all the second. A pair's label numbers one redrawn factor.
    """

    gives = "pairs"
    sizes: Tensor
    strides: Tensor
    counts: Tensor
    starts: Tensor

    def __init__(self, k: int | str = 1, exact: bool = False) -> None:
        super().__init__()
        if k != "random" and (not checks.is_number(k) or isinstance(k, str) or k < 1 or k % 1):
            raise InputError(f"sampler.k must be a whole number, 1 or more, or random, not {k!r}.")
        if not isinstance(exact, bool):
            raise InputError(f"sampler.exact must be true or false, not {exact!r}.")
        self.k, self.exact = None if k == "random" else int(k), exact

    def setup(self, data: "ImageSet", rows: NDArray[np.int64], seed: int) -> None:
        columns = [np.unique(column, return_inverse=True) for column in _factors_of(data).T]
        varying = [(len(values), ranks[rows]) for values, ranks in columns if len(values) > 1]
        if len(varying) < max(2, self.k or 0):
            cure = f" Set sampler.k={len(varying)} or less." if len(varying) > 1 else ""
            raise InputError(
                f"It needs {max(2, self.k or 0)} factors that vary, and the dataset has {len(varying)}.{cure}"
            )
        sizes, ranks = zip(*varying, strict=True)
        if (combinations := math.prod(sizes)) > len(data):
            raise self._incomplete(sizes, f"the dataset has {len(data):,} images.")
        cells = np.ravel_multi_index(ranks, sizes)
        counts = np.bincount(cells, minlength=combinations)
        if lacking := np.count_nonzero(counts == 0):
            cure = " Set holdout=0: no pair may show a held-out image." if len(rows) < len(data) else ""
            raise self._incomplete(sizes, f"the training images lack {lacking:,}.{cure}")
        # Sorted by combination, so that those with one combination lie side by side.
        super().setup(data, rows[np.argsort(cells, kind="stable")], seed)
        self.labelled_factors = len(sizes)
        strides = combinations // np.cumprod(sizes)
        tables = {"sizes": sizes, "strides": strides, "counts": counts, "starts": counts.cumsum() - counts}
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table))

    @staticmethod
    def _incomplete(sizes: tuple[int, ...], cause: str) -> InputError:
        return InputError(
            f"It needs an image for each of the {' x '.join(map(str, sizes))} = {math.prod(sizes):,} "
            f"combinations of the factors' values, and {cause}"
        )

    def draw(self, size: int, step: Tensor, generator: Generator | None) -> Draw:
        factors, device = len(self.sizes), self.sizes.device
        first, fresh = _below(self.sizes.expand(2, size, factors), generator)
        least, most = (1, factors - 1) if self.k is None else (self.k, self.k)
        k = torch.randint(least, most + 1, (size, 1), generator=generator, device=device)
        if not self.exact:
            k = torch.where(torch.rand(size, 1, generator=generator, device=device) < 0.5, 1, k)
        places = torch.rand(size, factors, generator=generator, device=device).argsort(dim=1, stable=True)
        cells = (torch.cat([first, torch.where(places < k, fresh, first)]) * self.strides).sum(1)
        picks = self.starts[cells] + _below(self.counts[cells], generator)
        return Draw(self.rows[picks], places.argmin(1))


class Labelled(Uniform):
    """Uniform rows, beside as many from a few labelled images (Locatello et al., ICLR 2020).

    `labels` images are labelled once, by the seed `draw`, with the `corruption` of `disweep.labels`.
    The first 90% are cycled through in order, and the rest are left for validation.

    The labels have the shape (images, factors, 2): a value's rank from 0, and its factor's number of values.
    """

    gives = "labelled"
    labelled_rows: Tensor
    labels: Tensor

    def __init__(self, labels: int = 100, corruption: str = "none", draw: int = 0) -> None:
        super().__init__()
        if corruption not in CORRUPTIONS:
            raise unknown("sampler.corruption", str(corruption), CORRUPTIONS)
        self._count = checks.whole("sampler.labels", labels, LEAST_LABELS)
        self._corruption, self._draw = corruption, checks.whole("sampler.draw", draw, 0)

    def setup(self, data: "ImageSet", rows: NDArray[np.int64], seed: int) -> None:
        super().setup(data, rows, seed)
        drawn = draw_labels(
            _factors_of(data), count=self._count, corruption=self._corruption, draw=self._draw
        )
        if len(rows) < len(data):
            raise InputError("Its labels are drawn from all the images, held-out ones too. Set holdout=0.")
        self.labelled_factors, self._cycled = len(drawn.sizes), drawn.training
        labels = np.stack(np.broadcast_arrays(drawn.values, drawn.sizes), axis=2)
        self.register_buffer("labelled_rows", torch.from_numpy(drawn.rows))
        self.register_buffer("labels", torch.from_numpy(labels))

    def draw(self, size: int, step: Tensor, generator: Generator | None) -> Draw:
        device = self.rows.device
        turns = (step.to(device) * size + torch.arange(size, device=device)) % self._cycled
        return Draw(super().draw(size, step, generator).rows, self.labels[turns], self.labelled_rows[turns])

    def validation(self) -> tuple[Tensor, Tensor]:
        """The rows and the labels that training never sees."""
        return self.labelled_rows[self._cycled :], self.labels[self._cycled :]
