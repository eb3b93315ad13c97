"""Every score against disentanglement_lib's, on tables of real models' codes."""

import json

import numpy as np
import pandas as pd
import pytest

import disweep
from disweep.metrics.dci import dci

TABLES = [
    "beta_tcvae_all_factor_values",
    "beta_tcvae_mean",
    "beta_tcvae_sampled",
    "cars3d_mean",
    "factor_vae_mean",
    "shapes3d_mean",
    "vae_mean",
]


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


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The factors are not independent")
@pytest.mark.parametrize("table", TABLES)
def test_every_score_is_within_tolerance(shared, table):
    assert misses(shared, table) == {}


def test_all_but_the_largest_downstream_fits_are_within_tolerance(shared):
    metrics = "six,explicitness,sap_continuous,irs,unsupervised,lr_accuracy_100,gbt_accuracy_100"
    assert misses(shared, "vae_mean", metrics=metrics) == {}


@pytest.mark.slow
def test_the_builtin_trees_serve_downstream_too(shared):
    assert misses(shared, "vae_mean", metrics="gbt", settings={"gbt": {"library": "builtin"}}) == {}


def test_the_dependent_factors_of_a_real_table_are_named(shared):
    codes = np.load(shared / "samples" / "shapes3d_codes.npz")["mean"]
    factors = pd.read_csv(shared / "samples" / "shapes3d_factors.csv").select_dtypes("number")
    with pytest.warns(disweep.ScoreWarning, match="orientation' carries 50% of the entropy of '.*shape'"):
        disweep.score(codes, factors, metrics="mig")


@pytest.mark.slow
def test_the_trees_without_a_limit_follow_the_original_on_cars3d(shared):
    """The original is noisy there, so means over orders of the fitting rows are compared."""
    keys, gaps = ("dci_disentanglement", "dci_informativeness"), []
    for path in sorted((shared / "reference" / "cars3d_trees").glob("*.npz")):
        original, runs = json.loads(path.with_suffix(".json").read_text()), []
        with np.load(path) as arrays:
            for seed in range(3):
                rows = np.r_[np.random.default_rng(seed).permutation(10_000), 10_000:15_000]
                runs.append(
                    dci(arrays["codes"][rows], arrays["factors"][rows], seed=seed, step_limit=None).values
                )
        gaps.append(
            [np.mean([run[key] for run in runs]) - np.mean([run[key] for run in original]) for key in keys]
        )
    assert np.all(np.abs(gaps).mean(axis=0) < [0.03, 0.04])
