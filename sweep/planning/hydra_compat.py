"""What the `hydra` node of a config means here: its sweep, its folders and its launcher.

disweep launches its runs itself, so the settings of Hydra's submitit launcher become those of `cluster`.
"""

from collections.abc import Callable, Iterator
from typing import Any, cast

from omegaconf import MISSING, DictConfig, OmegaConf

from disweep.common.errors import InputError
from disweep.results.records import Json
from disweep.sweep.planning.overrides import Axes, Choice

Warn = Callable[[str], None]

_SAME_NAME = ("partition", "account", "qos", "constraint", "python", "setup", "srun_args")
_CLUSTER_KEYS = {
    **{name: name for name in _SAME_NAME},
    "timeout_min": "minutes",
    "cpus_per_task": "cpus",
    "mem_gb": "memory_gb",
    "gpus_per_node": "gpus",
    "signal_delay_s": "signal_seconds",
    "max_num_timeout": "max_requeues",
    "array_parallelism": "max_concurrent_tasks",
}
_SBATCH_KEYS = (
    *("gpus_per_task", "gres", "cpus_per_gpu", "mem_per_cpu", "mem_per_gpu"),
    *("comment", "exclude", "nodelist"),
)
_GPU_KEYS = ("gpus_per_node", "gpus_per_task", "gres")
_ONE = ("nodes", "tasks_per_node", "ntasks_per_node")
_SET_BY_DISWEEP = ("name", "job_name", "submitit_folder", "stderr_to_stdout", "use_srun")
# What a written null means: as with the stock launcher, sbatch is not given the option.
_WITHOUT_A_VALUE: Json = {
    **dict.fromkeys([*_SAME_NAME, "cpus_per_task", "mem_gb", "array_parallelism"]),
    "setup": [],
    "srun_args": [],
}
# A key that nobody sets follows `cluster`, which also tells it from a written null.
_UNSET: Json = {
    **{name: f"${{oc.select:cluster.{key},null}}" for name, key in _CLUSTER_KEYS.items()},
    **{name: f"${{oc.select:cluster.sbatch.{name},null}}" for name in _SBATCH_KEYS},
    **dict.fromkeys([*_ONE, *_SET_BY_DISWEEP]),
}
_PLUGIN = "hydra_plugins.hydra_submitit_launcher.submitit_launcher"

LAUNCHERS: dict[str, Json] = {
    "submitit_slurm": {"_target_": f"{_PLUGIN}.SlurmLauncher", **_UNSET, "additional_parameters": {}},
    "submitit_local": {"_target_": f"{_PLUGIN}.LocalLauncher", **_UNSET},
}
NOT_NEEDED = {
    "hydra/launcher": "A sweep uses all of this machine's cores by itself (see cluster.workers). "
    "For SLURM, write cluster=slurm or hydra/launcher=submitit_slurm.",
    "hydra/sweeper": "disweep runs grids only. List the values, as in strength=1,2,4, "
    "on the command line or under hydra.sweeper.params.",
}
NO_VALUE = {
    **dict.fromkeys(["hydra.job.num", "hydra.job.id"], "Sweep the key itself, as in 'seed=range(0,5)'."),
    **dict.fromkeys(
        ["hydra.job.override_dirname", "hydra.overrides.task", "hydra.overrides.hydra"],
        "Give one fixed folder, as in out=runs: each run gets a folder within it, named by its settings.",
    ),
}

_UNSET_FOLDER = "${out}"
_USED = ("launcher", "sweeper", "run.dir", "sweep.dir", "searchpath", "mode", "job.name")
# Keys that a file may set to some purpose, with Hydra's defaults.
_NOT_USED: Json = {
    "job.chdir": None,
    "job.env_set": {},
    "job.env_copy": [],
    "callbacks": {},
    "verbose": False,
    "output_subdir": ".hydra",
    "sweep.subdir": "${hydra.job.num}",
    "sweeper.max_batch_size": None,
}


def fill_in_runtime(config: DictConfig) -> None:
    """Set the keys of the `hydra` node in `config` that Hydra fills in only as it starts a job.

    Hydra is given only some of the overrides, so its own list of them would be wrong in silence. Those keys
    are marked as missing, and `NO_VALUE` has the message for whoever reads one.
    """
    node = config.hydra
    node.runtime.output_dir = _UNSET_FOLDER
    node.job.override_dirname = node.overrides.task = node.overrides.hydra = MISSING


def known_keys() -> Json:
    """Return the keys of the `hydra` node that a misspelt one is compared with."""
    return {"launcher": LAUNCHERS["submitit_slurm"], "run": {"dir": ""}, "sweep": {"dir": ""}}


