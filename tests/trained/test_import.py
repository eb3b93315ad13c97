"""`disweep import`, on made-up folders and on one that disentanglement_lib wrote."""

import json
import shutil

import made_up_dlib
import numpy as np
import pytest
import reference_models
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from made_up_dlib import write_model

import disweep
from disweep.cli import main
from disweep.dlib.tf_checkpoint import read_variables
from disweep.results import records
from disweep.results.folder import find_runs

INDEX = "model/tfhub/variables/variables.index"
DATA = "model/tfhub/variables/variables.data-00000-of-00001"
GIN = "model/results/gin/train.gin"
SPRITES = [
    "dataset=sprites",
    "dataset.factor_sizes=[3,2,2,2,2]",
    "scoring.fit_rows=300",
    "scoring.test_rows=100",
]


def imported(source, out, *overrides):
    return main(["import", str(source), "--out", str(out), *overrides])


def test_a_real_model_gives_the_originals_outputs_and_keeps_its_scores(shared, tmp_path):
    assert imported(shared / "followups/dlib_run", tmp_path) == 0
    run, expected = disweep.load_run(tiny.only_folder(tmp_path)), np.load(shared / "followups/dlib_run.npz")
    mean, logvar = run.encode(expected["pixels"])
    logits = run.network.decode(mean).detach().permute(0, 2, 3, 1)
    for name, value in {"mean": mean, "logvar": logvar, "logits": logits}.items():
        np.testing.assert_allclose(value, expected[name], atol=1e-4)
    (row,) = disweep.load_results(tmp_path).runs.itertuples()
    assert (row.dataset, row.model, row.strength, row.seed, row.steps) == ("cars3d", "beta_vae", 4, 0, 30)
    assert (row.mig, row.kl) == pytest.approx((0.009231224696944743, 3.303525924682617))
    assert {"imported=disentanglement_lib", "metrics.mig.num_train=500"} <= set(row.settings.split())


@pytest.mark.parametrize("named", ["", "0", "0/model"])
def test_made_up_weights_give_the_codes_that_the_original_gives(tmp_path, named):
    write_model(tmp_path / "dlib/0")
    assert imported(tmp_path / "dlib" / named, tmp_path / "out") == 0
    run = disweep.load_run(tiny.only_folder(tmp_path / "out"))
    mean = run(torch.from_numpy(reference_models.inputs(1)[0]).permute(0, 3, 1, 2)).detach().numpy()
    expected = json.loads(reference_models.VALUES.read_text())["beta_tcvae"]["mean"]
    assert reference_models.summary("mean", mean) == pytest.approx(expected, abs=1e-4)
    assert run.scores["mean"] == {"mig": 0.25}


MODELS = [
    ({"model.model": "@beta_tc_vae()", "beta_tc_vae.beta": "6.0"}, {"name": "beta_tcvae", "beta": 6}),
    ({"model.model": "@factor_vae()", "factor_vae.gamma": "20"}, {"name": "factor_vae", "gamma": 20}),
    (
        {"model.model": "@annealed_vae()", "annealed_vae.c_max": "5.0", "annealed_vae.gamma": "500"},
        {"name": "annealed_vae", "c_max": 5, "gamma": 500},
    ),
    (
        {
            "model.model": "@dip_vae()",
            "dip_vae.dip_type": "'ii'",
            "dip_vae.lambda_od": "\\\n    2.0",
            "dip_vae.lambda_d_factor": "3.0",
        },
        {"name": "dip_vae_ii", "lambda_od": 2, "lambda_d": 6},
    ),
    ({"model.model": "@my_vae()", "my_vae.beta": "7", "my_vae.depth": "3"}, {"name": "my_vae"}),
]


