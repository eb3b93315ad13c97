"""Choosing rows of a dataset, rendering them and encoding them: the pool of codes that gets scored.

Runs, `encode`, `select`, `show` and `score_encoder` all come here, so the same rows give the same codes.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from disweep import factory
from disweep.common.seeding import stream_seed
from disweep.common.vector_codes import UnitComponents
from disweep.config import Config
from disweep.datasets.base import ImageSet
from disweep.metrics.core.columns import FIT_ROWS, TEST_ROWS
from disweep.metrics.core.definition import Extra
from disweep.metrics.core.sample import Rows, choose_rows, dataset_factors
from disweep.metrics.core.scoring import encode_extras

# A process that only scores a pool need not wait for PyTorch, so the functions import it themselves.
if TYPE_CHECKING:
    from torch import Tensor

    from disweep.models.training.batches import Images
    from disweep.models.vae import VAE

CodesAndLogvar = tuple[NDArray[Any], NDArray[Any] | None]
"""Codes, with their log-variances if they are a posterior's means."""
Encode = Callable[[Iterable["Tensor"]], CodesAndLogvar]
"""Takes batches of rendered rows."""


@dataclass(frozen=True)
class Pool:
    """Encoded rows of a dataset: all that scoring needs, so that another process can do it."""

    codes: NDArray[Any]
    logvar: NDArray[Any] | None
    """None where the codes are no posterior's means."""
    factors: NDArray[Any] | None
    factor_names: tuple[str, ...]
    categorical: tuple[bool, ...]
    rows: Rows
    extras: Mapping[str, Extra | str]
    """The images that some metrics choose for themselves, encoded."""
    notes: tuple[str, ...] = ()
    """What the user must be told of how the pool was made."""
    device: str = "cpu"
    """Where a metric that trains a network of its own does so."""


def uniform_rows(data: ImageSet, *, seed: int, fit_rows: int, test_rows: int, disjoint: bool) -> Rows:
    """Draw the rows to score from a dataset's labelled rows.

    Args:
        data: The dataset.
        seed: The run's seed.
        fit_rows: How many rows fit.
        test_rows: How many rows test.
        disjoint: Keep the test rows out of the fitting rows. The study draws both with replacement.
    """
    labelled = data.labelled_rows
    rows = choose_rows(len(labelled), seed=seed, fit_rows=fit_rows, test_rows=test_rows, disjoint=disjoint)
    return replace(rows, images=labelled[rows.images])


def scored_rows(config: Config, data: ImageSet) -> Rows:
    """Draw the rows of `data` that a run with this `config` is scored on."""
    import torch

    seed, scoring = config.seed, config.scoring
    sizes = {"fit_rows": scoring.fit_rows, "test_rows": scoring.test_rows}
    if scoring.distribution == "uniform":
        return uniform_rows(data, seed=seed, disjoint=scoring.disjoint, **sizes)
    # The whole pool is drawn, repeats and all, since some metrics take their own rows from it.
    count = max(scoring.fit_rows + scoring.test_rows, FIT_ROWS + TEST_ROWS)
    # A sampler of its own, on the CPU, so that the rows are the same on every device.
    sampler = factory.build_sampler(config, data)
    generator = torch.Generator().manual_seed(stream_seed(seed, "scoring", "sampler"))
    steps = torch.arange(math.ceil(count / config.batch_size))
    drawn = torch.cat([sampler.draw(config.batch_size, step, generator).rows for step in steps]).numpy()
    drawn = drawn[np.isin(drawn, data.labelled_rows)]
    within = choose_rows(len(drawn), seed=seed, disjoint=True, **sizes)
    return replace(within, images=np.sort(drawn)[within.images])


def unsplit(rows: NDArray[Any]) -> Rows:
    """Return these `rows` of a dataset as a pool's, with all of them fitting and none testing."""
    return Rows(rows, np.arange(len(rows)), np.arange(0))


def encoder_of(vae: "VAE") -> Encode:
    """Return the function that gives the codes on which `vae` is scored."""
    from disweep.models import evaluation

    def encode(batches: Iterable["Tensor"]) -> CodesAndLogvar:
        codes, logvar = evaluation.encode(vae, batches)
        return codes.numpy(), None if logvar is None else logvar.numpy()

    return encode


def encode_pool(
    encode: Encode,
    data: ImageSet,
    rows: Rows,
    *,
    seed: int,
    metrics: Mapping[str, Any] | None = None,
    images: "Images | None" = None,
    render_seed: int | None = None,
    keep_vectors: bool = False,
) -> Pool:
    """Render and encode rows of a dataset.

    Args:
        encode: Gives the codes of rendered rows.
        data: The dataset.
        rows: Which of its rows to encode, and which of those fit and test.
        seed: The run's seed. It fixes the rows' colours, noise or backgrounds, and the metrics' own rows.
        metrics: The metrics that will score the pool. Some choose further rows, which are encoded too.
        images: The dataset on a device. By default it is rendered on the CPU.
        render_seed: Fixes the rendering in place of `seed`, where several runs must see the same images.
        keep_vectors: Leave codes of shape (rows, units, width) whole. By default each unit is reduced to
            its first principal component.
    """
    from disweep.models import evaluation

    source, labelled, notes = on_cpu(data) if images is None else images, data.labelled_rows, []

    def encode_rows(chosen: NDArray[Any], *stream: str) -> CodesAndLogvar:
        noise = stream_seed(seed, "pool", *stream) if render_seed is None else render_seed
        return encode(evaluation.rendered(source, chosen, noise))

    codes, logvar = encode_rows(rows.images)
    reduce: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray
    if codes.ndim == 3 and not keep_vectors:
        reduce = UnitComponents(codes[rows.fit])
        notes.append(reduce.note)

    def encode_extra(metric: str, positions: NDArray[Any]) -> CodesAndLogvar:
        extra_codes, extra_logvar = encode_rows(labelled[positions], metric)
        return reduce(extra_codes), extra_logvar

    factors, extras = None, {}
    if data.factors is not None:
        factors = np.asarray(data.factors[rows.images])
        if metrics:
            whole = dataset_factors(data.factors[labelled], data.factor_names, data.categorical)
            extras = encode_extras(metrics, whole, seed, encode_extra)
    if metrics and len(labelled) < len(data):
        notes.append(f"Only the {len(labelled):,} of {len(data):,} rows that have every factor are scored.")
    return Pool(reduce(codes), logvar, factors, data.factor_names, data.categorical, rows, extras, (*notes,))


def on_cpu(data: ImageSet) -> "Images":
    """Return `data` ready to be rendered on the CPU."""
    import torch

    from disweep.models.training.batches import Images

    return Images(data.stored, data.renderer(torch.device("cpu")), torch.device("cpu"))


def example_images(images: "Images", count: int) -> "Tensor":
    """Return `count` of the `images`: the same for every run, so that their pictures can be compared."""
    import torch

    from disweep.models import evaluation

    rows = np.random.default_rng(stream_seed(0, "examples")).integers(len(images), size=count)
    return torch.cat(list(evaluation.rendered(images, rows, stream_seed(0, "examples"))))
