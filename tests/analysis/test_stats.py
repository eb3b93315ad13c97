"""The statistics against independent calculations and planted effects, with ties and gaps in the grid."""

import numpy as np
import pandas as pd
import pytest
from made_up_study import made_up_runs
from scipy.stats import spearmanr

from disweep.analysis import stats
from disweep.analysis.stats.bootstrap import run_weights
from disweep.analysis.stats.correlations import correlation_cells
from disweep.analysis.stats.grid import accuracy_by_third, metric_columns, strength_ranks, tidy
from disweep.common.errors import InputError

METRICS = ["mig", "sap", "modularity"]


@pytest.fixture(scope="module")
def ragged():
    """Two datasets with a fifth of the runs gone, some scores undefined and many tied."""
    runs = made_up_runs(("cars3d", "mine"), ("beta_vae", "dip_vae_i", "own"), strengths=3, seeds=6)
    runs = runs[["dataset", "model", "strength", "seed", *METRICS]].round(2).sample(frac=0.8, random_state=1)
    runs.loc[runs.index[::7], "sap"] = np.nan
    return runs


def grid(scores, dataset="d"):
    """Runs from an array of MIG scores, indexed by model, strength and seed."""
    model, strength, seed = np.indices(scores.shape).reshape(3, -1)
    return pd.DataFrame(
        {"dataset": dataset, "model": model, "strength": strength, "seed": seed, "mig": scores.ravel()}
    )


def test_correlations_are_scipys_on_the_runs_that_have_both_scores(ragged):
    table = stats.metric_correlations(ragged)
    assert len(table) == 2 * 3 * 3
    for cell in table.itertuples():
        both = ragged[ragged.dataset == cell.dataset].dropna(subset=[cell.metric_a, cell.metric_b])
        assert cell.spearman == pytest.approx(spearmanr(both[cell.metric_a], both[cell.metric_b])[0])
        assert cell.runs == len(both)
        assert cell.spearman_low <= cell.spearman <= cell.spearman_high


def test_a_weighted_resample_is_the_runs_repeated(ragged):
    runs = tidy(ragged[ragged.dataset == "cars3d"])
    draws = correlation_cells(runs, ["mig"], ["modularity"])["draws"][0]
    for weights, drawn in list(zip(run_weights(runs), draws, strict=True))[:6]:
        repeated = runs.loc[runs.index.repeat(weights.astype(int))]
        assert drawn == pytest.approx(spearmanr(repeated.mig, repeated.modularity)[0])


def test_variance_explained_is_least_squares_on_indicators(ragged):
    table = stats.variance_explained(ragged)
    assert len(table) == 2 * 3
    for cell in table.to_dict("records"):
        runs = ragged[ragged.dataset == cell["dataset"]].dropna(subset=cell["metric"])
        y = runs[cell["metric"]].to_numpy()
        for name, category in (
            ("model_r2", runs.model),
            ("model_strength_r2", runs.model + runs.strength.astype(str)),
        ):
            x = pd.get_dummies(category).to_numpy(float)
            unexplained = np.var(y - x @ np.linalg.lstsq(x, y)[0]) / np.var(y)
            assert cell[name] == pytest.approx(1 - unexplained)
            assert cell[f"{name}_adjusted"] == pytest.approx(
                1 - unexplained * (len(y) - 1) / (len(y) - x.shape[1])
            )


def test_pure_noise_inflates_plain_r_squared_but_not_the_adjusted():
    cell = stats.variance_explained(grid(np.random.default_rng(0).normal(size=(20, 20, 2)))).iloc[0]
    assert cell.model_strength_r2 == pytest.approx(0.5, abs=0.07)
    assert cell.model_strength_r2_adjusted == pytest.approx(0, abs=0.14)


def test_one_seed_leaves_no_freedom_and_no_interval():
    cell = stats.variance_explained(grid(np.random.default_rng(0).normal(size=(3, 3, 1)))).iloc[0]
    assert cell.model_strength_r2 == 1
    assert np.isnan([cell.model_strength_r2_adjusted, cell.model_r2_low]).all()


def test_a_constant_score_has_no_correlation_and_no_variance_to_explain():
    runs = grid(np.full((2, 3, 5), 0.1)).assign(sap=np.arange(30.0))
    assert stats.variance_explained(runs, ["mig"]).model_r2.isna().all()
    assert stats.metric_correlations(runs).query("metric_a == 'mig'").spearman.isna().all()


