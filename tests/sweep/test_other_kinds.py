"""Methods without a decoder, and data that is no image, from the command line to the stored run."""

from pathlib import Path

import numpy as np
import pytest
import tiny
import torch

import disweep
from disweep.cli import main
from disweep.common.errors import InputError
from disweep.results import records

CONTRASTIVE = f"--config-dir={Path(__file__).parents[2] / 'examples/contrastive'}"


def run(out, *settings):
    """A tiny run, without the tiny settings of a group whose member is replaced."""
    replaced = tuple(
        f"{word.partition('=')[0]}." for word in settings if word.startswith(("network=", "dataset="))
    )
    words = [word for word in tiny.words(out, "device=cpu") if not word.startswith(replaced)]
    given = tuple(f"{word.partition('=')[0]}=" for word in settings)
    return main([*(word for word in words if not word.startswith(given)), *settings])


@pytest.fixture(scope="module")
def vectors(tmp_path_factory):
    """Made-up measurements far from 0 and 1, which mix three factors linearly."""
    random = np.random.default_rng(0)
    factors = random.integers(8, size=(600, 3))
    values = (5000 + 100 * factors @ random.normal(size=(3, 20))).astype(np.float32)
    np.savez(path := tmp_path_factory.mktemp("vectors") / "cells.npz", images=values, factors=factors)
    return values, ("dataset=npz", f"dataset.path={path}")


@pytest.mark.parametrize("network", [["network=encoder", "network.hidden=32"], []])
def test_a_contrastive_method_is_scored_and_has_no_reconstruction(tmp_path, network):
    """The second network has a decoder, which this method never trains."""
    assert run(tmp_path, CONTRASTIVE, "model=contrastive", *network) == 0
    (result,) = tiny.results(tmp_path)
    assert result["training"]["reconstruction"] is result["training"]["elbo"] is None
    assert "decoder" in result["reasons"]["training"]["reconstruction"]
    assert result["scores"]["mean"]["mig"] >= 0 and not result["learned_nothing"]
    assert not (tiny.only_folder(tmp_path) / records.TRAVERSALS).exists()
    with pytest.raises(InputError, match="decoder"):
        disweep.load_run(tiny.only_folder(tmp_path)).decode(torch.zeros(1, 10))


def test_vectors_in_any_units_are_learned_and_decoded_in_those_units(tmp_path, vectors):
    values, dataset = vectors
    settings = ("network=mlp", "network.hidden=[32]", "likelihood=mse", "steps=200", "optimizer.lr=0.01")
    assert run(tmp_path, *dataset, *settings, "eval_batches=40") == 0
    training = tiny.results(tmp_path)[0]["training"]
    variance = values.astype(float).var(0).sum()
    assert training["mean_image_reconstruction"] == pytest.approx(variance, rel=0.1)
    assert training["reconstruction"] < 0.05 * variance and training["least_reconstruction"] == 0
    vae = disweep.load_run(tiny.only_folder(tmp_path)).vae
    decoded = vae.decode(vae.represent(torch.from_numpy(values))).detach().numpy()
    assert np.square(decoded - values).sum(1).mean() < 0.05 * variance


@pytest.mark.parametrize(
    ("settings", "cure"),
    [
        ("network=mlp", "Use likelihood=mse"),
        ("network=mlp likelihood=gaussian", "Use likelihood=mse"),
        ("likelihood=mse", "Use network=mlp"),
        ("likelihood=mse network=mlp network.hidden=64", "as in [256,256]"),
        ("likelihood=mse network=encoder", "has no `decode`"),
    ],
)
def test_what_does_not_fit_the_data_is_refused_before_training(tmp_path, capsys, vectors, settings, cure):
    assert run(tmp_path, CONTRASTIVE, *vectors[1], *settings.split()) == 2
    assert cure in capsys.readouterr().err
    assert not list(records.run_folders(tmp_path))
