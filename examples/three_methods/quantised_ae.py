"""An objective with parameters and a representation of its own, and no posterior."""

import torch
from torch import Tensor, nn

from disweep.models import Batch, Network, Objective


class QuantisedAE(Objective):
    """Each latent snaps to the nearest of its own learned values (Hsu et al. 2023).

    The loss is the reconstruction per pixel + weight (z - snapped)², once with each side held still.
    """

    def __init__(self, weight: float, values: int) -> None:
        super().__init__()
        self.weight, self.count = weight, values

    def setup(self, latents: int) -> None:
        self.values = nn.Parameter(torch.linspace(-0.5, 0.5, self.count).repeat(latents, 1))

    def represent(self, mean: Tensor, logvar: Tensor) -> Tensor:
        nearest = (mean[:, :, None] - self.values).abs().argmin(2)
        return self.values.T.gather(0, nearest)

    def loss(self, network: Network, batch: Batch) -> dict[str, Tensor]:
        z, unused = network.encode(batch.images)
        snapped = self.represent(z, unused)
        # The decoder sees the snapped values, and its gradient passes straight through to z.
        reconstruction = batch.reconstruction_loss(network.decode(z + (snapped - z).detach()))
        distance = (z.detach() - snapped).square().mean() + (z - snapped.detach()).square().mean()
        loss = reconstruction / batch.images[0].numel() + self.weight * distance
        return {"loss": loss, "reconstruction": reconstruction, "distance": distance}
