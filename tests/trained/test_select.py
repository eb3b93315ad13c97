"""`disweep select`, on runs of a few steps."""

import json
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import tiny
import torch

import disweep
from disweep.cli import main
from disweep.models.training import storage
from disweep.results import records
from disweep.results.folder import find_runs
from disweep.results.selection import read_udr
from disweep.trained import selection

# Few enough that every image is used. The rate is high so that some latents become informative.
IMAGES = np.random.default_rng(0).random((40, 4, 4)).repeat(4, axis=1).repeat(4, axis=2)
SETTINGS = ["dataset=npz", "metrics=none", "optimizer.lr=0.02", "latents=4", "cluster.workers=1"]


def train(folder, *overrides):
    settings = dict(
        word.split("=") for word in (*SETTINGS, f"dataset.path={folder}/unlabelled.npz", *overrides)
    )
    words = tiny.words(folder / "results", *map("=".join, settings.items()))
    assert main([word for word in words if "factor_sizes" not in word]) == 0


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    np.savez(folder / "unlabelled.npz", images=IMAGES)
    train(folder, "strength=0,0.01", "seed=0,1,2")
    train(folder, "strength=0", "seed=0,1", "batch_size=10")
    return folder


@pytest.fixture
def results(study, tmp_path):
    return shutil.copytree(study / "results", tmp_path / "results")


def select(results, capsys, *flags):
    capsys.readouterr()
    assert main(["select", str(results), "--json", *flags]) == 0
    printed = capsys.readouterr()
    return json.loads(printed.out), printed.err


def runs_with(results, strength, batch_size=20):
    runs = map(disweep.load_run, records.run_folders(results))
    return [
        run for run in runs if (run.config["strength"], run.config["batch_size"]) == (strength, batch_size)
    ]


@pytest.mark.parametrize("method", ["lasso", "spearman"])
def test_each_run_is_compared_with_the_other_seeds_of_its_own_setting(results, capsys, method):
    chosen, _ = select(results, capsys, "--method", method)
    expected = {}
    for setting in ((0, 20), (0.01, 20), (0, 10)):
        runs = runs_with(results, *setting)
        means, logvars = zip(*(run.encode(IMAGES) for run in runs), strict=True)
        kl = [(mean**2 + logvar.exp() - logvar - 1) / 2 for mean, logvar in zip(means, logvars, strict=True)]
        expected |= zip((run.result["id"] for run in runs), disweep.udr(means, kl, method), strict=True)
    assert len(expected) == 8
    assert min(expected.values()) > 0
    assert chosen["udr"] == pytest.approx(expected, abs=1e-4)
    assert chosen == json.loads((results / "selection.json").read_text())
    assert chosen["runs"][0]["udr"] == max(chosen["udr"].values())


def test_the_table_names_the_best_run_that_has_learned_something(results, capsys):
    chosen, _ = select(results, capsys)
    assert main(["select", str(results)]) == 0
    _, *settings, best = capsys.readouterr().out.splitlines()
    assert len(settings) == 3
    assert best.startswith("best: none, as every run learned nothing")
    chosen["runs"][2]["learned_nothing"] = chosen["runs"][4]["learned_nothing"] = False
    assert selection.summary(chosen).endswith(f"best: {chosen['runs'][2]['folder']}")


def test_every_run_sees_the_same_images_with_the_same_colours(tmp_path, capsys):
    tiny.run(tmp_path, "dataset=color_sprites", "dataset.factor_sizes=[3,4,4,5,5]", "seed=0,1", *SETTINGS[1:])
    first, second = records.run_folders(tmp_path)
    shutil.copy(first / records.WEIGHTS, second / records.WEIGHTS)
    select(tmp_path, capsys)
    codes = [np.load(folder / selection.CODES)["codes"] for folder in (first, second)]
    assert codes[0].shape == (1000, 4)
    np.testing.assert_array_equal(*codes)


def test_a_repeated_call_encodes_nothing_and_loads_no_torch(results, capsys):
    chosen, _ = select(results, capsys)
    for path in results.rglob(records.WEIGHTS):
        path.unlink()
    program = (
        "import sys; from disweep.cli import main; main(sys.argv[1:]); assert 'torch' not in sys.modules"
    )
    assert (
        json.loads(subprocess.check_output([sys.executable, "-c", program, "select", results, "--json"]))
        == chosen
    )


