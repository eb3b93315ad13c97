"""One run in its folder: training with its log and checkpoints, then handing codes to the scorers."""

import copy
import math
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from disweep import factory
from disweep.common.console import say, warn
from disweep.common.errors import InputError
from disweep.models.base import overrides
from disweep.models.training import storage
from disweep.models.training.storage import Checkpoint
from disweep.models.training.trainer import Trainer
from disweep.results import records
from disweep.results.folder import RunFolder
from disweep.results.records import Json
from disweep.sweep import devices
from disweep.sweep.provenance import describe_process
from disweep.sweep.run import changed_code, encoded, results, twins
from disweep.sweep.run.encoded import Encoded
from disweep.sweep.run.evaluation import DivergedError, Measurer
from disweep.sweep.run.logs import Logs
from disweep.sweep.run.state import RunState

_SECONDS_BETWEEN_REPORTS = 30


class Run:
    """A run at work. It takes up a checkpoint, weights or a result that lacks a score, if its folder has one.

    Args:
        state: The lock on the run's folder, with its job.
        open_data: Gives the dataset on the device that the run is to use.
    """

    runs_on_device = 1
    """How many runs train on its device now, this one included."""

    def __init__(self, state: RunState, open_data: devices.OpenData) -> None:
        self.state, self.job, self.config = state, state.job, state.job.config
        self.folder = self.job.folder
        data, self.images = open_data.get(self.config, self.job.identity["dataset"].get("content"))
        self._measurer = Measurer(self.config, data, self.images)
        self.result = results.read_result(self.folder)
        self.provenance = describe_process(self.config) | devices.describe(self.images.device)
        self.provenance["data"] = data.provenance
        self.logs = Logs(self.folder, self.job.setting.recipes, tensorboard=self.config.tensorboard)
        self.step = self.config.steps
        self.trainer: Trainer | None = None
        self._saving: Future[None] | None = None
        self._steps_made, self._share_of_device = 0, 0.0
        # They are made again from the weights, for the metrics that are asked for now.
        for path in encoded.paths(self.folder):
            path.unlink()
        if self.result is None and (twin := twins.trained_twin(self.job)):
            self.result = twins.adopt(self.job, *twin)
        self._weights = None if self._twin_diverged else self._load_weights()
        if self._weights is None and not self._twin_diverged:
            self._shape = data.shape
            self._start_training()
        self._unscored = deque(step for step in self.logs.waiting_steps() if step <= self.step)
        self.scorings_under_way = 0

    @property
    def _twin_diverged(self) -> bool:
        return self.result is not None and self.result["status"] == "diverged"

    def _load_weights(self) -> Checkpoint | None:
        path = self.folder / records.WEIGHTS
        if self.result is None and not path.exists():
            return None
        try:
            return storage.load(path)
        except records.NewerFormatError:
            raise
        except InputError as error:
            if self.result is not None:
                # New weights need not be the ones that the stored scores describe.
                raise InputError(
                    f"{error} Its scores are kept; delete the folder to train it again."
                ) from error
            warn(f"{error} Training again.")
            return None

    def _start_training(self) -> None:
        config, vae = self.config, factory.build_vae(self.config, self._shape)
        optimizer = factory.optimizer_recipe(config)
        self.trainer = Trainer(vae, self._measurer.batches(), seed=config.seed, optimizer=optimizer)
        self.step, self._attempts, self._earlier_seconds = 0, [], 0.0
        if checkpoint := storage.load_checkpoint(self.folder) or self._checkpoint_of_a_shorter_run():
            self.trainer.restore(checkpoint.tensors)
            self.step = int(checkpoint.tensors["step"])
            self._attempts, self._earlier_seconds = checkpoint.notes["attempts"], checkpoint.notes["seconds"]
        self.logs.resume(self.step, checkpoint.notes if checkpoint else {})
        self.trainer.start(cuda_graph=config.cuda_graph)
        self.provenance["cuda_graph"] = self.trainer.is_captured
        self._attempts.append({"from_step": self.step, **self.provenance})
        self._started = self._checkpointed = time.monotonic()
        self._report_progress()

    def _checkpoint_of_a_shorter_run(self) -> Checkpoint | None:
        """A run that differs only in having fewer steps went the same way, as far as it went."""
        shorter = {}
        for path in self.folder.parent.glob(f"{self.folder.name.rpartition('-')[0]}-*/{records.CHECKPOINT}"):
            result = (run := RunFolder(path.parent)).usable_result()
            is_alike = (
                result and {**result.get("identity", {}), "steps": self.config.steps} == self.job.identity
            )
            if result and is_alike and not changed_code.changed_files(self.job, run):
                shorter[result["identity"]["steps"]] = run, result
        for steps in sorted((steps for steps in shorter if steps < self.config.steps), reverse=True):
            run, result = shorter[steps]
            if checkpoint := storage.load_checkpoint(run.path):
                say(f"{self.job.label} starts from the checkpoint that {run.path.name} kept.")
                self.logs.inherit_scores(run, result, self.config.score_every)
                # The shorter run may have been scored again since, so its result says what its curves are.
                return checkpoint._replace(notes=checkpoint.notes | {"recipes": {}})
        return None

    @property
    def is_trained(self) -> bool:
        """Whether it has made all its steps."""
        return self.step >= self.config.steps

    def advance(self) -> None:
        """Make one step, and whatever logging and checkpointing is due."""
        assert self.trainer is not None
        self.trainer.advance()
        self.step += 1
        self._steps_made += 1
        self._share_of_device += 1 / self.runs_on_device
        if self.step % self.config.log_every == 0:
            self._log_losses()
        if self.is_trained:
            return
        if self.config.score_every and self.step % self.config.score_every == 0:
            # On disk before any later checkpoint, so that a requeue finds the scores that are still owed.
            storage.save(self.logs.waiting_weights(self.step), self._present_weights())
            self._unscored.append(self.step)
        if time.monotonic() - self._checkpointed >= self.config.checkpoint_seconds:
            self._checkpoint()
        if time.monotonic() - self._reported >= _SECONDS_BETWEEN_REPORTS:
            self._report_progress()

    def _log_losses(self) -> None:
        """A sum that has met a NaN stays one, so looking only now misses no divergence."""
        assert self.trainer is not None
        if self.config.tensorboard:
            # Events are appended to an open file, which no fence guards.
            self.state.check()
        first, totals = self.logs.last_step, self.trainer.take_totals()
        self.logs.add_losses({"step": self.step, **{k: v / (self.step - first) for k, v in totals.items()}})
        if not all(math.isfinite(totals.get(name, 0)) for name in ("loss", "auxiliary")):
            raise DivergedError(f"the loss stopped being finite between steps {first + 1} and {self.step}")

    @property
    def _seconds(self) -> float:
        return self._earlier_seconds + time.monotonic() - self._started

    def _notes(self) -> Json:
        """What is kept beside the tensors, in a checkpoint and with the weights."""
        assert self.trainer is not None
        owns_loss = overrides(self.trainer.vae.objective, "loss")
        if self._steps_made:
            self._attempts[-1]["share_of_device"] = round(self._share_of_device / self._steps_made, 4)
        return {
            "shape": self._shape,
            "attempts": self._attempts,
            "seconds": round(self._seconds, 3),
            "own_hooks": self.trainer.vae.has_own_hooks,
            "posterior": not owns_loss or "kl" in self.trainer.totals,
        }

    def _present_weights(self) -> Checkpoint:
        assert self.trainer is not None
        with self.trainer.on_stream():
            return Checkpoint(self.trainer.vae.weights(), self._notes())

    def _checkpoint(self) -> None:
        """A thread writes it, since this one may be driving many runs on a GPU."""
        assert self.trainer is not None
        self._await_checkpoint()
        checkpoint = Checkpoint(self.trainer.snapshot(), copy.deepcopy(self._notes()) | self.logs.notes())
        writer = ThreadPoolExecutor(1)
        self._saving = writer.submit(storage.save_checkpoint, self.folder, checkpoint)
        writer.shutdown(wait=False)
        self._checkpointed = time.monotonic()
        self.logs.write_losses()

    def _await_checkpoint(self) -> None:
        saving, self._saving = self._saving, None
        try:
            if saving:
                saving.result()
        except OSError as error:
            warn(f"No checkpoint in {self.folder}: {error.strerror}. The last good one is kept.")

    def _report_progress(self) -> None:
        self.state.say("running", step=self.step, seconds=self._seconds)
        self.logs.write_losses()
        self._reported = time.monotonic()

    def suspend(self) -> None:
        """Checkpoint, so that a later process goes on from this very step."""
        if self.trainer is not None:
            self._checkpoint()
            self._report_progress()

    def close(self) -> None:
        """Wait for all that still works on the run's files or memory. This never raises."""
        with suppress(Exception):
            self._await_checkpoint()
        # A device that has failed raises here again.
        with suppress(Exception):
            if self.trainer is not None:
                self.trainer.wait()
        self.trainer = None
        self.logs.close()

    def keep_weights(self) -> None:
        """End the training: store the weights, and remove the checkpoints."""
        if self.trainer is None:
            return
        # Before the log's last, partial row empties the sums that a longer run goes on adding to.
        if self.config.keep_checkpoint:
            self._checkpoint()
        if self.logs.last_step < self.step:
            self._log_losses()
        self.logs.write_losses()
        self._weights = self._present_weights()
        self._await_checkpoint()
        storage.save(self.folder / records.WEIGHTS, self._weights)
        storage.remove_checkpoints(self.folder, keep_latest=self.config.keep_checkpoint)
        self.trainer = None

    @property
    def owes_scores(self) -> bool:
        """Whether some earlier step still has to be handed to a scorer."""
        return bool(self._unscored)

    def encode_earlier_step(self) -> Encoded:
        """Measure and encode the first step whose scores are owed."""
        step = self._unscored.popleft()
        try:
            with self._measurer.measuring(storage.load(self.logs.waiting_weights(step))) as vae:
                values = self._measurer.training_values(vae, step)
                pool = self._measurer.pool(vae, self.config.metrics)
        except DivergedError:
            # Only the loss decides that a run has diverged, or asking for scores would change its result.
            return Encoded(step, {"training": None}, {}, None)
        return Encoded(step, {"training": values}, self.job.setting.recipes, pool)

    def encode(self) -> Encoded:
        """Measure, draw and encode the trained model: all that needs the device."""
        if self.result is not None and self._twin_diverged:
            raise DivergedError(self.result["cause"])
        assert self._weights is not None
        self.state.say("running", step=self.step)
        notes, is_measured = self._weights.notes, self.result is not None
        with self._measurer.measuring(self._weights) as vae:
            if self.result is None:
                values = {**self._measurer.training_values(vae, self.step), "seconds": notes["seconds"]}
                provenance: dict[str, Any] = {
                    **notes["attempts"][-1],
                    "earlier_attempts": notes["attempts"][:-1],
                }
                self.result = results.trained_result(self.job, values, provenance)
            if not is_measured or not (self.folder / records.TRAVERSALS).exists():
                self._measurer.save_pictures(vae, self.folder)
            if lacking := results.lacking_metrics(self.result, self.job):
                self.result["provenance"]["scored_by"] = describe_process(self.config)
            pool = self._measurer.pool(vae, lacking)
        return Encoded(self.step, dict(self.result), self.job.setting.recipes, pool)

    def record_divergence(self, cause: str) -> None:
        """End the run as diverged, for this `cause`."""
        self._await_checkpoint()
        if self.trainer is not None:
            self.logs.write_losses()
        results.score_and_store(self.job, results.diverged_result(self.job, cause, self.provenance), None)
        storage.remove_checkpoints(self.folder)
        self.logs.forget_waiting(after=0)
        for path in encoded.paths(self.folder):
            path.unlink()
