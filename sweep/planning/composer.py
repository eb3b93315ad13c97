"""Composing configs with Hydra, setting their keys, and turning Hydra's complaints into ours.

Composing takes Hydra a fifth of a second, so it is given only the choices of files, and the keys that say
which runs there are. Any other key is set afterwards, as Hydra would set it.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Glob
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from disweep.common import console
from disweep.common.errors import InputError, unknown
from disweep.config import defaults, study
from disweep.sweep.planning import hydra_compat
from disweep.sweep.planning.overrides import Axes, Choice, read_axes

GROUPS = ("model", "dataset", "network", "sampler", "metrics", "cluster", "study")

# Our config.yaml goes by this name, so that a user's file of that name cannot take its place.
_PRIMARY = "disweep"


@dataclass(frozen=True)
class Sources:
    """Where a user's YAML files are: the `config_dir`, and the `config_name` of a primary config in it."""

    config_dir: Path | None = None
    config_name: str | None = None

    @property
    def folder(self) -> Path | None:
        """`config_dir` as an absolute path."""
        return self.config_dir and self.config_dir.expanduser().absolute()

    @property
    def flags(self) -> list[str]:
        """The flags that name these sources on a command line."""
        given = {"config-dir": self.folder, "config-name": self.config_name}
        return [f"--{flag}={value}" for flag, value in given.items() if value]


