"""The ways of choosing a step's rows."""

import importlib.util
import math
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from disweep.common.errors import InputError, unknown
from disweep.common.factor_index import FactorIndex
from disweep.common.few_labels import CORRUPTIONS, LEAST_LABELS, draw_labels
from disweep.config.fields import Count, Natural, Positive, checked, is_number
from disweep.models.base import Draw, Sampler

if TYPE_CHECKING:
    from disweep.datasets.base import ImageSet

_SIGMA = 0.1
_MOST_VALUES_OF_A_BAND = 1000


def _factors_of(data: "ImageSet") -> NDArray[Any]:
    if data.factors is None or not data.factors.size:
        raise InputError(
            "It needs each image's factors, and the dataset has none. "
            "Choose a dataset with factors, or a model that trains with sampler=uniform."
        )
    return data.factors


def _all_factors_of(data: "ImageSet") -> NDArray[Any]:
    if unlabelled := len(data) - len(data.labelled_rows):
        raise InputError(
            f"It needs each row's factors, and {unlabelled:,} of {len(data):,} rows have none. "
            "Use sampler=uniform or sampler=labelled, or a dataset of the labelled rows alone."
        )
    return _factors_of(data)


def _below(limits: Tensor, generator: Generator | None) -> Tensor:
    """For each limit, a uniform whole number below it."""
    return torch.randint(2**62, limits.shape, generator=generator, device=limits.device) % limits


class Uniform(Sampler):
    """Draws every row with the same chance, with replacement, as the study does."""

    def draw(self, size: int, step: Tensor, generator: Generator | None) -> Draw:
        """Draw `size` rows from `generator`. They do not depend on `step`."""
        picks = torch.randint(len(self.rows), (size,), generator=generator, device=self.rows.device)
        return Draw(self.rows[picks])


