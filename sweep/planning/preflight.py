"""What is found out before anything is trained: that the data opens, that each model builds, and the cost."""

import logging
from collections.abc import Sequence
from pathlib import Path

from disweep import records
from disweep.config import Config
from disweep.errors import InputError
from disweep.metrics import catalog
from disweep.sweep import status
from disweep.sweep.building import build_dataset, build_vae, split_rows
from disweep.sweep.planning import plan
from disweep.sweep.planning.plan import Job
from disweep.sweep.slurm import queue, site
from disweep.sweep.status import Pace
from disweep.text import counted

log = logging.getLogger(__name__)

Shape = tuple[int, int, int]


def _data_key(config: Config) -> str:
    return repr((config.dataset, config.data_dir))


def configs_of(jobs: Sequence[Job]) -> list[Config]:
    return list({id(job.setting): job.setting.config for job in jobs}.values())


def check_metrics(jobs: Sequence[Job]) -> None:
    for metrics in {repr(config.metrics): config.metrics for config in configs_of(jobs)}.values():
        catalog.check_metrics(metrics)


def open_datasets(configs: Sequence[Config]) -> dict[str, Shape]:
    """Check and cache each dataset once, before any job needs it. Returns their images' shapes."""
    shapes = {}
    for key, config in {_data_key(config): config for config in configs}.items():
        data = build_dataset(config).open(config.data_dir)
        shapes[key] = data.shape
        for holdout in {each.holdout for each in configs if each.dataset == config.dataset} - {0}:
            split_rows(len(data), holdout)
        if data.factors is None and config.metrics:
            log.warning("%s has no factors, so it gets the label-free scores only.", config.dataset.name)
    return shapes


def check_models(configs: Sequence[Config], shapes: dict[str, Shape]) -> dict[int, int]:
    """Build each model without its memory. Returns the bytes of each config's weights, by the config's id.

    A dataset that is not in `shapes`, as in a dry run, is taken to have three channels.
    """
    import torch

    sizes: dict[str, int] = {}
    weights = {}
    for config in configs:
        side = config.dataset.arguments.get("size", 64)
        shape = shapes.get(_data_key(config), (3, side, side))
        key = repr((config.model, config.network, config.latents, shape))
        if key not in sizes:
            # A user's constructor may read its tensors' values, which the meta device does not have.
            ours = config.model.is_ours and config.network.is_ours
            with torch.device("meta" if ours else "cpu"):
                sizes[key] = sum(
                    tensor.nbytes for tensor in build_vae(config, shape).network.state_dict().values()
                )
        weights[id(config)] = sizes[key]
    return weights


_RUNS_LISTED = 24
_BYTES_BESIDE_THE_WEIGHTS = 130_000
_BYTES_PER_LOG_ROW = 50


def describe(jobs: Sequence[Job], unfinished: Sequence[Job]) -> str:
    config = jobs[0].config
    out, cluster = config.out, config.cluster
    # Without a thousands separator, so that a script can read the count.
    lines = [f"{len(jobs)} {'run' if len(jobs) == 1 else 'runs'}, of which {len(unfinished)} still to do"]
    if len(jobs) <= _RUNS_LISTED:
        lines += [f"  {job.label}{_number(job)}\n    {job.folder}" for job in jobs]
    if cluster.name == "slurm" and unfinished:
        lines += _on_slurm(out, unfinished)
    weights = check_models(configs_of(jobs), shapes={})
    disk = sum(
        weights[id(each)] + _BYTES_BESIDE_THE_WEIGHTS + _BYTES_PER_LOG_ROW * each.steps / each.log_every
        for each in (job.setting.config for job in unfinished)
    )
    size = f"{disk / 1e9:.1f} GB" if disk >= 1e9 else f"{disk / 1e6:.0f} MB"
    lines.append(f"disk: about {size} in {out}, and two checkpoints for each run while it trains")
    lines.append(_time(out, unfinished))
    return "\n".join(lines)


def _number(job: Job) -> str:
    number = job.config.model_number
    return "" if number is None else f" (model number {number})"


def _on_slurm(out: Path, unfinished: Sequence[Job]) -> list[str]:
    lines = []
    try:
        limits = site.read_limits()
        plans = plan.plans_in(out)
        queued = status.queued_folders(plans, queue.live_tasks(plans))
    except InputError:
        limits, queued = site.Limits(), set()
        lines.append("SLURM did not answer, so its default limits are assumed")
    wanted = sum(job.folder not in queued for job in unfinished)
    if wanted < len(unfinished):
        lines.append(f"{len(unfinished) - wanted} queued already")
    if wanted:
        tasks, arrays = site.divide(wanted, unfinished[0].config.cluster, limits)
        lines.append(f"{counted(len(tasks), 'task')} of up to {counted(len(tasks[0]), 'run')}")
        lines.append(f"{counted(len(arrays), 'array')} of up to {counted(len(arrays[0]), 'task')}")
    return lines


def _time(out: Path, unfinished: Sequence[Job]) -> str:
    pace = Pace(run for run in status.survey(out, [], []) if run.state == "done")
    seconds = pace.seconds_for(
        (job.setting.config.model.name, job.setting.config.steps)
        for job in unfinished
        if not (job.folder / records.WEIGHTS).exists()
    )
    if seconds is None:
        return "time: unknown until a run has finished in this folder"
    return (
        f"time: about {seconds / 3600:,.2f} hours of training, at the pace of the "
        f"{counted(pace.runs, 'finished run')} in this folder; divide by the runs that train at once"
    )
