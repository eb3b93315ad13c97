"""The scores of the later studies: known answers on made-up codes, then their authors' values."""

import json

import numpy as np
import pytest
from made_up_codes import grid, noisy, perfect
from pytest import approx

from disweep import InputError, ScoreWarning, score
from disweep.common.few_labels import CORRUPTIONS, draw_labels
from disweep.metrics.catalog import select
from disweep.metrics.core.sample import choose_rows, dataset_factors
from disweep.metrics.core.scoring import encode_extras, score_posterior
from disweep.metrics.dci import dci
from disweep.metrics.infomec import infomec
from disweep.metrics.information import mig
from disweep.metrics.mcc import mcc
from disweep.metrics.sap import sap
from disweep.metrics.udr import METHODS, pairwise_udr, udr
from disweep.metrics.unfairness import total_variations

GRID = grid(3, 4, 5, copies=10)
NOISE = np.random.default_rng(0).standard_normal((1000, 3))
SPECS = {name: spec for name, (spec, _) in select(["mcc", "infomec", "unfairness", "validation"]).items()}


def test_the_new_scores_stay_out_of_all():
    assert not select(["all"]).keys() & SPECS.keys()


def test_mcc_gives_each_factor_a_latent_of_its_own():
    codes = perfect(GRID)
    assert mcc(np.column_stack([NOISE[:600, 0], -3 * codes[:, ::-1]]), GRID, fit_rows=599).values == {
        "mcc": approx(1)
    }
    # One latent has both factors, at 1 / sqrt(2) each, and can serve only one of them.
    both = np.column_stack([codes[:, 0] + codes[:, 1], np.zeros(600)])
    assert mcc(both, GRID[:, :2], fit_rows=599).values["mcc"] == approx(0.5**0.5 / 2, abs=0.005)
    assert mcc(np.exp(codes), GRID, correlation="spearman").values["mcc"] == approx(1)
    assert "a latent for each of 3 factors" in mcc(both, GRID).reasons["mcc"]


def test_infomec_of_perfect_copied_and_constant_codes():
    result = infomec(GRID + 0.0, GRID, fit_rows=600)
    assert result.values == approx({"infom": 1, "infoe": 1, "infoc": 1}, abs=1e-4)
    assert "takes them as discrete" in result.warnings[0]
    # Two copies share each factor: 1/2, rescaled from [1/6, 1].
    assert infomec(np.hstack([GRID, GRID]), GRID, fit_rows=600).values["infoc"] == approx(0.4)
    constant = infomec(np.zeros((600, 3)), GRID, fit_rows=600, discrete=False)
    assert constant.values == approx({"infom": 0, "infoe": 0, "infoc": 0}, abs=1e-9)


def test_infomec_leaves_out_narrow_latents_and_is_null_where_it_cannot_compare():
    codes, factors = noisy(noise=0.05, spare=0)
    padded = infomec(np.column_stack([codes, 0.01 * codes]), factors)
    assert padded.values["infoc"] == approx(infomec(codes, factors).values["infoc"])
    assert not padded.warnings
    assert set(infomec(codes[:, :1], factors[:, :1]).reasons) == {"infom", "infoc"}


def test_unfairness_is_zero_for_perfect_codes_and_known_for_blind_ones():
    assert score(perfect(GRID), GRID, metrics="unfairness").scores == {"unfairness": 0, "unfairness_max": 0}
    # From a + b, the trees name a = b = 0 at 0, a = b = 1 at 2, and either at 1. Whichever they take
    # there, the other factor moves half of the predictions: a quarter, from the pooled ones.
    factors = grid(2, 2, copies=200)
    codes = np.column_stack([factors.sum(axis=1)] * 2)
    assert score(codes, factors, metrics="unfairness")["unfairness"] == approx(0.25, abs=0.02)