def test_a_tree_of_models_gets_their_own_settings_and_scores(tmp_path):
    for seed, (bindings, _) in enumerate(MODELS):
        own = {"model.random_seed": seed, "encoder.num_latent": 3, "vae/AdamOptimizer.beta1": 0.8}
        write_model(tmp_path / f"dlib/deep/{seed}", {"vae.beta": None, **bindings, **own}, mig=seed / 10)
    assert imported(tmp_path / "dlib", tmp_path / "out") == 0
    runs = sorted(
        map(disweep.load_run, records.run_folders(tmp_path / "out")), key=lambda r: r.config["seed"]
    )
    assert [run.scores["mean"]["mig"] for run in runs] == [0, 0.1, 0.2, 0.3, 0.4]
    assert [run.config["strength"] for run in runs] == [6, 20, 5, 2, 7]
    assert [run.step for run in runs] == [300_000, 150_000, 300_000, 300_000, 300_000]
    assert [run.config.get("imported_settings") for run in runs] == [*[None] * 4, {"my_vae.depth": "3"}]
    for run, (_, model) in zip(runs, MODELS, strict=True):
        assert model.items() <= run.config["model"].items()
        assert (run.config["dataset"]["name"], run.config["optimizer"]["betas"]) == ("dsprites", [0.8, 0.999])
        assert run.decode(np.zeros((1, 3))).shape == (1, 1, 64, 64)


@pytest.mark.slow
def test_imported_runs_are_scored_ranked_and_reported_and_never_stand_in_for_ours(tmp_path, capsys):
    out, short = tmp_path / "out", {"model.training_steps": 2, "model.eval_steps": 1, "model.batch_size": 4}
    for seed in (0, 1):
        write_model(tmp_path / f"dlib/{seed}", {**short, "model.random_seed": seed}, salt=str(seed))
    assert imported(tmp_path / "dlib", out, *SPRITES, "metrics=modularity", "cluster.workers=1") == 0
    first, _ = tiny.results(out)
    assert (first["scores"]["mean"]["mig"], first["metrics"]["mig"]["version"]) == (
        0.25,
        "disentanglement_lib",
    )
    assert 0 < first["scores"]["mean"]["modularity"] <= 1

    assert imported(tmp_path / "dlib", out, *SPRITES, "metrics=mig", "seed=0") == 0
    assert imported(tmp_path / "dlib", out, *SPRITES) == 0
    assert "0 models imported" in capsys.readouterr().out.splitlines()[-1]
    first, second = tiny.results(out)
    assert first["scores"]["mean"]["mig"] != 0.25
    assert first["imported_scores"]["mean"]["mig"] == second["scores"]["mean"]["mig"] == 0.25

    assert main(["select", str(out)]) == 0
    same = ["strength=4", "steps=2", "eval_batches=1", "batch_size=4", "metrics=none"]
    assert main(["run", *SPRITES, *same, f"out={out}"]) == 0
    runs = disweep.load_results(out).runs
    assert runs["settings"].str.contains("imported=").tolist().count(True) == runs["udr"].count() == 2
    assert len(runs) == 3
    assert len(runs[runs["seed"] == 0]["variant"].unique()) == 2


def test_two_models_with_one_seed_stay_two_and_a_copy_stays_one(tmp_path):
    write_model(tmp_path / "dlib/a", salt="a")
    shutil.copytree(write_model(tmp_path / "dlib/b", salt="b"), tmp_path / "dlib/copy")
    assert imported(tmp_path / "dlib", tmp_path / "out") == 0
    assert len(tiny.results(tmp_path / "out")) == 2


def test_importing_again_adds_later_evaluations_and_mends_damaged_weights(tmp_path):
    model = write_model(tmp_path / "dlib")
    (model / "metrics").rename(tmp_path / "later")
    assert imported(model, tmp_path / "out") == 0
    folder = tiny.only_folder(tmp_path / "out")
    assert disweep.load_run(folder).scores["mean"] == {}
    (folder / records.WEIGHTS).write_bytes(b"cut")
    (tmp_path / "later").rename(model / "metrics")
    assert imported(model, tmp_path / "out") == 0
    assert disweep.load_run(folder).scores["mean"] == {"mig": 0.25}


def test_without_an_export_the_last_checkpoint_is_taken_with_its_own_steps(tmp_path, capsys):
    model = write_model(tmp_path / "dlib") / "model"
    shutil.rmtree(model / "tfhub")
    shutil.rmtree(tmp_path / "dlib/metrics")
    for step in (900, 1000):
        made_up_dlib.write_checkpoint(model / f"tf_checkpoint/model.ckpt-{step}", made_up_dlib.variables())
    assert imported(model, tmp_path / "out") == 0
    assert "did not finish" in capsys.readouterr().err
    (result,) = tiny.results(tmp_path / "out")
    assert (result["config"]["steps"], result["training"]["kl"]) == (1000, None)