def test_variants_are_not_seeds_of_each_other():
    narrow = grid(np.zeros((1, 1, 4))).assign(variant="width=1")
    runs = pd.concat([narrow, narrow.assign(variant="width=2", mig=1.0)])
    assert stats.setting_medians(runs)[["median", "runs"]].to_numpy().tolist() == [[0, 4], [1, 4]]
    assert stats.variance_explained(runs).model_r2.item() == 1


def simulated_transfer(runs, same_metric, same_dataset, rng):
    """The paper's 10,000 trials, one at a time; a void trial is drawn again."""
    scores = {
        (dataset, metric, seed): dict(
            zip(zip(own.model, own.strength, strict=True), own[metric], strict=True)
        )
        for (dataset, seed), part in runs.groupby(["dataset", "seed"])
        for metric in METRICS
        for own in [part.dropna(subset=metric)]
    }

    def pick(options, unless=None):
        options = [option for option in options if option != unless]
        return options[rng.integers(len(options))]

    outcomes = []
    while len(outcomes) < 10_000:
        dataset, metric, seed = pick(scores)
        source = scores[dataset, metric, seed]
        best = pick([setting for setting, score in source.items() if score == max(source.values())])
        target = scores[
            dataset if same_dataset else pick(("cars3d", "mine"), dataset),
            metric if same_metric else pick(METRICS, metric),
            pick(range(6), seed),
        ]
        if best in target:
            outcomes.append(target[best] >= target[pick(target)])
    return np.mean(outcomes)


def test_transfer_is_what_the_papers_trials_estimate(ragged):
    table, rng = stats.transfer(ragged), np.random.default_rng(0)
    assert len(table) == 4
    for cell in table.itertuples():
        simulated = simulated_transfer(ragged, cell.same_metric, cell.same_dataset, rng)
        assert cell.probability == pytest.approx(simulated, abs=0.015)


def test_a_planted_ranking_transfers_and_its_reverse_does_not():
    scores = np.arange(6.0).reshape(2, 3, 1).repeat(4, axis=2)
    table = stats.transfer(pd.concat([grid(scores), grid(-scores, "reversed")])).set_index("same_dataset")
    assert table.same_metric.all()
    assert table.probability.to_dict() == pytest.approx({True: 1, False: 1 / 6})
    assert table.chance.tolist() == pytest.approx([7 / 12] * 2)


def test_transfer_needs_another_seed():
    assert stats.transfer(grid(np.arange(6.0).reshape(2, 3, 1))).empty


def test_datasets_correlate_over_the_medians_of_shared_settings(ragged):
    medians = ragged.pivot_table("sap", ["model", "strength"], "dataset", "median").dropna()
    cell = stats.dataset_correlations(ragged, ["sap"]).query("dataset_a == 'cars3d' and dataset_b == 'mine'")
    assert cell.spearman.item() == pytest.approx(spearmanr(medians.cars3d, medians.mine)[0])
    assert cell.settings.item() == len(medians)


@pytest.mark.parametrize("seeds", [3, 12])
def test_intervals_cover_about_95_percent_and_are_not_idly_wide(seeds):
    rng = np.random.default_rng(0)
    effects, found = rng.normal(size=(6, 3, 1)), []
    for _ in range(60):
        runs = grid(effects + rng.normal(size=(6, 3, seeds))).assign(
            sap=lambda runs: runs.mig + rng.normal(size=len(runs))
        )
        cells = {
            "model_strength_r2": stats.variance_explained(runs, ["mig"]).iloc[0],
            "spearman": stats.metric_correlations(runs).iloc[1],
            "probability": stats.transfer(runs, ["mig"]).iloc[0],
        }
        found.append(
            [[cell[name], cell[f"{name}_low"], cell[f"{name}_high"]] for name, cell in cells.items()]
        )
    value, low, high = np.array(found).T
    expected = value.mean(axis=1, keepdims=True)
    assert (((low <= expected) & (expected <= high)).mean(axis=1) >= 0.85).all()
    assert ((high - low).mean(axis=1) < (11 if seeds == 3 else 6.5) * value.std(axis=1)).all()


