"""Doing a list of runs in one process. Whatever happens to one of them, the others go on.

On a CPU they take turns. On a GPU several train at once, each on its own stream, while other processes
score those that are trained.
"""

from bdb import BdbQuit
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import torch

from disweep.records import Json
from disweep.sweep.execution.devices import OpenData
from disweep.sweep.execution.state import BusyError, RunState, cause_of
from disweep.sweep.execution.stopping import Stopped, StopRequest
from disweep.sweep.execution.workers import Workers
from disweep.sweep.planning.plan import Job
from disweep.sweep.run import results
from disweep.sweep.run.run import Run
from disweep.sweep.run.training import DivergedError


@dataclass(frozen=True)
class Outcome:
    job: Job
    status: Literal["done", "diverged", "failed", "busy"]
    cause: str = ""

    def __str__(self) -> str:
        return f"{self.status}: {self.job.label}" + (f": {self.cause}" if self.cause else "")


class Observer:
    """Told of a pack's progress. This one keeps quiet."""

    def stepped(self, run: Run) -> None:
        pass

    def trained(self, run: Run) -> None:
        pass

    def ended(self, outcome: Outcome) -> None:
        pass


class Pack:
    def __init__(
        self,
        devices: Sequence[torch.device],
        stop: StopRequest,
        observer: Observer,
        *,
        at_once: int = 1,
        scorers: int = 0,
    ) -> None:
        self._data = [OpenData(device) for device in devices]
        self._stop, self._observer = stop, observer
        self._at_once = at_once * len(devices)
        self._scorers: Workers[Run] | None = Workers(scorers) if scorers else None
        self._training: list[Run] = []
        self._to_score: deque[tuple[Run, Json, results.Pool]] = deque()
        self._held: dict[str, RunState] = {}
        self._outcomes: list[Outcome] = []

    def run(self, jobs: Sequence[Job], check: Callable[[Job], None] = lambda job: None) -> list[Outcome]:
        """The outcome of each run that ended before a stop was requested. `check` may refuse a run."""
        waiting = deque(jobs)
        try:
            while waiting or self._held:
                self._stop.check()
                # A trained run counts until a scorer takes it, so that the backlog stays bounded.
                if waiting and len(self._training) + len(self._to_score) < self._at_once:
                    self._begin(waiting.popleft(), check)
                    continue
                for run in list(self._training):
                    self._advance(run)
                self._tend_scorers()
        except Stopped:
            for run in self._training:
                run.suspend()
        finally:
            if self._scorers:
                self._scorers.close()
            for state in self._held.values():
                state.say("interrupted")
                state.release()
        return self._outcomes

    def _begin(self, job: Job, check: Callable[[Job], None]) -> None:
        with self._recording_failure(job):
            state = self._held[str(job.folder)] = RunState(job)
            # Asked again under the lock: a requeued task, or another process, may have finished it.
            if results.is_finished(job):
                self._end(job, "done")
                return
            check(job)
            state.say("running")
            least_used = min(
                self._data, key=lambda data: sum(r.images.device == data.device for r in self._training)
            )
            self._training.append(Run(state, least_used))

    def _advance(self, run: Run) -> None:
        with self._recording_failure(run.job):
            try:
                if run.is_trained:
                    self._conclude(run)
                else:
                    run.advance()
                    self._observer.stepped(run)
            except DivergedError as error:
                # Found while adding a score, it must not take the place of the finished result.
                if results.read_result(run.job.folder) is not None:
                    raise
                run.record_divergence(str(error))
                self._end(run.job, "diverged", str(error))

    def _conclude(self, run: Run) -> None:
        self._observer.trained(run)
        run.keep_weights()
        with self._stop.anywhere():
            result, pool = run.measure()
        self._training.remove(run)
        if pool is not None and self._scorers:
            self._to_score.append((run, result, pool))
        else:
            with self._stop.anywhere():
                results.score_and_store(run.job, result, pool)
            self._end(run.job, "done")

    def _tend_scorers(self) -> None:
        if not self._scorers:
            return
        while self._to_score and self._scorers.has_room:
            run, result, pool = self._to_score.popleft()
            self._scorers.start(run, results.score_and_store, run.job, result, pool)
        for run, _, error in self._scorers.finished(timeout=0 if self._training else 0.1):
            with self._recording_failure(run.job):
                if error:
                    raise error
                self._end(run.job, "done")

    @contextmanager
    def _recording_failure(self, job: Job) -> Iterator[None]:
        try:
            yield
        except BusyError:
            self._record(Outcome(job, "busy", "another process is working on it"))
        except BdbQuit:
            raise KeyboardInterrupt from None
        except Exception as error:
            # No failure of the run: a signal also kills scorers, and a library may wrap it in an error.
            self._stop.check()
            if state := self._held.pop(str(job.folder), None):
                state.fail(error)
            self._record(Outcome(job, "failed", cause_of(error)))

    def _end(self, job: Job, status: Literal["done", "diverged"], cause: str = "") -> None:
        self._held.pop(str(job.folder)).finish()
        self._record(Outcome(job, status, cause))

    def _record(self, outcome: Outcome) -> None:
        self._training = [run for run in self._training if run.job is not outcome.job]
        self._outcomes.append(outcome)
        self._observer.ended(outcome)
