"""`disweep.score` and `disweep.score_encoder`."""

import numpy as np
import pandas as pd
import pytest
import torch
from doc_examples import DOCS, run_examples
from made_up_codes import noisy, spread
from pytest import approx

from disweep import InputError, ScoreWarning, score, score_encoder
from disweep.metrics.core.sample import choose_rows
from disweep.metrics.core.scoring import score_posterior

CODES, FACTORS = noisy()
MIG = score(CODES, FACTORS, metrics="mig")["mig"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: torch.tensor(table, dtype=torch.float64, requires_grad=True),
        pd.DataFrame,
        lambda table: pd.DataFrame(table).convert_dtypes(),
        lambda table: table.tolist(),
        lambda table: table.astype(">f8"),
        lambda table: table.astype(str),
        lambda table: {f"column {index}": column for index, column in enumerate(table.T)},
        np.rec.fromrecords,
    ],
)
def test_any_kind_of_table_gives_the_same_score(convert):
    assert score(convert(CODES), convert(FACTORS), metrics="mig")["mig"] == MIG


def test_half_precision_tensors_are_read():
    assert score(torch.tensor(CODES).bfloat16(), FACTORS, metrics="mig")["mig"] == approx(MIG, abs=0.02)


def test_each_factor_is_taken_as_its_values_suggest_unless_overruled():
    random = np.random.default_rng(0)
    factors = pd.DataFrame(
        {
            "word": np.array(["a", "b", "c"])[FACTORS[:, 0]],
            "count": FACTORS[:, 1],
            "steps": FACTORS[:, 1] / 7,
            "real": random.random(600),
            "flag": random.random(600) < 0.5,
            "grade": pd.Categorical.from_codes(FACTORS[:, 0], ["low", "mid", "high"], ordered=True),
        }
    )
    card = score(CODES, factors, metrics="sap_continuous")
    kinds = ["categorical", "ordinal", "ordinal", "continuous", "categorical", "ordinal"]
    assert [factor.kind for factor in card.factors] == kinds
    assert card.matrices["squared_correlation"].loc["0", "grade"] > 0.9
    overruled = score(CODES, factors, metrics="sap", kinds={"count": "continuous"})
    assert overruled.factors[1].kind == "continuous"
    assert overruled.matrices["sap"]["count"].equals(card.matrices["squared_correlation"]["count"])


def test_the_carrier_of_each_factor_is_named():
    card = score(pd.DataFrame(CODES[:, ::-1], columns=["junk", "big", "round"]), FACTORS, metrics="irs")
    assert [factor.latent for factor in card.factors] == ["round", "big"]
    assert all(factor.information > 0.7 > 0.2 > factor.runner_up_information for factor in card.factors)


def test_metrics_may_be_sets_metrics_keys_or_functions():
    card = score(CODES, FACTORS, metrics=["dci_completeness", "lr_accuracy_100", spread, "mig"])
    assert set(card.scores) == {"dci_completeness", "lr_accuracy_100", "spread", "mig"}
    doubled = score(CODES, FACTORS, metrics=spread, settings={"spread": {"scale": 2}})
    assert doubled["spread"] == approx(2 * CODES.std())


def test_the_seed_decides_the_shuffle():
    assert score(CODES, FACTORS, metrics="mig", seed=1)["mig"] != MIG
    unshuffled = [score(CODES, FACTORS, metrics="mig", seed=seed, shuffle=False)["mig"] for seed in (0, 1)]
    assert unshuffled[0] == unshuffled[1]


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        (600, {}, (400, 200)),
        (20_000, {}, (10_000, 5_000)),
        (600, {"fit_rows": 500}, (500, 100)),
        (600, {"test_rows": 300}, (300, 300)),
    ],
)
def test_how_rows_are_split(rows, options, expected):
    setup = score(*noisy(rows), metrics="mig", **options).setup
    assert (setup["fit_rows"], setup["test_rows"]) == expected


