"""Asking SLURM what is queued. The queue is the only ledger, and sacct is never needed."""

import os
import pwd
import re
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from disweep.common.console import warn_once
from disweep.common.errors import InputError
from disweep.common.files import owner_of
from disweep.common.text import counted
from disweep.results import records
from disweep.results.folder import RunFolder
from disweep.results.locks import is_locked
from disweep.sweep.jobs import Job, Plan, unmet_recipes

LOGS = "slurm"
"""The folder, within a launch's, of its job scripts and logs."""
CLUSTER = "cluster.txt"
"""The file, among those, that names the cluster which the launch went to. It is empty for the local one."""

REQUEUE_REQUEST = "requeue"
"""The suffix of the file, among those, by which a task asks its job script to requeue it."""

_PATIENCE_SECONDS = 120
# These would hide jobs from squeue, spare them from scancel, or put the question to another cluster.
_USERS_DEFAULTS = ("SQUEUE_", "SCANCEL_", "SCONTROL_", "SINFO_", "SACCTMGR_", "SLURM_CLUSTERS")
_LIVE_STATES = "PD,R,S,CG,CF,RQ,RH,RF,RS,RD,SE,SI,SO,ST"
_TASK_FORMAT = "%j|%K|%F|%T|%u|%r|%o"
_TASK_LINE = re.compile(
    r"^ *(disweep-([^|\n]+)-(\d+)(?:-scoring)?)\|([^|\n]*)\|(\d+)\|(\w+)\|([^|\n]*)\|([^|\n]*)\|(.*)$",
    re.MULTILINE,
)
_HOLDS_AFTER_A_FAULT = ("launch failed requeued held", "JobHoldMaxRequeue")
_ENDED = "ended"


def ask(program: str, *arguments: str, cluster: str = "") -> str:
    """Run one of SLURM's `program`s with these `arguments` against `cluster`, and return what it prints."""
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
    """Return the fields of the job or partition (`kind`) of this `name` in `cluster`.

    A value is cut at its first space.
    """
    text = ask("scontrol", "--oneliner", "show", kind, name, cluster=cluster)
    # Reversed, so that a later field of free text, such as a comment, cannot replace an earlier one.
    return dict(reversed(re.findall(r"(\S+?)=(\S*)", text)))


def ids_named(name: str, cluster: str) -> list[int]:
    """List the ids of the jobs of this `name` that `cluster` knows, ended ones included."""
    listing = ask(
        "squeue", "--noheader", "--all", "--states=all", f"--name={name}", "--format=%F", cluster=cluster
    )
    return [int(line) for line in listing.splitlines() if line.strip().isdigit()]


@dataclass(frozen=True)
class Array:
    """A job array of one launch. Its id is 0 if SLURM hides it from this user."""

    id: int
    name: str
    cluster: str
    launch: Path
    user: str = ""

    @property
    def only_scores(self) -> bool:
        """Whether its tasks score what others have trained."""
        return self.name.endswith("-scoring")

    @property
    def is_a_colleagues(self) -> bool:
        """Whether another user submitted it."""
        return self.user not in ("", this_user())


@dataclass(frozen=True)
class LiveTask:
    """A task that is pending, running or being requeued."""

    array: Array
    is_running: bool
    jobs: Sequence[Job]
    """Empty if the launch's plan is damaged."""
    id: str = ""
    reason: str = ""
    """Why it waits, in SLURM's words."""

    @property
    def is_held_by_slurm(self) -> bool:
        """Whether SLURM holds it after a node's fault. A hold that somebody asked for is none of these."""
        return self.reason.replace("_", " ") in _HOLDS_AFTER_A_FAULT


def this_user() -> str:
    """Return the name by which SLURM knows this user."""
    return pwd.getpwuid(os.geteuid()).pw_name


def live_tasks(out: Path, plans: Sequence[Plan]) -> list[LiveTask]:
    """List the tasks that were launched into `out`, whose readable plans are `plans`."""
    planned = {plan.folder.name: plan for plan in plans if plan.arrays}
    launches = {path.parent.name: path.parent for path in (out / records.LAUNCHES).glob(f"*/{LOGS}")}
    launches |= {name: plan.folder for name, plan in planned.items()}
    clusters = {name: _cluster_of(folder, planned.get(name)) for name, folder in launches.items()}
    users = {this_user(), *(user for folder in launches.values() if not (user := owner_of(folder)).isdigit())}
    tasks = []
    for cluster in sorted(set(clusters.values())):
        # Not by --name: a damaged plan does not tell how many arrays it has.
        options = ("--noheader", "--all", "--array", f"--states={_LIVE_STATES}", f"--format={_TASK_FORMAT}")
        listing = ask("squeue", *options, f"--user={','.join(sorted(users))}", cluster=cluster)
        arrays: dict[str, Array | None] = {}
        for name, launch, number, index, array_id, state, user, reason, script in _TASK_LINE.findall(listing):
            if clusters.get(launch) != cluster:
                continue
            if array_id not in arrays:
                is_ours = _is_for(launches[launch], Path(script.strip()))
                array = Array(int(array_id), name, cluster, launches[launch], user)
                arrays[array_id] = array if is_ours else None
            if live := arrays[array_id]:
                jobs = _jobs_of(planned[launch], int(number), index) if launch in planned else ()
                task_id = f"{array_id}_{index}" if index.isdigit() else array_id
                tasks.append(LiveTask(live, state == "RUNNING", jobs, task_id, reason))
        in_cluster = [plan for name, plan in planned.items() if clusters[name] == cluster]
        tasks += _hidden_tasks(in_cluster, {task.array.user for task in tasks}, cluster)
    return tasks