@pytest.mark.filterwarnings("ignore::disweep.ScoreWarning")
@pytest.mark.parametrize(
    ("factors", "reason"),
    [
        (GRID[GRID.sum(axis=1) > 0], "every combination of the factors' values (3 x 4 x 5)"),
        (NOISE, "every combination"),
        (GRID[:, :1], "only one varies"),
    ],
)
def test_unfairness_says_why_a_table_does_not_serve(factors, reason):
    card = score(perfect(factors), factors, metrics="unfairness")
    assert card["unfairness"] is None and reason in card.reasons["unfairness"]


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_validation_reads_the_labelled_rows_alone(corruption):
    codes, factors = noisy(sizes=(3, 12, 4))
    labels = draw_labels(factors, corruption=corruption, draw=2)
    hidden = np.random.default_rng(1).standard_normal(codes.shape)
    hidden[labels.rows] = seen = codes[labels.rows]
    settings = {"validation": {"corruption": corruption, "draw": 2}}
    assert score(hidden, factors, metrics="validation", settings=settings, seed=5).scores == {
        "validation_mig": approx(mig(seen, labels.values, fit_rows=100).values["mig"]),
        "validation_dci": approx(
            dci(seen, labels.values, fit_rows=90).values["dci_disentanglement"], abs=0.02
        ),
        "validation_sap": approx(sap(seen, labels.values, fit_rows=90).values["sap"]),
    }


def test_validation_is_null_without_enough_rows():
    card = score(*noisy(), metrics="validation", settings={"validation": {"labels": 1000}})
    assert set(card.scores.values()) == {None} and "1,000 images to label" in card.reasons["validation_mig"]


def test_a_run_encodes_the_images_that_its_pool_lacks():
    factors = grid(3, 4, 5, 6, copies=150)
    mean, logvar = perfect(factors), np.zeros(factors.shape)
    rows = choose_rows(len(factors), seed=0, fit_rows=400, test_rows=100, disjoint=False)
    assert len(rows.images) < len(factors) / 3
    metrics = {name: SPECS[name] for name in ("mcc", "unfairness", "validation")}
    extras = encode_extras(metrics, dataset_factors(factors, (), ()), 0, lambda _, at: (mean[at], logvar[at]))
    assert set(extras) == {"unfairness", "validation"}
    assert np.array_equal(extras["validation"].rows, draw_labels(factors).rows)
    pool = mean[rows.images], logvar[rows.images], factors[rows.images], rows
    found = score_posterior(
        *pool,
        factor_names=(),
        categorical=(),
        seed=0,
        metrics=metrics,
        representations=["mean", "sampled"],
        extras=extras,
    )
    values = {(key, kind): value for _, kind, result in found for key, value in result.values.items()}
    assert values["unfairness", "mean"] == 0 < values["unfairness", "sampled"]
    assert values["validation_dci", "mean"] == approx(1)
    assert values["validation_dci", "sampled"] < 0.6


@pytest.mark.parametrize("method", METHODS)
def test_udr_ranks_models_that_agree_above_a_rotated_and_a_collapsed_one(method):
    rotation = np.linalg.qr(np.random.default_rng(1).standard_normal((3, 3)))[0]
    idle = np.column_stack([5 * NOISE + 2, NOISE[:, 0]])
    codes = [NOISE, -NOISE[:, ::-1], idle, NOISE[:, [1, 0, 2]], NOISE @ rotation, NOISE]
    kl = [np.ones(3), np.ones((1000, 3)), [1, 1, 1, 0.009], np.ones(3), np.ones(3), np.zeros(3)]
    *agreeing, rotated, collapsed = udr(codes, kl, method)
    # The Lasso's penalty shrinks a weight of 1 to 0.9.
    assert agreeing == approx([0.9] * 4 if method == "lasso" else [0.95] * 4, abs=0.04)
    assert collapsed == 0 < rotated < 0.6