class Pairs(Sampler):
    """Draws pairs of images, of which the second has some of the first's factors drawn anew.

    A factor may get its old value again. Factors that have one value are left out. A batch holds all the
    first images, then all the second. A pair's label is the number of one redrawn factor.

    Locatello et al. 2020: https://arxiv.org/abs/2002.02886

    Args:
        k: How many factors are drawn anew. With "random", each pair draws its own k, below the number of
            factors.
        exact: Always redraw k. Otherwise a coin decides between one and k, as in disentanglement_lib.
    """

    gives = "pairs"
    sizes: Tensor
    strides: Tensor
    counts: Tensor
    starts: Tensor

    def __init__(self, k: int | str = 1, exact: bool = False) -> None:
        super().__init__()
        if k != "random" and (not is_number(k) or isinstance(k, str) or k < 1 or k % 1):
            raise InputError(f"sampler.k must be a whole number, 1 or more, or random, not {k!r}.")
        if not isinstance(exact, bool):
            raise InputError(f"sampler.exact must be true or false, not {exact!r}.")
        self.k, self.exact = None if k == "random" else int(k), exact

    def setup(self, data: "ImageSet", rows: NDArray[np.int64], seed: int) -> None:
        """Index the `rows` of `data` by their factors, which must form a full grid. `seed` is not used."""
        factors = _all_factors_of(data)
        distinct = np.array([len(np.unique(column)) for column in factors.T])
        varying = np.flatnonzero(distinct > 1)
        if len(varying) < max(2, self.k or 0):
            cure = f" Set sampler.k={len(varying)} or less." if len(varying) > 1 else ""
            raise InputError(
                f"It needs {max(2, self.k or 0)} factors that vary, and the dataset has {len(varying)}.{cure}"
            )
        sizes = tuple(distinct[varying].tolist())
        if (combinations := math.prod(sizes)) > len(data):
            raise self._incomplete(sizes, f"the dataset has {len(data):,} images.")
        index = FactorIndex(factors[rows][:, varying])
        if lacking := combinations - len(index.counts):
            cure = " Set holdout=0: no pair may show a held-out image." if len(rows) < len(data) else ""
            raise self._incomplete(sizes, f"the training images lack {lacking:,}.{cure}")
        # Sorted by combination, so that those with one combination lie side by side.
        super().setup(data, rows[index.order], seed)
        self.labelled_factors = len(sizes)
        strides = combinations // np.cumprod(sizes)
        tables = {"sizes": sizes, "strides": strides, "counts": index.counts, "starts": index.starts}
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table))

    @staticmethod
    def _incomplete(sizes: tuple[int, ...], cause: str) -> InputError:
        return InputError(
            f"It needs an image for each of the {' x '.join(map(str, sizes))} = {math.prod(sizes):,} "
            f"combinations of the factors' values, and {cause}"
        )

    def draw(self, size: int, step: Tensor, generator: Generator | None) -> Draw:
        """Draw `size` pairs from `generator`. They do not depend on `step`."""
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
    """Draws uniform rows, beside as many from a few labelled images.

    The first 90% of the labelled images are cycled through in order, and the rest are left for validation.
    The labels have the shape (images, factors, 2): a value's rank from 0, and its factor's number of values.

    Locatello et al. 2020: https://arxiv.org/abs/1905.01258

    Args:
        labels: How many images are labelled.
        corruption: How the labels are spoiled: `none`, `binned`, `noisy`, `partial` or `permuted`.
        draw: The labels' own seed.
    """

    gives = "labelled"
    labelled_rows: Tensor
    labels: Tensor

    def __init__(self, labels: int = 100, corruption: str = "none", draw: int = 0) -> None:
        super().__init__()
        if corruption not in CORRUPTIONS:
            raise unknown("sampler.corruption", str(corruption), CORRUPTIONS)
        self._count = checked(Count, "sampler.labels", labels, ge=LEAST_LABELS)
        self._corruption, self._draw = corruption, checked(Natural, "sampler.draw", draw)

    def setup(self, data: "ImageSet", rows: NDArray[np.int64], seed: int) -> None:
        """Label a few images of `data`, all of which must be in `rows`. The run's `seed` is not used."""
        super().setup(data, rows, seed)
        drawn = draw_labels(
            _factors_of(data)[data.labelled_rows],
            count=self._count,
            corruption=self._corruption,
            draw=self._draw,
        )
        if len(rows) < len(data):
            raise InputError("Its labels are drawn from all the images, held-out ones too. Set holdout=0.")
        self.labelled_factors, self._cycled = len(drawn.sizes), drawn.training
        labels = np.stack(np.broadcast_arrays(drawn.values, drawn.sizes), axis=2)
        self.register_buffer("labelled_rows", torch.from_numpy(data.labelled_rows[drawn.rows]))
        self.register_buffer("labels", torch.from_numpy(labels))

    def draw(self, size: int, step: Tensor, generator: Generator | None) -> Draw:
        """Draw `size` rows from `generator`, with the labelled rows whose turn it is at `step`."""
        device = self.rows.device
        turns = (step.to(device) * size + torch.arange(size, device=device)) % self._cycled
        return Draw(super().draw(size, step, generator).rows, self.labels[turns], self.labelled_rows[turns])

    def validation(self) -> tuple[Tensor, Tensor]:
        """Return the labelled rows and the labels that training never sees."""
        return self.labelled_rows[self._cycled :], self.labels[self._cycled :]


