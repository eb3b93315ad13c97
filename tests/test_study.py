import pytest

from disweep.config import study


def test_the_grid_has_the_papers_size_and_names():
    assert (study.RUNS, study.SEEDS) == (12_600, 50)
    assert set(study.MODELS) == set(study.MODEL_NAMES)
    assert set(study.DATASETS) == set(study.DATASET_NAMES)


@pytest.mark.parametrize(
    ("run", "number"),
    [
        (("dsprites", "beta_vae", 1, 0), 0),
        (("dsprites", "factor_vae", 20.0, 7), 357),
        (("cars3d", "beta_tcvae", 4, 0), 5 * 1800 + 26 * 50),
        (("shapes3d", "annealed_vae", 100, 49), 12_599),
        (("shapes3d", "annealed_vae", 100, 50), None),
        (("shapes3d", "beta_vae", 3, 0), None),
        (("sprites", "beta_vae", 1, 0), None),
    ],
)
def test_model_numbers_are_the_originals(run, number):
    assert study.model_number(*run) == number
    assert number is None or study.GRID[number // study.SEEDS] == run[:3]


@pytest.mark.parametrize(
    ("model", "steps", "objective"),
    [
        ("beta_vae", 300_000, {"beta": 5}),
        ("beta_tcvae", 300_000, {"beta": 5}),
        ("factor_vae", 150_000, {"gamma": 5, "discriminator_layers": 6, "discriminator_width": 1000}),
        ("factor_vae", 150_000, {"discriminator_lr": 1e-4, "discriminator_betas": [0.5, 0.9]}),
        ("dip_vae_i", 300_000, {"lambda_od": 5, "lambda_d": 50, "third_moment": 0}),
        ("dip_vae_ii", 300_000, {"lambda_od": 5, "lambda_d": 5, "third_moment": 0}),
        ("annealed_vae", 300_000, {"c_max": 5, "gamma": 1000, "anneal_steps": 100_000}),
    ],
)
def test_the_defaults_are_the_papers_settings(model, steps, objective):
    config = study.settings("cars3d", model, 5)
    for found, published in [
        (config, {"steps": steps, "batch_size": 64, "latents": 10, "eval_batches": 1000, "holdout": 0}),
        (config["model"], objective),
        (config["network"], {"channels": [32, 32, 64, 64], "kernels": [4, 4, 2, 2], "hidden": 256}),
        (config["optimizer"], {"lr": 1e-4, "betas": [0.9, 0.999], "eps": 1e-8}),
        (config["scoring"], {"fit_rows": 10_000, "test_rows": 5000, "disjoint": False}),
    ]:
        assert {key: found[key] for key in published} == published
