"""What is measured of a trained model: its losses, and its codes for a pool of images."""

import copy
import math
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
    """Return the reconstruction loss, KL and ELBO of `vae` at `step`, averaged over `count` of `batches`.

    The KL is None without a posterior, and the reconstruction loss without a decoder. The ELBO needs both.
    `mean_image_reconstruction` is what a model that always answers with the mean image would get, and
    `least_reconstruction` what a perfect one would. An objective that owns its loss may count
    `reconstruction` in its own way. The likelihood's loss is then `represented_reconstruction` for what its
    codes decode to, and `likelihood_reconstruction` for what it decodes itself.
    """
    device, likelihood = batches.images.device, LIKELIHOODS[batches.likelihood]
    least, (low, high) = likelihood.least, likelihood.value_range
    owns_loss = overrides(vae.objective, "loss")
    # A loss may update state of its own, such as a running average, and the codes must not depend on that.
    vae = copy.deepcopy(vae) if owns_loss else vae
    sums: dict[str, Tensor] = {}
    pixels, squares, floors = torch.zeros((), device=device), torch.zeros((), device=device), []
    for number in range(count):
        batch = batches.draw(torch.tensor(step, device=device))
        for name, value in (_own_terms if owns_loss else _elbo_terms)(vae, batch).items():
            sums[name] = sums.get(name, 0) + value.double()
        # Values without bounds may lie far from 0, where float32 would lose their variance.
        images = batch.images.double() if math.isinf(high) else batch.images
        square = images.square()
        pixels, squares = pixels + images.mean(0), squares + square.mean(0)
        if number < _BATCHES_FOR_THE_LEAST_LOSS:
            floors.append(least(images.clamp(low, high), square).sum() / len(square))
    values = {name: float(total / count) for name, total in sums.items()}
    if not vae.has_decoder:
        return {"reconstruction": None, "kl": None, "elbo": None, **values}
    reconstruction, kl = values.pop("reconstruction"), values.pop("kl", None)
    return {
        "reconstruction": reconstruction,
        "kl": kl,
        "elbo": None if kl is None else -(reconstruction + kl),
        "mean_image_reconstruction": float(
            least((pixels.double() / count).clamp(low, high), squares / count).sum()
        ),
        "least_reconstruction": float(torch.stack(floors).mean()),
        **values,
    }


def _elbo_terms(vae: VAE, batch: Batch) -> dict[str, Tensor]:
    mean, logvar = vae.network.encode(batch.images)
    logits = vae.logits(batch.sample(mean, logvar))
    return {"reconstruction": batch.reconstruction_loss(logits), "kl": kl_per_latent(mean, logvar).sum()}


def _own_terms(vae: VAE, batch: Batch) -> dict[str, Tensor]:
    decoded = vae.logits(vae.decodable(batch.images)) if vae.has_decoder else None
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
    if decoded is None:
        return reported
    represented = batch.reconstruction_loss(decoded)
    # Of several, none is known to be the model's. One from within `torch.func.vmap` has no value.
    if len(measured) == 1:
        with suppress(RuntimeError):
            reported["likelihood_reconstruction"] = torch.tensor(
                measured[0].item(), device=represented.device
            )
    return {"reconstruction": represented, "represented_reconstruction": represented, **reported}


def rendered(images: Images, rows: NDArray[np.integer], seed: int) -> Iterator[Tensor]:
    """Yield the `images` of `rows`, a batch at a time. `seed` fixes their colours, noise or backgrounds."""
    generator = torch.Generator(images.device).manual_seed(seed)
    for some in torch.from_numpy(rows.astype(np.int64)).split(_BATCH):
        yield images.take(some, generator)


@torch.no_grad()
def encode(vae: VAE, batches: Iterable[Tensor]) -> tuple[Tensor, Tensor | None]:
    """Return the codes that `vae` gives `batches`, on the CPU, and their log-variance if they have one."""
    if not vae.can_be_sampled:
        return torch.cat([vae.represent(images) for images in batches]).float().cpu(), None
    means, logvars = zip(*(vae.network.encode(images) for images in batches), strict=True)
    return torch.cat(means).cpu(), torch.cat(logvars).cpu()


@torch.no_grad()
def squared_error_per_pixel(vae: VAE, batches: Iterable[Tensor]) -> float:
    """Return the mean squared error between `batches` and what `vae` decodes from their codes."""
    errors = ((vae.decode(vae.decodable(images)) - images).square() for images in batches)
    return float(torch.cat([each.mean(tuple(range(1, each.ndim))) for each in errors]).mean())
