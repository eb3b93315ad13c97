import json
import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch

from disweep.cli import main
from disweep.config import Cluster
from disweep.sweep import launch
from disweep.sweep.slurm import site

STRENGTHS = {
    "beta_vae": [1, 2, 4, 6, 8, 16],
    "factor_vae": [10, 20, 30, 40, 50, 100],
    "dip_vae_i": [1, 2, 5, 10, 20, 50],
    "dip_vae_ii": [1, 2, 5, 10, 20, 50],
    "beta_tcvae": [1, 2, 4, 6, 8, 10],
    "annealed_vae": [5, 10, 25, 50, 75, 100],
}
DATASETS = [
    "dsprites",
    "color_dsprites",
    "noisy_dsprites",
    "scream_dsprites",
    "smallnorb",
    "cars3d",
    "shapes3d",
]


@pytest.fixture
def planned(monkeypatch):
    def plan(*overrides):
        jobs = []
        monkeypatch.setattr(launch, "launch", lambda found: jobs.extend(found) or 0)
        assert main(["run", *overrides]) == 0
        return jobs

    return plan


def coordinates(job):
    config = job.config.stored()
    return config["dataset"]["name"], config["model"]["name"], config["strength"], config["seed"]


def test_the_paper_study_is_the_protocols_grid_in_the_order_of_its_model_numbers(planned):
    jobs = planned("study=paper")
    grid = [(d, m, s, seed) for d in DATASETS for m in STRENGTHS for s in STRENGTHS[m] for seed in range(50)]
    assert [coordinates(job) for job in jobs] == grid
    assert [job.config.stored()["model_number"] for job in jobs] == list(range(12_600))
    assert len({job.folder for job in jobs}) == 12_600
    steps = {job.config.stored()["model"]["name"]: job.config.stored()["steps"] for job in jobs}
    assert steps == dict.fromkeys(STRENGTHS, 300_000) | {"factor_vae": 150_000}


@pytest.mark.parametrize(
    ("overrides", "runs"),
    [
        (["dataset=cars3d", "model=beta_vae,dip_vae_i", "seed=range(0,3)"], 36),
        (["dataset=cars3d", "study.seeds=2"], 72),
        (["dataset=cars3d", "model=beta_vae", "strength=4"], 50),
    ],
)
def test_the_command_line_cuts_a_study_down(planned, overrides, runs):
    assert len(planned("study=paper", *overrides)) == runs


def test_a_run_is_found_by_its_model_number_and_is_the_run_that_its_settings_name(planned):
    first, second = planned("study=paper", "model_number=9353,0")
    assert (coordinates(first), coordinates(second)) == (
        ("dsprites", "beta_vae", 1, 0),
        ("cars3d", "factor_vae", 20, 3),
    )
    assert planned("dataset=cars3d", "model=factor_vae", "strength=20", "seed=3")[0].folder == second.folder


@pytest.mark.parametrize(
    ("overrides", "folder"),
    [
        (["dataset=cars3d", "steps=200", "eval_batches=10"], "strength4-seed0-68f6e9239397d52a"),
        (["dataset=dsprites", "model=factor_vae"], "strength30-seed0-11accd2a55771232"),
        (["dataset=shapes3d", "model=dip_vae_ii", "seed=49"], "strength5-seed49-8f4170a40c011bc8"),
        (["dataset=scream_dsprites", "model=annealed_vae"], "strength25-seed0-bf57d5c2ebb80502"),
    ],
)
def test_known_identities_never_change(planned, overrides, folder):
    assert planned(*overrides)[0].folder.name == folder


def test_only_scientific_settings_change_the_identity(planned):
    def folder(*overrides):
        return planned(*overrides)[0].folder.name

    same = ["strength=4.0", "steps=3e5", "out=x", "data_dir=y", "device=cpu", "cluster=slurm", "metrics=none"]
    assert folder(*same, "threads=3", "scoring.disjoint=true") == folder()
    different = ["steps=9", "batch_size=9", "latents=9", "optimizer.lr=0.1", "network.kernels=[4,4,4,4]"]
    different += ["precision=bfloat16", "holdout=0.1", "dataset.size=32", "+note=mine"]
    assert len({folder(), *map(folder, different)}) == len(different) + 1


