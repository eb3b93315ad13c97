"""A run is the same alone and in any sweep, and what Hydra's users type from habit works."""

import itertools
import shlex
from importlib import resources

import hydra
import pytest
import tiny
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from disweep.cli import main
from disweep.common.errors import InputError
from disweep.config import Config, defaults, run_folder
from disweep.sweep.planning import plan

GLOBAL = "# @package _global_\n"
BETA_VAE, TCVAE = (f"disweep.models.objectives.{name}" for name in ("BetaVAE", "BetaTCVAE"))
MINE = f"name: mine\n_target_: {BETA_VAE}\nstrengths: [1, 2]\nbeta: ${{strength}}\n"
FILES = {
    "experiment/plain": GLOBAL + "latents: 7",
    "experiment/tc": GLOBAL + "defaults: [{override /model: beta_tcvae}]",
    "experiment/fv": GLOBAL + "defaults: [{override /model: factor_vae}]",
    "experiment/cars": GLOBAL + "defaults: [{override /dataset: cars3d}]\nseed: 3\nstrength: 2",
    "experiment/wide": GLOBAL + "dataset: {size: 48}\nseed: 0",
    "experiment/linked": GLOBAL + "model:\n  note: ${..seed}\nnetwork:\n  hidden: ${times:${..strength},8}",
    "experiment/grid": GLOBAL + "hydra: {sweeper: {params: {strength: '1,2,4'}}}",
    "experiment/nested": GLOBAL
    + "hydra: {sweeper: {params: {+experiment@_global_: 'tc,fv', seed: 'range(2)'}}}",
    "experiment/scored": GLOBAL + "scoring: {fit_rows: 77}",
    "experiment/mig": GLOBAL + "defaults: [{override /metrics: mig}]",
    "experiment/migs": GLOBAL + "defaults: [{override /metrics: [mig]}]",
    "experiment/here": GLOBAL + "device: cpu\nlatents: 3",
    "experiment/headless": "steps: 5",
    "experiment/slurm": GLOBAL
    + "defaults: [{override /hydra/launcher: submitit_slurm}]\n"
    + "hydra: {launcher: {timeout_min: 30}, run: {dir: one}, sweep: {dir: many}, job: {chdir: true}}",
    "model/mine": MINE,
    "model/gvae": MINE.replace("mine", "gvae"),
    "network/narrow": "defaults: [conv, _self_]\nchannels: [16, 16, 16, 16]",
    "study/own": GLOBAL
    + """study:
  name: own
  models: [beta_vae, dip_vae_i]
  seeds: 2
  strengths: {beta_vae: [3], dip_vae_i: [5]}
  adjust:
    - {model: beta_vae, set: ["batch_size=8,16", "eval_batches='${oc.select:latents,1}'"]}
    - {model: dip_vae_i, set: ["model.lambda_d=${seed}"]}
""",
    "main": "defaults: [disweep, _self_]\nlatents: 4",
    "lone": "latents: 4",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.yaml").write_text(text)
    return folder


@pytest.fixture(scope="module")
def conf(tmp_path_factory):
    return write(tmp_path_factory.mktemp("conf"), FILES)


def planned(line, conf=None):
    return plan.jobs_of(["metrics=none", *line.split()], conf)


def by_hydra(words, conf, like):
    """The config that Hydra itself composes and resolves for one run. Its paths are those of `like`."""
    with hydra.initialize_config_dir(str(resources.files("disweep.conf")), version_base="1.3"):
        config = hydra.compose("config", [*words, "metrics=none", f"hydra.searchpath=[{conf}]"])
    if config.strength is None:
        config.strength = config.model.strengths[(len(config.model.strengths) - 1) // 2]
    config.study.adjust = []
    others = like.model_dump(include={"out", "data_dir", "study", "metrics"})
    return Config.read(OmegaConf.to_container(config, resolve=True) | others)


def assert_as_hydra(jobs, runs, conf):
    configs = [by_hydra(words, conf, jobs[0].config) for words in runs]
    expected = {run_folder(plan.identify(config)): config.stored() for config in configs}
    assert {str(job.folder.relative_to(job.config.out)): job.config.stored() for job in jobs} == expected


AXES = {
    "+experiment": ["plain", "tc", "cars", "linked"],
    "model": ["dip_vae_i", "mine", "ada_gvae"],
    "dataset": ["sprites", "dsprites"],
    "network": ["conv", "narrow"],
    "seed": ["1", "4"],
    "strength": ["1", "2.5"],
    "optimizer": ["{lr:0.1}", "{eps:0.1}"],
    "network.kernels.0": ["2", "4"],
    "+model.a": ["${seed}", "${..seed}", "'s${..strength}'", "'${oc.select:seed,9}'", "${.name}"],
    "+network.b": ["[1,${seed}]", "${optimizer}", "'${oc.select:model.a,none}'", "'${times:${strength},3}'"],
}


@st.composite
def sweeps(draw):
    keys = draw(st.lists(st.sampled_from(list(AXES)), min_size=3, max_size=6, unique=True))
    counts = [2, 2, 1, 1, 1, 1]
    return {
        key: draw(st.lists(st.sampled_from(AXES[key]), min_size=count, max_size=count, unique=True))
        for key, count in zip(keys, counts, strict=False)
    }


@pytest.mark.slow
@settings(max_examples=6)
@given(sweeps())
@example({"seed": ["1", "4"], "strength": ["1", "2.5"], "+experiment": ["linked"]})
@example({"seed": ["1", "4"], "+model.a": ["'${${pointer}}'", "5"], "+pointer": ["seed"]})
@example({"optimizer": AXES["optimizer"], "+link": ["${network}"], "++link.hidden": ["8", "9"]})
def test_each_run_of_a_sweep_is_what_hydra_composes_for_it_alone(conf, sweep):
    jobs = planned(" ".join(f"{key}={','.join(values)}" for key, values in sweep.items()), conf)
    runs = itertools.product(*([f"{key}={value}" for value in values] for key, values in sweep.items()))
    assert_as_hydra(jobs, runs, conf)


def test_a_grid_of_our_own_files_is_what_hydra_composes(conf):
    axes = [["dataset=cars3d", "dataset=sprites"], ["model=factor_vae", "model=ada_gvae"]]
    jobs = planned("dataset=cars3d,sprites model=factor_vae,ada_gvae")
    assert_as_hydra(jobs, itertools.product(*axes), conf)


def test_a_studys_adjustments_are_overrides_and_each_runs_command_gives_that_run(conf):
    jobs = planned("study=own eval_batches=1", conf)
    runs = [["model=beta_vae", "strength=3", f"batch_size={size}"] for size in (8, 16)]
    runs += [["model=dip_vae_i", "strength=5", "model.lambda_d=${seed}"]]
    assert_as_hydra(jobs, [[*run, "eval_batches=1", f"seed={seed}"] for run in runs for seed in (0, 1)], conf)
    for job in jobs[1::2]:
        (again,) = plan.jobs_of(shlex.split(job.command)[3:], conf)
        assert (again.folder, again.config) == (job.folder, job.config)


@pytest.mark.parametrize("line", ["model.beta=3", "+experiment=grid", "+experiment=slurm", "+model.a='x,y'"])
def test_a_runs_command_gives_that_run_here(conf, line):
    job = planned(line, conf)[-1]
    (again,) = plan.jobs_of(shlex.split(job.command)[3:], conf)
    assert (again.folder, again.config.cluster.name) == (job.folder, "local")


@pytest.mark.parametrize(
    ("line", "runs"),
    [
        ("+experiment=tc,fv", ["sprites beta_tcvae 4 0", "sprites factor_vae 30 0"]),
        ("+experiment=grid", [f"sprites beta_vae {strength} 0" for strength in (1, 2, 4)]),
        ("+experiment=grid strength=9", ["sprites beta_vae 9 0"]),
        ("+experiment=nested seed=1", ["sprites beta_tcvae 4 1", "sprites factor_vae 30 1"]),
        ("study=quick +experiment=tc strength=2", ["sprites beta_tcvae 2 0", "sprites beta_tcvae 2 1"]),
        ("study=paper +experiment=cars model=beta_vae", ["cars3d beta_vae 2 3"]),
        ("seed=sort(range(1,6,2),reverse=true)", [f"sprites beta_vae 4 {seed}" for seed in (5, 3, 1)]),
        ("seed=sort(sweep=range(7,0,-3))", [f"sprites beta_vae 4 {seed}" for seed in (1, 4, 7)]),
        ("model.beta=3,5", ["sprites beta_vae 3 0", "sprites beta_vae 5 0"]),
        ("hydra/sweeper=disweep hydra/launcher=basic +seed=2", ["sprites beta_vae 4 2"]),
    ],
)
def test_these_are_the_runs(conf, line, runs):
    configs = [job.config for job in planned(line, conf)]
    assert [f"{c.dataset.name} {c.model.name} {c.strength:g} {c.seed}" for c in configs] == runs


def test_an_experiment_overrides_a_studys_adjustments_and_seeds(conf):
    (job,) = planned("study=quick +experiment=wide model=beta_vae strength=1", conf)
    assert job.config.dataset.arguments["size"] == 48


def test_a_shuffled_sweep_keeps_each_value():
    values = [job.config.model.arguments["a"] for job in planned("+model.a=shuffle(x,y,1,2,'3',[4])")]
    assert sorted(map(repr, values)) == sorted(map(repr, ["x", "y", 1, 2, "3", [4]]))


def test_new_keys_are_set_with_or_without_a_plus():
    words = [
        "optimizer.momentum=0.9",
        "optimizer._target_=torch.optim.SGD",
        "optimizer.weight_decay=0.1",
        "schedule._target_=torch.optim.lr_scheduler.StepLR",
        "schedule.step_size=5",
        "sampler=pairs",
    ]
    (plain,), (added,) = planned(" ".join(words)), planned("+" + " +".join(words))
    assert plain.config == added.config
    assert plain.config.optimizer.arguments == {"momentum": 0.9}


@pytest.mark.parametrize(
    "line",
    [
        "metrics=mig +metrics=sap",
        "+metrics=[sap] metrics=[mig]",
        "metrics=none +metrics=mig +metrics=sap",
        "metrics=mig,sap +metrics=sap",
        "+experiment=mig +metrics=sap",
        "+experiment=migs +metrics=sap",
    ],
)
def test_a_plus_adds_a_metric(conf, line):
    (job,) = plan.jobs_of(line.split(), conf)
    assert job.config.metrics.keys() == {"mig", "sap"}


def test_a_model_brings_its_sampler_unless_another_is_chosen():
    lines = ["model=beta_vae,ada_gvae", "model=ada_gvae sampler=labelled"]
    assert [job.config.sampler.name for line in lines for job in planned(line)] == [
        "uniform",
        "pairs",
        "labelled",
    ]
    assert planned("model=ada_gvae sampler.k=random")[0].config.sampler.arguments["k"] == "random"


def test_a_glob_is_the_six_baselines_and_the_users_own_unless_it_names_only_others(conf, caplog):
    assert {job.config.model.name for job in planned("model=glob(*)", conf)} == {*tiny.MODELS, "mine", "gvae"}
    assert "ada_gvae" in caplog.text
    assert [job.config.model.name for job in planned("model=glob(ada_*)")] == ["ada_gvae", "ada_mlvae"]


def test_a_users_file_is_not_hidden_by_ours(conf, caplog):
    assert planned("model=gvae", conf)[0].config.model.target == BETA_VAE
    assert "takes the place of disweep's own" in caplog.text


@pytest.mark.parametrize("model", ["beta_vae", "mine"])
def test_another_class_is_a_run_of_its_own(conf, model):
    same, other = planned(f"model={model} model._target_={BETA_VAE},{TCVAE}", conf)
    assert "_target_" not in same.identity["model"]
    assert same.folder == planned(f"model={model}", conf)[0].folder != other.folder


def test_an_edited_target_never_lands_in_the_other_classes_folder(tmp_path, capsys):
    command = [*tiny.words(tmp_path / "out", "model=mine", "metrics=none"), f"--config-dir={tmp_path}"]
    write(tmp_path, {"model/mine": MINE, "model/twin": MINE.replace(BETA_VAE, TCVAE)})
    assert main(command) == 0
    with pytest.raises(InputError, match="a `name` of its own"):
        planned("model=mine,twin", tmp_path)
    write(tmp_path, {"model/mine": MINE.replace(BETA_VAE, TCVAE)})
    assert main(command) == 2
    assert f"with the class {BETA_VAE}" in capsys.readouterr().err


def test_the_submitit_launcher_is_cluster_slurm():
    theirs = (
        "partition=gpu timeout_min=30 cpus_per_task=2 mem_gb=8 gpus_per_node=2 array_parallelism=5 nodes=1 "
        "setup=[a,b] signal_delay_s=60 max_num_timeout=3 exclude=n1 additional_parameters.mail-type=FAIL"
    )
    ours = (
        "partition=gpu minutes=30 cpus=2 memory_gb=8 gpus=2 max_concurrent_tasks=5 "
        "setup=[a,b] signal_seconds=60 max_requeues=3 sbatch.exclude=n1 sbatch.mail-type=FAIL"
    )
    (job,) = planned(" +hydra.launcher.".join(["hydra/launcher=submitit_slurm", *theirs.split()]))
    assert job.config == planned(" +cluster.".join(["cluster=slurm", *ours.split()]))[0].config


@pytest.mark.parametrize(
    ("launcher", "cluster"),
    [
        ("partition=cpu", {"gpus": None, "cpus": 4, "memory_gb": 16}),
        ("gpus_per_node=null mem_gb=null cpus_per_task=null", {"gpus": 0, "cpus": None, "memory_gb": None}),
        ("gres=null setup=null", {"gpus": 0, "sbatch": {}, "setup": []}),
        ("gres=null gpus_per_node=2", {"gpus": 2, "sbatch": {}}),
        ("gres=gpu:2 gpus_per_node=null", {"gpus": None, "sbatch": {"gres": "gpu:2"}}),
        ("python=lab/python use_srun=true job_name=a", {"python": "lab/python", "sbatch": {}}),
    ],
)
def test_a_launchers_key_means_what_it_does_to_the_stock_launcher(launcher, cluster):
    (job,) = planned(" hydra.launcher.".join(["hydra/launcher=submitit_slurm", *launcher.split()]))
    assert job.config.cluster.model_dump(include=set(cluster)) == cluster


def test_hydras_output_folder_is_out():
    (job,) = planned("out=there data_dir=${hydra:runtime.output_dir}/data")
    assert job.config.data_dir == job.config.out / "data"


@pytest.mark.parametrize("route", ["config_dir", "searchpath", "primary"])
def test_a_users_file_keeps_its_runs_when_a_built_in_one_takes_its_name(tmp_path, route):
    conv = (defaults.FOLDER / "network/conv.yaml").read_text()
    mig = "reasoning: {_target_: disweep.metrics.information.mig}"
    users = write(tmp_path / "users", {"network/mlp": conv.replace("name: conv", "name: mlp")})
    write(users, {"metrics/reasoning": mig})
    write(tmp_path, {"main": f"defaults: [disweep, _self_]\nhydra: {{searchpath: ['file://{users}']}}"})
    words = ["network=mlp", "metrics=reasoning", *[f"hydra.searchpath=[{users}]"] * (route == "searchpath")]
    (job,) = plan.jobs_of(words, *{"config_dir": [users], "primary": [tmp_path, "main"]}.get(route, []))
    # The folder that release 5454182, which has neither file, gives this run.
    assert job.folder.name == "strength4-seed0-2d4d455400b1b119"
    assert job.config.metrics == yaml.safe_load(mig)


@pytest.mark.parametrize(
    ("line", "out", "cluster"),
    [
        ("hydra.sweep.dir=a hydra/launcher=submitit_local", "a", "local"),
        ("hydra.run.dir=b seed=0,1", "b", "local"),
        ("+experiment=slurm", "one", "slurm"),
        ("+experiment=slurm seed=0,1", "many", "slurm"),
        ("+experiment=slurm out=c cluster=local", "c", "local"),
    ],
)
def test_hydras_folders_are_the_results_folder(conf, line, out, cluster):
    config = planned(line, conf)[0].config
    assert (config.out.name, config.cluster.name) == (out, cluster)


def test_a_folder_named_by_the_time_is_one_folder():
    assert len(planned("hydra.sweep.dir=${now:%S%f} model=beta_vae,dip_vae_i")) == 2


@pytest.mark.parametrize(
    ("line", "warnings"),
    [
        ("seed=0 seed=1", ["replaces the earlier seed=0"]),
        ("+optimiser.lr=1 +study.seed=3", ["Did you mean 'optimizer'", "Did you mean 'seeds'"]),
        ("+experiment=headless", ["@package _global_"]),
        (
            "+experiment=slurm hydra.verbose=true",
            ["hydra.job.chdir is not used", "hydra.verbose is not used"],
        ),
        ("out=a hydra.sweep.dir=b strength=4,4.0", ["hydra.sweep.dir=b is not used", "more than once"]),
        ("model.beta=${latents}", ["only labels its runs"]),
        ("study=own +experiment=linked", []),
        ("+cluster.partition=gpu", ["cluster.partition is not used on this machine"]),
        ("study.seeds=3 seed=0", ["study.seeds is not used"]),
        (
            "+study.strengths.beta_vea=[1] study.adjust=[{dataset:sprite}]",
            ["Did you mean 'beta_vae'", "Did you mean 'sprites'"],
        ),
        (
            "hydra/launcher=submitit_slurm hydra.launcher.timeout_min=null",
            ["cluster.minutes keeps its value"],
        ),
    ],
)
def test_what_has_no_effect_is_named(conf, caplog, line, warnings):
    planned(line, conf)
    assert len(caplog.messages) == len(warnings)
    assert all(warning in caplog.text for warning in warnings)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--cfg job seed=0,1", "list the sweep's runs with dry_run=true."),
        ("hydra/sweeper=optuna", "under hydra.sweeper.params."),
        ("hydra/launcher=joblib", "or hydra/launcher=submitit_slurm."),
        ("hydra.launcher.partition=gpu", "needs hydra/launcher=submitit_slurm."),
        ("hydra/launcher=submitit_slurm hydra.launcher.timeout=5", "'hydra.launcher.timeout_min'?"),
        ("hydra/launcher=submitit_slurm hydra.launcher.nodes=2", "must be 1"),
        ("experiment=tc", "use +experiment=tc"),
        ("+experiment=tcc", "Did you mean 'tc'?"),
        ("+experiment=scored,wide dataset.size=64", "twice, with different `scoring`"),
        ("+experiment=here,tc", "device must be the same for the whole launch"),
        ("lr=1", "Did you mean 'optimizer.lr'?"),
        ("qqqq=1", "Nearest: "),
        ("seed=${hydra:job.num} strength=1,2", "as in 'seed=range(0,5)'."),
        ("hydra.run.dir=runs/${hydra.job.override_dirname}", "as in out=runs"),
        ("+model.note=${hydra:overrides.task}", "hydra.overrides.task has no value"),
        ("optimizer.momentum=1", "write +optimizer.momentum="),
        ("study.adjust=[{modle:a}]", "Did you mean 'model'?"),
        ("--config-name lone", "defaults: [disweep, _self_]"),
        ("latents=range(1,2000) batch_size=range(1,2000)", "at most 1,000,000 runs"),
    ],
)
def test_a_refusal_is_one_whole_short_line(conf, capsys, line, message):
    assert main(["run", f"--config-dir={conf}", "metrics=none", "dry_run=true", *line.split()]) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert message in said and len(said) < 260


def test_the_config_is_printed_as_hydra_prints_it(conf, capsys):
    def printed(line):
        assert main(["run", "-cd", str(conf), "metrics=none", *line.split()]) == 0
        return capsys.readouterr().out

    job = yaml.safe_load(printed("--cfg job -cn main"))
    assert (job["model"]["beta"], job["latents"], "hydra" in job) == ("${strength}", 4, False)
    assert yaml.safe_load(printed("--cfg job --resolve -p model model=dip_vae_i"))["lambda_d"] == 50
    assert printed("--cfg hydra -p hydra.launcher.timeout_min +experiment=slurm") == "30\n"
    assert str(conf / "experiment/tc.yaml") in printed("--info +experiment=tc")
