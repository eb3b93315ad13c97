import json
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch

from disweep.cli import main
from disweep.models import evaluation
from disweep.results import records
from disweep.sweep.run.run import Run


@pytest.fixture
def no_training(monkeypatch):
    def forbid():
        monkeypatch.setattr(Run, "advance", lambda self: pytest.fail("trained again"))

    return forbid


def test_a_run_leaves_the_documented_record_and_prints_its_scores(tmp_path, capsys):
    assert tiny.run(tmp_path, "model=beta_tcvae", "strength=2", "seed=3", "holdout=0.2") == 0
    (result,) = tiny.results(tmp_path)
    folder = tmp_path / f"sprites/beta_tcvae/strength2-seed3-{result['id']}"
    config, training = result["config"], result["training"]
    assert (result["format"], config["model"]["beta"], config["seed"], config["steps"]) == (1, 2, 3, 6)
    assert training["elbo"] == -(training["reconstruction"] + training["kl"])
    assert 0.1 < training["reconstruction_error"] < 0.3  # an untrained decoder answers grey
    assert result["scores"]["mean"]["mig"] != result["scores"]["sampled"]["mig"]
    assert result["provenance"]["device"] in ("cpu", "cuda")
    assert np.load(folder / records.MATRICES)["mean.mutual_information"].shape == (10, 5)
    assert (folder / records.LOSS_LOG).read_text().startswith("step,loss,reconstruction,kl,")
    assert {path.name for path in folder.glob("[a-z]*")} == {
        *(records.METRICS, records.WEIGHTS, records.LOSS_LOG),
        *(records.MATRICES, records.RECONSTRUCTIONS, records.TRAVERSALS),
    }
    assert f"{result['scores']['mean']['mig']:.4f}" in capsys.readouterr().out


def test_a_run_is_the_same_alone_in_a_row_and_in_worker_processes(tmp_path):
    sweep = ("-m", "model=dip_vae_ii,beta_vae", "seed=0,1")
    assert tiny.run(tmp_path / "workers", *sweep, "cluster.workers=2", "device=cpu") == 0
    assert tiny.run(tmp_path / "row", *sweep, "cluster.workers=1", "device=cpu") == 0
    assert tiny.run(tmp_path / "alone", "seed=1", "device=cpu") == 0
    swept = tiny.numbers(tmp_path / "workers")
    assert len({json.dumps(numbers) for numbers in swept.values()}) == 4
    assert tiny.numbers(tmp_path / "row") == swept
    ((identity, alone),) = tiny.numbers(tmp_path / "alone").items()
    assert swept[identity] == alone


def test_a_repeated_command_writes_nothing(tmp_path, no_training):
    tiny.run(tmp_path)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    no_training()
    assert tiny.run(tmp_path, "strength=4.0") == 0
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_metrics_added_later_need_no_training_and_give_the_same_numbers(tmp_path, no_training):
    tiny.run(tmp_path / "together", "metrics=[mig,irs]", "device=cpu")
    tiny.run(tmp_path / "later", "metrics=none", "device=cpu")
    assert tiny.results(tmp_path / "later")[0]["scores"] == {"mean": {}, "sampled": {}}
    no_training()
    for metric in ("irs", "mig"):
        assert tiny.run(tmp_path / "later", f"metrics={metric}", "device=cpu") == 0
    assert tiny.numbers(tmp_path / "later") == tiny.numbers(tmp_path / "together")


@pytest.mark.parametrize("change", ["metrics.mig.bins=5", "scoring.fit_rows=200"])
def test_a_score_is_computed_again_when_its_settings_change(tmp_path, no_training, change):
    tiny.run(tmp_path)
    (before,) = tiny.results(tmp_path)
    no_training()
    tiny.run(tmp_path, change)
    (after,) = tiny.results(tmp_path)
    assert after["scores"]["mean"]["mig"] != before["scores"]["mean"]["mig"]


def test_a_score_of_an_older_version_is_computed_again(tmp_path):
    tiny.run(tmp_path)
    (result,) = tiny.results(tmp_path)
    right = result["scores"]["mean"]["mig"]
    result["scores"]["mean"]["mig"] = result["metrics"]["mig"]["version"] = -1
    (tiny.only_folder(tmp_path) / records.METRICS).write_text(json.dumps(result))
    tiny.run(tmp_path)
    assert tiny.results(tmp_path)[0]["scores"]["mean"]["mig"] == right


