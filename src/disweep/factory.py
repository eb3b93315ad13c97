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
from disweep.results import user_code

if TYPE_CHECKING:
    from disweep.models.base import Network, Objective, Sampler
    from disweep.models.training.optimizers import OptimizerSpec
    from disweep.models.training.storage import Checkpoint
    from disweep.models.vae import VAE

_ROWS_CHECKED = 64
_ROUNDING = 1e-6

import_paths: list[str] = []
"""The folders of a user's own modules. They are frozen with a plan, for the jobs that run elsewhere."""


def allow_imports_from(config_dir: Path | None) -> None:
    """Let a user's modules be imported from `config_dir`, the folder above it and the current folder."""
    near = [config_dir.resolve(), config_dir.resolve().parent] if config_dir else []
    folders = [str(folder) for folder in [*near, Path.cwd()]]
    import_paths.clear()
    user_code.search_in(folders)
    extend_import_paths(folders)


def extend_import_paths(folders: Iterable[str]) -> None:
    """Let a user's modules be imported from `folders` too."""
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
    """Build the dataset that `config` names, without opening it."""
    dataset: Dataset = _build("dataset", Dataset, config.dataset)
    return dataset


def build_network(config: Config, shape: tuple[int, ...]) -> "Network":
    """Build the network that `config` names for examples of `shape`, with its seed's first weights."""
    from disweep.models.base import Network
    from disweep.models.training.generators import seeded

    # Weights are drawn on the CPU, so that they are the same on every device.
    with seeded(stream_seed(config.seed, "initialisation", "network")):
        network: Network = _build("network", Network, config.network, shape=shape, latents=config.latents)
    return network


def _build_objective(config: Config) -> "Objective":
    from disweep.models.base import Objective, overrides
    from disweep.models.training.generators import seeded

    with seeded(stream_seed(config.seed, "initialisation", "objective")):
        objective: Objective = _build("model", Objective, config.model)
        objective.setup(config.latents)
    if not any(overrides(objective, method) for method in ("regularizer", "terms", "loss")):
        raise InputError(f"The model {config.model.target} must define regularizer or loss.")
    return objective


def build_vae(config: Config, shape: tuple[int, ...]) -> "VAE":
    """Build the untrained model that `config` describes, for examples of `shape`."""
    from disweep.models.base import overrides
    from disweep.models.vae import VAE

    objective, network = _build_objective(config), build_network(config, shape)
    vae = VAE(network, objective, bfloat16=config.precision == "bfloat16", likelihood=config.likelihood)
    if not vae.has_decoder and (config.model.is_ours or not overrides(objective, "loss")):
        raise InputError(
            f"model={config.model.name} reconstructs its input, and network={config.network.name} has no "
            "`decode`. Define one, or use a model whose own `loss` decodes nothing."
        )
    return vae


def trained_vae(config: Config, weights: "Checkpoint") -> "VAE":
    """Build the model of `config` with these `weights`, on the CPU, in float32 and in evaluation mode."""
    from disweep.models.base import Objective, overrides
    from disweep.models.training.generators import seeded
    from disweep.models.vae import VAE

    try:
        objective = _build_objective(config)
    except InputError:
        # A plain regulariser plays no part once training is over, so its module need not be at hand.
        if weights.notes.get("own_hooks"):
            raise
        objective = Objective()
    shape = tuple(weights.notes["shape"])
    vae = VAE(build_network(config, shape), objective, likelihood=config.likelihood).eval()
    # A loss of the user's own may never use the decoder. Its weights are then still the seed's first ones.
    may_be_unused = vae.has_decoder and overrides(objective, "loss") and not config.model.is_ours
    with seeded(config.seed):
        decoder = vae.decoder_parameters(shape) if may_be_unused else []
    untrained = [parameter.detach().clone() for parameter in decoder]
    vae.load_weights(weights.tensors)
    if decoder and all(now.allclose(first, rtol=1e-6) for now, first in zip(decoder, untrained, strict=True)):
        vae.has_decoder = False
    vae.has_posterior = weights.notes.get("posterior", True)
    return vae


def split_rows(images: int, holdout: float) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Split so many `images` into rows that train and the share `holdout`, alike for all seeds."""
    held = round(images * holdout)
    if holdout and not 0 < held < images:
        raise InputError(f"holdout={holdout} of {images} images leaves none to train on, or none to test on.")
    random = np.random.default_rng(stream_seed(0, "holdout"))
    order = random.permutation(images) if held else np.arange(images)
    return np.sort(order[held:]), np.sort(order[:held])


def build_sampler(config: Config, data: ImageSet) -> "Sampler":
    """Build a new sampler as `config` names it, set up for `data`."""
    from disweep.models.base import Sampler
    from disweep.models.training.generators import seeded

    rows, _ = split_rows(len(data), config.holdout)
    with seeded(stream_seed(config.seed, "initialisation", "sampler")):
        sampler: Sampler = _build("sampler", Sampler, config.sampler)
        try:
            sampler.setup(data, rows, config.seed)
        except InputError as error:
            raise InputError(
                f"sampler={config.sampler.name} cannot draw from dataset={config.dataset.name}. {error}"
            ) from error
    return sampler


def optimizer_recipe(config: Config) -> "OptimizerSpec":
    """Return the optimiser and the schedule that `config` names."""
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
    """Refuse a `config` that would stop or spoil a run on `data`. A dry run has no `data`."""
    if data is not None:
        _check_range(config, data)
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


def _check_range(config: Config, data: ImageSet) -> None:
    import torch

    from disweep.models.base import Network
    from disweep.models.losses import LIKELIHOODS

    if _class_of("network", Network, config.network.target).decode is Network.decode:  # type: ignore[attr-defined]
        return
    # A dataset of the user's own may not have declared its range.
    some = np.array(data.stored[:: max(1, len(data) // _ROWS_CHECKED)])
    rendered = data.renderer(torch.device("cpu"))(torch.from_numpy(some), torch.Generator().manual_seed(0))
    least, most = (
        min(data.value_range[0], float(rendered.min())),
        max(data.value_range[1], float(rendered.max())),
    )
    low, high = LIKELIHOODS[config.likelihood].value_range
    if least < low - _ROUNDING or most > high + _ROUNDING:
        raise InputError(
            f"likelihood={config.likelihood} is for values from {low:g} to {high:g}, and dataset="
            f"{config.dataset.name} has values from {least:.6g} to {most:.6g}. "
            "Use likelihood=mse, or scale the data."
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
    # The metric `validation` uses the sampler's labels to choose among runs.
    labels_validate = sampler.gives == "labelled" and "validation" in config.metrics
    if sampler.gives and not overrides(objective, "loss") and not labels_validate:
        warn_once(
            f"model={config.model.name} takes no supervision from sampler={config.sampler.name}, and "
            "trains on the images alone. docs/supervision.md lists the models that do."
        )
