"""What one array task does on its node."""

import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import submitit

from disweep import records
from disweep.errors import InputError
from disweep.sweep import building, messages
from disweep.sweep.execution.stopping import StopRequest, stop_on
from disweep.sweep.planning import plan
from disweep.sweep.planning.plan import Job
from disweep.sweep.run.provenance import code_digest
from disweep.sweep.slurm.site import gpus_per_task
from disweep.text import counted


class RunsFailedError(Exception):
    """Raised once the whole pack has had its turn, so that SLURM shows the task as FAILED."""


@dataclass
class Task(submitit.helpers.Checkpointable):
    """submitit pickles this, so it only points into the frozen plan. Queued jobs depend on its name."""

    launch_folder: str
    number: int

    def __call__(self) -> None:
        time_limit = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
        with stop_on(time_limit) as stop:
            failures = self._run(stop)
        if time_limit in stop.signals:
            # The runs are checkpointed and submitit's handler is back: it requeues the task, or raises
            # UncompletedJobError if that has happened too often.
            signal.raise_signal(time_limit)
        if stop:
            # Cancelled, preempted or requeued: SLURM knows what comes next.
            raise SystemExit(128 + stop.signals[0])
        if failures:
            raise RunsFailedError(f"{counted(failures, 'run')} failed; see `disweep status`")

    def _run(self, stop: StopRequest) -> int:
        from disweep.sweep.execution import devices
        from disweep.sweep.execution.local import TaskLog
        from disweep.sweep.execution.pack import Pack

        messages.show_warnings()
        folder = Path(self.launch_folder)
        frozen = plan.thaw(folder, records.read_json(folder / records.PLAN))
        jobs = [frozen.jobs[index] for index in frozen.tasks[self.number]]
        building.extend_import_paths(jobs[0].import_paths)
        config = jobs[0].config
        cluster, gpus = config.cluster, gpus_per_task(config)

        def check(job: Job) -> None:
            _check_code(job)
            devices.choose_devices(config.device, gpus)

        # If the GPU is missing, `check` says so for each run, which is where `disweep status` looks.
        on = devices.choose_devices("cpu")
        with suppress(InputError):
            on = devices.choose_devices(config.device if gpus else "cpu", gpus)
        on_gpu = on[0].type == "cuda"
        at_once, scorers = (cluster.runs_at_once, max(1, cluster.cpus - 1)) if on_gpu else (1, 0)
        threads = 1 if on_gpu else config.threads or min(cluster.cpus, devices.usable_cores())
        with devices.configured(config, threads):
            outcomes = Pack(on, stop, TaskLog(), at_once=at_once, scorers=scorers).run(jobs, check)
        return sum(outcome.status == "failed" for outcome in outcomes)


def _check_code(job: Job) -> None:
    if code_digest(job.config) == job.code:
        return
    if not job.config.cluster.allow_code_change:
        raise InputError(
            "The code has changed since this run was submitted. Launch again to run it with the new code."
        )
    messages.say(f"warning: the code has changed since {job.label} was submitted.")
