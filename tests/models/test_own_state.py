"""Methods that keep state or draw numbers in their own way get the same numbers however they are run."""

import importlib
import inspect
import itertools
import random

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf
from trainers import same_bits, small_trainer

from disweep.models import Draw, Objective, Sampler
from disweep.models.training import storage
from disweep.models.training.attributes import Attributes
from disweep.models.training.generators import seeded

on_a_gpu = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")]
every_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=on_a_gpu)])


class Weighted(Objective):
    """Weighs the KL by `weight(self)`."""

    calls_of_all = 0

    def __init__(self, weight):
        super().__init__()
        self.weight, self.calls, self.average, self.history = weight, 0, None, []
        self.table, self.clock, self.counter = {"calls": 0.0}, Clock(), None
        self.register_buffer("kept", torch.zeros(()))
        self.register_buffer("not_kept", torch.zeros(()), persistent=False)
        self.register_buffer("queue", torch.zeros(0))
        self.on_the_host = torch.zeros(())

    def terms(self, posterior):
        weight = self.weight(self) + 0 * posterior.kl.detach()
        return {"regularizer": weight * posterior.kl, "weight": weight}


class Clock:
    time = 0

    def tick(self):
        self.time += 1
        return self.time


def counter(self):
    self.calls += 1
    return self.calls


def late_switch(self):
    return 1 + (counter(self) > 5)


def counter_in_a_dict(self):
    self.table["calls"] += 1
    return self.table["calls"]


def new_attribute(self):
    self.seen = getattr(self, "seen", 0) + 1
    return self.seen


def buffer_assigned_anew(self):
    self.kept = self.kept + 1
    return self.kept


def data_assigned_anew(self):
    self.not_kept.data = self.not_kept + 1
    return self.not_kept


def average_from_none(self):
    self.average = self.kept + 1 if self.average is None else self.average * 2
    return self.average


def growing_queue(self):
    self.queue = torch.cat([self.queue, self.kept[None] + 1])
    return self.queue.sum()


def growing_list(self):
    self.history.append(0)
    return len(self.history)


def iterator(self):
    self.counter = self.counter or itertools.count(1)
    return next(self.counter)


def class_attribute(self):
    Weighted.calls_of_all += 1
    return Weighted.calls_of_all


CALLS = 0


def module_global(self):
    global CALLS
    CALLS += 1
    return CALLS


def own_generator(self):
    if not hasattr(self, "random"):
        self.random = np.random.default_rng(0)
    return self.random.random()


CAPTURED = {
    "buffer in place": lambda self: self.kept.add_(1),
    "buffer that is not persistent": lambda self: self.not_kept.add_(1),
    "through .data": lambda self: self.not_kept.data.add_(1),
    "torch.rand_like": lambda self: torch.rand_like(self.kept),
}
ON_THE_HOST = {
    "helper object": lambda self: self.clock.tick(),
    "tensor on the host": lambda self: self.on_the_host.add_(1),
    "torch.rand on the host": lambda self: torch.rand(()),
    "np.random": lambda self: np.random.randn(),
    "random": lambda self: random.gauss(),
    **{
        weight.__name__: weight
        for weight in (
            *(counter, late_switch, counter_in_a_dict, new_attribute, buffer_assigned_anew),
            *(data_assigned_anew, average_from_none, growing_queue),
        )
    },
}
NOT_KEPT = {
    weight.__name__: weight
    for weight in (growing_list, iterator, class_attribute, module_global, own_generator)
}
WEIGHTS = CAPTURED | ON_THE_HOST | NOT_KEPT


def started(kind, device, *, resumed=None, seed=0, **options):
    global CALLS
    Weighted.calls_of_all = CALLS = 0
    trainer = small_trainer(Weighted(WEIGHTS[kind]), device, seed, size=4, dense=True)
    if resumed:
        trainer.restore(resumed)
    trainer.start(**options)
    return trainer


def weights_of(steps, *trainers):
    """The first trainer's weight at each step, while all take turns."""
    weights = []
    for _ in range(steps):
        for trainer in trainers:
            trainer.advance()
        weights.append([trainer.take_totals()["weight"] for trainer in trainers][0])  # noqa: RUF015
    return weights


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=on_a_gpu)])
@pytest.mark.parametrize("kind", WEIGHTS)
def test_a_method_gets_its_eager_numbers_on_a_gpu(kind, device, caplog):
    eager = weights_of(7, started(kind, device, cuda_graph=False))
    trainer = started(kind, device)
    assert trainer.snapshot()["step"] == trainer.step == 0
    assert weights_of(7, trainer) == eager and len(set(eager)) > 1
    assert trainer.is_captured == (kind in CAPTURED) == ("Training eagerly" not in caplog.text)


@every_device
@pytest.mark.parametrize("kind", [*CAPTURED, *ON_THE_HOST])
def test_a_method_resumes_to_its_numbers(kind, device, tmp_path, caplog):
    whole = started(kind, device)
    weights_of(4, whole)
    storage.save(tmp_path / "checkpoint", storage.Checkpoint(whole.snapshot(), {}))
    resumed = started(kind, device, resumed=storage.load(tmp_path / "checkpoint").tensors)
    assert weights_of(2, resumed) == weights_of(2, whole)
    assert "resumes without" not in caplog.text


