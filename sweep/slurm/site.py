"""A site's settings and limits: what sbatch is told, and how runs are packed to fit the queue."""

import math
import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from disweep.common.errors import InputError
from disweep.config import Cluster, Config
from disweep.sweep.jobs import Job
from disweep.sweep.slurm.queue import ask, chosen_cluster, this_user

_NAMES = ("partition", "account", "qos", "constraint")
# Ours to set: the queue is searched by name, a task finds its runs by index, and the rest carry the signal.
_OWN_LOGS = "disweep names its jobs, and keeps their logs in the results folder."
_RESERVED = {
    "array": "Set cluster.runs_per_task or cluster.max_concurrent_tasks.",
    "signal": "Set cluster.signal_seconds.",
    # YAML would read an unquoted 12:00:00 as 43,200.
    "time": "Give the limit in minutes, as cluster.minutes or hydra.launcher.timeout_min.",
    "no-requeue": "Set cluster.max_requeues=0.",
    "wait": "Add wait=true.",
    "wrap": "Put shell lines into cluster.setup.",
    **dict.fromkeys(("job-name", "output", "error"), _OWN_LOGS),
}
_SHORT_OPTIONS = dict(
    zip(
        "ACDGJLMNacdenopqtwx",
        (
            *("account", "constraint", "chdir", "gpus", "job-name", "licenses", "clusters", "nodes", "array"),
            *("cpus-per-task", "dependency", "error", "ntasks", "output", "partition", "qos", "time"),
            *("nodelist", "exclude"),
        ),
        strict=True,
    )
)
_DIRECTIVE = re.compile(r"^ *#SBATCH(.*)", re.MULTILINE)
_GPU_OPTIONS = ("gres", "gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket")
_FOR_GPU_NODES = (
    *(*_GPU_OPTIONS, "mem-per-gpu", "cpus-per-gpu", "ntasks-per-gpu", "gres-flags", "gpu-bind", "gpu-freq"),
    *("partition", "constraint", "nodelist", "reservation", "exclusive"),
)
# The options of a line are ways to ask for the same thing, and SLURM refuses or adds up two of them.
_KINDS = (
    _GPU_OPTIONS,
    ("mem", "mem-per-cpu", "mem-per-gpu"),
    ("cpus-per-task", "cpus-per-gpu"),
    ("ntasks", "ntasks-per-node", "ntasks-per-gpu"),
)
# The variables that are not named after their options.
_OPTION_OF = {"timelimit": "time", "mem-per-node": "mem", "array-inx": "array", "req-switch": "switches"}
# What a task needs to find the code and the caches, even where jobs inherit nothing (--export=NONE).
_CARRIED = ("DISWEEP_", "PYTHONPATH", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "SLURM_CONF", "SUBMITIT_PREEMPT")
# SLURM may send the warning up to a minute early, and a task needs some time to do anything at all.
_LEAST_WORKING_SECONDS = 90


def check(cluster: Cluster) -> None:
    """Refuse the `cluster` settings with which no task could work."""
    if cluster.runs_per_task is None:
        raise InputError("cluster.runs_per_task must be a whole number of at least 1, not null.")
    if cluster.minutes * 60 < cluster.signal_seconds + _LEAST_WORKING_SECONDS:
        least = math.ceil((cluster.signal_seconds + _LEAST_WORKING_SECONDS) / 60)
        raise InputError(
            f"cluster.minutes={cluster.minutes} is too near the warning, which comes "
            f"{cluster.signal_seconds} s before the time limit: a task would stop as it starts. "
            f"Give it {least} minutes or more."
        )
    options = _users_options(cluster) | {
        str(key).replace("_", "-"): it for key, it in cluster.scoring_sbatch.items()
    }
    if cluster.python is not None and not (cluster.python.strip() and cluster.python.isprintable()):
        raise InputError(f"cluster.python must be a command of one line, not {cluster.python!r}.")
    for option in options:
        if not re.fullmatch(r"[a-z][a-z0-9-]+", option) or option in _RESERVED:
            cure = _RESERVED.get(option, "Give an option's long name, without its dashes.")
            raise InputError(f"cluster.sbatch cannot set '{option}'. {cure}")
    for key, value in {
        **{name: getattr(cluster, name) for name in (*_NAMES, "gpu_type", "scoring_partition")},
        **options,
    }.items():
        if not str(value).isprintable() or "'" in str(value):
            raise InputError(f"The cluster's {key} must be one line without quotes, not {value!r}.")
    if "," in (name := cluster_name(cluster)) or name == "all":
        raise InputError(
            f"A launch goes to one cluster, not to '{name}'. Name it with +cluster.sbatch.clusters=NAME."
        )


def require_slurm() -> None:
    """Refuse to go on where there is no sbatch."""
    ask("sbatch", "--version")


def cluster_name(cluster: Cluster) -> str:
    """Name the cluster that these `cluster` settings submit to. Empty for this host's own."""
    return chosen_cluster(_users_options(cluster))


