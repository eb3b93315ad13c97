"""What `disweep status` prints."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from disweep import records
from disweep.errors import InputError
from disweep.records import Json
from disweep.sweep import plan, status
from disweep.sweep.estimate import Pace
from disweep.sweep.messages import duration
from disweep.sweep.slurm import queue
from disweep.sweep.status import STATES, RunStatus
from disweep.text import counted

log = logging.getLogger(__name__)

_CAUSES_SHOWN = 10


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
    runs = status.survey(out, plans, tasks)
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
