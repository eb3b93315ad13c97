"""How runs share a launch: their order, their hours, one model among twins, a device, and a folder."""

import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
import tiny
import torch

from disweep.common.files import sharing_cure
from disweep.results import records
from disweep.sweep import devices
from disweep.sweep.execution.pack import Observer, Pack
from disweep.sweep.execution.signals import StopRequest
from disweep.sweep.execution.workers import Workers
from disweep.sweep.jobs import plans_in
from disweep.sweep.planning.plan import jobs_of
from disweep.sweep.run.run import Run
from disweep.sweep.run.state import RunState
from disweep.sweep.slurm import site, submitting

CPU = [torch.device("cpu")]
HERE = ("-m", "cluster.workers=1", "device=cpu")
LABELS = ("sampler=labelled", "sampler.labels=30", "metrics=[modularity,validation]", "dataset.variant=color")


class Recorder(Observer):
    def __init__(self):
        self.events = []

    def stepped(self, run):
        self.events.append(("step", run.job.seed))

    def ended(self, outcome):
        self.events.append((outcome.status, outcome.job.seed))


def counting_steps():
    return mock.patch.object(Run, "advance", autospec=True, side_effect=Run.advance)


@pytest.fixture(scope="module")
def apart(tmp_path_factory):
    """Three seeds with curves, done one after another."""
    out = tmp_path_factory.mktemp("apart")
    assert tiny.run(out, *HERE, "seed=0,1,2", "score_every=2", "threads=1") == 0
    return out


@pytest.fixture
def jobs(apart, tmp_path):
    return [replace(job, folder=tmp_path / job.folder.relative_to(apart)) for job in plans_in(apart)[0].jobs]


def pack(jobs, on=CPU, observer=None, **options):
    with devices.configured(jobs[0].config, threads=1):
        return [each.status for each in Pack(on, StopRequest(), observer or Observer(), **options).run(jobs)]


def curves(out):
    return [path.read_text() for path in sorted(out.rglob(records.SCORE_LOG))]


def test_local_runs_go_seed_by_seed(tmp_path):
    assert tiny.run(tmp_path, *HERE, "dataset.variant=noisy,color", "seed=0,1", "metrics=none") == 0
    assert [job.seed for job in plans_in(tmp_path)[0].jobs] == [0, 0, 1, 1]


