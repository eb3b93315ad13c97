"""Where each run of a results folder stands, from its files, the frozen plans and SLURM's queue."""

import logging
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from disweep.common.console import duration
from disweep.common.errors import InputError
from disweep.common.text import counted, some
from disweep.results import records
from disweep.results.locks import is_locked
from disweep.results.records import Json
from disweep.sweep.jobs import Job, Plan, plans_in, unmet_recipes
from disweep.sweep.slurm import queue
from disweep.sweep.slurm.queue import LiveTask

log = logging.getLogger(__name__)

_CAUSES_SHOWN = 10
_SHOWN_IF_ANY = ("unknown", "learned_nothing")
STATES = ("done", "running", "queued", "failed", "diverged", "missing", "unknown")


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
    lacking_metrics: Sequence[str] = ()
    """Of a run that has a result: those that its latest launch added."""
    learned_nothing: bool = False


class Claim(NamedTuple):
    """A run's place in a live task, or in a local launch that is under way."""

    job: Job
    task: LiveTask | None


def claims(plans: Sequence[Plan], tasks: Sequence[LiveTask]) -> dict[Path, list[Claim]]:
    """Each run's claims, oldest first, less those that have had their turn and failed."""
    found = [Claim(job, task) for task in tasks for job in task.jobs]
    found += [Claim(job, None) for plan in plans if is_locked(plan.folder) for job in plan.jobs]
    by_folder = defaultdict(list)
    for job, task in sorted(found, key=lambda claim: claim.job.launch):
        is_pending = task is not None and not task.is_running
        if is_pending or not _says(records.read_state(job.folder), "failed", job):
            by_folder[job.folder].append(Claim(job, task))
    return dict(by_folder)


def _says(said: Json, state: str, job: Job) -> bool:
    return said.get("state") == state and said.get("launch") == job.launch


def survey(out: Path, plans: Sequence[Plan], tasks: Sequence[LiveTask] | None) -> list[RunStatus]:
    """Ask for `tasks` first: a run that ends in between is then seen as done, never as missing.

    They are None if SLURM did not answer.
    """
    latest = {job.folder: job for plan in plans for job in plan.jobs}
    claimed = claims(plans, tasks or ())
    folders = sorted({*latest, *records.run_folders(out)}, key=str)
    uncertain: set[Path] = set()
    if tasks is None:
        uncertain = {job.folder for plan in plans if plan.arrays for job in plan.jobs}
        uncertain |= set(folders) - set(latest)
    elif any(task.is_running and not task.jobs for task in tasks):
        uncertain = set(folders)
    return [_status(each, latest.get(each), claimed.get(each, ()), each in uncertain) for each in folders]


def _status(folder: Path, job: Job | None, claimed: Sequence[Claim], may_be_queued: bool) -> RunStatus:
    said, result, cause = records.read_state(folder), {}, None
    try:
        result = records.read_result(folder)
    except InputError as error:
        if not isinstance(error.__cause__, FileNotFoundError):
            cause = str(error).replace(str(folder), "RUN")
    config = job.setting.stored if job else result.get("config") or said.get("config") or {}
    steps, training = config.get("steps", 0), result.get("training", {})
    lacking = unmet_recipes(result, job.setting.recipes) if job and result else []
    # Where a lock holds on one node only, the queue still tells that a run's task is alive.
    in_live_task = any(c.task and c.task.is_running and _says(said, "running", c.job) for c in claimed)
    if result.get("status") == "diverged":
        state, cause, lacking = "diverged", result.get("cause"), []
    elif in_live_task or (said.get("state") == "running" and is_locked(folder)):
        state = "running"
    elif result and not lacking:
        state = "done"
    elif claimed:
        state = "queued"
    elif may_be_queued and not (job and _says(said, "failed", job)):
        state = "unknown"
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
        seconds=(training if result else said).get("seconds") or 0,
        cause=cause,
        command=(said.get("command") or (job.command if job else None)) if state == "failed" else None,
        lacking_metrics=lacking,
        learned_nothing=records.learned_nothing(training),
    )


class Pace:
    """Seconds per step for each model. A model that has not trained yet gets the pace of all the others."""

    def __init__(self, runs: Iterable[RunStatus]) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._steps: Counter[str] = Counter()
        self.runs = 0
        for run in runs:
            if run.seconds and run.step:
                self._seconds[run.model] += run.seconds
                self._steps[run.model] += run.step
                self.runs += 1

    def seconds_for(self, work: Iterable[tuple[str, int]]) -> float | None:
        """The training time of so many steps of these models, one run after another."""
        if not self.runs:
            return None
        overall = sum(self._seconds.values()) / self._steps.total()
        paces = {model: self._seconds[model] / steps for model, steps in self._steps.items()}
        return sum(paces.get(model, overall) * steps for model, steps in work)


def pace_in(out: Path) -> Pace:
    """That of the runs which have finished in `out`."""
    return Pace(run for run in survey(out, [], []) if run.state == "done")


