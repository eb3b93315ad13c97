"""Bringing image files and arrays of any layout, range and size to 8-bit squares."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from disweep.common.errors import InputError
from disweep.common.text import counted
from disweep.tables.arrays import BadFileError, reading, refuse_placeholder

Pixels = NDArray[np.uint8]
"""Images as (rows, height, width, 1 or 3 channels), from 0 to 255."""

_MOST_CHANNELS = 4
# A float32 pipeline can leave a white pixel this far above 1.
_ROUNDING = 1e-5
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pbm", ".pgm", ".ppm")
# Pillow goes by content, not by name, and would hand PostScript to an outside interpreter.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")


@dataclass(frozen=True)
class PixelRange:
    """What a dataset's pixel values stand for."""

    white: int
    """The value that stands for full brightness: 1 or 255."""
    two_valued: bool


def channels_last(images: NDArray[Any]) -> NDArray[Any]:
    """View `images` of shape (rows, H, W), (rows, H, W, C) or (rows, C, H, W) as (rows, H, W, C)."""
    if images.ndim == 3:
        return images[..., None]
    if images.ndim == 4 and images.shape[1] <= _MOST_CHANNELS < images.shape[3]:
        return images.transpose(0, 2, 3, 1)
    return images


def measure_range(batches: Iterable[NDArray[Any]], where: str) -> PixelRange:
    """Find the value of white in `batches`: 1 for floats, and 255 for integers unless none is above 1.

    A pixel out of range is refused with a message that starts with `where`.
    """
    highest, only_0_and_1, only_0_and_255, start = 0, True, True, 0
    for batch in batches:
        _check_range(batch, start, where)
        highest = max(highest, round(float(batch.max())))
        only_0_and_1 = only_0_and_1 and _only_zero_and(1, batch)
        only_0_and_255 = only_0_and_255 and _only_zero_and(255, batch)
        start += len(batch)
        if batch.dtype == np.uint8 and not (only_0_and_1 or only_0_and_255):
            break  # no later byte can change the answer
    if highest <= 1:
        return PixelRange(white=1, two_valued=only_0_and_1)
    return PixelRange(white=255, two_valued=only_0_and_255)


def to_bytes(images: NDArray[Any], white: int) -> Pixels:
    """Scale channels-last `images` so that `white` is 255, and lay any with alpha over black."""
    pixels: Pixels
    if images.dtype.kind == "f":
        pixels = np.rint(images.astype(np.float32) * (255 / white)).astype(np.uint8)
    else:
        pixels = images.astype(np.uint8) * np.uint8(255 // white)
    if pixels.shape[-1] in (2, 4):
        covered = pixels[..., :-1] * pixels[..., -1:].astype(np.uint16)
        pixels = ((covered + 127) // 255).astype(np.uint8)
    return pixels


def resize(images: Pixels, height: int, width: int, *, binary: bool) -> Pixels:
    """Resize `images` to `height` and `width` with a Lanczos filter, as disentanglement_lib does.

    `binary` images get area averages, because Lanczos would ring.
    """
    if images.shape[1:3] == (height, width):
        return images
    method = Image.Resampling.BOX if binary else Image.Resampling.LANCZOS
    planes = images[..., 0] if images.shape[3] == 1 else images
    resized = [np.asarray(Image.fromarray(image).resize((width, height), method)) for image in planes]
    return np.stack(resized).reshape(len(images), height, width, -1)


def model_input(images: Pixels, shape: Sequence[int], *, binary: bool) -> NDArray[np.float32]:
    """Do to `images` what the cache and the renderer would, for a model that takes `shape`.

    `binary` says whether they are only black and white.
    """
    channels, height, width = shape
    if images.shape[3] != channels and (images != images[..., :1]).any():
        raise InputError(
            f"The images are in colour, and the model was trained on {counted(channels, 'channel')}. "
            "Convert them to grey."
        )
    fitted = resize(images, height, width, binary=binary)[..., :channels]
    fitted = np.broadcast_to(fitted, (len(images), height, width, channels))
    return np.ascontiguousarray(fitted.transpose(0, 3, 1, 2), np.float32) / np.float32(255)


def _only_zero_and(value: int, batch: NDArray[Any]) -> bool:
    return bool(np.count_nonzero(batch) == np.count_nonzero(batch == value))


def _check_range(batch: NDArray[Any], start: int, where: str) -> None:
    if batch.dtype.kind not in "buif":
        raise InputError(f"{where} holds {batch.dtype} values, not pixels. Save it as uint8 or as floats.")
    low, high = (-_ROUNDING, 1 + _ROUNDING) if batch.dtype.kind == "f" else (0, 255)
    if low <= batch.min() and batch.max() <= high:
        return
    position = tuple(np.argwhere(~((batch >= low) & (batch <= high)))[0])
    raise InputError(
        f"{where}: image {start + position[0]} has a pixel of {batch[position]:g}. "
        "Floats must lie in [0, 1] and integers in [0, 255]; rescale the images."
    )


def open_image(file: Path | io.BytesIO, path: Path) -> Image.Image:
    """Read the header of the image in `file`. `path` names it in messages."""
    with reading(path, "an image"):
        try:
            return Image.open(file, formats=_FORMATS)
        except UnidentifiedImageError:
            refuse_placeholder(path)
            raise BadFileError(path, "is not an image.") from None


def decode_image(content: bytes, path: Path) -> Image.Image:
    """Decode `content`, turned upright as a viewer would show it. `path` names it in messages."""
    image = open_image(io.BytesIO(content), path)
    with reading(path, "an image"):
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
    return image


def is_grey(image: Image.Image) -> bool:
    """Return True if `image` is stored with one channel, apart from alpha."""
    return Image.getmodebase(image.mode) == "L"


def image_pixels(content: bytes, path: Path) -> Pixels:
    """Decode `content` to a batch of one image, with 1 or 3 channels. `path` names it in messages."""
    image = decode_image(content, path)
    if image.mode.startswith(("I", "F")):  # 16-bit or float, both of which Pillow's convert would clip
        levels = np.asarray(image, np.float32)[None, ..., None] / (1 if image.mode == "F" else 65535)
        return to_bytes(levels, measure_range([levels], str(path)).white)
    mode = ("L" if is_grey(image) else "RGB") + ("A" if image.has_transparency_data else "")
    return to_bytes(np.asarray(image.convert(mode)).reshape(1, image.height, image.width, -1), white=255)