class Composer:
    """Hydra, which looks in the user's `sources` first and then in conf/. Make one with `composing`."""

    def __init__(self, sources: Sources) -> None:
        self._name = sources.config_name or _PRIMARY
        self._loader = GlobalHydra.instance().config_loader()
        self._folder = [sources.folder] if sources.folder else []
        self._search = _searchpath_in(sources)
        self._composed: dict[tuple[str, ...], DictConfig] = {}
        self._setters: dict[tuple[str, ...], dict[str, float]] = {}
        self._said: set[str] = set()
        self.options = cache(self._list_options)
        """Lists the names of a group's files."""

    @property
    def _users_roots(self) -> list[Path]:
        return [*self._folder, *map(_folder_of, self._search)]

    @property
    def _roots(self) -> list[Path]:
        # The built-in files come last, so that a new one never hides a user's.
        return [*self._users_roots, defaults.FOLDER]

    def warn(self, message: str) -> None:
        """Give the warning in `message` once, however many runs it concerns."""
        if message not in self._said:
            self._said.add(message)
            console.warn(message)

    def read(self, words: Sequence[str], *, quiet: bool = False) -> Axes:
        """Parse the overrides in `words` into axes. Unless `quiet`, warn if one replaces another."""
        paths = [word for word in words if word.lstrip("+").startswith("hydra.searchpath=")]
        for (choice,) in read_axes(paths, self._matches).values():
            if not isinstance(choice.value, list):
                raise InputError("hydra.searchpath is a list of folders, as in [file:///home/me/conf].")
            self._search = _without_built_in(choice.value)
            self.options.cache_clear()
        return read_axes(words, self._matches, quiet=quiet)

    def takes(self, choice: Choice) -> bool:
        """Return True if `compose` needs this `choice`. The others are for `apply`."""
        return choice.section in ("hydra", "study") or self.is_group(choice)

    def is_group(self, choice: Choice) -> bool:
        """Return True if this `choice` selects a file, as `model=beta_vae` does."""
        group = choice.key.partition("@")[0]
        if isinstance(choice.value, dict) or "." in group:
            return False
        return group in GROUPS or bool(self.options(group))

    def compose(self, choices: Iterable[Choice]) -> DictConfig:
        """Return the config of these `choices`, with its `hydra` node. Callers must not change it."""
        words = self._words(choices)
        if words not in self._composed:
            self._composed[words] = self._from_parts(words) or self._by_hydra(words)
        return self._composed[words]

    def _by_hydra(self, words: tuple[str, ...]) -> DictConfig:
        try:
            config = hydra.compose(self._name, list(words), return_hydra_config=True)
        except ValueError as error:
            raise self.explained(error) from error
        if "study" not in config:
            raise self._lacks_the_defaults()
        hydra_compat.fill_in_runtime(config)
        for group, name in config.hydra.runtime.choices.items():
            self._warn_if_hiding(f"{group}/{name}.yaml")
        return config

    def _lacks_the_defaults(self) -> InputError:
        return InputError(f"{self._name} must start with `defaults: [{_PRIMARY}, _self_]`.")

    def _from_parts(self, words: tuple[str, ...]) -> DictConfig | None:
        """Among our own files, a dataset and a model never bear on each other, which saves most composing."""

        def agreeing_but_for(group: str) -> DictConfig | None:
            wanted = [word for word in words if not word.startswith(f"{group}=")]
            for others, config in self._composed.items():
                if wanted == [word for word in others if not word.startswith(f"{group}=")]:
                    return config
            return None

        with_model, with_dataset = agreeing_but_for("dataset"), agreeing_but_for("model")
        if len(self._roots) > 1 or with_model is None or with_dataset is None:
            return None
        config = deepcopy(with_model)
        config.dataset = None
        config.dataset = with_dataset.dataset
        config.hydra.runtime.choices.dataset = with_dataset.hydra.runtime.choices.dataset
        return config

    def _words(self, choices: Iterable[Choice]) -> tuple[str, ...]:
        words = []
        for choice in _with_metrics_joined(list(choices)):
            if choice.key in ("model", "dataset") and not isinstance(choice.value, str | dict):
                raise InputError("model and dataset take names, separated by commas and without brackets.")
            if choice.prefix.startswith("+") and choice.key != "metrics":
                has_default = choice.key in (*GROUPS, "hydra/launcher", "hydra/sweeper")
                prefix = "++" if not self.is_group(choice) else "" if has_default else choice.prefix
                choice = replace(choice, prefix=prefix)
            if choice.key != "hydra.searchpath":
                words.append(str(choice))
        return (*words, str(Choice("hydra.searchpath", [*self._search, f"file://{defaults.FOLDER}"])))

    def _warn_if_hiding(self, file: str) -> None:
        for users in (folder / file for folder in self._users_roots):
            if (
                users.is_file()
                and (defaults.FOLDER / file).is_file()
                and _content(users) != _content(defaults.FOLDER / file)
            ):
                self.warn(f"{users} takes the place of disweep's own {file}.")

    def files(self, choices: Iterable[Choice]) -> list[tuple[Path, str]]:
        """List the files that these `choices` merge, in order, each with the key under which it lands."""
        words, files = list(self._words(choices)), []
        for default in self._loader.compute_defaults_list(self._name, words, RunMode.RUN).defaults:
            paths = (root / f"{default.config_path.removesuffix('.yaml')}.yaml" for root in self._roots)
            if path := next(filter(Path.is_file, paths), None):
                files.append((path, default.package))
        return files

    def setters(self, choices: Sequence[Choice]) -> Mapping[str, float]:
        """Map each key and group to the position of the last file that sets it, under these `choices`.

        A user's file that redefines a built-in metric counts as the last of all.
        """
        if len(self._roots) == 1:
            return {}
        choices = [choice for choice in choices if choice.key not in ("model", "dataset")]
        if (words := self._words(choices)) not in self._setters:
            places = self._setters[words] = {}
            for place, (path, package) in enumerate(self.files(choices)):
                content = _content(path)
                last = package == "metrics" and not path.is_relative_to(defaults.FOLDER)
                last = last and any(name in (content or ()) for name in defaults.names("metrics"))
                keys = [key for key in dotted_keys(content, f"{package}.".lstrip(".")) if key not in GROUPS]
                places |= dict.fromkeys([*keys, *_overridden_groups(content)], math.inf if last else place)
        return self._setters[words]

    def content(self, group: str, name: str) -> Any:
        """Return the file that `group=name` selects, as it is written, or None if there is no such file."""
        paths = (root / group / f"{name}.yaml" for root in self._roots)
        return next(map(_content, filter(Path.is_file, paths)), None)

    def _list_options(self, group: str) -> list[str]:
        # Hydra's sources have its own groups and those of plug-ins.
        from_hydra = [*self._loader.get_group_options(group)] if self._is_hydras(group) else []
        return sorted(
            {*from_hydra, *(path.stem for root in self._roots for path in (root / group).glob("*.yaml"))}
        )

    def _is_hydras(self, group: str) -> bool:
        return any(
            source.is_group(group) for source in self._loader.get_sources() if source.provider != "main"
        )

    def _matches(self, group: str, glob: Glob) -> list[str]:
        """The options that a glob names. Of the models, it prefers the study's six and the user's own."""
        options = self.options(group)
        matched = glob.filter(options)
        if group != "model":
            return matched
        users = {path.stem for root in self._users_roots for path in (root / group).glob("*.yaml")}
        later = [
            name for name in options if defaults.written(group, name) and name not in {*study.MODELS, *users}
        ]
        usual = [name for name in options if name not in later]
        patterns = [pattern for pattern in glob.include if not Glob([pattern]).filter(usual)]
        wanted = {*usual, *Glob(patterns).filter(later), *glob.include}
        if left_out := [name for name in matched if name not in wanted]:
            self.warn(f"glob leaves out the models that train with supervision: {', '.join(left_out)}.")
        return [name for name in matched if name in wanted]

    def apply(self, config: DictConfig, choice: Choice) -> None:
        """Set the key of `choice` in `config`. Unlike in Hydra, a plus does no harm where the key exists."""
        key, value = choice.key, choice.value
        if "@" in key or "/" in key:
            raise unknown("config group", key.partition("@")[0], GROUPS)
        if choice.prefix == "~":
            parent, _, name = key.rpartition(".")
            holder = OmegaConf.select(config, parent) if parent else config
            if not isinstance(holder, DictConfig) or name not in holder.keys():  # noqa: SIM118
                raise unknown("key", key, dotted_keys(OmegaConf.to_container(config)))
            if value is not None and holder[name] != value:
                raise InputError(f"{choice} deletes nothing, as {key} is {holder[name]}.")
            OmegaConf.set_struct(holder, False)
            del holder[name]
            OmegaConf.set_struct(holder, True)
            return
        try:
            OmegaConf.update(
                config, key, value, force_add=bool(choice.prefix) or _takes_any_key(config, choice)
            )
        except (ConfigAttributeError, ConfigKeyError) as error:
            raise self._unknown_key(choice, config) from error

    def _unknown_key(self, choice: Choice, config: DictConfig) -> InputError:
        known = {key for key in dotted_keys(OmegaConf.to_container(config)) if not key.startswith("hydra")}
        given = [choice.key, *dotted_keys(choice.value, f"{choice.key}.")]
        key, group = next((key for key in given if key not in known), choice.key), choice.section
        for path in (path for root in self._roots for path in sorted((root / group).glob("*.yaml"))):
            with suppress(yaml.YAMLError):
                if key in dotted_keys(_content(path), f"{group}."):
                    return InputError(
                        f"{key} is no key of the chosen {group}, though {group}={path.stem} has it."
                    )
        return InputError(f"{unknown('key', key, known)} To add a key of your own, write +{key}=.")

    def explained(self, error: Exception) -> InputError:
        """Reword an `error` of Hydra, OmegaConf or YAML as one line with its cure."""
        text = str(error)
        if isinstance(error, MissingConfigException):
            group, _, name = (error.missing_cfg_file or "").rpartition("/")
            if group in hydra_compat.NOT_NEEDED:
                return InputError(f"{group}={name} does not apply here. {hydra_compat.NOT_NEEDED[group]}")
            if options := self.options(group):
                return unknown(group or "config", name, options)
            text = text.partition("Config search path")[0]
        for missing, cure in hydra_compat.NO_VALUE.items():
            if f"Missing mandatory value: {missing}" in text:
                return InputError(
                    f"{missing} has no value here, because a run is the same alone and in any sweep. {cure}"
                )
        if self._name != _PRIMARY and re.match(rf"Could not override '({'|'.join(GROUPS)})'. No match", text):
            return self._lacks_the_defaults()
        if key := re.match(r"Could not override '((hydra|study)\.[^']+)'", text):
            known = list(dotted_keys({**defaults.primary(), "hydra": hydra_compat.known_keys()}))
            if key[1] == "study.strengths":
                return InputError(
                    "Give study.strengths one model at a time, as in +study.strengths.beta_vae=[1,4]."
                )
            if key[1] in known:
                return InputError(f"{key[1]} needs hydra/launcher=submitit_slurm.")
            return InputError(f"{unknown('key', key[1], known)} To add a key, write +{key[1]}=.")
        # OmegaConf's own notes, such as the type of the node, tell a user nothing.
        text = re.sub(r"\n\s+(object|reference)_type=.*", "", text or str(error.__cause__))
        text = re.sub(r"\n\s+full_key: (.+)", r" (in \1)", text)
        return InputError(" ".join(text.split()))