def test_weights_that_are_not_finite_make_a_diverged_run(tmp_path):
    arrays = made_up_dlib.variables()
    arrays["encoder/e5/bias"][3] = np.nan
    made_up_dlib.write_checkpoint((write_model(tmp_path / "dlib") / INDEX).with_suffix(""), arrays)
    assert imported(tmp_path / "dlib", tmp_path / "out") == 0
    assert [result["status"] for result in tiny.results(tmp_path / "out")] == ["diverged"]


def flipped(content, at=500):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


DAMAGE = {
    "cut weights": (DATA, lambda content: content[:-1], "is cut off"),
    "a wrong bit": (DATA, flipped, "checksum"),
    "no weights": (DATA, None, "is missing"),
    "a cut index": (INDEX, lambda content: content[:-9], "is damaged"),
    "no index": (INDEX, None, "has no weights"),
    "cut settings": (GIN, lambda content: content[:70], "has no encoder.num_latent"),
    "no settings": (GIN, None, "is missing"),
    "no strength": (GIN, lambda content: content.partition(b"vae.beta")[0], "vae.beta"),
    "other latents": (GIN, lambda content: content.replace(b"= 10", b"= 12"), "12 latents"),
    "endless latents": (GIN, lambda content: content.replace(b"= 10", b"= 1e30"), "latents"),
    "another network": (GIN, lambda content: content.replace(b"@conv", b"@fc"), "fc_encoder"),
    "cut losses": ("model/results/json/train_results.json", lambda content: content[:9], "is damaged"),
}


def test_each_damaged_model_is_named_and_blocks_no_other(tmp_path, capsys):
    whole = write_model(tmp_path / "dlib/whole")
    for name, (file, change, _) in DAMAGE.items():
        path = shutil.copytree(whole, tmp_path / "dlib" / name) / file
        path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    assert imported(tmp_path / "dlib", tmp_path / "out") == 2
    lines = capsys.readouterr().err.splitlines()
    for name, (_, _, cause) in DAMAGE.items():
        (line,) = (line for line in lines if f"/{name}/" in line)
        assert cause in line
    assert len(list(records.run_folders(tmp_path / "out"))) == 1


@pytest.fixture(scope="module")
def small_checkpoint(tmp_path_factory):
    arrays = {f"v{n:02}": np.full((2, n + 1), n, np.float32) for n in range(12)}
    made_up_dlib.write_checkpoint(prefix := tmp_path_factory.mktemp("checkpoint") / "small", arrays)
    index = prefix.with_suffix(".index")
    return index, index.read_bytes(), arrays


@given(st.integers(1, 10**6), st.binary(min_size=1, max_size=12))
def test_any_damage_to_an_index_is_refused_or_harmless(small_checkpoint, place, noise):
    index, content, arrays = small_checkpoint
    place = len(content) - 1 - place % len(content)
    index.write_bytes(content[:place] + noise + content[place + len(noise) :])
    try:
        found = read_variables(index, arrays)
    except disweep.InputError:
        return
    np.testing.assert_equal(found, arrays)


@pytest.mark.parametrize(
    ("source", "overrides", "cure"),
    [
        ("absent", [], "is not a folder"),
        ("dlib/metrics", [], "holds no model"),
        ("dlib", ["latents=3"], "their own files say how they were trained"),
        ("dlib", ["seed=0,1"], "one number"),
        ("dlib", ["metrics=mgi"], "mig"),
    ],
)
def test_bad_input_gets_its_cure_and_writes_nothing(tmp_path, capsys, source, overrides, cure):
    write_model(tmp_path / "dlib")
    assert imported(tmp_path / source, tmp_path / "out", *overrides) == 2
    assert cure in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def two_datasets(tmp_path_factory):
    tree = tmp_path_factory.mktemp("dlib")
    for name, mig in (("dsprites_full", 0.1), ("smallnorb", 0.3)):
        write_model(tree / name, {"dataset.name": repr(name)}, mig=mig)
    return tree


def migs_by_dataset(out):
    return {each["config"]["dataset"]["name"]: each["scores"]["mean"]["mig"] for each in tiny.results(out)}


@pytest.mark.parametrize("named", ["dsprites", "cars3d"])
def test_naming_a_dataset_relabels_no_model_of_another(two_datasets, tmp_path, capsys, named):
    assert imported(two_datasets, tmp_path, f"dataset={named}") == 0
    assert migs_by_dataset(tmp_path) == {"dsprites": 0.1, "smallnorb": 0.3}
    assert f"dataset={named} does not apply to the models of" in capsys.readouterr().err


