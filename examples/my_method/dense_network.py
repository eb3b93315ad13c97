"""A new network: one class, with network/dense.yaml beside it."""

import math

from torch import Tensor, nn

from disweep.models import Network


class DenseNetwork(Network):
    def __init__(self, shape: tuple[int, int, int], latents: int, hidden: int) -> None:
        super().__init__()
        pixels = math.prod(shape)
        self.encoder = nn.Sequential(
            nn.Flatten(), nn.Linear(pixels, hidden), nn.ReLU(), nn.Linear(hidden, 2 * latents)
        )
        self.decoder = nn.Sequential(
            nn.Linear(latents, hidden), nn.ReLU(), nn.Linear(hidden, pixels), nn.Unflatten(1, shape)
        )

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        mean, logvar = self.encoder(images).chunk(2, dim=1)
        return mean, logvar

    def decode(self, z: Tensor) -> Tensor:
        return self.decoder(z)
