"""Doing a launch's runs on this machine."""

from collections import deque
from collections.abc import Sequence
from contextlib import closing, suppress

import torch

from disweep.sweep import devices
from disweep.sweep.locks import BusyError
from disweep.sweep.pack import Observer, Outcome, Pack
from disweep.sweep.plan import Job
from disweep.sweep.progress import ManyRuns, OneRun
from disweep.sweep.state import RunState, cause_of
from disweep.sweep.stopping import StopRequest, stop_on
from disweep.sweep.workers import Workers


def run_here(jobs: Sequence[Job], on: Sequence[torch.device]) -> list[Outcome]:
    """The outcomes, which are fewer than the jobs if a signal stopped the work."""
    config = jobs[0].config
    cluster, cores = config["cluster"], devices.usable_cores()
    with stop_on() as stop, closing(OneRun() if len(jobs) == 1 else ManyRuns(len(jobs))) as observer:
        if on[0].type == "cuda" and len(jobs) > 1:
            scorers = cluster["workers"] or max(1, cores - 1)
            with devices.configured(config, threads=1):
                return Pack(on, stop, observer, at_once=cluster["runs_at_once"], scorers=scorers).run(jobs)
        # A process to a core beats sharing cores by threads; docs/performance.md has the measurement.
        workers = min(len(jobs), cluster["workers"] or max(1, cores // (config["threads"] or 1)))
        threads = config["threads"] or max(1, cores // workers)
        if workers > 1:
            return _run_in_workers(jobs, workers, threads, stop, observer)
        with devices.configured(config, threads):
            return Pack(on, stop, observer).run(jobs)


def _run_in_workers(
    jobs: Sequence[Job], count: int, threads: int, stop: StopRequest, observer: Observer
) -> list[Outcome]:
    waiting, outcomes = deque(jobs), []
    workers: Workers[Job] = Workers(count)
    with closing(workers):
        while (waiting or workers.are_busy) and not stop:
            while waiting and workers.has_room:
                job = waiting.popleft()
                workers.start(job, _run_in_worker, job, threads)
            for job, ended, error in workers.finished(timeout=0.2):
                if stop and error:
                    continue
                for outcome in [_record_death(job, error)] if error else ended:
                    outcomes.append(outcome)
                    observer.ended(outcome)
    return outcomes


def _run_in_worker(job: Job, threads: int) -> list[Outcome]:
    with stop_on() as stop, devices.configured(job.config, threads):
        return Pack([torch.device("cpu")], stop, Observer()).run([job])


def _record_death(job: Job, error: BaseException) -> Outcome:
    with suppress(BusyError, OSError):
        RunState(job).fail(error)
    return Outcome(job, "failed", cause_of(error))
