"""The habits of real sites and their users, on a real SLURM."""

import fcntl
import os
import re
import shutil
import signal
import socket
from contextlib import contextmanager

import pytest
import slurm_site
import tiny
from slurm_site import HELD, SLURM, ask, drain, queue, release
from submitit.helpers import DelayedSubmission

from disweep.cli import main
from disweep.results import records
from disweep.results.locks import FolderLock
from disweep.sweep import status
from disweep.sweep.jobs import plans_in
from disweep.sweep.slurm.task import Task

pytestmark = [pytest.mark.slurm, pytest.mark.usefixtures("empty_queue"), pytest.mark.xdist_group("slurm")]

ON_GPU = ("cluster=slurm", "+cluster.sbatch.hold=true")
THREE_TASKS = ("-m", "seed=0,1,2", "cluster.runs_per_task=1")


def shown():
    return ask("scontrol", "show", "job", queue()[-1])


@pytest.mark.parametrize(
    ("settings", "present", "absent"),
    [
        (["+cluster.sbatch.mem-per-cpu=1G"], "MinMemoryCPU=1G", "MinMemoryNode"),
        (["+cluster.sbatch.mem_per_gpu=3G"], "MemPerTres=gres:gpu:3072", "MinMemoryNode=16G"),
        (["+cluster.sbatch.mem=null"], "MinMemoryNode=0", "None"),
        (["cluster.memory_gb=null", "cluster.cpus=null"], "CPUs/Task=1", "MinMemoryNode=16G"),
        (["+cluster.sbatch.gpus=2"], "TresPerJob=gres:gpu:2", "TresPerNode"),
        (["+cluster.sbatch.cpus-per-gpu=2"], "CpusPerTres=gres:gpu:2", "CPUs/Task=4"),
    ],
)
def test_a_users_option_replaces_ours_and_null_omits_it(tmp_path, settings, present, absent):
    assert tiny.run(tmp_path, *ON_GPU, *settings) == 0
    assert present in shown().replace("gres/", "gres:")
    assert absent not in shown().replace("PreemptTime=None", "").replace("SuspendTime=None", "")


def test_explicit_settings_beat_the_environment_which_hides_no_job(tmp_path, capsys, monkeypatch):
    defaults = {"PARTITION": "whole", "ACCOUNT": "lab", "JOB_NAME": "mine", "TIMELIMIT": "5", "WAIT": "1"}
    defaults |= {"MEM_PER_CPU": "1G", "GPUS": "1", "NO_REQUEUE": "1", "ARRAY_INX": "1", "OUTPUT": "/dev/null"}
    for name, value in defaults.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    for name in ("SQUEUE_PARTITION", "SQUEUE_ACCOUNT", "SQUEUE_QOS", "SCANCEL_PARTITION", "SCANCEL_NAME"):
        monkeypatch.setenv(name, "whole")
    monkeypatch.setenv("SQUEUE_USERS", "nobody")
    launch = (*HELD, *THREE_TASKS, "cluster.partition=urgent")
    assert tiny.run(tmp_path, *launch) == 0
    expected = ["Partition=urgent", "Account=lab", "JobName=disweep-", "TimeLimit=04:00:00", "Requeue=1"]
    expected += ["MinMemoryNode=2G", f"StdOut={tmp_path}"]
    assert [setting for setting in expected if setting not in shown()] == []
    assert "gpu" not in shown()
    assert tiny.run(tmp_path, *launch) == 0
    assert (len(queue()), tiny.status(tmp_path, capsys)["queued"]) == (3, 3)
    assert main(["cancel", str(tmp_path)]) == 0
    assert queue() == []


