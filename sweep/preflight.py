"""What is found out before anything is trained: that the data opens, that each model builds, and the cost."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from disweep.common.console import warn, warn_once
from disweep.common.errors import InputError
from disweep.common.files import ensure_writable, sharing_cure
from disweep.common.garbage import collecting_rarely
from disweep.common.text import counted
from disweep.config import Config, identity
from disweep.config.fields import is_number
from disweep.datasets.base import ImageSet
from disweep.factory import build_dataset, build_vae, check_training
from disweep.metrics import catalog
from disweep.results import records
from disweep.results.folder import RunFolder, find_runs
from disweep.sweep.estimates import Pace, Timing
from disweep.sweep.jobs import Job, seed_by_seed
from disweep.sweep.planning import plan
from disweep.sweep.run import twins
from disweep.sweep.run.changed_code import changed_files
from disweep.sweep.slurm import site, submitting

Shape = tuple[int, ...]


def _data_key(config: Config) -> str:
    return repr((config.dataset, config.data_dir))


def configs_of(jobs: Sequence[Job]) -> list[Config]:
    """List the config of each setting among `jobs`."""
    return list({id(job.setting): job.setting.config for job in jobs}.values())


@collecting_rarely()
def check_metrics(jobs: Sequence[Job]) -> None:
    """Refuse `jobs` whose metrics cannot be imported, or have settings that cannot work."""
    for metrics in {repr(config.metrics): config.metrics for config in configs_of(jobs)}.values():
        catalog.check_metrics(metrics)


def check_stored_classes(jobs: Sequence[Job]) -> None:
    """Refuse `jobs` whose folders hold the work of another class, as after an edit of a `_target_`."""
    by_name = {
        id(config): {
            group: part
            for group, part in config.components.items()
            if not identity.is_reserved(group, part.name)
        }
        for config in configs_of(jobs)
    }
    for job in jobs:
        if (parts := by_name[id(job.setting.config)]) and job.folder.is_dir():
            run = RunFolder(job.folder)
            stored = (run.usable_result() or run.state()).get("config", {})
            for group in parts.keys() & stored.keys():
                plan.check_class(group, parts[group], stored[group]["_target_"], f"The run in {job.folder}")


def warn_ignored_options(jobs: Sequence[Job]) -> None:
    """Warn of the options of `jobs` that act only while a run trains, if some runs are trained already."""
    files = {
        "score_every": records.SCORE_LOG,
        "keep_checkpoint": records.CHECKPOINT,
        "tensorboard": "tensorboard",
    }
    for key, name in files.items():
        folders = [job.folder for job in jobs if getattr(job.setting.config, key)]
        if late := sum((each / records.WEIGHTS).exists() and not (each / name).exists() for each in folders):
            warn(
                f"{key} has no effect on {counted(late, 'run')} trained without it. "
                "To train again, choose another `out`."
            )


def check_data(configs: Sequence[Config]) -> dict[str, Shape]:
    """Cache each dataset of `configs` before a job needs it, and try its samplers. Returns their shapes."""
    by_data: dict[str, list[Config]] = {}
    for config in configs:
        by_data.setdefault(_data_key(config), []).append(config)
    shapes = {}
    for key, (config, *others) in by_data.items():
        data = build_dataset(config).open(config.data_dir)
        shapes[key] = data.shape
        _check_training([config, *others], data)
        for metrics in {repr(each.metrics): each.metrics for each in (config, *others)}.values():
            catalog.check_dataset(metrics, data, config.dataset.name)
        if data.factors is None and config.metrics:
            warn(f"{config.dataset.name} has no factors, so it gets the label-free scores only.")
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
    """Build the model of each of `configs` without its memory. Returns its bytes, by the config's id.

    A dataset that is not in `shapes`, as in a dry run, has three channels unless it declares its shape.
    """
    import torch

    sizes: dict[str, int] = {}
    weights = {}
    for config in configs:
        given = config.model.arguments
        is_late = is_number(given.get("sup_steps")) and given["sup_steps"] >= config.steps
        if is_late and given.get("sup_schedule") == "fine_tune":
            warn_once(f"{config.model.name} ends before it uses a label. Set model.sup_steps below steps.")
        if (data := _data_key(config)) not in shapes:
            side = config.dataset.arguments.get("size", 64)
            shapes[data] = build_dataset(config).declared_shape() or (3, side, side)
        shape = shapes[data]
        key = repr((config.model, config.network, config.latents, shape))
        if key not in sizes:
            # A user's constructor may read its tensors' values, which the meta device does not have.
            is_built_in = config.model.is_ours and config.network.is_ours
            with torch.device("meta" if is_built_in else "cpu"):
                sizes[key] = sum(
                    tensor.nbytes for tensor in build_vae(config, shape).network.state_dict().values()
                )
        weights[id(config)] = sizes[key]
        _check_memory(config, shape, sizes[key])
    return weights


def _check_memory(config: Config, shape: Shape, weights: int) -> None:
    """Refuse a run on this machine that needs more than all of its memory, by a low estimate."""
    # The weights with their gradients and Adam's moments; a batch with one activation of the same size.
    needs = {"the network": 4 * weights, "a batch": 2 * 4 * config.batch_size * math.prod(shape)}
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if config.cluster.name == "local" and sum(needs.values()) > memory:
        part = max(needs, key=needs.__getitem__)
        raise InputError(
            f"Training needs at least {sum(needs.values()) / 1e9:,.1f} GB, most of it for {part}, and this "
            f"machine has {memory / 1e9:,.1f} GB. "
            + ("Lower batch_size." if part == "a batch" else "Lower latents or the network's sizes.")
        )


_RUNS_LISTED = 24
_BYTES_BESIDE_THE_WEIGHTS = 130_000
_BYTES_PER_LOG_ROW = 50
_BYTES_OF_A_RESULT = 30_000


def disk_bytes(jobs: Sequence[Job]) -> float:
    """Estimate what `jobs` take on disk once they are finished. Runs of one model share its files."""
    weights = check_models(configs_of(jobs), shapes={})
    # A checkpoint holds the weights and Adam's two moments.
    return sum(
        weights[id(each)] * (4 if each.keep_checkpoint else 1)
        + _BYTES_BESIDE_THE_WEIGHTS
        + _BYTES_PER_LOG_ROW * each.steps / each.log_every
        + _BYTES_OF_A_RESULT * (len(runs) - 1)
        for runs in twins.grouped(jobs)
        for each in [runs[0].setting.config]
    )


@collecting_rarely()
def describe(jobs: Sequence[Job], unfinished: Sequence[Job]) -> str:
    """Return the dry run's text for `jobs`, of which some are `unfinished`."""
    config = jobs[0].config
    out, cluster = config.out, config.cluster
    # Without a thousands separator, so that a script can read the count.
    lines = [f"{len(jobs)} {'run' if len(jobs) == 1 else 'runs'}, of which {len(unfinished)} still to do"]
    if len(jobs) <= _RUNS_LISTED:
        lines += [f"  {job.label}{_number(job)}\n    {job.folder}" for job in seed_by_seed(jobs)]
    _check_training(configs_of(jobs), data=None)
    training = to_train(jobs, unfinished)
    if len(twins.grouped(jobs)) < len(jobs):
        lines.append(
            f"{counted(len(training), 'model')} to train, once each: runs that differ only in their labels "
            "share one model"
        )
    if cluster.name == "slurm" and unfinished:
        lines += submitting.preview(out, unfinished)
    disk = disk_bytes(unfinished)
    size = f"{disk / 1e9:.1f} GB" if disk >= 1e9 else f"{disk / 1e6:.0f} MB"
    lines.append(f"disk: about {size} in {out}, and two checkpoints for each run while it trains")
    lines.append(_time(out, training, device_kind(config)))
    return "\n".join(lines)


