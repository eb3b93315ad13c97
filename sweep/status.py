"""Where each run of a results folder stands, from its files, the frozen plans and SLURM's queue."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from disweep import records
from disweep.errors import InputError
from disweep.records import Json
from disweep.sweep import recipes
from disweep.sweep.locks import is_locked
from disweep.sweep.plan import Job, Plan
from disweep.sweep.slurm.queue import LiveTask

STATES = ("done", "running", "queued", "failed", "diverged", "missing")


@dataclass(frozen=True)
class RunStatus:
    folder: Path
    dataset: str
    model: str
    state: str
    steps: int
    step: int = 0
    seconds: float = 0
    """Spent training, up to `step`."""
    cause: str | None = None
    command: str | None = None


def queued_folders(plans: Sequence[Plan], tasks: Sequence[LiveTask]) -> set[Path]:
    """The runs of live SLURM tasks and local launches, less those that have had their turn and failed."""
    under_way = [job for task in tasks if task.is_running for job in task.jobs]
    under_way += [job for plan in plans if is_locked(plan.folder) for job in plan.jobs]
    pending = {job.folder for task in tasks if not task.is_running for job in task.jobs}
    return pending | {
        job.folder for job in under_way if not _failed_in_launch(records.read_state(job.folder), job)
    }


def _failed_in_launch(state: Json, job: Job) -> bool:
    return state.get("state") == "failed" and state.get("launch") == job.launch


def survey(out: Path, plans: Sequence[Plan], tasks: Sequence[LiveTask]) -> list[RunStatus]:
    """Ask for `tasks` first: a run that ends in between is then seen as done, never as missing."""
    latest = {job.folder: job for plan in plans for job in plan.jobs}
    queued = queued_folders(plans, tasks)
    folders = sorted({*latest, *records.run_folders(out)}, key=str)
    return [_status(folder, latest.get(folder), folder in queued) for folder in folders]


def _status(folder: Path, job: Job | None, is_queued: bool) -> RunStatus:
    said, result, cause = records.read_state(folder), {}, None
    if (folder / records.METRICS).exists():
        try:
            result = records.read_json(folder / records.METRICS)
        except InputError as error:
            cause = str(error).replace(str(folder), "RUN")
    config = job.setting.config if job else result.get("config") or said.get("config") or {}
    steps = config.get("steps", 0)
    # The latest launch may ask for scores that the result does not have yet.
    lacks_scores = job is not None and bool(recipes.unmet(result, job.setting.recipes))
    if result.get("status") == "diverged":
        state, cause = "diverged", result.get("cause")
    elif said.get("state") == "running" and is_locked(folder):
        state = "running"
    elif result and not lacks_scores:
        state = "done"
    elif is_queued:
        state = "queued"
    elif said.get("state") == "failed" or cause:
        state, cause = "failed", said.get("cause") or cause
    else:
        state = "missing"
    return RunStatus(
        folder,
        records.name_of(config.get("dataset", "unknown")),
        records.name_of(config.get("model", "unknown")),
        state,
        steps,
        step=steps if result else said.get("step", 0),
        seconds=(result.get("training", {}) if result else said).get("seconds", 0),
        cause=cause,
        command=said.get("command") or (job.command if job else None),
    )
