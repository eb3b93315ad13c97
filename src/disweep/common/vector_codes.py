"""Codes with a vector for each unit, shaped (rows, units, width), as diffusion and slot models give them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from disweep.common.errors import InputError

MAX_WIDTH = 4_096


class UnitComponents:
    """Reduces each unit's vector to its first principal component, which then counts as one latent.

    Args:
        fitting: The codes on which the components are found, of shape (rows, units, width). Give the
            fitting rows alone, so that the test rows stay unseen.

    Attributes:
        note: The sentence that tells the user of the reduction.

    >>> codes = np.array([[[3, 4]], [[0, 0]], [[-3, -4]]])
    >>> UnitComponents(codes)(codes).round(6).tolist()
    [[5.0], [0.0], [-5.0]]
    """

    def __init__(self, fitting: NDArray[Any]) -> None:
        _, units, width = fitting.shape
        if width > MAX_WIDTH:
            raise InputError(
                f"The codes have shape (rows, {units}, {width}), and a unit may be {MAX_WIDTH:,} numbers "
                "wide. Reduce them first."
            )
        self._means, self._axes = np.zeros((2, units, width))
        shares = []
        # With one thread, the components are the same on any number of cores.
        with threadpool_limits(1):
            for unit in range(units):
                # What is not finite stays so in the result, where the caller reports it.
                vectors = np.nan_to_num(fitting[:, unit].astype(np.float64), posinf=0, neginf=0)
                # Measured from the first row, a constant unit is exactly 0.
                offsets = vectors - vectors[0]
                self._means[unit] = vectors[0] + offsets.mean(axis=0)
                offsets -= offsets.mean(axis=0)
                offsets /= np.abs(offsets).max() or 1
                variances, axes = np.linalg.eigh(offsets.T @ offsets)
                first = axes[:, -1]
                self._axes[unit] = first * np.sign(first[np.abs(first).argmax()])
                shares.append(variances[-1] / variances.sum() if variances[-1] > 0 else 1.0)
        kept = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (min(shares), max(shares))))
        self.note = (
            f"The codes have shape (rows, {units}, {width}). Each unit is scored by the first principal "
            f"component of its vector, which keeps {kept} of its variance. To score every number as a "
            "latent, flatten the codes."
        )

    def __call__(self, codes: NDArray[Any]) -> NDArray[np.float64]:
        """Return the components of `codes`, of shape (rows, units)."""
        columns = [
            ((codes[:, unit] - mean) * axis).sum(axis=1)
            for unit, (mean, axis) in enumerate(zip(self._means, self._axes, strict=True))
        ]
        return np.column_stack(columns)