def test_a_users_data_enters_the_identity_by_content(planned, tmp_path):
    np.savez(tmp_path / "a.npz", images=np.zeros((4, 16, 16), np.uint8))
    shutil.copy(tmp_path / "a.npz", tmp_path / "copy.npz")
    np.savez(tmp_path / "b.npz", images=np.ones((4, 16, 16), np.uint8))
    a, copy, b = (
        planned("dataset=npz", f"dataset.path={tmp_path}/{name}.npz")[0].folder for name in ("a", "copy", "b")
    )
    assert a == copy != b


def test_metrics_separated_by_commas_are_one_run_with_all_of_them(planned):
    (job,) = planned("metrics=mig,dci")
    assert job.config.stored()["metrics"].keys() == {"mig", "dci"}


def test_explicit_steps_are_updates_for_every_model(planned):
    assert {job.config.steps for job in planned("model=beta_vae,factor_vae", "steps=300000")} == {300_000}


def test_a_key_that_only_the_swept_models_have_can_be_set(planned):
    jobs = planned("-m", "model=dip_vae_i,dip_vae_ii", "model.lambda_d=7", "strength=1,2")
    assert Counter(
        (job.config.stored()["model"]["lambda_od"], job.config.stored()["model"]["lambda_d"]) for job in jobs
    ) == {
        (1, 7): 2,
        (2, 7): 2,
    }


def test_the_strength_can_be_given_under_the_models_own_name(planned):
    (job,) = planned("model=dip_vae_i", "model.lambda_od=3")
    assert (job.config.stored()["strength"], job.config.stored()["model"]["lambda_d"]) == (3, 30)


def test_the_dip_vae_study_has_that_papers_settings(planned):
    configs = {coordinates(job)[:3]: job.config.stored() for job in planned("study=dip_vae")}
    assert len(configs) == 3 * (13 + 9 + 9)
    expected = {
        ("dsprites", "dip_vae_i"): (400, 10, 100, 0),
        ("dsprites", "dip_vae_ii"): (400, 10, 10, 200),
        ("celeba", "dip_vae_i"): (100, 32, 500, 0),
        ("celeba", "dip_vae_ii"): (100, 32, 5, 0),
    }
    for pair, settings in expected.items():
        config = configs[(*pair, 10)]
        model = config["model"]
        assert (config["batch_size"], config["latents"], model["lambda_d"], model["third_moment"]) == settings
        assert {"z_diff", "sap_kumar"} <= config["metrics"].keys()


