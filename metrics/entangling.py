"""The bijection of Theorem 1 of Locatello et al. 2019, which keeps a prior and mixes every coordinate."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri_exp

from disweep.common.errors import InputError
from disweep.metrics.core.columns import Floats


class Marginal(Protocol):
    """One coordinate's law: a frozen continuous distribution of `scipy.stats`, or anything like one."""

    def logpdf(self, x: Any, /) -> Any: ...
    def logcdf(self, x: Any, /) -> Any: ...
    def logsf(self, x: Any, /) -> Any: ...
    def ppf(self, q: Any, /) -> Any: ...
    def isf(self, q: Any, /) -> Any: ...
    def support(self) -> tuple[Any, Any]: ...


class Entangler:
    """Mixes every coordinate of a prior with independent coordinates, and keeps that prior.

        f = g^-1 h^-1 A h g

    g is each coordinate's CDF and h the normal quantile, so h g turns the prior into N(0, I). The
    reflection A = I - 2vv', with v = (sqrt(alpha), sqrt((1 - alpha) / (d - 1)), ...), keeps N(0, I) and
    has no zero entry. Since A undoes itself, so does f.
    Locatello et al. 2019, https://arxiv.org/abs/1811.12359

    Args:
        marginals: The distribution of each coordinate.
        alpha: Strictly between 0 and 0.5. It sets how the first coordinate mixes with the others.

    Examples:
        >>> from scipy import stats
        >>> f = Entangler([stats.uniform(), stats.norm(scale=3)])
        >>> f(f([[0.2, -1.0]])).round(12).tolist()
        [[0.2, -1.0]]
    """

    def __init__(self, marginals: Sequence[Marginal], alpha: float = 0.25) -> None:
        if len(marginals) < 2:
            raise InputError(f"There is nothing to mix in {len(marginals)} coordinates. Give two or more.")
        if not 0 < alpha < 0.5:
            raise InputError(f"alpha must lie strictly between 0 and 0.5, not {alpha}.")
        for number, marginal in enumerate(marginals):
            if not all(hasattr(marginal, name) for name in ("logpdf", "logcdf", "logsf", "ppf", "isf")):
                raise InputError(
                    f"Marginal {number} is not a continuous distribution like scipy.stats.norm()."
                )
        self.marginals = tuple(marginals)
        others = len(marginals) - 1
        v = np.sqrt([alpha, *[(1 - alpha) / others] * others])
        self.reflection: Floats = np.eye(len(v)) - 2 * np.outer(v, v)

    def __call__(self, points: ArrayLike) -> Floats:
        """Return f of `points`, whose coordinates are along the last axis."""
        return self._from_normal(self._to_normal(self._checked(points)) @ self.reflection)

    def jacobian(self, points: ArrayLike) -> Floats:
        """Return df_i / dz_j at `points`, in the last two axes.

        It is A_ij times the slope of h g at z_j, over its slope at f_i.
        """
        before = self._checked(points)
        normal = self._to_normal(before)
        mixed = normal @ self.reflection
        inward, outward = self._log_slopes(before, normal), self._log_slopes(self._from_normal(mixed), mixed)
        return np.asarray(self.reflection * np.exp(inward[..., None, :] - outward[..., :, None]))

    def _checked(self, points: ArrayLike) -> Floats:
        array = np.asarray(points, dtype=np.float64)
        if array.shape[-1:] != (len(self.marginals),):
            raise InputError(
                f"Points need {len(self.marginals)} coordinates last, but have shape {array.shape}."
            )
        return array

    def _to_normal(self, points: Floats) -> Floats:
        """h g, from the logarithm of the nearer tail: a CDF rounds to 1 only 8 deviations above the mean."""
        normal = np.empty_like(points)
        for at, marginal in enumerate(self.marginals):
            below, above = marginal.logcdf(points[..., at]), marginal.logsf(points[..., at])
            normal[..., at] = np.where(below < above, 1, -1) * ndtri_exp(np.minimum(below, above))
        if not np.isfinite(normal).all():
            place = tuple(np.argwhere(~np.isfinite(normal))[0])
            raise InputError(
                f"Coordinate {place[-1]} is {points[place]}, which is not inside its prior's support."
            )
        return normal

    def _from_normal(self, normal: Floats) -> Floats:
        """g^-1 h^-1, kept strictly inside the support so that f can be applied again."""
        points = np.empty_like(normal)
        tail = ndtr(-np.abs(normal)).clip(min=np.finfo(np.float64).tiny)
        for at, marginal in enumerate(self.marginals):
            low, high = map(float, marginal.support())
            values = np.where(normal[..., at] < 0, marginal.ppf(tail[..., at]), marginal.isf(tail[..., at]))
            points[..., at] = values.clip(math.nextafter(low, high), math.nextafter(high, low))
        return points

    def _log_slopes(self, points: Floats, normal: Floats) -> Floats:
        """log (h g)' = log p(z) - log phi(h g z), but for a constant that cancels."""
        densities = [marginal.logpdf(points[..., at]) for at, marginal in enumerate(self.marginals)]
        return np.asarray(np.stack(densities, axis=-1) + normal**2 / 2)
