"""What is measured of a trained network: its losses, and its posterior over a pool of images."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from disweep.models.base import Network
from disweep.models.batches import Batches, Images
from disweep.models.vae import kl_per_latent, reconstruction_loss, sample

_BATCH = 128


@torch.no_grad()
def average_losses(network: Network, batches: Batches, count: int) -> dict[str, float]:
    """Reconstruction, KL and ELBO over `count` fresh batches.

    `mean_image_reconstruction` is what a model that always answers with the mean image would get.
    """
    losses = torch.zeros(2, dtype=torch.float64, device=batches.images.device)
    pixel_sums = torch.zeros((), device=batches.images.device)
    for _ in range(count):
        images, normal, _ = batches.draw()
        mean, logvar = network.encode(images)
        logits = network.decode(sample(mean, logvar, normal))
        losses += torch.stack([reconstruction_loss(logits, images), kl_per_latent(mean, logvar).sum()])
        pixel_sums = pixel_sums + images.mean(0)
    reconstruction, kl = (losses / count).tolist()
    mean_image = (pixel_sums.double() / count).clamp(0, 1)
    entropy = torch.special.entr(mean_image) + torch.special.entr(1 - mean_image)
    return {
        "reconstruction": reconstruction,
        "kl": kl,
        "elbo": -(reconstruction + kl),
        "mean_image_reconstruction": float(entropy.sum()),
    }


def rendered(images: Images, rows: NDArray[np.integer], seed: int) -> Iterator[Tensor]:
    """The images of `rows`, a batch at a time. `seed` fixes their colours, noise or backgrounds."""
    generator = torch.Generator(images.device).manual_seed(seed)
    for some in torch.from_numpy(rows.astype(np.int64)).split(_BATCH):
        yield images.take(some, generator)


@torch.no_grad()
def encode(network: Network, batches: Iterator[Tensor]) -> tuple[Tensor, Tensor]:
    """The posterior's mean and log-variance, on the CPU."""
    means, logvars = zip(*(network.encode(images) for images in batches), strict=True)
    return torch.cat(means).cpu(), torch.cat(logvars).cpu()


@torch.no_grad()
def squared_error_per_pixel(network: Network, batches: Iterator[Tensor]) -> float:
    """Of the image that is decoded from the posterior mean, per pixel and channel."""
    errors = [
        (network.decode(network.encode(images)[0]).sigmoid() - images).square().mean((1, 2, 3))
        for images in batches
    ]
    return float(torch.cat(errors).mean())
