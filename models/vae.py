"""A network and an objective as one differentiable loss."""

import torch
from torch import Tensor, nn

from disweep.models.base import Network, Objective, Posterior
from disweep.models.cpu import bernoulli_loss


def reconstruction_loss(logits: Tensor, images: Tensor) -> Tensor:
    """Bernoulli cross-entropy, summed over an image and averaged over the batch."""
    return bernoulli_loss(logits, images)


def kl_per_latent(mean: Tensor, logvar: Tensor) -> Tensor:
    """KL to N(0, 1) of each latent, averaged over the batch."""
    return 0.5 * (mean.square() + logvar.exp() - logvar - 1).mean(0)


def sample(mean: Tensor, logvar: Tensor, normal: Tensor) -> Tensor:
    return mean + (0.5 * logvar).exp() * normal


class VAE(nn.Module):
    """With `bfloat16` the network's products run in that type; the losses and the weights stay float32."""

    def __init__(self, network: Network, objective: Objective, *, bfloat16: bool = False) -> None:
        super().__init__()
        self.network = network
        self.objective = objective
        self.reduced_precision = bfloat16

    def forward(self, images: Tensor, normal: Tensor, uniform: Tensor, step: Tensor) -> dict[str, Tensor]:
        """The batch's scalars. The noise comes from outside, so this is a pure function of its arguments."""
        if self.reduced_precision:
            # Cached casts would outlive a captured step.
            with torch.autocast(images.device.type, torch.bfloat16, cache_enabled=False):
                mean, logvar, z, logits = self._run_network(images, normal)
        else:
            mean, logvar, z, logits = self._run_network(images, normal)
        reconstruction = reconstruction_loss(logits, images)
        kl = kl_per_latent(mean, logvar).sum()
        terms = self.objective.terms(Posterior(mean, logvar, z, kl, step, uniform))
        return {
            "loss": reconstruction + terms["regularizer"],
            "reconstruction": reconstruction,
            "kl": kl,
            **terms,
        }

    def _run_network(self, images: Tensor, normal: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        mean, logvar = self.network.encode(images)
        mean, logvar = mean.float(), logvar.float()
        z = sample(mean, logvar, normal)
        return mean, logvar, z, self.network.decode(z).float()
