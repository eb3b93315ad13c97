"""Where each run of a results folder stands, from its files, the frozen plans and SLURM's queue."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from disweep import records
from disweep.errors import InputError
from disweep.records import Json
from disweep.sweep.execution.state import is_locked
from disweep.sweep.messages import duration
from disweep.sweep.planning import plan
from disweep.sweep.planning.plan import Job, Plan, unmet_recipes
from disweep.sweep.slurm import queue
from disweep.sweep.slurm.queue import LiveTask
from disweep.text import counted

log = logging.getLogger(__name__)

_CAUSES_SHOWN = 10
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
    config = job.setting.stored if job else result.get("config") or said.get("config") or {}
    steps = config.get("steps", 0)
    # The latest launch may ask for scores that the result does not have yet.
    lacks_scores = job is not None and bool(unmet_recipes(result, job.setting.recipes))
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


def gather(out: Path) -> Json:
    if not out.is_dir():
        raise InputError(f"{out} is not a folder. Name the one that was given as out=.")
    out = out.resolve()
    plans = plan.plans_in(out)
    try:
        tasks = queue.live_tasks(plans)
    except InputError as error:
        log.warning("%s Queued runs are counted as missing.", error)
        tasks = []
    runs = survey(out, plans, tasks)
    if not runs:
        raise InputError(f"{out} holds no runs. Name the folder that was given as out=.")
    groups: dict[tuple[str, str], list[RunStatus]] = defaultdict(list)
    for run in runs:
        groups[run.dataset, run.model].append(run)
    logs = [each.folder / "slurm" for each in plans if each.arrays]
    return {
        "format": records.FORMAT,
        **_tally(runs),
        **_time_left(runs),
        "groups": [{"dataset": key[0], "model": key[1], **_tally(group)} for key, group in groups.items()],
        "failures": _failures(runs),
        "slurm_logs": str(logs[-1]) if logs else None,
    }


def _tally(runs: Sequence[RunStatus]) -> Json:
    counts = Counter(run.state for run in runs)
    progress = sum(run.step for run in runs) / max(1, sum(run.steps for run in runs))
    return {"runs": len(runs), **{state: counts[state] for state in STATES}, "progress": progress}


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
            "command": failed[0].command,
            "folders": [str(run.folder) for run in failed],
        }
        for cause, failed in sorted(by_cause.items(), key=lambda entry: -len(entry[1]))
    ]


def as_text(report: Json) -> str:
    rows = [["dataset", "model", *STATES, "progress"]]
    for group in [*report["groups"], {**report, "dataset": "total", "model": ""}]:
        counts = [f"{group[state]:,}" for state in STATES]
        rows.append([group["dataset"], group["model"], *counts, f"{group['progress']:.0%}"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(cell.ljust(widths[n]) if n < 2 else cell.rjust(widths[n]) for n, cell in enumerate(row))
        for row in rows
    ]
    if report["seconds_left"] is not None:
        lines += ["", f"About {duration(report['seconds_left'])} of training left, at the present pace."]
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
