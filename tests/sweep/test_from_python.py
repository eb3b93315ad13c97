"""`disweep.run`, and `disweep run --json`."""

import json
import subprocess
import sys

import hydra
import pytest
import tiny

import disweep
from disweep.cli import main
from disweep.sweep import status
from disweep.sweep.jobs import write_plan
from disweep.sweep.slurm import site, submitting

METHOD = """
from disweep.models import Objective

class Method(Objective):
    def regularizer(self, posterior):
        return {weight} * (posterior.mean.square() + posterior.logvar.exp() - posterior.logvar).mean()
"""


def run(out, *overrides, **options):
    return disweep.run(*tiny.words(out, "cluster.workers=1", *overrides)[2:], **options)


def test_a_call_returns_just_its_own_runs_and_trains_none_twice(tmp_path, capsys):
    first = run(tmp_path, "seed=0").runs
    written = (tiny.only_folder(tmp_path) / "metrics.json").stat().st_mtime_ns
    assert list(run(tmp_path, "seed=1").runs["seed"]) == [1]
    both = run(tmp_path, "-m", "seed=0,1").runs
    assert list(both["seed"]) == [0, 1]
    assert list(both["mig"]) == list(disweep.load_results(tmp_path).runs["mig"])
    assert (tmp_path / first["folder"][0] / "metrics.json").stat().st_mtime_ns == written
    assert capsys.readouterr().out == ""


def test_runs_without_scores_are_listed_as_unfinished(tmp_path):
    results = run(tmp_path, "optimizer.lr=1e30")
    assert results.runs.empty and list(results.unfinished["status"]) == ["diverged"]
    assert run(tmp_path, "dry_run=true").runs.empty


def test_a_call_on_slurm_waits_unless_it_is_told_not_to(tmp_path, monkeypatch):
    waited = []
    monkeypatch.setattr(site, "require_slurm", lambda: None)
    monkeypatch.setattr(submitting, "submit", write_plan)
    monkeypatch.setattr(status, "follow", lambda out, jobs: waited.append(len(jobs)) or 0)
    words = tiny.words(tmp_path, "cluster=slurm", "seed=0,1")[2:]
    assert list(disweep.run(*words, "wait=false").unfinished["status"]) == ["missing", "missing"]
    assert not waited
    disweep.run(*words)
    assert waited == [2]


def test_a_module_that_was_edited_since_its_import_never_trains_its_old_code(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/edited.yaml").write_text("name: edited\n_target_: edited.Method\nstrengths: [1]")

    def kl(weight, *overrides):
        (tmp_path / "edited.py").write_text(METHOD.format(weight=weight))
        words = "model=edited", "optimizer.lr=0.01", *overrides
        return run(tmp_path / "out", *words, config_dir=str(tmp_path)).runs["kl"][0]

    free = kl(0)
    with pytest.raises(disweep.InputError, match=r"edited\.py"):
        kl(9)
    assert kl(9, "changed_code=retrain") < free


def test_a_program_keeps_its_own_hydra(tmp_path):
    (tmp_path / "app.yaml").write_text("answer: 42")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert len(run(tmp_path / "out").runs) == 1
        assert hydra.compose("app").answer == 42


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["out=runs steps=5"], "an argument of its own"),
        ([["seed=1"]], r"run\(\*overrides\)"),
        (["--config-dir=conf"], "config_dir="),
        (["stpes=5"], "Did you mean 'steps'"),
        (["model._target_=__main__.Mine", "seed=0,1", "metrics=none"], "Move it to a module"),
    ],
)
def test_bad_input_raises_an_input_error(overrides, message):
    with pytest.raises(disweep.InputError, match=message):
        disweep.run(*overrides)


@pytest.mark.slow
def test_a_script_without_a_main_guard_can_run_and_sweep_in_workers(tmp_path):
    words = tiny.words(tmp_path / "out", "cluster.workers=2")[2:]
    calls = [f"print(len(disweep.run(*{words}, 'seed={seeds}').runs))" for seeds in ("0", "1,2")]
    (tmp_path / "sweep_it.py").write_text("\n".join(["import disweep", *calls]))
    printed = subprocess.run([sys.executable, tmp_path / "sweep_it.py"], stdout=subprocess.PIPE, check=True)
    assert printed.stdout == b"1\n2\n"


def test_json_lists_each_run_and_is_all_that_is_printed(tmp_path, capsys):
    def listed(*overrides):
        assert main([*tiny.words(tmp_path, "optimizer.lr=0.001,1e30", *overrides), "--json"]) == 0
        return json.loads(capsys.readouterr().out)["runs"]

    assert [run["status"] for run in listed("dry_run=true")] == ["missing", "missing"]
    runs = listed("cluster.workers=1")
    assert [run["status"] for run in runs] == ["done", "diverged"]
    for run in runs:
        assert json.loads((tmp_path / run["folder"] / "metrics.json").read_text())["id"] == run["id"]
