"""Weights and checkpoints on disk: safetensors, with a checksum. Nothing is pickled."""

import hashlib
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from disweep.common.errors import InputError
from disweep.common.files import replacing, write_bytes
from disweep.results import records

log = logging.getLogger(__name__)


class Checkpoint(NamedTuple):
    """What a file of weights or a checkpoint holds: named `tensors`, and `notes` that JSON can hold."""

    tensors: dict[str, Tensor]
    notes: dict[str, Any]


def weights_in(checkpoint: Checkpoint) -> Checkpoint:
    """Pick the model's tensors from `checkpoint`, under the names that they have in a file of weights."""
    tensors = {
        name.removeprefix("network."): tensor
        for name, tensor in checkpoint.tensors.items()
        if name.startswith(("network.", "objective."))
    }
    return Checkpoint(tensors, checkpoint.notes)


def _checksum(tensors: Mapping[str, Tensor], notes: str) -> str:
    digest = hashlib.sha256(notes.encode())
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _serialise(stored: Checkpoint) -> bytes:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in stored.tensors.items()}
    notes = json.dumps({**stored.notes, "format": records.FORMAT})
    return safetensors.torch.save(tensors, {"notes": notes, "sha256": _checksum(tensors, notes)})


def save(path: Path, stored: Checkpoint) -> None:
    """Write `stored` to `path`, whole or not at all."""
    write_bytes(path, _serialise(stored))


def load(path: Path) -> Checkpoint:
    """Read the file at `path`, or raise `InputError` if it is damaged."""
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            header = file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is damaged or cannot be read: {error}.") from error
    if header.get("sha256") != _checksum(tensors, header.get("notes", "")):
        raise InputError(f"{path} is damaged: its checksum does not match.")
    return Checkpoint(tensors, records.checked_format(json.loads(header["notes"]), path))


def save_checkpoint(folder: Path, stored: Checkpoint) -> None:
    """Write `stored` as the checkpoint in `folder`. The one before is kept, in case this one is damaged."""
    latest = folder / records.CHECKPOINT
    with replacing(latest) as temporary:
        temporary.write_bytes(_serialise(stored))
        if latest.exists():
            latest.replace(folder / records.PREVIOUS_CHECKPOINT)


def load_checkpoint(folder: Path) -> Checkpoint | None:
    """Return the newest checkpoint in `folder` that is whole, if there is one."""
    for path in (folder / records.CHECKPOINT, folder / records.PREVIOUS_CHECKPOINT):
        if path.exists():
            try:
                return load(path)
            except records.NewerFormatError:
                raise
            except InputError as error:
                log.warning("%s Going back to the state before it.", error)
    return None


def remove_checkpoints(folder: Path, *, keep_latest: bool = False) -> None:
    """Delete the checkpoints in `folder`, or with `keep_latest` all but the newest."""
    (folder / records.PREVIOUS_CHECKPOINT).unlink(missing_ok=True)
    if not keep_latest:
        (folder / records.CHECKPOINT).unlink(missing_ok=True)
