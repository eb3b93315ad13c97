"""What holds for every method with a sampler of its own, and that each learns what it should."""

import numpy as np
import pytest
import torch
from scipy.stats import ortho_group
from torch import nn
from trainers import WITH_SAMPLERS, grid, prepared, same_bits, small_trainer, small_vae

from disweep.models import Network
from disweep.models.few_labels import S2BetaVAE, Supervised
from disweep.models.objectives import BetaVAE
from disweep.models.samplers import Correlated, Labelled, Pairs, Uniform
from disweep.models.training.batches import Batches, Images
from disweep.models.training.optimizers import OptimizerSpec
from disweep.models.training.trainer import Trainer
from disweep.models.vae import VAE
from disweep.models.weak import GVAE, MLVAE, AdaGVAE, AdaMLVAE

every_method = pytest.mark.parametrize("method", WITH_SAMPLERS)


def after(steps, trainer):
    for _ in range(steps):
        trainer.update()
    return trainer.snapshot()


@every_method
def test_a_resumed_run_has_the_same_bits(method):
    trainer = small_trainer(method)
    half = after(2, trainer)
    resumed = small_trainer(method, seed=99)
    resumed.restore(half)
    assert same_bits(after(3, resumed), after(3, trainer))


@every_method
def test_a_whole_step_needs_no_value_on_the_host(method):
    trainer = small_trainer(method, "meta")
    trainer.update()
    assert trainer.totals["loss"].is_meta


@pytest.mark.parametrize("method", ["s2_factor_vae", "s2_beta_tcvae"])
def test_a_regularisers_parameters_are_trained_and_kept(method):
    trainer, rebuilt = small_trainer(method), small_vae(method)
    after(6, trainer)
    learned = trainer.vae.objective.sup_term.state_dict()
    assert not same_bits(rebuilt.objective.sup_term.state_dict(), learned)
    rebuilt.load_weights(trainer.vae.weights())
    assert same_bits(rebuilt.objective.sup_term.state_dict(), learned)


FACTORS = grid(8, 8, 8)


def mixed_images():
    """Made-up images that no direction among the factors describes better than another."""
    basis = ortho_group.rvs(256, random_state=0)[:3]
    pixels = torch.from_numpy((FACTORS - 3.5) @ basis * 6).sigmoid()
    return (255 * pixels).round().to(torch.uint8).reshape(-1, 1, 16, 16)


class Linear(Network):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = nn.Linear(256, 6), nn.Linear(3, 256)

    def encode(self, images):
        return self.encoder(images.flatten(1) - 0.5).chunk(2, dim=1)

    def decode(self, z):
        return self.decoder(z).reshape(-1, 1, 16, 16)


def trained(objective, sampler):
    torch.manual_seed(0)
    objective.setup(3)
    vae, stored = VAE(Linear(), objective), mixed_images()
    images = Images(stored.numpy(), lambda rows, _: rows / 255, torch.device("cpu"))
    batches = Batches(images, prepared(sampler, FACTORS), size=32, latents=3)
    after(400, Trainer(vae, batches, seed=0, optimizer=OptimizerSpec(torch.optim.Adam, {"lr": 0.01})))
    return vae.requires_grad_(False), stored / 255


def correlations(objective, sampler):
    """Of each factor with each latent, over all the images."""
    vae, images = trained(objective, sampler)
    return np.abs(np.corrcoef(FACTORS.T, vae.represent(images).T)[:3, 3:])


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def test_pairs_alone_leave_the_factors_mixed():
    assert correlations(BetaVAE(1), Pairs()).max(1).min() < 0.9


@pytest.mark.parametrize("kind", [AdaGVAE, slow(AdaMLVAE)])
def test_adaptive_sharing_gives_each_factor_a_latent(kind):
    assert correlations(kind(1), Pairs()).max(1).min() > 0.97


@pytest.mark.parametrize("kind", [slow(GVAE), MLVAE])
def test_labelled_pairs_put_each_factor_in_the_latent_of_its_number(kind):
    assert correlations(kind(1), Pairs()).diagonal().min() > 0.97


@pytest.mark.parametrize("name", ["xent", slow("l2"), slow("cov"), slow("embed")])
def test_a_few_labels_put_each_factor_in_the_latent_of_its_number(name):
    objective = S2BetaVAE(beta=1, gamma_sup=4, sup_regularizer=name)
    assert correlations(objective, Labelled()).diagonal().min() > 0.95


@pytest.mark.slow
def test_the_supervised_baseline_learns_the_factors():
    assert correlations(Supervised(gamma_sup=1), Labelled()).diagonal().min() > 0.97


@pytest.mark.slow
def test_a_model_of_correlated_factors_fails_on_the_combinations_that_it_never_saw():
    unseen, errors = np.abs(FACTORS[:, 1] - FACTORS[:, 2]) > 3, []
    for sampler in (Uniform(), Correlated([[1, 2]], sigma=0.04)):
        vae, images = trained(BetaVAE(1), sampler)
        errors.append((vae.decode(vae.represent(images)) - images)[unseen].square().mean())
    assert errors[1] > 5 * errors[0]
