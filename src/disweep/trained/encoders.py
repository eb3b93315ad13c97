"""`disweep.score_encoder`: a user's own encoder on one of our datasets."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from tqdm import tqdm

from disweep.common.errors import InputError, unknown
from disweep.config.fields import Count, checked
from disweep.datasets.base import ImageSet
from disweep.datasets.catalog import open_dataset
from disweep.metrics.core.columns import FIT_ROWS, TEST_ROWS, Array, Binning
from disweep.metrics.core.sample import Sample, dataset_factors
from disweep.metrics.user import inputs
from disweep.metrics.user.api import check_row_counts
from disweep.metrics.user.evaluate import (
    Metrics,
    ScoreRequest,
    Settings,
    choose_metrics,
    grade,
    require_factors,
)
from disweep.metrics.user.inputs import MIN_ROWS, check_shape
from disweep.metrics.user.scorecard import Scorecard, warn
from disweep.tables.arrays import as_array
from disweep.trained import pool
from disweep.trained.run import TrainedRun

Encoder = Callable[[Any], Any]
_CURE = "Give its method that encodes, or call model.eval() and give `lambda images: model(images){}`."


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
    pca: int | None = None,
) -> Scorecard:
    """Encode a dataset's images, and score the codes on the rows that a run with this seed would use.

    Args:
        encoder: A torch module or any callable, from float32 images in [0, 1] of shape (batch, channels,
            height, width) to codes of shape (batch, latents). Of a tuple, such as (mean, logvar), the
            first item is scored, and of a torch distribution its mean. Codes of shape (batch, units,
            width) are scored by each unit's first principal component. A run from `disweep.load_run`
            is given images of its own shape.
        dataset: A name, such as "cars3d", or an opened dataset.
        data_dir: Where the dataset's files are, if not in the default folder.
        dataset_settings: The keys of the dataset's config, such as {"path": "mine.npz"}.
        images: Whether the encoder takes "torch" tensors or "numpy" arrays.
        device: Where tensors are put; by default with a module's parameters, or on the CPU.
        batch_size: Images per call.
        metrics: Names of sets, metrics or score keys, and your own functions of (codes, factors).
        settings: Changes to metrics' settings, such as {"mig": {"bins": 10}}.
        seed: For the choice of rows, and for every metric that draws at random.
        fit_rows: How many rows fit the metrics' classifiers.
        test_rows: How many rows test them.
        disjoint: Keep test images out of the fitting rows. The study draws both with replacement.
        standardise: Give every latent mean 0 and standard deviation 1 first.
        binning: Cut latents and continuous factors into bins of equal "width", or by "quantile".
        baselines: Also score shuffled and perfect codes on the same factors.
        interval: Also give 95% intervals.
        pca: Score this many principal components of the codes.
    """
    request = ScoreRequest(
        choose_metrics(metrics, settings, binning), seed, standardise, binning, baselines, interval, pca
    )
    check_row_counts(fit_rows, test_rows)
    batch_size = checked(Count, "batch_size", batch_size)
    if not callable(encoder):
        raise InputError(f"The encoder must be a function or a module, not a {type(encoder).__name__}.")
    if images not in ("torch", "numpy"):
        raise unknown("kind of images", str(images), ("torch", "numpy"))
    module = _module_of(encoder)
    run = module if isinstance(module, TrainedRun) else None
    size = run.dataset_size if run else {}
    if isinstance(dataset, str):
        opened = open_dataset(dataset, data_dir, **{**size, **(dataset_settings or {})})
    elif dataset_settings or data_dir:
        raise InputError(
            "The dataset is already open, so dataset_settings and data_dir cannot apply. Drop them."
        )
    else:
        opened = dataset
    if opened.factors is None:
        require_factors(request, "The dataset has no factors.")

    rows = pool.uniform_rows(opened, seed=seed, fit_rows=fit_rows, test_rows=test_rows, disjoint=disjoint)
    target = _device_of(encoder) if device is None else torch.device(device)
    notes: set[str] = set()

    def encode(rendered: Iterable[torch.Tensor]) -> pool.CodesAndLogvar:
        codes = []
        for batch in tqdm(_in_batches(rendered, batch_size), desc="encoding", leave=False, disable=None):
            # Our images have their channels last in memory, on which many encoders' `.view` would fail.
            given = (run.fitted(batch).cpu() if run else batch).clone(memory_format=torch.contiguous_format)
            output = encoder(given.numpy() if images == "numpy" else given.to(target))
            codes.append(as_array(output) if encoder is run else _codes_of(output, given, notes))
            _check_size(max(len(rows.images), MIN_ROWS), codes[-1].shape[1:], request.most_latents)
        return np.concatenate(codes), None

    chosen = {name: entry.metric for name, entry in request.metrics.items()}
    with _evaluating(encoder), run.measuring() if run else nullcontext():
        encoded = pool.encode_pool(encode, opened, rows, seed=seed, metrics=chosen)
    table = inputs.as_table(encoded.codes, "codes").frame
    factors = dataset_factors(encoded.factors, opened.factor_names, opened.categorical)
    sample = Sample(
        inputs.to_codes(table), factors, rows.fit, rows.test, seed, binning=binning, extras=encoded.extras
    )
    return grade(sample, list(table.columns), request, warn, [*opened.notes, *sorted(notes), *encoded.notes])


def _in_batches(rendered: Iterable[torch.Tensor], size: int) -> Iterator[torch.Tensor]:
    """Rendering has a batch size of its own, on which the images' colours depend."""
    waiting = torch.empty(0)
    for batch in rendered:
        waiting = torch.cat([waiting, batch])
        while len(waiting) >= size:
            yield waiting[:size]
            waiting = waiting[size:]
    if len(waiting):
        yield waiting


