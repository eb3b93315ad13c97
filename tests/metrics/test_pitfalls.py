"""Inputs on which other implementations crash or mislead."""

import warnings

import numpy as np
import pandas as pd
import pytest
from made_up_codes import grid, noisy, perfect
from pytest import approx

from disweep import InputError, ScoreWarning, score

pytestmark = pytest.mark.filterwarnings("error")

EVERY = "all,kumar"
CODES, FACTORS = noisy()


def undefined(card):
    """The null scores, but for those that a small table or the lack of an attribute explains."""
    expected = ("_1000", "_10000", "_efficiency", "attribute_accuracy")
    assert set(card.reasons) == {key for key, value in card.scores.items() if value is None}
    return {key for key in card.reasons if not key.endswith(expected)}


def test_a_constant_latent_has_no_information_and_is_inactive():
    with pytest.warns(ScoreWarning, match="inactive: latent 3"):
        card = score(np.column_stack([CODES, np.full(600, 0.1)]), FACTORS, metrics=EVERY)
    assert undefined(card) == set()
    assert not card.matrices["mutual_information"].loc["3"].any()
    assert card["active_latents"] == 3
    without = score(CODES, FACTORS, metrics="mig,modularity,irs,total_correlation")
    assert card["modularity"] == approx(without["modularity"] * 3 / 4)
    for key in ("mig", "irs", "total_correlation"):
        assert card[key] == approx(without[key])


def test_constant_codes_score_zero_or_chance():
    with pytest.warns(ScoreWarning, match="Every latent is constant"):
        card = score(np.full((600, 3), 0.1), FACTORS, metrics=EVERY)
    assert undefined(card) == set()
    chance = {"beta_vae": 1 / 2, "z_diff": 1 / 2, "explicitness": 1 / 2, "dci_informativeness": 7 / 24}
    for key, value in card.scores.items():
        if key in chance or ("_accuracy_" in key and value is not None):
            assert value == approx(chance.get(key, 7 / 24), abs=0.06), key
        else:
            assert value in (0, None), key
    assert card.factors[0].latent is None


def test_a_factor_with_one_value_is_left_out_by_name():
    factors = np.column_stack([np.ones(600), FACTORS])
    with pytest.warns(ScoreWarning, match="'colour' has only one value"):
        card = score(CODES, factors, factor_names=["colour", "shape", "size"], metrics="six")
    assert card.scores == score(CODES, FACTORS, metrics="six").scores
    assert card.matrices["dci_importance"].sum().tolist() == approx([0, 1, 1])


def test_one_latent():
    card = score(CODES[:, 0], FACTORS, metrics=EVERY)
    gaps = {"mig", "sap", "sap_continuous", "sap_kumar", "sap_grouped"}
    assert undefined(card) == {*gaps, "dci_completeness", "mutual_information"}


def test_one_factor():
    card = score(CODES, FACTORS[:, 0], metrics=EVERY)
    assert undefined(card) == {"beta_vae", "z_diff", "factor_vae", "modularity", "dci_disentanglement"}
    assert card["mig"] > 0.7


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
def test_a_code_that_is_not_finite_is_refused_by_row_and_column(value):
    codes = CODES.copy()
    codes[417, 2] = value
    with pytest.raises(InputError, match="row 417, column 2"):
        score(codes, FACTORS)


def test_five_rows_are_refused_and_a_few_hundred_get_a_warning():
    with pytest.raises(InputError, match="5 rows, too few"):
        score(CODES[:5], FACTORS[:5])
    with pytest.warns(ScoreWarning, match="only 200 rows"):
        score(CODES[:200], FACTORS[:200], metrics="mig")


def test_sorted_rows_score_as_shuffled_ones():
    factors = grid(6, 3, copies=40)
    factors = factors[np.lexsort(factors.T[::-1])]
    assert score(perfect(factors), factors, metrics="dci").scores == approx(
        {"dci_disentanglement": 1, "dci_completeness": 1, "dci_informativeness": 1}
    )
    with pytest.warns(ScoreWarning, match="If the rows are sorted"):
        score(perfect(factors), factors, metrics="mig", shuffle=False)


@pytest.mark.parametrize("law", ["uniform", "normal"])
@pytest.mark.parametrize("binning", ["width", "quantile"])
def test_perfect_codes_of_real_valued_factors_score_near_one(law, binning):
    factors = getattr(np.random.default_rng(0), law)(size=(4_500, 2))
    card = score(perfect(factors), factors, metrics="six,sap_continuous", binning=binning)
    assert [factor.kind for factor in card.factors] == ["continuous"] * 2
    assert min(card.scores.values()) > 0.95


def test_words_score_as_numbers():
    shapes, sizes = np.array(["square", "ellipse", "heart"]), np.array(["1 cm", "2 cm", "10 cm", "20 cm"])
    words = pd.DataFrame({"shape": shapes[FACTORS[:, 0]], "size": sizes[FACTORS[:, 1]]})
    as_words, as_numbers = score(CODES, words), score(CODES, FACTORS)
    # Only a correlation depends on the order of the values, which for words is alphabetical.
    del as_words.scores["sap_continuous"], as_numbers.scores["sap_continuous"]
    assert as_words.scores == approx(as_numbers.scores)
    assert as_words.matrices["squared_correlation"].loc["1", "size"] > 0.9


