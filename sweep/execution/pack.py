"""Doing a list of runs in one process. Whatever happens to one of them, the others go on.

On a CPU they take turns. On a GPU several train at once, each on its own stream. A trained run leaves its
codes on disk, where other processes score them, so that it holds up no other run.
"""

import gc
from bdb import BdbQuit
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

import torch

from disweep.common.console import warn_once
from disweep.common.fence import ReplacedError
from disweep.config import Config
from disweep.results.locks import BusyError
from disweep.sweep.devices import OpenData
from disweep.sweep.execution.signals import Stopped, StopRequest
from disweep.sweep.execution.workers import WorkerKilledError, Workers
from disweep.sweep.jobs import Job
from disweep.sweep.run import encoded, results, scoring, twins
from disweep.sweep.run.evaluation import DivergedError
from disweep.sweep.run.run import Run
from disweep.sweep.run.state import RunState, cause_of


@dataclass(frozen=True)
class Outcome:
    """How a pack left a run. An `encoded` run waits for another process to score it."""

    job: Job
    status: Literal["done", "diverged", "failed", "busy", "lost", "encoded", "skipped"]
    cause: str = ""

    def __str__(self) -> str:
        return f"{self.status}: {self.job.label}" + (f": {self.cause}" if self.cause else "")


class Observer:
    """Is told of a pack's progress, and may step in. This one does nothing."""

    def beginning(self, job: Job) -> None:
        """The pack is about to lock `job`. What this raises ends the pack."""

    def stepped(self, run: Run) -> None:
        """The `run` has made a step."""

    def trained(self, run: Run) -> None:
        """The `run` has made its last step."""

    def failing(self, error: Exception) -> None:
        """A run is about to fail with `error`. What this raises ends the pack, and the run has not failed."""

    def ended(self, outcome: Outcome) -> None:
        """The pack is through with a run, with this `outcome`."""


def scorers_beside(config: Config, cores: int) -> int:
    """Count the processes that score beside a run of this `config` that has so many `cores` to itself."""
    return int(config.score_every is not None and cores > 1)


def record_death(job: Job, error: BaseException) -> Outcome:
    """Record that the worker process of `job` ended with `error`."""
    with suppress(BusyError, OSError):
        RunState(job).fail(error)
    return Outcome(job, "failed", cause_of(error))