def _users_options(cluster: Cluster) -> dict[str, Any]:
    return {
        str(option).replace("_", "-"): ",".join(map(str, value)) if isinstance(value, list) else value
        for option, value in (_directives(cluster.setup) | cluster.sbatch).items()
    }


def _directives(setup: Sequence[str]) -> dict[str, Any]:
    """Return the options in the `#SBATCH` lines of `setup`, which sbatch would not read after a command."""
    options: dict[str, Any] = {}
    for line in _DIRECTIVE.findall("\n".join(setup)):
        problem = InputError(
            f"Cannot read `#SBATCH{line}` in cluster.setup. Write each option as --name=value."
        )
        try:
            words = shlex.split(line, comments=True)
        except ValueError as error:
            raise problem from error
        name = ""
        for word in words:
            if word.startswith("--"):
                name, equals, value = word[2:].partition("=")
                options[name] = value if equals else True
            elif word.startswith("-") and word[1:2] in _SHORT_OPTIONS:
                options[name := _SHORT_OPTIONS[word[1]]] = word[2:] or True
            elif options.get(name) is True and not word.startswith("-"):
                options[name] = word
            else:
                raise problem
    return options


def _without_directives(setup: Sequence[str]) -> list[str]:
    return [_DIRECTIVE.sub("", lines) for lines in setup]


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {option: value for option, value in options.items() if value is not None and value is not False}


def _kind_of(option: str) -> tuple[str, ...]:
    return next((kind for kind in _KINDS if option in kind), (option,))


def _users_gpus(cluster: Cluster) -> int | None:
    """How many GPUs `cluster.sbatch` asks for, as 2, a100:2, gpu or gpu:a100:2; None if it does not."""
    options = _given(_users_options(cluster))
    requests = [str(options[option]) for option in _GPU_OPTIONS[1:] if option in options]
    requests += [part for part in str(options.get("gres", "")).split(",") if re.match("gpu|shard|mps", part)]
    if not requests:
        return None
    # Shards and MPS are shares of one GPU.
    counts = ["" if part.startswith(("shard", "mps")) else part.rpartition(":")[2] for part in requests]
    return max(int(count) if count.isdigit() else 1 for count in counts)


def gpus_per_task(config: Config) -> int:
    """Count the GPUs that a task of this `config` holds, however they were asked for."""
    counts = (_users_gpus(config.cluster), config.cluster.gpus, int(config.device != "cpu"))
    return next(count for count in counts if count is not None)


def sbatch_options(config: Config) -> dict[str, Any]:
    """Return sbatch's options for `config`, but for the reserved ones.

    A user's option replaces ours of its kind, and null or false omits one.
    """
    cluster, gpus = config.cluster, gpus_per_task(config)
    gpu_type = f"{cluster.gpu_type}:" if cluster.gpu_type else ""
    defaults = {
        **{name: getattr(cluster, name) for name in _NAMES},
        "ntasks": 1,
        "gres": f"gpu:{gpu_type}{gpus}" if gpus else None,
        "cpus-per-task": cluster.cpus,
        "mem": None if cluster.memory_gb is None else f"{math.ceil(cluster.memory_gb * 1024)}M",
        "requeue": True,
    }
    users = _users_options(cluster)
    if users.get("gres") and defaults["gres"] and _users_gpus(cluster) is None:
        # It asks for something else, such as local scratch space, and the GPU is still wanted.
        users["gres"] = f"{defaults['gres']},{users['gres']}"
    replaced = {other for option in _given(users) for other in _kind_of(option)}
    kept = {option: value for option, value in defaults.items() if option not in replaced}
    return _given({**kept, **users, "cluster": None, "clusters": cluster_name(cluster) or None})


def executor_parameters(config: Config) -> dict[str, Any]:
    """Return the settings of `config` in the names of submitit's `SlurmExecutor`."""
    cluster, options = config.cluster, sbatch_options(config)
    # Left to itself, srun starts as many copies as fit into a whole node or a hyperthreaded core.
    srun_args = ["--nodes=1", "--ntasks=1", "--export=ALL"]
    if "cpus-per-task" in options:
        # Since SLURM 22.05, srun does not inherit this from sbatch.
        srun_args.append(f"--cpus-per-task={options['cpus-per-task']}")
    commands = _without_directives(cluster.setup)
    carried = {key: value for key, value in os.environ.items() if key.startswith(_CARRIED)}
    return {
        "nodes": 1,
        "time": cluster.minutes,
        "signal_delay_s": cluster.signal_seconds,
        "srun_args": [*srun_args, *cluster.srun_args],
        "setup": [*(f"export {shlex.quote(f'{k}={v}')}" for k, v in sorted(carried.items())), *commands],
        "stderr_to_stdout": True,
        "wckey": None,
        "additional_parameters": options,
    }