class Correlated(Sampler):
    """Draws an image with the weight prod exp(-(a - b)^2 / (2 sigma^2)), over pairs of factors a and b.

    Each factor is scaled to [0, 1]. Roth et al. 2023: https://arxiv.org/abs/2210.07347

    Args:
        pairs: The pairs, each factor by its name or number. [a, "all"] pairs a with every other factor. The
            default is the last two factors that vary.
        sigma: The smaller it is, the stronger the correlation.
        band: In place of the formula, weigh a pair by a blurred diagonal band of this width, as the code of
            Träuble et al. 2021 does: https://arxiv.org/abs/2006.07886
    """

    cumulative: Tensor

    def __init__(
        self, pairs: list[list[int | str]] | None = None, sigma: float = _SIGMA, band: float | None = None
    ) -> None:
        super().__init__()
        if pairs is not None and not (
            isinstance(pairs, list) and pairs and all(isinstance(p, list) and len(p) == 2 for p in pairs)
        ):
            raise InputError(f"sampler.pairs must list pairs of factors, as in [[x,y]], not {pairs!r}.")
        self.pairs, self.sigma, self.band = pairs, checked(Positive, "sampler.sigma", sigma), band
        if band is None:
            return
        if not is_number(band) or not 0 < band < 1:
            raise InputError(
                f"sampler.band must lie between 0 and 1, not {band!r}. For none, use sampler=uniform."
            )
        if sigma != _SIGMA:
            raise InputError("sampler.band takes the place of sampler.sigma. Give one of them.")
        if importlib.util.find_spec("cv2") is None:
            raise InputError('sampler.band needs an extra. In the checkout, run: pip install ".[opencv]"')

    def setup(self, data: "ImageSet", rows: NDArray[np.int64], seed: int) -> None:
        """Weigh the `rows` of `data` by their factors. `seed` is not used."""
        super().setup(data, rows, seed)
        factors = _all_factors_of(data)
        log_weights = sum(
            self._log_weights(factors[:, a].astype(np.float64), factors[:, b].astype(np.float64))[rows]
            for a, b in self._columns(factors, data.factor_names)
        )
        if not np.isfinite(most := np.max(log_weights)):
            raise InputError("No training image has a weight above 0. Raise sampler.band or sampler.sigma.")
        cumulative = np.exp(log_weights - most).cumsum()
        self.register_buffer("cumulative", torch.from_numpy(cumulative / cumulative[-1]))

    def _columns(self, factors: NDArray[Any], names: tuple[str, ...]) -> list[tuple[int, int]]:
        """The pairs as columns, each of them once."""
        varying = np.flatnonzero(factors.max(axis=0) > factors.min(axis=0)).tolist()
        if len(varying) < 2:
            raise InputError(f"It needs 2 factors that vary, and the dataset has {len(varying)}.")

        def column(factor: int | str) -> int:
            if factor in names:
                number = names.index(factor)
            elif type(factor) is int and 0 <= factor < factors.shape[1]:
                number = factor
            else:
                raise unknown("factor", str(factor), names or map(str, range(factors.shape[1])))
            if number not in varying:
                raise InputError(f"The factor {factor} has one value, so it cannot be correlated.")
            return number

        distinct: dict[frozenset[int], tuple[int, int]] = {}
        for first, second in self.pairs or [[varying[-2], varying[-1]]]:
            a = column(first)
            with_all = second == "all" and "all" not in names
            if not with_all and column(second) == a:
                raise InputError(f"sampler.pairs pairs the factor {first} with itself. Name two factors.")
            for b in [b for b in varying if b != a] if with_all else [column(second)]:
                distinct.setdefault(frozenset((a, b)), (a, b))
        return list(distinct.values())

    def _log_weights(self, a: NDArray[np.float64], b: NDArray[np.float64]) -> NDArray[np.float64]:
        with np.errstate(divide="ignore", over="ignore"):
            if self.band is None:
                apart = (a - a.min()) / np.ptp(a) - (b - b.min()) / np.ptp(b)
                return np.asarray(-0.5 * np.square(apart / self.sigma))
            (of_a, rows), (of_b, columns) = (np.unique(each, return_inverse=True) for each in (a, b))
            return np.asarray(np.log(_band(len(of_a), len(of_b), self.band)[rows, columns], dtype=np.float64))

    def draw(self, size: int, step: Tensor, generator: Generator | None) -> Draw:
        """Draw `size` rows from `generator`. They do not depend on `step`."""
        uniform = torch.rand(size, generator=generator, device=self.rows.device, dtype=torch.float64)
        return Draw(self.rows[torch.searchsorted(self.cumulative, uniform, right=True)])


def _band(rows: int, columns: int, width: float) -> NDArray[Any]:
    """The weights of two factors' values. Which cells the line covers is OpenCV's choice, so it draws."""
    import cv2

    if max(rows, columns) > _MOST_VALUES_OF_A_BAND:
        raise InputError(
            f"A band is for factors of up to {_MOST_VALUES_OF_A_BAND:,} values, and one has "
            f"{max(rows, columns):,}. Use sampler.sigma."
        )
    side = min(rows, columns)
    line = cv2.line(
        np.zeros((rows, columns), np.uint8), (0, 0), (columns, rows), (255,), math.ceil(width * side)
    )
    blur = side // 4 | 1
    return cv2.GaussianBlur(line, (blur, blur), 0)
