"""What one array task does on its node."""

import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import submitit

from disweep import factory
from disweep.common import console
from disweep.common.errors import InputError
from disweep.common.text import counted
from disweep.config import Config
from disweep.sweep.execution.signals import StopRequest, stop_on
from disweep.sweep.jobs import Job, read_plan
from disweep.sweep.provenance import code_digest
from disweep.sweep.slurm import queue
from disweep.sweep.slurm.site import gpus_per_task

if TYPE_CHECKING:
    import torch

TIME_LIMIT = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
"""The signal that SLURM sends `cluster.signal_seconds` before the time limit."""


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
        signal.raise_signal(TIME_LIMIT)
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


@dataclass
class Task(submitit.helpers.Checkpointable):
    """submitit pickles this, so it only points into the frozen plan. Queued jobs depend on its name."""

    launch_folder: str
    number: int
    plus_array_index: bool = False
    """Whether `number` is that of the array's first task, so that one file can serve them all."""

    def __call__(self) -> None:
        environment = submitit.JobEnvironment()
        # Should srun start several copies, only the first can requeue the job.
        if environment.global_rank:
            return
        index = int(environment.array_task_id or 0) if self.plus_array_index else 0
        with requeued_if_stopped() as stop:
            failures = _run(thawed_jobs(Path(self.launch_folder), self.number + index), stop)
        if failures:
            raise RunsFailedError(f"{counted(failures, 'run')} failed; see `disweep status`")


def thawed_jobs(launch: Path, task: int) -> list[Job]:
    """The runs of a task, with this process set up to do them."""
    console.show_warnings()
    frozen = read_plan(launch)
    jobs = [frozen.jobs[index] for index in frozen.tasks[task]]
    factory.extend_import_paths(jobs[0].import_paths)
    return jobs


def devices_of(config: Config) -> "list[torch.device]":
    """A job that holds no GPU keeps off those that it can see, unless it is told `device=cuda`."""
    from disweep.sweep.devices import choose_devices

    gpus = gpus_per_task(config)
    return choose_devices(config.device if gpus or config.device == "cuda" else "cpu", gpus)


def cpus_of_job() -> int:
    from disweep.models.cpu.threads import usable_cores

    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(usable_cores(), int(granted)) if granted else usable_cores()


def _run(jobs: Sequence[Job], stop: StopRequest) -> int:
    from disweep.sweep import devices
    from disweep.sweep.execution.pack import Observer, Pack, scorers_beside

    config, cpus = jobs[0].config, cpus_of_job()

    def check(job: Job) -> None:
        _check_code(job)
        devices_of(config)

    # If the GPU is unusable, `check` says so for each run, which is where `disweep status` looks.
    on = devices.choose_devices("cpu")
    with suppress(InputError):
        on = devices_of(config)
    on_gpu = on[0].type == "cuda"
    at_once, threads = (config.cluster.runs_at_once, 1) if on_gpu else (1, config.threads or cpus)
    scorers = max(1, cpus - 1) if on_gpu else scorers_beside(config, threads)
    with devices.configured(config, threads):
        outcomes = Pack(on, stop, Observer(), at_once=at_once, scorers=scorers).run(jobs, check)
    return sum(outcome.status == "failed" for outcome in outcomes)


def _check_code(job: Job) -> None:
    if code_digest(job.config) == job.code:
        return
    if not job.config.cluster.allow_code_change:
        raise InputError(
            "The code has changed since this run was submitted. Launch again to run it with the new code."
        )
    console.say(f"warning: the code has changed since {job.label} was submitted.")
