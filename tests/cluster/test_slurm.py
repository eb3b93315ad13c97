"""Launches on a real SLURM, and what can befall their tasks."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import tiny
import torch
from slurm_site import HELD, SLURM, ask, drain, queue, release

from disweep.cli import main
from disweep.results import records

pytestmark = [pytest.mark.slurm, pytest.mark.usefixtures("empty_queue"), pytest.mark.xdist_group("slurm")]

LONG_RUN = ("model=scripted", "steps=600", "checkpoint_seconds=1")
EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_sweep_over_several_arrays_gives_the_local_numbers_and_is_submitted_once(tmp_path, capsys):
    sweep = ("-m", "model=beta_vae,dip_vae_i", "seed=0,1,2")
    packed = (*sweep, "cluster.runs_per_task=2")
    out = tmp_path / "a $HOME; b"
    rivals = [tiny.start(out, *packed, *HELD, stdout=subprocess.PIPE) for _ in range(2)]
    said = sorted(rival.communicate()[0] for rival in rivals)
    assert said[0].startswith("Nothing to submit: 6 runs queued")
    assert said[1].startswith("Submitted 6 runs as 3 tasks in 2 arrays")
    assert (len(queue()), len(set(queue("%F")))) == (3, 2)
    assert tiny.status(out, capsys)["queued"] == 6
    release()
    assert tiny.run(out, *packed, *SLURM, "wait=true") == 0
    assert tiny.run(out, *packed, *SLURM) == 0
    assert (queue(), len(list(records.plans(out)))) == ([], 1)
    tiny.run(tmp_path / "local", *sweep, "cluster.workers=1", "device=cpu")
    assert len(tiny.numbers(out)) == 6
    assert tiny.numbers(out) == tiny.numbers(tmp_path / "local")


def preempt(job, pid):
    ask("sbatch", "-p", "urgent", "-c", "4", "-o", "/dev/null", "--wrap", "true")


def disturbance(name, action, *settings, slow=False):
    return pytest.param(action, settings, id=name, marks=[pytest.mark.slow] if slow else [])


DISTURBANCES = [
    disturbance("requeue, nothing exported", lambda job, pid: ask("scontrol", "requeue", job), "NONE"),
    disturbance("SIGKILL", lambda job, pid: os.kill(pid, signal.SIGKILL)),
    disturbance("grace time, one thread of a core", preempt, "cluster.partition=graceful", "cluster.cpus=1"),
    # The limit is brought forward to where SLURM's warning is due.
    disturbance(
        "time limit, whole node",
        lambda job, pid: ask("scontrol", "update", f"JobId={job}", "TimeLimit=2"),
        "cluster.partition=whole",
    ),
    disturbance("preemption", preempt, slow=True),
    disturbance(
        "time limit as submitted, exclusive",
        lambda job, pid: None,
        *("cluster.minutes=3", "+cluster.sbatch.exclusive=true"),
        slow=True,
    ),
    disturbance(
        "several copies",
        lambda job, pid: ask("scancel", "--signal=USR2", job),
        *("+cluster.sbatch.ntasks=2", "cluster.srun_args=['--ntasks=2']"),
        slow=True,
    ),
]


@pytest.mark.parametrize(("disturb", "settings"), DISTURBANCES)
def test_a_disturbed_run_ends_with_the_numbers_of_an_undisturbed_one(
    tmp_path, script, capsys, monkeypatch, request, disturb, settings
):
    tiny.run(tmp_path / "calm", *LONG_RUN, "device=cpu")
    out = tmp_path / "out"
    (script / "slow").touch()
    if settings == ("NONE",):
        monkeypatch.setenv("SBATCH_EXPORT", "NONE")
        # Where a machine chooses OpenBLAS's kernels, the calm run had them too. Others round differently.
        names = ("SCRIPT", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
        kept = " ".join(f"{name}={os.environ[name]}" for name in names if name in os.environ)
        settings = [f"cluster.setup=['export {kept}']"]
    assert tiny.run(out, *LONG_RUN, *SLURM, *settings) == 0
    tiny.wait_until(
        lambda: ((script / "pid").exists() and list(out.rglob(records.CHECKPOINT))) or not queue()
    )
    assert tiny.status(out, capsys)["running"] == 1
    pid = int((script / "pid").read_text())
    job = queue()[0]
    copies = 2 if request.node.callspec.id == "several copies" else 1
    assert f" Tasks={copies} " in ask("scontrol", "show", "step", f"{job}.0")
    disturb(job, pid)
    tiny.wait_until(lambda: not Path(f"/proc/{pid}").exists())
    (script / "slow").unlink()
    if "time limit" in request.node.callspec.id:
        # Or a busy machine would reach the short limit a second time.
        tiny.wait_until(lambda: queue("%T") == ["PENDING"], pause=0.3)
        ask("scontrol", "update", f"JobId={job}", "TimeLimit=60")
    drain()
    if request.node.callspec.id == "SIGKILL":
        assert tiny.status(out, capsys)["missing"] == 1
        assert tiny.run(out, *LONG_RUN, *SLURM, "wait=true") == 0
    if "grace" in request.node.callspec.id:
        assert "Waiting for SLURM" in next(out.rglob("*_log.out")).read_text()
    provenance = tiny.results(out)[0]["provenance"]
    assert 0 < provenance["from_step"] < 600
    assert len(provenance["earlier_attempts"]) == 1
    assert tiny.numbers(out) == tiny.numbers(tmp_path / "calm")


def test_a_failing_run_spares_its_pack_fails_the_task_and_is_retried_alone(tmp_path, script, capsys):
    out, sweep = tmp_path / "out", ("-m", "model=scripted", "strength=all", *SLURM, "wait=true")
    (script / "fail-1").touch()
    assert tiny.run(out, *sweep) == 1
    status = tiny.status(out, capsys)
    assert (status["done"], status["failures"][0]["cause"]) == (2, "RuntimeError: scripted failure")
    job = tiny.results(out)[0]["provenance"]["slurm_job"]
    assert "JobState=FAILED" in ask("scontrol", "show", "job", job)
    (script / "fail-1").unlink()
    assert tiny.run(out, *sweep) == 0
    assert "Submitted 1 run as 1 task" in capsys.readouterr().out
    assert tiny.status(out, capsys)["done"] == 3


def test_queued_runs_keep_their_config_and_notice_changed_code(tmp_path, capsys):
    method = shutil.copytree(EXAMPLES / "my_method", tmp_path / "my_method")
    out = tmp_path / "out"
    for metric in ("mig", "best_correlation"):
        seed = f"seed={int(metric == 'mig')}"
        launch = tiny.start(
            out, f"--config-dir={method}", "model=free_bits", f"metrics={metric}", seed, *HELD
        )
        assert launch.wait() == 0
    for file, line in (("model/free_bits.yaml", "# edited"), ("best_correlation.py", "EDITED = True")):
        (method / file).write_text(f"{(method / file).read_text().replace('0.1', '0.7')}{line}\n")
    release()
    drain()
    (result,) = tiny.results(out)
    assert (result["config"]["seed"], result["config"]["model"]["free_nats"]) == (1, 0.1)
    assert "code has changed" in tiny.status(out, capsys)["failures"][0]["cause"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_job_that_asked_for_a_gpu_and_finds_none_fails(tmp_path, capsys):
    assert tiny.run(tmp_path, "cluster=slurm", "wait=true") == 1
    assert "asked for a GPU" in tiny.status(tmp_path, capsys)["failures"][0]["cause"]


def test_site_settings_reach_slurm_and_cancel_stops_only_this_sweep(tmp_path, capsys):
    site = [f"--config-dir={EXAMPLES / 'site'}", "cluster=my_site", "+cluster.sbatch.hold=true"]
    site += ["cluster.partition=urgent", "cluster.account=lab", "cluster.cpus=3", "cluster.minutes=77"]
    site += ["cluster.memory_gb=3", "cluster.max_concurrent_tasks=1", "cluster.runs_per_task=1"]
    assert tiny.run(tmp_path / "other", *HELD) == 0
    other = queue()
    assert tiny.run(tmp_path / "mine", *site, "cluster.setup=['echo hello']", "seed=0,1,2,3") == 0
    first, second = sorted(set(queue("%F")) - set(other), key=int)
    shown = ask("scontrol", "show", "job", second)
    expected = ["Partition=urgent", "Account=lab", "CPUs/Task=3", "TimeLimit=01:17:00", "MinMemoryNode=3G"]
    expected += ["gpu:1", "ArrayTaskThrottle=1", f"Dependency=afterany:{first}"]
    assert [setting for setting in expected if setting not in shown] == []
    assert "\necho hello\n" in ask("scontrol", "write", "batch_script", second, "-")
    assert main(["cancel", str(tmp_path / "mine")]) == 0
    assert queue() == other
    assert tiny.status(tmp_path / "mine", capsys)["missing"] == 4


def test_a_refusal_by_slurm_is_explained_and_leaves_nothing_queued(tmp_path, capsys):
    assert tiny.run(tmp_path, *SLURM, "cluster.partition=nowhere") == 2
    assert "invalid partition" in capsys.readouterr().err.lower()
    assert queue() == []
