"""The computed sentences and verdicts, on planted effects; and the published numbers beside ours."""

import numpy as np
import pandas as pd
import pytest
from made_up_study import made_up_runs

from disweep.analysis.evidence import Evidence
from disweep.analysis.names import SIX_METRICS
from disweep.analysis.report import answers
from disweep.analysis.report.dip_vae import attribute_table, ranking_sentence, score_table, spreading_sentence
from disweep.analysis.report.questions import QUESTIONS
from disweep.analysis.report.replication import agreement, published, side_by_side, study_numbers
from disweep.analysis.report.verdicts import NOT_SHOWN, SHOWN, TOO_FEW, UNDECIDED
from disweep.analysis.stats.grid import tidy


@pytest.fixture(scope="module")
def runs():
    return made_up_runs(("dsprites", "cars3d", "shapes3d", "mine"), strengths=3, seeds=10)


@pytest.fixture(scope="module")
def evidence(runs):
    return Evidence(runs)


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
def test_planted_findings_are_found_but_not_from_two_seeds(runs, evidence, question):
    assert question.answer(evidence).verdict == SHOWN
    few = question.answer(Evidence(runs[(runs.seed < 2) & (runs.dataset == "mine")]))
    assert few.verdict == TOO_FEW
    assert few.sentence.startswith("There are too few runs to tell")


@pytest.mark.parametrize(
    ("answer", "reverse"),
    [
        (answers.decorrelation, lambda runs: runs.assign(total_correlation=runs.sampled_total_correlation)),
        (answers.agreement, lambda runs: every_metric(runs, 0)),
        (answers.sources_of_variance, lambda runs: every_metric(runs, pd.factorize(runs.model)[0])),
        (answers.model_selection, lambda runs: every_metric(runs, runs.elbo)),
        (answers.downstream_use, lambda runs: runs.assign(lr_efficiency=runs.mig, gbt_efficiency=runs.sap)),
    ],
)
def test_the_opposite_of_a_finding_is_found_too(runs, answer, reverse):
    assert answer(Evidence(reverse(runs[runs.dataset == "mine"]))).verdict == NOT_SHOWN


def test_no_effect_is_undecided(runs):
    flat = runs.assign(total_correlation=noise(runs, 0), sampled_total_correlation=noise(runs, 1))
    assert answers.decorrelation(Evidence(flat)).verdict == UNDECIDED


def test_a_headline_is_the_mean_of_its_cells_with_the_runs_behind_it(runs, evidence):
    model = answers.sources_of_variance(evidence).headlines[0]
    assert model.estimate.value == pytest.approx(evidence.variance.model_r2.mean())
    assert (model.runs, round(model.published, 2)) == (len(runs), 0.37)


def test_the_papers_own_numbers_lie_on_the_claimed_side_of_every_bar(evidence):
    paper = {
        line.label: line.published for question in QUESTIONS for line in question.answer(evidence).headlines
    }
    assert paper["Metric against metric, without Modularity"] > answers.WEAK_CORRELATION
    assert paper["Variance explained by the model"] < answers.MOST_VARIANCE
    assert paper["Variance explained by model and strength"] < answers.VARIANCE_WITHOUT_SEED
    assert (
        max(abs(value) for label, value in paper.items() if label.endswith(" the metrics"))
        < answers.STRONG_CORRELATION
    )
    assert paper["Transfer: same metric, other dataset"] < answers.RELIABLE_TRANSFER
    assert paper["Metrics against downstream efficiency"] < answers.WEAK_CORRELATION


def test_ours_stand_beside_the_published_for_the_studys_datasets_only(runs, evidence):
    both = side_by_side(evidence)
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
    table = score_table(Evidence(kumar)).data.set_index(["model", "strength"])
    ours = kumar.query("model == 'dip_vae_i' and strength == 10").z_diff.median()
    assert table.loc[("dip_vae_i", 10), ["z_diff", "published_z_diff"]].tolist() == pytest.approx(
        [ours, 0.987]
    )
    assert table.loc[("beta_vae", 60), ["runs", "published_sap"]].tolist() == [0, 0.5503]


def test_table_2_shows_the_plain_vae_and_each_models_best_strength(kumar):
    best = kumar.assign(attribute_accuracy_Bald=np.where(kumar.strength == 2, 0.99, 0.1))
    shown = attribute_table(Evidence(best)).shown.set_index("Attribute")
    assert shown.loc["Bald"].drop("Dataset").to_dict() == {
        "β-VAE at 1": "10.0",
        "β-VAE at 2": "99.0",
        "DIP-VAE-I at 2": "99.0",
        "DIP-VAE-II at 2": "99.0",
    }


def test_other_sample_sizes_are_downstream_tasks_but_not_the_papers(runs):
    evidence = Evidence(
        runs[runs.dataset == "cars3d"].rename(columns=lambda key: key.replace("_10000", "_2000"))
    )
    assert evidence.metrics == list(SIX_METRICS)
    assert list(evidence.downstream.metric_a.unique()[2:5]) == [
        "lr_accuracy_1000",
        "lr_accuracy_2000",
        "gbt_accuracy_10",
    ]
    assert not side_by_side(evidence).row.str.contains("efficiency").any()


def test_a_model_that_moves_the_other_way_is_counted(runs):
    runs = runs[runs.dataset == "mine"]
    contrary = runs.sampled_total_correlation.mask(runs.model == "factor_vae", runs.total_correlation)
    sentence = answers.decorrelation(Evidence(runs.assign(sampled_total_correlation=contrary))).sentence
    assert "sampled representation (positive in 1 of 5)" in sentence
