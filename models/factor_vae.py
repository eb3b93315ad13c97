"""FactorVAE (Kim and Mnih 2018) and its discriminator."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from disweep.config.fields import Betas, Count, NonNegative, Positive, checked
from disweep.models import cpu
from disweep.models.base import Objective, Posterior
from disweep.models.networks import initialise_glorot

SLOPE = 0.2
PROBABILITY_CLIP = 1e-6


def shuffle_columns(z: Tensor, uniform: Tensor) -> Tensor:
    """Permute each column of `z` on its own, by the order of that column of `uniform`.

    >>> shuffle_columns(torch.tensor([[1, 3], [2, 4]]), torch.tensor([[0.1, 0.9], [0.5, 0.2]])).tolist()
    [[1, 4], [2, 3]]
    """
    return z.gather(0, uniform.argsort(dim=0, stable=True))


class FactorVAE(Objective):
    """FactorVAE, whose regulariser is KL + gamma mean(logit0 - logit1).

    The logits are those of a discriminator that tells z from z with its columns shuffled, so their difference
    estimates the total correlation.

    Kim and Mnih 2018: https://arxiv.org/abs/1802.05983

    Args:
        gamma: The weight of the total correlation.
        discriminator_layers: The number of the discriminator's hidden layers.
        discriminator_width: The width of each.
        discriminator_lr: The learning rate of the discriminator's own Adam.
        discriminator_betas: That Adam's betas.
    """

    def __init__(
        self,
        gamma: float,
        discriminator_layers: int = 6,
        discriminator_width: int = 1000,
        discriminator_lr: float = 1e-4,
        discriminator_betas: Sequence[float] = (0.5, 0.9),
    ) -> None:
        super().__init__()
        self.gamma = checked(NonNegative, "model.gamma", gamma)
        layers = checked(Count, "model.discriminator_layers", discriminator_layers, le=1000)
        self.widths = [checked(Count, "model.discriminator_width", discriminator_width, le=100_000)] * layers
        self.lr = checked(Positive, "model.discriminator_lr", discriminator_lr)
        self.betas: Betas = checked(Betas, "model.discriminator_betas", discriminator_betas)  # type: ignore[arg-type]

    def setup(self, latents: int) -> None:
        """Make the discriminator for so many `latents`."""
        self.discriminator = nn.ModuleList(nn.Linear(*pair) for pair in pairwise([latents, *self.widths, 2]))
        initialise_glorot(self.discriminator)

    def adam_settings(self) -> dict[str, Any]:
        """Return the settings of the discriminator's Adam."""
        return {"lr": self.lr, "betas": self.betas, "eps": 1e-8}

    def kept_state(self) -> dict[str, Tensor]:
        """Return the state less the discriminator, which is large and which only training needs."""
        return {
            key: value for key, value in self.state_dict().items() if not key.startswith("discriminator.")
        }

    def regularizer(self, posterior: Posterior) -> Tensor:
        """Return KL + gamma TC for `posterior`."""
        return self.terms(posterior)["regularizer"]

    def terms(self, posterior: Posterior) -> dict[str, Tensor]:
        """Return the regulariser, the total correlation and the discriminator's loss for `posterior`."""
        batch = len(posterior.z)
        rows = torch.cat([posterior.z, shuffle_columns(posterior.z.detach(), posterior.uniform)])
        for_encoder, for_discriminator = cpu.log_odds(rows, *self.discriminator, slope=SLOPE)
        tc = for_encoder[:batch].mean()
        right = torch.cat([for_discriminator[:batch], -for_discriminator[batch:]]).sigmoid()
        return {
            "regularizer": posterior.kl + self.gamma * tc,
            "auxiliary": -right.clamp(PROBABILITY_CLIP, 1 - PROBABILITY_CLIP).log().mean(),
            "tc": tc.detach(),
        }
