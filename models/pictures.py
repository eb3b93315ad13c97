"""Pictures of what a model has learned."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from disweep.models.losses import kl_per_latent
from disweep.models.vae import VAE

TRAVERSAL_RANGE = 2.0
"""A traversal takes a latent from minus this to plus this, in the prior's standard deviations."""

_GAP = 2
_GAP_GREY = 160


def grid(images: Tensor) -> Image.Image:
    """Lay out `images` of shape (rows, columns, channels, height, width) as one picture."""
    pixels = (images.nan_to_num().clamp(0, 1) * 255).round().byte().cpu().numpy()
    pixels = pixels[:, :, :3] if pixels.shape[2] >= 3 else pixels[:, :, :1].repeat(3, axis=2)
    spaced = np.pad(pixels, [(0, 0)] * 3 + [(0, _GAP)] * 2, constant_values=_GAP_GREY)
    rows, columns, _, height, width = spaced.shape
    sheet = spaced.transpose(0, 3, 1, 4, 2).reshape(rows * height, columns * width, 3)
    return Image.fromarray(sheet[:-_GAP, :-_GAP])


@torch.no_grad()
def reconstructions(vae: VAE, images: Tensor) -> Tensor:
    """Return a row of `images` above a row of what `vae` decodes from their codes."""
    return torch.stack([images, vae.decode(vae.decodable(images))])


@torch.no_grad()
def latents_by_use(vae: VAE, images: Tensor) -> Tensor:
    """Sort the latents of `vae` by falling KL on `images`, or without a posterior by falling spread."""
    mean, logvar = vae.encode(images)
    use = vae.decodable(images).std(0) if logvar is None else kl_per_latent(mean, logvar)
    return use.argsort(descending=True)


@torch.no_grad()
def traversals(vae: VAE, code: Tensor, latents: Tensor, steps: int, seen: Tensor | None = None) -> Tensor:
    """Decode a row of images for each of some latents, in which that latent moves and the others stay.

    Args:
        vae: The model.
        code: Where the other latents stay.
        latents: The numbers of the latents that move.
        steps: The images in a row.
        seen: Codes of real images. Codes that are no Gaussian posterior's move through these values.
    """
    shares = torch.linspace(0, 1, steps, device=code.device)
    rows = []
    for latent in latents.tolist():
        codes = code.repeat(steps, 1)
        if seen is None or vae.can_be_sampled:
            codes[:, latent] = torch.linspace(-TRAVERSAL_RANGE, TRAVERSAL_RANGE, steps, device=code.device)
        else:
            values = seen[:, latent].unique()
            codes[:, latent] = values[(shares * (len(values) - 1)).round().long()]
        rows.append(vae.decode(codes))
    return torch.stack(rows)
