"""Where each run of a results folder stands, from its files, the frozen plans and SLURM's queue."""

import shlex
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from disweep.common.console import duration, say, text_table, warn
from disweep.common.errors import InputError
from disweep.common.text import counted, some
from disweep.results import records
from disweep.results.folder import RunFolder, find_runs
from disweep.results.locks import is_locked
from disweep.results.records import Json
from disweep.results.result import learned_nothing
from disweep.sweep.estimates import Pace, Timing
from disweep.sweep.jobs import Job, Plan, plans_in, unmet_recipes
from disweep.sweep.slurm import nodes, queue
from disweep.sweep.slurm.queue import LiveTask, QueuedRun, has_said

_LONGEST_PAUSE_SECONDS = 60
_CAUSES_SHOWN = 10
_SHOWN_IF_ANY = ("unknown", "learned_nothing")
STATES = ("done", "running", "queued", "failed", "diverged", "missing", "unknown")


@dataclass(frozen=True)
class RunStatus:
    """Where one run stands. `state` is one of `STATES`."""

    folder: Path
    config: Json
    state: str
    steps: int
    device: str = ""
    """The kind that it trains on, once it has started."""
    host: str | None = None
    """Of its latest attempt, while it has no result."""
    step: int = 0
    seconds: float = 0
    """Spent training, up to `step`."""
    cause: str | None = None
    command: str | None = None
    lacking_metrics: Sequence[str] = ()
    """Of a run that has a result: those that its latest launch added."""
    learned_nothing: bool = False


def survey(
    out: Path, plans: Sequence[Plan], tasks: Sequence[LiveTask] | None, only: Collection[Path] | None = None
) -> list[RunStatus]:
    """Find where the runs of a results folder stand.

    Args:
        out: The results folder.
        plans: Its launches.
        tasks: Their live tasks, or None if SLURM did not answer. Ask for them before this call: a run that
            ends in between is then seen as done, never as missing.
        only: The folders of the runs to look at. By default, all.
    """
    latest = {job.folder: job for plan in plans for job in plan.jobs}
    places = queue.queued_runs(plans, tasks or ())
    folders = sorted({*latest, *(run.path for run in find_runs(out))} if only is None else only, key=str)
    uncertain: set[Path] = set()
    if tasks is None:
        uncertain = {job.folder for plan in plans if plan.arrays for job in plan.jobs}
        uncertain |= set(folders) - set(latest)
    elif any(task.is_running and not task.jobs for task in tasks):
        uncertain = set(folders)
    return [_status(each, latest.get(each), places.get(each, ()), each in uncertain) for each in folders]


def _status(folder: Path, job: Job | None, claimed: Sequence[QueuedRun], may_be_queued: bool) -> RunStatus:
    said, cause = RunFolder(folder).state(), None
    result: Mapping[str, Any] = {}
    try:
        result = RunFolder(folder).result()
    except InputError as error:
        if not isinstance(error.__cause__, FileNotFoundError):
            cause = str(error).replace(str(folder), "RUN")
    config = job.setting.stored if job else result.get("config") or said.get("config") or {}
    steps, training = config.get("steps", 0), result.get("training", {})
    lacking = unmet_recipes(result, job.setting.recipes) if job and result else []
    # Where a lock holds on one node only, the queue still tells that a run's task is alive.
    in_live_task = any(c.task and c.task.is_running and has_said(said, "running", c.job) for c in claimed)
    if result.get("status") == "diverged":
        state, cause, lacking = "diverged", result.get("cause"), []
    elif in_live_task or (said.get("state") == "running" and is_locked(folder)):
        state = "running"
    elif result and not lacking:
        state = "done"
    elif claimed:
        state = "queued"
    elif may_be_queued and not (job and has_said(said, "failed", job)):
        state = "unknown"
    elif said.get("state") == "failed" or cause:
        state, cause = "failed", said.get("cause") or cause
    else:
        state = "missing"
    return RunStatus(
        folder,
        config,
        state,
        steps,
        device=(result.get("provenance", {}) if result else said).get("device", ""),
        host=said.get("host"),
        step=steps if result else said.get("step", 0),
        seconds=(training if result else said).get("seconds") or 0,
        cause=cause,
        command=(said.get("command") or (job.command if job else None)) if state == "failed" else None,
        lacking_metrics=lacking,
        learned_nothing=learned_nothing(training),
    )


