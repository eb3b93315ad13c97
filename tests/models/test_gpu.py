"""The GPU's code, on a real device or the simulated one. docs/gpu.md says how to run these tests."""

from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from trainers import OBJECTIVES, WITH_SAMPLERS, small_trainer

from disweep.cli import main
from disweep.config import defaults
from disweep.models.training import batches
from disweep.models.training.optimizers import OptimizerSpec

EXAMPLES = Path(__file__).parents[2] / "examples"
NARROW = "study.adjust=[{model:[factor_vae,s2_factor_vae],set:['model.discriminator_width=8']}]"
SMALL = ("device=cuda", "steps=2", "eval_batches=1", "metrics=none", "batch_size=4")

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")]


def losses_after(steps, trainer):
    for _ in range(steps):
        trainer.advance()
    return trainer.take_totals()


@pytest.mark.parametrize("model", [*OBJECTIVES, *WITH_SAMPLERS])
def test_the_captured_step_is_trusted_and_follows_the_eager_one(model):
    eager, captured = (small_trainer(model, "cuda", size=8, dense=True) for _ in range(2))
    eager.start(cuda_graph=False)
    captured.start()
    assert captured.is_captured
    expected = losses_after(6, eager)
    assert losses_after(6, captured) == pytest.approx(expected, rel=5e-3, abs=1e-2)


def assert_captured(out, runs=1):
    assert [(each["status"], each["provenance"]["cuda_graph"]) for each in tiny.results(out)] == [
        ("done", True)
    ] * runs


def test_every_built_in_model_is_captured_and_measured_in_one_pack(tmp_path):
    """A step that waited for the host would not be captured."""
    models = defaults.names("model")
    assert tiny.run(tmp_path, "-m", f"model={','.join(models)}", NARROW, *SMALL) == 0
    assert_captured(tmp_path, len(models))


@pytest.mark.parametrize(
    ("folder", "settings"),
    [
        ("three_methods", "model=info_vae"),
        ("three_methods", "model=jacobian_vae"),
        ("three_methods", "model=quantised_ae holdout=0.1"),
        ("my_method", "model=free_bits network=dense dataset=blobs"),
        ("contrastive", "model=contrastive network=encoder"),
        ("my_method", "network=mlp likelihood=mse sampler=correlated"),
    ],
)
def test_every_example_is_captured_and_scored(tmp_path, folder, settings):
    words = tiny.words(tmp_path, *settings.split(), *SMALL[:3])
    # The tiny settings of a group do not fit another network or dataset.
    replaced = tuple(word.partition("=")[0] + "." for word in settings.split())
    words = [word for word in words if not word.startswith((*replaced, "--config-dir"))]
    assert main([*words, f"--config-dir={EXAMPLES / folder}"]) == 0
    assert_captured(tmp_path)


def test_a_fused_optimizer_resumes():
    def trainer():
        return small_trainer(
            "beta_vae", "cuda", optimizer=OptimizerSpec(torch.optim.Adam, {"fused": True}), dense=True
        )

    whole, resumed = trainer(), trainer()
    losses_after(2, whole)
    resumed.restore(whole.snapshot())
    assert losses_after(2, resumed) == pytest.approx(losses_after(2, whole))


def test_a_dataset_on_the_host_gives_the_same_batches(monkeypatch):
    resident = small_trainer("ada_gvae", "cuda").batches
    monkeypatch.setattr(batches, "_SHARE_OF_FREE_MEMORY", 0)
    fed = small_trainer("ada_gvae", "cuda").batches
    assert fed.images.resident is None and resident.images.resident is not None
    step = torch.zeros((), dtype=torch.long, device="cuda")
    assert torch.equal(fed.draw(step).images, resident.draw(step).images)


def test_vectors_fit_in_the_memory_that_an_earlier_dataset_left_cached(monkeypatch):
    torch.cuda.empty_cache()
    free = torch.cuda.mem_get_info()[0]
    stored = np.random.default_rng(0).normal(size=(1000, 1000)).astype(np.float32)
    torch.empty(50 << 20, dtype=torch.uint8, device="cuda")
    # There is room only if most of those 50 MB count as free.
    monkeypatch.setattr(batches, "_SHARE_OF_FREE_MEMORY", stored.nbytes / (free - (10 << 20)))
    images = batches.Images(stored, lambda rows, _: rows, torch.device("cuda"))
    assert np.array_equal(images.resident.cpu(), stored)


def test_the_doctor_finds_the_gpu_and_tries_the_capture(tmp_path, capsys):
    main(["doctor", *tiny.words(tmp_path, "device=cuda", "cluster.runs_at_once=1")[1:]])
    said = capsys.readouterr().out
    assert torch.cuda.get_device_name() in said and "The captured step agrees" in said


def test_an_objective_that_waits_for_the_host_trains_eagerly(caplog):
    trainer = small_trainer("beta_vae", "cuda")
    trainer.vae.objective.regularizer = lambda posterior: posterior.kl * (posterior.kl.item() > 0)
    trainer.start()
    assert not trainer.is_captured
    assert "Training eagerly" in caplog.text
    assert losses_after(3, trainer)["reconstruction"] > 0


@pytest.mark.parametrize("variant", ["color", "noisy", "scream"])
def test_batches_are_drawn_inside_the_graph(tmp_path, request, variant):
    painting = [f"data_dir={request.getfixturevalue('shared') / 'data'}"] if variant == "scream" else []
    assert tiny.run(tmp_path, *SMALL, f"dataset.variant={variant}", *painting) == 0
    assert_captured(tmp_path)


def test_deterministic_runs_do_not_depend_on_their_companions(tmp_path):
    sweep = ("-m", f"model={','.join(tiny.MODELS)}", NARROW, "steps=8", "device=cuda", "deterministic=true")
    for at_once in (1, 4):
        assert tiny.start(tmp_path / str(at_once), *sweep, f"cluster.runs_at_once={at_once}").wait() == 0
    assert len(tiny.numbers(tmp_path / "4")) == 6
    assert tiny.numbers(tmp_path / "1") == tiny.numbers(tmp_path / "4")


def test_a_deterministic_run_resumes_to_the_same_bits(tmp_path):
    settings = ("model=factor_vae", "model.discriminator_width=8", "device=cuda", "deterministic=true")
    tiny.run(tmp_path / "whole", *settings)
    tiny.run_until(3, tmp_path / "parts", *settings)
    assert tiny.run(tmp_path / "parts", *settings) == 0
    assert tiny.numbers(tmp_path / "parts") == tiny.numbers(tmp_path / "whole")
