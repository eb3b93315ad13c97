"""The doctor's one job on SLURM: what it does on its node, and what the queue shows of it."""

import platform
import re
import shutil
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import submitit

from disweep import __version__
from disweep.common.console import duration, say
from disweep.common.errors import InputError
from disweep.common.files import write_json
from disweep.common.text import counted
from disweep.config import Cluster
from disweep.results import records
from disweep.results.locks import is_locked
from disweep.sweep.doctor import node_checks
from disweep.sweep.doctor.node_checks import Finding
from disweep.sweep.estimates import Timing
from disweep.sweep.jobs import Job, Plan
from disweep.sweep.provenance import code_digest
from disweep.sweep.slurm import queue, site, submitting, task
from disweep.sweep.slurm.queue import this_user

_FINDINGS = "findings.json"
_SECONDS_FOR_THE_SIGNAL = 30
# A network file system may show a node's file to other hosts only after a while.
_SECONDS_FOR_A_FILE = 10
_ALIVE = ("PENDING", "CONFIGURING", "RUNNING", "COMPLETING", "SUSPENDED", "REQUEUED")
# SLURM's reasons for which a job waits until somebody changes something.
_FOR_EVER = re.compile(
    r"Partition(Time|Node|Config|Down|Inactive)|PerJob|PerNode|Invalid|NotAllowed|Bad|Held"
)


@dataclass
class DoctorsJob(submitit.helpers.Checkpointable):
    """Runs on the node, while the doctor holds the lock on `launch_folder`."""

    launch_folder: str
    doctors_host: str

    def __call__(self) -> None:
        folder, environment = Path(self.launch_folder), submitit.JobEnvironment()
        if environment.global_rank or _read(folder).get("complete"):
            return
        with task.requeued_if_stopped() as stop:
            seen: records.Json = {"format": records.FORMAT, "findings": [], "timings": []}
            for finding in self._examine(folder, task.jobs_of_task(folder, 0)):
                seen["timings" if isinstance(finding, Timing) else "findings"].append(finding)
                write_json(folder / _FINDINGS, seen)
            write_json(folder / _FINDINGS, seen | {"complete": True})
            # The way by which the warning of the time limit comes. A container may lack the command.
            if shutil.which("scancel"):
                queue.ask("scancel", f"--signal={task.TIME_LIMIT.name}", environment.job_id)
            else:
                signal.raise_signal(task.TIME_LIMIT)
            deadline = time.monotonic() + _SECONDS_FOR_THE_SIGNAL
            while not stop:
                if time.monotonic() > deadline:
                    raise InputError(f"SLURM's {task.TIME_LIMIT.name} did not reach the task.")
                time.sleep(0.1)

    def _examine(self, folder: Path, jobs: Sequence[Job]) -> Iterator[Finding | Timing]:
        yield self._locks(folder)
        if python := jobs[0].config.cluster.python:
            yield Finding("python", "ok", f"`{python}` imports disweep {__version__} on {platform.node()}.")
        if any(code_digest(job.config) != job.code for job in jobs):
            yield Finding("code", "problem", f"{platform.node()} sees other code than the launching host.")
        config = jobs[0].config
        yield from node_checks.examine(jobs, lambda: task.devices_of(config)[0], task.cpus_of_job())

    def _locks(self, folder: Path) -> Finding:
        node = platform.node()
        if not is_locked(folder):
            text = (
                f"{node} does not see a lock that {self.doctors_host} holds. "
                "Launch from one host only, or choose another file system (on Lustre: the `flock` option)."
            )
            return Finding("locks", "warning", text)
        if node == self.doctors_host:
            return Finding("locks", "skipped", "File locks work on this host, but no other host was tried.")
        return Finding("locks", "ok", f"{node} sees a lock that {self.doctors_host} holds.")


def _read(folder: Path) -> records.Json:
    with suppress(InputError):
        return records.read_json(folder / _FINDINGS)
    return {}


def on_slurm(frozen: Plan, to_do: Sequence[Job], patience: float) -> Iterator[Finding | Timing]:
    """Submit the doctor's job, and follow it.

    Args:
        frozen: The plan of the runs to try.
        to_do: The unfinished runs of the launch that the job stands for.
        patience: The seconds to wait for the job to start.
    """
    config, name = frozen.jobs[0].config, frozen.array_name(0)
    cluster = site.cluster_name(config.cluster)
    visit = DoctorsJob(str(frozen.folder), platform.node())
    try:
        job_id = submitting.submit_array(frozen, name, config, visit, 1)
    except InputError as error:
        yield Finding("job", "problem", str(error))
        return
    try:
        say(f"Waiting for SLURM job {job_id}.")
        job = _await(frozen.folder, job_id, cluster, patience)
    finally:
        # It need not start again: SLURM holds a requeued job back for two minutes.
        with suppress(InputError):
            queue.cancel([queue.Array(job_id, name, cluster, frozen.folder)])
    yield from _outcome(frozen.folder, job, patience, config.cluster.python)
    yield from _limits(job, config.cluster, to_do or frozen.jobs)