@contextmanager
def composing(sources: Sources) -> Iterator[Composer]:
    """Give a composer for these `sources`, and turn the errors of Hydra and YAML into an `InputError`."""
    folder = sources.folder
    if folder is not None and not folder.is_dir():
        raise InputError(f"--config-dir {folder} is not a folder.")
    _content.cache_clear()
    with _hydra_in(folder):
        _register()
        composer = Composer(sources)
        with suppress(OSError, yaml.YAMLError):
            if (
                folder
                and not sources.config_name
                and _content(folder / "config.yaml") != _content(defaults.PRIMARY)
            ):
                composer.warn(f"{folder / 'config.yaml'} is not used. To use it, add --config-name config.")
        try:
            yield composer
        except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
            raise composer.explained(error) from error


@contextmanager
def _hydra_in(folder: Path | None) -> Iterator[None]:
    """Start Hydra on `folder`. The Hydra of a program that calls `disweep.run` is kept for it."""
    callers = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    start = partial(hydra.initialize_config_dir, str(folder)) if folder else partial(hydra.initialize, None)
    try:
        with start(job_name="disweep", version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = callers
        setup_globals()


def _searchpath_in(sources: Sources) -> list[str]:
    """The `hydra.searchpath` of a user's primary config, which the override that adds conf/ would replace."""
    if sources.folder and sources.config_name:
        # Hydra says what is wrong with a file that cannot be read.
        with suppress(OSError, yaml.YAMLError, LookupError, TypeError):
            name = f"{sources.config_name.removesuffix('.yaml')}.yaml"
            return _without_built_in(_content(sources.folder / name)["hydra"]["searchpath"])
    return []


def _without_built_in(searchpath: Iterable[Any]) -> list[str]:
    return [str(entry) for entry in searchpath if entry != "pkg://disweep.conf"]


def _register() -> None:
    store = ConfigStore.instance()
    store.store(_PRIMARY, _primary())
    # After Hydra has looked for plug-ins, so that these hold whether or not submitit's is installed.
    for name, settings in hydra_compat.LAUNCHERS.items():
        store.store(name, settings, group="hydra/launcher")
    defaults.register_resolvers()
    # One launch has one time, and so one folder where `out` holds the time.
    started = datetime.now()
    OmegaConf.register_new_resolver("now", lambda pattern: started.strftime(pattern), replace=True)
    OmegaConf.register_new_resolver("hydra", _from_hydra_node, replace=True)


@cache
def _primary() -> Any:
    return OmegaConf.load(defaults.PRIMARY)


def _from_hydra_node(path: str, *, _root_: DictConfig) -> Any:
    return OmegaConf.select(_root_.hydra, path, throw_on_missing=True)


def _with_metrics_joined(choices: list[Choice]) -> list[Choice]:
    """Hydra would let `metrics=mig` replace `+metrics=sap` too, without a word."""
    given = [each for each in choices if each.key == "metrics" and each.prefix in ("", "+")]
    if len(given) < 2 or all(each.prefix for each in given):
        return choices
    lists = (each.value if isinstance(each.value, list) else [each.value] for each in given)
    names = list(dict.fromkeys(name for values in lists for name in values if name is not None))
    return [*(each for each in choices if each not in given), Choice("metrics", names)]


def _takes_any_key(config: DictConfig, choice: Choice) -> bool:
    """An optimiser or schedule of the user's choice has arguments that no YAML of ours can list."""
    if choice.section not in ("optimizer", "schedule"):
        return False
    usual = defaults.primary()[choice.section]["_target_"]
    given = choice.value.get("_target_", usual) if isinstance(choice.value, dict) else usual
    return bool(given != usual or OmegaConf.select(config, f"{choice.section}._target_") != usual)


def _folder_of(search_path: str) -> Path:
    scheme, _, place = search_path.rpartition("://")
    with suppress(ImportError):
        return Path(str(resources.files(place.replace("/", "."))) if scheme == "pkg" else place)
    return Path(search_path)


@cache
def _content(path: Path) -> Any:
    return yaml.safe_load(path.read_bytes())


def _overridden_groups(content: Any) -> list[str]:
    entries = content.get("defaults", []) if isinstance(content, dict) else []
    keys = (key for entry in entries if isinstance(entry, dict) for key in entry)
    return [match[1] for key in keys if (match := re.match(r"override\s+/?([\w/]+)", key))]


def dotted_keys(content: Any, prefix: str = "") -> Iterator[str]:
    """Yield every key within `content`, each after `prefix`. Defaults lists are left out.

    >>> list(dotted_keys({"optimizer": {"lr": 0.1}}))
    ['optimizer', 'optimizer.lr']
    """
    for key, value in content.items() if isinstance(content, dict) else ():
        if key != "defaults":
            yield f"{prefix}{key}"
            yield from dotted_keys(value, f"{prefix}{key}.")
