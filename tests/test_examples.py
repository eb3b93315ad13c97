"""The examples: a method of a user, the tutorial, the search, the notebook and the real studies' tables."""

import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import tiny
from doc_examples import run_examples

import disweep
from disweep.analysis.stats import metric_correlations
from disweep.cli import main

ROOT = Path(__file__).parents[1]
FULL_LENGTH = ROOT / "examples/full_length"
METHOD = f"--config-dir={ROOT / 'examples/my_method'}"


def test_the_guide_quotes_the_example_as_it_is():
    guide = (ROOT / "docs/your-method.md").read_text()
    for name in ("free_bits.py", "model/free_bits.yaml"):
        assert (ROOT / "examples/my_method" / name).read_text().split('"""\n\n', 1)[-1] in guide


def test_a_users_objective_joins_the_baselines_the_report_and_the_comparison(tmp_path, capsys):
    out = tmp_path / "out"
    sweep = ("-m", "model=free_bits,beta_vae", "strength=1,4", "seed=range(0,4)", "cluster.workers=1")
    assert tiny.run(out, METHOD, *sweep) == 0
    assert main(["report", str(out), "--out", str(tmp_path / "report"), "--figure", "13"]) == 0
    (drawn,) = (tmp_path / "report").rglob("*13*.csv")
    assert set(pd.read_csv(drawn)["model"]) == {"free_bits", "beta_vae"}
    capsys.readouterr()
    assert main(["compare", str(out), "--candidate", "free_bits", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["verdict"] == "inconclusive"


def test_a_users_dataset_network_and_metric_plug_in(tmp_path):
    parts = ["model=free_bits", "dataset=blobs", "network=dense", "metrics=[mig,best_correlation]"]
    training = ["strength=1", "steps=400", "optimizer.lr=0.003", "eval_batches=5"]
    assert main(["run", METHOD, *parts, *training, f"out={tmp_path}"]) == 0
    (result,) = tiny.results(tmp_path)
    assert result["training"]["reconstruction"] < 0.8 * result["training"]["mean_image_reconstruction"]
    assert 0.3 < result["scores"]["mean"]["best_correlation"] <= 1


def test_the_pilots_table_redraws_a_figure_of_its_108_runs(tmp_path):
    table = ROOT / "examples/pilot/runs.csv"
    assert main(["report", str(table), "--figure", "12", "--out", str(tmp_path)]) == 0
    drawn = pd.read_csv(tmp_path / "figures/figure12.csv")
    assert drawn.groupby("dataset")["runs"].min().to_dict() == {"cars3d": 54, "dsprites_grid": 54}


def test_the_page_of_the_supervision_study_gives_the_gains_that_its_table_does():
    results = disweep.load_results(ROOT / "examples/supervision/runs.csv")
    page = (ROOT / "docs/supervision-study.md").read_text(encoding="utf-8")
    assert results.runs.groupby(["model", "strength"])["udr"].count().tolist() == [5] * 6
    for candidate in ("ada_gvae", "s2_beta_vae"):
        comparison = disweep.compare(results, candidate, baselines=["beta_vae"])
        won = comparison.cells.query("outcome == 'above'")
        assert (list(won["metric"]), comparison.verdict) == (["mig", "dci_disentanglement"], "inconclusive")
        for cell in won.itertuples():
            assert f"{cell.difference:+.2f} [{cell.low:.2f}, {cell.high:.2f}]" in page


def test_the_page_on_reasoning_gives_the_correlations_that_its_table_does():
    scores = ["beta_vae", "reconstruction", "dci_informativeness", "mig", "reasoning_accuracy_2000"]
    cells = metric_correlations(ROOT / "examples/reasoning/runs.csv", scores)
    cells = cells[(cells["metric_b"] == scores[-1]) & (cells["metric_a"] != scores[-1])]
    page = (ROOT / "docs/reasoning.md").read_text(encoding="utf-8")
    assert list(cells["runs"]) == [30] * 4
    for cell in cells.itertuples():
        assert f"{cell.spearman:.2f} [{cell.spearman_low:.2f}, {cell.spearman_high:.2f}]" in page


def test_the_page_on_the_full_length_run_loads_it_and_has_its_scores(tmp_path):
    shutil.copytree(FULL_LENGTH, tmp_path / "examples/full_length")
    page = ROOT / "docs/full-length.md"
    loaded, shown = run_examples(page, tmp_path)
    assert loaded.strip() == "300000 (8, 3, 64, 64)"
    assert (tmp_path / shown.strip()).with_name("traversals.gif").exists()
    (run,) = disweep.load_results(FULL_LENGTH).runs.to_dict("records")
    cells = (f"{run[key]:.3f}" for key in ("dci_disentanglement", "factor_vae", "mig", "irs", "sap"))
    assert f"| this run | {' | '.join(cells)} |" in page.read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_full_length_runs_weights_still_give_its_stored_scores(shared):
    (folder,) = FULL_LENGTH.glob("*/*/*")
    run, keys = disweep.load_run(folder), ["factor_vae", "mig", "irs", "sap"]
    card = disweep.score_encoder(run, run.open_data(shared / "data"), metrics=keys)
    assert card.scores == pytest.approx({key: run.scores["mean"][key] for key in keys}, abs=1e-3)


@pytest.mark.slow
def test_the_tutorial_goes_from_a_method_to_its_verdict_table_and_figure(tmp_path):
    sweep, verdict, _, loaded = run_examples(ROOT / "docs/tutorial.md", tmp_path)
    assert re.search(r"total\s+16\s", sweep)
    assert pd.read_csv(tmp_path / "verdict.csv")["verdict"][0] in verdict
    assert "Warm-up VAE" in (tmp_path / "report/methods.tex").read_text()
    assert set(pd.read_csv(tmp_path / "paper/figures/methods.csv")["model"]) == {"warm_up_vae", "beta_vae"}
    assert (tmp_path / "paper/figures/methods.pdf").read_bytes().startswith(b"%PDF")
    assert set(pd.read_csv(tmp_path / "report/figures/training_sprites.csv")["step"]) == {50, 100, 150, 200}
    assert loaded.strip() == "(5, 10) (5, 1, 16, 16)"


@pytest.mark.slow
def test_the_search_ends_in_a_verdict_on_seeds_that_it_never_saw(tmp_path, monkeypatch, capsys):
    compare, comparisons = disweep.compare, []

    def spy(results, candidate):
        comparisons.append((disweep.load_results(results), compare(results, candidate)))
        return comparisons[0][1]

    monkeypatch.setattr(disweep, "compare", spy, raising=False)
    monkeypatch.setattr(sys, "argv", ["", "--trials=3", "steps=40", "cluster.workers=1", f"out={tmp_path}"])
    runpy.run_path(str(ROOT / "examples/tuning/search.py"), run_name="__main__")
    ((judged, comparison),) = comparisons
    assert sorted(judged.runs["seed"]) == [1, 1, 2, 2, 3, 3, 4, 4]
    assert comparison.verdict in capsys.readouterr().out
    # The whole folder, with the trials in it, gives the same numbers.
    assert len(disweep.load_results(tmp_path).runs) == 2 * (3 + 4)
    assert list(compare(tmp_path, "free_bits").cells["difference"]) == list(comparison.cells["difference"])


@pytest.mark.slow
def test_the_notebook_goes_from_a_contrastive_method_to_a_figure(tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "examples/daily_loop.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    nbformat.write(notebook, tmp_path / "executed.ipynb")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("pair_contrast.py" in each.get("text", "") and "retrain" in each.text for each in outputs)
    tables = [each.data["text/html"] for each in outputs if "text/html" in each.get("data", {})]
    assert len(tables) == 4 and re.search("better|worse|inconclusive", tables[-1])
    assert "image/png" in outputs[-1].data
    assert (tmp_path / "methods.pdf").read_bytes().startswith(b"%PDF")
    runs = disweep.load_results(tmp_path / "results").runs
    assert runs["reconstruction"].isna().all() and not runs["learned_nothing"].any()
