"""Trainers on random images, without Hydra or a results folder."""

import numpy as np
import torch

from disweep.datasets.base import ImageSet
from disweep.models.factor_vae import FactorVAE
from disweep.models.few_labels import S2DIPVAEI, S2BetaTCVAE, S2BetaVAE, S2FactorVAE, Supervised
from disweep.models.networks import ConvNetwork, MLPNetwork
from disweep.models.objectives import DIPVAEI, DIPVAEII, AnnealedVAE, BetaTCVAE, BetaVAE
from disweep.models.samplers import Correlated, Labelled, Pairs, Uniform
from disweep.models.training.batches import Batches, Images
from disweep.models.training.optimizers import OptimizerSpec
from disweep.models.training.trainer import Trainer
from disweep.models.vae import VAE
from disweep.models.weak import GVAE, MLVAE, AdaGVAE, AdaMLVAE

LATENTS = 4
OBJECTIVES = {
    "beta_vae": lambda: BetaVAE(4),
    "annealed_vae": lambda: AnnealedVAE(25, anneal_steps=5),
    "factor_vae": lambda: FactorVAE(30, discriminator_layers=2, discriminator_width=32),
    "beta_tcvae": lambda: BetaTCVAE(6),
    "dip_vae_i": lambda: DIPVAEI(10, 100),
    "dip_vae_ii": lambda: DIPVAEII(10, 10, third_moment=2),
}
# Between them, these have every regulariser of labels, every schedule and every sampler.
WITH_SAMPLERS = {
    "gvae": (lambda: GVAE(2), Pairs),
    "mlvae": (lambda: MLVAE(2), lambda: Pairs(2, exact=True)),
    "ada_gvae": (lambda: AdaGVAE(2), lambda: Pairs("random")),
    "ada_mlvae": (lambda: AdaMLVAE(2), lambda: Pairs(3)),
    "s2_beta_vae": (
        lambda: S2BetaVAE(beta=2, gamma_sup=4, sup_schedule="anneal", sup_steps=5),
        lambda: Labelled(30),
    ),
    "s2_factor_vae": (
        lambda: S2FactorVAE(gamma=30, discriminator_width=32, gamma_sup=4, sup_regularizer="embed"),
        lambda: Labelled(30, "partial"),
    ),
    "s2_beta_tcvae": (
        lambda: S2BetaTCVAE(beta=6, gamma_sup=4, sup_regularizer="l2", sup_schedule="fine_tune", sup_steps=3),
        lambda: Labelled(30, "noisy"),
    ),
    "s2_dip_vae_i": (
        lambda: S2DIPVAEI(lambda_od=1, lambda_d=10, gamma_sup=4, sup_regularizer="cov"),
        lambda: Labelled(30),
    ),
    "supervised": (lambda: Supervised(gamma_sup=1), lambda: Labelled(30)),
    "correlated": (lambda: BetaVAE(4), Correlated),
}


def grid(*sizes):
    """Every combination of factors with these numbers of values."""
    return np.indices(sizes).reshape(len(sizes), -1).T


def prepared(sampler, factors, rows=None, names=()):
    """The sampler, set up for a dataset with these factors."""
    count = 50 if factors is None else len(factors)
    data = ImageSet(np.zeros((count, 1), np.uint8), (1, 1, 1), None, factors, names)
    sampler.setup(data, np.arange(count) if rows is None else rows, 0)
    return sampler


def small_vae(model, dense=False, **options):
    """`model` is a name or an objective. A `dense` network has two layers, and is the quickest."""
    torch.manual_seed(0)
    objective = (OBJECTIVES.get(model) or WITH_SAMPLERS[model][0])() if isinstance(model, str) else model
    objective.setup(LATENTS)
    if dense:
        return VAE(MLPNetwork((3, 16, 16), LATENTS, []), objective, **options)
    return VAE(ConvNetwork((3, 16, 16), LATENTS, [16, 32], [4, 2], hidden=16), objective, **options)


def small_trainer(model, device="cpu", seed=0, optimizer=None, sampler=None, size=40, **options):
    stored = np.random.default_rng(0).integers(256, size=(50, 16, 16, 3), dtype=np.uint8)
    images = Images(stored, lambda rows, _: rows.permute(0, 3, 1, 2) / 255, torch.device(device))
    sampler = sampler or (WITH_SAMPLERS[model][1]() if model in WITH_SAMPLERS else Uniform())
    batches = Batches(images, prepared(sampler, grid(2, 5, 5)), size=size, latents=LATENTS)
    optimizer = optimizer or OptimizerSpec(torch.optim.Adam, {"lr": 1e-3})
    return Trainer(small_vae(model, **options), batches, seed=seed, optimizer=optimizer)


def same_bits(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)