def _number(job: Job) -> str:
    number = job.config.model_number
    return "" if number is None else f" (model number {number})"


def to_train(jobs: Sequence[Job], unfinished: Sequence[Job]) -> list[Job]:
    """List one of the `unfinished` runs for each model that no run among `jobs` has trained yet."""
    waiting = {
        job.folder
        for job in unfinished
        if not (job.folder / records.WEIGHTS).exists()
        or (job.setting.config.changed_code == "retrain" and changed_files(job, RunFolder(job.folder)))
    }
    return [runs[0] for runs in twins.grouped(jobs) if all(job.folder in waiting for job in runs)]


def device_kind(config: Config) -> str:
    """Return `cuda` or `cpu`: where the runs of `config` will train."""
    if config.device != "auto":
        return config.device
    if config.cluster.name == "slurm":
        return "cuda" if site.gpus_per_task(config) else "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def _time(out: Path, jobs: Sequence[Job], device: str) -> str:
    if not jobs:
        return "time: nothing is left to train."
    timings = []
    for run in find_runs(out):
        result = run.usable_result()
        if result and result["status"] == "done" and (config := result.get("config")):
            made = result.get("provenance", {})
            # A run that shared its GPU with seven others took an eighth of it.
            seconds = (result["training"].get("seconds") or 0) * made.get("share_of_device", 1)
            timings.append(Timing(config, made.get("device", ""), config.get("steps", 0), seconds))
    if text := Pace(timings).describe(jobs, device):
        return f"time: {text}. That is the pace of the finished runs of the same size in this folder."
    return (
        f"time: unknown, since no run of this size has finished on a {'GPU' if device == 'cuda' else 'CPU'} "
        "in this folder. `disweep doctor` with the same arguments gives the hours for each seed."
    )


def check_writable(out: Path, jobs: Sequence[Job]) -> None:
    """Make the results folder `out`, and refuse a launch of `jobs` that could not write within it."""
    ensure_writable(out)
    runs = {job.folder for job in jobs}
    models = {folder.parent for folder in runs}
    folders = {out / records.LAUNCHES, *runs, *models, *(folder.parent for folder in models)}
    for path in sorted(folders | {folder / records.LOCK for folder in (out / records.LAUNCHES, *runs)}):
        if os.access(path, os.F_OK) and not os.access(path, os.W_OK):
            raise InputError(f"Cannot write to {path}. {sharing_cure(path) or 'Change its permissions.'}")
