import json
import shutil

import pandas as pd
import pytest
from made_up_records import record, save

from disweep.analysis import names
from disweep.analysis.loading.settings import departures, of_rows
from disweep.analysis.runs import load_curves, load_results, write_runs_csv
from disweep.analysis.stats.grid import metric_columns
from disweep.common.errors import InputError

HEADER = "dataset,model,strength,seed,mig"


def from_csv(tmp_path, *lines):
    (tmp_path / "mine.csv").write_text("\n".join(lines))
    return load_results(tmp_path / "mine.csv")


def load_and_round_trip(root):
    """Whatever the folder holds, its runs.csv must say the same, alone or together with the folder."""
    results = load_results([root])
    write_runs_csv(results, root / "runs.csv")
    for inputs in ([root / "runs.csv"], [root / "runs.csv", root]):
        again = load_results(inputs)
        pd.testing.assert_frame_equal(again.runs.drop(columns="folder"), results.runs.drop(columns="folder"))
        assert list(again.unfinished["status"]) == list(results.unfinished["status"])
    return results


def test_a_row_per_run_with_the_promised_columns(tmp_path):
    path = save(tmp_path, record(seed=1), record(scores={"mig": None, "my_score": 0.5}))
    runs = load_and_round_trip(tmp_path).runs
    assert " ".join(runs) == (
        "dataset model strength seed reconstruction kl elbo mig my_score sampled_mig sampled_my_score "
        "steps study id variant settings learned_nothing supervision display_name folder"
    )
    assert runs["mig"].isna().tolist() == [True, False]
    assert runs.loc[0, ["sampled_my_score", "steps", "study", "variant", "settings", "folder"]].tolist() == [
        *(0.25, 300_000, "paper", "", "", str(path.parent))
    ]


def test_the_minimal_record_is_enough(tmp_path):
    for seed, device in enumerate(["cpu", "cuda"]):
        config = {
            "model": "mine",
            "dataset": "toy",
            "strength": 1,
            "seed": seed,
            "steps": 9,
            "device": device,
        }
        minimal = {"format": 1, "config": config, "training": {"kl": 2}, "scores": {"mean": {"sap": 0.1}}}
        (tmp_path / str(seed)).mkdir()
        (tmp_path / str(seed) / "metrics.json").write_text(json.dumps(minimal))
    runs = load_and_round_trip(tmp_path).runs
    assert (
        runs[["model", "sap", "settings", "variant"]].to_numpy().tolist()
        == [["mine", 0.1, "steps=9", ""]] * 2
    )


@pytest.mark.parametrize(
    ("change", "variants", "settings"),
    [
        ({"steps": 10}, ["steps=10", "steps=300000"], "steps=10"),
        ({"network__channels": [8, 8]}, ["channels=[8,8]", "default"], "network.channels=[8,8]"),
        ({"scoring__fit_rows": 500}, ["fit_rows=500", "default"], "scoring.fit_rows=500"),
        (
            {"dataset__content": "ab" * 32},
            [f"dataset.content={'ab' * 6}", "default"],
            f"dataset.content={'ab' * 6}",
        ),
        ({"own_key": 'a "b" c=d'}, ['own_key="a \\"b\\" c=d"', "default"], 'own_key="a \\"b\\" c=d"'),
        ({"latents": 5, "optimizer__lr": 0.5}, ["latents=5", "default"], "latents=5 optimizer.lr=0.5"),
    ],
)
def test_runs_that_differ_in_more_than_the_seed_are_variants(tmp_path, change, variants, settings):
    save(tmp_path, record(seed=0, **change), record(seed=1), record(model="beta_tcvae", **change))
    results = load_and_round_trip(tmp_path)
    runs = results.runs.sort_values(["model", "seed"])
    assert list(runs["variant"]) == ["", *variants]
    assert list(runs["settings"]) == [settings, settings, ""]
    assert "not pooled as seeds: beta_vae on cars3d (2 variants)" in results.notes[0]


