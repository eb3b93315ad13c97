import json
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from simulated_comparisons import NULLS, STUDY

from disweep.analysis.compare import compare
from disweep.analysis.compare.tuning import Estimate, tune
from disweep.analysis.compare.verdict import Cell, holm, judge, seeds_needed
from disweep.analysis.runs import results_from_table, write_runs_csv
from disweep.cli import main
from disweep.errors import InputError


def sweep(gain=0.0, *, seeds=10, strengths=(1, 2, 4), datasets=("cars3d", "dsprites"), random_seed=0):
    """Made-up runs whose scores spread by 0.02. `mine` is `gain` above the best baseline."""
    levels = {"mine": 0.4 + gain, "beta_vae": 0.3, "beta_tcvae": 0.4}
    runs = pd.DataFrame(
        product(datasets, levels, strengths, range(seeds)), columns=["dataset", "model", "strength", "seed"]
    )
    rng = np.random.default_rng(random_seed)
    for metric in ("mig", "sap"):
        runs[metric] = (
            runs["model"].map(levels) - 0.03 * (runs["strength"] != 2) + rng.normal(0, 0.02, len(runs))
        )
    return runs.assign(reconstruction=100 + 7 * (runs["model"] == "mine"))


@pytest.mark.parametrize("seeds", [4, 10])
@pytest.mark.parametrize("case", NULLS)
def test_a_method_no_different_is_called_better_or_worse_at_most_5_percent_of_the_time(case, seeds):
    null = NULLS[case].hardest_with(seeds)
    trials = 2000 if null.cells * len(null.baselines) == 1 and not null.baseline_seeds else 200
    assert null.verdicts(trials)["inconclusive"] >= 0.95


@pytest.mark.parametrize(("seeds", "gain"), [(4, 8), (6, 5), (10, 3), (20, 2)])
def test_a_clear_gain_is_found_and_so_is_a_clear_loss(seeds, gain):
    assert replace(STUDY, seeds=seeds, gain=gain).verdicts(20)["better"] >= 0.9
    assert replace(STUDY, seeds=seeds, gain=-gain).verdicts(20)["worse"] >= 0.9


@pytest.mark.parametrize(("gain", "verdict"), [(0.08, "better"), (0, "inconclusive"), (-0.06, "worse")])
def test_the_verdict_is_against_the_best_baseline(gain, verdict):
    comparison = compare(sweep(gain), "mine")
    assert comparison.verdict == verdict
    assert set(comparison.cells["baseline"]) == {"beta_tcvae"}
    assert set(comparison.cells["reconstruction_cost"].round(9)) == {7}
    assert comparison.warnings == []
    assert compare(sweep(gain), "mine", baselines=["beta_vae"]).verdict != "worse"


def test_without_a_strength_to_choose_the_numbers_are_the_textbooks():
    runs = sweep(0.01, strengths=[2], datasets=["cars3d"])
    ours, theirs = (runs["mig"][runs["model"] == model] for model in ("mine", "beta_tcvae"))
    (cell,) = compare(runs, "mine", baselines=["beta_tcvae"], metrics=["mig"]).cells.itertuples()
    welch = stats.ttest_ind(ours, theirs, equal_var=False)
    assert (cell.low, cell.high) == pytest.approx(tuple(welch.confidence_interval()))
    assert cell.p_value == pytest.approx(welch.pvalue)
    assert cell.probability_of_improvement == pytest.approx(stats.mannwhitneyu(ours, theirs).statistic / 100)


def test_tuning_matches_a_plain_loop_over_splits_and_left_out_seeds():
    scores = np.random.default_rng(1).normal(size=(3, 6)) + np.array([[0], [0.8], [0]])

    def by_loop(seeds):
        return np.mean([
            scores[scores[:, half].mean(axis=1).argmax(), seed]
            for half in combinations(seeds, 3) for seed in seeds if seed not in half
        ])  # fmt: skip

    estimate = tune(scores).estimate
    assert estimate.mean == pytest.approx(by_loop(range(6)))
    assert estimate.variance / 6 == pytest.approx(
        5 * np.var([by_loop(kept) for kept in combinations(range(6), 5)])
    )


def test_trying_many_strengths_wins_nothing_by_luck():
    noise = np.random.default_rng(0).normal(size=(300, 30, 6))
    assert noise.mean(axis=2).max(axis=1).mean() > 0.75
    assert np.mean([tune(scores).estimate.mean for scores in noise]) == pytest.approx(0, abs=0.06)


def test_holm():
    assert holm(np.array([0.04, 0.01, 0.03, 0.9])) == pytest.approx([0.09, 0.04, 0.09, 0.9])


@pytest.mark.parametrize(
    ("differences", "verdict"),
    [
        ([1, 1, 0], "better"),
        ([1, 1, 0, 0], "inconclusive"),
        ([1, 1, 1, -1], "inconclusive"),
        ([-1, -1, 0], "worse"),
        ([-1, -1, -1, 1], "inconclusive"),
    ],
)
def test_a_verdict_needs_most_cells_and_none_against(differences, verdict):
    cells = [Cell(Estimate(difference, 0.01, 10), [Estimate(0, 0.01, 10)]) for difference in differences]
    assert judge(cells).verdict == verdict


def test_the_seeds_said_to_be_needed_do_settle_it():
    pilot = replace(STUDY, seeds=6, gain=2, cells=4)
    rng = np.random.default_rng(0)
    needed = int(np.median([seeds_needed(pilot.draw(rng))[0] for _ in range(15)]))
    assert pilot.verdicts(30)["better"] < 0.2
    assert replace(pilot, seeds=needed).verdicts(30)["better"] >= 0.8
    assert needed <= 30


