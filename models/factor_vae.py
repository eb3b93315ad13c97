"""FactorVAE (Kim and Mnih 2018) and its discriminator."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from disweep import checks
from disweep.models.base import Objective, Posterior
from disweep.models.cpu.dense import matrix_product, matrix_products, shared_product
from disweep.models.networks import initialise_glorot

SLOPE = 0.2
PROBABILITY_CLIP = 1e-6


def shuffle_columns(z: Tensor, uniform: Tensor) -> Tensor:
    """Permute each column on its own, by the order of that column of `uniform`."""
    return z.gather(0, uniform.argsort(dim=0, stable=True))


class FactorVAE(Objective):
    """KL + gamma mean(logit0 - logit1), of a discriminator that tells z from z with its columns shuffled."""

    def __init__(
        self,
        gamma: float,
        discriminator_layers: int = 6,
        discriminator_width: int = 1000,
        discriminator_lr: float = 1e-4,
        discriminator_betas: Sequence[float] = (0.5, 0.9),
    ) -> None:
        super().__init__()
        self.gamma = checks.non_negative("model.gamma", gamma)
        layers = checks.whole("model.discriminator_layers", discriminator_layers)
        self.widths = [checks.whole("model.discriminator_width", discriminator_width)] * layers
        self.lr = checks.positive("model.discriminator_lr", discriminator_lr)
        self.betas = checks.adam_betas("model.discriminator_betas", discriminator_betas)

    def setup(self, latents: int) -> None:
        self.discriminator = nn.ModuleList(nn.Linear(*pair) for pair in pairwise([latents, *self.widths, 2]))
        initialise_glorot(self.discriminator)

    def adam_settings(self) -> dict[str, Any]:
        return {"lr": self.lr, "betas": self.betas, "eps": 1e-8}

    def regularizer(self, posterior: Posterior) -> Tensor:
        return self.terms(posterior)["regularizer"]

    def terms(self, posterior: Posterior) -> dict[str, Tensor]:
        batch = len(posterior.z)
        rows = torch.cat([posterior.z, shuffle_columns(posterior.z.detach(), posterior.uniform)])
        for_encoder, for_discriminator = _LogOdds.apply(rows, *self.discriminator.parameters())
        tc = for_encoder[:batch].mean()
        right = torch.cat([for_discriminator[:batch], -for_discriminator[batch:]]).sigmoid()
        return {
            "regularizer": posterior.kl + self.gamma * tc,
            "auxiliary": -right.clamp(PROBABILITY_CLIP, 1 - PROBABILITY_CLIP).log().mean(),
            "tc": tc.detach(),
        }


class _LogOdds(torch.autograd.Function):
    """The discriminator's logit0 - logit1, twice: one copy moves only the rows, the other only the weights.

    Both losses see a row through that one number, so their gradients at every layer are multiples of
    its gradient. One forward and one backward pass therefore serve both networks.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, *parameters: Tensor) -> tuple[Tensor, Tensor]:
        weights, biases = parameters[::2], parameters[1::2]
        inputs = [rows]
        for weight, bias in zip(weights[:-1], biases[:-1], strict=True):
            inputs.append(F.leaky_relu_(shared_product(inputs[-1], weight, bias), SLOPE))
        logits = matrix_product(inputs[-1], weights[-1], biases[-1])
        ctx.save_for_backward(*inputs, *weights)
        return logits[:, 0] - logits[:, 1], logits[:, 0] - logits[:, 1]

    @staticmethod
    def backward(ctx: Any, from_encoder: Tensor, from_discriminator: Tensor) -> tuple[Tensor, ...]:
        saved = ctx.saved_tensors
        inputs, weights = saved[: len(saved) // 2], saved[len(saved) // 2 :]
        ones = torch.ones_like(from_encoder)
        slope = torch.stack([ones, -ones], dim=1)
        scaled = []
        for layer in reversed(range(len(weights))):
            scaled.append(slope * from_discriminator[:, None])
            slope = shared_product(slope, weights[layer].T)
            if layer:
                slope = torch.ops.aten.leaky_relu_backward(slope, inputs[layer], SLOPE, True)
        scaled.reverse()
        to_weights = matrix_products([(out.T, into.T) for out, into in zip(scaled, inputs, strict=True)])
        to_parameters = [
            gradient
            for to_weight, out in zip(to_weights, scaled, strict=True)
            for gradient in (to_weight, out.sum(0))
        ]
        return slope * from_encoder[:, None], *to_parameters
