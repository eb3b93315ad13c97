"""What is measured of a trained model: its losses, and its codes for a pool of images."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from disweep.models.base import Batch, overrides
from disweep.models.losses import LIKELIHOODS, kl_per_latent
from disweep.models.training.batches import Batches, Images
from disweep.models.vae import VAE

_BATCH = 128
_BATCHES_FOR_THE_LEAST_LOSS = 20


@torch.no_grad()
def average_losses(vae: VAE, batches: Batches, count: int, step: int) -> dict[str, float | None]:
    """Reconstruction, KL and ELBO over `count` fresh batches. Without a posterior the last two are None.

    `mean_image_reconstruction` is what a model that always answers with the mean image would get, and
    `least_reconstruction` what a perfect one would. An objective that owns its loss may count
    `reconstruction` in its own way. The likelihood's loss is then `represented_reconstruction` for what its
    codes decode to, and `likelihood_reconstruction` for what it decodes itself.
    """
    device, least = batches.images.device, LIKELIHOODS[batches.likelihood].least
    owns_loss = overrides(vae.objective, "loss")
    # A loss may update state of its own, such as a running average, and the codes must not depend on that.
    vae = copy.deepcopy(vae) if owns_loss else vae
    sums: dict[str, Tensor] = {}
    pixels, squares, floors = torch.zeros((), device=device), torch.zeros((), device=device), []
    for number in range(count):
        batch = batches.draw(torch.tensor(step, device=device))
        for name, value in (_own_terms if owns_loss else _elbo_terms)(vae, batch).items():
            sums[name] = sums.get(name, 0) + value.double()
        square = batch.images.square()
        pixels, squares = pixels + batch.images.mean(0), squares + square.mean(0)
        if number < _BATCHES_FOR_THE_LEAST_LOSS:
            floors.append(least(batch.images.clamp(0, 1), square).sum() / len(square))
    values = {name: float(total / count) for name, total in sums.items()}
    reconstruction, kl = values.pop("reconstruction"), values.pop("kl", None)
    return {
        "reconstruction": reconstruction,
        "kl": kl,
        "elbo": None if kl is None else -(reconstruction + kl),
        "mean_image_reconstruction": float(
            least((pixels.double() / count).clamp(0, 1), squares / count).sum()
        ),
        "least_reconstruction": float(torch.stack(floors).mean()),
        **values,
    }


def _elbo_terms(vae: VAE, batch: Batch) -> dict[str, Tensor]:
    mean, logvar = vae.network.encode(batch.images)
    logits = vae.logits(batch.sample(mean, logvar))
    return {"reconstruction": batch.reconstruction_loss(logits), "kl": kl_per_latent(mean, logvar).sum()}


def _own_terms(vae: VAE, batch: Batch) -> dict[str, Tensor]:
    represented = batch.reconstruction_loss(vae.logits(vae.decodable(batch.images)))
    measured = []

    class Watched(Batch):
        def reconstruction_loss(self, logits: Tensor) -> Tensor:
            loss = super().reconstruction_loss(logits)
            measured.append(loss)
            return loss

    # The loss may take derivatives itself, as a penalty on a Jacobian does.
    with torch.enable_grad():
        terms = {name: value.detach() for name, value in vae(Watched(*batch)).items()}
    reported = {name: terms[name] for name in ("reconstruction", "kl") if name in terms}
    # Of several, none is known to be the model's. One from within `torch.func.vmap` has no value.
    if len(measured) == 1:
        with suppress(RuntimeError):
            reported["likelihood_reconstruction"] = torch.tensor(
                measured[0].item(), device=represented.device
            )
    return {"reconstruction": represented, "represented_reconstruction": represented, **reported}


def rendered(images: Images, rows: NDArray[np.integer], seed: int) -> Iterator[Tensor]:
    """The images of `rows`, a batch at a time. `seed` fixes their colours, noise or backgrounds."""
    generator = torch.Generator(images.device).manual_seed(seed)
    for some in torch.from_numpy(rows.astype(np.int64)).split(_BATCH):
        yield images.take(some, generator)


@torch.no_grad()
def encode(vae: VAE, batches: Iterable[Tensor]) -> tuple[Tensor, Tensor | None]:
    """The codes that are scored, on the CPU, with their log-variance if they are a posterior's means."""
    if not vae.can_be_sampled:
        return torch.cat([vae.represent(images) for images in batches]).float().cpu(), None
    means, logvars = zip(*(vae.network.encode(images) for images in batches), strict=True)
    return torch.cat(means).cpu(), torch.cat(logvars).cpu()


@torch.no_grad()
def squared_error_per_pixel(vae: VAE, batches: Iterable[Tensor]) -> float:
    """Of the image that is decoded from the codes, per pixel and channel."""
    errors = [(vae.decode(vae.decodable(images)) - images).square().mean((1, 2, 3)) for images in batches]
    return float(torch.cat(errors).mean())
