"""Runs without a decoder, on vectors, with few labelled rows, and with a vector for each unit."""

import numpy as np
import pytest
import tiny
import torch
from PIL import Image

import disweep
from disweep.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::disweep.ScoreWarning")

METHODS = """
import torch
from disweep.models import Network, Objective


class Encoder(Network):
    def __init__(self, shape, latents):
        super().__init__()
        self.linear = torch.nn.Linear(torch.Size(shape).numel(), latents)

    def encode(self, images):
        mean = self.linear(images.flatten(1))
        return mean, torch.zeros_like(mean)


class Spread(Objective):
    def loss(self, network, batch):
        return {"loss": (network.encode(batch.images)[0].std(0) - 1).square().sum()}


class Slots(Objective):
    def regularizer(self, posterior):
        return posterior.kl

    def represent(self, mean, logvar):
        return mean[:, :, None] * torch.tensor([0.6, 0.8, 0.0])


class Noisy(Slots):
    def represent(self, mean, logvar):
        return mean + torch.randn_like(mean)
"""
ROWS = {"metrics": "mig", "fit_rows": 300, "test_rows": 100}


@pytest.fixture(scope="module")
def conf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conf")
    (folder / "other_kinds.py").write_text(METHODS)
    for group, name in (("network", "Encoder"), ("model", "Spread"), ("model", "Slots"), ("model", "Noisy")):
        (folder / group).mkdir(exist_ok=True)
        text = f"name: {name.lower()}\n_target_: other_kinds.{name}\n" + "strengths: [1]\n" * (
            group == "model"
        )
        (folder / group / f"{name.lower()}.yaml").write_text(text)
    return folder


@pytest.fixture(autouse=True)
def quick_plots(monkeypatch):
    monkeypatch.setattr("disweep.show.figures._MOST_PLOTTED", 1)


def train(conf, out, *overrides):
    replaced = tuple(f"{word.partition('=')[0]}." for word in overrides)
    settings = [f"{key}={value}" for key, value in tiny.SETTINGS.items() if not key.startswith(replaced)]
    assert main(["run", f"--config-dir={conf}", *settings, "latents=3", f"out={out}", *overrides]) == 0
    return disweep.load_run(tiny.only_folder(out), config_dir=conf)


def shown(run, conf):
    assert main(["show", str(run.folder), f"--config-dir={conf}"]) == 0
    return {path.stem for path in run.folder.glob("**/*.png")}, (run.folder / "show/index.html").read_text()


def test_a_method_without_a_decoder_is_scored_with_a_null_reconstruction(conf, tmp_path):
    run = train(
        conf, tmp_path, "model=spread", "network=encoder", "holdout=0.1", "score_every=3", "threads=1"
    )
    assert (run.result["training"]["reconstruction"], run.result["learned_nothing"]) == (None, False)
    assert run.result["reasons"]["training"]["reconstruction"] == "The model has no decoder."
    assert run.scores["mean"]["mig"] > 0
    pictures, page = shown(run, conf)
    assert pictures == {"latents", "matrices", "training"}
    assert "The model has no decoder" in page


def test_vectors_keep_their_values_and_only_the_labelled_rows_score(conf, tmp_path):
    random = np.random.default_rng(0)
    factors = random.integers(4, size=(500, 2)).astype(float)
    vectors = (100 * factors @ random.normal(size=(2, 7)) + random.normal(size=(500, 7))).astype(np.float32)
    factors[::2] = np.nan
    np.savez(tmp_path / "cells.npz", images=vectors / 50, factors=factors)
    data = ["dataset=npz", f"dataset.path={tmp_path}/cells.npz", "network=mlp", "likelihood=mse"]
    run = train(conf, tmp_path / "out", *data)
    assert "Only the 250 of 500 rows that have every factor are scored." in run.result["warnings"]
    assert disweep.score_encoder(run, run.open_data(), **ROWS)["mig"] == pytest.approx(
        run.scores["mean"]["mig"]
    )
    assert shown(run, conf)[0] == {"latents", "matrices", "training"}

    assert main(["encode", str(run.folder), "--out", str(tmp_path / "codes.npz")]) == 0
    with np.load(tmp_path / "codes.npz") as file, torch.no_grad():
        np.testing.assert_array_equal(file["factors"], factors[1::2])
        expected = run.network.encode(torch.from_numpy(vectors[1::2] / 50))[0]
        np.testing.assert_allclose(file["codes"], expected, atol=1e-4)
    torch.testing.assert_close(run(vectors[1::2] / 50), expected)
    with pytest.raises(disweep.InputError, match="7"):
        run(vectors[:, :3])


def test_a_vector_for_each_unit_scores_as_its_first_component_and_says_so(conf, tmp_path):
    run = train(conf, tmp_path / "slots", "model=slots")
    assert any("first principal component" in warning for warning in run.result["warnings"])
    card = disweep.score_encoder(run, run.open_data(), **ROWS)
    assert any("(rows, 3, 3)" in warning for warning in card.warnings)
    for means in (run.encode, lambda images: run.encode(images)[0][:, None, :, None]):
        assert disweep.score_encoder(means, run.open_data(), **ROWS)["mig"] == pytest.approx(
            card["mig"], abs=1e-3
        )
    assert card["mig"] == pytest.approx(run.scores["mean"]["mig"])
    assert "first principal component" in shown(run, conf)[1]


def test_a_runs_own_pictures_never_become_its_data(conf, tmp_path):
    for number in range(20):
        Image.new("L", (16, 16), 10 * number).save(tmp_path / f"{number:02}.png")
    data = "dataset=folder", f"dataset.path={tmp_path}", "dataset.size=16", "metrics=none"
    run = train(conf, tmp_path / "results", *data)
    assert main(["show", str(run.folder), "--out", str(tmp_path / "page")]) == 0
    assert list(run.folder.glob("*.png")) and list(tmp_path.glob("page/**/*.png"))
    assert len(run.open_data()) == 20
    assert train(conf, tmp_path / "results", *data).folder == run.folder


def test_a_small_table_warns_of_fitted_test_rows_and_its_codes_are_no_reconstruction(conf, tmp_path):
    random = np.random.default_rng(0)
    np.savez(
        tmp_path / "few.npz", images=random.normal(size=(30, 3)), factors=random.integers(3, size=(30, 2))
    )
    data = "dataset=npz", f"dataset.path={tmp_path}/few.npz", "network=mlp", "likelihood=mse"
    run = train(conf, tmp_path / "out", *data)
    assert "100% of the test rows are also fitting rows" in str(run.result["warnings"])
    assert disweep.score_encoder(run.encode, run.open_data(), **ROWS)["mig"] == run.scores["mean"]["mig"]
    assert "also fitting" not in str(
        disweep.score_encoder(run, run.open_data(), disjoint=True, **ROWS).warnings
    )


def test_score_encoder_repeats_a_run_whose_codes_are_drawn_at_random(conf, tmp_path):
    run = train(conf, tmp_path, "model=noisy")
    assert disweep.score_encoder(run, run.open_data(), **ROWS)["mig"] == run.scores["mean"]["mig"]
