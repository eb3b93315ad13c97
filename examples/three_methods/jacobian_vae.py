"""An objective that owns its loss, because it differentiates the decoder."""

import torch
from torch import Tensor

from disweep.models import Batch, Network, Objective


class JacobianVAE(Objective):
    """KL + weight sum_{i != j} (J_i . J_j)², over the columns of the decoder's Jacobian (Wei et al. 2021).

    For a vector v of random signs, that sum is half the variance of |Jv|², so two draws of v estimate it.
    """

    def __init__(self, weight: float) -> None:
        super().__init__()
        self.weight = weight

    def loss(self, network: Network, batch: Batch) -> dict[str, Tensor]:
        mean, logvar = network.encode(batch.images)
        z = batch.sample(mean, logvar)
        reconstruction = batch.reconstruction_loss(network.decode(z))
        kl = batch.posterior(mean, logvar, z).kl
        lengths = []
        for noise in (batch.uniform, 2 * batch.uniform % 1):
            signs = 2 * noise.round() - 1
            _, change = torch.func.jvp(lambda z: network.decode(z).sigmoid(), (z.detach(),), (signs,))
            lengths.append(change.square().flatten(1).sum(1))
        penalty = (lengths[0] - lengths[1]).square().mean() / 4
        loss = reconstruction + kl + self.weight * penalty
        return {"loss": loss, "reconstruction": reconstruction, "kl": kl, "penalty": penalty}
