"""From stored rows to the float images that a model sees, by tensor operations on its device.

The variants work on images as (rows, height, width * 3). Broadcasting over a last axis of three
channels is not vectorised, and costs ten times as much on a CPU.
"""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from disweep.datasets.base import Render
from disweep.datasets.io.pixels import Pixels

_Variant = Callable[[Tensor, Generator | None], Tensor]


def renderer(
    device: torch.device, *, size: int | None, variant: str | None, painting: Pixels | None
) -> Render:
    """Return the function that turns a cache's rows into a model's input.

    Args:
        device: Where the rows will be.
        size: The side of an image, or None for vectors, which stay as they are.
        variant: "color", "noisy", "scream" or None.
        painting: The background of the variant "scream".
    """
    if size is None:
        return lambda stored, _: stored
    unpack = _unpacker(device, size, in_colour=bool(variant))
    apply: _Variant | None = {"color": _color, "noisy": _noisy}.get(variant or "")
    if painting is not None:
        apply = partial(_scream, torch.tensor(painting, dtype=torch.float32, device=device) / 255)

    def render(stored: Tensor, generator: Generator | None) -> Tensor:
        images = unpack(stored)
        return _channels_first(apply(images, generator) if apply else images)

    return render


def panel_renderer(
    device: torch.device,
    *,
    size: int,
    masks: Pixels,
    mask_rows: NDArray[np.intp],
    palette: NDArray[np.float32],
) -> Render:
    """Return the function that paints a sprite from its factors, at a random orientation.

    A stored row is (background, colour, shape, scale, x, y).

    Args:
        device: Where the rows will be. The masks are copied there, except to the CPU, which maps them.
        size: The side of an image.
        masks: The rows of dSprites' cache.
        mask_rows: The row of `masks` for each (shape, scale, x, y, orientation).
        palette: For each (background, colour), the background's RGB and then the sprite's.
    """
    with warnings.catch_warnings(action="ignore"):  # that the map is read-only
        sprites = torch.from_numpy(masks).to(device)
    rows = torch.tensor(mask_rows, device=device)
    lines = torch.tensor(palette, device=device).repeat(1, 1, 1, size)
    unpack = _unpacker(device, size, in_colour=True)

    def render(stored: Tensor, generator: Generator | None) -> Tensor:
        background, colour, shape, scale, x, y = stored.long().unbind(1)
        angle = torch.randint(rows.shape[-1], (len(stored),), generator=generator, device=device)
        coverage = unpack(sprites.index_select(0, rows[shape, scale, x, y, angle]))
        behind, sprite = lines[background, colour].split(1, dim=1)
        return _channels_first(torch.lerp(behind, sprite, coverage))

    return render


def _unpacker(device: torch.device, size: int, *, in_colour: bool) -> Callable[[Tensor], Tensor]:
    """From bytes or packed bits to floats of shape (rows, height, width * channels)."""
    bits_of_byte = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    bits = torch.tensor(
        bits_of_byte.repeat(3 if in_colour else 1, axis=1), dtype=torch.float32, device=device
    )

    def unpack(stored: Tensor) -> Tensor:
        if stored.ndim == 2:
            images = bits.index_select(0, stored.flatten().int())
        else:
            images = stored.float().div_(255)
            if in_colour:
                images = images.expand(-1, -1, -1, 3).contiguous()
        return images.reshape(len(stored), size, -1)

    return unpack


def _channels_first(images: Tensor) -> Tensor:
    rows, size, _ = images.shape
    return images.view(rows, size, size, -1).permute(0, 3, 1, 2)


def _color(sprites: Tensor, generator: Generator | None) -> Tensor:
    """The sprite times a colour from U(0.5, 1)."""
    return sprites.mul_(0.5 + 0.5 * _uniform_colours(sprites, generator))


def _noisy(sprites: Tensor, generator: Generator | None) -> Tensor:
    """min(sprite + U(0, 1), 1), the noise drawn per pixel and channel.

    The noise has 256 levels, as a stored pixel has, so that one 64-bit draw serves eight values:
    `torch.rand` alone would take a tenth of a CPU training step.
    """
    words = torch.empty(-(-sprites.numel() // 8), dtype=torch.int64, device=sprites.device)
    levels = words.random_(-(2**63), None, generator=generator).view(torch.uint8)[: sprites.numel()]
    return sprites.add_(levels.view_as(sprites), alpha=1 / 256).add_(0.5 / 256).clamp_(max=1)


def _scream(painting: Tensor, sprites: Tensor, generator: Generator | None) -> Tensor:
    """The mean of a random crop and a colour from U(0, 1), inverted where the sprite is."""
    (height, width, _), (rows, size, _) = painting.shape, sprites.shape
    top = torch.randint(height - size, (rows, 1), generator=generator, device=sprites.device)
    left = torch.randint(width - size, (rows, 1), generator=generator, device=sprites.device)
    starts = (top + torch.arange(size, device=sprites.device)) * width + left
    line_from_pixel = painting.view(-1).unfold(0, size * 3, 3)
    crops = line_from_pixel.index_select(0, starts.flatten()).view_as(sprites)
    # With c = background - 1/2, the inverse is 1/2 - c; a grey edge lies between the two.
    centred = crops.add_(_uniform_colours(sprites, generator) - 1).mul_(0.5)
    return centred.addcmul_(centred, sprites, value=-2).add_(0.5)


def _uniform_colours(sprites: Tensor, generator: Generator | None) -> Tensor:
    """A colour per image, repeated along one line of it."""
    rows, size, _ = sprites.shape
    return torch.rand(rows, 1, 3, generator=generator, device=sprites.device).repeat(1, 1, size)
