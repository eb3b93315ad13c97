"""Keeping a share of the images out of training."""

import numpy as np
from numpy.typing import NDArray

from disweep.errors import InputError
from disweep.seeding import stream_seed


def split_rows(images: int, holdout: float) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows that train and those that are held out. All seeds share one split."""
    held = round(images * holdout)
    if holdout and not 0 < held < images:
        raise InputError(f"holdout={holdout} of {images} images leaves none to train on, or none to test on.")
    order = (
        np.random.default_rng(stream_seed(0, "holdout")).permutation(images) if held else np.arange(images)
    )
    return np.sort(order[held:]), np.sort(order[:held])
