"""`disweep encode`: the codes of a dataset or of a user's images, as a file that `disweep score` reads."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from disweep.common.console import say
from disweep.common.errors import InputError
from disweep.common.files import ensure_writable, replacing
from disweep.common.seeding import stream_seed
from disweep.datasets.base import ImageSet
from disweep.datasets.catalog import open_dataset
from disweep.datasets.folder import Folder
from disweep.datasets.npz import as_in_training
from disweep.metrics.core.sample import choose_rows
from disweep.models import evaluation
from disweep.models.cpu.threads import computing_on, usable_cores
from disweep.models.training.batches import Images
from disweep.tables.arrays import ArrayFile
from disweep.trained.run import TrainedRun


class Source(NamedTuple):
    batches: Iterable[Tensor]
    row_labels: NDArray[Any]
    """The images' rows in their dataset, or their files' names."""
    factors: NDArray[Any] | None
    factor_names: tuple[str, ...]


def on_cpu(data: ImageSet) -> Images:
    return Images(data.stored, data.renderer(torch.device("cpu")), torch.device("cpu"))


def of_dataset(run: TrainedRun, data: ImageSet, *, whole: bool) -> Source:
    """By default the images that the run is scored on, with the colours or noise that they had there."""
    seed, scoring = run.config["seed"], run.config["scoring"]
    sizes = {key: scoring[key] for key in ("fit_rows", "test_rows", "disjoint")}
    rows = np.arange(len(data)) if whole else choose_rows(len(data), seed=seed, **sizes).images
    if len(rows) < len(data):
        say(f"Encoding the {len(rows):,} of {len(data):,} images that the run is scored on. --all takes all.")
    batches = evaluation.rendered(on_cpu(data), rows, stream_seed(seed, "pool"))
    return Source(batches, rows, None if data.factors is None else data.factors[rows], data.factor_names)


def of_images(run: TrainedRun, path: Path, table: Path | None) -> Source:
    if path.is_dir():
        names, factors, batches = Folder(path, table).as_in_training(run.shape)
        described = (factors.values, factors.names) if factors else (None, ())
        return Source(map(torch.from_numpy, batches), np.array(names), *described)
    if not path.exists():
        raise InputError(f"There is no {path}. Give --images a folder of images, or an npz file.")
    data = open_dataset("npz", path=path, size=run.shape[1])
    source = of_dataset(run, data, whole=True)
    # This leaves only grey to turn into colour.
    return source._replace(batches=(torch.from_numpy(as_in_training(b, run.shape)) for b in source.batches))


def write_codes(run: TrainedRun, source: Source, path: Path) -> tuple[int, ...]:
    """Returns the shape of the codes."""
    if path.is_file() and path.stat().st_size and "codes" not in ArrayFile(path).names:
        raise InputError(f"{path} holds other arrays than codes, which would be lost. Choose another --out.")
    ensure_writable(path.parent)
    with computing_on(usable_cores()):
        batches = tqdm(source.batches, desc="encoding", unit="batch", leave=False, disable=None)
        codes, logvar = evaluation.encode(run.vae, batches)
    arrays: dict[str, Any] = {"codes": codes.numpy(), "row_labels": source.row_labels}
    if logvar is not None:
        arrays["logvar"] = logvar.numpy()
    if source.factors is not None:
        arrays["factors"] = source.factors
    if source.factor_names:
        arrays["factor_names"] = np.array(source.factor_names)
    with replacing(path) as temporary:
        np.savez(temporary, **arrays)
    return tuple(codes.shape)
