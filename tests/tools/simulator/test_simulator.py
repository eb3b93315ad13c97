"""The simulator obeys CUDA's rules, and catches bugs that are seeded into the product."""

from contextlib import nullcontext

import pytest
import torch
from trainers import same_bits, small_trainer

from disweep.models.training import capture
from disweep.models.training.trainer import Trainer

pytestmark = pytest.mark.gpu
Hazard = pytest.importorskip("simulated_cuda", reason="needs the simulated GPU: see docs/gpu.md").Hazard


@pytest.fixture(autouse=True)
def idle():
    """A trainer that is dropped with steps queued is itself a hazard, for whatever is allocated next."""
    yield
    torch.cuda.synchronize()


def gpu(*shape):
    return torch.ones(shape, device="cuda")


@pytest.mark.parametrize(
    "bad",
    [
        lambda: gpu(2) + torch.ones(2),
        lambda: gpu(2).numpy(),
        lambda: torch.ones(2)[gpu(1).long()],
        lambda: torch.ones(()).add_(gpu()),
        lambda: torch.nn.Linear(2, 2)(gpu(1, 2)),
        lambda: torch.rand(2, device="cuda", generator=torch.Generator()),
        lambda: torch.rand(2, generator=torch.Generator("cuda")),
        lambda: torch.Generator("cuda").set_state(torch.get_rng_state()),
    ],
)
def test_refused(bad):
    with pytest.raises((RuntimeError, TypeError), match=r"device|wrong size"):
        bad()


@pytest.mark.parametrize(
    "wait",
    [
        lambda x: x.sum().item(),
        torch.nonzero,
        lambda x: bool(x[0]),
        lambda x: x[x > 0],
        lambda x: x.cpu(),
        lambda x: x.tolist(),
        lambda x: torch.tensor(1.0, device="cuda"),
        lambda x: x[[0, 1]],
    ],
)
def test_no_waiting_in_a_capture(wait):
    x = gpu(2)
    wait(x)
    with pytest.raises(RuntimeError, match="capturing"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        wait(x)


def test_a_capture_does_nothing_and_a_replay_has_frozen_numbers():
    x, graph, number, host = gpu(2), torch.cuda.CUDAGraph(), 2, torch.tensor(1.0)
    with torch.cuda.graph(graph):
        y = x.mul_(number) + host
        noise = torch.rand(3, device="cuda")
    assert x.tolist() == [1, 1]
    number, drawn = 5, []
    host += 7
    for _ in range(2):
        graph.replay()
        drawn.append(noise.tolist())
    assert (x.tolist(), y.tolist()) == ([4, 4], [5, 5]) and drawn[0] != drawn[1]


def trained(steps=4, **options):
    trainer = small_trainer("factor_vae", "cuda")
    trainer.start(**options)
    for _ in range(steps):
        trainer.advance()
    return trainer


def test_a_replay_gives_the_eager_bits():
    captured = trained()
    assert captured.is_captured and same_bits(captured.snapshot(), trained(cuda_graph=False).snapshot())


def test_seeded_unregistered_generators(monkeypatch, caplog):
    register = torch.cuda.CUDAGraph.register_generator_state
    monkeypatch.setattr(
        torch.cuda.CUDAGraph,
        "register_generator_state",
        lambda graph, each: each is torch.cuda.default_generators[0] and register(graph, each),
    )
    assert not trained().is_captured and "not in capture mode" in caplog.text


def test_seeded_sampler_left_on_the_host():
    trainer = small_trainer("beta_vae", "cuda")
    trainer.batches.sampler.cpu()
    with pytest.raises(RuntimeError, match="generator"):
        trainer.update()


def test_seeded_stream_that_does_not_wait(monkeypatch):
    monkeypatch.setattr(capture, "unused_stream", lambda trainer: torch.cuda.Stream())
    with pytest.raises(Hazard):
        trained()


def test_seeded_totals_read_off_the_stream(monkeypatch):
    trainer = trained()
    monkeypatch.setattr(Trainer, "on_stream", lambda self: nullcontext())
    with pytest.raises(Hazard):
        trainer.take_totals()


def test_seeded_step_that_moves(monkeypatch, caplog):
    update = Trainer.update

    def rebinding(self):
        self.step = self.step.clone()
        update(self)

    monkeypatch.setattr(Trainer, "update", rebinding)
    trainer = trained()
    trainer.take_totals()
    assert not trainer.is_captured and "step counter" in caplog.text
