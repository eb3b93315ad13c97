"""Binary sprites with dSprites' five factors, drawn in code so that nothing has to be downloaded."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from disweep.common.errors import InputError
from disweep.datasets.converted import Conversion, ConvertedDataset
from disweep.datasets.io.contents import Contents, StoredFactors
from disweep.datasets.io.pixels import Pixels

# Beyond these, neighbouring values of a factor are less than a pixel apart.
_MOST_VALUES = {"shape": 3, "scale": 16, "orientation": 40, "x": 32, "y": 32}
_CANVAS, _STAMP = 64, 32


class Sprites(ConvertedDataset):
    """A square, an ellipse or a heart, on a full grid of scales, orientations and positions.

    Orientation spans a quarter turn, not dSprites' full one, where a square's angle cannot be told
    from its image.

    Args:
        factor_sizes: The numbers of shapes, scales, orientations, columns and rows.
        size: The side of the image that reaches the model.
        variant: "color", "noisy" or "scream".
    """

    licence = "MIT"

    def __init__(
        self, factor_sizes: Sequence[int] = (3, 6, 10, 16, 16), size: int = 64, variant: str | None = None
    ) -> None:
        super().__init__(size, variant)
        limits = list(_MOST_VALUES.values())
        if not (
            isinstance(factor_sizes, Sequence)
            and len(factor_sizes) == len(limits)
            and all(type(n) is int and 1 <= n <= most for n, most in zip(factor_sizes, limits, strict=True))
        ):
            raise InputError(
                f"dataset.factor_sizes must count the values of {', '.join(_MOST_VALUES)}, "
                f"from 1 each up to {limits}, not {factor_sizes}."
            )
        self.factor_sizes = dict(zip(_MOST_VALUES, factor_sizes, strict=True))

    def conversion(self, data_dir: Path) -> Conversion:
        """Describe how the sprites are drawn. They need no file in `data_dir`."""
        return Conversion("sprites", {"factor_sizes": self.factor_sizes}, self._contents)

    def _contents(self) -> Contents:
        factors = StoredFactors.grid(self.factor_sizes, categorical=("shape",))
        return Contents(self._draw(), len(factors.values), (_CANVAS, _CANVAS), 1, factors, binary=True)

    def _draw(self) -> Iterator[Pixels]:
        shapes, scales, orientations, columns, rows = self.factor_sizes.values()
        corners = list(itertools.product(_offsets(columns), _offsets(rows)))
        for shape, scale, angle in itertools.product(
            range(shapes),
            np.linspace(1, 0.5, scales)[::-1],
            np.linspace(0, math.pi / 2, orientations, endpoint=False),
        ):
            stamp = _stamp(shape, scale, angle) * np.uint8(255)
            batch = np.zeros((len(corners), _CANVAS, _CANVAS, 1), np.uint8)
            for image, (left, top) in zip(batch, corners, strict=True):
                image[top : top + _STAMP, left : left + _STAMP, 0] = stamp
            yield batch


def _offsets(count: int) -> range:
    """Evenly spaced whole pixels, so that one stamp serves every position."""
    room = _CANVAS - _STAMP
    step = room // max(count - 1, 1)
    first = (room - step * (count - 1)) // 2
    return range(first, first + step * count, step)


def _stamp(shape: int, scale: float, angle: float) -> NDArray[np.bool_]:
    down, right = np.indices((_STAMP, _STAMP)) - (_STAMP - 1) / 2
    u: NDArray[np.float64] = (right * math.cos(angle) - down * math.sin(angle)) / scale
    v: NDArray[np.float64] = -(right * math.sin(angle) + down * math.cos(angle)) / scale
    if shape == 0:
        return (abs(u) <= 10.9) & (abs(v) <= 10.9)
    if shape == 1:
        return (u / 15.3) ** 2 + (v / 8.3) ** 2 <= 1
    u, v = u / 10.7, v / 10.7 + 0.2
    return (u**2 + v**2 - 1) ** 3 <= u**2 * v**3
