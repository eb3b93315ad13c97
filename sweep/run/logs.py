"""What a run writes as it trains: log.csv, scores.csv, and TensorBoard's event files."""

import csv
import io
import logging
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from disweep.common.files import write_bytes
from disweep.results import records
from disweep.results.records import Json

log = logging.getLogger(__name__)

Row = dict[str, Any]

_FIRST_LOSSES = ("step", "loss", "reconstruction", "kl")
_WAITING = "step-{}.safetensors"


def _write(path: Path, columns: Iterable[str], rows: Iterable[Row]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(columns)), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_bytes(path, text.getvalue().encode())


def _read_numbers(path: Path) -> list[Row]:
    try:
        rows = csv.DictReader(path.read_text(encoding="utf-8").splitlines())
        return [
            {k: float(v) if v else None for k, v in row.items()} | {"step": int(row["step"])} for row in rows
        ]
    except FileNotFoundError:
        return []
    except (ValueError, KeyError, TypeError):
        log.warning("%s is damaged, so its rows are passed over.", path)
        return []


def add_scores(folder: Path, *new: Row) -> None:
    """Put rows into scores.csv, in place of any for the same steps."""
    path = folder / records.SCORE_LOG
    rows = {row["step"]: row for row in (*_read_numbers(path), *new)}
    _write(path, (key for row in rows.values() for key in row), (rows[step] for step in sorted(rows)))


class Logs:
    def __init__(self, folder: Path, recipes: Json, *, tensorboard: bool) -> None:
        self._folder, self._recipes, self._wants_events = folder, recipes, tensorboard
        self._events: Any = None
        self.losses: list[Row] = []

    def notes(self) -> Json:
        """What a checkpoint holds of the logs."""
        return {"history": list(self.losses), "recipes": self._recipes}

    def resume(self, step: int, notes: Mapping[str, Any]) -> None:
        """Go on from a checkpoint with these notes, or from step 0 with none."""
        self.losses = notes.get("history", [])
        self.forget_waiting(after=step)
        scores = self._folder / records.SCORE_LOG
        before = notes.get("recipes", {})
        changed = [name for name, recipe in self._recipes.items() if before.get(name, recipe) != recipe]
        if scores.exists() and (changed or not step):
            # One curve must not mix two settings of a metric.
            aside = scores.replace(scores.with_suffix(".previous.csv"))
            if changed:
                log.warning(
                    "The settings of %s have changed, so its curve starts anew. See %s.", changed[0], aside
                )

    def inherit_scores(self, shorter: Path, every: int | None) -> None:
        rows = _read_numbers(shorter / records.SCORE_LOG) if every else []
        if kept := [row for row in rows if row["step"] % (every or 1) == 0]:
            add_scores(self._folder, *kept)

    @property
    def last_step(self) -> int:
        return int(self.losses[-1]["step"]) if self.losses else 0

    def add_losses(self, row: Row) -> None:
        self._show("loss", row)
        self.losses.append(row)

    def write_losses(self) -> None:
        if not self.losses:
            return
        path, names = self._folder / records.LOSS_LOG, dict.fromkeys(k for row in self.losses for k in row)
        rows = ({name: f"{value:.7g}" for name, value in row.items()} for row in self.losses)
        try:
            _write(path, [*(name for name in _FIRST_LOSSES if name in names), *names], rows)
        except OSError as error:
            log.warning("Cannot write %s: %s.", path, error.strerror)

    def waiting_weights(self, step: int) -> Path:
        """Where the weights of an earlier step lie until they have been scored."""
        return self._folder / _WAITING.format(step)

    def waiting_steps(self) -> list[int]:
        return sorted(
            int(path.stem.partition("-")[2]) for path in self._folder.glob(_WAITING.format("[0-9]*"))
        )

    def forget_waiting(self, after: int) -> None:
        for step in self.waiting_steps():
            if step > after:
                self.waiting_weights(step).unlink()

    def add_earlier_scores(self, row: Row) -> None:
        self._show("score", row)
        add_scores(self._folder, row)
        self.waiting_weights(row["step"]).unlink()

    def close(self, final_scores: Row | None = None) -> None:
        if final_scores:
            self._show("score", final_scores)
        if self._events is not None:
            self._events.close()
            self._events = None

    def _show(self, kind: str, row: Row) -> None:
        if not self._wants_events:
            return
        if self._events is None:
            from torch.utils.tensorboard.writer import SummaryWriter

            # An earlier process may have gone past its last checkpoint, so its events are replaced whole.
            self._events = SummaryWriter(str(self._folder / "tensorboard"), purge_step=0, flush_secs=30)
            for earlier in self.losses or _read_numbers(self._folder / records.LOSS_LOG) * (kind == "score"):
                self._show("loss", earlier)
            for earlier in _read_numbers(self._folder / records.SCORE_LOG):
                if earlier["step"] < row["step"]:
                    self._show("score", earlier)
        for name, value in row.items():
            if name != "step" and value is not None and math.isfinite(value):
                self._events.add_scalar(f"{kind}/{name}", value, row["step"])
