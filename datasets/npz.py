"""A user's images and factors in one file."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from disweep.common.errors import InputError
from disweep.common.text import listed, some
from disweep.datasets.converted import Conversion, ConvertedDataset
from disweep.datasets.io.contents import Contents, StoredFactors, factors_from_columns, warn
from disweep.datasets.io.files import cache_dir, file_digest
from disweep.datasets.io.pixels import channels_last, measure_range, model_input, to_bytes
from disweep.tables.arrays import FACTOR_KEYS, ArrayFile, StoredArray, as_array, reading

_IMAGE_KEYS = ("imgs", "images")
_MOST_FACTOR_BYTES = 10**9
_LAYOUTS = "(rows, height, width), (rows, height, width, channels) or (rows, channels, height, width)"


class Npz(ConvertedDataset):
    """Images in `imgs` or `images`; optional factors, on a grid or not, under one of `FACTOR_KEYS`."""

    location_keys = ("path",)

    def __init__(self, path: str | Path | None = None, size: int = 64, variant: str | None = None) -> None:
        super().__init__(size, variant)
        if not path:
            raise InputError("dataset=npz needs a file. Add dataset.path=FILE.npz.")
        self.path = Path(str(path)).expanduser().absolute()

    def fingerprint(self, data_dir: Path) -> str:
        with reading(self.path, "an npz file"):
            if self.path.is_dir():
                raise InputError(f"{self.path} is a folder. For a folder of images, use dataset=folder.")
            if not self.path.is_file():
                raise InputError(f"There is no file {self.path}. Check dataset.path.")
            return file_digest(self.path, cache_dir(data_dir))

    def conversion(self, data_dir: Path) -> Conversion:
        factors = cache(self._factors)
        return Conversion(
            "npz", {"content": self.fingerprint(data_dir)}, lambda: self._contents(factors), factors
        )

    def _factors(self) -> StoredFactors | None:
        file = ArrayFile(self.path)
        images, array = file.require(*_IMAGE_KEYS), file.find(*FACTOR_KEYS)
        factors = _read_factors(file, array, images.shape[0]) if array else None
        read = (images.name, *((array.name, "factor_names") if array else ()))
        if unread := [name for name in file.names if name not in read]:
            warn(
                f"Not read from {self.path}: {some(unread, 12)}. Images are looked for in "
                f"{listed(_IMAGE_KEYS, 'or')}, factors in {listed(FACTOR_KEYS[:3], 'or')}, "
                "and their names in factor_names."
            )
        return factors

    def _contents(self, read_factors: Callable[[], StoredFactors | None]) -> Contents:
        images = ArrayFile(self.path).require(*_IMAGE_KEYS)
        layout = channels_last(np.broadcast_to(np.uint8(0), images.shape))
        if not _are_images(layout.shape):
            raise images.refusal(f"not {_LAYOUTS} with 1 to 4 channels")
        count, height, width, channels = layout.shape
        if channels in (2, 4):
            warn(
                f"The last of the {channels} channels in {self.path} is taken as alpha, and the others are "
                "laid over black. If it is data, save three channels."
            )
        factors = read_factors()
        levels = measure_range(images.batches(), f"'{images.name}' in {self.path}")
        batches = (to_bytes(channels_last(batch), levels.white) for batch in images.batches())
        binary = levels.two_valued and channels == 1
        return Contents(batches, count, (height, width), 3 if channels >= 3 else 1, factors, binary)


def as_in_training(images: ArrayLike, shape: Sequence[int]) -> NDArray[np.float32]:
    """Images in any layout that `Npz` takes, as a model that takes `shape` would have been given them."""
    given = as_array(images)
    pixels = channels_last(given)
    # One colour image would pass for many grey ones that are three pixels wide, or for three grey ones.
    lone = given.ndim == 3 and (given.shape[2] <= 4 or len(given) == shape[0] > 1)
    if lone or not _are_images(pixels.shape):
        raise InputError(
            f"The images have shape {given.shape}. Give {_LAYOUTS} with 1 to 4 channels: "
            "images[None] for a single image, or images[..., None] for a few grey ones."
        )
    levels = measure_range([pixels], "The images")
    return model_input(
        to_bytes(pixels, levels.white), shape, binary=levels.two_valued and pixels.shape[3] == 1
    )


def _are_images(shape: tuple[int, ...]) -> bool:
    return len(shape) == 4 and shape[3] <= 4 and 0 not in shape


def _read_factors(file: ArrayFile, array: StoredArray, count: int) -> StoredFactors:
    if array.shape[:1] != (count,) or len(array.shape) > 2 or 0 in array.shape:
        raise array.refusal(f"not a row for each of the {count:,} images and a column per factor")
    if array.size > _MOST_FACTOR_BYTES:
        raise array.refusal("over the limit of 1 GB for factors")
    values = array.read()
    if fields := values.dtype.names:
        return factors_from_columns(fields, [values[field] for field in fields], str(file.path))
    columns = list(values.reshape(count, -1).T)
    names = [f"factor_{number}" for number in range(len(columns))]
    if given := file.find("factor_names"):
        if given.shape != (len(columns),) or given.dtype.kind not in "SU" or given.size > _MOST_FACTOR_BYTES:
            raise given.refusal(f"not a string for each of the {len(columns)} factors")
        names = [
            name.decode(errors="replace") if type(name) is bytes else name for name in given.read().tolist()
        ]
    return factors_from_columns(names, columns, str(file.path))
