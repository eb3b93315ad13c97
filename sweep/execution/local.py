"""Doing a launch's runs on this machine, and showing their progress."""

from collections import deque
from collections.abc import Sequence
from contextlib import closing
from typing import NoReturn

import torch
from tqdm import tqdm

from disweep.common.console import say
from disweep.models.cpu.threads import usable_cores
from disweep.sweep import devices
from disweep.sweep.execution.pack import Observer, Outcome, Pack, record_death, scorers_beside
from disweep.sweep.execution.signals import StopRequest, stop_on
from disweep.sweep.execution.workers import Workers
from disweep.sweep.jobs import Job
from disweep.sweep.run import results, twins
from disweep.sweep.run.run import Run


def run_here(jobs: Sequence[Job], on: Sequence[torch.device]) -> list[Outcome]:
    """Do `jobs` `on` these devices. There are fewer outcomes than jobs if a signal stopped the work."""
    config = jobs[0].config
    cluster, cores = config.cluster, usable_cores()
    with stop_on() as stop, closing(OneRun() if len(jobs) == 1 else ManyRuns(len(jobs))) as observer:
        if on[0].type == "cuda" and len(jobs) > 1:
            scorers = cluster.workers or max(1, cores - 1)
            with devices.configured(config, threads=1):
                return Pack(on, stop, observer, at_once=cluster.runs_at_once, scorers=scorers).run(jobs)
        # A process to a core beats sharing cores by threads; docs/performance.md has the measurement.
        models = twins.grouped(jobs)
        workers = min(len(models), cluster.workers or max(1, cores // (config.threads or 1)))
        threads = config.threads or max(1, cores // workers)
        if workers > 1:
            return _run_in_workers(models, workers, threads, stop, observer)
        with devices.configured(config, threads):
            return Pack(on, stop, observer, scorers=scorers_beside(config, threads)).run(jobs)


def _run_in_workers(
    models: Sequence[Sequence[Job]], count: int, threads: int, stop: StopRequest, observer: Observer
) -> list[Outcome]:
    """A worker gets all the runs that share one model."""
    waiting, outcomes = deque(models), []
    workers: Workers[Sequence[Job]] = Workers(count)
    with closing(workers):
        while (waiting or workers.are_busy) and not stop:
            while waiting and workers.has_room:
                jobs = waiting.popleft()
                workers.start(jobs, _run_in_worker, jobs, threads)
            for jobs, ended, error in workers.finished(timeout=0.2):
                if stop and error:
                    continue
                for outcome in [_after_death(job, error) for job in jobs] if error else ended:
                    outcomes.append(outcome)
                    observer.ended(outcome)
    return outcomes


def _run_in_worker(jobs: Sequence[Job], threads: int) -> list[Outcome]:
    config = jobs[0].config
    with stop_on() as stop, devices.configured(config, threads):
        return Pack([torch.device("cpu")], stop, Observer(), scorers=scorers_beside(config, threads)).run(
            jobs
        )


def _after_death(job: Job, error: BaseException) -> Outcome:
    return Outcome(job, "done") if results.is_finished(job) else record_death(job, error)


_LOSS_LINES = 20


def _bar(total: int, unit: str, initial: int = 0) -> "tqdm[NoReturn]":
    """Only a terminal gets the bar. A log has the lines above it, which count too."""
    return tqdm(total=total, initial=initial, unit=unit, dynamic_ncols=True, leave=False, disable=None)


def _main_losses(run: Run) -> dict[str, str]:
    latest = run.logs.losses[-1]
    return {name: f"{latest[name]:.2f}" for name in ("loss", "reconstruction", "kl") if name in latest}


def _say_losses(run: Run) -> None:
    losses = "  ".join(f"{name} {value}" for name, value in _main_losses(run).items())
    say(f"{_count('step', run.step, run.config.steps)}  {losses}")


def _count(unit: str, done: int, total: int) -> str:
    return f"{unit} {done:>{len(f'{total:,}')},} of {total:,}"


class OneRun(Observer):
    """A bar over the steps, under a log of the losses."""

    def __init__(self) -> None:
        self._bar: tqdm[NoReturn] | None = None

    def stepped(self, run: Run) -> None:
        step, history, steps = run.step, run.logs.losses, run.config.steps
        if self._bar is None:
            if step > 1:
                say(f"Resuming from step {step - 1:,}.")
            self._bar = _bar(steps, "step", initial=step - 1)
        self._bar.update()
        if history and history[-1]["step"] == step:
            self._bar.set_postfix(_main_losses(run), refresh=False)
            if len(history) % max(1, steps // run.config.log_every // _LOSS_LINES) == 0 and step < steps:
                _say_losses(run)

    def trained(self, run: Run) -> None:
        if run.logs.losses:
            _say_losses(run)
        self.close()
        say("Evaluating and scoring." if run.config.metrics else "Evaluating.")

    def ended(self, outcome: Outcome) -> None:
        self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class ManyRuns(Observer):
    """A bar over the runs, under a line for each that ends."""

    def __init__(self, runs: int) -> None:
        self._bar, self._runs, self._ended = _bar(runs, "run"), runs, 0

    def ended(self, outcome: Outcome) -> None:
        self._bar.update()
        self._ended += 1
        say(f"{_count('run', self._ended, self._runs)}  {outcome}")

    def close(self) -> None:
        self._bar.close()
