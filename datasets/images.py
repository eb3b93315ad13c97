"""Decoding image files."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from disweep.datasets.contents import Pixels
from disweep.datasets.pixels import measure_range, to_bytes
from disweep.datasets.reading import BadFileError, reading, refuse_placeholder

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pbm", ".pgm", ".ppm")
# Pillow goes by content, not by name, and would hand PostScript to an outside interpreter.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")


def open_image(file: Path | io.BytesIO, path: Path) -> Image.Image:
    """Read the header alone."""
    with reading(path, "an image"):
        try:
            return Image.open(file, formats=_FORMATS)
        except UnidentifiedImageError:
            refuse_placeholder(path)
            raise BadFileError(path, "is not an image.") from None


def decode_image(content: bytes, path: Path) -> Image.Image:
    """The image in `content`, turned upright as a viewer would show it."""
    image = open_image(io.BytesIO(content), path)
    with reading(path, "an image"):
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
    return image


def is_grey(image: Image.Image) -> bool:
    return Image.getmodebase(image.mode) == "L"


def image_pixels(content: bytes, path: Path) -> Pixels:
    """One image as a batch of one, with 1 channel if it is stored as grey and otherwise 3."""
    image = decode_image(content, path)
    if image.mode.startswith(("I", "F")):  # 16-bit or float, both of which Pillow's convert would clip
        levels = np.asarray(image, np.float32)[None, ..., None] / (1 if image.mode == "F" else 65535)
        return to_bytes(levels, measure_range([levels], str(path)).white)
    mode = ("L" if is_grey(image) else "RGB") + ("A" if image.has_transparency_data else "")
    return to_bytes(np.asarray(image.convert(mode)).reshape(1, image.height, image.width, -1), white=255)
