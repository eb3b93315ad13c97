"""Running metrics on a sample, whether it comes from a run or from a user's table."""

import math
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from disweep.common.errors import InputError, unknown
from disweep.common.seeding import stream_seed
from disweep.metrics.core.columns import Array, Floats, Indices
from disweep.metrics.core.definition import Extra, Metric, MetricResult, Spec, claim, resolve
from disweep.metrics.core.diagnostics import check_finite, factor_warnings, latent_warnings
from disweep.metrics.core.keys import renaming_warnings
from disweep.metrics.core.sample import FactorColumns, Rows, Sample, dataset_factors

REPRESENTATIONS = ("mean", "sampled")


def one_thread() -> Any:
    """Return a context in which NumPy's libraries use one thread.

    Sums are then taken in one order, so a score is the same on any number of cores.
    """
    return threadpool_limits(1)


def evaluate(name: str, metric: Metric, sample: Sample) -> MetricResult:
    """Run `metric` on `sample`. Its random stream depends on the sample's seed and `name` alone."""
    needs_factors = metric.traits.factors != "unused"
    if needs_factors and not sample.varying:
        cause = "there are none" if sample.factors is None else "none varies"
        return _undefined(name, metric.keys(), f"It needs factors, and {cause}.")
    context, notes = _context(name, sample), []
    if metric.traits.choose:
        context["extra"] = extra = _extra(name, metric, sample)
        if isinstance(extra, str):
            return _undefined(name, metric.keys(), extra)
        notes = [extra.note] if extra.note else []

    # A metric that draws its own noise draws its own rows too, from the whole pool.
    whole_pool = "noise" in metric.context
    codes = sample.pool if whole_pool else sample.codes
    factors = None
    if needs_factors:
        factors = sample.factor_values(binned=metric.traits.factors == "classes")
        factors = factors if whole_pool else factors[sample.rows]
    returned = metric.function(
        # A user's function may write to its arguments; later metrics must not see that.
        codes.copy(order="K"),
        factors,
        **{key: context.get(key) for key in metric.context},
        **metric.settings,
    )
    result = _as_result(name, returned)
    result.warnings += notes
    return replace(result, matrices={key: widened(value, sample) for key, value in result.matrices.items()})


def _undefined(name: str, keys: list[str], reason: str) -> MetricResult:
    return MetricResult.undefined(keys or [name], reason)


def encode_extras(
    metrics: Mapping[str, Spec | Metric],
    factors: FactorColumns | None,
    seed: int,
    encode: Callable[[str, Indices], tuple[Array, Array | None]],
) -> dict[str, Extra | str]:
    """Encode the images that some metrics choose for themselves. A metric that can have none gets the reason.

    Args:
        metrics: By name.
        factors: The whole dataset's.
        seed: The run's.
        encode: Takes a metric's name and sorted rows of the dataset, and gives their codes and their
            log-variances or None. A row that repeats must be rendered anew.
    """
    extras: dict[str, Extra | str] = {}
    for name, spec in metrics.items():
        metric = spec if isinstance(spec, Metric) else resolve(spec)
        if metric.traits.choose is None or factors is None:
            continue
        try:
            stream = stream_seed(seed, "extra", name)
            extra = metric.traits.choose(factors.values, factors.names, stream, metric.in_effect)
        except InputError as error:
            extras[name] = str(error)
            continue
        if extra.rendered_anew:
            order = np.argsort(extra.rows, kind="stable")
            rows, places = extra.rows[order], np.argsort(order)
        else:
            rows, places = np.unique(extra.rows, return_inverse=True)
        codes, logvar = encode(name, rows)
        check_finite(codes, "codes")
        noise = None if logvar is None else np.exp(logvar / 2)[places]
        extras[name] = replace(extra, codes=codes[places], noise=noise)
    return extras


def _extra(name: str, metric: Metric, sample: Sample) -> Extra | str:
    """A metric's own images, in the sample's representation."""
    extra = sample.extras.get(name)
    if extra is None:
        encoded = encode_extras(
            {name: metric}, sample.factors, sample.seed, lambda _, at: (sample.pool[at], None)
        )
        extra = encoded[name]
        if sample.noise is not None and isinstance(extra, Extra):
            extra = replace(extra, noise=sample.noise[extra.rows])
    if isinstance(extra, str) or sample.noise is None or extra.noise is None:
        return extra
    random = np.random.default_rng(stream_seed(sample.seed, "extra", name, "posterior"))
    return replace(extra, codes=extra.codes + extra.noise * random.standard_normal(extra.codes.shape))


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
        "torch_device": sample.device,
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
    """Give `matrix` a column of zeros for each factor of `sample` that was left out."""
    if sample.factors is None or np.shape(matrix)[1:] != (len(sample.varying),):
        return matrix
    wide = np.zeros((len(matrix), len(sample.factors.names)))
    wide[:, sample.varying] = matrix
    return wide


def score_posterior(
    mean: Array,
    logvar: Array | None,
    factors: Array | None,
    rows: Rows,
    *,
    factor_names: Sequence[str],
    categorical: Sequence[bool],
    seed: int,
    metrics: Mapping[str, Spec],
    representations: Sequence[str],
    extras: Mapping[str, Extra | str] | None = None,
    taken: Mapping[str, str] | None = None,
    device: str = "cpu",
) -> Iterator[tuple[str, str, MetricResult]]:
    """Score a run's codes, and yield (metric, representation, result) as each finishes.

    Args:
        mean: The codes of `rows.images`.
        logvar: Their posterior's log-variances, or None if the codes are no posterior's means.
        factors: The factors of the same images.
        rows: Which of them fit and test.
        factor_names: A name for each factor.
        categorical: For each factor, whether its values have no order.
        seed: The run's.
        metrics: Specs by name.
        representations: "mean", "sampled" or both.
        extras: What `encode_extras` gave.
        taken: The metric of each score that the run holds already, which no other may give.
        device: Where a metric that trains a network does so.
    """
    resolved = {name: resolve(spec) for name, spec in metrics.items()}
    check_finite(mean, "posterior means")
    described = dataset_factors(factors, factor_names, categorical)
    means = Sample(mean, described, rows.fit, rows.test, seed, extras=extras or {}, device=device)
    samples = {}
    for representation in representations:
        if representation not in REPRESENTATIONS:
            raise unknown("representation", representation, REPRESENTATIONS)
        if representation == "mean":
            samples[representation] = means
        elif logvar is not None:
            noise = np.exp(np.asarray(logvar, dtype=np.float64) / 2)
            check_finite(noise, "posterior standard deviations")
            samples[representation] = replace(means, noise=noise)
    about_factors = factor_warnings(means)
    warnings = {name: latent_warnings(sample) + about_factors for name, sample in samples.items()}
    owners = dict(taken or {})
    for name, metric in resolved.items():
        keys = metric.keys()
        for representation in sorted(representations, key=REPRESENTATIONS.index):
            if representation in samples:
                with one_thread():
                    result = evaluate(name, metric, samples[representation])
                result.warnings = warnings[representation] + result.warnings
            else:
                result = _undefined(
                    name, keys, "The model has no posterior, or it scores other codes than its means."
                )
            keys = list(result.values)
            claim(owners, name, keys)
            if representation == min(representations, key=REPRESENTATIONS.index):
                result.warnings += renaming_warnings(name, keys)
            yield name, representation, result
