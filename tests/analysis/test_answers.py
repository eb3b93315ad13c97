"""The computed sentences and verdicts, on planted effects; and the published numbers beside ours."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up_study import made_up_runs

from disweep.analysis.names import SIX_METRICS
from disweep.analysis.report.claims import (
    MIXED,
    NOT_SHOWN,
    SHOWN,
    TOO_FEW,
    UNDECIDED,
    dataset_table,
    headline_table,
)
from disweep.analysis.report.sections import findings
from disweep.analysis.report.sections.dip_vae import (
    attribute_table,
    ranking_sentence,
    score_table,
    spreading_sentence,
)
from disweep.analysis.report.sections.findings import QUESTIONS
from disweep.analysis.report.sections.replication import (
    agreement,
    published,
    side_by_side,
    study_numbers,
    trees_used,
)
from disweep.analysis.runs import load_results
from disweep.analysis.stats.grid import tidy
from disweep.analysis.summary import Summary


@pytest.fixture(scope="module")
def runs():
    return made_up_runs(("dsprites", "cars3d", "shapes3d", "mine"), strengths=3, seeds=10)


@pytest.fixture(scope="module")
def summary(runs):
    return Summary(runs)


@pytest.fixture(scope="module")
def kumar():
    return tidy(made_up_runs(("dsprites_grid",), ("beta_vae", "dip_vae_i", "dip_vae_ii"), 4, 5, kumar=True))


def noise(runs, seed):
    return np.random.default_rng(seed).normal(size=len(runs))


def every_metric(runs, signal):
    return runs.assign(
        **{metric: signal + 0.1 * noise(runs, seed) for seed, metric in enumerate(SIX_METRICS)}
    )


@pytest.mark.parametrize("question", QUESTIONS, ids=lambda question: question.anchor)
def test_planted_findings_are_found_but_not_from_two_seeds(runs, summary, question):
    assert question.answer(summary).verdict == SHOWN
    few = question.answer(Summary(runs[(runs.seed < 2) & (runs.dataset == "mine")]))
    assert few.verdict == TOO_FEW
    assert few.sentence.startswith("There are too few runs to tell")


@pytest.mark.parametrize(
    ("answer", "reverse"),
    [
        (findings.decorrelation, lambda runs: runs.assign(total_correlation=runs.sampled_total_correlation)),
        (findings.agreement, lambda runs: every_metric(runs, 0)),
        (findings.sources_of_variance, lambda runs: every_metric(runs, pd.factorize(runs.model)[0])),
        (findings.model_selection, lambda runs: every_metric(runs, runs.elbo)),
        (findings.downstream_use, lambda runs: runs.assign(lr_efficiency=runs.mig, gbt_efficiency=runs.sap)),
    ],
)
def test_the_opposite_of_a_finding_is_found_too(runs, answer, reverse):
    assert answer(Summary(reverse(runs[runs.dataset == "mine"]))).verdict == NOT_SHOWN


def test_no_effect_is_undecided(runs):
    flat = runs.assign(total_correlation=noise(runs, 0), sampled_total_correlation=noise(runs, 1))
    assert findings.decorrelation(Summary(flat)).verdict == UNDECIDED


def test_a_headline_is_the_mean_of_its_cells_with_the_runs_behind_it(runs, summary):
    model = findings.sources_of_variance(summary).headlines[0]
    assert model.estimate.value == pytest.approx(summary.variance.model_r2.mean())
    assert (model.runs, round(model.published, 2)) == (len(runs), 0.37)


def test_the_papers_own_numbers_lie_on_the_claimed_side_of_every_bar(summary):
    paper = {
        line.label: line.published for question in QUESTIONS for line in question.answer(summary).headlines
    }
    assert paper["Metric against metric, without Modularity"] > findings.WEAK_CORRELATION
    assert paper["Variance explained by the model"] < findings.MOST_VARIANCE
    assert paper["Variance explained by model and strength"] < findings.VARIANCE_WITHOUT_SEED
    assert (
        max(abs(value) for label, value in paper.items() if label.endswith(" the metrics"))
        < findings.STRONG_CORRELATION
    )
    assert paper["Transfer: same metric, other dataset"] < findings.RELIABLE_TRANSFER
    assert paper["Metrics against downstream efficiency"] < findings.WEAK_CORRELATION


def test_ours_stand_beside_the_published_for_the_studys_datasets_only(runs, summary):
    both = side_by_side(summary)
    assert not (both == "mine").any(axis=None)
    counts = agreement(both).set_index("source").numbers.to_dict()
    per_dataset = {
        "Figure 12": 15,
        "Figure 16": 24,
        "Figure 17": 6,
        "Figure 19": 60,
        "Figure 24": 48,
        "Table 5": 12,
    }
    assert counts == {source: 3 * count for source, count in per_dataset.items()} | {"Table 1": 4}
    cell = both.set_index(["source", "panel", "row", "column"]).loc[
        "Figure 12", "dsprites", "beta_vae", "mig"
    ]
    own = runs[runs.dataset == "dsprites"]
    assert cell.published == 0.81
    assert cell.difference == pytest.approx(own.beta_vae.corr(own.mig, method="spearman") - 0.81)


def test_the_shipped_numbers_are_the_transcribed_ones(shared):
    for ours, theirs in [
        ("locatello2019_rank_correlations", "locatello2019_rank_correlations"),
        ("locatello2019_table5", "locatello2019_table5_variance"),
        ("locatello2019_table1", "locatello2019_table1_transfer"),
        ("kumar2018_table1", "kumar2018_table1"),
    ]:
        transcribed = pd.read_csv(shared / "paper" / f"{theirs}.csv").select_dtypes("number")
        assert np.array_equal(published(ours).select_dtypes("number"), transcribed)
    assert study_numbers().source.str.startswith("Figure").sum() == 1470


def test_whether_z_diff_and_sap_rank_differently(kumar):
    assert "66 of 66 pairs" in ranking_sentence("d", kumar.assign(z_diff=-kumar.sap_kumar))
    assert "none of the 66 pairs" in ranking_sentence("d", kumar.assign(z_diff=2 * kumar.sap_kumar))
    assert ranking_sentence("d", kumar.drop(columns="z_diff")) == ""


def test_whether_dip_vae_i_spreads_a_factor(kumar):
    swapped = kumar.replace({"model": {"dip_vae_i": "dip_vae_ii", "dip_vae_ii": "dip_vae_i"}})
    assert "as the paper observed" in spreading_sentence("d", kumar)
    assert "does not hold" in spreading_sentence("d", swapped)
    assert "takes 3 seeds" in spreading_sentence("d", kumar[kumar.seed == 0])
    assert spreading_sentence("d", kumar[kumar.model != "dip_vae_i"]) == ""


def test_table_1_has_our_settings_and_the_papers(kumar):
    table = score_table(Summary(kumar)).data.set_index(["model", "strength"])
    ours = kumar.query("model == 'dip_vae_i' and strength == 10").z_diff.median()
    assert table.loc[("dip_vae_i", 10), ["z_diff", "published_z_diff"]].tolist() == pytest.approx(
        [ours, 0.987]
    )
    assert table.loc[("beta_vae", 60), ["runs", "published_sap"]].tolist() == [0, 0.5503]


def test_table_2_shows_the_plain_vae_and_each_models_best_strength(kumar):
    best = kumar.assign(attribute_accuracy_Bald=np.where(kumar.strength == 2, 0.99, 0.1))
    shown = attribute_table(Summary(best)).shown.set_index("Attribute")
    assert shown.loc["Bald"].drop("Dataset").to_dict() == {
        "β-VAE at 1": "10.0",
        "β-VAE at 2": "99.0",
        "DIP-VAE-I at 2": "99.0",
        "DIP-VAE-II at 2": "99.0",
    }


def test_other_sample_sizes_are_downstream_tasks_but_not_the_papers(runs):
    summary = Summary(
        runs[runs.dataset == "cars3d"].rename(columns=lambda key: key.replace("_10000", "_2000"))
    )
    assert summary.metrics == list(SIX_METRICS)
    assert list(summary.downstream.metric_a.unique()[2:5]) == [
        "lr_accuracy_1000",
        "lr_accuracy_2000",
        "gbt_accuracy_10",
    ]
    assert not side_by_side(summary).row.str.contains("efficiency").any()


def test_a_model_that_moves_the_other_way_is_counted(runs):
    runs = runs[runs.dataset == "mine"]
    contrary = runs.sampled_total_correlation.mask(runs.model == "factor_vae", runs.total_correlation)
    answer = findings.decorrelation(Summary(runs.assign(sampled_total_correlation=contrary)))
    assert "positive in 1 of 5 pairs" in answer.sentence
    assert answer.verdict == MIXED


@pytest.fixture(scope="module")
def pilot():
    return Summary(load_results(Path(__file__).parents[2] / "examples" / "pilot" / "runs.csv").runs)


def test_the_pilots_modularity_shows_its_datasets_and_carries_no_verdict(pilot):
    answer = findings.agreement(pilot)
    assert "of opposite signs (\N{MINUS SIGN}0.51 on Cars3D, 0.23 on dSprites grid)" in answer.sentence
    assert "0.14" not in answer.sentence
    table = headline_table(["2"], [answer], [answer])
    assert table.shown["These runs"].iloc[1] == "opposite signs"
    assert table.data.verdict.tolist() == [SHOWN, ""]
    each = dataset_table("agreement", answer).data.query("quantity.str.startswith('Modularity')")
    assert each.estimate.round(2).tolist() == [-0.51, 0.23]


def test_the_pilots_mean_of_opposite_efficiencies_settles_nothing(pilot):
    answer = findings.downstream_use(pilot)
    assert answer.headlines[0].estimate.high < findings.WEAK_CORRELATION
    assert answer.verdict == UNDECIDED
    assert answer.by_dataset == {"cars3d": SHOWN, "dsprites_grid": UNDECIDED}


def test_a_clear_mean_settles_nothing_while_a_dataset_is_beyond_the_bar(pilot):
    answer = findings.downstream_use(pilot.where(~pilot.runs.learned_nothing))
    efficiency = answer.headlines[0]
    assert efficiency.estimate.high < findings.WEAK_CORRELATION < efficiency.ends[-1][1].estimate.value
    assert answer.verdict == UNDECIDED


@pytest.mark.parametrize(
    ("answer", "plant"),
    [
        (
            findings.downstream_use,
            lambda runs, sign: every_metric(runs, sign * runs.mig * 20).assign(
                lr_efficiency=runs.mig, gbt_efficiency=runs.mig
            ),
        ),
        (findings.model_selection, lambda runs, sign: every_metric(runs, sign * runs.elbo)),
        (
            findings.sources_of_variance,
            lambda runs, sign: every_metric(runs, (sign > 0) * pd.factorize(runs.model)[0]),
        ),
        (
            findings.decorrelation,
            lambda runs, sign: runs.assign(total_correlation=sign * runs.total_correlation),
        ),
    ],
)
def test_datasets_that_disagree_are_never_averaged_into_a_verdict(runs, answer, plant):
    runs = runs[runs.dataset.isin(["cars3d", "mine"])]
    found = answer(Summary(plant(runs, np.where(runs.dataset == "mine", 1, -1))))
    assert found.verdict in (MIXED, NOT_SHOWN)
    assert "Cars3D" in found.sentence
    assert "mine" in found.sentence


def test_metrics_that_disagree_are_not_averaged_into_a_verdict_either(runs):
    runs = runs[runs.dataset == "mine"]
    opposed = runs.assign(
        **{key: sign * runs.elbo for key, sign in zip(SIX_METRICS, [1, -1] * 3, strict=True)}
    )
    assert findings.model_selection(Summary(opposed)).verdict == MIXED


def test_spreading_can_be_shown_though_grouping_changes_no_sap(kumar):
    assert "as the paper observed" in spreading_sentence("d", kumar.assign(sap_grouped=kumar.sap_kumar))


def test_each_way_of_choosing_says_how_far_it_falls_below_the_best_run(runs):
    runs = runs.loc[runs.dataset == "mine", ["dataset", "model", "strength", "seed", "mig", "elbo"]]
    assert "disweep select" in " ".join(findings.model_selection(Summary(runs)).remarks)
    answer = findings.model_selection(Summary(runs.assign(udr=runs.mig, validation_mig=-runs.mig)))
    found = {
        line.label.removeprefix("Best run less the pick "): line.estimate.value for line in answer.headlines
    }
    seeds = runs.groupby("seed")
    picks = [runs.mig, runs.mig[seeds.elbo.idxmax()], seeds.mig.max(), seeds.mig.min()]
    ways = ["at random", "by ELBO", "by UDR", "by a few labels (MIG)"]
    assert [found[way] for way in ways] == pytest.approx(
        [seeds.mig.max().mean() - own.mean() for own in picks]
    )
    [remark] = answer.remarks
    assert "Picking by UDR beats chance" in remark
    assert "(MIG) is worse than chance" in remark


@pytest.mark.parametrize(("sign", "says"), [(-1, "are fairer"), (1, "are less fair"), (0, "do not settle")])
def test_unfairness_is_a_benefit_of_its_own(runs, sign, says):
    runs = runs[runs.dataset == "mine"]
    runs = every_metric(runs, runs.elbo).assign(unfairness=sign * runs.elbo + noise(runs, 9))
    assert says in findings.downstream_use(Summary(runs)).remarks[0]


def test_the_trees_beside_the_published_numbers_are_named(runs):
    runs = runs[runs.dataset.isin(["cars3d", "dsprites"])]
    [limited] = trees_used(Summary(runs))
    assert "DCI here comes from trees with a step limit on dSprites and Cars3D (360 runs)" in limited
    assert "step_limit=null" in limited
    original = "metrics.dci.step_limit=null metrics.gbt.library=builtin metrics.gbt.step_limit=null"
    [paper] = trees_used(Summary(runs.assign(settings=np.where(runs.dataset == "cars3d", original, ""))))
    assert paper.count("follow the original's on Cars3D (180 runs)") == 2
    assert "XGBoost's trees on dSprites" in paper
    assert "step_limit=null" not in paper
