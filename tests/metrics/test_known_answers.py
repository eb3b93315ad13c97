"""Scores whose values can be worked out by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_codes import grid, noisy, perfect
from pytest import approx
from sklearn.metrics import mutual_info_score

from disweep.metrics.core.columns import class_labels, mutual_information
from disweep.metrics.dci import concentration, dci
from disweep.metrics.downstream import gbt, lr
from disweep.metrics.explicitness import explicitness
from disweep.metrics.information import mig, modularity
from disweep.metrics.interventions import beta_vae, factor_vae, z_diff
from disweep.metrics.irs import irs
from disweep.metrics.sap import sap, sap_continuous
from disweep.metrics.unsupervised import unsupervised

FACTORS = grid(2, 2, 2, copies=75)
CODES = perfect(FACTORS)
# With every row fitting, the factors are exactly independent.
WHOLE = {"fit_rows": len(FACTORS)}


def only(result):
    (value,) = result.values.values()
    return value


@pytest.mark.parametrize("metric", [mig, modularity, irs, sap_continuous])
def test_perfect_codes_score_exactly_one(metric):
    assert only(metric(CODES, FACTORS, **WHOLE)) == approx(1)


@pytest.mark.parametrize("metric", [beta_vae, z_diff, factor_vae, explicitness, dci])
def test_classifiers_make_no_mistake_on_perfect_codes(metric):
    values = metric(CODES, FACTORS).values
    assert values == approx(dict.fromkeys(values, 1))


def test_sap_of_perfect_binary_codes_is_one_less_chance():
    assert only(sap(CODES, FACTORS)) == approx(0.5, abs=0.05)


def test_duplicated_latents_close_the_gaps_but_stay_modular():
    doubled = np.hstack([CODES, CODES])
    for metric in (mig, sap, sap_continuous):
        assert only(metric(doubled, FACTORS)) == approx(0, abs=1e-9)
    assert only(modularity(doubled, FACTORS, **WHOLE)) == approx(1)
    scores = dci(doubled, FACTORS).values
    assert scores["dci_disentanglement"] == approx(1)
    assert scores["dci_completeness"] == approx(1 - np.log(2) / np.log(6), abs=0.05)


def test_a_latent_that_holds_two_of_three_factors():
    codes = np.column_stack([FACTORS[:, 0] + 2 * FACTORS[:, 1], FACTORS[:, 2]]).astype(float)
    result = mig(codes, FACTORS, **WHOLE)
    assert result.matrices["mutual_information"] == approx(np.log(2) * np.array([[1, 1, 0], [0, 0, 1]]))
    assert only(modularity(codes, FACTORS, **WHOLE)) == approx((1 / 2 + 1) / 2)
    assert only(sap_continuous(codes, FACTORS, **WHOLE)) == approx((1 / 5 + 4 / 5 + 1) / 3)
    # The first latent reaches 1.5 from its mean, and strays 0.5 while the second factor is fixed.
    assert only(irs(codes, FACTORS, **WHOLE)) == approx((1.5 * (1 - 0.5 / 1.5) + 0.5 * 1) / 2)


@pytest.mark.parametrize("metric", [beta_vae, z_diff, factor_vae])
def test_noise_names_the_fixed_factor_by_chance(metric):
    random = np.random.default_rng(0)
    factors = random.integers(4, size=(20_000, 4))
    assert only(metric(random.standard_normal((20_000, 3)), factors)) == approx(1 / 4, abs=0.04)


def test_small_classes_do_not_give_the_factor_away():
    random = np.random.default_rng(0)
    factors = np.column_stack([np.arange(9_000) // 3, np.arange(9_000) % 2])
    assert only(beta_vae(random.standard_normal((9_000, 2)), factors)) < 0.6


def test_factor_vae_drops_collapsed_latents():
    assert only(factor_vae(0.04 * CODES, FACTORS)) == 0
    assert only(factor_vae(0.06 * CODES, FACTORS)) == 1


def test_posterior_noise_is_drawn_anew_for_every_batch():
    # Noise frozen in eight rows could be learned by heart.
    factors = grid(2, 2, 2)
    score = only(factor_vae(np.zeros((8, 5)), factors, noise=np.ones((8, 5)), repeats=1))
    assert score == approx(1 / 3, abs=0.03)


def test_dci_weights_each_row_by_its_importance():
    assert concentration(np.array([[0.5, 0.0], [0.5, 0.5], [0.0, 0.5], [0.0, 0.0]])) == approx(0.5)


def test_gaussian_scores_of_two_correlated_latents():
    rho = 0.6
    codes = CODES[:, :2] @ np.array([[1, rho], [0, np.sqrt(1 - rho**2)]])
    scores = unsupervised(codes, **WHOLE).values
    assert scores["total_correlation"] == approx(-np.log(1 - rho**2) / 2)
    distance = 4 - 2 * (np.sqrt(1 + rho) + np.sqrt(1 - rho))
    assert scores["wasserstein_correlation"] == approx(distance * 600 / 599)
    assert scores["mutual_information"] == approx(np.log(2))
    assert scores["active_latents"] == 2


def test_total_correlation_of_a_repeated_latent_is_undefined():
    result = unsupervised(np.column_stack([CODES, 3 * CODES[:, 0]]))
    assert result.values["total_correlation"] is None
    assert "infinite" in result.reasons["total_correlation"]


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3)), min_size=2, max_size=60))
def test_mutual_information_is_scikit_learns(pairs):
    first, second = np.array(pairs).T
    found = mutual_information(class_labels(first), class_labels(second))
    assert found == approx(mutual_info_score(first, second), abs=1e-12)


@pytest.mark.parametrize("metric", [lr, gbt])
def test_downstream_accuracy_nears_the_best_possible(metric):
    # Two classes at -1 and 1 with noise of deviation 1 can be told apart 84.1% of the time.
    codes, factors = noisy(rows=6_000, sizes=(2, 2), spare=0, noise=1.0)
    name = metric.__name__
    scores = metric(codes, factors, sizes=[100, 4_000]).values
    assert scores[f"{name}_accuracy_4000"] == approx(0.841, abs=0.02)
    assert scores[f"{name}_efficiency"] == scores[f"{name}_accuracy_100"] / scores[f"{name}_accuracy_4000"]


def test_a_size_beyond_the_fitting_rows_is_undefined_and_so_is_efficiency():
    result = lr(CODES, FACTORS)
    assert result.values["lr_accuracy_100"] == 1
    assert set(result.reasons) == {"lr_accuracy_1000", "lr_accuracy_10000", "lr_efficiency"}
    assert (
        result.reasons["lr_efficiency"] == "Such a score needs 10,000 fitting rows, and there are only 400."
    )


def test_explicitness_is_the_area_that_theory_gives():
    codes, factors = noisy(rows=9_000, sizes=(2, 2), spare=0, noise=1.0)
    assert only(explicitness(codes, factors)) == approx(0.921, abs=0.01)  # the normal CDF at sqrt(2)