def follow(out: Path, jobs: Sequence[Job]) -> int:
    """Wait until none of `jobs` in `out` is in the queue. Returns 1 if one of them has no result by then."""
    plans = plans_in(out)
    states = dict.fromkeys((job.folder for job in jobs), "unknown")
    pause, last_line = 1.0, ""
    was_queued = set(states)
    while True:
        time.sleep(pause)
        pause = min(pause * 1.1, _LONGEST_PAUSE_SECONDS)
        try:
            tasks = queue.live_tasks(out, plans)
            if released := queue.release_faults(tasks):
                say(f"Released {counted(released, 'task')} that SLURM held after a node's fault.")
        except InputError as error:
            warn(str(error))
            continue
        queued, running = (
            {job.folder for task in tasks if task.is_running or not must_run for job in task.jobs}
            & states.keys()
            for must_run in (False, True)
        )
        # Only a run whose task is at work, or has ended since the last look, can have changed.
        changing = (
            running | (was_queued - queued) | {f for f in states if states[f] in ("running", "unknown")}
        )
        open_runs = {folder for folder in changing if states[folder] not in ("done", "diverged")}
        states |= {run.folder: run.state for run in survey(out, plans, tasks, only=open_runs)}
        was_queued, counts = queued, Counter(states.values())
        line = ", ".join(f"{counts[state]:,} {state}" for state in STATES if counts[state])
        if line != last_line:
            say(last_line := line)
        if not queued:
            return int(counts["done"] + counts["diverged"] < len(states))


