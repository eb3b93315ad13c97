"""What a run writes as it trains: log.csv, scores.csv, and TensorBoard's event files."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from disweep.common.console import warn
from disweep.common.errors import InputError
from disweep.common.files import write_json
from disweep.common.text import listed
from disweep.metrics.core.keys import flat_values
from disweep.results import records, sources
from disweep.results.folder import Row, RunFolder
from disweep.results.records import Json
from disweep.results.result import Result

_WAITING = "step-{}.safetensors"
# The recipes behind scores.csv, until the run's result holds them.
_CURVE_SOURCES = ".scores.json"


def columns_of(result: Result, metric: str) -> set[str]:
    """Return the columns of scores.csv that hold the scores of a `metric` of `result`."""
    keys = result["metrics"].get(metric, {}).get("keys", ())
    marked = {name: {key: key in keys for key in scores} for name, scores in result["scores"].items()}
    columns = flat_values(dict.fromkeys(result["training"]), marked)
    return {column for column, is_marked in columns.items() if is_marked}


def add_scores(run: RunFolder, recipes: Json, *rows: Row) -> None:
    """Add `rows` that came from these `recipes` to the curves of `run`."""
    stored = set_aside_outdated(run, recipes)
    if stored != (known := stored | recipes):
        write_json(run.path / _CURVE_SOURCES, {"format": records.FORMAT, "recipes": known})
    run.add_to_curves(*rows)


def set_aside_outdated(run: RunFolder, recipes: Json) -> Json:
    """Set aside the curves of `run` if they came from other `recipes`, and return those they came from."""
    stored: Json = {}
    with suppress(InputError, KeyError):
        stored = records.read_json(run.path / _CURVE_SOURCES)["recipes"]
    _keep_settings_apart(run, stored, recipes)
    return stored


def forget_curve_sources(run: RunFolder) -> None:
    """Remove the note of what the curves of `run` came from, which its result now tells."""
    (run.path / _CURVE_SOURCES).unlink(missing_ok=True)


def _keep_settings_apart(run: RunFolder, stored: Json, recipes: Json) -> None:
    changed = [name for name in sources.stale_metrics(stored, recipes) if name in stored]
    if changed and run.set_aside_curves():
        aside = run.path / records.PREVIOUS_SCORE_LOG
        warn(f"The settings of {listed(changed)} have changed, so the curve starts anew. See {aside}.")


class Logs:
    """A run's logs while it trains.

    Args:
        folder: The run's folder.
        recipes: The recipe of each metric that scores it.
        tensorboard: Whether to write TensorBoard's events too.
    """

    def __init__(self, folder: Path, recipes: Json, *, tensorboard: bool) -> None:
        self._run, self._recipes, self._wants_events = RunFolder(folder), recipes, tensorboard
        self._events: _Events | None = None
        self.losses: list[Row] = []

    def notes(self) -> Json:
        """Return what a checkpoint holds of the logs."""
        return {"history": list(self.losses)}

    def resume(self, step: int, notes: Mapping[str, Any]) -> None:
        """Go on from a checkpoint at `step` with these `notes`, or from step 0 with none."""
        self.losses = notes.get("history", [])
        self.forget_waiting(after=step)
        if not step:
            self._run.set_aside_curves()
        # Releases before 0.2 kept the curves' recipes in the checkpoint.
        _keep_settings_apart(self._run, notes.get("recipes", {}), self._recipes)

    def inherit_scores(self, shorter: RunFolder, result: Result, every: int | None) -> None:
        """Copy from a `shorter` run with this `result` the current scores at multiples of `every`."""
        current = self._recipes.keys() - sources.stale_metrics(result["metrics"], self._recipes)
        dropped = {
            column for name in result["metrics"].keys() - current for column in columns_of(result, name)
        }
        with suppress(InputError):
            rows = [row for row in shorter.curves() if every and row["step"] % every == 0]
            if kept := [{key: value for key, value in row.items() if key not in dropped} for row in rows]:
                add_scores(self._run, self._recipes, *kept)

    @property
    def last_step(self) -> int:
        """The step of the last row of losses."""
        return int(self.losses[-1]["step"]) if self.losses else 0

    def add_losses(self, row: Row) -> None:
        """Add a `row` of losses, which `write_losses` stores."""
        self._show("loss", row)
        self.losses.append(row)

    def write_losses(self) -> None:
        """Write log.csv. A full disk only gets a warning, since it may have room again later."""
        try:
            if self.losses:
                self._run.write_losses(self.losses)
        except OSError as error:
            warn(f"Cannot write {self._run.path / records.LOSS_LOG}: {error.strerror}.")

    def waiting_weights(self, step: int) -> Path:
        """Return where the weights of an earlier `step` lie until they have been scored."""
        return self._run.path / _WAITING.format(step)

    def waiting_steps(self) -> list[int]:
        """List the earlier steps whose weights wait to be scored."""
        paths = self._run.path.glob(_WAITING.format("[0-9]*"))
        return sorted(int(path.stem.partition("-")[2]) for path in paths)

    def forget_waiting(self, after: int) -> None:
        """Delete the waiting weights of the steps `after` this one."""
        for step in self.waiting_steps():
            if step > after:
                self.waiting_weights(step).unlink()

    def add_earlier_scores(self, row: Row) -> None:
        """Store the `row` of an earlier step's scores, and delete that step's weights."""
        self._show("score", row)
        add_scores(self._run, self._recipes, row)
        self.waiting_weights(row["step"]).unlink()

    def close(self, final_scores: Row | None = None) -> None:
        """End TensorBoard's file, with the row of `final_scores` if there is one."""
        if final_scores:
            self._show("score", final_scores)
        self._events = None

    def _show(self, kind: str, row: Row) -> None:
        if not self._wants_events:
            return
        try:
            if self._events is None:
                self._events = _Events(self._run.path / "tensorboard")
                with suppress(InputError):
                    self._events.add("loss", *(self.losses or self._run.losses() * (kind == "score")))
                    self._events.add(
                        "score", *(old for old in self._run.curves() if old["step"] < row["step"])
                    )
            self._events.add(kind, row)
        except OSError as error:
            self._wants_events = False
            warn(f"Cannot write {self._run.path / 'tensorboard'}: {error.strerror}. The run goes on.")


class _Events:
    """A file of TensorBoard's. PyTorch's writer has a thread, which a full disk kills or leaves hanging."""

    def __init__(self, folder: Path) -> None:
        from tensorboard.compat.proto.event_pb2 import SessionLog

        folder.mkdir(exist_ok=True)
        self._path = folder / f"events.out.tfevents.{time.time_ns()}"
        # An earlier process may have gone past its last checkpoint. A start at step 0 replaces its events.
        self._append(
            {"file_version": "brain.Event:2"}, {"step": 0, "session_log": {"status": SessionLog.START}}
        )

    def add(self, kind: str, *rows: Row) -> None:
        self._append(
            *(
                {
                    "step": row["step"],
                    "summary": {"value": [{"tag": f"{kind}/{name}", "simple_value": value}]},
                }
                for row in rows
                for name, value in row.items()
                if name != "step" and value is not None and math.isfinite(value)
            )
        )

    def _append(self, *events: Json) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        with self._path.open("ab") as file:
            for fields in events:
                RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())
