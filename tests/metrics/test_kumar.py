import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from made_up_codes import grid, noisy, perfect
from pytest import approx

from disweep.metrics.kumar import attributes, hinge_bias, sap_grouped, sap_kumar, threshold_accuracy

FACTORS = grid(3, 5, copies=60)
CODES = perfect(FACTORS)


def test_ordered_factors_get_squared_correlations():
    codes = np.column_stack([CODES[:, 0], (CODES[:, 0] + CODES[:, 1]) / np.sqrt(2)])
    result = sap_kumar(codes, FACTORS, fit_rows=len(codes))
    assert result.matrices["sap_kumar"] == approx(np.array([[1, 0], [0.5, 0.5]]))
    assert result.values["sap_kumar"] == approx(0.5)


def test_a_categorical_factor_may_lie_along_a_latent_in_any_order():
    codes = np.column_stack([np.array([0.0, 2.0, 1.0])[FACTORS[:, 0]], CODES[:, 1]])
    matrix = sap_kumar(codes, FACTORS, categorical=[True, False]).matrices["sap_kumar"]
    assert matrix[:, 0] == approx([1, 1 / 3], abs=0.06)
    assert sap_kumar(codes, FACTORS).matrices["sap_kumar"][0, 0] == approx(0.25, abs=0.05)


def test_an_inactive_latent_scores_nothing():
    result = sap_kumar(np.hstack([CODES, 0.01 * CODES]), FACTORS, categorical=[True, False])
    assert not result.matrices["sap_kumar"][2:].any()


def test_threshold_accuracy_is_balanced():
    labels = np.array([0] * 95 + [1] * 5)
    assert threshold_accuracy(np.zeros(100), labels, np.zeros(100), labels) == 0.5


@given(st.integers(0, 1000))
def test_no_other_thresholds_fit_better(seed):
    labels = np.arange(18) % 3
    latent = labels + np.random.default_rng(seed).standard_normal(18)
    order = np.argsort([np.median(latent[labels == label]) for label in range(3)])
    pairs = itertools.combinations_with_replacement([-np.inf, *np.sort(latent)], 2)
    best = max(np.mean(order[np.searchsorted(pair, latent)] == labels) for pair in pairs)
    assert threshold_accuracy(latent, labels, latent, labels) == approx(best)


def test_grouping_forgives_a_factor_spread_over_correlated_latents():
    codes, factors = noisy(noise=0.1)
    spread = np.column_stack([codes, -codes[:, :2] + 0.05 * codes[:, [2]]])
    assert sap_kumar(spread, factors).values["sap_kumar"] < 0.02
    grouped = sap_grouped(spread, factors).values["sap_grouped"]
    assert grouped == approx(sap_kumar(codes, factors).values["sap_kumar"], abs=0.01)
    assert grouped > 0.95


def test_one_group_has_no_gap():
    assert "only one" in sap_grouped(CODES[:, [0, 0]], FACTORS).reasons["sap_grouped"]


def test_attributes_are_the_two_valued_factors():
    codes, factors = noisy(rows=6_000, sizes=(2, 3, 2), noise=1.0)
    codes[:, 2] = factors[:, 2] * 4
    scores = attributes(codes, factors, factor_names=["smiling", "age", "hat"]).values
    expected = {"_smiling": 0.841, "_hat": 1, "": (0.841 + 1) / 2}
    assert scores == approx({f"attribute_accuracy{end}": value for end, value in expected.items()}, abs=0.02)
    assert attributes(CODES, FACTORS).reasons == {"attribute_accuracy": "No factor has exactly two values."}


@given(st.integers(0, 1000), st.integers(1, 19))
def test_the_bias_minimises_the_hinge_loss(seed, positives):
    positive = np.arange(20) < positives
    projections = 2 * np.random.default_rng(seed).standard_normal(20) + positive

    def loss(bias):
        return np.maximum(0, 1 - np.where(positive, 1, -1) * (projections + bias)).sum()

    assert loss(hinge_bias(projections, positive)) <= min(map(loss, np.linspace(-10, 10, 201))) + 1e-9
