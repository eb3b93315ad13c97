"""Making the objects that a config names with `_target_`: ours, or a user's own."""

import inspect
import sys
from collections.abc import Iterable
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from disweep.config import Component, Config
from disweep.datasets.base import Dataset
from disweep.errors import InputError
from disweep.seeding import stream_seed

if TYPE_CHECKING:
    from disweep.models.base import Network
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


def _build(group: str, base: type, spec: Component, **given: Any) -> Any:
    name = spec.target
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
    arguments = spec.arguments | given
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


def build_vae(config: Config, shape: tuple[int, int, int]) -> "VAE":
    import torch

    from disweep.models.base import Objective
    from disweep.models.vae import VAE

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(stream_seed(config.seed, "initialisation", "objective"))
        objective = _build("model", Objective, config.model)
        objective.setup(config.latents)
    return VAE(build_network(config, shape), objective, bfloat16=config.precision == "bfloat16")
