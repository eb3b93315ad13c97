"""A model without a posterior, whose codes depend on a trained parameter of its objective."""

import torch
from torch import nn

from disweep.models import Objective


class Rounded(Objective):
    """An autoencoder whose codes are stretched and rounded. `copies` makes them wider than the decoder."""

    def __init__(self, copies):
        super().__init__()
        self.copies = copies

    def setup(self, latents):
        self.stretch = nn.Parameter(torch.full((latents,), 100.0))

    def loss(self, network, batch):
        z = network.encode(batch.images)[0] * self.stretch
        return {"loss": batch.reconstruction_loss(network.decode(z + (z.round() - z).detach()))}

    def represent(self, mean, logvar):
        return (mean * self.stretch).round().repeat(1, self.copies)


class Negated(Objective):
    """A VAE with something between its codes and the decoder, which only its loss knows of."""

    def loss(self, network, batch):
        mean, logvar = network.encode(batch.images)
        reconstruction = batch.reconstruction_loss(network.decode(-batch.sample(mean, logvar)))
        return {"loss": reconstruction, "reconstruction": reconstruction}


class NegatedOpenly(Objective):
    def loss(self, network, batch):
        return super().loss(network, batch)

    def reconstruct(self, network, z):
        return network.decode(-z)