def test_a_dataset_that_could_be_either_is_refused(two_datasets, tmp_path, capsys):
    assert imported(two_datasets, tmp_path / "out", *SPRITES) == 2
    assert "could stand for dsprites or smallnorb" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_model_that_is_imported_again_with_its_dataset_stands_once(two_datasets, tmp_path):
    tree = shutil.copytree(two_datasets / "smallnorb", tmp_path / "dlib/known").parent
    write_model(tree / "mine", {"dataset.name": "'my_data'"}, mig=0.2)
    assert imported(tree, tmp_path / "out") == imported(tree, tmp_path / "out", *SPRITES) == 0
    assert migs_by_dataset(tmp_path / "out") == {"sprites": 0.2, "smallnorb": 0.3}
    assert migs_by_dataset(tmp_path / "out/superseded") == {"my_data": 0.2}


def test_importing_again_takes_a_score_that_has_changed(tmp_path, capsys):
    for mig in (0.25, 0.5, 0.5):
        assert imported(write_model(tmp_path / "dlib", mig=mig), tmp_path / "out") == 0
    (result,) = tiny.results(tmp_path / "out")
    assert result["scores"]["mean"] == result["imported_scores"]["mean"] == {"mig": 0.5}
    assert capsys.readouterr().err.count("1 run took new or changed scores") == 1


def test_real_models_of_the_later_studies_get_our_names_samplers_and_keys(shared, tmp_path):
    assert imported(shared / "followups/dlib_later_runs", tmp_path) == 0
    pairs, labels = (disweep.load_run(run.path) for run in find_runs(tmp_path))
    assert (pairs.config["model"]["name"], pairs.config["sampler"]["name"]) == ("ada_gvae", "pairs")
    assert pairs.scores["mean"]["unfairness"] == pytest.approx(0.486444, abs=1e-6)
    assert labels.scores["mean"] == pytest.approx({"validation_mig": 0.018613}, abs=1e-6)
    # The original made 8 steps and annealed over 4, at two steps an update.
    assert (labels.step, labels.config["model"]["sup_steps"], labels.config["model"]["gamma_sup"]) == (
        4,
        2,
        20,
    )
    assert set(disweep.load_results(tmp_path).runs["seed"]) == {2357136044}


def test_a_few_label_model_keeps_the_settings_of_its_labels(tmp_path):
    bindings = {
        "vae.beta": None,
        "model.model": "@s2_dip_vae",
        "s2_dip_vae.dip_type": "'i'",
        "s2_dip_vae.lambda_od": 2.0,
        "s2_dip_vae.lambda_d_factor": 3.0,
        "s2_dip_vae.gamma_sup": 1e-05,
        "model.num_labelled_samples": 1000,
        "model.supervised_data_seed": 3,
        "labeller.labeller_fn": "@bin_labeller",
        "supervised_loss.loss_fn": "@l2",
    }
    assert imported(write_model(tmp_path / "dlib", bindings), tmp_path / "out") == 0
    config = disweep.load_run(tiny.only_folder(tmp_path / "out")).config
    model = {
        "name": "s2_dip_vae_i",
        "lambda_od": 2,
        "lambda_d": 6,
        "gamma_sup": 1e-5,
        "sup_regularizer": "l2",
    }
    assert model.items() <= config["model"].items()
    assert {"labels": 1000, "corruption": "binned", "draw": 3}.items() <= config["sampler"].items()
    assert "imported_settings" not in config


@pytest.mark.parametrize(("beside_its_owner", "migs"), [(True, [0.25, None]), (False, [0.25])])
def test_a_model_without_a_uuid_takes_no_other_models_scores(tmp_path, beside_its_owner, migs):
    first, second = (write_model(tmp_path / name, {"model.name": "'beta_vae'"}, salt=name) for name in "ab")
    (second / "model/results/json/train_results.json").unlink()
    if beside_its_owner:
        shutil.move(second / "model", first / "model_b")
    assert imported(first if beside_its_owner else second, tmp_path / "out") == 0
    assert (
        sorted((each["scores"]["mean"].get("mig") for each in tiny.results(tmp_path / "out")), key=str)
        == migs
    )
