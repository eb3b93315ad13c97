"""What only a GPU can show. Run with `pytest -m gpu`."""

import pytest
import tiny
import torch
from trainers import OBJECTIVES, small_trainer

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")]


def losses_after(steps, trainer):
    for _ in range(steps):
        trainer.advance()
    return trainer.take_totals()


@pytest.mark.parametrize("model", OBJECTIVES)
def test_the_captured_step_is_trusted_and_follows_the_eager_one(model):
    eager, captured = (small_trainer(model, "cuda") for _ in range(2))
    eager.start(cuda_graph=False)
    captured.start()
    assert captured.is_captured
    expected = losses_after(10, eager)
    assert losses_after(10, captured) == pytest.approx(expected, rel=5e-3, abs=1e-2)


@pytest.mark.parametrize("model", OBJECTIVES)
def test_an_eager_step_never_waits_for_the_host(model):
    trainer = small_trainer(model, "cuda")
    trainer.update()
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.update()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.step.item() == 2


def test_an_objective_that_waits_for_the_host_trains_eagerly(caplog):
    trainer = small_trainer("beta_vae", "cuda")
    trainer.vae.objective.regularizer = lambda posterior: posterior.kl * (posterior.kl.item() > 0)
    trainer.start()
    assert not trainer.is_captured
    assert "Training eagerly" in caplog.text
    assert losses_after(3, trainer)["reconstruction"] > 0


@pytest.mark.parametrize("variant", ["null", "color", "noisy", "scream"])
def test_batches_are_drawn_inside_the_graph(tmp_path, shared, variant):
    assert tiny.run(tmp_path, "device=cuda", f"dataset.variant={variant}", f"data_dir={shared / 'data'}") == 0
    provenance = tiny.results(tmp_path)[0]["provenance"]
    assert (provenance["device"], provenance["cuda_graph"]) == ("cuda", True)


def test_deterministic_runs_do_not_depend_on_their_companions(tmp_path):
    sweep = ("-m", f"model={','.join(tiny.MODELS)}", "steps=50", "device=cuda", "deterministic=true")
    for at_once in (1, 4):
        assert tiny.start(tmp_path / str(at_once), *sweep, f"cluster.runs_at_once={at_once}").wait() == 0
    assert len(tiny.numbers(tmp_path / "4")) == 6
    assert tiny.numbers(tmp_path / "1") == tiny.numbers(tmp_path / "4")


def test_a_deterministic_run_resumes_to_the_same_bits(tmp_path):
    settings = ("model=factor_vae", "device=cuda", "deterministic=true")
    tiny.run(tmp_path / "whole", *settings)
    tiny.run_until(3, tmp_path / "parts", *settings)
    assert tiny.run(tmp_path / "parts", *settings) == 0
    assert tiny.numbers(tmp_path / "parts") == tiny.numbers(tmp_path / "whole")
