"""Composing configs with Hydra, and turning its complaints into ours."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from disweep.errors import InputError, unknown
from disweep.sweep.planning.overrides import GROUPS, quoted

Compose = Callable[[Sequence[str]], DictConfig]


@contextmanager
def composing(config_dir: Path | None) -> Iterator[Compose]:
    if config_dir is not None and not config_dir.is_dir():
        raise InputError(f"--config-dir {config_dir} is not a folder.")
    search = [f"hydra.searchpath=[{quoted(f'file://{config_dir}')}]"] if config_dir else []
    OmegaConf.register_new_resolver("times", lambda a, b: a * b, replace=True)
    compose = cache(lambda *words: hydra.compose("config", [*words, *search], return_hydra_config=True))
    with hydra.initialize_config_module("disweep.conf", version_base="1.3"), _explaining_errors(config_dir):
        yield lambda words: compose(*words)


@contextmanager
def _explaining_errors(config_dir: Path | None) -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        if group in GROUPS:
            raise unknown(group, name, group_options(group, config_dir)) from error
        raise InputError(_first_lines(error)) from error
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        if key := re.match(r"Could not override '([^']+)'", str(error)):
            known = _known_keys(config_dir)
            if key[1] in known:
                group = key[1].partition(".")[0]
                raise InputError(
                    f"{key[1]} is no key of the chosen {group}, though another {group} has it."
                ) from error
            raise unknown("key", key[1], known) from error
        raise InputError(_first_lines(error)) from error


def _first_lines(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return " ".join(lines[:4] if isinstance(error, yaml.YAMLError) else lines[:2])


def _group_files(group: str, config_dir: Path | None) -> list[Path]:
    roots = [Path(str(resources.files("disweep.conf"))), *([config_dir] if config_dir else [])]
    return [path for root in roots for path in (root / group).glob("*.yaml")]


def group_options(group: str, config_dir: Path | None) -> list[str]:
    return sorted({path.stem for path in _group_files(group, config_dir)})


def _known_keys(config_dir: Path | None) -> set[str]:
    """Every dotted key that some YAML file has, to suggest from."""
    prefixes = {"": "", **{group: f"{group}." for group in GROUPS if group != "study"}}
    keys = set(GROUPS)
    for group, prefix in prefixes.items():
        for path in _group_files(group, config_dir):
            with suppress(yaml.YAMLError):
                keys.update(_dotted(yaml.safe_load(path.read_text()), prefix))
    return keys


def _dotted(content: Any, prefix: str) -> Iterator[str]:
    for key, value in content.items() if isinstance(content, dict) else ():
        if key not in ("defaults", "_target_"):
            yield f"{prefix}{key}"
            yield from _dotted(value, f"{prefix}{key}.")
