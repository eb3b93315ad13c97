"""Codes that wait on disk for a scorer, so that neither a GPU nor a training slot waits with them."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from disweep.common.errors import InputError
from disweep.common.files import replacing
from disweep.metrics.core.definition import Extra
from disweep.metrics.core.sample import Rows
from disweep.results import records
from disweep.results.records import Json
from disweep.trained.pool import Pool

_NAME = "encoded-{}.npz"
_ARRAY = "__array__"


class Encoded(NamedTuple):
    """A model at one step, as far as scoring needs it."""

    step: int
    result: Json
    """All that is known before scoring."""
    recipes: Json
    """Of the metrics that the pool was encoded for."""
    pool: Pool | None


def paths(folder: Path) -> list[Path]:
    """List the files that wait in a run's `folder`, by step."""
    return sorted(folder.glob(_NAME.format("[0-9]*")), key=lambda path: int(path.stem.partition("-")[2]))


def path_of(folder: Path, step: int) -> Path:
    """Return the file for that `step` in a run's `folder`."""
    return folder / _NAME.format(step)


def save(folder: Path, encoded: Encoded) -> None:
    """Store `encoded` in a run's `folder`, as arrays beside a JSON header."""
    arrays: dict[str, Any] = {}

    def stored_apart(array: Any) -> Json:
        arrays[name := str(len(arrays))] = np.asarray(array)
        return {_ARRAY: name}

    pool = encoded.pool and asdict(encoded.pool)
    header = json.dumps({**encoded._asdict(), "pool": pool, "format": records.FORMAT}, default=stored_apart)
    with replacing(path_of(folder, encoded.step)) as temporary:
        np.savez(temporary, header=np.frombuffer(header.encode(), np.uint8), **arrays)


def load(path: Path) -> Encoded:
    """Read what `save` stored at `path`."""
    try:
        with np.load(path) as file:
            header = json.loads(
                file["header"].tobytes(), object_hook=lambda it: file[it[_ARRAY]] if _ARRAY in it else it
            )
    except Exception as error:
        raise InputError(f"{path} cannot be read: {error}. Launch again to encode it anew.") from error
    pool = records.checked_format(header, path)["pool"]
    if pool is not None:
        extras = {name: Extra(**it) if isinstance(it, dict) else it for name, it in pool["extras"].items()}
        fields: Json = {
            key: tuple(value) if isinstance(value, list) else value for key, value in pool.items()
        }
        fields |= {"rows": Rows(**pool["rows"]), "extras": extras}
        pool = Pool(**fields)
    return Encoded(header["step"], header["result"], header["recipes"], pool)
