"""From stored rows to the float images that a model sees, by tensor operations on its device.

The variants work on images as (rows, height, width * 3). Broadcasting over a last axis of three
channels is not vectorised, and costs ten times as much on a CPU.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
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
    copies = 3 if variant else 1
    bits_of_byte = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).repeat(copies, axis=1)
    bits = torch.tensor(bits_of_byte, dtype=torch.float32, device=device)
    apply: _Variant | None = {"color": _color, "noisy": _noisy}.get(variant or "")
    if painting is not None:
        apply = partial(_scream, torch.tensor(painting, dtype=torch.float32, device=device) / 255)

    def render(stored: Tensor, generator: Generator | None) -> Tensor:
        if stored.ndim == 2:
            images = bits.index_select(0, stored.flatten().int())
        else:
            images = stored.float().div_(255)
            if variant:
                images = images.expand(-1, -1, -1, 3).contiguous()
        images = images.reshape(len(stored), size, -1)
        if apply:
            images = apply(images, generator)
        return images.view(len(stored), size, size, -1).permute(0, 3, 1, 2)

    return render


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
