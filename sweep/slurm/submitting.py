"""Submitting a launch as job arrays, following it, and cancelling it."""

import logging
import math
import os
import shlex
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from unittest import mock

from disweep.common.console import say
from disweep.common.errors import InputError
from disweep.common.files import write_bytes
from disweep.common.text import counted, some
from disweep.config import Config
from disweep.results import records
from disweep.results.locks import FolderLock
from disweep.sweep import status
from disweep.sweep.jobs import Job, plans_in, unmet_recipes, write_plan
from disweep.sweep.run import results
from disweep.sweep.slurm import queue, site
from disweep.sweep.slurm.queue import Array

log = logging.getLogger(__name__)

_LONGEST_PAUSE_SECONDS = 60
_SECONDS_TO_LEAVE_THE_QUEUE = 90
# A later launch may differ in these without asking anything else of a run that is queued.
_NOT_FOR_THE_TASK = {"metrics", "scoring", "seed", "model_number", "study", "out", "wait", "dry_run"}


class Backlog:
    """Unfinished runs, sorted by what the queue will do for them."""

    def __init__(self, out: Path, jobs: Sequence[Job]) -> None:
        self.unclaimed: list[Job] = []
        self.to_score: list[Job] = []
        """Queued without some of the metrics that are now asked for."""
        self.out_of_reach: list[Job] = []
        """The same, but in a local launch or on another cluster, for which SLURM cannot wait."""
        self.queued = 0
        self.added_metrics: set[str] = set()
        self.changed_keys: set[str] = set()
        self.before_scoring: set[Array] = set()
        plans = plans_in(out)
        tasks = queue.live_tasks(out, plans)
        self.unplanned = [task for task in tasks if not task.jobs]
        self.cluster = site.cluster_name(jobs[0].setting.config.cluster)
        claims = status.claims(plans, tasks)
        for job in jobs:
            if job.folder in claims:
                self._add_queued(job, claims[job.folder])
            # A task may have ended since the runs were last looked at.
            elif not results.is_finished(job):
                self.unclaimed.append(job)

    def _add_queued(self, job: Job, claims: Sequence[status.Claim]) -> None:
        self.queued += 1
        now, then = job.setting.stored, claims[-1].job.setting.stored
        self.changed_keys |= {key for key in (now.keys() & then) - _NOT_FOR_THE_TASK if now[key] != then[key]}
        coming = dict(result["metrics"]) if (result := results.read_result(job.folder)) else {}
        for claim in claims:
            coming |= claim.job.setting.recipes
        if lacking := unmet_recipes({"metrics": coming}, job.setting.recipes):
            self.added_metrics.update(lacking)
            arrays = [c.task.array for c in claims if c.task and c.task.array.cluster == self.cluster]
            (self.to_score if len(arrays) == len(claims) else self.out_of_reach).append(job)
            self.before_scoring.update(arrays)


def preview(out: Path, jobs: Sequence[Job]) -> list[str]:
    """What `submit` would do, for a dry run."""
    cluster, lines = jobs[0].config.cluster, []
    try:
        limits, backlog = site.read_limits(cluster), Backlog(out, jobs)
        wanted = len(backlog.unclaimed) + len(backlog.to_score)
        lines += [f"{backlog.queued} queued already"] if backlog.queued else []
    except InputError:
        limits, wanted = site.Limits(), len(jobs)
        lines.append("SLURM did not answer, so its default limits are assumed")
    if wanted:
        tasks, arrays = site.divide(wanted, cluster, limits)
        lines.append(f"{counted(len(tasks), 'task')} of up to {counted(len(tasks[0]), 'run')}")
        lines.append(f"{counted(len(arrays), 'array')} of up to {counted(len(arrays[0]), 'task')}")
    return lines


def check_log_path(out: Path) -> None:
    if any(mark in str(out) for mark in "%'\\") or not str(out).isprintable():
        raise InputError(
            f"SLURM cannot write its logs under {out}: choose a path without %, \\, quotes or line breaks."
        )


