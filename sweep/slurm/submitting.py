"""Submitting a launch as job arrays, and cancelling it."""

import math
import os
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from unittest import mock

from disweep.common.console import note, say, warn
from disweep.common.errors import InputError
from disweep.common.files import write_bytes
from disweep.common.text import counted, listed, some
from disweep.config import Config
from disweep.results import records
from disweep.results.folder import RunFolder
from disweep.results.locks import FolderLock
from disweep.sweep.jobs import Job, Plan, plans_in, seed_by_seed, unmet_recipes, write_plan
from disweep.sweep.run import results, scoring, twins
from disweep.sweep.slurm import queue, site
from disweep.sweep.slurm.queue import Array

_JOB_ID = "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"
_SECONDS_TO_LEAVE_THE_QUEUE = 90
# A later launch may differ in these without asking anything else of a run that is queued.
_NOT_FOR_THE_TASK = {"metrics", "scoring", "seed", "model_number", "study", "out", "wait", "dry_run"}


class Backlog:
    """The unfinished `jobs` of the results folder `out`, sorted by what the queue will do for them."""

    def __init__(self, out: Path, jobs: Sequence[Job]) -> None:
        self.unclaimed: list[Job] = []
        self.encoded: list[Job] = []
        """In no task either, but in need of a scoring task alone."""
        self.to_score: list[Job] = []
        """Queued without some of the metrics that are now asked for."""
        self.out_of_reach: list[Job] = []
        """The same, but in a local launch or on another cluster, for which SLURM cannot wait."""
        self.queued = 0
        self.added_metrics: set[str] = set()
        self.changed_keys: set[str] = set()
        self.before_scoring: set[Array] = set()
        self.plans = plans = plans_in(out)
        self.tasks = tasks = queue.live_tasks(out, plans)
        self.unplanned = [task for task in tasks if not task.jobs]
        self.cluster = site.cluster_name(jobs[0].setting.config.cluster)
        claims = queue.queued_runs(plans, tasks)
        is_split = scores_apart(jobs)
        for job in jobs:
            if job.folder in claims:
                self._add_queued(job, claims[job.folder])
            # A task may have ended since the runs were last looked at.
            elif not results.is_finished(job):
                (self.encoded if is_split and scoring.awaits_scores(job) else self.unclaimed).append(job)

    def _add_queued(self, job: Job, claims: Sequence[queue.QueuedRun]) -> None:
        self.queued += 1
        now, then = job.setting.stored, claims[-1].job.setting.stored
        self.changed_keys |= {key for key in (now.keys() & then) - _NOT_FOR_THE_TASK if now[key] != then[key]}
        coming = dict(result["metrics"] if (result := RunFolder(job.folder).usable_result()) else {})
        for claim in claims:
            coming |= claim.job.setting.recipes
        if lacking := unmet_recipes({"metrics": coming}, job.setting.recipes):
            self.added_metrics.update(lacking)
            arrays = [
                c.task.array
                for c in claims
                if c.task and c.task.array.id and c.task.array.cluster == self.cluster
            ]
            (self.to_score if len(arrays) == len(claims) else self.out_of_reach).append(job)
            self.before_scoring.update(arrays)


def preview(out: Path, jobs: Sequence[Job]) -> list[str]:
    """Say what `submit` would do with `jobs` in `out`, for a dry run."""
    cluster, lines = jobs[0].config.cluster, []
    try:
        limits, backlog = site.read_limits(cluster), Backlog(out, jobs)
        wanted = [*backlog.unclaimed, *backlog.encoded, *backlog.to_score]
        lines += [f"{backlog.queued} queued already"] if backlog.queued else []
    except InputError:
        limits, wanted = site.Limits(), list(jobs)
        lines.append("SLURM did not answer, so its default limits are assumed")
    if wanted:
        tasks, arrays = divide(wanted, limits)
        lines.append(
            f"{counted(len(tasks), 'task')} of up to {counted(max(map(len, tasks)), 'run')}, seed by seed"
        )
        lines.append(f"{counted(len(arrays), 'array')} of up to {counted(len(arrays[0]), 'task')}")
        lines += [f"as many tasks again in {cluster.scoring_partition}, which score"] * scores_apart(wanted)
    return lines


def check_log_path(out: Path) -> None:
    """Refuse a results folder `out` whose path SLURM would misread."""
    if any(mark in str(out) for mark in "%'\\") or not str(out).isprintable():
        raise InputError(
            f"SLURM cannot write its logs under {out}: choose a path without %, \\, quotes or line breaks."
        )


