"""Asking SLURM what is queued. The queue is the only ledger, and sacct is never needed."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from disweep.errors import InputError
from disweep.sweep.planning.plan import Job, Plan

_PATIENCE_SECONDS = 120


def ask(*command: str) -> str:
    program = f"SLURM's {command[0]}"
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE_SECONDS)
    except FileNotFoundError as error:
        raise InputError(f"{program} is not on the PATH. Use this on the cluster's login node.") from error
    except subprocess.TimeoutExpired as error:
        raise InputError(f"{program} did not answer in {_PATIENCE_SECONDS} s. Try again.") from error
    if answer.returncode:
        reason = answer.stderr.strip().splitlines()[-1:] or [f"exit status {answer.returncode}"]
        raise InputError(f"{program} failed: {reason[0]}")
    return answer.stdout


@dataclass(frozen=True)
class LiveTask:
    """A task that is pending, running or being requeued."""

    array_id: str
    is_running: bool
    jobs: Sequence[Job]


def live_tasks(plans: Sequence[Plan]) -> list[LiveTask]:
    arrays = {
        plan.array_name(number): (plan, array) for plan in plans for number, array in enumerate(plan.arrays)
    }
    if not arrays:
        return []
    # The states are spelt out, because a site or user may set SQUEUE_STATES to include jobs that have ended.
    listing = ask(
        "squeue",
        "--noheader",
        "--all",
        "--array",
        "--states=PD,R,S,CG,CF,RQ,RH,RF,RS,RD,SE,SI,SO,ST",
        f"--name={','.join(arrays)}",
        "--format=%j|%K|%F|%T",
    )
    tasks = []
    for line in listing.splitlines():
        name, index, array_id, state = line.strip().split("|")
        plan, array = arrays[name]
        # submitit submits an array of one task as a plain job, which has no index.
        runs = plan.tasks[array[int(index) if index.isdigit() else 0]]
        tasks.append(LiveTask(array_id, state == "RUNNING", plan.jobs[runs.start : runs.stop]))
    return tasks
