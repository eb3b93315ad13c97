"""What a verdict must not rest on: missing runs, other results, a search, other data or code, or noise."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from made_up_records import record, save
from made_up_study import made_up_runs

from disweep.analysis import stats
from disweep.analysis.compare import compare
from disweep.analysis.figures import figure
from disweep.analysis.figures.methods import best_settings
from disweep.analysis.figures.request import Request
from disweep.analysis.report.claims import TOO_FEW, UNDECIDED
from disweep.analysis.report.sections.findings import all_answers
from disweep.analysis.report.sections.methods import methods_table
from disweep.analysis.runs import load_results, load_runs, write_runs_csv
from disweep.analysis.summary import Summary
from disweep.cli import main
from disweep.common.errors import InputError


def two_methods(seeds=range(6), gain=0.2, **columns):
    runs = pd.DataFrame(product(["toy"], ["mine", "beta_vae"], [1], seeds))
    runs.columns = ["dataset", "model", "strength", "seed"]
    noise = np.random.default_rng(0).normal(0, 0.01, len(runs))
    return runs.assign(mig=0.3 + gain * (runs.model == "mine") + noise, **columns)


def table_of_methods(runs, **options):
    summary = Request(runs, options).summary
    return methods_table("methods", "Methods", summary, *best_settings(summary))


def plan(root, model, seed):
    runs = [{"folder": f"runs/{model}-seed{seed}", "setting": 0, "seed": seed}]
    (root / "launches" / model).mkdir(parents=True)
    content = {"format": 1, "settings": [record(model=model)], "runs": runs}
    (root / "launches" / model / "plan.json").write_text(json.dumps(content))


@pytest.mark.parametrize(("waiting", "provisional"), [("mine", True), ("beta_vae", True), ("other", False)])
def test_a_verdict_is_provisional_wherever_it_goes(tmp_path, capsys, waiting, provisional):
    root, table = tmp_path / "results", tmp_path / "runs.csv"
    save(root, *(record(model=model, seed=seed) for model in ("mine", "beta_vae") for seed in range(4)))
    plan(root, waiting, 4)
    results = load_results(root)
    write_runs_csv(results, table)
    for source in (root / "runs", table, results.runs, pd.read_csv(table), [results]):
        assert compare(source, "mine", baselines=["beta_vae"]).provisional == provisional
    assert "provisional" in table_of_methods(table).caption

    words = ["compare", str(table), "--candidate", "mine", "--baselines", "beta_vae"]
    assert main([*words, "--json", "--table", str(tmp_path / "v")]) == 0
    assert json.loads(capsys.readouterr().out)["provisional"] == provisional
    assert ("provisional" in (tmp_path / "v.tex").read_text()) == provisional
    assert main(words) == 0
    assert ("(provisional)" in capsys.readouterr().out) == provisional


def test_the_runs_of_one_launch_include_those_that_have_not_started(tmp_path):
    done = save(tmp_path, record(seed=1), record(seed=0)).parent
    plan(tmp_path, "mine", 4)
    results = load_runs(tmp_path, {done: True, tmp_path / "runs" / "mine-seed4": False})
    assert (list(results.runs.seed), list(results.unfinished.status)) == ([0], ["missing"])
    assert load_runs(tmp_path, {tmp_path / "dry": False}).runs.empty


def test_only_missing_runs_of_the_compared_variants_make_it_provisional():
    runs = pd.concat(two_methods(latents=latents, status="done") for latents in (5, 10, 20))
    runs = runs.query("model == 'mine'").reset_index(drop=True)
    runs.loc[0, "status"], runs.loc[6, "status"] = "missing", "failed"
    assert compare(runs, "mine:latents=20").provisional
    assert not compare(runs, "mine:latents=20", baselines=["mine:latents=10"]).provisional


def own_scores(root, direction, name, seed):
    random = np.random.default_rng(seed)
    for model, run in product(("mine", "beta_vae"), range(5)):
        content = record(model=model, seed=run, scores={"own": (model == "mine") + random.normal(0, 0.1)})
        content["config"]["model"] = {"name": model, "display_name": name * (model == "mine")}
        content["metrics"]["own"] = {"scores": {"own": {"label": name, "direction": direction}}}
        save(root, content)
    return root


@pytest.mark.parametrize("seed", range(2))
def test_loading_other_results_changes_no_verdict(tmp_path, seed):
    direction, opposite = np.random.default_rng(seed + 2).permutation(["higher", "lower"]).tolist()
    results = load_results(own_scores(tmp_path / "a", direction, "First", seed))
    before = compare(results, "mine")
    assert before.verdict == {"higher": "better", "lower": "worse"}[direction]
    expected = before.to_dict(), before.caption
    other = own_scores(tmp_path / "b", opposite, "Second", seed + 1)
    assert compare(other, "mine").verdict != before.verdict
    for again in (before, compare(results, "mine"), compare(results.runs.query("seed >= 0"), "mine")):
        assert (again.to_dict(), again.caption) == expected
    pd.testing.assert_frame_equal(stats.regrets(results.runs), stats.regrets(tmp_path / "a"))
    with pytest.raises(InputError, match="ranks nothing"):
        compare([results, other], "mine", metrics=["own"])


def test_a_table_that_lost_its_declarations_says_what_it_assumes(tmp_path):
    write_runs_csv(load_results(own_scores(tmp_path / "a", "lower", "Error", 0)), tmp_path / "runs.csv")
    assert compare(tmp_path / "runs.csv", "mine").verdict == "worse"
    assert "higher is better: 'own'" in compare(pd.read_csv(tmp_path / "runs.csv"), "mine").warnings[0]


def search(luck, seeds=(0,)):
    """Eight trials on `seeds`, of which one goes on. `luck` is added to what it scored in the search."""
    trials = [
        two_methods(seeds, 0, **{"optimizer.lr": 1 / (trial + 1)}).assign(strength=trial + 1)
        for trial in range(1, 8)
    ]
    winner = two_methods(range(8), 0, **{"optimizer.lr": 1.0})
    winner["mig"] += luck * winner.eval("model == 'mine' and seed in @seeds")
    return pd.concat([winner, *(trial.query("model == 'mine'") for trial in trials)], ignore_index=True)


@pytest.mark.parametrize("seeds", [(0,), (0, 1, 2, 3)])
def test_the_seeds_of_a_search_have_no_say(seeds):
    lucky, plain = compare(search(0.5, seeds), "mine"), compare(search(0, seeds), "mine")
    pd.testing.assert_frame_equal(lucky.differences, plain.differences)
    assert list(lucky.cells.candidate_seeds) == [8 - len(seeds)]
    assert "a search tried 8 settings of mine" in lucky.summary
    assert list(lucky.methods.settings) == [8, 1] and "tuning budgets are unequal" in str(lucky)
    (row,) = table_of_methods(search(0.5, seeds)).data.query("model == 'mine'").itertuples()
    assert row.mig_mean == pytest.approx(lucky.cells.candidate_score[0])


def test_a_search_whose_trials_have_their_own_seeds_is_pointed_out():
    runs = two_methods()
    trials = runs[runs.model == "mine"].head(4).assign(seed=range(100, 104), strength=range(10, 14))
    assert "4 settings of mine each ran on a seed" in compare(pd.concat([runs, trials]), "mine").summary
    assert "a seed of" not in compare(runs, "mine").summary


def test_methods_that_were_not_scored_or_trained_alike_are_named_wherever_they_meet():
    alike = two_methods(sap=0.1, steps=100)
    runs = alike.assign(settings=np.where(alike.model == "mine", "metrics.mig.bins=5", ""))
    said = "metrics.mig.bins is 5 for mine, and the default for beta_vae"
    assert said in table_of_methods(runs).caption and said in compare(runs, "mine").summary
    # The setting bears neither on another score, nor on a method that lacks this one.
    assert "not comparable" not in compare(runs, "mine", metrics=["sap"]).summary
    assert (
        "not comparable"
        not in table_of_methods(runs.assign(mig=runs.mig.where(runs.model == "mine"))).caption
    )

    runs = alike.assign(steps=np.where(alike.model == "mine", 200, 100))
    assert "100 for beta_vae, and 200 for mine" in table_of_methods(runs).caption
    assert "also differs from beta_vae in steps" in str(compare(runs, "mine"))
    assert "steps" not in table_of_methods(runs.replace("beta_vae", "factor_vae")).caption


def test_a_sweep_that_is_half_done_is_no_search():
    runs = pd.concat([two_methods(range(4)).assign(strength=strength) for strength in (1, 2, 4)])
    runs["status"] = np.where((runs.seed == 3) & (runs.strength > 1), "missing", "done")
    comparison = compare(runs, "mine")
    assert (comparison.verdict, comparison.provisional) == ("better", True)


def test_the_table_of_methods_tunes_over_the_keys_that_compare_does():
    runs = pd.concat(two_methods(gain=latents / 100, latents=latents) for latents in (5, 20))
    chosen = table_of_methods(runs).data.set_index("model").variant
    assert (len(chosen), chosen["mine"]) == (2, compare(runs, "mine").cells.candidate_variant[0])
    ablation = table_of_methods(runs, candidate="mine:latents=20").data.query("model == 'mine'")
    assert list(ablation.variant) == ["latents=5", "latents=20"]


def test_two_datasets_of_a_users_own_keep_their_names(tmp_path):
    for (file, content), model, seed in product(
        {"cats": "a", "dogs": "b"}.items(), ("mine", "beta_vae"), range(2)
    ):
        run = record("npz", model, seed=seed, dataset__content=content * 64)
        run["config"]["dataset"] = {"name": "npz", "path": f"/data/{file}.npz"}
        save(tmp_path, run)
    write_runs_csv(load_results(tmp_path), tmp_path / "runs.csv")
    for source in (tmp_path, tmp_path / "runs.csv"):
        comparison = compare(source, "mine")
        assert list(comparison.cells.dataset) == ["cats", "dogs"]
        assert set(comparison.methods.settings) == {1}


def test_other_data_is_never_a_setting_to_tune():
    runs = pd.concat(
        two_methods(gain=gain, **{"dataset.size": size}) for size, gain in ((16, 0.2), (32, -0.2))
    )
    assert compare(runs, "mine").cells.set_index("dataset").outcome.to_dict() == {
        "toy (size=16)": "above",
        "toy (size=32)": "below",
    }
    assert len(table_of_methods(runs).data) == 4


def test_two_versions_of_a_users_code_are_never_pooled(tmp_path):
    for seed, digest in enumerate(["12345678"] * 2 + ["1e345678"] * 2):
        provenance = {"user_code": {"mine.py": digest, "unchanged.py": "0"}}
        save(tmp_path, record(model="mine", seed=seed) | {"provenance": provenance}, record(seed=seed))
    write_runs_csv(load_results(tmp_path), tmp_path / "runs.csv")
    for source in (tmp_path, tmp_path / "runs.csv", [tmp_path / "runs.csv", tmp_path]):
        results = load_results(source)
        assert results.runs.variant.value_counts().to_dict() == {
            "": 4,
            "code=v12345678": 2,
            "code=v1e345678": 2,
        }
        assert "2 versions of your code in mine.py" in results.notes[0]
    assert "2 versions of your code" in compare(results, "mine").summary
    one = compare(results, "mine:code=v1e345678", baselines=["beta_vae"])
    assert (list(one.cells.candidate_seeds), one.provisional) == ([2], False)
    plan(tmp_path, "mine", 4)
    for baseline in ("beta_vae", "mine:code=v12345678"):
        assert compare(tmp_path, "mine:code=v1e345678", baselines=[baseline]).provisional


def test_runs_that_recorded_no_version_are_pooled_with_a_word(tmp_path):
    save(
        tmp_path,
        record(model="mine"),
        record(model="mine", seed=1) | {"provenance": {"user_code": {"m.py": "1"}}},
    )
    results = load_results(tmp_path)
    assert set(results.runs.variant) == {""}
    assert "1 run of mine on cars3d did not record a version" in results.notes[0]


def test_merging_names_every_run_that_stands_twice_with_different_numbers(tmp_path):
    save(tmp_path / "a", *(record(seed=seed) for seed in range(14)))
    save(tmp_path / "b", *(record(seed=seed, scores={"mig": 0.9}) for seed in range(12)), record(seed=12))
    save(tmp_path / "b", record(seed=13) | {"status": "diverged"})
    results = load_results([tmp_path / "a", tmp_path / "b"])
    notes = " ".join(results.notes)
    assert [record(seed=seed)["id"] in notes for seed in range(14)] == [True] * 12 + [False, True]
    assert (len(results.runs), str(tmp_path / "b") in notes) == (14, True)


def test_results_and_comparisons_show_as_tables_whose_text_stays_text():
    runs = two_methods().replace("beta_vae", "<script>")
    for shown in (load_results(runs), compare(runs, "mine")):
        assert "<table" in shown._repr_html_() and "<script>" not in shown._repr_html_()
    assert figure(runs, "methods")._repr_png_().startswith(b"\x89PNG")


def test_three_runs_in_the_same_order_settle_nothing():
    runs = two_methods(range(3)).query("model == 'mine'").assign(sap=lambda runs: runs.mig / 2)
    cell = stats.metric_correlations(runs).iloc[1]
    assert [cell.spearman, cell.spearman_low] == pytest.approx([1, -1])


def noise_like(runs, random):
    scores = ["mig", "sap", "elbo", "gbt_efficiency", "total_correlation", "sampled_total_correlation"]
    return runs.iloc[:, :4].assign(**{key: random.random(len(runs)) for key in scores})


SIZES = [(1, 1, 1, 3), (1, 1, 1, 5), (1, 1, 2, 3), (1, 2, 2, 4), (2, 1, 2, 3), (2, 3, 3, 3), (1, 6, 6, 10)]


def design(datasets, models, strengths, seeds):
    return made_up_runs(list("ab"[:datasets]), list("uvwxyz"[:models]), strengths, seeds)


@pytest.mark.slow
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_noise_is_taken_for_more_in_under_7_percent_of_trials(size):
    random, runs = np.random.default_rng(0), design(*size)
    assert np.mean([not Summary(noise_like(runs, random)).looks_like_noise for _ in range(100)]) < 0.07


@pytest.mark.parametrize("size", [SIZES[0], SIZES[-1]], ids=str)
def test_no_claim_is_clear_on_scores_that_look_like_noise(size):
    summary = Summary(noise_like(design(*size), np.random.default_rng(0)))
    answers = all_answers(summary)
    assert {answer.verdict for answer in answers} <= {UNDECIDED, TOO_FEW}
    assert "cannot be told from noise" in answers[1].sentence
    assert not Summary(design(*SIZES[3])).looks_like_noise


def test_the_table_of_methods_counts_scores_and_not_runs():
    whole = two_methods()
    gaps = whole[whole.model == "mine"].assign(
        strength=9, mig=lambda runs: np.where(runs.seed < 2, 0.9, np.nan)
    )
    assert 9 not in {*table_of_methods(pd.concat([whole, gaps])).data.strength}
    table = table_of_methods(pd.concat([whole[whole.model != "mine"], gaps]))
    assert "0.900±0.000 (2)" in {*table.shown["MIG"]} and "in parentheses" in table.caption
    assert "parentheses" not in table_of_methods(whole).caption


def test_a_users_score_is_better_when_higher_whatever_its_name():
    runs = two_methods().assign(reconstruction_psnr=lambda runs: runs.seed + 20 + 10 * (runs.model == "mine"))
    table = table_of_methods(runs, metrics=["reconstruction_psnr"])
    assert [table.data.model.iloc[row] for row, _ in table.best] == ["mine"]


def test_the_table_of_methods_says_when_they_had_other_data():
    runs = two_methods().assign(**{"dataset.size": lambda runs: np.where(runs.model == "mine", 32, 64)})
    assert "differ in dataset.size" in table_of_methods(runs).caption


@pytest.mark.parametrize("is_mixed", [False, True])
def test_a_curve_says_when_its_points_differ_in_more_than_its_axis(is_mixed):
    def caption(runs, figure, **options):
        request = Request(runs, options)
        return request.drawings(request.figure(figure))[0].caption

    runs = pd.concat(two_methods(batch_size=size, steps=size if is_mixed else 100) for size in (32, 64))
    assert ("may be the cause: steps" in caption(runs, "by", by="batch_size")) == is_mixed
    runs = two_methods(reasoning_accuracy_10=0.3, reasoning_accuracy_20=0.4)
    runs.loc[is_mixed & (runs.seed == 0), "reasoning_accuracy_20"] = np.nan
    assert ("not of the same runs" in caption(runs, "reasoning")) == is_mixed