def swept_words(config: DictConfig) -> list[str]:
    """Return the overrides that `hydra.sweeper.params` lists in `config`."""
    sweeper = cast(Json, OmegaConf.to_container(config.hydra))["sweeper"]
    if not sweeper.get("_target_", "").endswith(("BasicSweeper", "StudySweeper")):
        raise InputError(
            f"The sweeper {sweeper.get('_target_')} does not apply here. {NOT_NEEDED['hydra/sweeper']}"
        )

    def words(params: Json, prefix: str) -> Iterator[str]:
        for key, value in params.items():
            if isinstance(value, dict):
                yield from words(value, f"{prefix}{key}.")
            else:
                yield (
                    f"{prefix}{key}={value}"
                    if isinstance(value, str)
                    else str(Choice(f"{prefix}{key}", value))
                )

    return list(words(sweeper.get("params") or {}, ""))


def implied_choices(config: DictConfig, given: Axes, *, multirun: bool, warn: Warn) -> list[Choice]:
    """Return the choices of `out` and `cluster` that the `hydra` node stands for.

    Args:
        config: The composed config.
        given: The axes so far. A key that they set keeps that value.
        multirun: Whether the launch is a sweep, which takes `hydra.sweep.dir`.
        warn: Is told of each setting that has no effect.
    """
    node = cast(Json, OmegaConf.to_container(config.hydra))
    _name_what_is_not_used(node, given, warn)
    folders = [f"hydra.{mode}.dir" for mode in ("run", "sweep") if node[mode]["dir"] != _UNSET_FOLDER]
    folders = [key for key in folders if key in given] or folders
    sweeping = multirun or str(node["mode"]).endswith("MULTIRUN") or bool(swept_words(config))
    implied = {key: Choice("out", f"${{{key}}}") for key in (folders[-1:] if sweeping else folders[:1])}
    implied |= _of_launcher(config, node["launcher"], given, warn)
    for key, choice in implied.items():
        if choice.key in given and key in given:
            warn(f"{given[key][0]} is not used, because {given[choice.key][0]} says the same thing.")
    return [choice for choice in implied.values() if choice.key not in given]


def _of_launcher(config: DictConfig, launcher: Json, given: Axes, warn: Warn) -> dict[str, Choice]:
    kind = launcher.get("_target_", "").rpartition(".")[2]
    settings = {
        name: value
        for name, value in launcher.items()
        if value not in ({}, _UNSET.get(name, {})) and name != "_target_"
    }
    if kind != "SlurmLauncher":
        has_settings = any(value is not None for value in settings.values())
        if has_settings or kind not in ("BasicLauncher", "LocalLauncher"):
            warn(f"The settings of Hydra's {kind} are not used. {NOT_NEEDED['hydra/launcher']}")
        return {}
    implied = {}
    if config.cluster.name != "slurm":
        implied["hydra/launcher"] = Choice("cluster", "slurm")
        if "cluster" in given:
            return implied
    for name, value in settings.items():
        key = f"hydra.launcher.{name}"
        if value is None:
            if name in _WITHOUT_A_VALUE:
                implied[key] = Choice(f"cluster.{_CLUSTER_KEYS[name]}", _WITHOUT_A_VALUE[name], "++")
            elif name in _CLUSTER_KEYS and name not in _GPU_KEYS:
                warn(f"{key} cannot be null here, so cluster.{_CLUSTER_KEYS[name]} keeps its value.")
        elif name in _ONE:
            if value != 1:
                raise InputError(f"{key} must be 1, as a task is one process. See cluster.runs_per_task.")
        elif name in _SET_BY_DISWEEP:
            warn(f"{key} is not used. disweep names and starts its jobs, and keeps logs in OUT/launches.")
        elif name == "additional_parameters":
            if not isinstance(value, dict):
                raise InputError(f"{key} must be a mapping of sbatch's options, as in {{mail-type: FAIL}}.")
            implied |= {f"{key}.{each}": _link(f"{key}.{each}", f"sbatch.{each}") for each in value}
        else:
            implied[key] = _link(key, _CLUSTER_KEYS.get(name, f"sbatch.{name}"))
    gpu_keys = [name for name in _GPU_KEYS if name in settings]
    if gpu_keys and all(settings[name] is None for name in gpu_keys):
        # A GPU in `additional_parameters` still counts, as any of cluster.sbatch does.
        implied[f"hydra.launcher.{gpu_keys[0]}"] = Choice("cluster.gpus", 0, "++")
    return implied


def _link(key: str, cluster_key: str) -> Choice:
    return Choice(f"cluster.{cluster_key}", f"${{{key}}}", "++")


def _name_what_is_not_used(node: Json, given: Axes, warn: Warn) -> None:
    def value(key: str) -> Any:
        section, _, name = key.rpartition(".")
        return (node[section] if section else node).get(name)

    typed = [key.removeprefix("hydra.") for key in given if key.startswith("hydra.")]
    unused = [key for key in typed if not key.startswith(_USED)]
    unused += [key for key, default in _NOT_USED.items() if value(key) and value(key) != default]
    for key in dict.fromkeys(unused):
        warn(f"hydra.{key} is not used. disweep starts its runs itself, each in a folder within `out`.")