def test_a_diverged_run_is_a_result_and_the_sweep_goes_on(tmp_path, script, capsys, no_training):
    (script / "nan-1").touch()
    sweep = ("-m", "model=scripted", "strength=1,2", "cluster.workers=1")
    assert tiny.run(tmp_path / "out", *sweep) == 0
    diverged, done = tiny.results(tmp_path / "out")
    assert (diverged["status"], done["status"]) == ("diverged", "done")
    assert diverged["training"]["kl"] is None
    assert "finite" in diverged["reasons"]["training"]["kl"]
    assert tiny.status(tmp_path / "out", capsys)["diverged"] == 1
    no_training()
    assert tiny.run(tmp_path / "out", *sweep) == 0


def test_a_failed_run_is_reported_with_a_command_that_reruns_it_alone(tmp_path, script, capsys):
    out = tmp_path / "my runs (1)"
    (script / "fail-2").touch()
    assert tiny.run(out, "-m", "model=scripted", "strength=all", "cluster.workers=1") == 1
    status = tiny.status(out, capsys)
    (failure,) = status["failures"]
    assert (status["done"], status["failed"], failure["cause"]) == (2, 1, "RuntimeError: scripted failure")
    assert "scripted.py" in Path(failure["traceback"]).read_text()
    (script / "fail-2").unlink()
    assert main(shlex.split(failure["command"])[1:]) == 0
    status = tiny.status(out, capsys)
    assert (status["runs"], status["done"]) == (3, 3)


def test_a_killed_worker_fails_only_its_own_run(tmp_path, script, capsys):
    (script / "kill-1").touch()
    assert (
        tiny.run(tmp_path / "out", "-m", "model=scripted", "strength=all", "cluster.workers=2", "device=cpu")
        == 1
    )
    status = tiny.status(tmp_path / "out", capsys)
    assert (status["done"], status["failed"]) == (2, 1)
    assert "killed" in status["failures"][0]["cause"]


def test_a_failing_metric_costs_neither_the_weights_nor_the_earlier_scores(tmp_path, no_training, capsys):
    tiny.run(tmp_path)
    before = tiny.numbers(tmp_path)
    no_training()
    assert tiny.run(tmp_path, "metrics=broken") == 1
    assert tiny.numbers(tmp_path) == before
    assert tiny.status(tmp_path, capsys)["failed"] == 1
    assert tiny.run(tmp_path) == 0
    assert tiny.status(tmp_path, capsys)["done"] == 1


def test_codes_that_overflow_in_a_later_scoring_do_not_erase_the_result(tmp_path, monkeypatch, capsys):
    tiny.run(tmp_path)
    before = tiny.numbers(tmp_path)
    monkeypatch.setattr(
        evaluation, "encode", lambda network, images: (torch.zeros(1, 1), torch.full((1, 1), 1e3))
    )
    assert tiny.run(tmp_path, "scoring.fit_rows=400") == 1
    assert tiny.numbers(tmp_path) == before
    assert tiny.status(tmp_path, capsys)["failed"] == 1


def test_damaged_weights_never_cost_a_finished_result(tmp_path, capsys):
    tiny.run(tmp_path)
    before = tiny.numbers(tmp_path)
    (tiny.only_folder(tmp_path) / records.WEIGHTS).write_bytes(b"")
    assert tiny.run(tmp_path, "metrics=irs") == 1
    assert "damaged" in capsys.readouterr().err
    assert tiny.numbers(tmp_path) == before


def test_a_damaged_result_is_made_again_from_the_weights(tmp_path, no_training):
    tiny.run(tmp_path, "device=cpu")
    before = tiny.numbers(tmp_path)
    (tiny.only_folder(tmp_path) / records.METRICS).write_text('{"format": 1, "conf')
    no_training()
    assert tiny.run(tmp_path, "device=cpu") == 0
    assert tiny.numbers(tmp_path) == before


def test_a_result_of_a_newer_format_is_left_alone(tmp_path, capsys):
    tiny.run(tmp_path)
    path = tiny.only_folder(tmp_path) / records.METRICS
    path.write_text('{"format": 99}')
    assert tiny.run(tmp_path) == 2
    assert "newer" in capsys.readouterr().err
    assert path.read_text() == '{"format": 99}'


def test_a_breakpoint_works_in_the_foreground(tmp_path):
    (tmp_path / "stopping_here.py").write_text(
        "from disweep.models.objectives import BetaVAE\n"
        "class Stops(BetaVAE):\n"
        "    def regularizer(self, posterior):\n"
        "        breakpoint()\n"
        "        return posterior.kl\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": tmp_path}
    process = tiny.start(
        tmp_path / "out", "model._target_=stopping_here.Stops", "steps=1", "device=cpu", **pipes
    )
    assert "torch.Size([20, 10])" in process.communicate("p posterior.z.shape\nc\n")[0]
    assert process.returncode == 0