@pytest.mark.parametrize(
    ("model", "key", "formula", "settings"),
    [
        ("dip_vae_i", "lambda_d", lambda strength: 10 * strength, ""),
        ("dip_vae_i", "lambda_d", lambda strength: 50, "model.lambda_d=50"),
        ("dip_vae_ii", "lambda_d", lambda strength: strength / 2, "model.lambda_d=0.5*strength"),
        ("mine", "weight", lambda strength: strength, "model.weight=strength"),
        ("mine", "weight", lambda strength: 1, "model.weight=1"),
        ("mine", "weight", lambda strength: 2**strength, "model.weight=32"),
    ],
)
def test_what_follows_from_the_strength_makes_no_variant(tmp_path, model, key, formula, settings):
    save(tmp_path, *(record("celeba", model, s, **{f"model__{key}": formula(s)}) for s in (0, 1, 2, 5)))
    runs = load_and_round_trip(tmp_path).runs
    assert set(runs["variant"]) == {""}
    assert runs["settings"].iloc[-1] == settings


def test_a_variant_keeps_its_label_across_strengths(tmp_path):
    grid = [(strength, times) for strength in (1, 2, 5) for times in (10, 3)]
    save(tmp_path, *(record(model="dip_vae_i", strength=s, model__lambda_d=s * times) for s, times in grid))
    assert load_and_round_trip(tmp_path).runs["variant"].value_counts().to_dict() == {
        "default": 3,
        "lambda_d=3*strength": 3,
    }


def test_a_metrics_settings_split_only_the_runs_that_have_it(tmp_path):
    coarse = record(seed=0)
    coarse["metrics"]["mig"]["settings"]["bins"] = 5
    save(tmp_path, coarse, record(seed=1, scores={}, metrics=()))
    assert set(load_and_round_trip(tmp_path).runs["variant"]) == {""}
    save(tmp_path, record(seed=2))
    assert set(load_and_round_trip(tmp_path).runs["variant"]) == {"bins=5", "default"}


def test_a_run_found_twice_counts_once_and_keeps_all_its_scores(tmp_path):
    save(tmp_path / "a", record(scores={"mig": 0.1}))
    save(tmp_path / "b", record(scores={"mig": 0.1001, "sap": 0.2}))
    (tmp_path / "a" / "loop").symlink_to(tmp_path / "a")
    runs = load_results([tmp_path / "a", tmp_path]).runs
    assert runs[["mig", "sap"]].to_numpy().tolist() == [[0.1, 0.2]]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ('{"format": 1, "conf', "damaged"),
        ("[]", "no format number"),
        ('{"format": 99}', "newer"),
        ('{"format": 1}', "no 'config'"),
        (json.dumps(record() | {"scores": [1]}), "`scores` is no mapping"),
        (json.dumps(record(seed=0.5)), "seed is 0.5"),
        (json.dumps(record()).replace('"strength": 4', '"strength": "high"'), "strength is 'high'"),
    ],
)
def test_an_unreadable_record_is_named_and_the_rest_goes_on(tmp_path, content, reason):
    damaged = save(tmp_path, record(seed=1), record(seed=2))
    damaged.write_text(content)
    results = load_results([tmp_path])
    assert list(results.runs["seed"]) == [1]
    assert [path for path, why in results.problems if reason in why] == [str(damaged)]
    with pytest.raises(InputError, match=reason):
        load_results([damaged.parent])


