"""A run's folder: finding runs, and reading and writing their files. Nothing here needs PyTorch."""

import csv
import io
import itertools
import json
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from disweep.common.console import warn_once
from disweep.common.errors import InputError
from disweep.common.files import replacing, write_bytes, write_json
from disweep.common.spreadsheets import guarded, unguarded
from disweep.common.text import some
from disweep.results import records, user_code
from disweep.results.records import Json, PassedOver, warn_passed_over
from disweep.results.result import Result

Row = dict[str, Any]
"""A line of log.csv or scores.csv. `step` is a whole number, and an empty cell is read as NaN."""

_FIRST_LOSSES = ("step", "loss", "reconstruction", "kl")


@dataclass(frozen=True)
class RunFolder:
    """The files of the run that lies in `path`. Whoever writes them holds the run's lock."""

    path: Path

    @property
    def has_result(self) -> bool:
        """Whether there is a metrics.json, be it whole or not."""
        return (self.path / records.METRICS).exists()

    @property
    def has_started(self) -> bool:
        """Whether disweep has worked on a run here. Other tools have a metrics.json too, but not the lock."""
        return (self.path / records.LOCK).exists() and (self.has_result or bool(self.state()))

    def result(self) -> Result:
        """Read metrics.json, or raise an `InputError` that says why it cannot be used."""
        result = records.read_json(path := self.path / records.METRICS)
        for part in ("config", "training", "scores", "metrics", "reasons", "provenance", "identity"):
            if not isinstance(result.get(part, {}), dict):
                raise InputError(f"{path} is damaged: its `{part}` is no mapping.")
        return cast(Result, result)

    def usable_result(self) -> Result | None:
        """Read metrics.json. Return None if it is absent or damaged, as the kept weights can replace it."""
        if not self.has_result:
            return None
        try:
            result = self.result()
        except records.NewerFormatError:
            raise
        except InputError as error:
            warn_once(f"{error} The run counts as unfinished.")
            return None
        return result if {"status", "training", "scores", "metrics"} <= result.keys() else None

    def write_result(self, result: Result) -> None:
        """Store `result` as metrics.json."""
        write_json(self.path / records.METRICS, result)

    def state(self) -> Json:
        """Read what an unfinished run last said about itself. It is empty if nothing can be read."""
        try:
            return records.read_json(self.path / records.STATE)
        except InputError:
            return {}

    def has_failed(self) -> bool:
        """Return whether the last attempt failed. A result that the folder has is then an earlier one."""
        return self.state().get("state") == "failed"

    def weights_checksum(self) -> str | None:
        """Return the checksum in the header of the weights, or None if they cannot be read."""
        return _header(self.path / records.WEIGHTS).get("sha256")

    def trained_by(self) -> user_code.Digests:
        """Return the digests of the user's code behind the result, or else the weights or the checkpoint."""
        if result := self.usable_result():
            return user_code.of_result(result)
        for name in (records.WEIGHTS, records.CHECKPOINT, records.PREVIOUS_CHECKPOINT):
            with suppress(LookupError, TypeError, ValueError):
                return user_code.of_attempts(json.loads(_header(self.path / name)["notes"])["attempts"])
        return {}

    def supersede(self, out: Path) -> Path:
        """Move the run to the superseded runs of the results folder `out`, and return its new place."""
        first = out / records.SUPERSEDED / self.path.relative_to(out)
        places = (first.with_name(f"{first.name}.{number}") for number in itertools.count(1))
        place = next(place for place in places if not place.exists())
        place.parent.mkdir(parents=True, exist_ok=True)
        return self.path.rename(place)

    def losses(self) -> list[Row]:
        """Read log.csv. There are no rows if it is absent, and an `InputError` if it is damaged."""
        return _read_log(self.path / records.LOSS_LOG)

    def write_losses(self, rows: Iterable[Row]) -> None:
        """Store `rows` as log.csv, with seven digits."""
        spelled = [{name: f"{value:.7g}" for name, value in row.items()} | _step(row) for row in rows]
        _write_log(self.path / records.LOSS_LOG, spelled, first=_FIRST_LOSSES)

    def curves(self, passed_over: PassedOver = warn_passed_over) -> list[Row]:
        """Read scores.csv as `losses` reads log.csv, less the curves that do not end at the run's scores.

        Args:
            passed_over: Is told of such curves. Releases before 0.2 left them when a run was scored again.
        """
        path = self.path / records.SCORE_LOG
        rows = _read_log(path)
        result = self.usable_result() if rows else None
        if not result or result["status"] != "done" or rows[-1]["step"] != result["config"].get("steps"):
            return rows
        stale = [column for column, value in rows[-1].items() if not _ends_at(result, column, value)]
        if stale:
            passed_over(path, f"{path} has a curve of {some(stale, 3)} from other settings than the run's.")
        return _without(stale, rows)

    def add_to_curves(self, *new: Row) -> None:
        """Put the `new` rows into scores.csv, in place of any for the same steps."""
        rows = {row["step"]: row for row in (*self._whole_curves(), *new)}
        _write_log(self.path / records.SCORE_LOG, [rows[step] for step in sorted(rows)])

    def set_aside_curves(self, columns: Collection[str] | None = None) -> bool:
        """Move curves to scores.previous.csv, and return whether there were any.

        Args:
            columns: The curves that go. By default all go.
        """
        path, aside = self.path / records.SCORE_LOG, self.path / records.PREVIOUS_SCORE_LOG
        if columns is None:
            return path.exists() and bool(path.replace(aside))
        rows = self._whole_curves()
        if not rows or rows[0].keys().isdisjoint(columns):
            return False
        earlier = {row["step"]: row for row in self._whole_curves(records.PREVIOUS_SCORE_LOG)}
        for row in rows:
            moved = {key: value for key, value in row.items() if key in columns}
            earlier[row["step"]] = earlier.get(row["step"], _step(row)) | moved
        _write_log(aside, [earlier[step] for step in sorted(earlier)])
        _write_log(path, _without(columns, rows))
        return True

    def _whole_curves(self, name: str = records.SCORE_LOG) -> list[Row]:
        try:
            return _read_log(self.path / name)
        except InputError as error:
            warn_once(f"{error} Its rows are passed over.")
            return []

    def matrices(self) -> dict[str, Any]:
        """Read the matrices behind the scores. A damaged file gives none, with a warning."""
        import numpy as np

        try:
            with np.load(self.path / records.MATRICES) as stored:
                return dict(stored)
        except FileNotFoundError:
            return {}
        except Exception as error:
            warn_once(f"{self.path / records.MATRICES} cannot be read ({error}), so it is passed over.")
            return {}

    def write_matrices(self, matrices: Mapping[str, Any]) -> None:
        """Store `matrices` as matrices.npz."""
        import numpy as np

        with replacing(self.path / records.MATRICES) as temporary:
            np.savez_compressed(temporary, **matrices)


