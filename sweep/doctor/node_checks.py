"""The checks that are made where the runs would train: on a node, or on this machine."""

import logging
import math
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from logging.handlers import BufferingHandler
from typing import Literal, NamedTuple

import torch

from disweep import factory
from disweep.common.console import duration
from disweep.common.text import some
from disweep.models.training.trainer import Trainer
from disweep.sweep import devices
from disweep.sweep.estimates import Timing, size_of
from disweep.sweep.execution.pack import Observer, Pack
from disweep.sweep.execution.signals import StopRequest
from disweep.sweep.jobs import Job
from disweep.sweep.run.evaluation import Measurer
from disweep.sweep.run.state import cause_of

_AT_ONCE = (1, 2, 4, 8, 16)
_SECONDS_TIMED = 2.0
_TINY_STEPS = 3
_STEPS_BETWEEN_WAITS = 100
# More runs at once cost memory and delay each of them, so a gain below this is not worth having.
_WORTHWHILE = 1.1


class Finding(NamedTuple):
    """One line of the doctor's."""

    check: str
    verdict: Literal["ok", "warning", "problem", "skipped"]
    text: str


def one_for_each(jobs: Sequence[Job], key: Callable[[Job], object]) -> list[Job]:
    """Return the first of `jobs` for each value of `key`."""
    return list({repr(key(job)): job for job in reversed(jobs)}.values())[::-1]


def samples(jobs: Sequence[Job]) -> list[Job]:
    """Choose among `jobs` the first run on each dataset, and the first of each model at each size."""
    chosen = [*one_for_each(jobs, dataset_of), *one_for_each(jobs, _model_of)]
    return one_for_each(chosen, lambda job: job.folder)


def dataset_of(job: Job) -> object:
    """Return what tells the dataset of `job` from others."""
    return job.setting.config.dataset


def _model_of(job: Job) -> object:
    return job.setting.config.model.name, size_of(job.setting.stored)


def examine(
    jobs: Sequence[Job], choose_device: Callable[[], torch.device], cpus: int
) -> Iterator[Finding | Timing]:
    """Open the data of some runs, do each of them briefly, and time them.

    Args:
        jobs: The runs that `samples` chose.
        choose_device: Gives the device, or raises the reason why there is none.
        cpus: The cores that a run would have.
    """
    config = jobs[0].config
    try:
        device = choose_device()
        yield _describe(device)
    except Exception as error:
        yield Finding("GPU", "problem", cause_of(error))
        return
    data = devices.OpenData(device)
    threads = 1 if _is_gpu(device) else config.threads or cpus
    with devices.configured(config, threads):
        for check, findings in (
            ("data", _open_each(jobs, data)),
            ("step", _step_each(jobs, data)),
            ("speed", _time_each(jobs, data)),
        ):
            try:
                yield from findings
            except Exception as error:
                yield Finding(check, "problem", f"On {platform.node()}: {cause_of(error)}")
                return
        data.close()
        yield from _run_each(jobs, device)


def _run_each(jobs: Sequence[Job], device: torch.device) -> Iterator[Finding]:
    """Make a tiny run of each, through measuring, pictures and scoring."""
    tried: set[str] = set()
    tiny_jobs = []
    for job in jobs:
        config = job.setting.config
        # The built-in metrics take a minute, and meet the same kind of codes whichever the model.
        specs = {name: spec for name, spec in config.metrics.items() if repr(spec) not in tried}
        tried.update(repr(spec) for spec in specs.values() if spec["_target_"].startswith("disweep."))
        specs = specs or dict(list(config.metrics.items())[:1])
        # A metric that trains a network of its own may take hours.
        metrics = {
            name: spec | {"steps": [2]} if name == "reasoning" else spec for name, spec in specs.items()
        }
        changes = {"steps": min(config.steps, _TINY_STEPS), "eval_batches": 2, "score_every": None}
        setting = replace(
            job.setting,
            config=config.model_copy(update={**changes, "metrics": metrics, "cuda_graph": False}),
            recipes={name: job.setting.recipes[name] for name in metrics},
        )
        tiny_jobs.append(replace(job, setting=setting))
    outcomes = Pack([device], StopRequest(), Observer()).run(tiny_jobs)
    for outcome in outcomes:
        if outcome.status != "done":
            yield Finding("run", "problem", f"A tiny run {outcome}")
    if all(outcome.status == "done" for outcome in outcomes):
        names = some(list(dict.fromkeys(job.config.model.name for job in jobs)), 8)
        yield Finding("run", "ok", f"A tiny run of {names} goes from training to pictures and scores.")


def _is_gpu(device: torch.device) -> bool:
    return device.type == "cuda"


def _describe(device: torch.device) -> Finding:
    driver = devices.driver()
    if device.type != "cuda":
        unused = f", although {platform.node()} has NVIDIA's driver" if driver else ""
        return Finding("GPU", "warning" if driver else "skipped", f"These settings train on the CPU{unused}.")
    # A build without kernels for this GPU fails here at the latest.
    torch.ones(1, device=device).sum().item()
    gpu = torch.cuda.get_device_properties(device)
    text = (
        f"{gpu.name} with {gpu.total_memory / 2**30:.0f} GB; PyTorch is built for CUDA {torch.version.cuda}"
    )
    return Finding("GPU", "ok", text + (", and driver {} runs up to {}.".format(*driver) if driver else "."))


