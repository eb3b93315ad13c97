"""Training one run in its folder: the loss log, checkpoints, resuming and divergence."""

import logging
import math
import time
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from disweep import records
from disweep.config import Config
from disweep.errors import InputError
from disweep.files import write_bytes
from disweep.models import storage
from disweep.models.batches import Batches, Images
from disweep.models.capture import Stepper
from disweep.models.trainer import Trainer
from disweep.records import Json
from disweep.seeding import stream_seed
from disweep.sweep.building import build_vae

log = logging.getLogger(__name__)

_FIRST_COLUMNS = ("step", "loss", "reconstruction", "kl")


class DivergedError(Exception):
    """The run's numbers stopped being finite. That is its result, not a failure."""


def batches_for(config: Config, images: Images) -> Batches:
    rows, _ = split_rows(len(images), config.holdout)
    return Batches(images, torch.from_numpy(rows), config.batch_size, config.latents)


class Training:
    def __init__(self, config: Config, folder: Path, images: Images, shape: tuple[int, int, int]) -> None:
        self.config, self.folder, self.shape = config, folder, shape
        self.trainer = Trainer(
            build_vae(config, shape),
            batches_for(config, images),
            seed=config.seed,
            adam=config.optimizer.model_dump(include={"lr", "betas", "eps"}),
        )
        self.step = 0
        self.history: list[dict[str, float]] = []
        self.attempts: list[Json] = []
        """The provenance of each process that trained the run before this one."""
        self._earlier_seconds = 0.0
        if checkpoint := storage.load_checkpoint(folder):
            self.trainer.restore(checkpoint.tensors)
            self.step = int(checkpoint.tensors["step"])
            self.history, self.attempts = checkpoint.notes["history"], checkpoint.notes["attempts"]
            self._earlier_seconds = checkpoint.notes["seconds"]
        self.stepper = Stepper(self.trainer, capture=config.cuda_graph)
        self._started = self._checkpointed = time.monotonic()

    @property
    def is_complete(self) -> bool:
        return bool(self.step >= self.config.steps)

    @property
    def seconds(self) -> float:
        return self._earlier_seconds + time.monotonic() - self._started

    def advance(self) -> None:
        self.stepper()
        self.step += 1
        if self.step % self.config.log_every == 0 or self.is_complete:
            self._log_losses()
        if time.monotonic() - self._checkpointed >= self.config.checkpoint_seconds and not self.is_complete:
            self.checkpoint()

    def _log_losses(self) -> None:
        """A sum that has met a NaN stays one, so looking only now misses no divergence."""
        first = int(self.history[-1]["step"]) if self.history else 0
        with self.stepper.on_stream():
            totals = self.trainer.take_totals()
        self.history.append(
            {"step": self.step, **{k: total / (self.step - first) for k, total in totals.items()}}
        )
        if not all(math.isfinite(totals.get(name, 0)) for name in ("loss", "auxiliary")):
            raise DivergedError(f"the loss stopped being finite between steps {first + 1} and {self.step}")

    def notes(self) -> Json:
        """What is kept beside the tensors, in a checkpoint and with the final weights."""
        return {"shape": self.shape, "attempts": self.attempts, "seconds": round(self.seconds, 3)}

    def checkpoint(self) -> None:
        notes = {**self.notes(), "history": self.history}
        try:
            with self.stepper.on_stream():
                storage.save_checkpoint(self.folder, storage.Stored(self.trainer.snapshot(), notes))
        except OSError as error:
            log.warning("No checkpoint in %s: %s. The last good one is kept.", self.folder, error.strerror)
        self._checkpointed = time.monotonic()
        self.write_log()

    def write_log(self) -> None:
        if not self.history:
            return
        columns = list(dict.fromkeys([*_FIRST_COLUMNS, *self.history[0]]))
        rows = [",".join(f"{row.get(name, math.nan):.7g}" for name in columns) for row in self.history]
        try:
            write_bytes(self.folder / records.LOSS_LOG, "\n".join([",".join(columns), *rows, ""]).encode())
        except OSError as error:
            log.warning("Cannot write %s: %s.", self.folder / records.LOSS_LOG, error.strerror)


def split_rows(images: int, holdout: float) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows that train and those that are held out. All seeds share one split."""
    held = round(images * holdout)
    if holdout and not 0 < held < images:
        raise InputError(f"holdout={holdout} of {images} images leaves none to train on, or none to test on.")
    order = (
        np.random.default_rng(stream_seed(0, "holdout")).permutation(images) if held else np.arange(images)
    )
    return np.sort(order[held:]), np.sort(order[:held])
