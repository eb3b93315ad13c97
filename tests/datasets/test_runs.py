"""`disweep run` on every dataset's format."""

import json

import numpy as np
import pytest
from doc_examples import DOCS, run_examples
from official_formats import encoded, grid, paint, write_members

from disweep.cli import main
from disweep.datasets.catalog import dataset_names, default_settings

FACTORS = grid(10, 10)


@pytest.fixture
def run(stand_ins, tmp_path):
    def short_run(*overrides):
        fixed = ["steps=2", "eval_batches=1", "batch_size=4", "device=cpu", f"data_dir={stand_ins}"]
        fixed += ["dataset.size=16", "network.channels=[16,16]", "network.kernels=[4,2]", "network.hidden=16"]
        status = main(["run", *fixed, f"out={tmp_path / 'out'}", *overrides])
        return status, [json.loads(path.read_text()) for path in tmp_path.rglob("metrics.json")]

    return short_run


def stand_in_overrides(name, folder):
    if name == "npz":
        np.savez(folder / "mine.npz", images=paint(FACTORS, 40), factors=FACTORS)
        return [f"dataset.path={folder / 'mine.npz'}"]
    if name == "folder":
        files = {f"{n:02}.png": encoded(image) for n, image in enumerate(paint(FACTORS, 40, colour=True))}
        return [f"dataset.path={write_members(folder / 'mine', files)}"]
    if "checksum" in default_settings(name):
        return ["dataset.checksum=false"]
    return ["dataset.factor_sizes=[3,2,2,3,3]"]


# One of each kind of stored row and renderer. The others differ in their readers, which have their own tests.
KINDS = ["abstract_dsprites", "folder", "npz", "scream_dsprites", "smallnorb"]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in KINDS else pytest.mark.slow) for name in dataset_names()]
)
def test_a_run_finishes_on_every_format(run, tmp_path, name):
    status, (record,) = run(f"dataset={name}", "metrics=none", *stand_in_overrides(name, tmp_path))
    assert (status, record["status"], record["config"]["dataset"]["name"]) == (0, "done", name)
    assert record["training"]["reconstruction"] > 0
    assert ('"checksum_waived": true' in json.dumps(record["provenance"])) == (
        "checksum" in default_settings(name)
    )


def test_vectors_with_a_few_labels_are_trained_and_scored(tmp_path):
    factors = FACTORS.astype(float)
    factors[60:] = np.nan
    np.savez(tmp_path / "cells.npz", images=FACTORS - 4.5, factors=factors)
    overrides = "dataset=npz network=mlp likelihood=mse steps=2 eval_batches=1 metrics=mig device=cpu"
    assert main(["run", *overrides.split(), f"dataset.path={tmp_path}/cells.npz", f"out={tmp_path}/out"]) == 0
    (result,) = (json.loads(path.read_text()) for path in tmp_path.rglob("metrics.json"))
    assert 0 < result["scores"]["mean"]["mig"] < 1
    assert not list(tmp_path.rglob("*.png"))


@pytest.mark.slow
def test_the_guides_example_runs(tmp_path):
    assert "done" in run_examples(DOCS / "datasets.md", tmp_path)[-1]


def test_a_dataset_without_factors_says_so_before_training_and_gets_the_label_free_scores(run, capsys):
    status, (record,) = run("dataset=chairs", "dataset.checksum=false", "metrics=[mig,unsupervised]")
    assert status == 0
    assert "no factors" in capsys.readouterr().err.partition("step")[0]
    scores = record["scores"]["mean"]
    assert scores.pop("mig") is None
    assert "factors" in record["reasons"]["mean"]["mig"]
    assert any(score is not None for score in scores.values())


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["dataset=npz"], "Add dataset.path="),
        (["dataset=folder", "dataset.path=absent"], "There is no folder"),
        (["dataset=sprites", "dataset.variant=colour"], "Did you mean 'color'?"),
        (["dataset=shapes3d"], "3dshapes.h5 is cut off or altered"),
        (["-m", "dataset=sprites,shapes3d"], "disweep data fetch shapes3d"),
    ],
)
def test_bad_data_is_refused_before_any_training(run, capsys, overrides, cause):
    assert run("metrics=none", *overrides) == (2, [])
    assert cause in capsys.readouterr().err
