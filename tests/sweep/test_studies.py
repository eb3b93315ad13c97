"""The study files: their counts, and the settings that their papers had."""

from collections import Counter

import pytest

from disweep.cli import main
from disweep.common.errors import InputError
from disweep.sweep.planning import plan

COUNTS = {
    "udr": 5_400,
    "weak": 6_000,
    "few_labels": 28_800,
    "few_labels_unsupervised": 23_040,
    "fairness": 12_600,
    "traeuble": 3_600,
    "roth": 3_920,
}


def configs(line):
    return [job.config for job in plan.jobs_of(line.split())]


@pytest.mark.parametrize(
    ("line", "runs"),
    [
        *(pytest.param(f"study={name}", runs, marks=pytest.mark.slow) for name, runs in COUNTS.items()),
        # A part of each, with the share of the whole that it is.
        ("study=udr model=beta_vae strength=1", 5_400 // 36),
        ("study=fairness model=beta_vae strength=1", 12_600 // 36),
        ("study=weak model=ada_gvae", 1_500),
        ("study=few_labels dataset=cars3d strength=1 sampler.draw=0", 28_800 // (4 * 6 * 5)),
        ("study=few_labels_unsupervised model=beta_vae strength=1", 23_040 // (4 * 6)),
        ("study=traeuble model=beta_vae strength=1", 3_600 // 36),
        ("study=traeuble dataset=dsprites model=beta_vae sampler.band=0.4", 30),
        ("study=roth model=beta_vae", 3_920 // 4),
        ("study=roth model=beta_vae sampler=uniform", 70),
    ],
)
def test_a_dry_run_confirms_the_count(tmp_path, capsys, line, runs):
    cheaper = ["metrics=none"] if " " in line else []
    assert main(["run", *line.split(), *cheaper, "dry_run=true", f"out={tmp_path}"]) == 0
    printed = capsys.readouterr()
    assert printed.out.startswith(f"{runs} runs,")
    # Labels that serve neither a model nor the metric `validation` get a warning.
    assert all("takes no supervision" in said and cheaper for said in printed.err.splitlines())


@pytest.mark.parametrize(
    ("line", "trees"),
    [
        ("dataset=dsprites metrics=[dci,gbt]", {"dci": (None, 36), "gbt": ("xgboost", 36)}),
        (
            "metrics=[dci,gbt,unfairness]",
            {"dci": (None, None), "gbt": ("builtin", None), "unfairness": (None, None)},
        ),
        ("metrics=[dci,gbt] metrics.gbt.library=xgboost", {"dci": (None, None), "gbt": ("xgboost", 36)}),
        ("metrics=dci metrics.dci.step_limit=9", {"dci": (None, 9)}),
        ("metrics=mig", {"mig": (None, None)}),
        ("metrics=none", {}),
    ],
)
def test_the_paper_takes_the_originals_trees_on_cars3d(line, trees):
    (config,) = configs(f"study=paper dataset=cars3d model=beta_vae strength=1 seed=0 {line}")
    assert {
        name: (spec.get("library"), spec.get("step_limit")) for name, spec in config.metrics.items()
    } == trees


def test_udr_and_fairness_are_runs_of_the_paper_with_one_more_metric():
    one = ["dataset=cars3d", "model=beta_vae", "strength=1", "seed=0"]
    (paper,) = plan.jobs_of(["study=paper", *one])
    for study, metric in (("udr", "validation"), ("fairness", "unfairness")):
        (job,) = plan.jobs_of([f"study={study}", *one])
        assert job.folder == paper.folder
        assert job.setting.recipes == paper.setting.recipes | {metric: job.setting.recipes[metric]}


def test_runs_with_few_labels_are_validated_on_their_own_labels():
    found = configs("study=few_labels_unsupervised dataset=cars3d model=beta_vae strength=1 seed=0")
    assert len(found) == 40
    for config in found:
        assert config.sampler.arguments.items() <= config.metrics["validation"].items()


def test_a_number_of_seeds_on_the_command_line_holds_for_every_alternative():
    found = configs("study=traeuble dataset=shapes3d model=beta_vae strength=1 study.seeds=2 metrics=none")
    assert Counter(config.sampler.name for config in found) == {"uniform": 2, "correlated": 18}


@pytest.fixture
def planned(tmp_path):
    """Gives the configs of a launch with a user's files, which are given by their paths."""

    def planned(line, **files):
        for name, text in files.items():
            (path := tmp_path / f"{name.replace('__', '/')}.yaml").parent.mkdir(exist_ok=True)
            path.write_text(text)
        return [job.config for job in plan.jobs_of(line.split(), tmp_path)]

    return planned


def study_with(*entries):
    return f"# @package _global_\nstudy: {{name: mine, adjust: [{', '.join(entries)}]}}\nstrength: 1\n"


@pytest.mark.parametrize(
    "first", ["{either: [[sampler=uniform], [sampler=correlated]]}", "{set: ['sampler=uniform,correlated']}"]
)
def test_an_adjustment_goes_by_the_sampler_that_an_earlier_one_chose(planned, first):
    later = (
        "{sampler: correlated, set: [sampler.sigma=0.4, latents=20]}",
        "{sampler: uniform, set: [batch_size=8]}",
    )
    found = planned("study=mine", study__mine=study_with(first, *later))
    assert {(c.sampler.name, c.sampler.arguments.get("sigma"), c.latents, c.batch_size) for c in found} == {
        ("uniform", None, 10, 8),
        ("correlated", 0.4, 20, 64),
    }


def test_an_adjustment_may_be_for_a_users_own_metric(planned, tmp_path):
    (tmp_path / "adjusted_metric.py").write_text("def mine(codes, factors, power): return power\n")
    files = {
        "study__mine": study_with("{metric: mine, set: [metrics.mine.power=2]}"),
        "metrics__mine": "mine: {_target_: adjusted_metric.mine, power: 1}",
    }
    assert [config.metrics["mine"]["power"] for config in planned("study=mine metrics=mine", **files)] == [2]
    assert len(planned("study=mine metrics=mig")) == 1


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("study=mine model=dip_vae_i", "set strength=20 in its place"),
        ("model=fixed strength=1,2", "the strength only labels its runs"),
        ("study=paper model_number=0,20 study.seeds=10", "leave out model_number 20"),
        ("model=dip_vae_i model.lambda_od=20", ""),
        ("model=fixed strength=1", ""),
    ],
)
def test_a_strength_or_a_number_that_has_no_effect_is_named(planned, caplog, line, said):
    fixed = "name: fixed\n_target_: disweep.models.objectives.BetaVAE\nbeta: 4\n"
    planned(line, study__mine=study_with("{set: [model.lambda_od=20]}"), model__fixed=fixed)
    assert said in caplog.text and bool(said) == bool(caplog.text)


def test_a_studys_strengths_count_though_it_has_no_name():
    assert [config.strength for config in configs("+study.strengths.beta_vae=[1,4,16]")] == [1, 4, 16]
    with pytest.raises(InputError, match="one model at a time"):
        configs("study=paper study.strengths={beta_vae:[1,4]}")
