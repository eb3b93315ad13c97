"""objectives.json holds what disentanglement_lib 1.5 computes on one fixed batch."""

import copy
import json
import math
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

from disweep.models import Posterior
from disweep.models.cpu import bernoulli_loss as reconstruction_loss
from disweep.models.factor_vae import FactorVAE, shuffle_columns
from disweep.models.losses import kl_per_latent
from disweep.models.objectives import (
    DIPVAEI,
    DIPVAEII,
    AnnealedVAE,
    BetaTCVAE,
    BetaVAE,
    third_central_moments,
)

REFERENCE = json.loads((Path(__file__).parent / "objectives.json").read_text())
CLASSES = {
    "beta_vae": BetaVAE,
    "beta_tcvae": BetaTCVAE,
    "annealed_vae": AnnealedVAE,
    "dip_vae_i": DIPVAEI,
    "dip_vae_ii": DIPVAEII,
}


def posterior(mean, logvar=None, z=None, step=0):
    mean = torch.as_tensor(mean, dtype=torch.float32)
    logvar = torch.zeros_like(mean) if logvar is None else torch.as_tensor(logvar)
    z = mean if z is None else torch.as_tensor(z)
    uniform = torch.rand(mean.shape, generator=torch.Generator().manual_seed(0))
    return Posterior(mean, logvar, z, kl_per_latent(mean, logvar).sum(), torch.tensor(step), uniform)


@pytest.mark.parametrize("case", REFERENCE["cases"], ids=lambda case: case["objective"])
def test_regularizers_match_the_reference(case):
    settings = {key: value for key, value in case.items() if key not in ("objective", "step", "regularizer")}
    batch = posterior(REFERENCE["mean"], REFERENCE["logvar"], REFERENCE["z"], case["step"])
    assert batch.kl.item() == pytest.approx(REFERENCE["kl"], rel=1e-4)
    value = CLASSES[case["objective"]](**settings).regularizer(batch)
    assert value.item() == pytest.approx(case["regularizer"], rel=1e-4)


@pytest.mark.parametrize("batch", [1, 7, 64])
def test_zero_logits_cost_log_two_a_pixel_at_any_batch_size(batch):
    images = torch.rand(batch, 1, 64, 64).round()
    assert reconstruction_loss(torch.zeros_like(images), images).item() == pytest.approx(2839.1, abs=0.05)


def test_dip_i_has_no_penalty_when_the_means_are_white():
    batch = posterior([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    assert DIPVAEI(10, 100).regularizer(batch) == batch.kl


def test_lambda_od_and_lambda_d_weigh_their_own_entries():
    batch = posterior([[2, 2], [-2, -2]])  # every covariance is 4
    assert DIPVAEI(1, 0).regularizer(batch) - batch.kl == 2 * 4**2
    assert DIPVAEI(0, 1).regularizer(batch) - batch.kl == 2 * 3**2
    assert DIPVAEII(0, 1).regularizer(batch) - batch.kl == 2 * 4**2


def test_third_moments_are_those_of_samples_from_the_mixture():
    torch.manual_seed(0)
    mean, variances = torch.rand(5, 3) ** 3 * 3, torch.rand(5, 3)
    centred = mean - mean.mean(0)
    z = (centred + variances.sqrt() * torch.randn(100_000, 5, 3)).reshape(-1, 3)
    sampled = torch.einsum("bi,bj,bk->ijk", z, z, z) / len(z)
    assert sampled.abs().max() > 0.3
    torch.testing.assert_close(third_central_moments(centred, variances), sampled, atol=0.04, rtol=0)
    batch = posterior(mean, variances.log())
    added = DIPVAEII(1, 1, third_moment=200).regularizer(batch) - DIPVAEII(1, 1).regularizer(batch)
    assert added.item() == pytest.approx(200 * sampled.square().sum().item(), rel=0.05)


def test_identical_posteriors_log_no_total_correlation():
    batch = posterior(torch.ones(4, 10), z=torch.randn(4, 10))
    assert BetaTCVAE(6).terms(batch)["tc"].item() == pytest.approx(0, abs=1e-4)


def test_shuffling_keeps_each_columns_values_and_breaks_the_rows():
    z = torch.tensor([[1.0, 10], [2, 20], [3, 30]])
    shuffled = shuffle_columns(z, torch.tensor([[0.9, 0.1], [0.1, 0.7], [0.5, 0.3]]))
    assert shuffled.tolist() == [[2, 10], [3, 30], [1, 20]]


@pytest.mark.parametrize("output_scale", [1, 300], ids=["ordinary", "clipped"])
def test_each_factor_vae_loss_moves_its_own_network_as_the_textbook_form_does(output_scale):
    torch.manual_seed(0)
    objective = FactorVAE(30, discriminator_layers=3, discriminator_width=16)
    objective.setup(4)
    objective.discriminator[-1].weight.data *= output_scale
    layers = copy.deepcopy(objective.discriminator)
    z = torch.randn(12, 4, requires_grad=True)
    batch = posterior(torch.zeros(12, 4), z=z)

    def logits(rows):
        for layer in layers[:-1]:
            rows = F.leaky_relu(layer(rows), 0.2)
        return layers[-1](rows)

    def log_probability(rows, label):
        return logits(rows).softmax(1)[:, label].clamp(1e-6, 1 - 1e-6).log().mean()

    penalty = 30 * (logits(z)[:, 0] - logits(z)[:, 1]).mean()
    loss = -(log_probability(z, 0) + log_probability(shuffle_columns(z, batch.uniform), 1)) / 2
    expected = torch.autograd.grad(penalty, z) + torch.autograd.grad(loss, list(layers.parameters()))

    terms = objective.terms(batch)
    (terms["regularizer"] + terms["auxiliary"]).backward()
    torch.testing.assert_close([terms["regularizer"], terms["auxiliary"]], [penalty, loss])
    actual = (z.grad, *(parameter.grad for parameter in objective.parameters()))
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4)


def test_the_discriminator_has_the_studys_size_and_optimiser():
    objective = FactorVAE(30)
    objective.setup(10)
    assert sum(parameter.numel() for parameter in objective.parameters()) == 5_018_002
    assert objective.adam_settings() == {"lr": 1e-4, "betas": (0.5, 0.9), "eps": 1e-8}
    assert objective.discriminator[1].weight.abs().max().item() == pytest.approx(
        math.sqrt(6 / 2000), rel=1e-3
    )
