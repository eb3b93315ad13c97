"""Handing the command line to Hydra, and turning Hydra's complaints into ours."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import resources
from pathlib import Path
from typing import Any
from unittest import mock

import hydra
import yaml
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from disweep.errors import InputError, unknown
from disweep.sweep.building import allow_imports_from
from disweep.sweep.launch import SweepEnded
from disweep.sweep.planning.overrides import GROUPS, for_hydra
from hydra_plugins.disweep_sweeper.sweeper import StudySweeper


def run(overrides: Sequence[str], config_dir: Path | None, *, only_print: bool = False) -> int:
    """Do what `disweep run` is asked to, and return its exit status."""
    flags = ["--cfg", "job"] if only_print else ["--multirun"]
    if config_dir is not None:
        if not config_dir.is_dir():
            raise InputError(f"--config-dir {config_dir} is not a folder.")
        flags.append(f"--config-dir={config_dir}")
    allow_imports_from(config_dir)
    OmegaConf.register_new_resolver("times", lambda a, b: a * b, replace=True)
    # Hydra's own scan misses the plugins of an editable install.
    Plugins.instance().register(StudySweeper)
    application = hydra.main("pkg://disweep.conf", "config", version_base="1.3")(_never_called)
    try:
        with _explaining_errors(config_dir):
            words = ["disweep", *flags, *for_hydra(overrides, sweeping=not only_print)]
            with mock.patch.object(sys, "argv", words), mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"):
                application()
    except SweepEnded as end:
        return end.exit_status
    return 0


def _never_called(config: DictConfig) -> None:
    """Hydra wants a task function, but the sweeper runs jobs from frozen configs of its own."""


@contextmanager
def _explaining_errors(config_dir: Path | None) -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        if group in GROUPS:
            raise unknown(group, name, {path.stem for path in _group_files(group, config_dir)}) from error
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