def test_failed_diverged_and_missing_runs_are_counted_also_through_runs_csv(tmp_path):
    root = tmp_path / "results"
    save(root, record(seed=0), record(seed=1) | {"status": "diverged", "training": {"kl": None}})
    failed = save(root, record(seed=2))
    failed.unlink()
    state = {"format": 1, "state": "failed", "config": record(seed=2)["config"], "cause": "No /home/me/x.npz"}
    failed.with_name("run.json").write_text(json.dumps(state))
    plan = {"format": 1, "settings": [record()], "runs": [{"folder": "x", "setting": 0, "seed": 3}]}
    (root / "launches" / "1").mkdir(parents=True)
    (root / "launches" / "1" / "plan.json").write_text(json.dumps(plan))

    results = load_and_round_trip(tmp_path)
    assert list(results.runs["seed"]) == [0]
    assert list(results.unfinished["status"]) == ["diverged", "failed", "missing"]
    written = "".join(path.read_text() for path in tmp_path.glob("*.csv"))
    assert "No x.npz" in written and "/home" not in written and str(tmp_path) not in written

    save(tmp_path / "retry", record(seed=2))
    assert "failed" not in set(load_results([root, tmp_path / "retry"]).unfinished["status"])
    write_runs_csv(load_results([tmp_path / "retry"]), tmp_path / "runs.csv")
    assert load_results([tmp_path / "runs.csv"]).unfinished.empty

    (root / "launches" / "1" / "plan.json").write_text("{")
    assert "not counted" in load_results([root]).problems[0][1]


def test_a_reports_folder_stands_for_its_runs_csv(tmp_path):
    save(tmp_path, record())
    write_runs_csv(load_results(tmp_path), tmp_path / "runs.csv")
    shutil.rmtree(tmp_path / "runs")
    assert len(load_results(tmp_path).runs) == 1


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    results = from_csv(
        tmp_path, "Results;;;;", "Dataset;Model;Strength;Seed;DCI Disentanglement;Own", "a;b;0,5;1;0,25;3"
    )
    assert results.runs.iloc[0][["strength", "dci_disentanglement", "Own"]].tolist() == [0.5, 0.25, 3]


@pytest.mark.parametrize(("column", "labels"), [("width", "width=1 width=2"), ("variant", "1 2")])
def test_a_users_column_that_tells_a_seeds_rows_apart_makes_variants(tmp_path, column, labels):
    rows = [f"a,b,1,{seed},0.{width}{seed},{width}" for width in (1, 2) for seed in (0, 1)]
    results = from_csv(tmp_path, f"{HEADER},{column}", *rows)
    assert " ".join(results.runs["variant"].unique()) == labels
    assert metric_columns(results.runs) == ["mig"]
    write_runs_csv(results, tmp_path / "runs.csv")
    pd.testing.assert_frame_equal(load_results(tmp_path / "runs.csv").runs, results.runs)


def test_a_users_column_that_might_be_a_setting_is_pointed_out(tmp_path):
    results = from_csv(
        tmp_path, f"{HEADER},host", *(f"a,b,1,{seed},0.{seed},n{seed % 2}" for seed in range(4))
    )
    assert set(results.runs["variant"]) == {""}
    assert "differ in 'host'" in results.notes[0]


def test_rows_with_one_seed_are_copies_or_repeats_but_never_two_seeds(tmp_path):
    results = from_csv(tmp_path, HEADER, "a,b,1,0,0.1", "a,b,1,0,0.1", "a,b,1,0,0.2")
    assert results.runs[["mig", "variant"]].to_numpy().tolist() == [[0.1, "default"], [0.2, "repeat=2"]]
    assert "other results" in results.notes[-1]


def test_bad_rows_are_named_and_a_model_may_have_no_strength(tmp_path):
    results = from_csv(
        tmp_path, HEADER, "a,b,1,0,0.1", "a,b,,1,0.1", "a,b,1,,0.1", ",b,1,2,0.1", "a,pca,,0,inf"
    )
    assert list(results.runs["model"]) == ["b", "pca"]
    assert results.runs["mig"].isna().tolist() == [False, True]
    assert [path[-5:] for path, _ in results.problems] == ["row 2", "row 3", "row 4"]


