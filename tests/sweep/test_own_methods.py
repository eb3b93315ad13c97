"""An objective that owns its loss or its representation, through the three examples."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from safetensors.torch import load_file

from disweep import factory
from disweep.cli import main
from disweep.common.errors import InputError
from disweep.config import Config
from disweep.models import Batch, Objective
from disweep.models.networks import ConvNetwork
from disweep.models.training import storage
from disweep.models.vae import VAE
from disweep.results import records
from disweep.sweep.run import results

EXAMPLES = Path(__file__).parents[2] / "examples/three_methods"
METHODS = f"--config-dir={EXAMPLES}"
NAMES = ["info_vae", "jacobian_vae", "quantised_ae"]


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(EXAMPLES)])


def made_up_batch(size, latents, dtype=torch.float32):
    torch.manual_seed(0)
    images = torch.rand(1, 1, 8, 8, dtype=dtype).repeat(size, 1, 1, 1)
    normal = torch.zeros(size, latents, dtype=dtype)
    return Batch(images, normal, torch.rand(size, latents, dtype=dtype), torch.tensor(0))


@pytest.mark.parametrize("model", NAMES)
def test_an_example_resumes_to_the_same_bits(tmp_path, model):
    settings = (METHODS, f"model={model}", "device=cpu")
    assert tiny.run(tmp_path / "whole", *settings) == 0
    tiny.run_until(3, tmp_path / "parts", *settings)
    assert tiny.run(tmp_path / "parts", *settings) == 0
    assert tiny.numbers(tmp_path / "parts") == tiny.numbers(tmp_path / "whole")


def test_a_model_without_a_posterior_is_scored_on_its_own_codes(tmp_path, monkeypatch):
    pools, score = [], results.score_and_store
    monkeypatch.setattr(results, "score_and_store", lambda *a, **k: pools.append(a[2]) or score(*a, **k))
    assert tiny.run(tmp_path, METHODS, "model=quantised_ae", "optimizer.lr=0.01", "steps=20") == 0
    (result,) = tiny.results(tmp_path)
    folder = tiny.only_folder(tmp_path)

    assert (
        result["training"]["kl"] is result["training"]["elbo"] is result["scores"]["sampled"]["mig"] is None
    )
    assert "no posterior" in result["reasons"]["training"]["kl"]
    assert result["reasons"]["sampled"]["mig"]
    assert list(pd.read_csv(folder / records.LOSS_LOG)) == ["step", "loss", "reconstruction", "distance"]

    values = load_file(folder / records.WEIGHTS)["objective.values"]
    assert not torch.equal(values, torch.linspace(-0.5, 0.5, 10).repeat(10, 1))
    assert all(np.isin(column, own).all() for column, own in zip(pools[0].codes.T, values, strict=True))
    vae = factory.trained_vae(Config.read(result["config"]), storage.load(folder / records.WEIGHTS))
    assert torch.equal(vae.objective.values, values)
    assert vae.encode(torch.rand(2, 1, 16, 16))[1] is None
    assert main(["show", str(folder)]) == 0


def test_the_jacobian_penalty_estimates_the_squared_products_of_its_columns():
    from jacobian_vae import JacobianVAE

    batch = made_up_batch(4000, 3, torch.float64)
    network = ConvNetwork((1, 8, 8), 3, [4], [4], hidden=8).double()
    z = network.encode(batch.images[:1])[0]
    jacobian = torch.func.jacrev(lambda z: network.decode(z).sigmoid().flatten())(z)[:, 0]
    products = jacobian.T @ jacobian
    exact = (products - products.diagonal().diag()).square().sum()
    with torch.no_grad():
        penalty = JacobianVAE(1).loss(network, batch)["penalty"]
    assert penalty.item() == pytest.approx(exact.item(), rel=0.1, abs=0)


def test_the_mmd_is_zero_for_the_prior_and_the_closed_form_for_a_shifted_one():
    from info_vae import InfoVAE

    batch = made_up_batch(1500, 2)
    z = torch.randn(1500, 2)

    def mmd(shift):
        return InfoVAE(1, 0).terms(batch.posterior(z, z, z + shift))["mmd"].item()

    # With k = exp(-|x - y|² / 4) in two dimensions, E k = exp(-|shift|² / 8) / 2.
    assert mmd(0) == pytest.approx(0, abs=0.003)
    assert mmd(1) == pytest.approx(1 - np.exp(-2 / 8), abs=0.03)


@pytest.mark.parametrize(
    ("hook", "returned", "message"),
    [
        ("terms", {"regularizer": torch.zeros(()), "loss": torch.zeros(())}, "no term called `loss`"),
        ("terms", {"regularizer": torch.zeros(()), "step": torch.zeros(())}, "term `step`"),
        ("loss", torch.zeros(()), "must return a dict"),
        ("loss", {"loss": torch.zeros(4)}, "one number"),
    ],
)
def test_terms_that_would_be_misread_are_refused(hook, returned, message):
    objective = type("Mine", (Objective,), {hook: lambda *arguments: returned})()
    with pytest.raises(InputError, match=message):
        VAE(ConvNetwork((1, 8, 8), 3, [4], [4], hidden=8), objective)(made_up_batch(2, 3))


def test_an_objective_must_define_something(tmp_path, capsys):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/empty.yaml").write_text(
        "name: empty\n_target_: disweep.models.Objective\nstrengths: [1]"
    )
    assert tiny.run(tmp_path / "out", f"--config-dir={tmp_path}", "model=empty") == 2
    assert "must define regularizer or loss" in capsys.readouterr().err


def test_a_discriminator_is_not_kept(tmp_path):
    assert tiny.run(tmp_path, "model=factor_vae", "model.discriminator_width=8", "metrics=none") == 0
    assert not any("objective" in name for name in load_file(tiny.only_folder(tmp_path) / records.WEIGHTS))


@pytest.mark.parametrize(("name", "warnings"), [("Negated", 1), ("NegatedOpenly", 0)])
def test_a_layer_before_the_decoder_is_never_taken_for_having_learned_nothing(tmp_path, name, warnings):
    model = ["model=rounded", f"model._target_=rounded.{name}", "~model.copies", "metrics=none"]
    assert tiny.run(tmp_path, *model, "steps=250", "optimizer.lr=0.005") == 0
    (result,) = tiny.results(tmp_path)
    assert not result["learned_nothing"]
    assert ["`reconstruct`" in line for line in result["warnings"]] == [True] * warnings
    assert (result["training"]["kl"] is None) == (name == "Negated")
