"""A site's settings and limits, and how runs are packed to fit them."""

import getpass
import math
import re
from dataclasses import dataclass
from typing import Any

from disweep import checks
from disweep.config import Cluster, Config
from disweep.errors import InputError
from disweep.sweep.slurm.queue import ask

_NAMES = ("partition", "account", "qos", "constraint", "gpu_type")
# Ours to set: the queue is searched by name, a task finds its runs by index, and the rest carry the signal.
_RESERVED_OPTIONS = ("array", "job-name", "output", "error", "signal", "time", "no-requeue", "wait")
# SLURM may send the warning up to a minute early, and a task needs some time to do anything at all.
_LEAST_WORKING_SECONDS = 90


@dataclass(frozen=True)
class Limits:
    """By default, SLURM's own defaults."""

    array_size: int = 1001
    free_jobs: int = 10_000
    own_jobs: int = 0


def check(cluster: Cluster) -> None:
    checks.whole("cluster.runs_per_task", cluster.runs_per_task)
    if cluster.minutes * 60 < cluster.signal_seconds + _LEAST_WORKING_SECONDS:
        least = math.ceil((cluster.signal_seconds + _LEAST_WORKING_SECONDS) / 60)
        raise InputError(
            f"cluster.minutes={cluster.minutes} is too near the warning, which comes "
            f"{cluster.signal_seconds} s before the time limit: a task would stop as it starts. "
            f"Give it {least} minutes or more."
        )
    for option in cluster.sbatch:
        if not re.fullmatch(r"[a-z][a-z_-]+", str(option)) or option.replace("_", "-") in _RESERVED_OPTIONS:
            raise InputError(
                f"cluster.sbatch cannot set '{option}'. docs/cluster.md lists what disweep sets itself."
            )
    for key, value in {**{name: getattr(cluster, name) for name in _NAMES}, **cluster.sbatch}.items():
        if not str(value).isprintable() or "'" in str(value):
            raise InputError(f"The cluster's {key} must be one line without quotes, not {value!r}.")


def require_slurm() -> None:
    ask("sbatch", "--version")


def gpus_per_task(config: Config) -> int:
    gpus = config.cluster.gpus
    return int(config.device != "cpu") if gpus is None else int(gpus)


def read_limits() -> Limits:
    text = ask("scontrol", "show", "config")

    def setting(pattern: str, default: int) -> int:
        found = re.search(pattern + r"\s*=\s*(\d+)", text, re.MULTILINE)
        return int(found[1]) if found else default

    size = setting("^MaxArraySize", Limits.array_size)
    # Jobs that have ended count against MaxJobCount until SLURM forgets them.
    jobs = ask("squeue", "--noheader", "--all", "--array", "--states=all", "--format=%u %t").splitlines()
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


def sbatch_parameters(config: Config) -> dict[str, Any]:
    """In the names of submitit's `SlurmExecutor`."""
    cluster, gpus = config.cluster, gpus_per_task(config)
    kind = f"{cluster.gpu_type}:" if cluster.gpu_type else ""
    return {
        **{name: str(getattr(cluster, name)) for name in _NAMES[:4] if getattr(cluster, name) is not None},
        "gres": f"gpu:{kind}{gpus}" if gpus else None,
        "cpus_per_task": cluster.cpus,
        # Since SLURM 22.05, srun does not inherit this from sbatch.
        "srun_args": [f"--cpus-per-task={cluster.cpus}"],
        "mem": f"{math.ceil(cluster.memory_gb * 1024)}M",
        "time": cluster.minutes,
        "signal_delay_s": cluster.signal_seconds,
        "setup": cluster.setup,
        "stderr_to_stdout": True,
        "wckey": None,
        "additional_parameters": {"requeue": True, **cluster.sbatch},
    }
