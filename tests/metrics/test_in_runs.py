"""What a launch makes of a metric: what it refuses before training, and where the scores end up."""

import csv

import pytest
import tiny

from disweep import load_results
from disweep.metrics import Score, metric
from disweep.sweep.planning import plan

REASONING = ["metrics=reasoning", "metrics.reasoning.steps=[2]", "metrics.reasoning.test_puzzles=50"]
CLASHING = {"kl": 123.0, "step": 456.0, "seed": 789.0}


def undeclared(codes, factors):
    return CLASHING


@metric({"kl": Score("Mine")})
def declared(codes, factors):
    return {"kl": 123.0}


def mine(function):
    return ["metrics=none", f"+metrics.mine._target_={__name__}.{function.__name__}"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [(REASONING, "values=[3,0,0,4,4]"), (mine(declared), "a score called 'kl'")],
)
def test_a_launch_is_refused_before_training(tmp_path, capsys, overrides, message):
    assert tiny.run(tmp_path, *overrides) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.rglob("log.csv"))


def test_the_cure_gives_a_run_its_reasoning_scores(tmp_path):
    assert tiny.run(tmp_path, *REASONING, "metrics.reasoning.values=[3,0,0,4,4]") == 0
    (run,) = load_results(tmp_path).runs.to_dict("records")
    assert 0 < run["reasoning_accuracy_2"] < run["reasoning_last_row"] < 1
    assert "values" in run["settings"]


def test_undeclared_keys_replace_nothing_in_a_runs_tables(tmp_path):
    assert tiny.run(tmp_path, *mine(undeclared), "score_every=3") == 0
    (result,), (run,) = tiny.results(tmp_path), load_results(tmp_path).runs.to_dict("records")
    assert (run["kl"], run["seed"]) == (result["training"]["kl"], 0)
    assert {key: run[f"score_{key}"] for key in CLASHING} == CLASHING
    curve = list(csv.DictReader(next(tmp_path.rglob("scores.csv")).read_text().splitlines()))
    assert [(row["step"], float(row["score_step"])) for row in curve] == [("3", 456), ("6", 456)]
    assert float(curve[-1]["kl"]) == pytest.approx(run["kl"], rel=1e-4)


@pytest.mark.parametrize(("study", "runs"), [("reasoning", 360), ("reasoning_small", 30)])
def test_the_studies_of_reasoning_have_their_runs(study, runs):
    jobs = plan.jobs_of([f"study={study}"])
    assert len(jobs) == runs
    assert all("reasoning" in job.setting.config.metrics for job in jobs)
