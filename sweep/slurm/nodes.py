"""Sick nodes: what tasks have noted about them, and keeping a launch's tasks off them."""

import re
import time
from contextlib import suppress
from pathlib import Path

from disweep.common.errors import InputError
from disweep.common.files import write_json
from disweep.results import records
from disweep.results.records import Json
from disweep.sweep.slurm import queue

_FOLDER = "nodes"
# With more than these, the fault is likelier the installation's than the nodes'.
_MOST_AVOIDED = 10
_DRAINED_BY_A_LAUNCH = re.compile(r"prolog|batch job complete failure|launch", re.IGNORECASE)


def record(launch: Path, node: str, cause: str, *, avoid: bool) -> None:
    """Note in a `launch` folder the `cause` for which `node` is sick, and whether tasks `avoid` it."""
    folder = launch / queue.LOGS / _FOLDER
    content = {"format": records.FORMAT, "node": node, "cause": cause, "avoided": avoid, "time": time.time()}
    with suppress(OSError):
        folder.mkdir(exist_ok=True)
        write_json(folder / f"{node}.{'avoided' if avoid else 'noted'}.json", content)


def recorded(launch: Path) -> list[Json]:
    """List what has been noted about nodes in a `launch` folder."""
    notes = []
    for path in sorted((launch / queue.LOGS / _FOLDER).glob("[!.]*.json")):
        with suppress(InputError):
            notes.append(records.read_json(path))
    return notes


def to_avoid(launch: Path, job_id: str) -> str | None:
    """Return the nodes that SLURM's job `job_id` of this `launch` must keep off. None if that leaves none."""
    sick = {note["node"] for note in recorded(launch) if note["avoided"]}
    if len(sick) > _MOST_AVOIDED:
        return None
    # Within a container there may be no SLURM to ask.
    with suppress(InputError):
        job = queue.show("job", job_id)
        if job["ExcNodeList"] != "(null)":
            sick.update(queue.ask("scontrol", "show", "hostnames", job["ExcNodeList"]).split())
        listing = queue.ask(
            "sinfo", "--noheader", "--Node", f"--partition={job['Partition']}", "--format=%N %G"
        )
        with_gpus = {line.split()[0] for line in listing.splitlines() if "(null)" not in line}
        if job["ReqNodeList"] != "(null)" or not with_gpus - sick:
            return None
    return ",".join(sorted(sick))


def drained_by_launches(cluster: str) -> list[Json]:
    """List the nodes that SLURM took out of this `cluster` because they could not start a job."""
    with suppress(InputError):
        listing = queue.ask(
            "sinfo", "--noheader", "--Node", "--list-reasons", "--format=%N %E", cluster=cluster
        )
        reasons = dict(line.strip().partition(" ")[::2] for line in listing.splitlines())
        return [
            {"node": node, "cause": f"SLURM drained it: {reason}", "avoided": True}
            for node, reason in reasons.items()
            if _DRAINED_BY_A_LAUNCH.search(reason)
        ]
    return []
