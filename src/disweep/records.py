"""The files of a results folder, and reading them. docs/results.md describes the format."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from disweep.errors import InputError

FORMAT = 1

METRICS = "metrics.json"
STATE = "run.json"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
PREVIOUS_CHECKPOINT = "checkpoint.previous.safetensors"
LOSS_LOG = "log.csv"
MATRICES = "matrices.npz"
RECONSTRUCTIONS = "reconstructions.png"
TRAVERSALS = "traversals.png"
TRACEBACK = "traceback.txt"
LOCK = ".lock"
LAUNCHES = "launches"
PLAN = "plan.json"

Json = dict[str, Any]


class NewerFormatError(InputError):
    """A file that is whole but beyond this release. Unlike a damaged one, it must never be replaced."""


def read_json(path: Path) -> Json:
    """Read one of our versioned JSON files."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}.") from error
    return checked_format(content, path)


def checked_format(content: Any, path: Path) -> Json:
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f"{path} was not written by disweep: it has no format number.")
    if content["format"] > FORMAT:
        raise NewerFormatError(
            f"{path} has format {content['format']}, from a newer disweep. Upgrade to read it."
        )
    return content


def name_of(entry: str | Json) -> str:
    """The name of a config's model or dataset, which may be a name or a mapping with one."""
    return str(entry["name"] if isinstance(entry, dict) else entry)


def run_folders(root: Path) -> Iterator[Path]:
    """Every folder at or below `root` in which a run has started, in name order."""
    for folder, children, files in os.walk(root):
        if METRICS in files or STATE in files:
            children.clear()
            yield Path(folder)
        else:
            children[:] = sorted(child for child in children if child != LAUNCHES)


def plans(root: Path) -> Iterator[tuple[Path, Json]]:
    """The frozen plan of each launch into `root`, oldest first, with its folder."""
    for path in sorted((root / LAUNCHES).glob(f"*/{PLAN}")):
        yield path.parent, read_json(path)


def read_state(folder: Path) -> Json:
    """What a run last said about itself; empty if it has said nothing readable."""
    try:
        return read_json(folder / STATE)
    except InputError:
        return {}
