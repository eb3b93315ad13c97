"""Every score against disentanglement_lib's, on tables of real models' codes."""

import json

import numpy as np
import pytest

import disweep

QUICK = ["beta_tcvae_mean", "factor_vae_mean", "shapes3d_mean"]
SLOW = ["beta_tcvae_all_factor_values", "beta_tcvae_sampled", "cars3d_mean", "vae_mean"]


def misses(shared, table, **options):
    folder = shared / "reference"
    tolerances = json.loads((folder / "tolerances.json").read_text())
    expected = json.loads((folder / "codes" / f"{table}.json").read_text())["scores"]
    with np.load(folder / "codes" / f"{table}.npz") as arrays:
        scores = disweep.score(arrays["codes"], arrays["factors"], shuffle=False, **options).scores
    compared = expected.keys() & tolerances.keys()
    if "metrics" in options:
        compared &= scores.keys()
    assert compared
    return {
        key: scores[key] - expected[key]
        for key in compared
        if abs(scores[key] - expected[key]) > tolerances[key]
    }


@pytest.mark.parametrize("table", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)])
def test_every_score_is_within_tolerance(shared, table):
    assert misses(shared, table) == {}


@pytest.mark.parametrize("table", SLOW)
def test_all_but_the_largest_downstream_fits_are_within_tolerance(shared, table):
    metrics = "six,explicitness,sap_continuous,irs,unsupervised,lr_accuracy_100,gbt_accuracy_100"
    assert misses(shared, table, metrics=metrics) == {}


def test_the_builtin_trees_serve_downstream_too(shared):
    assert misses(shared, "vae_mean", metrics="gbt", settings={"gbt": {"library": "builtin"}}) == {}
