"""What the `hydra` node of a config means here: its sweep, its folders and its launcher.

disweep launches its runs itself, so the settings of Hydra's submitit launcher become those of `cluster`.
"""

from collections.abc import Callable, Iterator
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from disweep.common.errors import InputError
from disweep.results.records import Json
from disweep.sweep.planning.overrides import Axes, Choice

Warn = Callable[[str], None]

_CLUSTER_KEYS = {
    **{key: key for key in ("partition", "account", "qos", "constraint", "setup", "srun_args")},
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
_ONE = ("nodes", "tasks_per_node")
_SET_BY_DISWEEP = ("name", "submitit_folder", "stderr_to_stdout")
# A key that is null keeps the value that `cluster=slurm` has.
_KEYS = dict.fromkeys([*_CLUSTER_KEYS, *_SBATCH_KEYS, *_ONE, *_SET_BY_DISWEEP])
_PLUGIN = "hydra_plugins.hydra_submitit_launcher.submitit_launcher"

LAUNCHERS: dict[str, Json] = {
    "submitit_slurm": {"_target_": f"{_PLUGIN}.SlurmLauncher", **_KEYS, "additional_parameters": {}},
    "submitit_local": {"_target_": f"{_PLUGIN}.LocalLauncher", **_KEYS},
}
NOT_NEEDED = {
    "hydra/launcher": "A sweep uses all of this machine's cores by itself (see cluster.workers). "
    "For SLURM, write cluster=slurm or hydra/launcher=submitit_slurm.",
    "hydra/sweeper": "disweep runs grids only. List the values, as in strength=1,2,4, "
    "on the command line or under hydra.sweeper.params.",
}

_UNSET_FOLDER = "${out}"
_USED = ("launcher", "sweeper", "run.dir", "sweep.dir", "searchpath", "mode", "job.name")
# Keys that a file may set to some purpose, with Hydra's defaults.
_NOT_USED: Json = {
    "job.chdir": None,
    "job.env_set": {},
    "job.env_copy": [],
    "callbacks": {},
    "sweep.subdir": "${hydra.job.num}",
    "sweeper.max_batch_size": None,
}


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
        key: value for key, value in launcher.items() if value not in (None, {}) and key != "_target_"
    }
    if kind != "SlurmLauncher":
        if settings or kind not in ("BasicLauncher", "LocalLauncher"):
            warn(f"The settings of Hydra's {kind} are not used. {NOT_NEEDED['hydra/launcher']}")
        return {}
    implied = {}
    if config.cluster.name != "slurm":
        implied["hydra/launcher"] = Choice("cluster", "slurm")
        if "cluster" in given:
            return implied
    for name, value in settings.items():
        key = f"hydra.launcher.{name}"
        if name in _ONE and value != 1:
            raise InputError(f"{key} must be 1, as a task is one process. See cluster.runs_per_task.")
        if name in _SET_BY_DISWEEP:
            warn(f"{key} is not used. disweep names its jobs, and keeps their logs in OUT/launches.")
        elif name == "additional_parameters":
            implied |= {f"{key}.{each}": _link(f"{key}.{each}", f"sbatch.{each}") for each in value}
        elif name not in _ONE:
            implied[key] = _link(key, _CLUSTER_KEYS.get(name, f"sbatch.{name}"))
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
    for key in unused:
        warn(f"hydra.{key} is not used. disweep starts its runs itself, each in a folder within `out`.")