def find_runs(
    root: Path, passed_over: PassedOver = warn_passed_over, *, follow_links: bool = False
) -> Iterator[RunFolder]:
    """Yield every folder in which a run has started, in name order.

    Args:
        root: A results folder, a folder above several, or one run's folder.
        passed_over: Is told of each folder that cannot be listed.
        follow_links: Whether to look into linked folders, by which results are often gathered.
    """
    return map(RunFolder, records.run_folders(root, passed_over, follow_links=follow_links))


def _ends_at(result: Result, column: str, value: float) -> bool:
    """Whether `value` is the one that `result` has for a column of scores.csv."""
    if column == "step" or column in result["training"] or math.isnan(value):
        return True
    key = column.removeprefix("sampled_")
    scores = result["scores"].get("mean" if key == column else "sampled", {})
    # A score whose key has another meaning in a run's tables has `score_` before its column.
    finals = map(scores.get, (key, key.removeprefix("score_")))
    return any(final is not None and math.isclose(value, final, rel_tol=1e-6) for final in finals)


def _header(path: Path) -> dict[str, str]:
    import safetensors

    with suppress(OSError, safetensors.SafetensorError), safetensors.safe_open(path, "numpy") as file:
        return dict(file.metadata() or {})
    return {}


def _step(row: Row) -> Row:
    return {"step": int(row["step"])}


def _without(columns: Collection[str], rows: list[Row]) -> list[Row]:
    return [{key: value for key, value in row.items() if key not in columns} for row in rows]


def _read_log(path: Path) -> list[Row]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        # A row that is cut inside its last number would read as another number.
        if not text.endswith("\n"):
            raise ValueError("its last line is cut off")
        header, *lines = filter(None, csv.reader(io.StringIO(text)))
        names = list(map(unguarded, header))
        rows = [dict(zip(names, (float(cell or "nan") for cell in line), strict=True)) for line in lines]
        if not rows or "step" not in names:
            raise ValueError("it has no steps")
        return [row | _step(row) for row in rows]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, OverflowError, csv.Error) as error:
        raise InputError(f"{path} is damaged: {error}.") from error


def _write_log(path: Path, rows: list[Row], first: Iterable[str] = ()) -> None:
    names = dict.fromkeys(name for row in rows for name in row)
    columns = list(dict.fromkeys([*(name for name in first if name in names), *names]))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(guarded, columns))
    for row in rows:
        cells = map(row.get, columns)
        writer.writerow(None if isinstance(cell, float) and math.isnan(cell) else cell for cell in cells)
    write_bytes(path, text.getvalue().encode())
