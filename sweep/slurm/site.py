"""A site's settings and limits: what sbatch is told, and how runs are packed to fit the queue."""

import getpass
import math
import os
import re
import shlex
from dataclasses import dataclass
from typing import Any

from disweep.common.errors import InputError
from disweep.config import Cluster, Config
from disweep.sweep.slurm.queue import ask, chosen_cluster

_NAMES = ("partition", "account", "qos", "constraint")
# Ours to set: the queue is searched by name, a task finds its runs by index, and the rest carry the signal.
_RESERVED = ("array", "job-name", "output", "error", "signal", "time", "no-requeue", "wait", "wrap")
_GPU_OPTIONS = ("gres", "gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket")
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
    if cluster.runs_per_task is None:
        raise InputError("cluster.runs_per_task must be a whole number of at least 1, not null.")
    if cluster.minutes * 60 < cluster.signal_seconds + _LEAST_WORKING_SECONDS:
        least = math.ceil((cluster.signal_seconds + _LEAST_WORKING_SECONDS) / 60)
        raise InputError(
            f"cluster.minutes={cluster.minutes} is too near the warning, which comes "
            f"{cluster.signal_seconds} s before the time limit: a task would stop as it starts. "
            f"Give it {least} minutes or more."
        )
    options = _users_options(cluster)
    for option in options:
        if not re.fullmatch(r"[a-z][a-z0-9-]+", option) or option in _RESERVED:
            raise InputError(
                f"cluster.sbatch cannot set '{option}'. docs/cluster.md lists what disweep sets itself."
            )
    for key, value in {**{name: getattr(cluster, name) for name in (*_NAMES, "gpu_type")}, **options}.items():
        if not str(value).isprintable() or "'" in str(value):
            raise InputError(f"The cluster's {key} must be one line without quotes, not {value!r}.")
    if "," in (name := cluster_name(cluster)) or name == "all":
        raise InputError(
            f"A launch goes to one cluster, not to '{name}'. Name it with +cluster.sbatch.clusters=NAME."
        )


def require_slurm() -> None:
    ask("sbatch", "--version")


def cluster_name(cluster: Cluster) -> str:
    """Empty for the cluster that this host belongs to."""
    return chosen_cluster(_users_options(cluster))


def _users_options(cluster: Cluster) -> dict[str, Any]:
    return {
        str(option).replace("_", "-"): ",".join(map(str, value)) if isinstance(value, list) else value
        for option, value in cluster.sbatch.items()
    }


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
    counts = (_users_gpus(config.cluster), config.cluster.gpus, int(config.device != "cpu"))
    return next(count for count in counts if count is not None)


def sbatch_options(config: Config) -> dict[str, Any]:
    """All but the reserved ones. A user's option replaces ours of its kind, and null or false omits one."""
    cluster, gpus = config.cluster, gpus_per_task(config)
    gpu_type = f"{cluster.gpu_type}:" if cluster.gpu_type else ""
    ours = {
        **{name: getattr(cluster, name) for name in _NAMES},
        "ntasks": 1,
        "gres": f"gpu:{gpu_type}{gpus}" if gpus else None,
        "cpus-per-task": cluster.cpus,
        "mem": cluster.memory_gb and f"{math.ceil(cluster.memory_gb * 1024)}M",
        "requeue": True,
    }
    theirs = _users_options(cluster)
    if theirs.get("gres") and ours["gres"] and _users_gpus(cluster) is None:
        # It asks for something else, such as local scratch space, and the GPU is still wanted.
        theirs["gres"] = f"{ours['gres']},{theirs['gres']}"
    replaced = {other for option in _given(theirs) for other in _kind_of(option)}
    kept = {option: value for option, value in ours.items() if option not in replaced}
    return _given({**kept, **theirs, "cluster": None, "clusters": cluster_name(cluster) or None})


def executor_parameters(config: Config) -> dict[str, Any]:
    """In the names of submitit's `SlurmExecutor`."""
    cluster, options = config.cluster, sbatch_options(config)
    # Left to itself, srun starts as many copies as fit into a whole node or a hyperthreaded core.
    srun_args = ["--nodes=1", "--ntasks=1", "--export=ALL"]
    if "cpus-per-task" in options:
        # Since SLURM 22.05, srun does not inherit this from sbatch.
        srun_args.append(f"--cpus-per-task={options['cpus-per-task']}")
    carried = {key: value for key, value in os.environ.items() if key.startswith(_CARRIED)}
    return {
        "nodes": 1,
        "time": cluster.minutes,
        "signal_delay_s": cluster.signal_seconds,
        "srun_args": [*srun_args, *cluster.srun_args],
        "setup": [*(f"export {shlex.quote(f'{k}={v}')}" for k, v in sorted(carried.items())), *cluster.setup],
        "stderr_to_stdout": True,
        "wckey": None,
        "additional_parameters": options,
    }


def sbatch_environment(config: Config) -> dict[str, str]:
    """This process's, less what would overrule the job script."""
    options = [*sbatch_options(config), *_RESERVED, "gres", "open-mode", "ignore-pbs", "clusters"]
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
    """By default, SLURM's own defaults."""

    array_size: int = 1001
    free_jobs: int = 10_000
    own_jobs: int = 0


def read_limits(cluster: Cluster) -> Limits:
    name = cluster_name(cluster)
    text = ask("scontrol", "show", "config", cluster=name)

    def setting(pattern: str, default: int) -> int:
        found = re.search(pattern + r"\s*=\s*(\d+)", text, re.MULTILINE)
        return int(found[1]) if found else default

    size = setting("^MaxArraySize", Limits.array_size)
    # Jobs that have ended count against MaxJobCount until SLURM forgets them.
    options = ("--noheader", "--all", "--array", "--states=all", "--format=%u %t")
    jobs = ask("squeue", *options, cluster=name).splitlines()
    own = {f"{getpass.getuser()} {state}" for state in ("PD", "R", "S", "CG", "CF")}
    return Limits(
        array_size=max(1, min(size, setting("max_array_tasks", size))),
        free_jobs=setting("^MaxJobCount", Limits.free_jobs) - len(jobs) - 1,
        own_jobs=sum(job.strip() in own for job in jobs),
    )


def divide(runs: int, cluster: Cluster, limits: Limits) -> tuple[list[range], list[range]]:
    """The runs of each task, and the tasks of each array. Tasks grow if there would be too many."""
    room = limits.free_jobs
    if cluster.max_submitted_tasks is not None:
        room = min(room, cluster.max_submitted_tasks - limits.own_jobs)
    if room < 1:
        raise InputError("The queue has no room for another job. Launch again once some have ended.")
    tasks = _pieces(runs, max(cluster.runs_per_task or 1, math.ceil(runs / room)))
    return tasks, _pieces(len(tasks), limits.array_size)


def _pieces(total: int, size: int) -> list[range]:
    return [range(start, min(start + size, total)) for start in range(0, total, size)]