def submit(out: Path, jobs: Sequence[Job]) -> None:
    """Submit those of `jobs` that are neither finished nor queued, and the scores that queued ones lack."""
    check_log_path(out)
    (out / records.LAUNCHES).mkdir(exist_ok=True)
    # Whoever comes second finds the first one's tasks in the queue.
    with FolderLock(out / records.LAUNCHES, patience=math.inf):
        backlog = Backlog(out, jobs)
        added = some(sorted(backlog.added_metrics), 6) if backlog.added_metrics else ""
        if backlog.changed_keys:
            keys = some(sorted(backlog.changed_keys), 6)
            say(
                f"Queued runs keep their earlier settings of {keys}. To change them, cancel and launch again."
            )
        if backlog.unclaimed:
            summary = _submit_launch(out, backlog.unclaimed, _clear_unplanned(backlog))
            print(f"Submitted {summary}; {backlog.queued:,} queued already.")
        if backlog.to_score:
            summary = _submit_launch(out, backlog.to_score, [array.id for array in backlog.before_scoring])
            print(f"Submitted {summary}, to add {added} once the tasks that are queued for them have ended.")
    if backlog.out_of_reach:
        raise InputError(
            f"Still to do: {added} for {counted(len(backlog.out_of_reach), 'run')} that a launch outside "
            "this cluster's queue is working on. Launch again when that one has ended."
        )
    if backlog.unclaimed or backlog.to_score:
        print(f"Watch them with: disweep status {shlex.quote(str(out))}")
    else:
        print(
            f"Nothing to submit: {counted(backlog.queued, 'run')} queued or running, and the rest finished."
        )


def _clear_unplanned(backlog: Backlog) -> list[int]:
    """Deal with the tasks of damaged plans, which may hold any run. Returns the arrays to wait for."""
    # A plan that only this user may not read is none the worse for its tasks.
    unreadable = {
        task.array for task in backlog.unplanned if _exists_unreadable(task.array.launch / records.PLAN)
    }
    if doomed := [t for t in backlog.unplanned if not t.is_running and t.array not in unreadable]:
        say(f"Cancelling {counted(len(doomed), 'waiting task')} of a damaged plan, which could not start.")
        queue.cancel((task.array for task in doomed), "--state=PENDING")
    awaited = unreadable | {task.array for task in backlog.unplanned if task.is_running}
    if awaited:
        say("The new tasks wait for those of the plan that cannot be read, which may hold the same runs.")
    return [array.id for array in awaited if array.cluster == backlog.cluster]


def _exists_unreadable(path: Path) -> bool:
    return os.access(path, os.F_OK) and not os.access(path, os.R_OK)


def _submit_launch(out: Path, jobs: Sequence[Job], after: Sequence[int]) -> str:
    from disweep.sweep.slurm.task import Task

    config = jobs[0].config
    tasks, arrays = site.divide(len(jobs), config.cluster, site.read_limits(config.cluster))
    if len(tasks[0]) > (config.cluster.runs_per_task or 1):
        say(f"Packing {len(tasks[0])} runs into a task, to stay within the queue's limit on jobs.")
    frozen = write_plan(out, jobs, tasks, arrays)
    ids: list[int] = []
    for number, array in enumerate(arrays):
        task = Task(str(frozen.folder), array.start, plus_array_index=True)
        try:
            ids.append(
                submit_array(frozen.folder, frozen.array_name(number), config, task, len(array), after)
            )
        except InputError as error:
            raise InputError(
                f"Array {number + 1} of {len(arrays)}: {error}\n"
                "Launch again when that is mended; what is queued is not submitted twice."
            ) from error
        if config.cluster.max_concurrent_tasks:
            # SLURM caps each array on its own, so under a cap they take turns.
            after = ids[-1:]
    return (
        f"{counted(len(jobs), 'run')} as {counted(len(tasks), 'task')} in "
        f"{counted(len(arrays), 'array')} (SLURM {', '.join(map(str, ids))})"
    )


