import json
import re

import pandas as pd
import pytest

from disweep.analysis.runs import load_results, write_runs_csv
from disweep.common.errors import InputError

BETA_VAE = {"model.model": "@vae()", "vae.beta": "4.0"}
STUDY_METRICS = [
    ("beta_vae_sklearn", {}, {"eval_accuracy": 0.8, "train_accuracy": 0.9}),
    ("factor_vae_score", {"prune_dims.threshold": "0.05"}, {"eval_accuracy": 0.7}),
    ("mig", {"mig.num_train": "10000"}, {"discrete_mig": 0.1}),
    ("sap_score", {"sap_score.continuous_factors": "True"}, {"SAP_score": 0.05}),
    ("dci", {}, {"disentanglement": 0.3}),
    ("unified_scores", {}, {"importance_gbt_matrix.dci_disentanglement": 0.31}),
    (
        "downstream_task",
        {"predictor.predictor_fn": "@gradient_boosting_classifier"},
        {"100:mean_test_accuracy": 0.2, "10000:mean_test_accuracy": 0.8},
    ),
    (
        "downstream_task",
        {"predictor.predictor_fn": "@logistic_regression_cv"},
        {"100:mean_test_accuracy": 0.15},
    ),
]


def evaluations(uuid="a", model=BETA_VAE, metrics=STUDY_METRICS[2:3], representation="mean", elbo=-30.0):
    """Made-up records in disentanglement_lib's form."""
    trained = {"dataset.name": "'dsprites_full'", "model.name": "'shared'", "model.random_seed": "0"}
    for function, config, results in metrics:
        sections = {
            "train_config": {**trained, "model.training_steps": "300000", **model},
            "train_results": {"uuid": uuid, "elbo": elbo},
            "postprocess_config": {"postprocess.postprocess_fn": f"@{representation}_representation"},
            "evaluation_config": {"evaluation.evaluation_fn": f"@{function}", **config},
            "evaluation_results": results,
        }
        yield {f"{name}.{key}": value for name, section in sections.items() for key, value in section.items()}


def aggregate(tmp_path, *records):
    pd.DataFrame(records).to_json(tmp_path / "results.json")
    return load_results(tmp_path / "results.json")


def test_scores_that_share_a_column_get_their_own_keys(tmp_path):
    results = aggregate(tmp_path, *evaluations(metrics=STUDY_METRICS), *evaluations(representation="sampled"))
    (run,) = results.runs.dropna(axis=1).to_dict("records")
    assert {key: value for key, value in run.items() if value != ""} == {
        "dataset": "dsprites",
        "model": "beta_vae",
        "strength": 4,
        "seed": 0,
        "steps": 300_000,
        "study": "disentanglement_lib",
        "id": "a",
        "learned_nothing": False,
        "elbo": -30,
        "beta_vae": 0.8,
        "factor_vae": 0.7,
        "mig": 0.1,
        "sampled_mig": 0.1,
        "sap_continuous": 0.05,
        "dci_disentanglement": 0.3,
        "lr_accuracy_100": 0.15,
        "gbt_accuracy_100": 0.2,
        "gbt_accuracy_10000": 0.8,
        "gbt_efficiency": 0.25,
    }
    assert "a second unified_scores of mean (1)" in results.notes[0]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"model.model": "@beta_tc_vae()", "beta_tc_vae.beta": "6.0"}, ["beta_tcvae", 6, 300_000, ""]),
        ({"model.model": "@factor_vae()", "factor_vae.gamma": "20.0"}, ["factor_vae", 20, 150_000, ""]),
        (
            {"model.model": "@dip_vae()", "dip_vae.dip_type": "'ii'", "dip_vae.lambda_od": "5.0"},
            ["dip_vae_ii", 5, 300_000, ""],
        ),
        (
            {"model.model": "@annealed_vae()", "annealed_vae.c_max": "25.0", "annealed_vae.gamma": "10"},
            ["annealed_vae", 25, 300_000, "model.gamma=10"],
        ),
        ({"model.model": "@my_vae()", "my_vae.weight": "3"}, ["my_vae", 3, 300_000, ""]),
        (BETA_VAE | {"encoder.num_latent": "5"}, ["beta_vae", 4, 300_000, "latents=5"]),
    ],
)
def test_models_and_their_strengths(tmp_path, config, expected):
    runs = aggregate(tmp_path, *evaluations(model=config)).runs
    assert runs.loc[0, ["model", "strength", "steps", "settings"]].tolist() == expected


def test_the_elbo_that_factor_vae_does_not_report_is_worked_out(tmp_path):
    (record,) = evaluations(elbo=None)
    losses = {"train_results.reconstruction_loss": 20.0, "train_results.kl_loss": 5.0}
    assert aggregate(tmp_path, record | losses).runs["elbo"].tolist() == [-25]


def test_other_scoring_settings_make_a_variant_and_unseeded_runs_are_seeds(tmp_path):
    unseeded = BETA_VAE | {"model.random_seed": "None"}
    coarse = [("mig", {"discretizer.num_bins": "5"}, {"discrete_mig": 0.2})]
    records = [*evaluations("a", unseeded), *evaluations("b", unseeded), *evaluations("c", metrics=coarse)]
    runs = aggregate(tmp_path, *records).runs
    assert runs.groupby("variant")["seed"].nunique().to_dict() == {"default": 2, "num_bins=5": 1}


