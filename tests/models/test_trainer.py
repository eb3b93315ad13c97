import copy

import pytest
import torch
from trainers import LATENTS, OBJECTIVES, same_bits, small_trainer, small_vae

from disweep.models import Batch
from disweep.models.cpu.threads import computing_on
from disweep.models.training.capture import trusted_replay

every_model = pytest.mark.parametrize("model", OBJECTIVES)


def after(steps, trainer):
    for _ in range(steps):
        trainer.update()
    return trainer.snapshot()


@every_model
def test_three_steps_a_stop_and_three_more_are_six(model):
    whole = after(6, small_trainer(model))
    half = after(3, small_trainer(model))
    resumed = small_trainer(model, seed=99)
    resumed.restore(half)
    assert same_bits(after(3, resumed), whole)
    assert not same_bits(after(6, small_trainer(model, seed=1)), whole)


@every_model
def test_the_bits_do_not_depend_on_the_number_of_threads(model):
    snapshots = []
    for threads in (1, 3):
        with computing_on(threads):
            snapshots.append(after(3, small_trainer(model)))
    assert same_bits(*snapshots)


def test_updates_are_torchs_adam_with_each_networks_own_settings():
    trainer, twin = small_trainer("factor_vae"), small_trainer("factor_vae")
    start = copy.deepcopy(twin.vae.state_dict())
    optimizers = [
        torch.optim.Adam(twin.vae.network.parameters(), lr=1e-3),
        torch.optim.Adam(twin.vae.objective.parameters(), lr=1e-4, betas=(0.5, 0.9)),
    ]
    for _ in range(2):
        trainer.update()
        terms = twin.vae(twin.batches.draw(twin.step))
        (terms["loss"] + terms["auxiliary"]).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    torch.testing.assert_close(trainer.vae.state_dict(), twin.vae.state_dict())
    assert not any(torch.equal(start[name], value) for name, value in trainer.vae.state_dict().items())


@pytest.mark.slow
@every_model
def test_the_forward_pass_and_loss_compile_as_one_graph(model):
    vae = small_vae(model)
    batch = Batch(torch.rand(8, 3, 16, 16), torch.randn(8, LATENTS), torch.rand(8, LATENTS), torch.tensor(3))
    torch.compiler.reset()
    compiled = torch.compile(vae, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(batch), vae(batch), rtol=1e-4, atol=1e-4)


@every_model
def test_a_whole_step_needs_no_value_on_the_host(model):
    """The meta device holds no values, so anything that would wait for a GPU raises there."""
    trainer = small_trainer(model, "meta")
    trainer.update()
    assert trainer.totals["loss"].is_meta


def test_bfloat16_is_close_to_float32_but_not_the_same():
    exact, reduced = (
        after(2, small_trainer("factor_vae", bfloat16=flag))["total.loss"] for flag in (False, True)
    )
    assert reduced.item() == pytest.approx(exact.item(), rel=0.02)
    assert reduced != exact


def frozen_batch(trainer):
    def replay():
        trainer.batches.seed(lambda name: 0)
        trainer.update()

    return replay


def frozen_discriminator(trainer):
    def replay():
        kept = copy.deepcopy(trainer.vae.objective.state_dict())
        trainer.update()
        trainer.vae.objective.load_state_dict(kept)

    return replay


def refused(trainer):
    trainer.update()
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize(
    "capture", [frozen_batch, frozen_discriminator, refused, lambda trainer: lambda: None]
)
def test_a_faulty_capture_is_dropped_with_a_warning_and_leaves_no_trace(capture, caplog):
    expected = after(2, small_trainer("factor_vae"))
    trainer = small_trainer("factor_vae")
    assert trusted_replay(trainer, capture) is None
    assert "Training eagerly" in caplog.text
    assert same_bits(after(2, trainer), expected)


def test_a_faithful_capture_is_used():
    trainer = small_trainer("factor_vae")
    assert trusted_replay(trainer, lambda trainer: trainer.update) == trainer.update
    assert trainer.step == 0
