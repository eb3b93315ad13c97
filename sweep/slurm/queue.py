"""Asking SLURM what is queued. The queue is the only ledger, and sacct is never needed."""

import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from disweep.common.console import warn_once
from disweep.common.errors import InputError
from disweep.results import records
from disweep.sweep.jobs import Job, Plan

LOGS = "slurm"
"""The folder, within a launch's, of its job scripts and logs."""
CLUSTER = "cluster.txt"
"""The file, among those, that names the cluster which the launch went to. It is empty for the local one."""

_PATIENCE_SECONDS = 120
# These would hide jobs from squeue, spare them from scancel, or put the question to another cluster.
_USERS_DEFAULTS = ("SQUEUE_", "SCANCEL_", "SCONTROL_", "SACCTMGR_", "SLURM_CLUSTERS")
_LIVE_STATES = "PD,R,S,CG,CF,RQ,RH,RF,RS,RD,SE,SI,SO,ST"
_TASK_LINE = re.compile(r"^ *(disweep-([^|\n]+)-(\d+))\|([^|\n]*)\|(\d+)\|(\w+)\|(.*)$", re.MULTILINE)


def ask(program: str, *arguments: str, cluster: str = "") -> str:
    name = f"SLURM's {program}"
    try:
        answer = subprocess.run(
            [program, *([f"--clusters={cluster}"] if cluster else []), *arguments],
            capture_output=True,
            errors="replace",
            timeout=_PATIENCE_SECONDS,
            env={key: value for key, value in os.environ.items() if not key.startswith(_USERS_DEFAULTS)},
        )
    except FileNotFoundError as error:
        raise InputError(f"{name} is not on the PATH. Use this on the cluster's login node.") from error
    except subprocess.TimeoutExpired as error:
        raise InputError(f"{name} did not answer in {_PATIENCE_SECONDS} s. Try again.") from error
    if answer.returncode:
        reason = answer.stderr.strip().splitlines()[-1:] or [f"exit status {answer.returncode}"]
        raise InputError(f"{name} failed: {reason[0].rstrip('.')}.")
    return answer.stdout


def show(kind: str, name: str, cluster: str = "") -> dict[str, str]:
    """The fields of a job or partition. A value is cut at its first space."""
    text = ask("scontrol", "--oneliner", "show", kind, name, cluster=cluster)
    # Reversed, so that a later field of free text, such as a comment, cannot replace an earlier one.
    return dict(reversed(re.findall(r"(\S+?)=(\S*)", text)))


def ids_named(name: str, cluster: str) -> list[int]:
    listing = ask(
        "squeue", "--noheader", "--all", "--states=all", f"--name={name}", "--format=%F", cluster=cluster
    )
    return [int(line) for line in listing.splitlines() if line.strip().isdigit()]


@dataclass(frozen=True)
class Array:
    id: int
    name: str
    cluster: str
    launch: Path


@dataclass(frozen=True)
class LiveTask:
    """A task that is pending, running or being requeued."""

    array: Array
    is_running: bool
    jobs: Sequence[Job]
    """Empty if the launch's plan is damaged."""


def live_tasks(out: Path, plans: Sequence[Plan]) -> list[LiveTask]:
    """The tasks that were launched into `out`, whose readable plans are `plans`."""
    planned = {plan.folder.name: plan for plan in plans if plan.arrays}
    launches = {path.parent.name: path.parent for path in (out / records.LAUNCHES).glob(f"*/{LOGS}")}
    launches |= {name: plan.folder for name, plan in planned.items()}
    clusters = {name: _cluster_of(folder, planned.get(name)) for name, folder in launches.items()}
    tasks = []
    for cluster in sorted(set(clusters.values())):
        # Not by --name: a damaged plan does not tell how many arrays it has.
        options = ("--noheader", "--all", "--array", f"--states={_LIVE_STATES}", "--format=%j|%K|%F|%T|%o")
        listing = ask("squeue", *options, cluster=cluster)
        arrays: dict[str, Array | None] = {}
        for name, launch, number, index, array_id, state, script in _TASK_LINE.findall(listing):
            if clusters.get(launch) != cluster:
                continue
            if array_id not in arrays:
                is_ours = _is_for(launches[launch], Path(script.strip()))
                arrays[array_id] = Array(int(array_id), name, cluster, launches[launch]) if is_ours else None
            if array := arrays[array_id]:
                jobs = _jobs_of(planned[launch], int(number), index) if launch in planned else ()
                tasks.append(LiveTask(array, state == "RUNNING", jobs))
    return tasks


def _jobs_of(plan: Plan, array: int, index: str) -> Sequence[Job]:
    # submitit submits an array of one task as a plain job, which has no index.
    runs = plan.tasks[plan.arrays[array][int(index) if index.isdigit() else 0]]
    return plan.jobs[runs.start : runs.stop]


def _cluster_of(launch: Path, plan: Plan | None) -> str:
    try:
        return (launch / LOGS / CLUSTER).read_text().strip()
    except OSError:
        # Earlier releases did not write it.
        return chosen_cluster(plan.jobs[0].setting.config.cluster.sbatch if plan else {})


def chosen_cluster(sbatch: dict[str, object]) -> str:
    """The cluster that these sbatch options, or else the environment, send a job to."""
    choices = [sbatch.get("clusters"), sbatch.get("cluster")]
    choices += [os.environ.get("SBATCH_CLUSTERS"), os.environ.get("SLURM_CLUSTERS")]
    return next((str(choice) for choice in choices if choice), "")


def _is_for(launch: Path, script: Path) -> bool:
    """A copy of a results folder has the same array names, but a job's script lies where the job works."""
    if script.parent.parent.name != launch.name:
        return True
    home = script.parents[3]
    try:
        if script.parent.parent.samefile(launch):
            return True
    except FileNotFoundError:
        # This host may mount the folder elsewhere, and taking live tasks for dead would double them.
        warn_once(
            f"Tasks were launched into {home}, which is gone. If you moved it, cancel and launch again."
        )
        return True
    except OSError:
        pass
    warn_once(f"This is a copy of {home}. The tasks that were launched there are left alone.")
    return False


def cancel(arrays: Iterable[Array], *options: str) -> None:
    # Last first: an array that waits for another would start as soon as that one is gone.
    for array in sorted(set(arrays), key=lambda array: -array.id):
        ask("scancel", *options, f"--name={array.name}", str(array.id), cluster=array.cluster)