@pytest.mark.parametrize(
    ("codes", "kl", "message"),
    [
        ([NOISE], [[1, 1, 1]], "two or more models"),
        ([NOISE, NOISE], None, "half each latent's variance"),
        ([NOISE, NOISE], -np.ones((2, 3)), "log-variance"),
        ([NOISE, NOISE[:10]], np.ones((2, 3)), "model 1 have shape"),
        (NOISE[:2], np.ones((2, 3)), "list of \\(images, latents\\)"),
        ([NOISE, NOISE], np.ones((2, 4)), "each of its 3 latents"),
        ([NOISE, NOISE * np.nan], np.ones((2, 3)), "model 1 have a missing value"),
        ([NOISE, NOISE], [[1, 1, 1], [1, np.nan, 1]], "KL values of model 1"),
        ([NOISE, "codes.npz"], np.ones((2, 3)), "not numbers"),
    ],
)
def test_udr_refuses_tables_that_do_not_fit_together(codes, kl, message):
    with pytest.raises(InputError, match=message):
        udr(codes, kl)


def authors(shared, name):
    return json.loads((shared / "followups" / f"{name}.json").read_text())


def real_table(shared, name):
    with np.load(shared / "reference" / "codes" / f"{name}.npz") as arrays:
        return arrays["codes"].astype(np.float64), arrays["factors"]


def test_mcc_is_its_authors(shared):
    for name, expected in authors(shared, "mcc").items():
        for key, value in expected.items():
            ours = mcc(
                *real_table(shared, name), correlation=key.removesuffix("_test"), held_out="_test" in key
            )
            assert ours.values["mcc"] == approx(value, abs=1e-5)


@pytest.mark.parametrize(
    "name",
    [
        "beta_tcvae_mean_rounded",
        "vae_mean",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("beta_tcvae_mean", "shapes3d_mean")),
    ],
)
def test_infomec_is_its_authors(shared, name):
    expected = authors(shared, "infomec")[name]
    codes, factors = real_table(shared, name.removesuffix("_rounded"))
    ours = infomec(np.round(2 * codes) if name.endswith("_rounded") else codes, factors)
    assert approx(np.array(expected["nmi"]), abs=0.001) == ours.matrices["nmi"].T
    for key, tolerance in (("infom", 0.001), ("infoc", 0.001), ("infoe", 0.015)):
        assert ours.values[key] == approx(expected[key], abs=tolerance)


@pytest.mark.filterwarnings("ignore::disweep.ScoreWarning")
@pytest.mark.parametrize("name", ["vae_mean", pytest.param("beta_tcvae_mean", marks=pytest.mark.slow)])
def test_unfairness_is_its_authors(shared, name):
    expected = authors(shared, "unfairness")
    distances = total_variations(np.array(expected["from_counts"]["counts"]))
    assert [distances.mean(), distances.max()] == approx(
        [expected["from_counts"][key] for key in ("mean", "max")]
    )
    card = score(*real_table(shared, name), metrics="unfairness", shuffle=False)
    assert card["unfairness"] == approx(expected[name]["unfairness"], abs=0.004)
    assert card["unfairness_max"] == approx(
        np.nanmean(np.array(expected[name]["max_matrix"], float)), abs=0.004
    )


@pytest.mark.parametrize("method", METHODS)
def test_udr_is_its_authors(shared, method):
    expected = authors(shared, "udr")
    tables = [real_table(shared, name) for name in expected["models"]]
    cells = [np.ravel_multi_index(factors.T, (3, 6, 10, 16, 16)) for _, factors in tables]
    codes = [table[np.argsort(own)[cells[0][:1000]]] for (table, _), own in zip(tables, cells, strict=True)]
    assert pairwise_udr(codes, expected["kl"], method) == approx(
        np.array(expected[method]["pairwise"]), abs=0.001
    )
    assert udr(codes, expected["kl"], method) == approx(expected[method]["scores"], abs=0.001)


def test_mcc_warns_of_a_factor_whose_classes_have_no_order():
    classes = np.arange(1000) % 3
    with pytest.warns(ScoreWarning, match="depends on their numbering"):
        score(NOISE, {"shape": classes}, metrics="mcc", kinds={"shape": "categorical"})
    assert not score(NOISE, {"size": classes}, metrics="mcc").warnings