def test_baselines_bracket_the_score():
    card = score(CODES, FACTORS, metrics="mig,dci_disentanglement", baselines=True)
    for key, value in card.scores.items():
        assert (
            card.baselines["shuffled"][key]
            < 0.05
            < value
            < card.baselines["perfect"][key]
            == approx(1, abs=0.02)
        )


@pytest.mark.slow
def test_intervals_cover_the_score_of_new_tables_and_are_no_wider_than_that_needs():
    keys = ("mig", "explicitness")
    cards = [score(*noisy(900, noise=0.6, seed=seed), metrics=keys, interval=True) for seed in range(40)]
    for key in keys:
        scores = np.array([card[key] for card in cards])
        low, high = np.array([card.intervals[key] for card in cards]).T
        assert np.mean((low <= scores.mean()) & (scores.mean() <= high)) >= 0.85
        assert np.mean(high - low) < 7 * scores.std()


def with_cell(table, value):
    frame = pd.DataFrame(table).astype(object)
    frame.iloc[7, 1] = value
    return frame


@pytest.mark.parametrize(
    ("codes", "factors", "options", "message"),
    [
        (CODES[:-1], FACTORS, {}, "599 rows and the factors 600.*header"),
        (CODES.T, FACTORS, {}, "transpose"),
        (CODES.reshape(600, 3, 1, 1), FACTORS, {}, "reshape"),
        ([[1, 2], [3]], FACTORS, {}, "differ in length"),
        (CODES * 1j, FACTORS, {}, "not real numbers"),
        ("codes.npy", FACTORS, {}, "Load the file"),
        (with_cell(CODES, "oops"), FACTORS, {}, "Column '1'.*'oops'"),
        (CODES, with_cell(FACTORS, None), {}, "missing value .* row 7, column 1"),
        (CODES, with_cell(FACTORS.astype(str).astype(object) + "x", " "), {}, "missing value .* row 7"),
        (CODES, with_cell(CODES, "oops"), {}, "numbers but for a few words, such as 'oops'"),
        (CODES, [f"{row}.png" for row in range(600)], {}, "600 values in 600 rows"),
        (CODES, None, {}, "No factors were given"),
        (CODES, 0 * FACTORS, {}, "No factor has more than one value"),
        (np.ma.masked_greater(CODES, 2), FACTORS, {}, "missing value"),
        (CODES, FACTORS, {"pca": 4}, "more components than 3 latents"),
        (CODES, FACTORS, {"pca": 0}, "from 1 to 2,048"),
        (CODES, FACTORS, {"factor_names": ["a"]}, "1 factor names for 2"),
        (CODES, FACTORS, {"factor_names": ["a", "a"]}, "called 'a'"),
        (CODES, FACTORS, {"kinds": {"size": "ordinal"}}, "Unknown factor 'size'"),
        (CODES, FACTORS, {"kinds": {0: "real"}}, "Unknown kind"),
        (CODES, FACTORS, {"metrics": "mgi"}, "Did you mean 'mig'"),
        (CODES, FACTORS, {"metrics": []}, "No metric"),
        (CODES, FACTORS, {"metrics": "mig", "settings": {"sap": {"c": 1}}}, "among those chosen"),
        (CODES, FACTORS, {"fit_rows": 500, "test_rows": 200}, "more than the table's 600"),
        (CODES, FACTORS, {"fit_rows": 0}, "10 or more"),
        (CODES, FACTORS, {"binning": "even"}, "Unknown binning"),
        (np.zeros((600, 2_049)), FACTORS, {}, "limit of 2,048.*--pca"),
        (CODES, np.zeros((600, 101)), {}, "limit of 100"),
        (np.broadcast_to(0.0, (10**6, 101)), FACTORS, {}, "limit of 100,000,000"),
    ],
)
def test_bad_input_is_refused_with_its_cause(codes, factors, options, message):
    with pytest.raises(InputError, match=message):
        score(codes, factors, **options)


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    """Options for a dataset whose red and green are its two factors."""
    path = tmp_path_factory.mktemp("painted") / "images.npz"
    images = np.zeros((600, 16, 16, 3), np.uint8)
    images[..., :2] = (80 * FACTORS)[:, None, None, :]
    np.savez(path, images=images, factors=FACTORS)
    settings = {"path": str(path), "size": 16}
    return {
        "dataset": "npz",
        "dataset_settings": settings,
        "fit_rows": 400,
        "test_rows": 200,
        "metrics": "mig",
    }