def test_only_runs_with_new_weights_or_damaged_codes_are_encoded_again(results, capsys):
    select(results, capsys)
    changed, damaged, *_ = records.run_folders(results)
    weights = storage.load(changed / records.WEIGHTS)
    weights.tensors["encoder_mean.weight"] *= 2
    storage.save(changed / records.WEIGHTS, weights)
    (damaged / selection.CODES).write_bytes((damaged / selection.CODES).read_bytes()[:200])
    with mock.patch("disweep.trained.run.load_run", wraps=disweep.load_run) as load:
        select(results, capsys)
    assert {call.args[0] for call in load.call_args_list} == {changed, damaged}


def test_runs_that_cannot_be_ranked_are_named_and_block_no_other(results, capsys):
    cut, lone = (run.folder for run in runs_with(results, 0, 10))
    (cut / records.WEIGHTS).write_bytes(b"cut off")
    unreadable = runs_with_strength(results, "0.01")[0]
    (unreadable / records.METRICS).write_text("{")
    chosen, warnings = select(results, capsys)
    assert len(chosen["udr"]) == 5
    assert {results / folder for folder in chosen["unranked"]} == {cut, lone, unreadable}
    assert all(str(folder) in warnings for folder in (cut, lone, unreadable))


def runs_with_strength(results, strength):
    return sorted(results.glob(f"*/*/strength{strength}-*"))


def test_a_copy_of_a_run_is_no_second_seed(results, tmp_path, capsys):
    for name in ("one", "two"):
        shutil.copytree(runs_with_strength(results, "0.01")[0], tmp_path / "copies" / name)
    assert main(["select", str(tmp_path / "copies")]) == 2
    assert "two or more finished seeds" in capsys.readouterr().err
    assert not (tmp_path / "copies/selection.json").exists()


def test_a_model_without_a_posterior_is_ranked_by_its_representation(tmp_path, capsys):
    np.savez(tmp_path / "unlabelled.npz", images=IMAGES)
    train(tmp_path, "model=rounded", "seed=0,1", "optimizer.lr=0.001")
    chosen, _ = select(tmp_path / "results", capsys, "--config-dir", str(tiny.PLUGINS))
    codes = [disweep.load_run(folder)(IMAGES) for folder in records.run_folders(tmp_path / "results")]
    expected = disweep.udr(codes, [torch.var(each, 0) / 2 for each in codes])
    assert min(expected) > 0
    assert sorted(chosen["udr"].values()) == pytest.approx(sorted(expected), abs=1e-4)


def test_settings_of_one_model_and_strength_are_told_apart(results, capsys):
    selected, _ = select(results, capsys)
    found = {(row["strength"], row["variant"]) for row in selected["runs"]}
    assert found == {(0, "batch_size=10"), (0, "batch_size=20"), (0.01, "")}
    assert "batch_size=10" in selection.summary(selected)


@pytest.mark.parametrize("retrained", [False, True])
def test_udr_against_a_run_that_has_gone_or_changed_is_left_out(results, capsys, retrained):
    chosen, _ = select(results, capsys)
    first, *others = runs_with_strength(results, "0.01")
    if retrained:
        shutil.copy(others[0] / records.WEIGHTS, first)
    else:
        shutil.rmtree(first)
    present = {run.result()["id"]: run.path for run in find_runs(results)}
    current, (note,) = read_udr(results / records.SELECTION, present)
    assert current == {row["id"]: row["udr"] for row in chosen["runs"] if row["strength"] == 0}
    assert f"UDR of {2 + retrained} runs" in note


def test_a_key_that_follows_the_seed_is_named_as_the_cause(tmp_path, capsys):
    tiny.run(tmp_path, "sampler=labelled", "sampler.draw=${seed}", "seed=0,1", "steps=1", *SETTINGS[1:])
    assert main(["select", str(tmp_path)]) == 2
    assert "sampler.draw=${seed} makes each seed a setting of its own" in capsys.readouterr().err


def test_two_files_are_two_datasets_each_with_its_best(results, tmp_path, capsys):
    np.savez(tmp_path / "unlabelled.npz", images=IMAGES[::-1])
    train(tmp_path, "strength=0", "seed=0,1")
    chosen, _ = select(results, capsys)
    first, second = sorted({row["dataset"] for row in chosen["runs"]})
    assert (first, second[:-6]) == ("unlabelled", "unlabelled-")
    assert selection.summary(chosen).count("best:") == 2