def submit(out: Path, jobs: Sequence[Job]) -> None:
    """Submit the `jobs` in `out` that are neither finished nor queued, and scores that queued ones lack."""
    check_log_path(out)
    if scores_apart(jobs):
        # Or the training tasks would be queued before SLURM refuses the others.
        site.check_accepted(site.for_scoring(jobs[0].config), "scoring tasks")
    (out / records.LAUNCHES).mkdir(exist_ok=True)
    # Whoever comes second finds the first one's tasks in the queue.
    with FolderLock(out / records.LAUNCHES, patience=math.inf):
        backlog = Backlog(out, jobs)
        queue.mark_ended(backlog.plans, backlog.tasks)
        if released := queue.release_faults(backlog.tasks):
            print(f"Released {counted(released, 'task')} that SLURM held after a node's fault.")
        for sentence in queue.about_colleagues(backlog.tasks):
            note(sentence)
        added = some(sorted(backlog.added_metrics), 6) if backlog.added_metrics else ""
        if backlog.changed_keys:
            keys = some(sorted(backlog.changed_keys), 6)
            note(
                f"Queued runs keep their earlier settings of {keys}. To change them, cancel and launch again."
            )
        if backlog.unclaimed:
            summary = _submit_launch(out, backlog.unclaimed, _clear_unplanned(backlog))
            print(f"Submitted {summary}; {backlog.queued:,} queued already.")
        if backlog.encoded:
            print(f"Submitted {_submit_launch(out, backlog.encoded, (), trains=False)}.")
        if backlog.to_score:
            summary = _submit_launch(out, backlog.to_score, [array.id for array in backlog.before_scoring])
            print(f"Submitted {summary}, to add {added} once the tasks that are queued for them have ended.")
    if backlog.out_of_reach:
        raise InputError(
            f"Still to do: {added} for {counted(len(backlog.out_of_reach), 'run')} that a launch outside "
            "this cluster's queue is working on. Launch again when that one has ended."
        )
    if backlog.unclaimed or backlog.encoded or backlog.to_score:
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


def scores_apart(jobs: Sequence[Job]) -> bool:
    """Whether tasks of their own score `jobs`, in `cluster.scoring_partition`."""
    has_partition = jobs[0].setting.config.cluster.scoring_partition is not None
    return has_partition and any(job.setting.config.metrics for job in jobs)


def divide(jobs: Sequence[Job], limits: site.Limits) -> tuple[list[list[Job]], list[range]]:
    """Return the runs of each task and the tasks of each array, for `jobs` in a queue with these `limits`."""
    models = twins.grouped(seed_by_seed(jobs))
    return site.divide(models, jobs[0].setting.config.cluster, limits, 1 + scores_apart(jobs))


def _submit_launch(out: Path, jobs: Sequence[Job], after: Sequence[int], *, trains: bool = True) -> str:
    from disweep.sweep.slurm.task import Task

    config, is_split = jobs[0].config, scores_apart(jobs)
    tasks, arrays = divide(jobs, site.read_limits(config.cluster))
    if (most := max(len(twins.grouped(task)) for task in tasks)) > (config.cluster.runs_per_task or 1):
        note(f"Packing {most} runs into a task, to stay within the queue's limit on jobs.")
    stops = list(accumulate(map(len, tasks)))
    spans = [range(stop - len(task), stop) for task, stop in zip(tasks, stops, strict=True)]
    plan = write_plan(out, [job for task in tasks for job in task], spans, arrays)
    ids: list[int] = []
    for number, array in enumerate(arrays):
        task = Task(
            str(plan.folder), array.start, plus_array_index=True, work="training" if is_split else "all"
        )
        condition = f"afterany:{':'.join(map(str, sorted(after)))}" if after else ""
        try:
            if trains:
                ids.append(submit_array(plan, plan.array_name(number), config, task, len(array), condition))
                # A scoring task follows its own training task, or the whole array if that task fails.
                condition = f"aftercorr:{ids[-1]}?" * (len(array) > 1) + f"afterany:{ids[-1]}"
                if config.cluster.max_concurrent_tasks:
                    # SLURM caps each array on its own, so under a cap they take turns.
                    after = ids[-1:]
            if is_split:
                name, scorer = plan.array_name(number, scores=True), replace(task, work="scoring")
                ids.append(submit_array(plan, name, site.for_scoring(config), scorer, len(array), condition))
        except InputError as error:
            raise InputError(
                f"Array {number + 1} of {len(arrays)}: {error}\n"
                "Launch again when that is mended; what is queued is not submitted twice."
            ) from error
    scorers = f", {'with as many' if trains else 'only'} to score in {config.cluster.scoring_partition}"
    return (
        f"{counted(len(jobs), 'run')} as {counted(len(tasks), 'task')} in {counted(len(arrays), 'array')}"
        f"{scorers * is_split} (SLURM {', '.join(map(str, ids))})"
    )


