"""disentanglement_lib's JSON: a flat record per model, representation and metric, or a table of them.

Config values are gin's source text, quotes included.
"""

import ast
import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from disweep.errors import InputError
from disweep.records import Json

MAX_BYTES = 2 * 10**9


@dataclass(frozen=True)
class Record:
    origin: str
    entries: Json

    def section(self, name: str) -> Json:
        prefix = f"{name}."
        found = {
            key.removeprefix(prefix): value for key, value in self.entries.items() if key.startswith(prefix)
        }
        if name.endswith("_config"):
            return {
                key: _gin_value(value) if isinstance(value, str) else value for key, value in found.items()
            }
        return found


def read_records(path: Path) -> list[Record]:
    """The records of an aggregate (by column, or as a list) or of one stage's file."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES / 1e9:g} GB. Aggregate it in parts.")
        text = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    try:
        rows = _rows(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged or cut off: {error}. Write or copy it again.") from error
    if not any(key.startswith("train_config.") for row in rows.values() for key in row):
        raise InputError(
            f"{path} is JSON, but has none of disentanglement_lib's train_config columns. "
            "Give its aggregate JSON, a results folder or a runs.csv."
        )
    return [Record(f"{path}, row {label}" if label else str(path), row) for label, row in rows.items()]


def _rows(content: Any) -> dict[str, Json]:
    if isinstance(content, list):
        return {str(at): row for at, row in enumerate(content) if isinstance(row, dict)}
    if not isinstance(content, dict):
        return {}
    if not all(isinstance(column, dict) for column in content.values()):
        return {"": content}
    rows: dict[str, Json] = defaultdict(dict)
    for key, column in content.items():
        for label, value in column.items():
            # A null is another metric's column, except in training, where it was a NaN.
            if value is not None or key.startswith("train_results."):
                rows[label][key] = value
    return rows


@lru_cache(maxsize=4096)
def _gin_value(text: str) -> Any:
    if text.startswith("@"):
        return text[1:].removesuffix("()")
    with suppress(ValueError, TypeError, SyntaxError, RecursionError):
        return ast.literal_eval(text)
    return text