@contextmanager
def pausing(slurm, tmp_path, monkeypatch, *, resumes):
    """slurmctld stops just as sbatch is called, and the commands give up on it after two seconds."""
    controller = int((slurm / "pids/slurmctld").read_text().split()[0])
    impatient, sbatch = tmp_path / "slurm.conf", tmp_path / "bin/sbatch"
    impatient.write_text((slurm / "slurm.conf").read_text() + "MessageTimeout=2\n")
    sbatch.parent.mkdir()
    sbatch.write_text(
        f'#!/bin/sh\n[ "$1" = --version ] || kill -STOP {controller}\n{shutil.which("sbatch")} "$@"\n'
        f"code=$?\n{f'kill -CONT {controller}' if resumes else ''}\nexit $code\n"
    )
    sbatch.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{sbatch.parent}:{os.environ['PATH']}")
        patch.setenv("SLURM_CONF", str(impatient))
        try:
            yield
        finally:
            os.kill(controller, signal.SIGCONT)


def test_an_array_that_sbatch_never_confirmed_is_unknown_and_then_runs(tmp_path, slurm, monkeypatch, capsys):
    out, sweep = tmp_path / "out", (*SLURM, "-m", "seed=0,1", "cluster.runs_per_task=1")
    with pausing(slurm, tmp_path, monkeypatch, resumes=False):
        assert tiny.run(out, *sweep) == 2
        assert "timed out" in capsys.readouterr().err
        report = tiny.status(out, capsys)
        assert (report["unknown"], report["missing"]) == (2, 0)
        assert "unknown" in status.as_text(report)
    tiny.wait_until(queue)
    assert tiny.run(out, *sweep, "wait=true") == 0
    assert (len(tiny.results(out)), len(plans_in(out))) == (2, 1)


def test_a_launch_goes_on_if_the_queue_has_what_sbatch_gave_up_on(tmp_path, slurm, monkeypatch):
    with pausing(slurm, tmp_path, monkeypatch, resumes=True):
        assert tiny.run(tmp_path / "out", *HELD, *THREE_TASKS) == 0
    assert len(queue()) == 3


def as_the_release_left_it(launch):
    """Release 6556f25 named no cluster, and pickled a task of two fields."""
    (launch / "slurm/cluster.txt").unlink()
    task = Task.__new__(Task)
    vars(task).update(launch_folder=str(launch), number=0)
    (pickled,) = launch.glob("slurm/*_submitted.pkl")
    DelayedSubmission(task).dump(pickled)


def test_a_metric_added_to_runs_that_the_release_queued_is_computed_after_them(tmp_path, capsys):
    assert tiny.run(tmp_path, *HELD) == 0
    as_the_release_left_it(plans_in(tmp_path)[0].folder)
    (first,) = queue()
    for _ in range(2):
        assert tiny.run(tmp_path, *SLURM, "metrics=[mig,modularity]") == 0
        assert len(queue()) == 2
    said = capsys.readouterr()
    assert "to add modularity" in said.out
    assert "keep their earlier settings of cluster" in said.err
    assert f"afterany:{first}" in " ".join(queue("%E"))
    release()
    drain()
    assert tiny.status(tmp_path, capsys)["done"] == 1
    (result,) = tiny.results(tmp_path)
    assert (result["metrics"].keys(), result["provenance"]["slurm_job"]) == ({"mig", "modularity"}, first)
    assert tiny.run(tmp_path, *HELD, "metrics=[mig,irs]") == 0
    assert "Still to score: irs for 1 run." in status.as_text(tiny.status(tmp_path, capsys))


def test_a_metric_added_to_a_local_launch_is_named_as_still_to_do(tmp_path, capsys):
    tiny.run_until(2, tmp_path, "device=cpu")
    with FolderLock(plans_in(tmp_path)[0].folder, patience=1):
        assert tiny.run(tmp_path, *HELD, "metrics=[mig,irs]") == 2
    assert "Still to do: irs for 1 run" in capsys.readouterr().err
    assert queue() == []


