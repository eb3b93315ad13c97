"""A user's images or vectors, and their factors, in one file."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from disweep.common.errors import InputError
from disweep.common.text import listed, some
from disweep.datasets.converted import Conversion, ConvertedDataset
from disweep.datasets.io.contents import Contents, StoredFactors
from disweep.datasets.io.files import cache_dir, file_digest
from disweep.datasets.io.pixels import channels_last, measure_range, model_input, to_bytes
from disweep.tables.arrays import (
    FACTOR_KEYS,
    IMAGE_KEYS,
    ArrayFile,
    StoredArray,
    UnreadableArrayError,
    as_array,
    reading,
)

_MOST_FACTOR_BYTES = 10**9
_DEFAULT_SIZE = 64
_LAYOUTS = "(rows, height, width), (rows, height, width, channels) or (rows, channels, height, width)"


class Npz(ConvertedDataset):
    """Images or a table of vectors in an npz or HDF5 file, with factors for all rows, some or none.

    Args:
        path: The file.
        size: The side of the image that reaches the model.
        variant: "color", "noisy" or "scream", for binary images.
        images_key: The array of images or vectors, if it is not `imgs` or `images`.
        factors_key: The array of factors, if it has none of the usual names.
    """

    location_keys = ("path", "images_key", "factors_key")

    def __init__(
        self,
        path: str | Path | None = None,
        size: int = _DEFAULT_SIZE,
        variant: str | None = None,
        images_key: str | None = None,
        factors_key: str | None = None,
    ) -> None:
        super().__init__(size, variant)
        if not path:
            raise InputError("dataset=npz needs a file. Add dataset.path=FILE.npz.")
        self.path = Path(str(path)).expanduser().absolute()
        self.images_key, self.factors_key = (
            None if key is None else str(key).removeprefix("/") for key in (images_key, factors_key)
        )

    def fingerprint(self, data_dir: Path) -> str:
        """Return the file's digest, which is remembered in `data_dir`'s cache, and the keys that are set."""
        with reading(self.path, "an npz file"):
            if self.path.is_dir():
                raise InputError(f"{self.path} is a folder. For a folder of images, use dataset=folder.")
            if not self.path.is_file():
                raise InputError(f"There is no file {self.path}. Check dataset.path.")
            digest = file_digest(self.path, cache_dir(data_dir))
        keys = {"images": self.images_key, "factors": self.factors_key}
        return " ".join([digest, *(f"{what}={key}" for what, key in keys.items() if key is not None)])

    def declared_shape(self) -> tuple[int, ...] | None:
        """Return the (features,) of a table of vectors, from the array's header."""
        shape = self._images(ArrayFile(self.path)).shape
        return shape[1:] if len(shape) == 2 else None

    def conversion(self, data_dir: Path) -> Conversion:
        """Find the arrays, without reading them yet. `data_dir` holds the cache."""
        recipe, file = {"content": self.fingerprint(data_dir)}, ArrayFile(self.path)
        images = self._images(file)
        factors = cache(lambda: self._factors(file, images))
        if len(images.shape) != 2:
            return Conversion("npz", recipe, lambda: _pictures(images, factors()[0]), factors)
        if self.variant:
            raise InputError(f"{self.path} holds vectors, and dataset.variant is for images. Leave it out.")
        if 0 in images.shape or images.dtype.kind not in "buif":
            raise images.refusal("not a table of numbers")
        return Conversion("npz", recipe, lambda: _vectors(images, factors()[0]), factors, is_vectors=True)

    def _images(self, file: ArrayFile) -> StoredArray:
        keys = IMAGE_KEYS if self.images_key is None else [self.images_key]
        return file.require(*keys, cure="Save the array as 'images', or give a run dataset.images_key.")

    def _factors(self, file: ArrayFile, images: StoredArray) -> tuple[StoredFactors | None, list[str]]:
        notes: list[str] = []
        if self.factors_key is not None:
            array: StoredArray | None = file.require(self.factors_key, cure="Check dataset.factors_key.")
        elif (array := file.find(*FACTOR_KEYS)) is None:
            # Shapes3D's name. It may also mean other things, so an array that does not fit is no fault.
            with suppress(UnreadableArrayError):
                array = file.find("labels")
            if array := array if array and _fits(array, images) else None:
                notes.append(f"The factors are 'labels' of {self.path}.")
        if array and array.name == images.name:
            raise InputError(
                f"The images and the factors are both '{array.name}'. Check dataset.factors_key."
            )
        # Beside the usual array of factors, the names are those of that array.
        has_names = array and (array.name in FACTOR_KEYS or not set(FACTOR_KEYS) & set(file.names))
        names = file.find("factor_names") if has_names else None
        factors = _read_factors(array, names, images, notes) if array else None
        if factors:
            _check_same_order(file, len(factors.values))
        read = [each.name for each in (images, array, names) if each]
        if unread := [name for name in file.names if name not in read]:
            notes.append(
                f"Not read from {self.path}: {some(unread, 12)}. Factors are looked for in "
                f"{listed(FACTOR_KEYS[:3], 'or')}; dataset.images_key and dataset.factors_key name others."
            )
        if len(images.shape) == 2 and self.size != _DEFAULT_SIZE:
            notes.append(f"dataset.size is ignored, because {self.path} holds vectors.")
        return factors, notes


