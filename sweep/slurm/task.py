"""What one array task does on its node."""

import os
import platform
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import submitit
import torch

from disweep import factory
from disweep.common import console
from disweep.common.errors import InputError
from disweep.common.fence import Fence, ReplacedError
from disweep.common.text import counted
from disweep.config import Config
from disweep.models.cpu.threads import usable_cores
from disweep.results.locks import is_locked
from disweep.sweep import devices
from disweep.sweep.execution.pack import Observer, Outcome, Pack, scorers_beside
from disweep.sweep.execution.signals import StopRequest, stop_on
from disweep.sweep.jobs import Job, read_plan
from disweep.sweep.provenance import code_digest
from disweep.sweep.run import results
from disweep.sweep.run.state import cause_of
from disweep.sweep.slurm import nodes, queue
from disweep.sweep.slurm.queue import REQUEUE_REQUEST
from disweep.sweep.slurm.site import gpus_per_task

TIME_LIMIT = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
"""The signal that SLURM sends `cluster.signal_seconds` before the time limit."""
# After this a task gives its GPU back, and tries again when SLURM next starts it.
_SECONDS_FOR_A_LOCK = 300


class RunsFailedError(Exception):
    """Raised once the whole pack has had its turn, so that SLURM shows the task as FAILED."""


@contextmanager
def requeued_if_stopped() -> Iterator[StopRequest]:
    """Around work that checkpoints when it is asked to stop. The job then ends in the way that resumes it."""
    with stop_on(TIME_LIMIT) as stop:
        yield stop
        must_requeue = bool(stop) and _must_requeue(stop)
    if must_requeue:
        # submitit's handler is back: it requeues the job, or raises if that has happened too often.
        try:
            signal.raise_signal(TIME_LIMIT)
        except (subprocess.SubprocessError, FileNotFoundError):
            _ask_script_to_requeue()
    if stop:
        raise SystemExit(128 + stop.signals[0])


def _must_requeue(stop: StopRequest) -> bool:
    """Whether it falls to the job to requeue itself. During a preemption's grace time, this waits."""
    while signal.SIGTERM in stop.signals:
        received, job = len(stop.signals), {}
        with suppress(InputError):
            job = queue.show("job", submitit.JobEnvironment().job_id)
        if job.get("JobState", "RUNNING") != "RUNNING":
            # Cancelled or requeued, unless the checkpoints took longer than the warning gave them.
            return job.get("Reason") == "TimeLimit"
        if TIME_LIMIT in stop.signals or (job and job.get("PreemptTime", "None") == "None"):
            break
        # SLURM requeues a preempted job only if it has to end it. One that exits first has FAILED.
        console.say("Checkpointed. Waiting for SLURM to end this job.")
        while len(stop.signals) == received:
            time.sleep(0.2)
    return TIME_LIMIT in stop.signals


def _ask_script_to_requeue(avoid: str = "") -> None:
    """Have the job script requeue this job once the task has ended, and keep it off the nodes `avoid`.

    The script tries several times, and it has SLURM's commands even if the task runs in a container.
    """
    environment = submitit.JobEnvironment()
    (environment.paths.folder / f"{environment.job_id}.{REQUEUE_REQUEST}").write_text(avoid)