def _await(folder: Path, job_id: int, cluster: str, patience: float) -> dict[str, str]:
    """The job's fields once it has requeued itself, has ended, or cannot be expected to start."""
    deadline = time.monotonic() + patience
    while True:
        time.sleep(2)
        job = queue.show("job", str(job_id), cluster)
        if job["JobState"] not in _ALIVE or (job["Restarts"] != "0" and _read(folder).get("complete")):
            return job
        if job["JobState"] == "PENDING" and (_FOR_EVER.search(job["Reason"]) or time.monotonic() > deadline):
            return job


def _outcome(
    folder: Path, job: dict[str, str], patience: float, python: str | None
) -> Iterator[Finding | Timing]:
    state, was_requeued = job["JobState"], job["Restarts"] != "0"
    if state == "PENDING" and not was_requeued:
        if _FOR_EVER.search(job["Reason"]):
            text = f"SLURM will not start it, for the reason {job['Reason']}. Change the cluster settings."
        else:
            text = (
                f"It did not start in {duration(patience)} (reason: {job['Reason']}). "
                "Give it longer with --patience, or choose a quicker partition."
            )
        yield Finding("job", "problem", text)
        return
    deadline = time.monotonic() + _SECONDS_FOR_A_FILE
    while not (seen := _read(folder)).get("complete") and time.monotonic() < deadline:
        time.sleep(1)
    yield from (Finding(*finding) for finding in seen.get("findings", ()))
    yield from (Timing(*timing) for timing in seen.get("timings", ()))
    if python and not seen:
        text = f"`{python}` could not import disweep. Install disweep there, or change cluster.python."
        yield Finding("python", "problem", f"{text} {_last_words(folder)}")
    elif not seen.get("complete"):
        yield Finding("job", "problem", f"It ended early, as {state}. {_last_words(folder)}")
    elif was_requeued:
        yield Finding("requeue", "ok", "The job got the time limit's signal and requeued itself.")
    else:
        text = "The job could not requeue itself, so after each time limit you would have to launch again."
        yield Finding("requeue", "problem", f"{text} {_last_words(folder)}")


def _last_words(folder: Path) -> str:
    for log in (folder / queue.LOGS).glob("*_log.out"):
        lines = [line for line in log.read_text(errors="replace").splitlines() if line.strip()]
        # srun's own last line only repeats the exit status.
        telling = [line for line in lines if "Exited with exit code" not in line]
        return f"Its log, {log}, " + (f"ends: {telling[-1]}" if telling else "is empty.")
    return "It left no log. Can the nodes write to the results folder?"


def _limits(job: dict[str, str], cluster: Cluster, runs: Sequence[Job]) -> Iterator[Finding]:
    limits, partition = site.read_limits(cluster), {}
    with suppress(InputError):
        partition = queue.show("partition", job["Partition"].partition(",")[0], site.cluster_name(cluster))
    if "CANCEL" in partition.get("PreemptMode", ""):
        yield Finding(
            "queue", "warning", "This partition cancels preempted jobs. Launch again to resume them."
        )
    try:
        tasks, arrays = submitting.divide(runs, limits)
    except InputError as error:
        yield Finding("queue", "problem", str(error))
        return
    plan = f"The runs would be {counted(len(tasks), 'task')} in {counted(len(arrays), 'array')}"
    most = _most_jobs(job, partition)
    if most is not None and len(tasks) * (1 + submitting.scores_apart(runs)) + limits.own_jobs > most:
        text = f"{plan}, but you may queue {most:,}. Set cluster.max_submitted_tasks={most}."
        yield Finding("queue", "problem", text)
    else:
        limit = "no limit on your jobs was found" if most is None else f"you may queue {most:,}"
        yield Finding(
            "queue", "ok", f"{plan}; {limit}, and the longest time is {partition.get('MaxTime', 'unknown')}."
        )


def _most_jobs(job: dict[str, str], partition: dict[str, str]) -> int | None:
    """The limit on this user's queued jobs. Only SLURM's database knows it, and a site need not have one."""
    user = [f"user={this_user()}", f"account={job['Account']}"]
    # In the order in which SLURM lets them overrule each other.
    questions = [
        ["qos", f"name={name}", "format=MaxSubmitJobsPerUser,MaxSubmitJobsPerAccount,GrpSubmitJobs"]
        for name in (partition.get("QoS", "N/A"), job["QOS"])
        if name not in ("N/A", "(null)")
    ]
    if job["QOS"] != "(null)":
        questions.append(["association", *user, "format=MaxSubmitJobs,GrpSubmitJobs"])
    for question in questions:
        with suppress(InputError):
            if found := re.findall(
                r"\d+", queue.ask("sacctmgr", "--noheader", "--parsable2", "show", *question)
            ):
                return min(map(int, found))
    return None