@pytest.mark.parametrize("seeds", [1, 2, 3])
@pytest.mark.parametrize("strengths", [(2,), (1, 2, 4)])
def test_fewer_than_four_seeds_settle_nothing(seeds, strengths):
    comparison = compare(sweep(0.5, seeds=seeds, strengths=strengths), "mine")
    assert (comparison.verdict, comparison.seeds_needed) == ("inconclusive", 4)
    assert "A test needs 4 seeds" in comparison.summary
    json.dumps(comparison.to_dict(), allow_nan=False)


def test_saturated_scores():
    tied = compare(sweep().assign(mig=0.7, sap=1.0), "mine")
    assert (tied.verdict, tied.seeds_needed) == ("inconclusive", None)
    assert tied.differences["probability_of_improvement"].tolist() == pytest.approx([0.5] * 8)
    runs = sweep()
    perfect = runs.assign(mig=np.where(runs["model"] == "mine", 1, 0.9))
    assert compare(perfect, "mine", metrics=["mig"]).verdict == "better"


def test_neither_the_order_of_rows_nor_shared_seed_numbers_are_needed():
    runs = sweep(0.08)
    shuffled = compare(runs.sample(frac=1, random_state=0), "mine")
    pd.testing.assert_frame_equal(shuffled.differences, compare(runs, "mine").differences)
    renumbered = compare(runs.assign(seed=range(len(runs))), "mine")
    assert (renumbered.verdict, set(renumbered.cells["candidate_seeds"])) == ("better", {10})


def test_variants_are_settings_to_choose_from_and_count_in_the_budget():
    runs = sweep().assign(latents=10)
    wide = sweep(0.1, random_seed=1).query("model == 'mine'").assign(latents=20)
    comparison = compare(pd.concat([runs, wide]), "mine")
    assert set(comparison.cells["candidate_variant"]) == {"latents=20"}
    assert set(comparison.cells["candidate_seeds"]) == {10}
    warnings = " ".join(comparison.warnings)
    assert "mine tried 6 settings, beta_vae 3 and beta_tcvae 3" in warnings
    assert "also differs from beta_tcvae and beta_vae in latents" in warnings


@pytest.mark.parametrize(
    ("dropped", "warning", "cells"),
    [
        ("model == 'mine' and dataset == 'cars3d'", "On cars3d, mine has no scores", 2),
        ("model == 'beta_vae' and dataset == 'cars3d'", "On cars3d, the comparison goes without beta_vae", 4),
        ("model == 'mine' and strength == 4 and seed > 1", "Some settings of mine have too few seeds", 4),
    ],
)
def test_gaps_are_named(dropped, warning, cells):
    comparison = compare(sweep(0.08).query(f"not ({dropped})"), "mine")
    assert (comparison.verdict, len(comparison.cells)) == ("better", cells)
    assert [text for text in comparison.warnings if text.startswith(warning)] == comparison.warnings != []


def test_a_dataset_on_which_every_run_diverged_still_counts():
    runs = sweep(0.08)
    runs["status"] = np.where(runs.eval("model == 'mine' and dataset == 'cars3d'"), "diverged", "done")
    comparison = compare(runs, "mine")
    assert (comparison.verdict, comparison.seeds_needed) == ("inconclusive", None)
    assert "in 2 of 4 dataset and metric cells" in comparison.summary


def test_factor_vaes_halved_steps_are_no_unfairness():
    runs = sweep().replace("beta_vae", "factor_vae")
    for steps, warnings in ((500, 0), (100, 1)):
        comparison = compare(runs.assign(steps=np.where(runs["model"] == "factor_vae", steps, 1000)), "mine")
        assert len(comparison.warnings) == warnings


@pytest.mark.parametrize(
    ("runs", "options", "message"),
    [
        (sweep(), {"candidate": "mien"}, "Did you mean 'mine'"),
        (sweep(), {"baselines": ["vae"]}, "Unknown model 'vae'"),
        (sweep(), {"metrics": ["gim"]}, "'gim'"),
        (sweep(), {"metrics": ["reconstruction"]}, "Higher is not better"),
        (sweep().query("model == 'mine'"), {}, "no model to compare"),
        (sweep().drop(columns=["mig", "sap"]), {}, "no disentanglement scores"),
        (sweep().query("(model == 'mine') == (dataset == 'cars3d')"), {}, "shares no dataset"),
        (sweep().assign(status="failed"), {}, "No run of mine has finished"),
    ],
)
def test_bad_requests(runs, options, message):
    with pytest.raises(InputError, match=message):
        compare(runs, **{"candidate": "mine", **options})


def test_the_command(tmp_path, capsys):
    runs = sweep(0.08)
    runs["status"] = np.where(
        runs.eval("model == 'mine' and seed == 0 and strength == 4"), "diverged", "done"
    )
    write_runs_csv(results_from_table(runs), tmp_path / "runs.csv")
    command = ["compare", str(tmp_path / "runs.csv"), "--candidate", "mine"]

    assert main([*command, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["verdict"], len(printed["cells"]), len(printed["differences"])) == ("better", 4, 8)
    assert [row["diverged"] for row in printed["methods"]] == [1, 0, 0] * 2

    assert main([*command, "--metrics", "mig"]) == 0
    out, err = capsys.readouterr()
    assert "cars3d, mig: above the best baseline" in out and "sap" not in out
    assert "Verdict: better." in out
    assert "failed or diverged: mine 2 of 60" in err
