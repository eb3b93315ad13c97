"""Pictures of what a network has learned."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from disweep.models.base import Network

TRAVERSAL_RANGE = 2.0
"""A traversal takes a latent from minus this to plus this, in the prior's standard deviations."""

_GAP = 2
_GAP_GREY = 160


def grid(images: Tensor) -> Image.Image:
    """One picture of images of shape (rows, columns, channels, height, width)."""
    pixels = (images.nan_to_num().clamp(0, 1) * 255).round().byte().cpu().numpy()
    pixels = pixels[:, :, :3] if pixels.shape[2] >= 3 else pixels[:, :, :1].repeat(3, axis=2)
    spaced = np.pad(pixels, [(0, 0)] * 3 + [(0, _GAP)] * 2, constant_values=_GAP_GREY)
    rows, columns, _, height, width = spaced.shape
    sheet = spaced.transpose(0, 3, 1, 4, 2).reshape(rows * height, columns * width, 3)
    return Image.fromarray(sheet[:-_GAP, :-_GAP])


@torch.no_grad()
def reconstructions(network: Network, images: Tensor) -> Tensor:
    """A row of inputs above a row of what their posterior means decode to."""
    return torch.stack([images, network.decode(network.encode(images)[0]).sigmoid()])


@torch.no_grad()
def traversals(network: Network, code: Tensor, latents: Tensor, steps: int) -> Tensor:
    """A row for each of `latents`, in which that latent moves and the others stay at `code`."""
    rows = []
    for latent in latents.tolist():
        codes = code.repeat(steps, 1)
        codes[:, latent] = torch.linspace(-TRAVERSAL_RANGE, TRAVERSAL_RANGE, steps, device=code.device)
        rows.append(network.decode(codes).sigmoid())
    return torch.stack(rows)
