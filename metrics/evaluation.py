"""Running a metric on a sample of codes, whether they come from a run or from a user's table."""

import math
import numbers
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from threadpoolctl import threadpool_limits

from disweep.errors import InputError
from disweep.metrics.columns import varies
from disweep.metrics.discrete import Binning
from disweep.metrics.factors import Factors
from disweep.metrics.result import Array, Floats, Indices, MetricResult
from disweep.metrics.spec import Metric
from disweep.seeding import stream_seed


@dataclass(frozen=True)
class Sample:
    """A pool of codes with their factors, and the rows of it that fit and test."""

    pool: Array
    factors: Factors | None
    fit: Indices
    test: Indices
    seed: int
    noise: Array | None = None
    """Posterior standard deviations, for the sampled representation; `pool` then holds the means."""
    binning: Binning = "width"
    """How continuous factors are cut into classes."""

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


def one_thread() -> AbstractContextManager[Any]:
    """With one thread, sums are taken in one order, and so a score is the same on any number of cores."""
    return cast(AbstractContextManager[Any], threadpool_limits(1))


def evaluate(name: str, metric: Metric, sample: Sample) -> MetricResult:
    """One metric's result. Its random stream depends on the seed and `name` alone."""
    needs_factors = metric.traits.factors != "unused"
    if needs_factors and not sample.varying:
        reason = "It needs factors, and " + ("there are none." if sample.factors is None else "none varies.")
        keys = metric.keys() or [name]
        return MetricResult(dict.fromkeys(keys), dict.fromkeys(keys, reason))

    # A metric that draws its own noise draws its own rows too, from the whole pool.
    whole_pool = "noise" in metric.context
    codes = sample.pool if whole_pool else sample.codes
    factors = None
    if needs_factors:
        factors = sample.factor_values(binned=metric.traits.factors == "classes")
        factors = factors if whole_pool else factors[sample.rows]
    context = _context(name, sample)
    returned = metric.function(
        # A user's function may write to its arguments; later metrics must not see that.
        codes if metric.traits.built_in else codes.copy(),
        factors,
        **{key: context[key] for key in metric.context},
        **metric.settings,
    )
    result = _as_result(name, returned)
    return replace(result, matrices={key: widened(value, sample) for key, value in result.matrices.items()})


def _context(name: str, sample: Sample) -> dict[str, Any]:
    factors = None if sample.factors is None else sample.factors.columns(sample.varying)
    kinds = factors.kinds if factors else ()
    return {
        "fit_rows": len(sample.fit),
        # 32 bits, because scikit-learn and numpy's older generator accept no more.
        "seed": stream_seed(sample.seed, "metric", name) % 2**32,
        "factor_names": factors.names if factors else (),
        "categorical": tuple(kind == "categorical" for kind in kinds),
        "continuous": tuple(kind == "continuous" for kind in kinds),
        "noise": sample.noise,
    }


def _as_result(name: str, returned: Any) -> MetricResult:
    """Accept a number, a mapping of numbers or a result, and leave only what strict JSON can hold."""
    if isinstance(returned, MetricResult):
        result = returned
    else:
        values = returned if isinstance(returned, Mapping) else {name: returned}
        result = MetricResult({str(key): value for key, value in values.items()})
    for key, value in list(result.values.items()):
        number = _as_number(name, key, value)
        if number is None or not math.isfinite(number):
            result.without(key, result.reasons.get(key, f"The metric returned {number}."))
        else:
            result.values[key] = number
    return result


def _as_number(name: str, key: str, value: Any) -> float | None:
    number = value.item() if getattr(value, "ndim", None) == 0 else value
    if number is None or type(number) is int:
        return number
    if not isinstance(number, numbers.Real):
        raise InputError(
            f"The metric {name} gave a {type(value).__name__} for '{key}'. "
            "It must return a number or a dict of numbers."
        )
    return float(number)


def widened(matrix: Floats, sample: Sample) -> Floats:
    """Give the factors that were left out a column of zeros, so that columns match the factors' names."""
    if sample.factors is None or np.shape(matrix)[1:] != (len(sample.varying),):
        return matrix
    wide = np.zeros((len(matrix), len(sample.factors.names)))
    wide[:, sample.varying] = matrix
    return wide
