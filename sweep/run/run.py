"""One run, from whatever its folder holds to the point where only scoring is left."""

import logging
import time

import torch

from disweep import records
from disweep.errors import InputError
from disweep.models import storage
from disweep.models.base import Network
from disweep.records import Json
from disweep.sweep.building import build_network
from disweep.sweep.execution import devices
from disweep.sweep.execution.state import RunState
from disweep.sweep.run import measuring, results
from disweep.sweep.run.provenance import describe_process
from disweep.sweep.run.training import Training

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_REPORTS = 30


class Run:
    def __init__(self, state: RunState, open_data: devices.OpenData) -> None:
        self.state, self.job, self.config = state, state.job, state.job.config
        self.data, self.images = open_data.get(self.config, self.job.identity["dataset"].get("content"))
        self.result = results.read_result(self.job.folder)
        self.provenance = describe_process(self.config) | devices.describe(self.images.device)
        self.provenance["data"] = self.data.provenance
        self._weights = self._load_weights()
        self.training: Training | None = None
        if self._weights is None:
            self.training = Training(self.config, self.job.folder, self.images, self.data.shape)
            self.provenance["cuda_graph"] = self.training.stepper.captured
            self.training.attempts.append({"from_step": self.training.step, **self.provenance})
            self._report_progress(self.training)

    def _load_weights(self) -> storage.Stored | None:
        path = self.job.folder / records.WEIGHTS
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
            log.warning("%s Training again.", error)
            return None

    @property
    def is_trained(self) -> bool:
        return self.training is None or self.training.is_complete

    def advance(self) -> None:
        assert self.training is not None
        self.training.advance()
        if time.monotonic() - self._reported >= _SECONDS_BETWEEN_REPORTS:
            self._report_progress(self.training)

    def _report_progress(self, training: Training) -> None:
        self.state.say("running", step=training.step, seconds=training.seconds)
        training.write_log()
        self._reported = time.monotonic()

    def suspend(self) -> None:
        if self.training is not None:
            self.training.checkpoint()
            self._report_progress(self.training)

    def measure(self) -> tuple[Json, results.Pool | None]:
        """The result so far, and the pool for the metrics that it lacks."""
        assert self._weights is not None
        self.state.say("running", step=self.config.steps)
        network = self._network(self._weights)
        if self.result is None:
            notes = self._weights.notes
            values = measuring.training_values(self.config, network, self.images)
            measuring.save_pictures(self.job.folder, network, self.images)
            provenance = {**notes["attempts"][-1], "earlier_attempts": notes["attempts"][:-1]}
            self.result = results.new_result(self.job, {**values, "seconds": notes["seconds"]}, provenance)
        if not results.lacking_metrics(self.result, self.job):
            return self.result, None
        self.result["provenance"]["scored_by"] = describe_process(self.config)
        return self.result, measuring.encode_pool(self.config, network, self.data, self.images)

    def keep_weights(self) -> None:
        if self.training is None:
            return
        self.training.write_log()
        with self.training.stepper.on_stream():
            tensors = {
                k: v.to("cpu", copy=True) for k, v in self.training.trainer.vae.network.state_dict().items()
            }
        weights = storage.Stored(tensors, self.training.notes())
        storage.save(self.job.folder / records.WEIGHTS, weights)
        storage.remove_checkpoints(self.job.folder)
        self._weights, self.training = weights, None

    def _network(self, weights: storage.Stored) -> Network:
        """Always rebuilt from the kept weights, so that a score added later is the one it would have been."""
        network = build_network(self.config, self.data.shape)
        network.load_state_dict(weights.tensors)
        torch.default_generator.manual_seed(self.job.seed)
        return network.to(self.images.device).eval()

    def record_divergence(self, cause: str) -> None:
        if self.training is not None:
            self.training.write_log()
        diverged = results.diverged_result(self.job, cause, self.provenance)
        results.score_and_store(self.job, diverged, None)
        storage.remove_checkpoints(self.job.folder)