@pytest.mark.parametrize("kind", NOT_KEPT)
def test_state_that_a_checkpoint_cannot_hold_is_named_on_resuming(kind, caplog):
    trainer = started(kind, "cpu")
    weights_of(1, trainer)
    started(kind, "cpu", resumed=trainer.snapshot())
    assert "resumes without `objective." in caplog.text


INSTALLED_METHOD = """
from disweep.models import Objective
from clock_library import Clock

CALLS = 0

class WarmUp(Objective):
    def __init__(self, by_global):
        super().__init__()
        self.clock, self.by_global = Clock(), by_global

    def terms(self, posterior):
        global CALLS
        if self.by_global:
            CALLS += 1
        weight = 1 + (self.clock.tick() > 5) + 0 * posterior.kl.detach()
        return {"regularizer": weight * posterior.kl, "weight": weight}
"""


@pytest.fixture(scope="module")
def installed_method(tmp_path_factory):
    packages = tmp_path_factory.mktemp("site-packages", numbered=False)
    (packages / "installed_method.py").write_text(INSTALLED_METHOD)
    (packages / "clock_library.py").write_text(inspect.getsource(Clock))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(packages)
        return importlib.import_module("installed_method").WarmUp


@every_device
def test_a_counter_in_a_librarys_object_is_neither_frozen_nor_lost(device, installed_method):
    whole, resumed = (small_trainer(installed_method(False), device, 0, size=4, dense=True) for _ in range(2))
    whole.start()
    assert weights_of(4, whole) == [1, 1, 1, 1]
    resumed.restore(whole.snapshot())
    resumed.start()
    assert weights_of(3, whole) == weights_of(3, resumed) == [1, 2, 2]


def test_the_globals_of_a_method_count_where_it_is_installed_as_a_package(installed_method, caplog):
    trainer = small_trainer(installed_method(True), "cpu", 0, size=4, dense=True)
    weights_of(1, trainer)
    trainer.restore(trainer.snapshot())
    assert "resumes without `objective.class.terms.CALLS`" in caplog.text


def test_a_librarys_cache_is_not_taken_for_state(tmp_path):
    objective = Weighted(counter)
    np.savez(tmp_path / "prior.npz", mean=[0.0])
    with np.load(tmp_path / "prior.npz") as objective.prior:
        pass
    objective.settings = OmegaConf.create({"warm_up": {"steps": 5}})
    before = Attributes(objective=objective)
    assert objective.settings.warm_up.steps == 5
    assert before.changed_on_the_host() == []


def test_a_scheduler_of_the_methods_own_counts_as_state():
    objective = Weighted(counter)
    objective.scheduler = torch.optim.lr_scheduler.StepLR(torch.optim.SGD([torch.zeros(())]), step_size=1000)
    before = Attributes(objective=objective)
    objective.scheduler.optimizer.step()
    objective.scheduler.step()
    assert "objective.scheduler.last_epoch" in before.changed_on_the_host()


@every_device
@pytest.mark.parametrize("kind", ["torch.rand_like", "torch.rand on the host", "np.random", "random"])
def test_random_numbers_follow_the_seed_and_not_the_companions(kind, device):
    alone = weights_of(2, started(kind, device))
    assert weights_of(2, started(kind, device), started(kind, device, seed=1)) == alone
    assert weights_of(2, started(kind, device, seed=1)) != alone


@every_device
def test_a_seeded_block_repeats_its_numbers_and_leaves_the_process_alone(device):
    def draws():
        return [
            torch.rand(()).item(),
            torch.rand((), device=device).item(),
            np.random.rand(),
            random.random(),
        ]

    with seeded(0, device):
        undisturbed = draws(), draws()
    with seeded(0, device):
        first = draws()
        with seeded(1, device):
            other = draws()
        assert (first, draws()) == undisturbed
    assert not set(first) & set(other)


class Epochs(Sampler):
    def setup(self, data, rows, seed):
        super().setup(data, rows, seed)
        self.register_buffer("cursor", torch.zeros((), dtype=torch.long))

    def draw(self, size, step, generator):
        self.cursor += size
        return Draw(self.rows[(self.cursor + torch.arange(size, device=step.device)) % len(self.rows)])


@every_device
def test_a_sampler_with_a_cursor_starts_at_zero_and_resumes(device):
    whole, resumed = (small_trainer("beta_vae", device, sampler=Epochs(), size=4) for _ in range(2))
    whole.start()
    whole.advance()
    resumed.restore(whole.snapshot())
    resumed.start()
    for trainer in (whole, resumed):
        trainer.advance()
        trainer.wait()
        assert trainer.batches.sampler.cursor == 8
    assert device == "cuda" or same_bits(whole.snapshot(), resumed.snapshot())
    assert not any("rows" in name for name in whole.snapshot() if name.startswith("attribute."))
