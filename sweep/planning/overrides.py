"""Reading the overrides of a command line as the axes of a grid."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, QuotedString
from hydra.errors import OverrideParseException

from disweep.config import INCIDENTAL_KEYS
from disweep.errors import InputError

log = logging.getLogger(__name__)

GROUPS = ("model", "dataset", "network", "metrics", "cluster", "study")
MAX_RUNS = 1_000_000

_OWN_AXES = ("dataset", "model", "strength", "seed", "model_number")
_PATH_KEY = re.compile(r"\+*(out|data_dir|[\w.]*[._]path)")
_PLAIN_WORD = re.compile(r"(?!(true|false|null|inf|nan)$)[a-z_]\w*", re.IGNORECASE | re.ASCII)


@dataclass
class Axes:
    own: dict[str, list[Any]] = field(default_factory=dict)
    """The values given for the axes that a study fills in otherwise."""
    others: list[list[str]] = field(default_factory=list)
    """For each other override, its alternatives, spelt as overrides."""


def _path_as_text(word: str) -> str:
    """Quote a path that Hydra's grammar would reject or read as a number, such as `out=~/my runs (2)`."""
    key, equals, value = word.partition("=")
    if not equals or not _PATH_KEY.fullmatch(key) or value == "null" or value.startswith(("'", '"')):
        return word
    if "," in value and key.lstrip("+") not in ("out", "data_dir"):
        return word
    return f"{key}={quoted(value)}"


def quoted(text: str) -> str:
    """`text` as one string in Hydra's grammar."""
    return "'" + re.sub(r"(\\*)('|$)", lambda end: end[1] * 2 + ("\\'" if end[2] else ""), text) + "'"


def _parse(word: str) -> Override:
    try:
        return OverridesParser.create().parse_overrides([_path_as_text(word)])[0]
    except OverrideParseException as error:
        raise InputError(f"Cannot read '{word}' as KEY=VALUE: {str(error).splitlines()[0]}.") from error


def read_axes(words: Sequence[str], options: Callable[[str], list[str]]) -> Axes:
    axes = Axes()
    for override in map(_parse, words):
        key = override.key_or_group
        if isinstance(glob := override.value(), Glob):
            override = _parse(f"{override.get_key_element()}=choice({','.join(glob.filter(options(key)))})")
        if override.is_sweep_override():
            _check_sweep(override)
        if key in ("model.name", "dataset.name"):
            log.warning("%s only relabels the runs. To choose one, write %s=.", key, key.partition(".")[0])
        if override.is_add() and "." not in key and key not in GROUPS:
            log.warning(
                "disweep does not use the key '%s'. It only becomes part of each run's identity.", key
            )
        if key in _OWN_AXES:
            values = override.sweep_iterator() if override.is_sweep_override() else [override.value()]
            axes.own[key] = [value.text if isinstance(value, QuotedString) else value for value in values]
        elif override.is_sweep_override() and key == "metrics":
            axes.others.append([f"metrics=[{','.join(override.sweep_string_iterator())}]"])
        elif override.is_sweep_override():
            axes.others.append([f"{override.get_key_element()}={value}" for value in _spelt(override)])
        else:
            axes.others.append([str(override.input_line)])
    return axes


def _spelt(sweep: Override) -> list[str]:
    """A sweep's values in Hydra's grammar, with the quotes that `choice(...)` takes off its strings."""
    return [
        quoted(value) if isinstance(value, str) and not _PLAIN_WORD.fullmatch(value) else text
        for value, text in zip(sweep.sweep_iterator(), sweep.sweep_string_iterator(), strict=True)
    ]


def _check_sweep(override: Override) -> None:
    key = override.key_or_group
    if not override.is_discrete_sweep():
        raise InputError(
            f"'{override.input_line}' is no list of values. List them, or use range(start,stop)."
        )
    if key.partition(".")[0] in INCIDENTAL_KEYS and key not in ("metrics", "model_number"):
        raise InputError(
            f"{key} cannot be swept, as its values would be one and the same run. Write a list as [a,b]."
        )
    count = sum(1 for _ in zip(range(MAX_RUNS + 1), override.sweep_iterator(), strict=False))
    if not 0 < count <= MAX_RUNS:
        raise InputError(f"'{override.input_line}' must give between 1 and {MAX_RUNS:,} values.")
