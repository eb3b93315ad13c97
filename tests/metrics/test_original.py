"""Every score of the study against disentanglement_lib's, on made-up codes. No outside file is needed."""

import json

import numpy as np
import pytest
from original_scores import DOWNSTREAM_SIZES, FIT_ROWS, STORED, TABLES, TEST_ROWS, many_classes, table
from pytest import approx

import disweep
from disweep.metrics import catalog
from disweep.metrics.learners.trees import boost, lay_out

ORIGINAL = json.loads(STORED.read_text())
# The scores that are not named here have no randomness and no classifier, and agree to six decimals.
TOLERANCES = {
    "sap": 0.002,
    "explicitness": 0.002,
    "lr_": 0.01,
    "unfairness": 0.01,
    "beta_vae": 0.02,
    "factor_vae": 0.02,
    "dci_": 0.02,
    "gbt_": 0.035,
}


def scores(name, metrics, **settings):
    codes, factors = table(name)
    sizes = {"sizes": DOWNSTREAM_SIZES}
    settings = {metric: sizes | changes for metric, changes in settings.items()}
    rows = {"shuffle": False, "fit_rows": FIT_ROWS, "test_rows": TEST_ROWS}
    return disweep.score(codes, factors, metrics=metrics, settings=settings, **rows).scores


@pytest.mark.parametrize("name", TABLES)
def test_every_score_is_the_originals(name):
    ours = scores(name, "all,unfairness", lr={}, gbt={})
    for key, value in ORIGINAL[name].items():
        named = [limit for start, limit in TOLERANCES.items() if key.startswith(start)]
        assert ours[key] == approx(value, abs=2e-6 if key == "sap_continuous" or not named else named[0]), key
    # The study derives efficiency from the accuracies, and does not count active latents.
    assert {key for key in ours if key not in ORIGINAL[name]} == {
        "lr_efficiency",
        "gbt_efficiency",
        "active_latents",
    }


def test_the_trees_without_a_limit_give_the_originals_accuracy():
    ours = scores("mixed", "gbt", gbt={"library": "builtin", "step_limit": None})
    for key in ("gbt_accuracy_100", "gbt_accuracy_1000"):
        assert ours[key] == approx(ORIGINAL["mixed"][key], abs=0.01)


def test_without_a_limit_the_trees_diverge_as_the_originals_do():
    (codes, classes), original = many_classes(), ORIGINAL["many_classes"]
    assert original["largest_logit"] > 1e6

    def fitted(step_limit):
        settings = {"rounds": 2, "depth": 3, "rate": 0.1, "step_limit": step_limit, "seed": 0}
        predicted, importance = boost(lay_out(codes, codes), classes, **settings)
        return np.mean(predicted == classes), importance

    accuracy, importance = fitted(None)
    assert accuracy == approx(original["accuracy"], abs=0.0005)
    assert fitted(36.0)[0] != approx(original["accuracy"], abs=0.002)
    # Ties between latents are broken at random, which moves the original's own importances by 0.01.
    assert importance == approx(original["importance"], abs=0.02)


def test_the_default_limit_keeps_stored_scores_finished():
    released = {"_target_": "disweep.metrics.dci.dci", "rounds": 100, "depth": 3, "rate": 0.1}
    specs = {name: spec for name, (spec, _) in catalog.select(["dci", "gbt"]).items()}
    assert catalog.without_neutral(specs["dci"]) == released
    assert catalog.without_neutral(released | {"step_limit": 36}) == released
    assert catalog.without_neutral(released | {"step_limit": None}) == released | {"step_limit": None}
    assert "step_limit" not in catalog.without_neutral(specs["gbt"])
    assert {catalog.metric_version(spec) for spec, _ in catalog.select(["all", "kumar"]).values()} == {1}