def test_a_dry_run_needs_no_data_and_no_slurm_and_writes_nothing(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    overrides = [
        "study=paper",
        "dataset=shapes3d",
        "cluster=slurm",
        "cluster.runs_per_task=1",
        "dry_run=true",
    ]
    assert main(["run", *overrides, f"out={tmp_path}/out"]) == 0
    printed = capsys.readouterr().out
    assert all(fact in printed for fact in ("1800 runs", "1,800 tasks", "2 arrays", "5.5 GB"))
    assert list(tmp_path.iterdir()) == []


def test_a_dry_run_estimates_hours_from_finished_runs(tmp_path, capsys):
    tiny.run(tmp_path)
    hours = tiny.results(tmp_path)[0]["training"]["seconds"] * 1e6 / 3600
    assert tiny.run(tmp_path, "steps=6000000", "dry_run=true") == 0
    assert f"about {hours:,.2f} hours" in capsys.readouterr().out


def test_a_dry_run_counts_no_training_for_a_run_that_only_needs_scores(tmp_path, capsys):
    tiny.run(tmp_path, "metrics=none")
    (path,) = tmp_path.rglob("metrics.json")
    result = json.loads(path.read_text())
    result["training"]["seconds"] = 3600
    path.write_text(json.dumps(result))
    assert tiny.run(tmp_path, "metrics=mig", "seed=0,1", "dry_run=true") == 0
    assert "about 1.00 hours" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("limits", "own_limit", "tasks", "arrays"),
    [
        (site.Limits(free_jobs=20_000), None, 12_600, 13),
        (site.Limits(), None, 6_300, 7),
        (site.Limits(array_size=100, own_jobs=80), 500, 420, 5),
    ],
)
def test_runs_are_packed_within_the_sites_limits(limits, own_limit, tasks, arrays):
    setting = SimpleNamespace(data_key="one dataset")
    models = [[SimpleNamespace(seed=seed, setting=setting)] for seed in range(12_600)]
    cluster = Cluster(name="slurm", runs_at_once=1, runs_per_task=1, max_submitted_tasks=own_limit)
    packs, groups = site.divide(models, cluster, limits)
    assert (len(packs), len(groups)) == (tasks, arrays)
    assert [job.seed for group in groups for task in group for job in packs[task]] == list(range(12_600))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model=beta_va", "Did you mean 'beta_vae'"),
        ("-m model=beta_vae,factorvae", "Did you mean 'factor_vae'"),
        ("dataset=car3d", "Did you mean 'cars3d'"),
        ("dataset=cars", "Did you mean 'cars3d'"),
        ("study=quik", "Did you mean 'quick'"),
        ("metrics=[mig,dic]", "Did you mean 'dci'"),
        ("stpes=5", "Did you mean 'steps'"),
        ("optimizer.lrr=5", "Did you mean 'optimizer.lr'"),
        ("model.gamma=5", "no key of the chosen model"),
        ("+model.extra=5", "extra"),
        ("beta_vae", "KEY=VALUE"),
        ("strength=-1", "strength must be"),
        ("strength=nan", "strength must be"),
        ("strength=high", "strength must be"),
        ("steps=0", "steps must be"),
        ("steps=2.5", "steps must be"),
        ("latents=1000000000", "latents must be at most 100000"),
        ("batch_size=1e9", "batch_size must be at most"),
        ("seed=9223372036854775808", "seed must be less than"),
        ("batch_size=1000000 dataset.size=512 dry_run=true", "Lower batch_size"),
        ("seed=-1", "seed must be"),
        ("seed=range(0,0)", "between 1 and"),
        ("strength=interval(0,1)", "no list of values"),
        ("model.beta=3 strength=1,2", "given twice"),
        ("optimizer=adam", "optimizer.lr"),
        ("+scoring.rows=5", "no key scoring.rows"),
        ("scoring.fit_rows=10000000000", "1000000"),
        ("cuda_graph=true,false", "cannot be swept"),
        ("study=paper study.datasets=cars3d", "must be a list"),
        ("device=gpu", "Unknown device"),
        ("optimizer.betas=0.9", "two numbers"),
        ("network.kernels=[4,4]", "one length"),
        ("dataset.size=40", "multiples of 16"),
        ("holdout=1e-9", "holdout"),
        ("metrics.mig.bins=0", "bins"),
        ("metrics.mig.bins=5,6", "cannot be swept"),
        ("model._target_=os.system", "must be a subclass"),
        ("model._target_=nowhere.Model", "Cannot import"),
        ("steps=${nothing}", "nothing"),
        ("dataset=cars3d", "disweep data fetch"),
        ("model_number=5", "study=paper"),
        ("study=paper model_number=12600", "12599"),
        ("cluster=slurm cluster.minutes=2", "too near"),
        ("cluster=slurm +cluster.sbatch.array=0-5", "cannot set"),
        ("--config-dir=nowhere", "not a folder"),
    ],
)
def test_bad_input_is_refused_by_name_before_anything_is_written(tmp_path, capsys, overrides, message):
    assert main(["run", *overrides.split(), f"out={tmp_path}/out"]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "out").exists()


def test_an_output_folder_that_cannot_be_written_is_refused(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert tiny.run(tmp_path / "file" / "out") == 2
    assert "Cannot write" in capsys.readouterr().err


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_an_error(tmp_path, capsys):
    assert tiny.run(tmp_path, "device=cuda") == 2
    assert "device=cpu" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["plain", "a <b>, (c)", "12", "true"])
def test_a_quoted_value_stays_text_in_a_sweep(planned, text):
    jobs = planned(f"+model.note='{text}'", "seed=0,1")
    assert [job.config.stored()["model"]["note"] for job in jobs] == [text, text]