def submit_array(
    launch: Path, name: str, config: Config, task: Callable[[], None], count: int, after: Sequence[int] = ()
) -> int:
    """Queue `count` calls of `task`, to start once the jobs `after` have ended. Returns the array's id."""
    import submitit
    from submitit.core.utils import FailedJobError, FailedSubmissionError

    cluster, logs = config.cluster, launch / queue.LOGS
    logs.mkdir(exist_ok=True)
    write_bytes(logs / queue.CLUSTER, site.cluster_name(cluster).encode())
    parameters = site.executor_parameters(config)
    parameters["setup"].insert(0, _keep_spare(logs / f"{name}.pkl", config, task))
    if after:
        options = parameters["additional_parameters"]
        conditions = [options.get("dependency"), f"afterany:{':'.join(map(str, sorted(after)))}"]
        options["dependency"] = ",".join(str(condition) for condition in conditions if condition)
    executor = submitit.SlurmExecutor(logs, cluster.max_requeues)
    executor.update_parameters(
        **parameters, job_name=name, array_parallelism=cluster.max_concurrent_tasks or count
    )
    try:
        with mock.patch.dict(os.environ, site.sbatch_environment(config), clear=True):
            return int(executor.submit_array([task] * count)[0].job_id.partition("_")[0])
    except (FailedJobError, FailedSubmissionError) as error:
        # An overloaded controller can fail to answer in time, and queue the job all the same, then or soon.
        with suppress(InputError):
            for pause in (0, 1, 2) if "timed out" in str(error) else (0,):
                time.sleep(pause)
                if found := queue.ids_named(name, site.cluster_name(cluster)):
                    return found[0]
        reason = " ".join(line for line in str(error).splitlines() if "error" in line) or str(error)
        raise InputError(f"SLURM did not confirm the job: {reason}") from error


def _keep_spare(path: Path, config: Config, task: Callable[[], None]) -> str:
    """Store `task`, and return the shell line with which a job puts it in place if its own file is missing.

    submitit names a job's file only once sbatch has answered. If it never does, or the launch is killed just
    then, the jobs that were queued would all die for want of it.
    """
    from submitit.helpers import DelayedSubmission

    submission = DelayedSubmission(task)
    submission.set_timeout(config.cluster.minutes, config.cluster.max_requeues)
    submission.dump(path)
    job = "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"
    own = f'{shlex.quote(str(path.parent))}/"{job}"_submitted.pkl'
    return f'(own={own}; [ -e "$own" ] || cp "${{own%/*}}"/{path.name} "$own")'


def follow(out: Path, jobs: Sequence[Job]) -> int:
    """Wait until none of `jobs` is in the queue. Returns 1 if one of them has no result by then."""
    folders, plans = {job.folder for job in jobs}, plans_in(out)
    pause, last_line = 1.0, ""
    while True:
        time.sleep(pause)
        pause = min(pause * 1.1, _LONGEST_PAUSE_SECONDS)
        try:
            tasks = queue.live_tasks(out, plans)
        except InputError as error:
            log.warning("%s", error)
            continue
        counts = Counter(run.state for run in status.survey(out, plans, tasks) if run.folder in folders)
        line = ", ".join(f"{counts[state]:,} {state}" for state in status.STATES if counts[state])
        if line != last_line:
            say(last_line := line)
        if not any(job.folder in folders for task in tasks for job in task.jobs):
            return int(counts["done"] + counts["diverged"] < len(folders))


def cancel(out: Path) -> int:
    """Cancel the tasks that were launched into `out`, and no others. Returns how many there were."""
    plans = plans_in(out)
    tasks = queue.live_tasks(out, plans)
    queue.cancel(task.array for task in tasks)
    # Until they have left, a new launch would take their runs for queued.
    deadline = time.monotonic() + _SECONDS_TO_LEAVE_THE_QUEUE
    while tasks and (left := queue.live_tasks(out, plans)):
        if time.monotonic() > deadline:
            log.warning(
                "SLURM still has %s. A launch counts their runs as queued.", counted(len(left), "task")
            )
            break
        time.sleep(1)
    return len(tasks)
