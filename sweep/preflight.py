"""What is found out before anything is trained: that the data opens, that each model builds, and the cost."""

import logging
from collections.abc import Sequence
from pathlib import Path

from disweep.common.checks import is_number
from disweep.common.console import warn_once
from disweep.common.text import counted
from disweep.config import Config, study
from disweep.datasets.base import ImageSet
from disweep.factory import build_dataset, build_vae, check_training
from disweep.metrics import catalog
from disweep.results import records
from disweep.sweep import status
from disweep.sweep.jobs import Job
from disweep.sweep.planning import plan
from disweep.sweep.run.results import read_result
from disweep.sweep.slurm import submitting

log = logging.getLogger(__name__)

Shape = tuple[int, ...]


def _data_key(config: Config) -> str:
    return repr((config.dataset, config.data_dir))


def configs_of(jobs: Sequence[Job]) -> list[Config]:
    return list({id(job.setting): job.setting.config for job in jobs}.values())


def check_metrics(jobs: Sequence[Job]) -> None:
    for metrics in {repr(config.metrics): config.metrics for config in configs_of(jobs)}.values():
        catalog.check_metrics(metrics)


def check_stored_classes(jobs: Sequence[Job]) -> None:
    """Refuse a run whose folder holds the work of another class, as after an edit of a YAML's `_target_`."""
    by_name = {
        id(config): {
            group: part for group, part in config.components.items() if not study.shipped(group, part.name)
        }
        for config in configs_of(jobs)
    }
    for job in jobs:
        if (parts := by_name[id(job.setting.config)]) and job.folder.is_dir():
            stored = (read_result(job.folder) or records.read_state(job.folder)).get("config", {})
            for group in parts.keys() & stored.keys():
                plan.check_class(group, parts[group], stored[group]["_target_"], f"The run in {job.folder}")


def warn_of_late_wishes(jobs: Sequence[Job]) -> None:
    """Some files are written only while a run trains."""
    files = {
        "score_every": records.SCORE_LOG,
        "keep_checkpoint": records.CHECKPOINT,
        "tensorboard": "tensorboard",
    }
    for key, name in files.items():
        folders = [job.folder for job in jobs if getattr(job.setting.config, key)]
        if late := sum((each / records.WEIGHTS).exists() and not (each / name).exists() for each in folders):
            log.warning(
                "%s has no effect on %s trained without it. To train again, choose another `out`.",
                *(key, counted(late, "run")),
            )


def check_data(configs: Sequence[Config]) -> dict[str, Shape]:
    """Cache each dataset before any job needs it, and try its samplers. Returns the images' shapes."""
    by_data: dict[str, list[Config]] = {}
    for config in configs:
        by_data.setdefault(_data_key(config), []).append(config)
    shapes = {}
    for key, (config, *others) in by_data.items():
        data = build_dataset(config).open(config.data_dir)
        shapes[key] = data.shape
        _check_training([config, *others], data)
        if data.factors is None and config.metrics:
            log.warning("%s has no factors, so it gets the label-free scores only.", config.dataset.name)
    return shapes


def _check_training(configs: Sequence[Config], data: ImageSet | None) -> None:
    def key(config: Config) -> str:
        """The strength and other numbers of a model decide nothing here."""
        parts = config.sampler, config.holdout, config.model.name, config.model.target, config.latents
        return repr(
            (*parts, config.optimizer, config.schedule, config.tensorboard, config.likelihood, config.network)
        )

    distinct = {key(config): config for config in configs}
    for each in sorted(distinct):
        check_training(distinct[each], data)


def check_models(configs: Sequence[Config], shapes: dict[str, Shape]) -> dict[int, int]:
    """Build each model without its memory. Returns the bytes of each config's weights, by the config's id.

    A dataset that is not in `shapes`, as in a dry run, is taken to have three channels.
    """
    import torch

    sizes: dict[str, int] = {}
    weights = {}
    for config in configs:
        given = config.model.arguments
        is_late = is_number(given.get("sup_steps")) and given["sup_steps"] >= config.steps
        if is_late and given.get("sup_schedule") == "fine_tune":
            warn_once(f"{config.model.name} ends before it uses a label. Set model.sup_steps below steps.")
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


def disk_bytes(jobs: Sequence[Job]) -> float:
    """What these runs take on disk once they are finished."""
    weights = check_models(configs_of(jobs), shapes={})
    # A checkpoint holds the weights and Adam's two moments.
    return sum(
        weights[id(each)] * (4 if each.keep_checkpoint else 1)
        + _BYTES_BESIDE_THE_WEIGHTS
        + _BYTES_PER_LOG_ROW * each.steps / each.log_every
        for each in (job.setting.config for job in jobs)
    )


def describe(jobs: Sequence[Job], unfinished: Sequence[Job]) -> str:
    config = jobs[0].config
    out, cluster = config.out, config.cluster
    # Without a thousands separator, so that a script can read the count.
    lines = [f"{len(jobs)} {'run' if len(jobs) == 1 else 'runs'}, of which {len(unfinished)} still to do"]
    if len(jobs) <= _RUNS_LISTED:
        lines += [f"  {job.label}{_number(job)}\n    {job.folder}" for job in jobs]
    if cluster.name == "slurm" and unfinished:
        lines += submitting.preview(out, unfinished)
    _check_training(configs_of(jobs), data=None)
    disk = disk_bytes(unfinished)
    size = f"{disk / 1e9:.1f} GB" if disk >= 1e9 else f"{disk / 1e6:.0f} MB"
    lines.append(f"disk: about {size} in {out}, and two checkpoints for each run while it trains")
    lines.append(_time(out, unfinished))
    return "\n".join(lines)


def _number(job: Job) -> str:
    number = job.config.model_number
    return "" if number is None else f" (model number {number})"


def _time(out: Path, unfinished: Sequence[Job]) -> str:
    pace = status.pace_in(out)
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
