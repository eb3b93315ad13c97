"""Sick nodes, colleagues and scoring tasks, on a real SLURM of three nodes."""

import os
import pwd
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
import slurm_site
import tiny
from slurm_site import HELD, SLURM, ask, disturb, drain, queue, release

from disweep.cli import main
from disweep.results import records
from disweep.sweep import status

pytestmark = [pytest.mark.slurm, pytest.mark.usefixtures("empty_queue"), pytest.mark.xdist_group("nodes")]

LONG_RUN = ("model=scripted", "steps=200", "checkpoint_seconds=1", "log_every=10")
PROLOG = '#!/bin/sh\n[ ! -e "$(dirname "$0")/prolog-fails-$SLURMD_NODENAME" ]\n'


@pytest.fixture(scope="module")
def site():
    """A folder for the Prolog, with `local`, in which a lock holds on one node only."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        (Path(name) / "local").mkdir()
        program(Path(name), "prolog", PROLOG)
        yield Path(name)


@pytest.fixture(scope="module")
def slurm(site):
    settings = f"Prolog={site}/prolog\nPrivateData=jobs\nPartitionName=cpus Nodes=node2 PriorityTier=1"
    with slurm_site.started(NODES=3, CPUS=2, LOCAL_LOCKS=site / "local", EXTRA_CONF=settings) as folder:
        folder.chmod(0o755)
        yield folder


def program(folder, name, text):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    (folder / name).chmod(0o755)
    return folder / name


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    out = tmp_path_factory.mktemp("calm")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCRIPT", str(out))
        assert tiny.run(out, "-m", *LONG_RUN, "seed=0,1,2", "cluster.workers=1", "device=cpu") == 0
    return tiny.numbers(out)


def sick_nodes(out, capsys):
    return {note["node"]: note["cause"] for note in tiny.status(out, capsys)["nodes"]}


def test_a_broken_node_costs_no_run_and_takes_one_task(tmp_path, script, capsys, calm):
    (script / "ecc-node0").touch()
    sweep = ("-m", *LONG_RUN, "seed=0,1,2", "cluster.runs_per_task=1", "+cluster.sbatch.exclude=node2")
    assert tiny.run(tmp_path / "out", *sweep, *SLURM, "wait=true") == 0
    assert tiny.numbers(tmp_path / "out") == calm
    assert {result["provenance"]["host"] for result in tiny.results(tmp_path / "out")} == {"node1"}
    logs = "".join(path.read_text() for path in tmp_path.rglob("*_log.out"))
    assert logs.count("Going on at another node") == 1
    assert "Sick node node0: RuntimeError: CUDA error: uncorrectable ECC" in status.as_text(
        tiny.status(tmp_path / "out", capsys)
    )


def test_runs_fail_and_name_the_node_if_no_other_is_left(tmp_path, script, capsys):
    (script / "ecc-node2").touch()
    assert tiny.run(tmp_path / "out", "model=scripted", *SLURM, "cluster.partition=cpus", "wait=true") == 1
    assert tiny.status(tmp_path / "out", capsys)["failures"][0]["hosts"] == ["node2"]


def test_a_task_that_a_failed_prolog_holds_is_released_and_a_users_hold_stays(tmp_path, site, capsys):
    (site / "prolog-fails-node0").touch()
    assert tiny.run(tmp_path, *HELD, "seed=1") == 0
    assert tiny.run(tmp_path, *SLURM) == 0
    tiny.wait_until(lambda: tiny.status(tmp_path, capsys)["held_tasks"], pause=0.5)
    (site / "prolog-fails-node0").unlink()
    text = status.as_text(tiny.status(tmp_path, capsys))
    assert "launch failed requeued held" in text
    assert "Sick node node0" in text
    assert tiny.run(tmp_path, *SLURM, "-m", "seed=0,1") == 0
    tiny.wait_until(lambda: len(queue()) == 1, pause=0.5)
    report = tiny.status(tmp_path, capsys)
    assert (report["done"], report["queued"], report["held_tasks"]) == (1, 1, 0)
    ask("scontrol", "update", "NodeName=node0", "State=RESUME")


@pytest.mark.parametrize("locks", ["local", "shared"])
def test_a_node_that_hangs_and_comes_back_costs_no_run_and_damages_none(
    tmp_path, site, slurm, script, capsys, calm, locks
):
    out = (site / "local" if locks == "local" else tmp_path) / "out"
    (script / "slow").touch()
    assert tiny.run(out, *LONG_RUN, *SLURM) == 0
    tiny.wait_until(lambda: (script / "pid").exists() and list(out.rglob(records.CHECKPOINT)))
    (node,), pid = queue("%N"), int((script / "pid").read_text())
    disturb(slurm, "freeze", node)
    try:
        (script / "slow").unlink()
        tiny.wait_until(lambda: node in sick_nodes(out, capsys), pause=1)
        if locks == "local":
            drain()
            before = {path: path.read_bytes() for path in tiny.only_folder(out).iterdir()}
        else:
            tiny.wait_until(lambda: "busy:" in next(out.rglob("*_log.out")).read_text(), pause=0.5)
    finally:
        disturb(slurm, "revive", node)
    tiny.wait_until(lambda: not Path(f"/proc/{pid}").exists(), pause=0.3)
    drain()
    if locks == "local":
        assert {path: path.read_bytes() for path in tiny.only_folder(out).iterdir()} == before
    assert tiny.status(out, capsys)["done"] == 1
    assert tiny.numbers(out).items() <= calm.items()
    tiny.wait_until(lambda: ask("sinfo", "-h", "-p", "main", "-o", "%t").split() == ["idle"], pause=0.5)


def test_a_requeue_that_fails_is_tried_again_and_cluster_python_starts_the_task(tmp_path, script, calm):
    refuses_twice = (
        f'#!/bin/sh\n[ "$1" != requeue ] || for n in 1 2; do mkdir {tmp_path}/refused$n && exit 1; done\n'
        f'exec {shutil.which("scontrol")} "$@"\n'
    )
    program(tmp_path / "bin", "scontrol", refuses_twice)
    wrapper = program(tmp_path / "bin", "wrapper", f'#!/bin/sh\necho "$1" >> {tmp_path}/wrapped\nexec "$@"\n')
    (script / "slow").touch()
    settings = f"cluster.setup=['PATH={tmp_path}/bin:$PATH']", f"cluster.python={wrapper} {sys.executable}"
    assert tiny.run(tmp_path / "out", *LONG_RUN, *SLURM, *settings) == 0
    tiny.wait_until((script / "pid").exists)
    ask("scancel", "--signal=USR2", queue()[0])
    tiny.wait_until((tmp_path / "refused2").exists)
    (script / "slow").unlink()
    drain()
    assert len(tiny.results(tmp_path / "out")) == 1
    assert tiny.numbers(tmp_path / "out").items() <= calm.items()
    assert (tmp_path / "wrapped").read_text().split() == [sys.executable] * 2


def test_a_colleagues_hidden_tasks_are_named_and_not_submitted_again(tmp_path, capsys, monkeypatch):
    out = tmp_path / "out"
    assert tiny.run(out, *HELD) == 0
    for name in ("squeue", "scancel", "scontrol"):
        as_nobody = f"setpriv --reuid=nobody --regid=nogroup --clear-groups {shutil.which(name)}"
        program(tmp_path / "bin", name, f'#!/bin/sh\nexec {as_nobody} "$@"\n')

    def as_a_colleague(command):
        with monkeypatch.context() as patch:
            patch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
            patch.setattr(os, "geteuid", lambda: pwd.getpwnam("nobody").pw_uid)
            capsys.readouterr()
            return main(command), "".join(capsys.readouterr())

    for command, expected in (
        (["status", str(out)], 0),
        (tiny.words(out, *HELD), 0),
        (["cancel", str(out)], 2),
    ):
        exit_status, said = as_a_colleague(command)
        assert (exit_status, "1 task of root" in said, len(queue())) == (expected, True, 1)
    assert main(["cancel", str(out)]) == 0
    assert "Submitted 1 run" in as_a_colleague(tiny.words(out, *HELD))[1]


def test_scoring_tasks_score_and_status_cancel_and_a_new_launch_cover_them(tmp_path, script, capsys, calm):
    out = tmp_path / "out"
    sweep = ("-m", *LONG_RUN, "seed=0,1,2", "cluster.runs_per_task=2", "+cluster.sbatch.gres=gpu:1", *SLURM)
    assert tiny.run(out, *sweep, "cluster.scoring_partition=nowhere") == 2
    assert ("Nothing was submitted" in capsys.readouterr().err, queue()) == (True, [])
    sweep += ("cluster.scoring_partition=cpus",)
    assert tiny.run(out, *sweep, "+cluster.scoring_sbatch.hold=true") == 0
    tiny.wait_until(lambda: queue("%P") == ["cpus"] * 2, pause=0.5)
    assert (queue("%b"), tiny.results(out), tiny.status(out, capsys)["queued"]) == (["N/A"] * 2, [], 3)
    assert tiny.run(out, *sweep) == 0
    assert "Nothing to submit" in capsys.readouterr().out
    assert main(["cancel", str(out)]) == 0
    assert (queue(), tiny.status(out, capsys)["missing"]) == ([], 3)
    assert tiny.run(out, *sweep, "+cluster.sbatch.hold=true") == 0
    assert queue("%P") == ["cpus"] * 2
    release()
    drain()
    assert tiny.numbers(out) == calm


def test_the_doctor_says_if_a_containers_python_lacks_disweep(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("disweep.sweep.doctor.slurm_job._SECONDS_FOR_A_FILE", 0)
    assert main(["doctor", *tiny.words(tmp_path, *SLURM, f"cluster.python={sys.executable} -I -S")[1:]]) == 1
    assert "could not import disweep" in " ".join(capsys.readouterr().out.split())