def gather(out: Path) -> Json:
    """Return the report of `disweep status` on the results folder `out`, as `--json` prints it."""
    if not out.is_dir():
        raise InputError(f"{out} is not a folder. Name the one that was given as out=.")
    out = out.resolve()
    plans = plans_in(out)
    tasks = None
    try:
        tasks = queue.live_tasks(out, plans)
    except InputError as error:
        warn(f"{error} Runs that may be queued are counted as unknown.")
    runs = survey(out, plans, tasks)
    if not runs and not any((out / records.LAUNCHES).glob(f"*/{records.PLAN}")):
        raise InputError(f"{out} holds no runs. Name the folder that was given as out=.")
    groups: dict[tuple[str, str], list[RunStatus]] = defaultdict(list)
    for run in runs:
        dataset, model = (run.config.get(key, "unknown") for key in ("dataset", "model"))
        groups[records.dataset_name(dataset), records.name_of(model)].append(run)
    waiting = [task for task in tasks or () if not task.is_running and task.reason != "None"]
    logs = [each.folder / queue.LOGS for each in plans if each.arrays]
    return {
        "format": records.FORMAT,
        **_tally(runs),
        **_time_left(runs),
        "groups": [{"dataset": key[0], "model": key[1], **_tally(group)} for key, group in groups.items()],
        "failures": _failures(runs),
        "lacking_metrics": dict(Counter(name for run in runs for name in run.lacking_metrics)),
        "tasks_without_a_plan": sum(not task.jobs for task in tasks or ()),
        "waiting_tasks": dict(Counter(task.reason for task in waiting)),
        "held_tasks": sum(task.is_held_by_slurm for task in waiting),
        "nodes": _sick_nodes(plans, tasks or ()),
        "colleagues": queue.about_colleagues(tasks or ()),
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
    pace = Pace(Timing(run.config, run.device, run.step, run.seconds) for run in runs)
    running = [run for run in runs if run.state == "running"]
    to_train = [run for run in runs if run.state in ("running", "queued") and run.step < run.steps]
    device = running[0].device if running else ""
    seconds = [(pace.per_step(run.config, device) or 0) * (run.steps - run.step) for run in to_train]
    return {"seconds_left": sum(seconds) / len(running) if running and seconds and all(seconds) else None}


def _sick_nodes(plans: Sequence[Plan], tasks: Sequence[LiveTask]) -> list[Json]:
    notes = [note for plan in plans for note in nodes.recorded(plan.folder)]
    for cluster in {task.array.cluster for task in tasks if task.is_held_by_slurm}:
        notes += nodes.drained_by_launches(cluster)
    distinct = {(note["node"], note["cause"]): note["avoided"] for note in notes}
    return [{"node": node, "cause": cause, "avoided": avoided} for (node, cause), avoided in distinct.items()]


def _failures(runs: Sequence[RunStatus]) -> list[Json]:
    by_cause: dict[str, list[RunStatus]] = defaultdict(list)
    for run in runs:
        if run.state == "failed":
            by_cause[str(run.cause).replace(str(run.folder), "RUN")].append(run)
    return [
        {
            "cause": cause,
            "count": len(failed),
            "hosts": sorted({run.host for run in failed if run.host}),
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


def _about_node(note: Json) -> str:
    advice = " Tell your administrator." if note["avoided"] else ""
    return f"Sick node {note['node']}: {note['cause'].rstrip('.')}.{advice}"


def as_text(report: Json) -> str:
    """Format the `report` that `gather` made."""
    columns = [key for key in (*STATES, "learned_nothing") if key not in _SHOWN_IF_ANY or report[key]]
    rows = [["dataset", "model", *(key.replace("_", " ") for key in columns), "progress"]]
    for group in [*report["groups"], {**report, "dataset": "total", "model": ""}]:
        counts = [f"{group[key]:,}" for key in columns]
        rows.append([group["dataset"], group["model"], *counts, f"{group['progress']:.0%}"])
    lines = [text_table(rows, "llr")]
    if report["seconds_left"] is not None:
        lines += ["", f"About {duration(report['seconds_left'])} of training left, at the present pace."]
    if count := report["learned_nothing"]:
        lines += ["", f"{counted(count, 'run')} learned nothing beyond the dataset's mean image."]
    if lacking := [f"{name} for {counted(n, 'run')}" for name, n in report["lacking_metrics"].items()]:
        lines += ["", f"Still to score: {some(lacking, 8)}."]
    if count := report["tasks_without_a_plan"]:
        lines += ["", f"SLURM has {counted(count, 'task')} of a damaged plan. Launching again replaces them."]
    if reasons := [f"{reason} ({count:,})" for reason, count in report["waiting_tasks"].items()]:
        lines += ["", f"Tasks wait for these reasons of SLURM's: {some(reasons, 8)}."]
    if count := report["held_tasks"]:
        lines.append(f"SLURM holds {counted(count, 'task')} after a node's fault. Launch again to go on.")
    if notes := [*map(_about_node, report["nodes"]), *report["colleagues"]]:
        lines += ["", *notes]
    for failure in report["failures"][:_CAUSES_SHOWN]:
        lines += ["", f"{counted(failure['count'], 'run')} failed: {failure['cause']}"]
        hosts = failure["hosts"] and some(failure["hosts"], 8)
        details = {"on": hosts, "traceback": failure["traceback"], "rerun one": failure["command"]}
        lines += [f"  {name}: {value}" for name, value in details.items() if value]
    if len(report["failures"]) > _CAUSES_SHOWN:
        lines += ["", f"--json lists all {len(report['failures']):,} causes."]
    if report["missing"] or report["failed"]:
        lines += ["", "Repeat the launch command to do the missing and failed runs."]
        if report["missing"] and report["slurm_logs"]:
            lines.append(f"If a task ended early, its log in {report['slurm_logs']} says why.")
    return "\n".join(lines)
