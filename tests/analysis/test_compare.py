import json
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from made_up_records import record, save
from scipy import stats
from simulated_comparisons import NULLS, STUDY

from disweep.analysis.compare import compare
from disweep.analysis.compare.significance import Contest, holm, judge, seeds_needed
from disweep.analysis.compare.text import as_text
from disweep.analysis.compare.tuning import SeedMean, tune
from disweep.analysis.runs import load_results, write_runs_csv
from disweep.cli import main
from disweep.common.errors import InputError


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


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [4, 10])
@pytest.mark.parametrize("case", NULLS)
def test_a_method_no_different_is_called_better_or_worse_at_most_5_percent_of_the_time(case, seeds):
    null = NULLS[case].hardest_with(seeds)
    trials = 2000 if null.cells * len(null.baselines) == 1 and not null.baseline_seeds else 200
    assert null.verdicts(trials)["inconclusive"] >= 0.95


@pytest.mark.slow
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
    cells = [Contest(SeedMean(difference, 0.01, 10), [SeedMean(0, 0.01, 10)]) for difference in differences]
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
    write_runs_csv(load_results(runs), tmp_path / "runs.csv")
    command = ["compare", str(tmp_path / "runs.csv"), "--candidate", "mine"]

    assert main([*command, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["verdict"], len(printed["cells"]), len(printed["differences"])) == ("better", 4, 8)
    assert [row["diverged"] for row in printed["methods"]] == [1, 0, 0] * 2

    assert main([*command, "--metrics", "mig"]) == 0
    out, err = capsys.readouterr()
    assert "cars3d, mig: above the best baseline" in out and "sap" not in out
    assert "Verdict: better." in out
    assert "failed or diverged: 2 of 60 for mine" in err


def test_crashed_runs_are_not_compared():
    runs = sweep(0.08)
    crashed = runs.eval("model == 'mine' and seed > 4")
    comparison = compare(
        runs.assign(mig=runs["mig"].mask(crashed, 0), status=np.where(crashed, "crashed", "finished")), "mine"
    )
    assert (comparison.verdict, set(comparison.cells["candidate_seeds"])) == ("better", {5})
    assert any("failed or diverged: 30 of 60 for mine" in warning for warning in comparison.warnings)


def test_an_error_names_the_rows_that_were_left_out():
    runs = sweep()
    merged = runs.assign(model=runs["model"].where(runs.index == 0))
    with pytest.raises(InputError, match=r"179 rows of the table \(2, 3, .*no model.*merged cell"):
        compare(merged, "mine")


def test_a_row_shows_the_tuned_score_and_the_settings_plain_mean():
    runs = sweep(strengths=(1, 4), datasets=["cars3d"])
    comparison = compare(runs, "mine", metrics=["mig"])
    (cell,) = comparison.cells.itertuples()
    plain = runs.query(f"model == 'mine' and strength == {cell.candidate_strength}")["mig"].mean()
    assert cell.candidate_setting_mean == pytest.approx(plain) != cell.candidate_score
    heading, row = as_text(comparison).splitlines()[1:3]
    assert heading.split()[:3] == ["strength", "mean", "tuned"]
    assert row.split()[2:] == [f"{plain:.3f}", f"{cell.candidate_score:.3f}"]


def test_the_summary_names_datasets_that_disagree():
    runs = pd.concat([sweep(0.1, datasets=["cars3d", "shapes3d"]), sweep(-0.1, datasets=["dsprites"])])
    comparison = compare(runs, "mine")
    assert comparison.verdict == "inconclusive"
    assert (
        "The datasets disagree: on dsprites above in 0 of 2 and below in 2; on cars3d" in comparison.summary
    )
    runs = pd.concat([sweep(0.1, datasets=["cars3d", "shapes3d"]), sweep(-0.01, datasets=["dsprites"])])
    comparison = compare(runs, "mine")
    assert comparison.verdict == "better"
    assert "on dsprites above in 0 of 2 and below in 0, and behind without" in comparison.summary


def test_a_verdict_that_rests_on_runs_that_learned_nothing_says_so():
    runs = sweep(strengths=[2], seeds=30).query("model != 'beta_vae'")
    idle = runs.eval("model == 'beta_tcvae' and seed > 9")
    runs = runs.assign(mig=runs["mig"].mask(idle, 0), mean_image_reconstruction=np.where(idle, 100, 200))
    comparison = compare(runs, "mine", metrics=["mig"])
    assert (comparison.verdict, list(comparison.methods["learned_nothing"])) == ("better", [0, 20] * 2)
    assert "learned nothing: 40 of 60 for beta_tcvae." in comparison.summary
    assert "They are counted. Without them the verdict is inconclusive" in comparison.summary
    assert "the verdict is the same" in compare(runs, "mine", metrics=["sap"]).warnings[-1]


def test_unequal_widths_are_warned_of():
    runs = sweep()
    warnings = compare(runs.assign(latents=np.where(runs["model"] == "mine", 72, 10)), "mine").warnings
    assert any("10 or 72 latents" in warning for warning in warnings)
    assert compare(runs.assign(latents=72), "mine").warnings == []


def test_a_score_for_which_lower_is_better():
    runs = sweep(0.08)
    higher = compare(runs, "mine", metrics=["mig"])
    lower = compare(runs.assign(unfairness=1 - runs["mig"]), "mine", metrics=["unfairness"])
    assert (lower.verdict, set(lower.cells["baseline"])) == ("better", {"beta_tcvae"})
    for column, expected in {
        "difference": -higher.cells["difference"],
        "low": -higher.cells["high"],
        "candidate_score": 1 - higher.cells["candidate_score"],
        "candidate_strength": higher.cells["candidate_strength"],
        "probability_of_improvement": higher.cells["probability_of_improvement"],
    }.items():
        assert list(lower.cells[column]) == pytest.approx(list(expected))
    assert "unfairness (lower is better): better than the best baseline" in as_text(lower)


def ablation():
    """`mine` gains 0.08 from 20 latents, and has a failed run with 5."""
    parts = [
        sweep(gain, random_seed=latents, datasets=["cars3d"]).assign(latents=latents, status="done")
        for latents, gain in ((5, -0.08), (10, 0), (20, 0.08))
    ]
    parts[0].loc[0, "status"] = "failed"
    return pd.concat(parts)


@pytest.mark.parametrize(
    ("candidate", "baselines", "verdict", "against"),
    [
        ("mine:latents=20", None, "better", ["mine:latents=5", "mine:latents=10"]),
        ("mine:latents=10.0", ["mine:latents=5"], "better", ["mine:latents=5"]),
        ("mine:default", ["mine:latents=2e1"], "worse", ["mine:latents=2e1"]),
        ("mine:latents=20", ["beta_tcvae"], "better", ["beta_tcvae"]),
        (
            "mine:strength=2:latents=10",
            ["mine:strength=1:latents=20"],
            "worse",
            ["mine:strength=1:latents=20"],
        ),
        ("beta_vae:latents=20", None, "inconclusive", ["beta_vae:latents=5", "beta_vae:latents=10"]),
    ],
)
def test_one_variant_against_another(candidate, baselines, verdict, against):
    comparison = compare(ablation(), candidate, baselines=baselines)
    assert (comparison.verdict, list(comparison.differences["baseline"].unique())) == (verdict, against)


def test_a_variant_answers_for_its_own_failures_also_through_runs_csv(tmp_path):
    write_runs_csv(load_results(ablation()), tmp_path / "runs.csv")
    comparison = compare(load_results(tmp_path / "runs.csv"), "mine:latents=20")
    assert comparison.methods[["done", "failed"]].to_numpy().tolist() == [[30, 0], [29, 1], [30, 0]]
    assert not any("also differs" in warning for warning in comparison.warnings)

    beside = tmp_path / "runs_unfinished.csv"
    pd.read_csv(beside).drop(columns=["settings", "steps"]).to_csv(beside, index=False)
    comparison = compare(load_results(tmp_path / "runs.csv"), "mine:latents=20")
    assert comparison.methods["failed"].sum() == 0
    assert any("not known" in warning for warning in comparison.warnings)


@pytest.mark.parametrize(
    ("candidate", "baselines", "message"),
    [
        ("mine:latents=7", None, "Its runs have 5, 10 or 20"),
        ("mine:lr=1", None, "no config key that varies"),
        ("mine:wide", None, "one of its variants: default"),
        ("latents=20", None, "Name the model too"),
        ("mine:latents=20", ["mine"], "share runs"),
        ("mine:latents=20:latents=5", None, "has all of"),
    ],
)
def test_bad_variants(candidate, baselines, message):
    with pytest.raises(InputError, match=message):
        compare(ablation(), candidate, baselines=baselines)


def test_supervision_is_named_also_from_runs_csv(tmp_path):
    for model, sampler in (("mine", {"sampler": {"name": "pairs"}}), ("beta_vae", {})):
        save(tmp_path, *(record(model=model, seed=seed, **sampler) for seed in range(4)))
    write_runs_csv(load_results(tmp_path), tmp_path / "runs.csv")
    results = load_results(tmp_path / "runs.csv")
    assert set(results.runs["variant"]) == {""}
    for candidate in ("mine", "beta_vae"):
        comparison = compare(results, candidate)
        (warning,) = comparison.warnings
        assert warning.startswith("mine had supervision that beta_vae lacked: pairs")
        assert warning in comparison.summary


def test_the_command_writes_an_ablations_verdict_as_a_table(tmp_path, capsys):
    runs = ablation().query("latents > 5").query("model == 'mine'").assign(display_name="My_VAE")
    runs["network.channels"] = runs.pop("latents").map({10: "[8,8]", 20: "[16,16]"})
    runs.to_csv(tmp_path / "runs.csv", index=False)
    sides = ["--candidate", "mine:channels=[16,16]", "--baselines", "mine:channels=[8, 8]"]
    assert (
        main(["compare", str(tmp_path / "runs.csv"), *sides, "--table", str(tmp_path / "new" / "v.tex")]) == 0
    )
    assert "Verdict: better." in capsys.readouterr().out
    table = pd.read_csv(tmp_path / "new" / "v.csv")
    assert table[["metric", "outcome", "verdict"]].to_numpy().tolist() == [
        [key, "above", "better"] for key in ("mig", "sap")
    ]
    latex = (tmp_path / "new" / "v.tex").read_text()
    assert f"MIG & \\textbf{{{table['candidate_score'][0]:.3f}}} & " in latex
    assert "My\\_VAE (channels=" in latex


def test_supervision_does_not_hide_a_baselines_correlated_factors():
    runs = sweep().query("model != 'beta_tcvae'").replace("mine", "ada_gvae")
    runs["settings"] = np.where(runs["model"] == "beta_vae", "sampler.name=correlated", "")
    assert "also differs from beta_vae in sampler.name" in compare(runs, "ada_gvae").warnings[-1]


def test_a_table_replaces_an_earlier_verdict_and_nothing_else(tmp_path):
    sweep().to_csv(tmp_path / "runs.csv", index=False)
    before, comparison = (tmp_path / "runs.csv").read_bytes(), compare(sweep(), "mine")
    comparison.write_table(tmp_path / "verdict")
    comparison.write_table(tmp_path / "verdict")
    with pytest.raises(InputError, match="was not written by disweep"):
        comparison.write_table(tmp_path / "runs")
    assert (tmp_path / "runs.csv").read_bytes() == before


def test_a_run_that_any_column_calls_crashed_never_counts_as_done():
    runs = sweep()
    went_wrong = (runs["model"] == "mine") & (runs["seed"] == 0)
    words = np.where(went_wrong, "crashed", "finished")
    methods = compare(runs.assign(run_status=words), "mine").methods
    assert methods["failed"].sum() == went_wrong.sum()
    for columns in ({"status": "done", "state": words}, {"outcome": words}, {"diverged": went_wrong}):
        with pytest.raises(InputError, match="went wrong"):
            compare(runs.assign(**columns), "mine")
    with pytest.raises(InputError, match="Its status is '0'"):
        compare(runs.assign(status=0), "mine")


def test_scores_in_percent_get_a_warning_and_no_supervision_gets_none():
    runs = sweep().assign(supervision=lambda runs: np.where(runs["model"] == "mine", "", "none"))
    assert not compare(runs, "mine").warnings
    runs.loc[runs["model"] == "mine", "mig"] *= 100
    assert "outside 0 to 1" in compare(runs, "mine").warnings[-1]


def test_reconstructions_under_different_likelihoods_are_not_subtracted():
    runs = sweep().assign(reconstruction=100.0)
    assert compare(runs, "mine").differences["reconstruction_cost"].notna().all()
    mixed = compare(
        runs.assign(likelihood=np.where(runs["model"] == "mine", "gaussian", "bernoulli")), "mine"
    )
    assert mixed.differences["reconstruction_cost"].isna().all()
    assert any("different units" in warning for warning in mixed.warnings)


def test_two_models_never_have_one_display_name():
    runs = sweep().assign(display_name=lambda runs: np.where(runs["model"] == "mine", "β-VAE", ""))
    assert "β-VAE (mine)" in compare(runs, "mine").caption