@pytest.mark.parametrize("room", [10_000, 100, 7])
def test_the_studys_tasks_go_seed_by_seed_and_each_has_one_dataset(room):
    jobs = jobs_of(["study=paper", "cluster=slurm", "model=beta_vae,factor_vae"])
    tasks, _ = submitting.divide(jobs, site.Limits(free_jobs=room))
    assert len(tasks) <= room
    assert sorted(str(job.folder) for task in tasks for job in task) == sorted(
        str(job.folder) for job in jobs
    )
    assert {len({job.setting.config.dataset.name for job in task}) for task in tasks} == {1}
    if room > 7:
        first_half = {job.folder for task in tasks[: len(tasks) // 2] for job in task}
        assert first_half >= {job.folder for job in jobs if job.seed < 22}


def test_a_dry_run_gives_hours_for_each_seed_from_runs_of_the_same_size_and_device(apart, tmp_path, capsys):
    out = shutil.copytree(apart, tmp_path / "out")

    def time_of(*overrides, **provenance):
        for path in out.rglob(records.METRICS):
            result = json.loads(path.read_text())
            result["training"]["seconds"] = 3600
            result["provenance"] |= provenance
            path.write_text(json.dumps(result))
        assert tiny.run(out, "-m", "strength=1,2", "seed=5,6,7", "dry_run=true", *overrides) == 0
        return re.search("time: (.*)", capsys.readouterr().out)[1]

    assert re.match(r"about 6\.00 hours .* 2\.00 hours for each seed, with 3 seeds", time_of("device=cpu"))
    assert "other models" not in time_of("device=cpu")
    assert "with dip_vae_i at the pace of other models" in time_of("device=cpu", "model=dip_vae_i")
    for other in ("dataset.size=32", "network.hidden=32", "batch_size=40", "device=cuda"):
        assert time_of(other).startswith("unknown")
    on_gpu = time_of("device=cuda", device="cuda", share_of_device=0.125)
    assert "0.25 hours for each seed" in on_gpu
    assert "672.0 seeds in a week" in on_gpu


def test_runs_that_differ_only_in_their_labels_train_once_and_get_their_own_numbers(tmp_path, capsys):
    assert tiny.run(tmp_path / "shared", *HERE, *LABELS, "sampler.draw=0,1,2", "dry_run=true") == 0
    assert "1 model to train, once each" in capsys.readouterr().out
    with counting_steps() as advance:
        assert tiny.run(tmp_path / "shared", *HERE, *LABELS, "sampler.draw=0,1") == 0
        assert tiny.run(tmp_path / "shared", *HERE, *LABELS, "sampler.draw=0,1,2") == 0
    assert advance.call_count == 6
    assert tiny.run(tmp_path / "alone", *HERE, *LABELS, "sampler.draw=2") == 0
    assert tiny.numbers(tmp_path / "alone").items() <= tiny.numbers(tmp_path / "shared").items()
    assert (
        len({result["scores"]["mean"]["validation_mig"] for result in tiny.results(tmp_path / "shared")}) == 3
    )


def test_a_model_that_learns_from_its_labels_is_trained_for_each_draw(tmp_path):
    with counting_steps() as advance:
        assert tiny.run(tmp_path, *HERE, "model=s2_beta_vae", "sampler.draw=0,1", "metrics=none") == 0
    assert advance.call_count == 12


def test_twins_diverge_together(tmp_path, script):
    (script / "nan-2").touch()
    with counting_steps() as advance:
        assert tiny.run(tmp_path, *HERE, "model=scripted", "sampler=labelled", "sampler.draw=0,1") == 0
    assert ([result["status"] for result in tiny.results(tmp_path)], advance.call_count) == (
        ["diverged"] * 2,
        6,
    )


def test_one_pack_encodes_and_another_scores_to_the_same_numbers(apart, jobs, tmp_path):
    assert pack(jobs[:2], only_encodes=True, at_once=2) == ["encoded"] * 2
    assert tiny.results(tmp_path) == []
    assert sorted(pack(jobs, on=[], scorers=1)) == ["done", "done", "skipped"]
    assert pack(jobs[2:], only_encodes=True) == ["encoded"]
    assert pack(jobs[2:]) == ["done"]
    assert (tiny.numbers(tmp_path), curves(tmp_path)) == (tiny.numbers(apart), curves(apart))
    assert not [*tmp_path.rglob("encoded-*"), *tmp_path.rglob("step-*"), *tmp_path.rglob(".attempt")]


def test_runs_that_wait_for_a_scorer_take_no_training_slot(apart, jobs, tmp_path):
    recorder = Recorder()
    all_trained = property(lambda workers: recorder.events.count(("step", 2)) == 6 and not workers.are_busy)
    with mock.patch.object(Workers, "has_room", all_trained):
        assert pack(jobs, observer=recorder, scorers=1) == ["done"] * 3
    assert (tiny.numbers(tmp_path), curves(tmp_path)) == (tiny.numbers(apart), curves(apart))


def test_runs_wait_for_memory_and_one_that_cannot_fit_alone_fails(apart, jobs, tmp_path):
    advance = Run.advance

    def with_room_for(count):
        def crowded(run):
            if run.runs_on_device > count:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            advance(run)

        return mock.patch.object(Run, "advance", crowded)

    with with_room_for(0):
        assert pack(jobs, at_once=3) == ["failed"] * 3
    with with_room_for(1):
        assert pack(jobs, at_once=3) == ["done"] * 3
    assert tiny.numbers(tmp_path) == tiny.numbers(apart)


def test_an_attempt_that_has_lost_its_run_writes_nothing(apart, jobs, tmp_path):
    finished = {}

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    class Hangs(Observer):
        """Meanwhile a node that does not see the lock finishes the run."""

        def stepped(self, run):
            if run.step == 3:
                with (
                    mock.patch("disweep.sweep.run.state.FolderLock"),
                    mock.patch.dict("disweep.common.files.fences"),
                ):
                    assert pack(jobs[:1]) == ["done"]
                finished.update(files())

    assert pack(jobs[:1], observer=Hangs()) == ["lost"]
    assert files() == finished
    assert tiny.numbers(tmp_path).items() <= tiny.numbers(apart).items()


def test_a_failure_names_its_host(jobs, tmp_path, capsys):
    with mock.patch("platform.node", return_value="node7"):
        RunState(jobs[0]).fail(RuntimeError("broken"))
    assert tiny.status(tmp_path, capsys)["failures"][0]["hosts"] == ["node7"]


@pytest.mark.parametrize(
    ("message", "is_the_nodes"),
    [
        ("CUDA error: uncorrectable ECC error encountered", True),
        ("CUDA error: CUDA-capable device(s) is/are busy or unavailable", True),
        ("CUDA error: device-side assert triggered", False),
        ("CUDA out of memory.", False),
    ],
)
def test_a_fault_of_the_code_is_not_taken_for_the_nodes(message, is_the_nodes):
    assert devices.is_device_fault(RuntimeError(message)) == is_the_nodes


def test_tf32_is_turned_off_by_its_key_and_read_whichever_switch_was_used(tmp_path):
    assert tiny.run(tmp_path / "key", "tf32=false", "metrics=none") == 0
    assert torch.backends.cudnn.allow_tf32
    assert tiny.results(tmp_path / "key")[0]["provenance"]["tf32"] == {"matmul": False, "cudnn": False}
    if hasattr(torch.backends.cudnn, "conv"):
        torch.backends.cudnn.conv.fp32_precision = "ieee"
        try:
            assert devices.describe(CPU[0])["tf32"]["cudnn"] is False
        finally:
            torch.backends.cudnn.allow_tf32 = True


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give a folder to another user")
def test_the_cure_for_a_colleagues_folder_is_the_umask(tmp_path, monkeypatch, capsys):
    (tmp_path / records.LAUNCHES).mkdir(0o755)
    shutil.chown(tmp_path / records.LAUNCHES, "nobody")
    monkeypatch.setattr(
        os, "access", lambda path, mode: Path(path).exists() and (mode != os.W_OK or not sharing_cure(path))
    )
    assert tiny.run(tmp_path) == 2
    assert re.search("nobody made it .* `umask 002`", capsys.readouterr().err)
