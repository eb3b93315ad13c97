"""The variants that Locatello et al. (2019) make of binary images, and the painting that one needs."""

from pathlib import Path

import numpy as np
from PIL import Image

from disweep.datasets.contents import Pixels
from disweep.datasets.images import decode_image
from disweep.datasets.reading import BadFileError, advising, reading
from disweep.datasets.sources import Form, Source, fetch_command

VARIANTS = ("color", "noisy", "scream")

# The file can be replaced upstream, so its digest is recorded and none is demanded.
PAINTING = Source(
    Form("scream/scream.jpg"),
    "https://upload.wikimedia.org/wikipedia/commons/f/f4/The_Scream.jpg",
    alternatives=(Form("scream/The_Scream.jpg"),),
)
_WIDTH_AND_HEIGHT_AT_64 = (350, 274)


def open_painting(data_dir: Path, size: int) -> tuple[Pixels, str]:
    """The painting as (height, width, 3), and its file's digest."""
    found = PAINTING.require(data_dir, "scream_sprites")
    with advising(f"For a good copy, run `{fetch_command('scream_sprites', data_dir)}`."):
        return _shrink(found.path, size), found.digest(None)


def _shrink(path: Path, size: int) -> Pixels:
    """Scale the painting so that a crop of `size` shows as much of it as the study's crop of 64."""
    with reading(path, "an image"):
        painting = decode_image(path.read_bytes(), path).convert("RGB")
    limits = zip(_WIDTH_AND_HEIGHT_AT_64, painting.size, strict=True)
    scale = min(1, *(limit / side for limit, side in limits)) * size / 64
    width, height = (round(side * scale) for side in painting.size)
    if min(width, height) <= size:
        raise BadFileError(path, f"is too small to crop from: {painting.width} x {painting.height} pixels.")
    return np.asarray(painting.resize((width, height), Image.Resampling.BICUBIC))
