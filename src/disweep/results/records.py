"""The layout of a results folder: the names of its files, its versioned JSON, and walking through it."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import Any

from disweep.common.console import warn_once
from disweep.common.errors import InputError

FORMAT = 1

METRICS = "metrics.json"
STATE = "run.json"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
PREVIOUS_CHECKPOINT = "checkpoint.previous.safetensors"
LOSS_LOG = "log.csv"
SCORE_LOG = "scores.csv"
PREVIOUS_SCORE_LOG = "scores.previous.csv"
MATRICES = "matrices.npz"
RECONSTRUCTIONS = "reconstructions.png"
TRAVERSALS = "traversals.png"
TRACEBACK = "traceback.txt"
LOCK = ".lock"
LAUNCHES = "launches"
SUPERSEDED = "superseded"
PLAN = "plan.json"
SELECTION = "selection.json"
UNFINISHED = "unfinished_runs.csv"

Json = dict[str, Any]
PassedOver = Callable[[Path, str], None]
"""Is told the path of something damaged or unreadable, and a sentence about it."""


class NewerFormatError(InputError):
    """A file that is whole but beyond this release. Unlike a damaged one, it must never be replaced."""


def read_json(path: Path) -> Json:
    """Read the versioned JSON file at `path`, or raise an `InputError` that says why it cannot be used."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}.") from error
    return checked_format(content, path)


def checked_format(content: Any, path: Path) -> Json:
    """Return `content`, which was read from `path`, if it has a format that this release knows."""
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f"{path} was not written by disweep: it has no format number.")
    if content["format"] > FORMAT:
        raise NewerFormatError(
            f"{path} has format {content['format']}, from a newer disweep. Upgrade to read it."
        )
    return content


def name_of(entry: str | Json) -> str:
    """Return the name in a config's `entry` for a model or dataset, which is a name or a mapping with one."""
    return str(entry["name"] if isinstance(entry, dict) else entry)


def dataset_name(entry: str | Json) -> str:
    """Return the name that users see for a config's dataset `entry`. Their own data has its file's name.

    >>> dataset_name({"name": "npz", "path": "/data/cells.npz"}), dataset_name({"name": "cars3d"})
    ('cells', 'cars3d')
    """
    if isinstance(entry, dict) and entry["name"] in ("npz", "folder") and entry.get("path"):
        return PurePath(entry["path"]).stem
    return name_of(entry)


def warn_passed_over(path: Path, reason: str) -> None:
    """Warn once that `path` was passed over, for a `reason` that names it."""
    warn_once(f"{reason} It is passed over.")


def walk(
    root: Path, passed_over: PassedOver = warn_passed_over, *, follow_links: bool = False
) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Yield each folder once, in name order, with its subfolders and files.

    Removing a name from the subfolders prunes it. Launches and superseded runs are left out.

    Args:
        root: The first folder.
        passed_over: Is told of each folder that cannot be listed.
        follow_links: Whether to look into linked folders.
    """

    def unreadable(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            passed_over(Path(error.filename), f"Cannot list {error.filename}: {error.strerror}.")

    seen = set()
    for folder, children, files in os.walk(root, onerror=unreadable, followlinks=follow_links):
        # Links can make a loop.
        real = os.path.realpath(folder) if follow_links else folder
        if real in seen:
            children.clear()
            continue
        seen.add(real)
        yield Path(folder), children, files
        children[:] = sorted(child for child in children if child not in (LAUNCHES, SUPERSEDED))


def run_folders(
    root: Path, passed_over: PassedOver = warn_passed_over, *, follow_links: bool = False
) -> Iterator[Path]:
    """Yield the path of each run at or below `root`, with `passed_over` and `follow_links` as in `walk`."""
    for folder, children, files in walk(root, passed_over, follow_links=follow_links):
        if METRICS in files or STATE in files:
            children.clear()
            yield folder


def plans(root: Path, passed_over: PassedOver = warn_passed_over) -> Iterator[tuple[Path, Json]]:
    """Yield the folder and plan of each launch into `root`, oldest first. `passed_over` gets damaged ones."""
    _, launches, _ = next(walk(root / LAUNCHES, passed_over), (root, [], []))
    for path in (root / LAUNCHES / launch / PLAN for launch in sorted(launches)):
        try:
            yield path.parent, _whole_plan(path)
        except NewerFormatError:
            raise
        except InputError as error:
            # A launch makes its folder just before it writes its plan.
            if not isinstance(error.__cause__, FileNotFoundError):
                passed_over(path, str(error))


def _whole_plan(path: Path) -> Json:
    plan = read_json(path)
    try:
        for run in plan["runs"]:
            _ = run["folder"], run["seed"], plan["settings"][run["setting"]]["config"]
    except (LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged: its runs and settings do not fit together.") from error
    return plan