def test_a_copy_of_a_results_folder_has_its_own_jobs_and_a_link_has_the_originals(tmp_path, capsys):
    original, copy, link = tmp_path / "a|b", tmp_path / "copy", tmp_path / "link"
    assert tiny.run(original, *HELD) == 0
    theirs = queue()
    shutil.copytree(original, copy)
    link.symlink_to(original)
    assert (tiny.status(copy, capsys)["missing"], tiny.status(link, capsys)["queued"]) == (1, 1)
    assert tiny.run(copy, *HELD) == 0
    assert len(queue()) == 2
    assert main(["cancel", str(copy)]) == 0
    assert queue() == theirs
    original.rename(tmp_path / "moved")
    assert main(["cancel", str(tmp_path / "moved")]) == 0
    assert "which is gone" in capsys.readouterr().err
    assert queue() == []


def cut_off_plans(out):
    for path in out.glob(f"{records.LAUNCHES}/*/{records.PLAN}"):
        path.write_bytes(path.read_bytes()[:100])


def test_the_tasks_of_a_cut_off_plan_are_replaced_by_a_launch_and_found_by_cancel(tmp_path, capsys):
    assert tiny.run(tmp_path, *HELD, *THREE_TASKS) == 0
    doomed = set(queue())
    cut_off_plans(tmp_path)
    assert tiny.status(tmp_path, capsys)["tasks_without_a_plan"] == 3
    assert tiny.run(tmp_path, *HELD, *THREE_TASKS) == 0
    assert len(queue()) == len(set(queue()) - doomed) == 3
    cut_off_plans(tmp_path)
    assert main(["cancel", str(tmp_path)]) == 0
    assert queue() == []


def test_a_running_task_is_known_without_locks_awaited_without_a_plan_and_quick_to_cancel(
    tmp_path, script, capsys, monkeypatch
):
    out, sweep = tmp_path / "out", (*SLURM, "-m", "model=scripted", "steps=600", "seed=0,1")
    (script / "slow").touch()
    assert tiny.run(out, *sweep) == 0
    tiny.wait_until((script / "pid").exists)
    (running,) = queue()
    with monkeypatch.context() as elsewhere:
        for function in ("flock", "fcntl"):
            elsewhere.setattr(fcntl, function, lambda *arguments: 0)
        report = tiny.status(out, capsys)
    assert (report["running"], report["queued"]) == (1, 1)
    cut_off_plans(out)
    assert tiny.run(out, *sweep) == 0
    assert f"afterany:{running}" in " ".join(queue("%E"))
    assert main(["cancel", str(out)]) == 0
    assert queue() == []
    assert list(out.rglob(records.CHECKPOINT))
    assert "Waiting for SLURM" not in next(out.rglob(f"{running}_0_log.out")).read_text()


@pytest.mark.slow
def test_jobs_on_another_cluster_are_found_and_cancelled(tmp_path, slurm, capsys, monkeypatch):
    with slurm_site.started(ACCOUNTING=1) as far, monkeypatch.context() as patch:
        # A login node that shares the far cluster's database, but belongs to a cluster which is down.
        near = tmp_path / "slurm.conf"
        text = (far / "slurm.conf").read_text().replace("ClusterName=local", "ClusterName=near")
        near.write_text(re.sub(r"SlurmctldPort=\d+", f"SlurmctldPort={unused_port()}", text))
        for way in ("setting", "SBATCH_CLUSTERS", "SLURM_CLUSTERS"):
            out, setting = tmp_path / way, ["+cluster.sbatch.clusters=local"] * (way == "setting")
            patch.setenv("SLURM_CONF", str(near))
            with monkeypatch.context() as launching:
                if not setting:
                    launching.setenv(way, "local")
                assert [tiny.run(out, *HELD, *THREE_TASKS, *setting) for _ in range(2)] == [0, 0]
            assert tiny.status(out, capsys)["queued"] == 3
            assert main(["cancel", str(out)]) == 0
            assert capsys.readouterr().out == "Cancelled 3 tasks.\n"
            patch.setenv("SLURM_CONF", str(far / "slurm.conf"))
            assert queue() == []


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
