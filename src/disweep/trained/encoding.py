"""`disweep encode`: the codes of a dataset or of a user's images, as a file that `disweep score` reads."""

import shlex
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from disweep.common.console import note
from disweep.common.errors import InputError
from disweep.config import Config
from disweep.datasets.base import ImageSet
from disweep.datasets.catalog import open_dataset
from disweep.datasets.folder import Folder
from disweep.trained import pool
from disweep.trained.run import TrainedRun

Arrays = dict[str, Any]
"""The arrays of the file, by name. docs/trained-runs.md lists them."""


def encode_dataset(run: TrainedRun, data: ImageSet, *, whole: bool) -> Arrays:
    """Encode the rows that a run is scored on, with the colours or noise that they had there.

    Args:
        run: The model.
        data: Its dataset, or another that it can take.
        whole: Encode every row instead.
    """
    rows = pool.unsplit(np.arange(len(data))) if whole else pool.scored_rows(Config.read(run.config), data)
    if not np.array_equal(rows.images, np.arange(len(data))):
        share = f"{len(np.unique(rows.images)):,} of {len(data):,} {'images' if data.is_images else 'rows'}"
        note(f"Encoding the {share} that the run is scored on. --all takes all.")
    encode = partial(_encode, run)
    encoded = pool.encode_pool(encode, data, rows, seed=run.config["seed"], keep_vectors=True)
    _note_unordered(list(compress(data.factor_names, data.categorical)))
    return _arrays((encoded.codes, encoded.logvar), rows.images, encoded.factors, data.factor_names)


def encode_images(run: TrainedRun, path: Path, table: Path | None) -> Arrays:
    """Encode with `run` the npz file or the folder of images at `path`, whose factors are in `table`."""
    if not path.exists():
        raise InputError(f"There is no {path}. Give --images a folder of images, or an npz file.")
    if not path.is_dir():
        return encode_dataset(run, open_dataset("npz", path=path, **run.dataset_size), whole=True)
    if not run.takes_images:
        raise InputError(f"The run takes vectors, and {path} is a folder. Give --images an npz file.")
    names, factors, batches = Folder(path, table).as_in_training(run.shape)
    _note_unordered(factors.categorical if factors else ())
    described = (factors.values, factors.names) if factors else (None, ())
    return _arrays(_encode(run, map(torch.from_numpy, batches)), np.array(names), *described)


def _note_unordered(names: Sequence[str]) -> None:
    if names:
        flag = shlex.join(["--categorical", ",".join(names)])
        note(f"The file does not record which factors have no order. Give `disweep score` the flag {flag}.")


def _encode(run: TrainedRun, batches: Iterable[Tensor]) -> pool.CodesAndLogvar:
    shown = tqdm(batches, desc="encoding", unit="batch", leave=False, disable=None)
    with run.measuring():
        return pool.encoder_of(run.vae)(map(run.fitted, shown))


def _arrays(
    encoded: pool.CodesAndLogvar, labels: NDArray[Any], factors: NDArray[Any] | None, names: tuple[str, ...]
) -> Arrays:
    arrays = {"codes": encoded[0], "row_labels": labels, "logvar": encoded[1], "factors": factors}
    arrays["factor_names"] = np.array(names) if names else None
    return {name: array for name, array in arrays.items() if array is not None}
