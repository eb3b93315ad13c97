"""Trainers on random images, without Hydra or a results folder."""

import numpy as np
import torch

from disweep.models.factor_vae import FactorVAE
from disweep.models.networks import ConvNetwork
from disweep.models.objectives import DIPVAEI, DIPVAEII, AnnealedVAE, BetaTCVAE, BetaVAE
from disweep.models.samplers import Uniform
from disweep.models.training.batches import Batches, Images
from disweep.models.training.optimizers import Recipe
from disweep.models.training.trainer import Trainer
from disweep.models.vae import VAE

LATENTS = 4
OBJECTIVES = {
    "beta_vae": lambda: BetaVAE(4),
    "annealed_vae": lambda: AnnealedVAE(25, anneal_steps=5),
    "factor_vae": lambda: FactorVAE(30, discriminator_layers=2, discriminator_width=32),
    "beta_tcvae": lambda: BetaTCVAE(6),
    "dip_vae_i": lambda: DIPVAEI(10, 100),
    "dip_vae_ii": lambda: DIPVAEII(10, 10, third_moment=2),
}


def small_vae(model, **options):
    torch.manual_seed(0)
    objective = OBJECTIVES[model]()
    objective.setup(LATENTS)
    return VAE(ConvNetwork((3, 16, 16), LATENTS, [16, 32], [4, 2], hidden=16), objective, **options)


def small_trainer(model, device="cpu", seed=0, optimizer=None, **options):
    stored = np.random.default_rng(0).integers(256, size=(50, 16, 16, 3), dtype=np.uint8)
    images = Images(stored, lambda rows, _: rows.permute(0, 3, 1, 2) / 255, torch.device(device))
    sampler = Uniform()
    sampler.setup(None, np.arange(len(stored)), seed)
    batches = Batches(images, sampler, size=40, latents=LATENTS)
    optimizer = optimizer or Recipe(torch.optim.Adam, {"lr": 1e-3})
    return Trainer(small_vae(model, **options), batches, seed=seed, optimizer=optimizer)


def same_bits(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)