def _measurer(job: Job, data: devices.OpenData) -> Measurer:
    return Measurer(job.config, *data.get(job.config, job.identity["dataset"].get("content")))


def _trainer(job: Job, data: devices.OpenData) -> Trainer:
    config, measurer = job.config, _measurer(job, data)
    vae, optimizer = factory.build_vae(config, measurer.data.shape), factory.optimizer_recipe(config)
    trainer = Trainer(vae, measurer.batches(), seed=config.seed, optimizer=optimizer)
    trainer.start(cuda_graph=config.cuda_graph)
    return trainer


def _open_each(jobs: Sequence[Job], data: devices.OpenData) -> Iterator[Finding]:
    jobs, started = one_for_each(jobs, dataset_of), time.monotonic()
    for job in jobs:
        if _measurer(job, data).images.resident is None and data.device.type == "cuda":
            name = job.config.dataset.name
            yield Finding("data", "warning", f"{name} does not fit on the GPU, so its runs train eagerly.")
    names = some([job.config.dataset.name for job in jobs], 8)
    yield Finding(
        "data", "ok", f"Host {platform.node()} opened {names} in {duration(time.monotonic() - started)}."
    )


@contextmanager
def _warnings_of_capture() -> Iterator[list[logging.LogRecord]]:
    handler, logger = BufferingHandler(1000), logging.getLogger("disweep.models.training.capture")
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)


def _step_each(jobs: Sequence[Job], data: devices.OpenData) -> Iterator[Finding]:
    finite, captured = [], []
    for job in one_for_each(jobs, _model_of):
        name = job.config.model.name
        with _warnings_of_capture() as warnings:
            trainer = _trainer(job, data)
        trainer.advance()
        if math.isfinite(trainer.take_totals()["loss"]):
            finite.append(name)
        else:
            yield Finding("step", "problem", f"The first loss of {name} is not finite.")
        captured += [name] if trainer.is_captured else []
        yield from (Finding("capture", "warning", f"{name}: {each.getMessage()}.") for each in warnings)
    if finite:
        yield Finding("step", "ok", f"A step of {some(finite, 8)} gives a finite loss.")
    if captured:
        yield Finding(
            "capture", "ok", f"The captured step agrees with the eager one for {some(captured, 8)}."
        )
    elif not (_is_gpu(data.device) and jobs[0].config.cuda_graph):
        yield Finding("capture", "skipped", "A step is captured only on a GPU, with cuda_graph=true.")


def _steps_per_second(trainers: Sequence[Trainer]) -> float:
    """Over all the runs, which take turns and report their losses as they do in a pack."""

    def train(seconds: float) -> float:
        steps, started = 0, time.perf_counter()
        while not steps or time.perf_counter() - started < seconds:
            steps += 1
            for trainer in trainers:
                trainer.advance()
                if steps % _STEPS_BETWEEN_WAITS == 0:
                    trainer.take_totals()
        for trainer in trainers:
            trainer.take_totals()
        return steps * len(trainers) / (time.perf_counter() - started)

    train(_SECONDS_TIMED / 10)
    return train(_SECONDS_TIMED)


def _time_each(jobs: Sequence[Job], data: devices.OpenData) -> Iterator[Finding | Timing]:
    """Time each run beside as many copies as it would have companions. The first also tries other numbers."""
    on_gpu = _is_gpu(data.device)
    chosen = jobs[0].config.cluster.runs_at_once if on_gpu else 1
    for job in jobs:
        compares = on_gpu and job is jobs[0]
        rates = _rates(job, data, sorted({*_AT_ONCE, chosen}) if compares else sorted({1, chosen}))
        yield Timing(job.setting.stored, data.device.type, 1, 1 / rates[max(n for n in rates if n <= chosen)])
        if compares:
            yield _judge_runs_at_once(rates, chosen)


def _rates(job: Job, data: devices.OpenData, counts: Sequence[int]) -> dict[int, float]:
    trainers: list[Trainer] = []
    rates: dict[int, float] = {}
    for count in counts:
        try:
            trainers += [_trainer(job, data) for _ in range(count - len(trainers))]
            rates[count] = _steps_per_second(trainers)
        except torch.OutOfMemoryError:
            if not rates:
                raise
            break
    return rates


def _judge_runs_at_once(rates: dict[int, float], chosen: int) -> Finding:
    best = min(count for count, rate in rates.items() if rate * _WORTHWHILE >= max(rates.values()))
    cure = f"Set cluster.runs_at_once={best}."
    if chosen not in rates:
        text = f"{chosen} runs at once do not fit in the GPU's memory, so some would wait for room. {cure}"
        return Finding("runs_at_once", "warning", text)
    table = ", ".join(f"{rate:,.0f} with {count}" for count, rate in rates.items())
    is_slow = rates[chosen] * _WORTHWHILE < max(rates.values())
    advice = cure if is_slow else f"The best is {best}, and your {chosen} is as fast."
    return Finding("runs_at_once", "warning" if is_slow else "ok", f"Steps a second: {table}. {advice}")
