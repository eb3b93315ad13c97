"""Setting the keys of one composed config and resolving it, for each point of a grid in turn.

OmegaConf takes milliseconds for a config, and a study may have tens of thousands. So a plain copy is kept,
only the keys that change from one point to the next are set again, and the seeds share one config unless
resolving it reads the seed. The tests hold the result against Hydra's own composition of each run.
"""

import itertools
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf, open_dict

from disweep.results.records import Json
from disweep.sweep.planning.overrides import Choice

# `${key}`, `${oc.select:key,default}` and `${times:${key},number}`.
_READS_ONE_KEY = re.compile(r"\$\{(?:oc\.select:|times:\$\{)?(\w+(?:\.\w+)*)\}?(?:,[\w.]+)?\}")
# The inner one of `${table.${key}}`.
_PART_OF_A_KEY = re.compile(r"(?<=\w\.)\$\{(\w+(?:\.\w+)*)\}")
_SEED = "${planned_seed:}"
_ABSENT = object()

Keys = tuple[Any, ...]


class Resolver:
    """One composed config, which is moved from point to point of a grid.

    Args:
        template: The config as Hydra composed it. It is copied.
        apply: Sets one choice in a config.
    """

    def __init__(self, template: DictConfig, apply: Callable[[DictConfig, Choice], None]) -> None:
        self.config, self._apply = deepcopy(template), apply
        self.original = cast(Json, OmegaConf.to_container(template))
        self.plain = dict(self.original)
        """The config at the current point, with its interpolations as they are written."""
        self._links = {section: self._links_in(section) for section in self.plain}
        self._applied: dict[str, list[Choice]] = {}
        self._known: dict[tuple[str, str], Any] = {}
        self._seed, self._seed_was_read = 0, False
        OmegaConf.register_new_resolver("planned_seed", self._read_seed, replace=True)

    def _read_seed(self) -> int:
        self._seed_was_read = True
        return self._seed

    def _links_in(self, section: str) -> list[tuple[Keys, str]]:
        """Where the section's interpolations and missing values are, and how they are written."""

        def walk(value: Any, keys: Keys) -> Iterator[tuple[Keys, str]]:
            if isinstance(value, str) and ("${" in value or value == "???"):
                yield keys, value
            # An adjustment stays as it is written, since it may refer to a key that only another model has.
            elif isinstance(value, dict | list) and keys not in (("hydra",), ("study", "adjust")):
                for key, each in value.items() if isinstance(value, dict) else enumerate(value):
                    yield from walk(each, (*keys, key))

        return list(walk(self.plain.get(section), (section,)))

    @property
    def interpolations(self) -> str:
        """The text of all interpolations at the current point, for finding out whether a key is read."""
        return " ".join(text for links in self._links.values() for _, text in links)

    def move_to(self, point: Sequence[Choice]) -> None:
        """Set the choices of `point`. Those that the previous point shares are not set again."""
        by_section: dict[str, list[Choice]] = {}
        # A `_target_` decides which other keys its section takes.
        for choice in sorted(
            point, key=lambda each: each.key not in ("optimizer._target_", "schedule._target_")
        ):
            by_section.setdefault(choice.section, []).append(choice)
        for section, choices in by_section.items():
            before = self._applied.get(section, [])
            same = sum(itertools.takewhile(bool, map(operator.is_, choices, before)))
            if same == len(choices):
                continue
            if before and any(choice.builds_on_the_old_value for choice in (*choices, *before)):
                same = 0
                with open_dict(self.config):
                    self.config.pop(section, None)
                    if section in self.original:
                        self.config[section] = self.original[section]
            for choice in choices[same:]:
                self._apply(self.config, choice)
            self._applied[section] = choices
            self._copy_out(section)

    def _copy_out(self, section: str) -> None:
        nodes = self.config.items_ex(resolve=False, keys=[section])
        if not nodes:
            self.plain.pop(section, None)
        for _, node in nodes:
            self.plain[section] = OmegaConf.to_container(node) if OmegaConf.is_config(node) else node
        self._links[section] = self._links_in(section)

    def _at(self, keys: Sequence[str]) -> Any:
        """The plain value at these keys, or the first on the way that is no mapping."""
        value: Any = self.plain
        for key in keys:
            value = value.get(key, _ABSENT) if isinstance(value, dict) else value
        return value

    def resolved(self, strength: Any, seeds: list[int]) -> Iterator[tuple[Json, list[int]]]:
        """Yield each resolved config at this `strength`, with those of the `seeds` that share it.

        If `seeds` is empty, the config keeps the seed that it has.
        """
        for key, value in {"strength": strength, **({"seed": _SEED} if seeds else {})}.items():
            if self.plain.get(key, _ABSENT) is not value:
                self.config[key] = self.plain[key] = value
                self._links[key] = [] if value is _SEED else self._links_in(key)
        for seed in seeds or [0]:
            self._seed, self._seed_was_read = seed, False
            config = self.plain | ({"seed": seed} if seeds else {})
            for keys, text in itertools.chain.from_iterable(self._links.values()):
                config = _with(config, keys, self._value(keys, text))
            config.pop("hydra")
            yield config, [self._seed] if self._seed_was_read else seeds
            if not self._seed_was_read:
                return

    def _value(self, keys: Keys, text: str) -> Any:
        text = _PART_OF_A_KEY.sub(lambda part: str(self._at(part[1].split("."))), text)
        if match := _READS_ONE_KEY.fullmatch(text):
            read = self._at(match[1].split("."))
            if not isinstance(read, dict | list) and "${" not in str(read):
                if (case := (text, repr(read))) not in self._known:
                    self._known[case] = self._ask_omegaconf(keys)
                return self._known[case]
        return self._ask_omegaconf(keys)

    def _ask_omegaconf(self, keys: Keys) -> Any:
        value: Any = self.config
        for key in keys:
            value = value[key]
        is_node = OmegaConf.is_config(value)
        return OmegaConf.to_container(value, resolve=True, throw_on_missing=True) if is_node else value


def _with(holder: Any, keys: Keys, value: Any) -> Any:
    """A copy of `holder` with `value` at `keys`, which shares all that is not on the way."""
    changed = holder.copy()
    changed[keys[0]] = _with(holder[keys[0]], keys[1:], value) if keys[1:] else value
    return changed