class Colours(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.dropout, self.gain = torch.nn.Dropout(0.9), torch.nn.Parameter(torch.tensor(3.0))

    def forward(self, images):
        pixels = self.gain * self.dropout(images).view(len(images), -1)
        mean = pixels.view(len(images), 3, -1)[:, :2, 0]
        return mean, torch.zeros_like(mean)


def test_a_module_is_scored_in_evaluation_mode_and_left_as_it_was(painted):
    module = Colours()
    assert score_encoder(module, **painted)["mig"] > 0.98
    assert score_encoder(module.forward, **painted)["mig"] > 0.98
    assert module.training and module.dropout.training


def test_an_encoder_is_scored_on_the_rows_of_a_run(painted):
    def encode(images):
        assert isinstance(images, np.ndarray)
        return 3 * images[:, :2, 0, 0]

    rows = choose_rows(600, seed=3, fit_rows=400, test_rows=200, disjoint=False)
    run = {"factor_names": (), "categorical": (), "seed": 3, "representations": ["mean"]}
    mig = {"mig": {"_target_": "disweep.metrics.information.mig"}}
    ((_, _, expected),) = score_posterior(FACTORS * 1.0, FACTORS * 0.0, FACTORS, rows, metrics=mig, **run)
    assert score_encoder(encode, images="numpy", seed=3, **painted).scores == approx(expected.values)


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        ("model.pt", "must be a function"),
        (lambda images: images.mean(), "a row per image"),
        (lambda images: {"z": images, "mu": images}, r"gave a dict with z, mu.*\['mean'\]"),
        (lambda images: (images, *Colours()(images)), r"reconstruction.*model\(images\)\[1\]"),
        (lambda images: [images.flatten(1), *Colours()(images)], "reconstruction"),
        (lambda images: images, "reconstruction"),
        (lambda images: torch.zeros(len(images), 5_000), "limit of 2,048"),
        (lambda images: torch.full((len(images), 2), torch.nan), "NaN"),
    ],
)
def test_a_bad_encoder_is_refused(painted, encoder, message):
    with pytest.raises(InputError, match=message):
        score_encoder(encoder, **painted)


def test_a_choice_among_several_outputs_is_said(painted):
    def encode(images):
        mean = 3 * images[:, :2, 0, 0]
        return mean + torch.randn_like(mean), mean, 0 * mean

    with pytest.warns(ScoreWarning, match="3 items, and the first is scored"):
        score_encoder(encode, **painted)


@pytest.mark.filterwarnings("ignore::disweep.ScoreWarning")
def test_wide_embeddings_are_scored_by_their_principal_components():
    random = np.random.default_rng(0)
    directions = np.linalg.qr(random.normal(size=(2_500, 2)))[0].T
    wide = FACTORS * [1, 4] @ directions + random.normal(0, 0.01, (600, 2_500))
    card = score(wide, FACTORS, metrics="mig", pca=3)
    assert card["mig"] > 0.9
    assert [factor.latent for factor in card.factors] == ["pc2", "pc1"]
    assert "3 principal components, which keep 99%" in card.warnings[0]


@pytest.mark.filterwarnings("ignore::disweep.ScoreWarning")
@pytest.mark.slow
def test_the_guides_examples_run(tmp_path):
    printed = "\n".join(run_examples(DOCS / "your-codes.md", tmp_path))
    assert "categorical, 3 values" in printed
    assert "shuffled" in printed
    assert (tmp_path / "matrices.png").stat().st_size > 10_000


def test_the_examples_of_udr_and_of_a_users_metric_run(tmp_path):
    ranks, printed, _ = run_examples(DOCS / "scores.md", tmp_path)
    *agreeing, mixed = map(float, ranks.strip("[]\n").split())
    assert min(agreeing) > mixed
    assert printed.split()[-2:] == ["linearity", "1.000"]