@dataclass
class Task(submitit.helpers.Checkpointable):
    """One array task. submitit pickles this, so it only points into the frozen plan.

    Queued jobs depend on its name.
    """

    launch_folder: str
    number: int
    plus_array_index: bool = False
    """Whether `number` is that of the array's first task, so that one file can serve them all."""
    work: Literal["all", "training", "scoring"] = "all"

    def __call__(self) -> None:
        environment = submitit.JobEnvironment()
        # Should srun start several copies, only the first can requeue the job.
        if environment.global_rank:
            return
        index = int(environment.array_task_id or 0) if self.plus_array_index else 0
        launch = Path(self.launch_folder)
        try:
            with requeued_if_stopped() as stop, closing(_TaskWatch(launch, environment.job_id)) as watch:
                jobs = jobs_of_task(launch, self.number + index)
                outcomes = self._work_through(jobs, stop, watch)
        except ReplacedError:
            console.say("SLURM has started this task again elsewhere, so this copy ends.")
            return
        except _RequeueError as later:
            console.say(str(later))
            _ask_script_to_requeue(later.avoid)
            raise SystemExit(1) from None
        failures = sum(outcome.status in ("failed", "skipped") for outcome in outcomes)
        # SLURM starts a scoring task at once only if its training task succeeds. The former fails instead.
        if failures and self.work != "training":
            raise RunsFailedError(f"{counted(failures, 'run')} failed; see `disweep status`")

    def _work_through(self, jobs: Sequence[Job], stop: StopRequest, watch: "_TaskWatch") -> list[Outcome]:
        """A node that hangs may keep a run's lock, so such a run is tried until the lock is free."""
        config, outcomes, deadline = jobs[0].config, [], None
        watch.may_requeue = int(os.environ.get("SLURM_RESTART_COUNT", 0)) < config.cluster.max_requeues
        while True:
            ended = self._pack(jobs, stop, watch)
            outcomes += [outcome for outcome in ended if outcome.status != "busy"]
            jobs = [outcome.job for outcome in ended if outcome.status == "busy"]
            if not jobs or stop:
                return outcomes
            deadline = deadline or time.monotonic() + _SECONDS_FOR_A_LOCK
            while not stop and all(is_locked(job.folder) and not results.is_finished(job) for job in jobs):
                if time.monotonic() > deadline:
                    if not watch.may_requeue:
                        raise RunsFailedError(f"Another process still holds {jobs[0].label}.")
                    raise _RequeueError(f"Another process holds {jobs[0].label}. This task is requeued.")
                time.sleep(2)
            if not (jobs := [job for job in jobs if not results.is_finished(job)]):
                return outcomes

    def _pack(self, jobs: Sequence[Job], stop: StopRequest, watch: "_TaskWatch") -> list[Outcome]:
        config, cpus = jobs[0].config, cpus_of_job()
        if self.work == "scoring":
            return Pack([], stop, watch, scorers=cpus).run(jobs, _check_code)

        def check(job: Job) -> None:
            _check_code(job)
            devices_of(config)

        # If the GPU is unusable, `check` says so for each run, which is where `disweep status` looks.
        on = devices.choose_devices("cpu")
        with suppress(InputError, RuntimeError):
            on = devices_of(config)
        on_gpu, only_encodes = on[0].type == "cuda", self.work == "training"
        at_once, threads = (config.cluster.runs_at_once, 1) if on_gpu else (1, config.threads or cpus)
        scorers = 0 if only_encodes else max(1, cpus - 1) if on_gpu else scorers_beside(config, threads)
        with devices.configured(config, threads):
            pack = Pack(on, stop, watch, at_once=at_once, scorers=scorers, only_encodes=only_encodes)
            return pack.run(jobs, check)


class _RequeueError(Exception):
    def __init__(self, message: str, avoid: str = "") -> None:
        super().__init__(message)
        self.avoid = avoid


class _TaskWatch(Observer):
    """Logs each run that ends, and ends the pack if this node is sick or SLURM has given it up."""

    may_requeue = False

    def __init__(self, launch: Path, job_id: str) -> None:
        self._launch, self._job_id = launch, job_id
        self._node = os.environ.get("SLURMD_NODENAME") or platform.node()
        self._fence = Fence(launch / queue.LOGS / f"{job_id}.attempt", self._node)
        if self._fence.predecessor:
            nodes.record(launch, self._fence.predecessor, "it died or hung under a task", avoid=False)

    def beginning(self, job: Job) -> None:
        self._fence.check()

    def failing(self, error: Exception) -> None:
        if devices.is_device_fault(error):
            nodes.record(self._launch, self._node, cause_of(error), avoid=True)
            if self.may_requeue and (avoid := nodes.to_avoid(self._launch, self._job_id)):
                raise _RequeueError(
                    f"{self._node}: {cause_of(error)}. Going on at another node.", avoid
                ) from error

    def ended(self, outcome: Outcome) -> None:
        console.say(str(outcome))

    def close(self) -> None:
        self._fence.leave()


def jobs_of_task(launch: Path, task: int) -> list[Job]:
    """List the runs of this `task` of a `launch` folder, and set this process up to do them."""
    console.show_warnings()
    frozen = read_plan(launch)
    jobs = [frozen.jobs[index] for index in frozen.tasks[task]]
    factory.extend_import_paths(jobs[0].import_paths)
    return jobs


def devices_of(config: Config) -> list[torch.device]:
    """Choose the devices of a job of this `config`.

    A job that holds no GPU keeps off those that it can see, unless it is told `device=cuda`.
    """
    gpus = gpus_per_task(config)
    return devices.choose_devices(config.device if gpus or config.device == "cuda" else "cpu", gpus)


def cpus_of_job() -> int:
    """Count the CPUs that SLURM gave this job."""
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(usable_cores(), int(granted)) if granted else usable_cores()


def _check_code(job: Job) -> None:
    if code_digest(job.config) == job.code:
        return
    if not job.config.cluster.allow_code_change:
        raise InputError(
            "The code has changed since this run was submitted. Launch again to run it with the new code."
        )
    console.warn(f"The code has changed since {job.label} was submitted.")
