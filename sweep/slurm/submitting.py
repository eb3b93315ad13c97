"""Submitting a launch as job arrays, following it, and cancelling it."""

import logging
import math
import os
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

from disweep import records
from disweep.errors import InputError
from disweep.sweep import status
from disweep.sweep.execution.state import FolderLock
from disweep.sweep.messages import say
from disweep.sweep.planning import plan
from disweep.sweep.planning.plan import Job, Plan
from disweep.sweep.run import results
from disweep.sweep.slurm import queue, site
from disweep.text import counted

log = logging.getLogger(__name__)

_LONGEST_PAUSE_SECONDS = 60
_SECONDS_TO_LEAVE_THE_QUEUE = 90


def submit(out: Path, jobs: Sequence[Job]) -> None:
    """Submit those of `jobs` that are neither finished nor queued."""
    if "%" in str(out) or "'" in str(out) or not str(out).isprintable():
        raise InputError(
            f"SLURM cannot write its logs under {out}: choose a path without %, quotes or line breaks."
        )
    (out / records.LAUNCHES).mkdir(exist_ok=True)
    # Whoever comes second finds the first one's tasks in the queue.
    with FolderLock(out / records.LAUNCHES, patience=math.inf):
        plans = plan.plans_in(out)
        queued = status.queued_folders(plans, queue.live_tasks(plans))
        # A task may have ended since the runs were last looked at.
        wanted = [job for job in jobs if job.folder not in queued and not results.is_finished(job)]
        already = sum(job.folder in queued for job in jobs)
        if not wanted:
            print(f"Nothing to submit: {counted(already, 'run')} queued or running, and the rest finished.")
            return
        cluster = wanted[0].config.cluster
        tasks, arrays = site.divide(len(wanted), cluster, site.read_limits())
        if len(tasks[0]) > (cluster.runs_per_task or 1):
            say(f"Packing {len(tasks[0])} runs into a task, to stay within the queue's limit on jobs.")
        with mock.patch.dict(os.environ, _environment_for_tasks(), clear=True):
            ids = _submit_arrays(plan.freeze(out, wanted, tasks, arrays))
    print(
        f"Submitted {counted(len(wanted), 'run')} as {counted(len(tasks), 'task')} in "
        f"{counted(len(arrays), 'array')} (SLURM {', '.join(ids)}); {already:,} queued already.\n"
        f"Watch them with: disweep status {out}"
    )


def _environment_for_tasks() -> dict[str, str]:
    """Tasks must not inherit the CPU binding and memory of an allocation that they are launched from."""
    inherited = ("SLURM_", "SRUN_", "SUBMITIT_") if "SLURM_JOB_ID" in os.environ else ()
    return {k: v for k, v in os.environ.items() if k == "SLURM_CONF" or not k.startswith(inherited)}


def _submit_arrays(frozen: Plan) -> list[str]:
    import submitit
    from submitit.core.utils import FailedJobError, FailedSubmissionError

    from disweep.sweep.slurm.task import Task

    config = frozen.jobs[0].config
    cap = config.cluster.max_concurrent_tasks
    ids: list[str] = []
    for number, array in enumerate(frozen.arrays):
        executor = submitit.SlurmExecutor(frozen.folder / "slurm", config.cluster.max_requeues)
        executor.update_parameters(
            **site.sbatch_parameters(config),
            job_name=frozen.array_name(number),
            array_parallelism=cap or len(array),
            # SLURM caps each array on its own, so under a cap they take turns.
            dependency=f"afterany:{ids[-1]}" if cap and ids else None,
        )
        try:
            submitted = executor.submit_array([Task(str(frozen.folder), task) for task in array])
        except (FailedJobError, FailedSubmissionError) as error:
            reason = " ".join(line for line in str(error).splitlines() if "error" in line) or str(error)
            raise InputError(
                f"SLURM refused array {number + 1} of {len(frozen.arrays)}: {reason}\n"
                "Mend the cluster settings and launch again; what is queued is not submitted twice."
            ) from error
        ids.append(submitted[0].job_id.partition("_")[0])
    return ids


def follow(out: Path, jobs: Sequence[Job]) -> int:
    """Wait until none of `jobs` is in the queue. Returns 1 if one of them has no result by then."""
    folders, plans = {job.folder for job in jobs}, plan.plans_in(out)
    pause, last_line = 1.0, ""
    while True:
        time.sleep(pause)
        pause = min(pause * 1.1, _LONGEST_PAUSE_SECONDS)
        try:
            tasks = queue.live_tasks(plans)
        except InputError as error:
            log.warning("%s", error)
            continue
        runs = [run for run in status.survey(out, plans, tasks) if run.folder in folders]
        counts = Counter(run.state for run in runs)
        line = ", ".join(f"{counts[state]:,} {state}" for state in status.STATES if counts[state])
        if line != last_line:
            say(last_line := line)
        if not any(job.folder in folders for task in tasks for job in task.jobs):
            return int(bool(counts["failed"] or counts["missing"]))


def cancel(out: Path) -> int:
    """Cancel the tasks that were launched into `out`, and no others. Returns how many there were."""
    plans = plan.plans_in(out)
    tasks = queue.live_tasks(plans)
    if tasks:
        # Last first: an array that waits for another would start as soon as that one is gone.
        queue.ask("scancel", *sorted({task.array_id for task in tasks}, key=int, reverse=True))
        # Until they have left, a new launch would take their runs for queued.
        deadline = time.monotonic() + _SECONDS_TO_LEAVE_THE_QUEUE
        while queue.live_tasks(plans) and time.monotonic() < deadline:
            time.sleep(1)
    return len(tasks)
