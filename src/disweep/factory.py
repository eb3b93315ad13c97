"""Making the objects that a config names with `_target_`: ours, or a user's own."""

import importlib.util
import inspect
import sys
from collections.abc import Iterable
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from disweep.common.console import warn_once
from disweep.common.errors import InputError
from disweep.common.seeding import stream_seed
from disweep.config import Component, Config
from disweep.datasets.base import Dataset, ImageSet

if TYPE_CHECKING:
    from disweep.models.base import Network, Objective, Sampler
    from disweep.models.training.optimizers import OptimizerSpec
    from disweep.models.training.storage import Checkpoint
    from disweep.models.vae import VAE


import_paths: list[str] = []
"""The folders of a user's own modules. They are frozen with a plan, for the jobs that run elsewhere."""


def allow_imports_from(config_dir: Path | None) -> None:
    """A user's modules may lie in the config folder, beside it, or in the current folder."""
    folders = [config_dir.resolve(), config_dir.resolve().parent] if config_dir else []
    import_paths.clear()
    extend_import_paths(str(folder) for folder in [*folders, Path.cwd()])


def extend_import_paths(folders: Iterable[str]) -> None:
    for folder in folders:
        if folder not in import_paths:
            import_paths.append(folder)
        # At the end, so that a user's file never hides an installed package.
        if folder not in sys.path:
            sys.path.append(folder)


def _class_of(group: str, base: type, name: str) -> type:
    try:
        target = resolve_name(name)
    except Exception as error:
        raise InputError(
            f"Cannot import the {group} {name}: {type(error).__name__}: {error}. "
            "Its module must be installed, in --config-dir or in the current folder."
        ) from error
    # Checked first, because `disweep show` builds from a file that someone else may have written.
    if not isinstance(target, type) or not issubclass(target, base):
        raise InputError(f"The {group} {name} must be a subclass of {base.__module__}.{base.__name__}.")
    if inspect.isabstract(target):
        lacking = ", ".join(sorted(target.__abstractmethods__))  # type: ignore[attr-defined]
        raise InputError(f"The {group} {name} must define {lacking}.")
    return target


def _build(group: str, base: type, spec: Component, **given: Any) -> Any:
    name, arguments = spec.target, spec.arguments | given
    target = _class_of(group, base, name)
    try:
        inspect.signature(target).bind(**arguments)
    except TypeError as error:
        raise InputError(f"The keys of {group} '{spec.name}' do not fit {name}: {error}.") from error
    return target(**arguments)


def build_dataset(config: Config) -> Dataset:
    dataset: Dataset = _build("dataset", Dataset, config.dataset)
    return dataset


def build_network(config: Config, shape: tuple[int, int, int]) -> "Network":
    import torch

    from disweep.models.base import Network

    # Weights are drawn on the CPU, so that they are the same on every device.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(stream_seed(config.seed, "initialisation", "network"))
        network: Network = _build("network", Network, config.network, shape=shape, latents=config.latents)
    return network


def _build_objective(config: Config) -> "Objective":
    import torch

    from disweep.models.base import Objective, overrides

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(stream_seed(config.seed, "initialisation", "objective"))
        objective: Objective = _build("model", Objective, config.model)
        objective.setup(config.latents)
    if not any(overrides(objective, method) for method in ("regularizer", "terms", "loss")):
        raise InputError(f"The model {config.model.target} must define regularizer or loss.")
    return objective


def build_vae(config: Config, shape: tuple[int, int, int]) -> "VAE":
    from disweep.models.vae import VAE

    objective = _build_objective(config)
    return VAE(build_network(config, shape), objective, bfloat16=config.precision == "bfloat16")