def sbatch_environment(config: Config) -> dict[str, str]:
    """Return this process's environment, less what would overrule the job script of `config`."""
    options = [*sbatch_options(config), *_RESERVED, "gres", "open-mode", "ignore-pbs", "clusters"]
    # A site's default is meant for its GPU nodes.
    options += (
        _FOR_GPU_NODES if config.cluster.partition == config.cluster.scoring_partition is not None else ()
    )
    settled = {other for option in options for other in _kind_of(option)}
    # Tasks must not inherit the CPU binding and memory of an allocation that they are launched from.
    inherited = ("SLURM_", "SRUN_", "SUBMITIT_") if "SLURM_JOB_ID" in os.environ else ()

    def overrules(variable: str) -> bool:
        option = variable.removeprefix("SBATCH_").lower().replace("_", "-")
        if variable.startswith("SBATCH_"):
            return _OPTION_OF.get(option, option) in settled
        return variable.startswith(("SLURM_CLUSTERS", *inherited)) and not variable.startswith(_CARRIED)

    return {variable: value for variable, value in os.environ.items() if not overrules(variable)}


@dataclass(frozen=True)
class Limits:
    """The queue's limits on arrays and jobs, and this user's queued jobs. The defaults are SLURM's."""

    array_size: int = 1001
    free_jobs: int = 10_000
    own_jobs: int = 0


def read_limits(cluster: Cluster) -> Limits:
    """Ask SLURM for the limits that hold with these `cluster` settings."""
    name = cluster_name(cluster)
    text = ask("scontrol", "show", "config", cluster=name)

    def setting(pattern: str, default: int) -> int:
        found = re.search(pattern + r"\s*=\s*(\d+)", text, re.MULTILINE)
        return int(found[1]) if found else default

    size = setting("^MaxArraySize", Limits.array_size)
    # Jobs that have ended count against MaxJobCount until SLURM forgets them.
    options = ("--noheader", "--all", "--array", "--states=all", "--format=%u %t")
    jobs = ask("squeue", *options, cluster=name).splitlines()
    own = {f"{this_user()} {state}" for state in ("PD", "R", "S", "CG", "CF")}
    return Limits(
        array_size=max(1, min(size, setting("max_array_tasks", size))),
        free_jobs=setting("^MaxJobCount", Limits.free_jobs) - len(jobs) - 1,
        own_jobs=sum(job.strip() in own for job in jobs),
    )


def divide(
    models: Sequence[Sequence[Job]], cluster: Cluster, limits: Limits, jobs_per_task: int = 1
) -> tuple[list[list[Job]], list[range]]:
    """Pack runs into tasks, seed by seed, and tasks into arrays. A task's runs share their dataset.

    Args:
        models: The runs, grouped by the model that they train, in order of their seeds.
        cluster: The site's settings.
        limits: The queue's limits. Tasks grow if there would be too many.
        jobs_per_task: Two if each task has a scoring task beside it.

    Returns:
        The runs of each task, and the tasks of each array.
    """
    room = limits.free_jobs
    if cluster.max_submitted_tasks is not None:
        room = min(room, cluster.max_submitted_tasks - limits.own_jobs)
    if (room := room // jobs_per_task) < 1:
        raise InputError("The queue has no room for another job. Launch again once some have ended.")
    by_dataset: dict[str, list[Sequence[Job]]] = {}
    for runs in models:
        by_dataset.setdefault(runs[0].setting.data_key, []).append(runs)
    groups = list(by_dataset.values()) if len(by_dataset) <= room else [list(models)]
    size = max(cluster.runs_per_task or 1, math.ceil(len(models) / room))
    while sum(math.ceil(len(group) / size) for group in groups) > room:
        size += 1
    tasks = [
        [job for runs in group[piece.start : piece.stop] for job in runs]
        for group in groups
        for piece in _pieces(len(group), size)
    ]
    return sorted(tasks, key=lambda task: task[0].seed), _pieces(len(tasks), limits.array_size)


def for_scoring(config: Config) -> Config:
    """Return `config` with the cluster settings of the tasks that score in `cluster.scoring_partition`."""
    cluster = config.cluster
    options = {
        option: value for option, value in _users_options(cluster).items() if option not in _FOR_GPU_NODES
    }
    changes = {
        "partition": cluster.scoring_partition,
        "gpus": 0,
        "constraint": None,
        "max_concurrent_tasks": None,
        "setup": _without_directives(cluster.setup),
        "sbatch": {**options, "constraint": None, "dependency": None, **cluster.scoring_sbatch},
    }
    return config.model_copy(update={"device": "cpu", "cluster": cluster.model_copy(update=changes)})


def check_accepted(config: Config, kind: str) -> None:
    """Ask SLURM whether it would take a job with the settings of `config`. `kind` names it in the error."""
    options = {**sbatch_options(config), "time": config.cluster.minutes}
    flags = [f"--{option}" if value is True else f"--{option}={value}" for option, value in options.items()]
    answer = subprocess.run(
        ["sbatch", "--test-only", *flags, "--wrap=true"],
        capture_output=True,
        errors="replace",
        env=sbatch_environment(config),
    )
    if answer.returncode:
        raise InputError(
            f"SLURM would refuse the {kind}: {' '.join(answer.stderr.split())}. Nothing was submitted. "
            "Change the cluster settings that it names."
        )


def _pieces(total: int, size: int) -> list[range]:
    return [range(start, min(start + size, total)) for start in range(0, total, size)]