def test_strength_is_ranked_among_a_models_own_values():
    runs = pd.DataFrame({"model": list("aaaab"), "strength": [1, 100, 2, 2, 7]})
    assert strength_ranks(runs).tolist() == [0, 1, 0.5, 0.5, 0.5]


def test_thirds_split_by_rank_and_keep_ties_together():
    runs = tidy(grid(np.array([[[0, 1, 2, 2, 2, 2, 2, 7, 8.0]]])).assign(gbt_accuracy_100=np.arange(9.0)))
    table = accuracy_by_third(runs, "mig")
    assert table[["third", "median", "runs"]].to_numpy().tolist() == [
        ["bottom", 0.5, 2],
        ["middle", 4, 5],
        ["top", 7.5, 2],
    ]


def test_own_metrics_follow_the_papers_and_other_scores_only_stand_in():
    runs = grid(np.ones((1, 1, 2))).assign(mine=1.0, irs=1.0, kl=1.0, sampled_mine=1.0, remark="text")
    assert metric_columns(runs) == ["mig", "mine"]
    assert metric_columns(runs.drop(columns=["mig", "mine"])) == ["irs"]


def test_a_wrong_table_or_metric_is_named(ragged):
    with pytest.raises(InputError, match="no column seed"):
        stats.transfer(ragged.drop(columns="seed"))
    with pytest.raises(InputError, match="Did you mean 'mig'"):
        stats.variance_explained(ragged, ["migg"])


def test_regrets_of_each_way_of_choosing():
    runs = pd.DataFrame(
        {
            "dataset": "a",
            "model": "m",
            "strength": [1, 2, 4] * 2,
            "seed": [0, 0, 0, 1, 1, 1],
            "mig": [0.1, 0.2, 0.6, 0.3, 0.5, np.nan],
            "elbo": [-1, -2, -3, -4, -5, 0],
            "udr": [np.nan, 0.5, 0.5, 0.1, 0.2, 0.9],
            "validation_mig": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6],
        }
    )
    for metric in ("mig", "unfairness"):
        table = stats.regrets(runs.assign(unfairness=1 - runs["mig"]), [metric])
        assert list(table["chooser"]) == ["random", "elbo", "udr", "validation_mig"]
        assert list(table["regret"]) == pytest.approx([0.2, 0.35, 0.1, 0])
        assert list(table["versus_random"]) == pytest.approx([0, -0.15, 0.05, 0.2])
        assert list(table["overall_regret"]) == pytest.approx([0.26, 0.5, 0.2, 0.1])


def test_runs_with_other_labels_never_meet_in_a_pick():
    grid = pd.MultiIndex.from_product([[20, 150], [1, 2], range(4)], names=["labels", "strength", "seed"])
    runs = grid.to_frame(index=False).assign(dataset="a", model="m")
    runs["variant"] = runs["settings"] = "sampler.labels=" + runs["labels"].astype(str)
    runs["mig"] = runs["labels"] / 300 + runs["strength"] / 10
    # A sum over the labels, so it grows with their number.
    runs["validation_loss"] = runs["labels"] / runs["strength"]
    table = stats.regrets(runs, ["mig"]).set_index("chooser")
    assert list(table["regret"]) == pytest.approx([0.05, 0])
    assert list(table["overall_regret"]) == pytest.approx([0.05, 0])


@pytest.mark.parametrize(("settings", "seeds"), [(6, 5), (1, 50)])
def test_a_blind_chooser_is_rarely_said_to_beat_chance_and_a_good_one_mostly_is(settings, seeds):
    rng = np.random.default_rng(0)
    runs = pd.MultiIndex.from_product([range(100), ["m"], range(settings), range(seeds)]).to_frame(
        index=False
    )
    runs.columns = ["dataset", "model", "strength", "seed"]
    runs["mig"], runs["elbo"] = rng.normal(size=(2, len(runs)))
    runs["udr"] = runs["mig"] + rng.normal(0, 0.2, len(runs))
    table = stats.regrets(runs)
    said_to_differ = (table["versus_random_low"] > 0) | (table["versus_random_high"] < 0)
    shares = said_to_differ.groupby(table["chooser"]).mean()
    assert shares["elbo"] <= 0.1 and shares["udr"] >= 0.8
