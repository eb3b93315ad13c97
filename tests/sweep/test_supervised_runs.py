"""The methods of docs/supervision.md, from the command line to the stored run."""

import shutil

import numpy as np
import pytest
import tiny
import torch
from doc_examples import DOCS, examples

from disweep import factory
from disweep.common.few_labels import draw_labels
from disweep.config import Config
from disweep.datasets.sprites import Sprites
from disweep.models.training import storage
from disweep.results import records
from disweep.sweep.run import results

ON_PAIRS = ["gvae", "mlvae", "ada_gvae", "ada_mlvae"]
ON_LABELS = [*(f"s2_{model}" for model in tiny.MODELS), "supervised"]


def only_result(out):
    (result,) = tiny.results(out)
    return result


@pytest.mark.parametrize(
    "model",
    [
        pytest.param(m, marks=[pytest.mark.slow] * (m not in ("mlvae", "supervised")))
        for m in ON_PAIRS + ON_LABELS
    ],
)
def test_a_model_brings_its_sampler(tmp_path, model):
    assert tiny.run(tmp_path, f"model={model}", "steps=2", "metrics=none") == 0
    result = only_result(tmp_path)
    assert result["config"]["sampler"]["name"] == ("pairs" if model in ON_PAIRS else "labelled")
    assert result["config"]["model"]["display_name"]
    assert (result["training"]["kl"] is None) == (model == "supervised")
    assert "scored_on" not in result


def test_an_s2_run_resumes_is_rebuilt_without_data_and_validates_on_the_last_tenth(tmp_path, monkeypatch):
    words = [
        "model=s2_beta_vae",
        "model.sup_regularizer=l2",
        "sampler.labels=40",
        "sampler.corruption=binned",
    ]
    assert tiny.run(tmp_path / "whole", *words) == 0
    tiny.run_until(3, tmp_path / "cut", *words)
    assert tiny.run(tmp_path / "cut", *words) == 0
    assert tiny.numbers(tmp_path / "cut") == tiny.numbers(tmp_path / "whole")

    result = only_result(tmp_path / "cut")
    config = Config.read(result["config"])
    data = factory.build_dataset(config).open(config.data_dir)
    monkeypatch.setattr(Sprites, "open", None)
    vae = factory.trained_vae(config, storage.load(tiny.only_folder(tmp_path / "cut") / records.WEIGHTS))
    labels, scale = draw_labels(data.factors, count=40, corruption="binned"), vae.objective.sup_term.scale
    images = data.renderer(torch.device("cpu"))(torch.from_numpy(data.stored[labels.rows[36:]]), None)
    expected = (scale * vae.represent(images)[:, :5] - torch.from_numpy(labels.values[36:])).square().sum()
    assert scale != 1
    assert result["training"]["validation_loss"] == pytest.approx(expected.item(), rel=1e-5)


def test_scoring_says_which_distribution_it_used_and_uses_it(tmp_path, capsys, monkeypatch):
    correlations, score = [], results.score_posterior

    def watching(codes, logvar, factors, rows, **others):
        correlations.append([np.corrcoef(factors[at, 3:].T)[0, 1] for at in (rows.fit, slice(None))])
        return score(codes, logvar, factors, rows, **others)

    monkeypatch.setattr(results, "score_posterior", watching)
    for words, said in (
        ([], "Scored on the whole dataset, drawn uniformly, and not as sampler=correlated draws it."),
        (["scoring.distribution=training"], "Scored on the training distribution"),
        (["metrics=irs"], "sampler=correlated (mig), and on the whole dataset"),
    ):
        assert tiny.run(tmp_path, "sampler=correlated", *words) == 0
        assert said in only_result(tmp_path)["scored_on"]
        assert said in capsys.readouterr().out
    assert np.array(correlations) == pytest.approx(np.array([[0, 0], [1, 1], [0, 0]]), abs=0.15)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("model=ada_gvae sampler=uniform", "model=ada_gvae cannot train with sampler=uniform. It needs"),
        ("model=s2_beta_vae sampler=pairs dry_run=true", "sampler=labelled"),
        ("model=gvae latents=4", "Set latents=5 or more"),
        ("model=s2_beta_vae latents=4", "Set latents=5 or more"),
        ("model=ada_gvae holdout=0.1", "sampler=pairs cannot draw from dataset=sprites"),
        ("model=s2_beta_vae model.sup_regularizer=l1", "Choose from: cov, embed, l2, xent"),
        ("model=supervised +model.beta=1", "beta"),
        ("sampler=correlated scoring.distribution=training scoring.disjoint=true", "cannot be disjoint"),
    ],
)
def test_what_cannot_be_served_is_refused_before_training(tmp_path, capsys, words, reason):
    assert tiny.run(tmp_path, *words.split()) == 2
    assert reason in capsys.readouterr().err
    assert not list(records.run_folders(tmp_path))


def test_a_model_that_ignores_the_labels_is_told_so(tmp_path, capsys, caplog):
    factory.warn_once.cache_clear()
    assert tiny.run(tmp_path, "sampler=labelled", "dry_run=true") == 0
    assert "takes no supervision from sampler=labelled" in capsys.readouterr().err + caplog.text


def test_the_pages_own_s2_model_and_sampler_run(tmp_path, monkeypatch):
    shutil.copytree(DOCS.parent / "examples/my_method", tmp_path / "my_method")
    for example in examples(DOCS / "supervision.md"):
        (tmp_path / example.file).parent.mkdir(exist_ok=True)
        (tmp_path / example.file).write_text(example.code, encoding="utf-8")
    monkeypatch.setattr(tiny, "PLUGINS", tmp_path / "my_method")
    assert tiny.run(tmp_path / "s2", "model=s2_free_bits", "latents=2", "sampler.corruption=partial") == 0
    assert only_result(tmp_path / "s2")["training"]["validation_loss"] > 0
    assert tiny.run(tmp_path / "one", "sampler=one_value") == 0
    assert "not as sampler=one_value draws it" in only_result(tmp_path / "one")["scored_on"]


def test_a_run_that_would_end_before_its_first_label_gets_a_warning(tmp_path, capsys):
    assert tiny.run(tmp_path, "model=s2_dip_vae_ii", "model.sup_schedule=fine_tune", "dry_run=true") == 0
    assert "ends before it uses a label" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("schedule", "updates"), [("anneal", 50_000), ("fine_tune", 50_000), ("constant", 100_000)]
)
def test_s2_factor_vaes_schedules_end_when_its_authors_do(tmp_path, schedule, updates):
    """Their 100,000 steps are 50,000 updates. Without a schedule, the key keeps stored runs' identity."""
    settings = ("model=s2_factor_vae", f"model.sup_schedule={schedule}", "model.discriminator_width=8")
    assert tiny.run(tmp_path, *settings, "steps=1", "metrics=none") == 0
    model = only_result(tmp_path)["identity"]["model"]
    assert model["sup_steps"] == updates and "default_sup_steps" not in model
