"""A method without a decoder: its network only encodes, and its loss reconstructs nothing."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from disweep.models import Batch, Network, Objective


class Encoder(Network):
    """Dense layers from an image or a vector to its codes. It has no `decode`."""

    def __init__(self, shape: tuple[int, ...], latents: int, hidden: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Flatten(),
            nn.Linear(math.prod(shape), hidden),
            nn.ReLU(),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Linear(hidden, latents),
        )

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        codes = self.layers(images)
        return codes, torch.zeros_like(codes)  # Without a posterior, the log-variance is never read.


class Contrastive(Objective):
    """InfoNCE on pairs that differ in a few factors, with the logits -|z - z'|_1 / temperature.

    Each first image has to pick out its partner among all the second images. The distance is the L1 norm,
    which prefers codes in which a pair differs in few latents (Zimmermann et al. 2021,
    https://arxiv.org/abs/2102.08850).
    """

    needs = "pairs"

    def __init__(self, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature

    def loss(self, network: Network, batch: Batch) -> dict[str, Tensor]:
        first, second = network.encode(batch.images)[0].chunk(2)
        logits = -(first[:, None] - second).abs().sum(2) / self.temperature
        partners = torch.arange(len(first), device=first.device)
        accuracy = (logits.argmax(1) == partners).float().mean()
        return {"loss": functional.cross_entropy(logits, partners), "accuracy": accuracy}
