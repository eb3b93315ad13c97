"""What releases 6556f25 and 5454182 stored still opens, and a seed still gives the first one's bits."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
import torch
from released_folder import FACTOR_VAE, SETTINGS, SUPERVISED, WITH_CURVES, unpack, write_dlib_model
from safetensors.torch import load_file

import disweep
from disweep.cli import main
from disweep.results.folder import find_runs

RELEASE = "6556f25"
STORED = Path(__file__).parent / RELEASE
BETA_VAE = ["model=beta_vae", "strength=4", "seed=0,1"]


def entered(stored, tmp_path, monkeypatch):
    copy = unpack(stored, tmp_path / "study")
    monkeypatch.chdir(copy)
    monkeypatch.setenv("DISWEEP_CACHE_DIR", str(copy / "cache"))
    return copy


@pytest.fixture
def folder(tmp_path, monkeypatch):
    return entered(STORED, tmp_path, monkeypatch)


@pytest.fixture
def second(tmp_path, monkeypatch):
    """Release 5454182's folder."""
    return entered(STORED.with_name("5454182"), tmp_path, monkeypatch)


def run(*overrides):
    return main(["run", *{word.partition("=")[0]: word for word in (*SETTINGS, *overrides)}.values()])


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_status_counts_its_runs(folder, capsys):
    status = tiny.status(folder / "results", capsys)
    assert (status["runs"], status["done"], status["missing"]) == (5, 3, 2)


def test_finished_runs_keep_their_identity_and_stay_finished(folder):
    assert run(*BETA_VAE) == 0
    assert run(*FACTOR_VAE, "seed=0") == 0
    assert contents(folder / "results") == contents(STORED / "results")


def test_the_interrupted_run_resumes_from_its_checkpoint_and_the_cache(folder):
    assert run(*FACTOR_VAE, "seed=1") == 0
    (expected,) = tiny.results(STORED / "uninterrupted")
    (resumed,) = (result for result in tiny.results(folder / "results") if result["id"] == expected["id"])
    assert resumed["provenance"]["from_step"] == 3
    # The stored run was trained on another CPU, so the last bits may differ.
    for key in ("reconstruction", "kl", "elbo"):
        assert resumed["training"][key] == pytest.approx(expected["training"][key], rel=1e-4)
    assert contents(folder / "cache") == contents(STORED / "cache")


def test_a_finished_run_gains_a_metric_and_keeps_its_scores(folder):
    assert run(*BETA_VAE, "metrics=[mig,dci,gbt,sap]") == 0
    pairs = zip(tiny.results(STORED / "results")[:2], tiny.results(folder / "results")[:2], strict=True)
    for before, after in pairs:
        assert after["training"] == before["training"]
        assert 0 <= after["scores"]["mean"].pop("sap") <= 1
        assert after["scores"]["mean"] == before["scores"]["mean"]


def test_the_second_releases_runs_stay_finished(second, capsys):
    before = contents(second / "results")
    assert run(*WITH_CURVES) == run(*SUPERVISED, "seed=0") == 0
    assert contents(second / "results") == before
    status = tiny.status(second / "results", capsys)
    assert (status["runs"], status["done"], status["missing"]) == (6, 5, 1)


def test_its_supervised_run_resumes_with_the_meaning_that_its_schedule_had(second):
    assert run(*SUPERVISED, "seed=1") == 0
    (expected,) = find_runs(second / "uninterrupted")
    (resumed,) = find_runs(second / "results" / expected.path.relative_to(second / "uninterrupted"))
    assert resumed.result()["provenance"]["from_step"] == 3
    assert resumed.losses() == [pytest.approx(row, rel=1e-4, abs=1e-5) for row in expected.losses()]


def test_its_curves_selection_and_imported_scores_are_read_whole(second, caplog):
    curves = [run.curves() for run in find_runs(second / "results/npz/beta_vae")]
    assert [[row["step"] for row in rows if row["mig"] >= 0] for rows in curves] == [[3, 6]] * 3
    runs = disweep.load_results("results").runs.set_index("id")
    stored = json.loads((second / "results/selection.json").read_text())["udr"]
    assert runs["udr"].dropna().to_dict() == stored
    assert runs.loc[runs["dataset"] == "dsprites", "mig"].tolist() == [0.25]
    assert "passed over" not in caplog.text


def test_its_runs_load_and_a_second_import_finds_its_model(second, capsys):
    steps = [disweep.load_run(run.path).step for run in find_runs(second / "results")]
    assert sorted(steps) == [3, 6, 6, 6, 6, 300_000]
    write_dlib_model()
    assert main(["import", "dlib", "--out", "results", "data_dir=data"]) == 0
    assert "0 models imported into results; 1 there already" in capsys.readouterr().out


@pytest.mark.slow
def test_both_releases_get_a_whole_report(second):
    assert main(["report", "results", str(STORED / "results"), "--out", "report"]) == 0
    results = [*tiny.results(second / "results"), *tiny.results(STORED / "results")]
    done = disweep.load_results("report/runs.csv").runs.dropna(subset="mig")
    stored = {result["id"]: result["scores"]["mean"]["mig"] for result in results}
    assert dict(zip(done["id"], done["mig"], strict=True)) == pytest.approx(stored)
    assert list((second / "report/figures").glob("training*.png"))


@pytest.fixture
def released_source(tmp_path):
    checkout = Path(__file__).parents[2]
    archive = subprocess.run(["git", "-C", checkout, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs commit {RELEASE} in the checkout's history")
    (tmp_path / "release").mkdir()
    subprocess.run(["tar", "-x", "-C", tmp_path / "release"], input=archive.stdout, check=True)
    (tmp_path / "release/hydra_plugins").rename(tmp_path / "release/src/hydra_plugins")
    return tmp_path / "release" / "src"


@pytest.mark.slow
def test_a_seed_gives_the_bits_of_the_release(released_source, tmp_path):
    sweep = [f"model={','.join(tiny.MODELS)}", "dataset=color_sprites", "holdout=0.1", "cluster.workers=1"]
    before, now = tmp_path / "before", tmp_path / "now"
    environment = {**os.environ, "PYTHONPATH": str(released_source)}
    command = [sys.executable, "-m", "disweep", *tiny.words(before, *sweep)]
    subprocess.run(command, env=environment, cwd=tmp_path, check=True)
    assert tiny.run(now, *sweep) == 0

    folders = [path.parent.relative_to(before) for path in before.rglob("metrics.json")]
    assert len(folders) == len(tiny.MODELS)
    for folder in folders:
        old, new = (json.loads((root / folder / "metrics.json").read_text()) for root in (before, now))
        del old["training"]["seconds"]
        assert old["training"].items() <= new["training"].items()
        assert old["scores"] == new["scores"]
        assert (before / folder / "log.csv").read_text() == (now / folder / "log.csv").read_text()
        weights, kept = (load_file(root / folder / "weights.safetensors") for root in (before, now))
        assert all(torch.equal(tensor, kept[name]) for name, tensor in weights.items())