def _pictures(images: StoredArray, factors: StoredFactors | None) -> Contents:
    layout = channels_last(np.broadcast_to(np.uint8(0), images.shape))
    if not _are_images(layout.shape):
        raise images.refusal(f"not (rows, features), nor {_LAYOUTS} with 1 to 4 channels")
    count, height, width, channels = layout.shape
    notes = [] if height == width else [f"The images of {height} x {width} pixels are stretched to a square."]
    if channels in (2, 4):
        notes.append(
            f"The last of the images' {channels} channels is taken as alpha, and the others are laid over "
            "black. If it is data, save three channels."
        )
    levels = measure_range(images.batches(), f"'{images.name}' in {images.path}")
    batches = (to_bytes(channels_last(batch), levels.white) for batch in images.batches())
    binary = levels.two_valued and channels == 1
    return Contents(batches, count, (height, width), 3 if channels >= 3 else 1, factors, binary, notes)


def _vectors(vectors: StoredArray, factors: StoredFactors | None) -> Contents:
    notes: list[str] = []

    def batches() -> Iterator[NDArray[np.float32]]:
        start, where = 0, f"'{vectors.name}' in {vectors.path}"
        low, high, error = np.inf, -np.inf, 0.0
        for batch in vectors.batches():
            yield (single := _in_single_precision(batch, where, start))
            exact, start = batch.astype(np.float64), start + len(batch)
            low, high = np.minimum(low, exact.min(axis=0)), np.maximum(high, exact.max(axis=0))
            error = np.maximum(error, np.abs(single - exact).max(axis=0))
        if len(blurred := np.flatnonzero((high > low) & (error > 1e-3 * (high - low)))):
            notes.append(
                f"Networks compute in float32, which rounds away part of the variation of {len(blurred):,} "
                f"of the features, first number {blurred[0]}. Subtract each feature's mean."
            )

    return Contents(batches(), vectors.shape[0], None, vectors.shape[1], factors, notes=notes)


def _in_single_precision(vectors: NDArray[Any], where: str, start: int = 0) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        single = vectors.astype(np.float32)
    if not np.isfinite(single).all():
        row, feature = np.argwhere(~np.isfinite(single))[0]
        raise InputError(
            f"{where}: row {start + row:,} has {vectors[row, feature]:g} as feature {feature:,}. "
            "Fill in missing values, and keep all within the range of float32."
        )
    return single


def as_in_training(images: ArrayLike, shape: Sequence[int]) -> NDArray[np.float32]:
    """Prepare `images` or vectors, in any layout that `Npz` takes, for a model that takes `shape`."""
    given = as_array(images)
    if len(shape) == 1:
        if given.shape[1:] != tuple(shape) or not len(given) or given.dtype.kind not in "buif":
            raise InputError(
                f"The model takes numbers of shape (rows, {shape[0]}), not {given.dtype} {given.shape}."
            )
        return _in_single_precision(given, "The vectors")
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


def _fits(factors: StoredArray, images: StoredArray) -> bool:
    return factors.shape[:1] == images.shape[:1] and 0 < len(factors.shape) <= 2 and 0 not in factors.shape


def _check_same_order(file: ArrayFile, rows: int) -> None:
    """Factors belong to the images by position, so labels that say otherwise are refused."""
    from disweep.tables.row_ids import ID_NAME

    labels = {}
    for name in filter(ID_NAME.fullmatch, file.names):
        with suppress(UnreadableArrayError):
            if (array := file.require(name)).shape == (rows,) and name != "factor_names":
                labels[name] = array.read().tolist()
    for first, second in permutations(labels, 2):
        if (
            first.startswith("factor")
            and labels[first] != labels[second]
            and {*labels[first]} == {*labels[second]}
        ):
            raise InputError(
                f"{file.path} has the same labels in two orders, in {first} and {second}. Save the factors "
                "in the order of the images."
            )


def _read_factors(
    array: StoredArray, names: StoredArray | None, images: StoredArray, notes: list[str]
) -> StoredFactors:
    # Only a dataset with factors should wait for pandas.
    from disweep.datasets.io.labels import users_factors
    from disweep.tables.row_ids import Table, as_word

    if not _fits(array, images):
        rows = f"{images.shape[0]:,}" if images.shape else "no"
        raise array.refusal(
            f"not a row for each of the {rows} images and a column per factor; a row without labels holds NaN"
        )
    if array.size > _MOST_FACTOR_BYTES:
        raise array.refusal("over the limit of 1 GB for factors")
    if array.dtype.kind not in "biufSU" and not (array.dtype.names and len(array.shape) == 1):
        raise array.refusal("not numbers or words")
    table = Table.of_array(array.read())
    frame = table.frame if table.named else table.frame.add_prefix("factor_")
    if names and not table.named:
        if names.shape != frame.shape[1:] or names.dtype.kind not in "SU" or names.size > _MOST_FACTOR_BYTES:
            raise names.refusal(f"not a string for each of the {frame.shape[1]} factors")
        frame = frame.set_axis([as_word(name) for name in names.read().tolist()], axis=1)
    return users_factors(frame, str(array.path), notes)