class Pack:
    """Trains and scores runs.

    Args:
        devices: Where to train. With none, the pack only scores the runs that are encoded.
        stop: Ends the work at the next safe point, with checkpoints.
        observer: Is told of the progress.
        at_once: The most runs that train on each device at a time.
        scorers: Processes that score. With none, this process does.
        only_encodes: Leave all scoring to another pack.
    """

    def __init__(
        self,
        devices: Sequence[torch.device],
        stop: StopRequest,
        observer: Observer,
        *,
        at_once: int = 1,
        scorers: int = 0,
        only_encodes: bool = False,
    ) -> None:
        self._data = [OpenData(device) for device in devices]
        self._stop, self._observer, self._only_encodes = stop, observer, only_encodes
        self._most_slots = self._slots = at_once * len(devices)
        # A scorer has a run's earlier step, or a whole job.
        self._scorers: Workers[Run | Job] | None = Workers(scorers) if scorers else None
        self._waiting: deque[Job] = deque()
        self._runs: list[Run] = []
        self._to_score: deque[Job] = deque()
        self._held: dict[str, RunState] = {}
        self._models: dict[str, str] = {}
        self._being_scored: set[str] = set()
        self._outcomes: list[Outcome] = []

    def run(self, jobs: Sequence[Job], check: Callable[[Job], None] = lambda job: None) -> list[Outcome]:
        """Do `jobs`, and return the outcome of each that ended before a stop. `check` may refuse a run."""
        self._waiting = deque(jobs)
        try:
            while self._waiting or self._runs or self._to_score or self._being_scored:
                self._stop.check()
                if job := self._next_to_begin():
                    self._begin(job, check)
                    continue
                for run in list(self._runs):
                    self._advance(run)
                self._tend_scorers()
        except Stopped:
            for run in self._runs:
                # One run's trouble must not cost the others their checkpoints.
                with suppress(ReplacedError, RuntimeError):
                    run.suspend()
        finally:
            if self._scorers:
                self._scorers.close()
            for run in self._runs:
                run.close()
            for state in self._held.values():
                state.leave("interrupted")
        return self._outcomes

    def _model_of(self, job: Job) -> str:
        return self._models.get(str(job.folder), "")

    def _next_to_begin(self) -> Job | None:
        """A run waits while its twin trains, and a later run goes first."""
        if not self._runs:
            self._slots = self._most_slots
        elif sum(not run.is_trained for run in self._runs) >= self._slots:
            return None
        training = {self._model_of(run.job) for run in self._runs}
        for job in self._waiting:
            if str(job.folder) not in self._models:
                # A model that cannot be imported fails as its run begins.
                self._models[str(job.folder)] = str(job.folder)
                with suppress(Exception):
                    self._models[str(job.folder)] = twins.model_key(job)
            if self._model_of(job) not in training:
                self._waiting.remove(job)
                return job
        return None

    def _begin(self, job: Job, check: Callable[[Job], None]) -> None:
        self._observer.beginning(job)
        with self._recording_failure(job):
            if not self._data and not results.is_finished(job) and not scoring.awaits_scores(job):
                self._record(Outcome(job, "skipped", "it has not been trained"))
                return
            state = self._held[str(job.folder)] = RunState(job)
            # Asked again under the lock: a requeued task, or another process, may have finished it.
            if results.is_finished(job):
                self._end(job, "done")
                return
            check(job)
            if (self._scorers or self._only_encodes) and scoring.awaits_scores(job):
                self._pass_to_scorers(job)
                return
            state.say("running")
            data = self._data_for(job)
            state.say("running", device=data.device.type)
            self._runs.append(Run(state, data))
            self._count_companions()

    def _runs_on(self, device: torch.device) -> list[Run]:
        return [run for run in self._runs if run.images.device == device and not run.is_trained]

    def _count_companions(self) -> None:
        for run in self._runs:
            run.runs_on_device = max(1, len(self._runs_on(run.images.device)))

    def _data_for(self, job: Job) -> OpenData:
        data = min(self._data, key=lambda data: len(self._runs_on(data.device)))
        _, images = data.get(job.config, job.identity["dataset"].get("content"))
        is_crowded_out = any(run.images is not images for run in self._runs_on(data.device))
        if is_crowded_out and images.resident is None and data.device.type == "cuda":
            data.close()
            raise torch.OutOfMemoryError("The dataset does not fit beside that of earlier runs.")
        return data

    def _advance(self, run: Run) -> None:
        with self._recording_failure(run.job):
            try:
                if run.owes_scores and (not self._scorers or self._scorers.has_room):
                    self._score_earlier_step(run)
                elif not run.is_trained:
                    run.advance()
                    self._observer.stepped(run)
                else:
                    run.keep_weights()
                    if run.owes_scores:
                        with self._stop.anywhere():
                            encoded.save(run.folder, run.encode_earlier_step())
                    elif not run.scorings_under_way:
                        self._conclude(run)
            except DivergedError as error:
                # Found while adding a score, it must not take the place of the finished result.
                if results.read_result(run.job.folder) is not None:
                    raise
                run.record_divergence(str(error))
                self._end(run.job, "diverged", str(error))

    def _score_earlier_step(self, run: Run) -> None:
        with self._stop.anywhere():
            codes = run.encode_earlier_step()
            if self._only_encodes:
                encoded.save(run.folder, codes)
            elif not self._scorers:
                scoring.score(run.job, codes, run.logs)
        if self._scorers:
            self._scorers.start(
                run, results.score_step, run.job, codes.step, codes.result["training"], codes.pool
            )
            run.scorings_under_way += 1

    def _conclude(self, run: Run) -> None:
        self._observer.trained(run)
        with self._stop.anywhere():
            codes = run.encode()
            has_work = codes.pool is not None or bool(encoded.paths(run.folder))
            is_for_others = has_work and (self._only_encodes or self._scorers is not None)
            if is_for_others:
                encoded.save(run.folder, codes)
            else:
                scoring.score(run.job, codes, run.logs)
        if is_for_others:
            self._pass_to_scorers(run.job)
        else:
            self._end(run.job, "done")

    def _pass_to_scorers(self, job: Job) -> None:
        if state := self._let_go(job):
            state.leave("encoded")
        if self._only_encodes:
            self._record(Outcome(job, "encoded"))
        else:
            self._to_score.append(job)

    def _tend_scorers(self) -> None:
        if not self._scorers:
            return
        for job in list(self._to_score) if self._scorers.has_room else ():
            # A twin's scores are copied once they are there.
            if self._scorers.has_room and self._model_of(job) not in self._being_scored:
                self._to_score.remove(job)
                self._being_scored.add(self._model_of(job))
                self._scorers.start(job, scoring.score_stored, job)
        can_step = any(not run.is_trained or run.owes_scores for run in self._runs)
        for work, value, error in self._scorers.finished(timeout=0 if can_step else 0.1):
            if isinstance(work, Job):
                self._being_scored.remove(self._model_of(work))
            # The run may have failed or diverged while an earlier step was being scored.
            elif work not in self._runs:
                continue
            with self._recording_failure(work if isinstance(work, Job) else work.job):
                if isinstance(work, Job) and isinstance(error, WorkerKilledError) and not self._stop:
                    self._record(record_death(work, error))
                elif error:
                    raise error
                elif isinstance(work, Job):
                    self._record(Outcome(work, value))
                else:
                    work.logs.add_earlier_scores(value)
                    work.scorings_under_way -= 1

    @contextmanager
    def _recording_failure(self, job: Job) -> Iterator[None]:
        try:
            yield
        except BusyError:
            self._record(Outcome(job, "busy", "another process is working on it"))
        except ReplacedError as error:
            if state := self._let_go(job):
                state.release()
            self._record(Outcome(job, "lost", str(error)))
        except BdbQuit:
            raise KeyboardInterrupt from None
        except Exception as error:
            # No failure of the run: a signal also kills scorers, and a library may wrap it in an error.
            self._stop.check()
            others = sum(run.job is not job and run.trainer is not None for run in self._runs)
            if isinstance(error, torch.OutOfMemoryError) and others:
                # Its frames hold the memory.
                error.__traceback__ = None
                self._wait_for_room(job, others)
                return
            self._observer.failing(error)
            if state := self._let_go(job):
                state.fail(error)
            self._record(Outcome(job, "failed", cause_of(error)))

    def _wait_for_room(self, job: Job, others: int) -> None:
        """The run goes on from its last checkpoint once one of the `others` has ended."""
        if state := self._let_go(job):
            state.leave("interrupted")
        self._waiting.appendleft(job)
        self._slots = others
        gc.collect()
        warn_once("The GPU's memory is full, so some runs wait for room.")

    def _let_go(self, job: Job) -> RunState | None:
        for run in [run for run in self._runs if run.job is job]:
            self._runs.remove(run)
            run.close()
        self._count_companions()
        return self._held.pop(str(job.folder), None)

    def _end(self, job: Job, status: Literal["done", "diverged"], cause: str = "") -> None:
        if state := self._let_go(job):
            state.finish()
        self._record(Outcome(job, status, cause))

    def _record(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
        self._observer.ended(outcome)
