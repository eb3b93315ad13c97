"""Doing a list of runs in one process. Whatever happens to one of them, the others go on.

On a CPU they take turns. On a GPU several train at once, each on its own stream, while other processes
score those that are trained. Scores during training go to those processes too, if there are any.
"""

from bdb import BdbQuit
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import torch

from disweep.config import Config
from disweep.results.locks import BusyError
from disweep.sweep.devices import OpenData
from disweep.sweep.execution.signals import Stopped, StopRequest
from disweep.sweep.execution.workers import Workers
from disweep.sweep.jobs import Job
from disweep.sweep.run import results
from disweep.sweep.run.measuring import DivergedError
from disweep.sweep.run.run import Run, Scoring
from disweep.sweep.run.state import RunState, cause_of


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


def scorers_beside(config: Config, cores: int) -> int:
    """How many processes score beside a run that has these cores to itself."""
    return int(config.score_every is not None and cores > 1)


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
        self._scorers: Workers[tuple[Run, bool]] | None = Workers(scorers) if scorers else None
        self._training: list[Run] = []
        self._to_score: deque[tuple[Run, Scoring]] = deque()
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
                if run.owes_scores and (not self._scorers or self._scorers.has_room):
                    self._score_earlier_step(run)
                elif not run.is_trained:
                    run.advance()
                    self._observer.stepped(run)
                else:
                    run.keep_weights()
                    if not run.owes_scores and not run.scorings_under_way:
                        self._conclude(run)
            except DivergedError as error:
                # Found while adding a score, it must not take the place of the finished result.
                if results.read_result(run.job.folder) is not None:
                    raise
                run.record_divergence(str(error))
                self._end(run.job, "diverged", str(error))

    def _score_earlier_step(self, run: Run) -> None:
        with self._stop.anywhere():
            scoring = run.earlier_scoring()
            row = None if self._scorers else scoring()
        if row is not None:
            run.logs.add_earlier_scores(row)
        elif self._scorers:
            self._scorers.start((run, False), scoring)
            run.scorings_under_way += 1

    def _conclude(self, run: Run) -> None:
        self._observer.trained(run)
        with self._stop.anywhere():
            scoring = run.final_scoring()
        self._training.remove(run)
        if self._scorers and run.config.metrics:
            self._to_score.append((run, scoring))
        else:
            with self._stop.anywhere():
                run.logs.close(scoring())
            self._end(run.job, "done")

    def _tend_scorers(self) -> None:
        if not self._scorers:
            return
        while self._to_score and self._scorers.has_room:
            run, scoring = self._to_score.popleft()
            self._scorers.start((run, True), scoring)
        can_step = any(not run.is_trained for run in self._training)
        for (run, is_final), row, error in self._scorers.finished(timeout=0 if can_step else 0.1):
            if str(run.folder) not in self._held:
                continue  # It failed or diverged while an earlier step was being scored.
            with self._recording_failure(run.job):
                if error:
                    raise error
                if is_final:
                    run.logs.close(row)
                    self._end(run.job, "done")
                else:
                    run.logs.add_earlier_scores(row)
                    run.scorings_under_way -= 1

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
        for run in [run for run in self._training if run.job is outcome.job]:
            self._training.remove(run)
            run.logs.close()
        self._outcomes.append(outcome)
        self._observer.ended(outcome)