def test_what_is_no_result_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no runs"):
        load_results(tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        load_results(tmp_path / "absent")
    with pytest.raises(InputError, match="no column strength or seed"):
        from_csv(tmp_path, "dataset,model,mig", "a,b,0.1")
    with pytest.raises(InputError, match="column 'mig' has 'good'"):
        from_csv(tmp_path, HEADER, "a,b,1,0,good", "a,b,1,1,bad")


@pytest.mark.parametrize("column", ["status", "State"])
def test_only_done_counts_as_done(tmp_path, column):
    words = ["done", "Finished", "", "crashed", "killed", "TIMEOUT", "0", "running", "diverged"]
    results = from_csv(
        tmp_path,
        f"{HEADER},id,{column}",
        *(f"a,b,1,{seed},0.{seed},sweep7,{word}" for seed, word in enumerate(words)),
    )
    assert list(results.runs["seed"]) == [0, 1, 2]
    assert list(results.unfinished["status"]) == [*["failed"] * 4, "missing", "diverged"]
    assert results.unfinished["cause"][0] == "Its status is 'crashed'."
    assert "'crashed' as failed (1 row)" in results.notes[0]


def test_a_record_with_another_status_is_not_done(tmp_path):
    save(tmp_path, record(seed=0), record(seed=1) | {"status": "crashed"})
    assert list(load_results(tmp_path).unfinished["status"]) == ["failed"]


@pytest.mark.parametrize(
    ("lines", "note"),
    [
        ([f"{HEADER},remark", "a,b,1,0,0.1,good"], "not all numbers were left out: 'remark'"),
        ([f"{HEADER},epoch", "a,b,1,0,0.1,7"], "taken as scores for which higher is better: 'epoch'"),
        ([HEADER, "a,b,1,0,inf"], "infinite values count as undefined in 'mig'"),
        ([HEADER, "a,b,1,0,0.1", "a,b,1,0,0.1"], "leaves out 1 row"),
        ([f"{HEADER},id", "a,b,1,0,0.1,x", "a,b,1,0,0.2,x"], "its mig is 0.1 and 0.2. The first is kept"),
    ],
)
def test_nothing_in_a_table_is_dropped_or_reinterpreted_without_a_word(tmp_path, lines, note):
    (said,) = from_csv(tmp_path, *lines).notes
    assert note in said


def test_values_that_a_model_without_a_posterior_lacks(tmp_path):
    save(tmp_path, record(model="mine") | {"training": {"reconstruction": 9, "kl": None, "elbo": None}})
    (run,) = load_and_round_trip(tmp_path).runs.itertuples()
    assert (run.reconstruction, run.mig, pd.isna(run.kl), pd.isna(run.elbo)) == (9, 0.1, True, True)


def test_a_run_that_learned_nothing_is_flagged(tmp_path):
    trainings = [
        {"reconstruction": 1400},
        {"reconstruction": 2299},
        {"reconstruction": 0.2, "represented_reconstruction": 2299},
    ]
    for seed, training in enumerate(trainings):
        save(tmp_path, record(seed=seed) | {"training": training | {"mean_image_reconstruction": 2300}})
    runs = load_and_round_trip(tmp_path).runs
    assert list(runs["learned_nothing"]) == [False, True, True]
    assert metric_columns(runs) == ["mig"]


@pytest.mark.parametrize(
    ("change", "key", "values"),
    [
        ({"latents": 20}, "latents", [10, 20]),
        ({"steps": 9}, "steps", [300_000, 9]),
        ({"optimizer__lr": 1e-3}, "optimizer.lr", [1e-4, 1e-3]),
        ({"holdout": 0.1}, "holdout", [0, 0.1]),
        ({"precision": "bfloat16"}, "precision", ["float32", "bfloat16"]),
        ({"network__channels": [8, 8]}, "network.channels", ["[32,32,64,64]", "[8,8]"]),
        ({"scoring__disjoint": True}, "scoring.disjoint", ["false", "true"]),
        ({"model__lambda_d": 12}, "model.lambda_d", [40, 12]),
        ({"width": 8}, "width", [-1, 8]),
    ],
)
def test_a_key_that_varies_is_a_column(tmp_path, change, key, values):
    save(tmp_path, record(model="dip_vae_i", seed=0), record(model="dip_vae_i", seed=1, **change))
    results = load_and_round_trip(tmp_path)
    assert results.varying == [key]
    assert list(results.runs.sort_values("seed")[key].fillna(-1)) == values
    assert key in pd.read_csv(tmp_path / "runs.csv")
    assert metric_columns(results.runs) == ["mig"]


def test_a_key_that_only_differs_from_the_study_is_no_column(tmp_path):
    annealed = record(model="annealed_vae", latents=5, model__gamma=100)
    save(
        tmp_path,
        annealed,
        *(record(model="factor_vae", strength=s, latents=5, steps=300_000) for s in (1, 2)),
    )
    assert load_results(tmp_path).varying == []


def test_another_network_does_not_get_the_defaults_of_ours(tmp_path):
    save(tmp_path, record(seed=0), record(seed=1, network={"name": "dense", "hidden": 256}))
    results = load_and_round_trip(tmp_path)
    assert results.key("network") == "network.name"
    assert set(results.runs["settings"]) == {"", "network.hidden=256 network.name=dense"}


def test_a_keys_column_holds_without_the_settings_column_and_wins_over_it(tmp_path):
    save(tmp_path, record(latents=10), record(latents=20, scores={"mig": 0.3}))
    runs = load_results(tmp_path).runs.drop(columns=["id", "variant"])
    assert list(load_results(runs.drop(columns="settings")).runs["settings"]) == ["", "latents=20"]
    assert list(load_results(runs.replace({"latents": {20: 30}})).runs["settings"]) == [
        "",
        "latents=30",
    ]


def test_runs_along_a_key(tmp_path):
    grid = [(latents, lr) for latents in (5, 10, 20) for lr in (1e-4, 1e-3)]
    save(tmp_path, *(record(latents=n, network__hidden=8 * n, optimizer__lr=lr) for n, lr in grid))
    results = load_results(tmp_path)
    curves = results.along("latents").groupby("variant")["latents"].apply(sorted).to_dict()
    assert curves == {"default": [5, 10, 20], "lr=0.001": [5, 10, 20]}
    assert results.along("lr")["variant"].value_counts().tolist() == [2, 2, 2]
    with pytest.raises(
        InputError, match=r"'batch_size' is no config key that varies.*that vary are: latents"
    ):
        results.along("batch_size")


def test_a_users_names_and_declarations_reach_runs_csv_and_back(tmp_path):
    own = record(model="mine", scores={"mig": 0.1, "my_error": 0.2, "my_task": 0.3})
    own["config"]["model"] = {"name": "mine", "display_name": "My VAE"}
    own["training"]["mmd"] = 0.5
    own["metrics"]["own"] = {
        "scores": {
            "my_error": {"label": "Error", "role": "disentanglement", "direction": "lower"},
            "my_task": {"label": "Task", "role": "downstream", "direction": "higher"},
        }
    }
    save(tmp_path, own, record(model="mine", seed=1))
    load_and_round_trip(tmp_path)
    runs = load_results(tmp_path / "runs.csv").runs
    assert runs[["display_name", "variant"]].to_numpy().tolist() == [["My VAE", ""]] * 2
    glossary = names.Glossary.of(runs)
    assert (glossary.method_label("mine", ""), glossary.label("sampled_my_error")) == (
        "My VAE",
        "Error (sampled)",
    )
    assert (glossary.direction("my_error"), metric_columns(runs)) == (-1, ["mig", "my_error"])


@pytest.mark.parametrize(
    "damaged", ["step,mig\n10,0.1\n20,0.", "step,mig\n10\n", "", "mig\n0.1\n", "\0\xff\n"]
)
def test_curves_load_and_a_damaged_one_is_named(tmp_path, damaged):
    whole, cut, _ = (save(tmp_path, record(seed=seed)).with_name("scores.csv") for seed in range(3))
    whole.write_text("step,mig,kl\n10,0.1,\n20,0.25,\n")
    cut.write_text(damaged, encoding="latin-1")
    curves, problems = load_curves(load_results(tmp_path))
    assert curves[["seed", "step", "mig"]].to_numpy().tolist() == [[0, 10, 0.1], [0, 20, 0.25]]
    assert [path for path, _ in problems] == [str(cut)]


def test_udr_comes_from_the_selection(tmp_path):
    save(tmp_path, record(seed=0), record(seed=1))
    selection = tmp_path / "selection.json"
    selection.write_text(json.dumps({"format": 1, "udr": {record(seed=1)["id"]: 0.4, "gone": 0.9}}))
    runs = load_and_round_trip(tmp_path).runs
    assert (list(runs["udr"].fillna(-1)), metric_columns(runs)) == ([-1, 0.4], ["mig"])
    assert "UDR is missing for 1 later run" in load_results(tmp_path).notes[-1]
    inner = next(tmp_path.rglob("metrics.json")).with_name("selection.json")
    inner.write_text(json.dumps({"format": 1, "udr": {record(seed=1)["id"]: 0.7}}))
    assert load_results(tmp_path).runs["udr"].max() == 0.4
    selection.write_text("{")
    results = load_results(tmp_path)
    assert (len(results.runs), results.problems[0][0]) == (2, str(selection))


def test_imported_runs_are_counted_and_kept_apart_but_do_not_depart_from_the_study(tmp_path):
    theirs = record(imported="disentanglement_lib", scores={"mig": 0.2})
    theirs["metrics"]["mig"] = {"version": "disentanglement_lib", "settings": {}}
    save(tmp_path, theirs, record())
    results = load_and_round_trip(tmp_path)
    assert list(results.runs["variant"]) == ["default", "imported=disentanglement_lib"]
    assert (results.varying, departures(of_rows(results.runs)[1])) == (["imported"], {})
    assert "imported: 1 run" in results.notes[-1]
    weak = save(tmp_path, record(model="group_vae_argmax", imported="disentanglement_lib"))
    assert list(load_results(weak).runs["supervision"]) == ["pairs"]


def test_a_setting_that_is_the_seed_makes_no_variant(tmp_path):
    save(tmp_path, *(record(seed=seed, sampler={"name": "mine", "draw": seed}) for seed in range(3)))
    runs = load_and_round_trip(tmp_path).runs
    assert (
        runs[["variant", "settings"]].to_numpy().tolist()
        == [["", "sampler.draw=${seed} sampler.name=mine"]] * 3
    )


def test_runs_on_correlated_factors_say_what_they_were_scored_on(tmp_path):
    sampler = {"name": "correlated"}
    alike = record(seed=1, sampler=sampler, scoring__distribution="training")
    save(tmp_path, record(seed=0, sampler=sampler), alike)
    load_and_round_trip(tmp_path)
    results = load_results(tmp_path / "runs.csv")
    assert list(results.runs["variant"]) == ["default", "distribution=training"]
    assert results.notes[-2:] == [
        "Trained on correlated factors and scored on uniformly drawn factors: 1 run.",
        "Trained on correlated factors and scored on that same correlated distribution: 1 run.",
    ]


def test_one_word_among_a_keys_numbers_survives_runs_csv(tmp_path):
    save(tmp_path, *(record(model="ada_gvae", sampler__k=k) for k in (1, 2, 3, 4, "random")))
    assert set(load_and_round_trip(tmp_path).runs["sampler.k"]) == {"1", "2", "3", "4", "random"}


def test_a_model_that_brings_its_sampler_reads_as_that_model(tmp_path):
    save(tmp_path, *(record(model=model) for model in ("ada_gvae", "beta_vae", "s2_factor_vae")))
    runs = load_and_round_trip(tmp_path).runs
    assert {*runs["variant"], *runs["settings"]} == {""}
    assert list(runs["sampler.name"]) == ["pairs", "uniform", "labelled"]
    assert list(runs["supervision"]) == ["pairs", "", "labelled"]
    bare = load_results(runs[["dataset", "model", "strength", "seed", "mig"]])
    assert list(bare.runs["supervision"]) == ["pairs", "", "labelled"]


def test_an_unsupervised_model_had_no_supervision_whatever_its_sampler(tmp_path):
    save(tmp_path, *(record(model=model, sampler={"name": "labelled"}) for model in ("beta_vae", "mine")))
    assert list(load_and_round_trip(tmp_path).runs["supervision"]) == ["", "labelled"]
