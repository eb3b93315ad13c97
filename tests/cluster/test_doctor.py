import fcntl
import json
import os

import pytest
import slurm_site
import tiny
from slurm_site import SLURM, ask, queue

from disweep.cli import main
from disweep.models.training import capture
from disweep.models.training.trainer import Trainer
from disweep.results.locks import FolderLock
from disweep.sweep.doctor import node_checks, slurm_job


def on_slurm(test):
    for mark in (pytest.mark.slurm, pytest.mark.usefixtures("empty_queue"), pytest.mark.xdist_group("slurm")):
        test = mark(test)
    return test


@pytest.fixture
def doctor(tmp_path, capsys, monkeypatch):
    """Gives the exit status, and each check's verdicts and texts."""
    monkeypatch.setattr(node_checks, "_SECONDS_TIMED", 0.02)

    def examine(*overrides):
        capsys.readouterr()
        exit_status = main(["doctor", "--json", *tiny.words(tmp_path / "out", *overrides)[1:]])
        said = {}
        for each in json.loads(capsys.readouterr().out)["findings"]:
            said[each["check"]] = f"{said.get(each['check'], '')}{each['verdict']}: {each['text']}"
        return exit_status, said

    return examine


def verdicts(said):
    return {check: text.partition(":")[0] for check, text in said.items()}


def test_a_sound_local_launch_passes_and_nothing_is_left_behind(doctor, tmp_path):
    exit_status, said = doctor("-m", "model=beta_vae,dip_vae_i", "seed=0,1", "device=cpu")
    assert (exit_status, list((tmp_path / "out").iterdir())) == (0, [])
    assert [check for check, verdict in verdicts(said).items() if verdict == "ok"] == [
        *("disk", "locks", "data", "step", "run", "speed")
    ]
    assert "beta_vae and dip_vae_i" in said["step"]
    assert "24 steps still to do" in said["speed"]


def test_missing_data_is_a_problem_with_its_cure(tmp_path, capsys):
    assert main(["doctor", "dataset=cars3d", f"out={tmp_path}", f"data_dir={tmp_path}"]) == 1
    said = " ".join(capsys.readouterr().out.split())
    assert "problem data" in said
    assert "disweep data fetch cars3d" in said


def test_a_full_disk_and_a_broken_model_are_problems(doctor, script, monkeypatch):
    (script / "fail-2").touch()
    doctor("model=scripted")  # caches the data while there is room
    monkeypatch.setattr(os, "statvfs", lambda path: os.statvfs_result((4096, 4096, 9, 1, 1, 0, 0, 0, 0, 255)))
    exit_status, said = doctor("model=scripted")
    assert (exit_status, verdicts(said)["disk"], verdicts(said)["step"]) == (1, "problem", "problem")
    assert "scripted failure" in said["step"]


@pytest.mark.parametrize("is_faithful", [True, False])
def test_the_gpu_checks_with_a_made_up_capture_and_made_up_speeds(doctor, monkeypatch, is_faithful):
    def start(trainer, cuda_graph):
        trainer._replay = capture.trusted_replay(trainer, lambda _: trainer.update if is_faithful else list)

    monkeypatch.setattr(Trainer, "start", start)
    monkeypatch.setattr(node_checks, "_is_gpu", lambda device: True)
    monkeypatch.setattr(node_checks, "_AT_ONCE", (1, 2, 4))
    monkeypatch.setattr(node_checks, "_steps_per_second", lambda trainers: 100 * min(len(trainers), 2))
    exit_status, said = doctor(f"cluster.runs_at_once={3 if is_faithful else 1}")
    assert exit_status == 0
    if is_faithful:
        assert said["capture"].startswith("ok: The captured step agrees")
        assert said["runs_at_once"].endswith("The best is 2, and your 3 is as fast.")
    else:
        assert verdicts(said)["capture"] == verdicts(said)["runs_at_once"] == "warning"
        assert "differs from the eager one" in said["capture"]
        assert said["runs_at_once"].endswith("Set cluster.runs_at_once=2.")


def test_a_node_reports_whether_it_sees_the_doctors_lock(tmp_path, monkeypatch):
    from_elsewhere = slurm_job.DoctorsJob(str(tmp_path), "login")
    with FolderLock(tmp_path, patience=0):
        assert from_elsewhere._locks(tmp_path).verdict == "ok"
        for function in ("flock", "fcntl"):
            monkeypatch.setattr(fcntl, function, lambda *arguments: 0)
        assert from_elsewhere._locks(tmp_path).verdict == "warning"


@on_slurm
def test_one_job_trains_and_requeues_itself_and_is_then_gone(doctor, tmp_path):
    exit_status, said = doctor(*SLURM, "-m", "seed=0,1,2", "cluster.runs_per_task=1")
    assert (exit_status, list((tmp_path / "out").iterdir())) == (0, [])
    assert {verdicts(said)[check] for check in ("data", "step", "speed", "requeue", "queue")} == {"ok"}
    assert "3 tasks in 2 arrays" in said["queue"]
    slurm_site.drain()


@on_slurm
@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("cluster.partition=nowhere", "invalid partition"),
        ("cluster.partition=brief", "PartitionTimeLimit"),
        ("+cluster.sbatch.begin=now+1hour", "did not start in 3 s (reason: BeginTime)"),
        ("cluster.setup=['echo no such module; exit 1']", "ends: no such module"),
    ],
)
def test_a_job_that_cannot_run_is_explained_and_cancelled(doctor, monkeypatch, setting, cause):
    monkeypatch.setattr(slurm_job, "_SECONDS_FOR_A_FILE", 0)
    exit_status, said = doctor(*SLURM, setting, *["--patience=3"] * ("begin" in setting))
    assert (exit_status, queue()) == (1, [])
    assert cause in said["job"]


@on_slurm
@pytest.mark.slow
def test_a_missing_gpu_a_forbidden_requeue_and_a_limit_on_jobs_are_found(doctor):
    with slurm_site.started(ACCOUNTING=1, EXTRA_CONF="JobRequeue=0\nAccountingStorageEnforce=limits"):
        ask("sacctmgr", "--immediate", "modify", "qos", "normal", "set", "MaxSubmitJobsPerUser=2")
        sweep = ("cluster=slurm", "-m", "seed=0,1,2", "cluster.runs_per_task=1")
        exit_status, said = doctor(*sweep, "+cluster.sbatch.requeue=false")
        assert exit_status == 1
        assert "asked for a GPU" in said["GPU"]
        assert "could not requeue" in said["requeue"]
        assert said["queue"].endswith("Set cluster.max_submitted_tasks=2.")
        assert verdicts(doctor(*sweep, "cluster.max_submitted_tasks=2")[1])["queue"] == "ok"


def test_a_mistake_in_a_users_metric_is_found_by_a_tiny_run(doctor):
    exit_status, said = doctor("metrics=broken")
    assert (exit_status, verdicts(said)["step"], verdicts(said)["run"]) == (1, "ok", "problem")
    assert "scripted metric failure" in said["run"]
