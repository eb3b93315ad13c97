"""What `status` says, and what sbatch is told, where no SLURM is needed to see it."""

import json
import shlex
import shutil
import signal

import pytest
import tiny

from disweep.cli import main
from disweep.common.errors import InputError
from disweep.results import records
from disweep.sweep import status
from disweep.sweep.execution.signals import StopRequest
from disweep.sweep.jobs import plans_in
from disweep.sweep.slurm import queue, site, task


def test_the_command_to_rerun_a_failure_names_the_copy(tmp_path, script, capsys):
    (script / "fail-2").touch()
    assert tiny.run(tmp_path / "first", "model=scripted") == 1
    copy = shutil.copytree(tmp_path / "first", tmp_path / "a copy, 2=b")
    words = shlex.split(tiny.status(copy, capsys)["failures"][0]["command"])
    (script / "fail-2").unlink()
    assert main(words[1:]) == 0
    assert (len(tiny.results(copy)), len(tiny.results(tmp_path / "first"))) == (1, 0)


def test_runs_that_learned_nothing_are_counted_and_a_cut_off_plan_blocks_nothing(tmp_path, capsys):
    tiny.run(tmp_path, "-m", "seed=0,1", "cluster.workers=1", "metrics=none")
    for path, loss in zip(sorted(tmp_path.rglob(records.METRICS)), (99, 30), strict=True):
        result = json.loads(path.read_text())
        result["training"] |= {
            "reconstruction": loss,
            "mean_image_reconstruction": 100,
            "least_reconstruction": 0,
        }
        path.write_text(json.dumps(result))
    next(tmp_path.rglob(records.PLAN)).write_text('{"format": 1, "sett')
    report = tiny.status(tmp_path, capsys)
    assert (report["done"], report["learned_nothing"], report["groups"][0]["learned_nothing"]) == (2, 1, 1)
    assert "1 run learned nothing" in status.as_text(report)
    assert (main(["cancel", str(tmp_path)]), tiny.run(tmp_path, "seed=2", "metrics=none")) == (0, 0)


@pytest.fixture(scope="module")
def configured(tmp_path_factory):
    out = tmp_path_factory.mktemp("settings")
    tiny.run(out, "metrics=none")
    stored = plans_in(out)[0].jobs[0].config

    def config(device="auto", **cluster):
        cluster = stored.cluster.model_copy(update={"cpus": 4, "minutes": 60, "runs_per_task": 1, **cluster})
        return stored.model_copy(update={"device": device, "cluster": cluster})

    return config


@pytest.mark.parametrize(
    ("cluster", "gres", "gpus"),
    [
        ({}, "gpu:1", 1),
        ({"gpus": 0, "sbatch": {"gpus": 1}}, None, 1),
        ({"sbatch": {"gpus_per_node": "a100:2"}}, None, 2),
        ({"sbatch": {"gres": "gpu:v100"}}, "gpu:v100", 1),
        ({"sbatch": {"gres": "shard:4"}}, "shard:4", 1),
        ({"gpus": 2, "sbatch": {"gres": "scratch:10"}}, "gpu:2,scratch:10", 2),
        ({"gpus": 4, "sbatch": {"gres": None}}, None, 4),
        ({"sbatch": {"gpus": None}}, "gpu:1", 1),
    ],
)
def test_gpus_are_asked_for_once_and_counted_however_they_were_asked_for(configured, cluster, gres, gpus):
    config = configured(**cluster)
    assert (site.sbatch_options(config).get("gres"), site.gpus_per_task(config)) == (gres, gpus)


@pytest.mark.parametrize("cluster", [{"gpus": 0}, {"gpus": 0, "sbatch": {"gpus": 1}}])
def test_device_cuda_never_trains_on_the_cpu(configured, monkeypatch, cluster):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(InputError, match="device=cuda needs a GPU"):
        task.devices_of(configured("cuda", **cluster))


def test_srun_follows_the_users_cpus_and_options(configured):
    config = configured(sbatch={"cpus_per_task": 8}, srun_args=["--cpu-bind=none"])
    assert site.executor_parameters(config)["srun_args"][-2:] == ["--cpus-per-task=8", "--cpu-bind=none"]


def test_directives_in_the_setup_count_as_options_but_not_for_scoring_tasks(configured):
    setup = ["module load cuda\n#SBATCH -C a100 --mem-per-gpu=8G  # the big ones", "#SBATCH --qos long"]
    config = configured(setup=setup, memory_gb=0, scoring_partition="cpus")
    common = {"ntasks": 1, "cpus-per-task": 4, "requeue": True, "qos": "long"}
    assert site.sbatch_options(config) == common | {
        "gres": "gpu:1",
        "constraint": "a100",
        "mem-per-gpu": "8G",
    }
    assert site.sbatch_options(site.for_scoring(config)) == common | {"partition": "cpus", "mem": "0M"}
    with pytest.raises(InputError, match=r"cluster\.minutes"):
        site.check(configured(setup=["#SBATCH -t 12:00:00"]).cluster)


def test_several_clusters_are_refused(configured):
    with pytest.raises(InputError, match="one cluster"):
        site.check(configured(sbatch={"clusters": ["a", "b"]}).cluster)


@pytest.mark.parametrize(
    ("fields", "warned", "requeues"),
    [
        ({"JobState": "COMPLETING", "Reason": "None"}, True, False),
        ({"JobState": "COMPLETING", "Reason": "TimeLimit"}, True, True),
        ({"JobState": "RUNNING", "PreemptTime": "None"}, False, False),
    ],
    ids=["cancelled while checkpointing", "checkpoint outlasts the warning", "killed by hand"],
)
def test_what_a_task_does_after_sigterm(monkeypatch, fields, warned, requeues):
    monkeypatch.setenv("SUBMITIT_EXECUTOR", "slurm")
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    monkeypatch.setattr(queue, "show", lambda kind, name: fields)
    stop = StopRequest()
    stop.signals += [task.TIME_LIMIT] * warned + [signal.SIGTERM]
    assert task._must_requeue(stop) == requeues


@pytest.mark.parametrize("part", ["training", "metrics", "config"])
def test_a_result_with_a_part_of_the_wrong_kind_is_named_and_made_again(tmp_path, capsys, part):
    assert tiny.run(tmp_path) == 0
    (path,) = tmp_path.rglob("metrics.json")
    whole = json.loads(path.read_text())
    path.write_text(json.dumps(whole | {part: None}))
    assert tiny.status(tmp_path, capsys)["failed"] == 1
    assert tiny.run(tmp_path) == 0
    assert json.loads(path.read_text())["scores"] == whole["scores"]