def test_an_output_folder_with_a_damaged_and_a_diverged_run(tmp_path):
    records = [*evaluations(metrics=STUDY_METRICS), *evaluations("b", elbo=float("nan")), {"cut": "off"}]
    for number, content in enumerate(records):
        folder = tmp_path / str(number) / "results" / "aggregate"
        folder.mkdir(parents=True)
        (folder / "evaluation.json").write_text(json.dumps(content)[: 5 if "cut" in content else None])
    results = load_results(tmp_path)
    pd.testing.assert_frame_equal(results.runs, aggregate(tmp_path, *records[:-1]).runs)
    assert list(results.unfinished["status"]) == ["diverged"]
    assert [path for path, _ in results.problems] == [str(folder / "evaluation.json")]


@pytest.mark.parametrize(
    ("content", "message"), [('{"a": 1}', "none of"), ("3", "none of"), ("{", "cut off")]
)
def test_other_json_is_refused(tmp_path, content, message):
    (tmp_path / "other.json").write_text(content)
    with pytest.raises(InputError, match=message):
        load_results(tmp_path / "other.json")


def test_the_real_aggregate(shared, tmp_path):
    path = shared / "samples" / "dlib_aggregate.json"
    results = load_results(path)
    runs = results.runs.set_index("id")
    assert len(runs) == 95 and not results.problems
    assert runs["variant"].nunique() == 32
    assert not runs.duplicated(["variant", "strength"]).any()
    assert "beta_vae" not in runs

    raw = pd.read_json(path, precise_float=True).set_index("train_results.uuid")
    for prefix, name in (("", "'mean'"), ("sampled_", "'sampled'")):
        rows = raw[raw["postprocess_config.postprocess.name"] == name]
        for ours, theirs in (("factor_vae", "eval_accuracy"), ("mig", "discrete_mig"), ("sap", "SAP_score")):
            assert runs[prefix + ours].to_dict() == rows[f"evaluation_results.{theirs}"].dropna().to_dict()

    write_runs_csv(results, tmp_path / "runs.csv")
    pd.testing.assert_frame_equal(load_results([tmp_path / "runs.csv", path]).runs, results.runs)


@pytest.mark.parametrize(
    ("bindings", "seeds"),
    [
        ([{"model_seed": seed} for seed in (3, 4, 5)], [3, 4, 5]),
        ([{"model_seed": 0, "supervised_data_seed": seed} for seed in (3, 4, 5)], [3, 4, 5]),
        ([{"model_seed": a, "supervised_data_seed": b} for a, b in ((0, 0), (0, 1), (1, 0))], [0, 1, 2]),
    ],
)
def test_the_few_label_trainers_seeds_are_seeds(tmp_path, bindings, seeds):
    records = []
    for uuid, own in zip("abc", bindings, strict=True):
        (record,) = evaluations(uuid, {"model.model": "@s2_vae()", "s2_vae.beta": "4.0"})
        del record["train_config.model.random_seed"]
        records.append(record | {f"train_config.model.{key}": str(seed) for key, seed in own.items()})
    runs = aggregate(tmp_path, *records).runs
    assert runs[["seed", "variant", "supervision"]].to_numpy().tolist() == [
        [s, "", "labelled"] for s in seeds
    ]


@pytest.mark.parametrize(
    ("usual", "forks"), [("train_", "train_final_"), ("train_", "fit_"), ("evaluation_", "test_")]
)
def test_a_forks_name_for_a_stage(tmp_path, usual, forks):
    records = list(evaluations(metrics=STUDY_METRICS))
    renamed = [{re.sub(f"^{usual}", forks, key): value for key, value in row.items()} for row in records]
    pd.testing.assert_frame_equal(aggregate(tmp_path, *renamed).runs, aggregate(tmp_path, *records).runs)


def test_results_that_were_saved_as_text(tmp_path):
    def scored(uuid, mig):
        return evaluations(uuid, metrics=[("mig", {}, {"discrete_mig": mig})], elbo="-30.5")

    results = aggregate(tmp_path, *scored("a", "0.25"), *scored("b", "high"))
    assert results.runs[["id", "mig", "elbo"]].to_numpy().tolist() == [["a", 0.25, -30.5]]
    assert [reason for _, reason in results.problems] == ["Its discrete_mig is 'high', not a number."]


def test_the_later_studies_runs_get_our_names_keys_and_seeds(shared):
    runs = load_results(shared / "followups" / "dlib_later_runs").runs.set_index("model")
    assert runs[["strength", "seed", "steps", "supervision", "sampler.name"]].to_dict("split")["data"] == [
        [4, 2357136044, 4, "pairs", "pairs"],
        [10, 2357136044, 4, "labelled", "labelled"],
    ]
    assert 0 < runs.unfairness["ada_gvae"] < runs.unfairness_max["ada_gvae"]
    assert runs.validation_mig["s2_factor_vae"] == 0.018612802789878587
    assert "model.gamma_sup=20 model.sup_schedule=anneal model.sup_steps=2" in runs.settings["s2_factor_vae"]
