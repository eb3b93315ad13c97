"""`disweep.score_encoder`: a user's own encoder on one of our datasets."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from tqdm import tqdm

from disweep.arrays import as_array
from disweep.checks import whole
from disweep.datasets.base import ImageSet
from disweep.datasets.catalog import open_dataset
from disweep.errors import InputError, unknown
from disweep.metrics.core.columns import FIT_ROWS, TEST_ROWS, Array, Binning, Indices
from disweep.metrics.core.sample import Sample, choose_rows, dataset_factors
from disweep.metrics.user import inputs
from disweep.metrics.user.api import check_row_counts, warn
from disweep.metrics.user.grading import Metrics, Request, Settings, choose_metrics, grade, require_factors
from disweep.metrics.user.inputs import MAX_LATENTS, check_shape
from disweep.metrics.user.scorecard import Scorecard
from disweep.seeding import stream_seed

Encoder = Callable[[Any], Any]


def score_encoder(
    encoder: Encoder,
    dataset: str | ImageSet,
    *,
    data_dir: str | Path | None = None,
    dataset_settings: Mapping[str, Any] | None = None,
    images: Literal["torch", "numpy"] = "torch",
    device: str | torch.device | None = None,
    batch_size: int = 256,
    metrics: Metrics = "all",
    settings: Settings | None = None,
    seed: int = 0,
    fit_rows: int = FIT_ROWS,
    test_rows: int = TEST_ROWS,
    disjoint: bool = False,
    standardise: bool = False,
    binning: Binning = "width",
    baselines: bool = False,
    interval: bool = False,
) -> Scorecard:
    """Encode a dataset's images, and score the codes on the rows that a run with this seed would use.

    Args:
        encoder: A torch module or any callable, from float32 images in [0, 1] of shape (batch, channels,
            height, width) to codes of shape (batch, latents). Of a tuple, such as (mean, logvar), the
            first item is scored, and of a torch distribution its mean.
        dataset: A name, such as "cars3d", or an opened dataset.
        data_dir: Where the dataset's files are, if not in the default folder.
        dataset_settings: The keys of the dataset's config, such as {"path": "mine.npz"}.
        images: Whether the encoder takes "torch" tensors or "numpy" arrays.
        device: Where tensors are put; by default with a module's parameters, or on the CPU.
        batch_size: Images per call.
        disjoint: Keep test images out of the fitting rows. The study draws both with replacement.

    The other arguments are those of `disweep.score`.
    """
    request = Request(
        choose_metrics(metrics, settings, binning), seed, standardise, binning, baselines, interval
    )
    check_row_counts(fit_rows, test_rows)
    batch_size = whole("batch_size", batch_size)
    if not callable(encoder):
        raise InputError(f"The encoder must be a function or a module, not a {type(encoder).__name__}.")
    if images not in ("torch", "numpy"):
        raise unknown("kind of images", str(images), ("torch", "numpy"))
    opened = (
        open_dataset(dataset, data_dir, **(dataset_settings or {})) if isinstance(dataset, str) else dataset
    )
    if opened.factors is None:
        require_factors(request, "The dataset has no factors.")

    rows = choose_rows(len(opened), seed=seed, fit_rows=fit_rows, test_rows=test_rows, disjoint=disjoint)
    target = _device_of(encoder) if device is None else torch.device(device)
    codes = []
    with _evaluating(encoder):
        for batch in _batches(opened, rows.images, batch_size, seed):
            output = encoder(batch.numpy() if images == "numpy" else batch.to(target))
            codes.append(_codes_of(output, len(batch), len(rows.images)))
    table = inputs.as_frame(np.concatenate(codes), "codes", MAX_LATENTS)
    values = None if opened.factors is None else opened.factors[rows.images]
    factors = dataset_factors(values, opened.factor_names, opened.categorical)
    sample = Sample(inputs.to_codes(table), factors, rows.fit, rows.test, seed, binning=binning)
    return grade(sample, list(table.columns), request, warn)


def _batches(dataset: ImageSet, rows: Indices, size: int, seed: int) -> Iterator[torch.Tensor]:
    render = dataset.renderer(torch.device("cpu"))
    generator = torch.Generator().manual_seed(stream_seed(seed, "scoring", "images"))
    for start in tqdm(range(0, len(rows), size), desc="encoding", unit="batch", leave=False, disable=None):
        images = render(torch.from_numpy(np.array(dataset.stored[rows[start : start + size]])), generator)
        # Our images have their channels last in memory, on which many encoders' `.view` would fail.
        yield images.clone(memory_format=torch.contiguous_format)


def _module_of(encoder: Encoder) -> torch.nn.Module | None:
    """The encoder itself, or the module that it is a method of, as in `model.encode`."""
    owner = getattr(encoder, "__self__", encoder)
    return owner if isinstance(owner, torch.nn.Module) else None


def _device_of(encoder: Encoder) -> torch.device:
    module = _module_of(encoder)
    parameter = None if module is None else next(module.parameters(), None)
    return torch.device("cpu") if parameter is None else parameter.device


@contextmanager
def _evaluating(encoder: Encoder) -> Iterator[None]:
    """No dropout, batch statistics or gradients; afterwards each submodule is in the mode that it had."""
    module = _module_of(encoder)
    modes = {} if module is None else {part: part.training for part in module.modules()}
    try:
        if module is not None:
            module.eval()
        with torch.no_grad():
            yield
    finally:
        for part, training in modes.items():
            part.training = training


def _codes_of(output: Any, batch: int, rows: int) -> Array:
    several = isinstance(output, tuple) or (isinstance(output, list) and len(output) != batch)
    output = output[0] if several and output else output
    codes = as_array(output.mean if isinstance(output, torch.distributions.Distribution) else output)
    if codes.shape[:1] != (batch,) or codes.dtype.kind not in "biuf":
        raise InputError(
            f"For {batch} images the encoder gave a {type(output).__name__} of shape {codes.shape}. "
            "It must return numbers, a row per image."
        )
    # A copy, in case the encoder writes each batch into the same buffer.
    codes = codes.reshape(batch, -1).copy()
    check_shape("codes", (rows, codes.shape[1]), MAX_LATENTS)
    return codes