def gather(out: Path) -> Json:
    if not out.is_dir():
        raise InputError(f"{out} is not a folder. Name the one that was given as out=.")
    out = out.resolve()
    plans = plans_in(out)
    tasks = None
    try:
        tasks = queue.live_tasks(out, plans)
    except InputError as error:
        log.warning("%s Runs that may be queued are counted as unknown.", error)
    runs = survey(out, plans, tasks)
    if not runs and not any((out / records.LAUNCHES).glob(f"*/{records.PLAN}")):
        raise InputError(f"{out} holds no runs. Name the folder that was given as out=.")
    groups: dict[tuple[str, str], list[RunStatus]] = defaultdict(list)
    for run in runs:
        groups[run.dataset, run.model].append(run)
    logs = [each.folder / queue.LOGS for each in plans if each.arrays]
    return {
        "format": records.FORMAT,
        **_tally(runs),
        **_time_left(runs),
        "groups": [{"dataset": key[0], "model": key[1], **_tally(group)} for key, group in groups.items()],
        "failures": _failures(runs),
        "lacking_metrics": dict(Counter(name for run in runs for name in run.lacking_metrics)),
        "tasks_without_a_plan": sum(not task.jobs for task in tasks or ()),
        "slurm_logs": str(logs[-1]) if logs else None,
    }


def _tally(runs: Sequence[RunStatus]) -> Json:
    counts = Counter(run.state for run in runs)
    progress = sum(run.step for run in runs) / max(1, sum(run.steps for run in runs))
    return {
        "runs": len(runs),
        **{state: counts[state] for state in STATES},
        "learned_nothing": sum(run.learned_nothing for run in runs),
        "progress": progress,
    }


def _time_left(runs: Sequence[RunStatus]) -> Json:
    """At the pace of the steps made so far, and with as many runs at once as there are now."""
    work = Pace(runs).seconds_for(
        (r.model, r.steps - r.step) for r in runs if r.state in ("running", "queued")
    )
    running = sum(run.state == "running" for run in runs)
    return {"seconds_left": work / running if work is not None and running else None}


def _failures(runs: Sequence[RunStatus]) -> list[Json]:
    by_cause: dict[str, list[RunStatus]] = defaultdict(list)
    for run in runs:
        if run.state == "failed":
            by_cause[str(run.cause).replace(str(run.folder), "RUN")].append(run)
    return [
        {
            "cause": cause,
            "count": len(failed),
            "traceback": str(path) if (path := failed[0].folder / records.TRACEBACK).exists() else None,
            "command": _into_own_folder(failed[0]),
            "folders": [str(run.folder) for run in failed],
        }
        for cause, failed in sorted(by_cause.items(), key=lambda entry: -len(entry[1]))
    ]


def _into_own_folder(run: RunStatus) -> str | None:
    """The command that reruns it. The stored one names the results folder from before any copy or move."""
    if run.command is None:
        return None
    # A run lies in OUT/DATASET/MODEL.
    out = f"out={run.folder.parents[2]}"
    return shlex.join(out if word.startswith("out=") else word for word in shlex.split(run.command))


def as_text(report: Json) -> str:
    columns = [key for key in (*STATES, "learned_nothing") if key not in _SHOWN_IF_ANY or report[key]]
    rows = [["dataset", "model", *(key.replace("_", " ") for key in columns), "progress"]]
    for group in [*report["groups"], {**report, "dataset": "total", "model": ""}]:
        counts = [f"{group[key]:,}" for key in columns]
        rows.append([group["dataset"], group["model"], *counts, f"{group['progress']:.0%}"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(cell.ljust(widths[n]) if n < 2 else cell.rjust(widths[n]) for n, cell in enumerate(row))
        for row in rows
    ]
    if report["seconds_left"] is not None:
        lines += ["", f"About {duration(report['seconds_left'])} of training left, at the present pace."]
    if count := report["learned_nothing"]:
        lines += ["", f"{counted(count, 'run')} learned nothing: no better than the dataset's mean image."]
    if lacking := [f"{name} for {counted(n, 'run')}" for name, n in report["lacking_metrics"].items()]:
        lines += ["", f"Still to score: {some(lacking, 8)}."]
    if count := report["tasks_without_a_plan"]:
        lines += ["", f"SLURM has {counted(count, 'task')} of a damaged plan. Launching again replaces them."]
    for failure in report["failures"][:_CAUSES_SHOWN]:
        lines += ["", f"{counted(failure['count'], 'run')} failed: {failure['cause']}"]
        details = {"traceback": failure["traceback"], "rerun one": failure["command"]}
        lines += [f"  {name}: {value}" for name, value in details.items() if value]
    if len(report["failures"]) > _CAUSES_SHOWN:
        lines += ["", f"--json lists all {len(report['failures']):,} causes."]
    if report["missing"] or report["failed"]:
        lines += ["", "Repeat the launch command to do the missing and failed runs."]
        if report["missing"] and report["slurm_logs"]:
            lines.append(f"If a task ended early, its log in {report['slurm_logs']} says why.")
    return "\n".join(lines)
