"""Reading overrides, such as `seed=0,1`, as the axes of a grid."""

import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, Glob, Override, RangeSweep, Transformer
from hydra.errors import HydraException

from disweep.common.console import warn
from disweep.common.errors import InputError
from disweep.config import INCIDENTAL_KEYS

MAX_RUNS = 1_000_000

_PATH_KEY = re.compile(r"\+*(out|data_dir|hydra\.(run|sweep)\.dir|[\w.]*[._]path)")
_PLAIN_WORD = re.compile(r"(?!(true|false|null|inf|nan)$)[a-z_][\w./-]*", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Choice:
    """One value for one key."""

    key: str
    value: Any
    prefix: str = ""
    """`+` or `++` to add the key, `~` to delete it."""
    implied: bool = False
    """Whether it follows from the other choices, so that a command for the run need not state it."""

    def __str__(self) -> str:
        if self.prefix == "~" and self.value is None:
            return f"~{self.key}"
        return f"{self.prefix}{self.key}={_format_value(self.value)}"

    @cached_property
    def section(self) -> str:
        """The top-level key that this choice lies under."""
        return re.split(r"[.\[/@]", self.key, maxsplit=1)[0]

    @property
    def keys_set(self) -> list[str]:
        """The dotted keys that this choice sets. A mapping sets several."""
        return [f"{self.key}.{key}" for key in self.value] if isinstance(self.value, dict) else [self.key]

    @property
    def builds_on_the_old_value(self) -> bool:
        """Whether it deletes from a section or merges into it, so that the order of choices matters."""
        return self.prefix == "~" or isinstance(self.value, dict)


Axes = dict[str, list[Choice]]
"""Each key's alternatives, in the order in which the keys are applied."""


def _format_value(value: Any) -> str:
    """`value` in Hydra's grammar."""
    if isinstance(value, list):
        return f"[{','.join(map(_format_value, value))}]"
    if isinstance(value, dict):
        return (
            "{"
            + ",".join(f"{Transformer.str(key)}:{_format_value(each)}" for key, each in value.items())
            + "}"
        )
    if isinstance(value, str) and not _PLAIN_WORD.fullmatch(value):
        return _quoted(value)
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _quoted(text: str) -> str:
    return "'" + re.sub(r"(\\*)('|$)", lambda end: end[1] * 2 + ("\\'" if end[2] else ""), text) + "'"


def read_axes(
    words: Iterable[str], matches: Callable[[str, Glob], list[str]], *, quiet: bool = False
) -> Axes:
    """Parse overrides into the axes of a grid. Of two overrides for one key, the later holds.

    Args:
        words: The overrides.
        matches: Lists the options of a group that a `glob` names.
        quiet: Give no warning when one override replaces another.

    >>> [str(choice) for choice in read_axes(["seed=range(0,2)"], lambda group, glob: [])["seed"]]
    ['seed=0', 'seed=1']
    """
    axes: Axes = {}
    for word in words:
        choices = _choices(word, matches)
        slot = _slot(choices[0])
        if not quiet and (earlier := axes.get(slot, choices)) != choices:
            before = ",".join(_format_value(choice.value) for choice in earlier[:5])
            warn(f"{word} replaces the earlier {choices[0].key}={before}. Commas make a sweep.")
        axes.pop(slot, None)
        axes[slot] = choices
    return axes


def _slot(choice: Choice) -> str:
    """Choices with one slot replace each other. Those that delete or merge in have a slot of their own."""
    adds_metrics = choice.key == "metrics" and choice.prefix == "+"
    return str(choice) if adds_metrics or choice.builds_on_the_old_value else choice.key


def _choices(word: str, matches: Callable[[str, Glob], list[str]]) -> list[Choice]:
    override = _parse(word)
    key = override.get_key_element().lstrip("+~")
    prefix = override.get_key_element().removesuffix(key)
    if isinstance(value := override.value(), Glob):
        values: list[Any] = matches(override.key_or_group, value)
    elif not override.is_sweep_override():
        values = [value]
    elif override.is_discrete_sweep():
        values = [_plain(each) for each in _at_most(override.sweep_iterator())]
    else:
        raise InputError(f"'{word}' is no list of values. List them, or use range(start,stop).")
    if not 0 < len(values) <= MAX_RUNS:
        raise InputError(f"'{word}' must give between 1 and {MAX_RUNS:,} values.")
    # A run has any number of metrics, so several are one run's, and a plus adds to those that it has.
    if key == "metrics" and (len(values) > 1 or (prefix == "+" and isinstance(values[0], str))):
        values = [values]
    choices = [Choice(key, each, prefix) for each in values]
    if len(choices) > 1 and choices[0].section in {*INCIDENTAL_KEYS, "hydra"} - {"model_number"}:
        raise InputError(
            f"{key} cannot be swept, as its values would be one and the same run. Write a list as [a,b]."
        )
    return choices


def _at_most(values: Iterable[Any]) -> list[Any]:
    return list(itertools.islice(values, MAX_RUNS + 1))


def _plain(value: Any) -> Any:
    """A sweep's value, without the marks that the parser leaves on quoted text."""
    is_plain = value is None or isinstance(value, int | float | str)
    return value if is_plain else _parse(f"key={Transformer.str(value)}").value()


@cache
def _parse(word: str) -> Override:
    parser = OverridesParser.create()
    parser.functions.functions["sort"] = _sorting_ranges(parser.functions.functions["sort"])
    try:
        return parser.parse_overrides([_path_as_text(word)])[0]
    except HydraException as error:
        reason = " ".join(line for line in str(error).splitlines() if not line.startswith("See http"))
        raise InputError(f"Cannot read '{word}' as KEY=VALUE: {reason}.") from error


def _sorting_ranges(sort: Callable[..., Any]) -> Callable[..., Any]:
    """Hydra turns a range round by its ends, so that `sort(range(1,6,2),reverse=true)` gives 4, 2, 0."""

    def listed(value: Any) -> Any:
        return ChoiceSweep(list=_at_most(value.range())) if isinstance(value, RangeSweep) else value

    return lambda *values, **named: sort(*map(listed, values), **{key: listed(named[key]) for key in named})


def _path_as_text(word: str) -> str:
    """Quote a path that Hydra's grammar would reject or read as a number, such as `out=~/my runs (2)`."""
    key, equals, value = word.partition("=")
    if not equals or not _PATH_KEY.fullmatch(key) or value == "null" or value.startswith(("'", '"')):
        return word
    if key.endswith("path") and ("," in value or value.startswith(("choice(", "glob("))):
        return word
    return f"{key}={_quoted(value)}"