def _hidden_tasks(plans: Sequence[Plan], seen_users: set[str], cluster: str) -> list[LiveTask]:
    """Where SLURM shows only a user's own jobs, a colleague's count as live until they say otherwise."""
    unseen = {
        plan.folder: Array(0, plan.array_name(0), cluster, plan.folder, user)
        for plan in plans
        if (user := owner_of(plan.folder)) not in (this_user(), *seen_users)
        and any((plan.folder / LOGS).glob("*_submitted.pkl"))
        and not (plan.folder / LOGS / _ENDED).exists()
    }
    if not unseen or os.geteuid() == 0:
        return []
    if not re.search(
        r"^PrivateData\s*=.*jobs", ask("scontrol", "show", "config", cluster=cluster), re.MULTILINE
    ):
        return []
    # One that is running has had its turn at the runs that failed.
    return [
        LiveTask(unseen[plan.folder], True, jobs)
        for plan in plans
        if plan.folder in unseen
        for runs in plan.tasks
        if (jobs := [job for job in plan.jobs[runs.start : runs.stop] if _is_open(job)])
    ]


def _is_open(job: Job) -> bool:
    folder = RunFolder(job.folder)
    result = folder.usable_result()
    if result and (result["status"] == "diverged" or not unmet_recipes(result, job.setting.recipes)):
        return False
    return not has_said(folder.state(), "failed", job)


def about_colleagues(tasks: Sequence[LiveTask]) -> list[str]:
    """Give a sentence for each other user who has some of these `tasks`."""
    counts = Counter((task.array.user, not task.array.id) for task in tasks if task.array.is_a_colleagues)
    return [
        f"SLURM hides the {counted(count, 'task')} of {user} from you, so their unfinished runs count as "
        f"queued. If the tasks have ended, {user} frees the runs with `disweep cancel` or by launching again."
        if is_hidden
        else f"The queue has {counted(count, 'task')} of {user} for this folder."
        for (user, is_hidden), count in counts.items()
    ]


def mark_ended(plans: Sequence[Plan], tasks: Sequence[LiveTask]) -> None:
    """Mark this user's `plans` that have none of these live `tasks`, for colleagues who cannot see them."""
    live = {task.array.launch for task in tasks}
    for plan in plans:
        if plan.arrays and plan.folder not in live and owner_of(plan.folder) == this_user():
            with suppress(OSError):
                (plan.folder / LOGS / _ENDED).touch()


class QueuedRun(NamedTuple):
    """A run's place in a live task, or in a local launch that is under way."""

    job: Job
    task: LiveTask | None


def queued_runs(plans: Sequence[Plan], tasks: Sequence[LiveTask]) -> dict[Path, list[QueuedRun]]:
    """Give each run's places in these `tasks` and local `plans`, oldest first.

    A place at which the run has had its turn and failed is left out.
    """
    places = [
        QueuedRun(job, task)
        for task in tasks
        for job in task.jobs
        # A scoring task can do nothing for a run that no task will train.
        if not task.array.only_scores or job.encoded_path.exists()
    ]
    places += [QueuedRun(job, None) for plan in plans if is_locked(plan.folder) for job in plan.jobs]
    by_folder = defaultdict(list)
    for job, task in sorted(places, key=lambda place: place.job.launch):
        is_pending = task is not None and not task.is_running
        if is_pending or not has_said(RunFolder(job.folder).state(), "failed", job):
            by_folder[job.folder].append(QueuedRun(job, task))
    return dict(by_folder)


def has_said(said: Mapping[str, Any], state: str, job: Job) -> bool:
    """Whether a run's run.json, `said`, has this `state` from the launch of `job`."""
    return said.get("state") == state and said.get("launch") == job.launch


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
    """Return the cluster that these `sbatch` options, or else the environment, send a job to."""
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
    """Cancel `arrays`, with these further `options` of scancel."""
    # Last first: an array that waits for another would start as soon as that one is gone.
    for array in sorted(set(arrays), key=lambda array: -array.id):
        ask("scancel", *options, f"--name={array.name}", str(array.id), cluster=array.cluster)


def release_faults(tasks: Iterable[LiveTask]) -> int:
    """Release those of this user's `tasks` that SLURM holds after a node's fault. Returns their number."""
    held = [task for task in tasks if task.is_held_by_slurm and not task.array.is_a_colleagues]
    for task in held:
        ask("scontrol", "release", task.id, cluster=task.array.cluster)
    return len(held)