def submit_array(
    plan: Plan, name: str, config: Config, task: Callable[[], None], count: int, condition: str = ""
) -> int:
    """Queue an array, and return its id.

    Args:
        plan: The launch that it belongs to.
        name: The array's name in the queue.
        config: Has the site's settings.
        task: What each of its jobs calls.
        count: The number of its jobs.
        condition: SLURM's dependency, on which they start.
    """
    import submitit
    from submitit.core.utils import FailedJobError, FailedSubmissionError

    cluster, logs = config.cluster, plan.folder / queue.LOGS
    logs.mkdir(exist_ok=True)
    write_bytes(logs / queue.CLUSTER, site.cluster_name(cluster).encode())
    parameters = site.executor_parameters(config)
    parameters["setup"].insert(0, _keep_spare(logs / f"{name}.pkl", config, task))
    parameters["teardown"] = _requeue_on_request(logs, list(map(plan.array_name, range(len(plan.arrays)))))
    if condition:
        options = parameters["additional_parameters"]
        options["dependency"] = ",".join(str(each) for each in (options.get("dependency"), condition) if each)
    executor = submitit.SlurmExecutor(logs, cluster.max_requeues, python=cluster.python)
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
    own = f'{shlex.quote(str(path.parent))}/"{_JOB_ID}"_submitted.pkl'
    return f'(own={own}; [ -e "$own" ] || cp "${{own%/*}}"/{path.name} "$own")'


def _requeue_on_request(logs: Path, names: Sequence[str]) -> list[str]:
    """Return the script's last lines. A request lists the nodes that the arrays of these `names` avoid."""
    return [
        "code=$?",
        f'job="{_JOB_ID}"',
        f'request={shlex.quote(str(logs))}/"$job".{queue.REQUEUE_REQUEST}',
        'if [ -e "$request" ]; then',
        # The requeue sends SIGTERM, and SLURM changes a job's nodes only once it is requeued.
        "    trap '' TERM",
        '    avoid=$(cat "$request"); rm -f "$request"',
        '    for pause in 1 2 4 8 16 0; do scontrol requeue "$job" && break; sleep $pause; done',
        '    unset "${!SQUEUE_@}"',
        f"    arrays=$(squeue --noheader --name={','.join(names)} --format=%F | sort -u)",
        '    for id in ${avoid:+"$job" $arrays}; do scontrol update JobId="$id" ExcNodeList="$avoid"; done',
        "fi",
        "exit $code",
    ]


def cancel(out: Path) -> int:
    """Cancel the tasks that were launched into `out`, and no others. Returns how many there were."""
    launches = out / records.LAUNCHES
    # A launch that is still submitting would be marked as ended.
    with FolderLock(launches, math.inf) if os.access(launches / records.LOCK, os.W_OK) else nullcontext():
        plans = plans_in(out)
        tasks = queue.live_tasks(out, plans)
        queue.cancel(task.array for task in tasks if not task.array.is_a_colleagues)
        spared = [
            array
            for array in {task.array for task in tasks if task.array.is_a_colleagues}
            if not _try_to_cancel(array)
        ]
        # Until they have left, a new launch would take their runs for queued.
        deadline = time.monotonic() + _SECONDS_TO_LEAVE_THE_QUEUE
        left = tasks
        while left and (left := [task for task in queue.live_tasks(out, plans) if task.array not in spared]):
            if time.monotonic() > deadline:
                warn(f"SLURM still has {counted(len(left), 'task')}. A launch counts their runs as queued.")
                break
            time.sleep(1)
        queue.mark_ended(plans, left)
    if colleagues := [task for task in tasks if task.array in spared]:
        users = listed(sorted({task.array.user for task in colleagues}))
        raise InputError(
            f"Cancelled {counted(len(tasks) - len(colleagues), 'task')}, but not the "
            f"{counted(len(colleagues), 'task')} of {users}. Ask them to run `disweep cancel` on this folder."
        )
    return len(tasks)


def _try_to_cancel(array: Array) -> bool:
    """Only an operator may cancel a colleague's job."""
    with suppress(InputError):
        if array.id and os.geteuid() == 0:
            queue.cancel([array])
            return True
    return False