def trained_vae(config: Config, weights: "Checkpoint") -> "VAE":
    """The model that these weights describe, on the CPU, in float32 and in evaluation mode."""
    from disweep.models.base import Objective
    from disweep.models.vae import VAE

    try:
        objective = _build_objective(config)
    except InputError:
        # A plain regulariser plays no part once training is over, so its module need not be at hand.
        if weights.notes.get("own_hooks"):
            raise
        objective = Objective()
    vae = VAE(build_network(config, tuple(weights.notes["shape"])), objective)
    vae.load_weights(weights.tensors)
    vae.has_posterior = weights.notes.get("posterior", True)
    return vae.eval()


def split_rows(images: int, holdout: float) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows that train and those that are held out. All seeds share one split."""
    held = round(images * holdout)
    if holdout and not 0 < held < images:
        raise InputError(f"holdout={holdout} of {images} images leaves none to train on, or none to test on.")
    random = np.random.default_rng(stream_seed(0, "holdout"))
    order = random.permutation(images) if held else np.arange(images)
    return np.sort(order[held:]), np.sort(order[:held])


def build_sampler(config: Config, data: ImageSet) -> "Sampler":
    from disweep.models.base import Sampler

    sampler: Sampler = _build("sampler", Sampler, config.sampler)
    rows, _ = split_rows(len(data), config.holdout)
    try:
        sampler.setup(data, rows, config.seed)
    except InputError as error:
        raise InputError(
            f"sampler={config.sampler.name} cannot draw from dataset={config.dataset.name}. {error}"
        ) from error
    return sampler


def optimizer_recipe(config: Config) -> "OptimizerSpec":
    from torch.optim import Optimizer
    from torch.optim.lr_scheduler import LRScheduler

    from disweep.models.training.optimizers import OptimizerSpec

    def schedule_of(spec: dict[str, Any]) -> Any:
        kind = _class_of("schedule", LRScheduler, str(spec.get("_target_")))
        keys = {key: value for key, value in spec.items() if key not in ("_target_", "schedulers")}
        # SequentialLR and ChainedScheduler take other schedules of the same optimiser.
        parts = [schedule_of(part) for part in spec.get("schedulers", ())]
        return lambda optimizer: kind(
            optimizer=optimizer, **keys, **({"schedulers": [p(optimizer) for p in parts]} if parts else {})
        )

    if config.schedule.target is None and config.schedule.arguments:
        raise InputError("The schedule has settings but no class. Name one with schedule._target_=.")
    settings = {key: value for key, value in config.optimizer if key != "target" and value is not None}
    schedule = schedule_of(config.schedule.stored()) if config.schedule.target else None
    return OptimizerSpec(_class_of("optimizer", Optimizer, config.optimizer.target), settings, schedule)


def check_training(config: Config, data: ImageSet | None) -> None:
    """Refuse what would stop a run at its start. A dry run has no `data`."""
    optimizer_recipe(config).check(config.steps)
    _check_sampler(config, data)
    if config.scoring.distribution == "training" and config.scoring.disjoint:
        raise InputError(
            "Rows that follow the training distribution repeat, so they cannot be disjoint. "
            "Drop scoring.disjoint=true or scoring.distribution=training."
        )
    if config.tensorboard and importlib.util.find_spec("tensorboard") is None:
        raise InputError(
            'tensorboard=true needs an extra. In the checkout, run: pip install ".[tensorboard]"'
        )


def _check_sampler(config: Config, data: ImageSet | None) -> None:
    import torch

    from disweep.models.base import Sampler, overrides

    sampler = _build("sampler", Sampler, config.sampler) if data is None else build_sampler(config, data)
    # A user's constructor may read its tensors' values, which the meta device does not have.
    with torch.device("meta" if config.model.is_ours else "cpu"):
        objective = _build_objective(config)
    try:
        objective.check_sampler(sampler, config.latents)
    except InputError as error:
        raise InputError(
            f"model={config.model.name} cannot train with sampler={config.sampler.name}. {error}"
        ) from error
    if sampler.gives and not overrides(objective, "loss"):
        warn_once(
            f"model={config.model.name} takes no supervision from sampler={config.sampler.name}, and "
            "trains on the images alone. docs/supervision.md lists the models that do."
        )