def test_tiny_codes_get_a_warning_and_can_be_standardised():
    with pytest.warns(ScoreWarning, match="Scale matters here.*--standardise"):
        assert score(0.01 * CODES, FACTORS, metrics="factor_vae")["factor_vae"] == 0
    assert score(0.01 * CODES, FACTORS, metrics="factor_vae", standardise=True)["factor_vae"] == 1


def test_far_outliers_get_a_warning_and_quantile_bins_withstand_them():
    codes, factors = noisy(rows=3_000)
    clean = score(codes, factors, metrics="mig", binning="quantile")["mig"]
    codes[:15] = 200 * np.random.default_rng(1).standard_normal((15, 3))
    with pytest.warns(ScoreWarning, match="outliers.*quantile"):
        assert score(codes, factors, metrics="mig")["mig"] < 0.5 * clean
    assert score(codes, factors, metrics="mig", binning="quantile")["mig"] == approx(clean, abs=0.03)


def test_a_grid_with_cells_missing_is_scored():
    factors = grid(4, 4, 3, copies=20)
    factors = factors[(factors[:, 0] != factors[:, 1]) & (factors.sum(axis=1) != 2)]
    with pytest.warns(ScoreWarning, match="not independent"):
        card = score(perfect(factors), factors, metrics=EVERY)
    assert undefined(card) == set()
    assert card["beta_vae"] == card["factor_vae"] == card["dci_informativeness"] == 1


@pytest.mark.parametrize("library", ["xgboost", "builtin"])
def test_ten_rows_give_an_accuracy_whatever_classes_they_lack(library):
    codes, factors = noisy(sizes=(30, 2, 2))
    factors[:10, 1], factors[:10, 2] = 0, [1] + [0] * 9
    metrics, settings = "lr_accuracy_10,gbt_accuracy_10", {"gbt": {"library": library}}
    card = score(codes, factors, metrics=metrics, settings=settings, shuffle=False)
    assert all(0.25 < accuracy < 0.75 for accuracy in card.scores.values())


def test_512_latents_are_scored():
    codes, factors = noisy(spare=510, noise=0.1)
    fewer = {"fit_points": 600, "test_points": 300}
    card = score(codes, factors, metrics="six", settings={"beta_vae": fewer, "factor_vae": fewer})
    assert [factor.latent for factor in card.factors] == ["0", "1"]
    assert min(card[key] for key in ("beta_vae", "factor_vae", "dci_disentanglement")) > 0.95


@pytest.mark.parametrize(
    "change", [lambda codes: codes * 1e12, lambda codes: codes * 1e-12, lambda codes: codes + 1e9]
)
def test_extreme_units_leave_the_scale_free_scores_alone(change):
    with warnings.catch_warnings(action="ignore", category=ScoreWarning):
        card = score(change(CODES), FACTORS, metrics=EVERY)
    plain = score(CODES, FACTORS, metrics="mig,dci,irs,explicitness,total_correlation,gbt_accuracy_100")
    assert undefined(card) == set()
    assert {key: card[key] for key in plain.scores} == approx(plain.scores, abs=0.02)


def test_wide_codes_with_repeated_and_constant_latents_fit_as_narrow_ones():
    wide = np.hstack([np.tile(CODES, 9) / 3, np.zeros((600, 5))])
    metrics = "lr_accuracy_10,lr_accuracy_100,explicitness"
    with pytest.warns(ScoreWarning, match="Constant"):
        assert score(wide, FACTORS, metrics=metrics).scores == approx(
            score(CODES, FACTORS, metrics=metrics).scores, abs=0.01
        )


def test_dependent_factors_are_named():
    codes, factors = noisy(sizes=(4, 3, 5))
    table = pd.DataFrame(
        {"shape": factors[:, 0], "size": factors[:, 1], "angle": factors[:, 2] + 5 * (factors[:, 0] // 2)}
    )
    with pytest.warns(
        ScoreWarning, match=r"not independent: 'angle' carries 5\d% of the entropy of 'shape'\. "
    ):
        score(codes, table, metrics="mig")


@pytest.mark.parametrize(("rows", "sizes"), [(15, (2, 2, 3)), (60, (5, 10, 20)), (3_000, (4, 24, 183))])
def test_chance_is_not_taken_for_dependence(rows, sizes):
    for seed in range(20):
        with warnings.catch_warnings(action="ignore"):
            card = score(*noisy(rows, sizes, seed=seed), metrics="sap_continuous")
        assert not any("independent" in warning for warning in card.warnings)


def test_idle_latents_raise_dci_as_the_docs_say():
    codes, factors = noisy(sizes=(3, 4, 5), spare=0)
    codes = codes @ (np.eye(3) + 0.5)
    narrow = score(codes, factors, metrics="dci")
    with pytest.warns(ScoreWarning, match="Constant"):
        wide = score(np.column_stack([codes, np.zeros((600, 27))]), factors, metrics="dci")
    # The entropy stays, and its base goes from 3 to 30.
    assert 1 - wide["dci_completeness"] == approx(
        (1 - narrow["dci_completeness"]) * np.log(3) / np.log(30), abs=0.005
    )