def _check_size(rows: int, code: tuple[int, ...], most_latents: int) -> None:
    """Every number of a unit's vector is held in memory, but only the units become latents."""
    check_shape("codes", (rows * math.prod(code[1:]), code[0]), most_latents)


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


def _codes_of(output: Any, images: torch.Tensor, notes: set[str]) -> Array:
    batch = len(images)
    if isinstance(output, Mapping) or is_dataclass(output):
        names = ", ".join(
            map(str, output if isinstance(output, Mapping) else (f.name for f in fields(output)))
        )
        raise InputError(
            f"The encoder gave a {type(output).__name__} with {names}, and any could be the codes. "
            + _CURE.format("['mean']" if isinstance(output, Mapping) else ".mean")
        )
    # A list may also be a row of codes for each image.
    several = isinstance(output, tuple) or (
        isinstance(output, list) and (len(output) != batch or _array_of(output[0]).ndim > 1)
    )
    first, *others = output if several and output else [output]
    codes = _array_of(first)
    if codes.shape[:1] != (batch,) or codes.dtype.kind not in "biuf":
        raise InputError(
            f"For {batch} images the encoder gave a {type(first).__name__} of shape {codes.shape}. "
            "It must return numbers, a row per image."
        )
    shapes = [tuple(getattr(other, "shape", ())) for other in others]
    # A vector may have as many latents as values.
    is_posterior = images.ndim == 2 and shapes == [codes.shape]
    # Flat pixels alone are a baseline that people score on purpose.
    if codes.size == images.numel() and (others or codes.ndim > 2) and not is_posterior:
        raise InputError(
            f"The encoder gave {'first ' * bool(others)}an array of shape {codes.shape}, the size of the "
            "images, so it is a reconstruction and not codes. "
            + (
                _CURE.format("[1]")
                if others
                else "Give the model's encoder, or flatten the pixels to score them."
            )
        )
    if len(others) > 1 or any(0 < math.prod(shape[1:]) < codes[0].size for shape in shapes if shape[1:]):
        notes.add(
            f"The encoder gave {len(others) + 1} items, and the first is scored. "
            "If it is not the mean, return the mean alone."
        )
    sides = [side for side in codes.shape[1:] if side != 1]
    if len(sides) > 2:
        notes.add(f"Each code has shape {codes.shape[1:]}. It is flattened, so every number is a latent.")
    # A copy, in case the encoder writes each batch into the same buffer.
    return codes.reshape(batch, *(sides if len(sides) == 2 else [-1])).copy()


def _array_of(output: Any) -> Array:
    return as_array(output.mean if isinstance(output, torch.distributions.Distribution) else output)
