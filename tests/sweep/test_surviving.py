"""Stops, kills, damaged checkpoints and full disks end with the numbers of an undisturbed run."""

import errno
import signal
from dataclasses import replace
from pathlib import Path

import pytest
import tiny
import torch

from disweep.models.training import storage
from disweep.results import records
from disweep.sweep.devices import configured
from disweep.sweep.execution.pack import Observer, Pack
from disweep.sweep.execution.signals import StopRequest
from disweep.sweep.jobs import plans_in
from disweep.sweep.run.state import RunState

EVERY_STEP = ("checkpoint_seconds=1e-9", "log_every=4", "device=cpu")


def resumed_from(out):
    return tiny.results(out)[0]["provenance"]["from_step"]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed")
    tiny.run(out, *EVERY_STEP)
    return tiny.numbers(out)


@pytest.mark.parametrize(
    "model",
    [("model=factor_vae", "model.discriminator_width=16"), ("model=annealed_vae", "dataset.variant=noisy")],
    ids=["factor_vae", "annealed_vae"],
)
def test_ctrl_c_checkpoints_and_the_run_resumes_to_the_same_bits(tmp_path, capsys, model):
    tiny.run(tmp_path / "whole", *model, "device=cpu")
    tiny.run_until(3, tmp_path / "parts", *model, "device=cpu")
    status = tiny.status(tmp_path / "parts", capsys)
    assert (status["missing"], status["progress"]) == (1, 0.5)
    assert tiny.run(tmp_path / "parts", *model, "device=cpu") == 0
    assert resumed_from(tmp_path / "parts") == 3
    assert tiny.numbers(tmp_path / "parts") == tiny.numbers(tmp_path / "whole")


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:-9000] + bytes(9000)], ids=["cut off", "zeroed"]
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path, undisturbed, damage, capsys):
    tiny.run_until(3, tmp_path, *EVERY_STEP)
    tiny.run_until(5, tmp_path, "log_every=4", "device=cpu")
    checkpoint = tiny.only_folder(tmp_path) / records.CHECKPOINT
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    assert tiny.run(tmp_path, *EVERY_STEP) == 0
    assert "damaged" in capsys.readouterr().err
    assert (resumed_from(tmp_path), tiny.numbers(tmp_path)) == (3, undisturbed)


def test_a_full_disk_keeps_the_last_good_checkpoint(tmp_path, monkeypatch, undisturbed, capsys):
    tiny.run_until(2, tmp_path, *EVERY_STEP)
    write = Path.write_bytes

    def write_half(path, content):
        if "safetensors" not in path.name:
            return write(path, content)
        write(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_half)
        assert tiny.run(tmp_path, *EVERY_STEP) == 1
    assert "No space" in tiny.status(tmp_path, capsys)["failures"][0]["cause"]
    assert storage.load_checkpoint(tiny.only_folder(tmp_path)).tensors["step"] == 2
    assert tiny.run(tmp_path, *EVERY_STEP) == 0
    assert (resumed_from(tmp_path), tiny.numbers(tmp_path)) == (2, undisturbed)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_sweep_whose_parent_is_ended_resumes(tmp_path, script, capsys, number):
    sweep = ("-m", "model=scripted", "strength=all", "steps=200", "checkpoint_seconds=0.2", "device=cpu")
    tiny.run(tmp_path / "whole", *sweep, "cluster.workers=1")
    (script / "slow").touch()
    out = tmp_path / "parts"
    process = tiny.start(out, *sweep, "cluster.workers=2")
    try:
        tiny.wait_until(lambda: len(list(out.rglob(records.CHECKPOINT))) == 2)
        status = tiny.status(out, capsys)
    finally:
        process.send_signal(number)
        process.wait()
    assert (status["running"], status["queued"]) == (2, 1)
    tiny.wait_until(lambda: tiny.status(out, capsys)["missing"] == 3)
    (script / "slow").unlink()
    assert tiny.run(out, *sweep, "cluster.workers=1") == 0
    assert resumed_from(out) > 0
    assert tiny.numbers(out) == tiny.numbers(tmp_path / "whole")


def test_a_run_that_another_process_holds_is_left_to_it(tmp_path, capsys):
    tiny.run_until(1, tmp_path)
    held = RunState(plans_in(tmp_path)[0].jobs[0])
    assert tiny.run(tmp_path) == 1
    held.release()
    assert "another process" in capsys.readouterr().err
    assert tiny.results(tmp_path) == []


def test_runs_that_take_turns_step_by_step_and_are_scored_elsewhere_give_the_same_numbers(tmp_path):
    """This is how a GPU is shared, less the streams."""
    tiny.run(
        tmp_path / "apart", "-m", "model=beta_vae,beta_tcvae", "seed=0,1", "cluster.workers=1", "device=cpu"
    )
    order = []

    class Recorder(Observer):
        def stepped(self, run):
            order.append(run.job.label)

    (frozen,) = plans_in(tmp_path / "apart")
    jobs = [
        replace(job, folder=tmp_path / "together" / job.folder.relative_to(tmp_path / "apart"))
        for job in frozen.jobs
    ]
    with configured(jobs[0].config, threads=1):
        outcomes = Pack([torch.device("cpu")], StopRequest(), Recorder(), at_once=3, scorers=1).run(jobs)
    assert [outcome.status for outcome in outcomes] == ["done"] * 4
    assert len(set(order[:3])) == 3
    assert tiny.numbers(tmp_path / "together") == tiny.numbers(tmp_path / "apart")
