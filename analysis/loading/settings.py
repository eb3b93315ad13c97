"""The `key=value` spelling of how a run's settings differ from the study's."""

import json
import re
from collections.abc import Mapping
from typing import Any

from disweep import study
from disweep.analysis.loading.run import is_number

shipped, study_steps = study.shipped, study.steps
_PAIR = re.compile(r'([^\s=]+)=("(?:[^"\\]|\\.)*"|[^\s"]+)\s*')


def differences(settings: Mapping[str, Any], usual: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """The entries of `settings` that `usual` lacks or has otherwise, under dotted keys."""
    found: dict[str, str] = {}
    for key, value in settings.items():
        expected = usual.get(key)
        if value == expected or (key == "_target_" and str(value).startswith("disweep.") and not expected):
            continue
        if isinstance(value, Mapping):
            found |= differences(value, expected if isinstance(expected, Mapping) else {}, f"{prefix}{key}.")
        elif (spelled := spell(value)) != spell(expected):
            found[spell_key(f"{prefix}{key}")] = spelled
    return found


def spell(value: Any) -> str:
    """A value without bare spaces. 4 is 4.0, and rounding in the last bits makes no difference."""
    if is_number(value):
        return f"{value:.12g}"
    if isinstance(value, list | tuple):
        return spell(f"[{','.join(plain(spell(entry)) for entry in value)}]")
    if isinstance(value, str) and re.fullmatch(r'[^\s"]+', value):
        return value
    text = json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
    return spell(text) if isinstance(value, Mapping) else text


def spell_key(name: str) -> str:
    return re.sub(r"[\s=]+", "_", name)


def plain(spelled: str) -> str:
    """A spelled value without its quotes."""
    try:
        return str(json.loads(spelled)) if spelled.startswith('"') else spelled
    except ValueError:
        return spelled


def as_text(settings: Mapping[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in sorted(settings.items()))


def from_text(text: str) -> dict[str, str]:
    """The inverse of `as_text`. Anything else that a user wrote there is kept as one value."""
    return {"settings": spell(text)} if _PAIR.sub("", text) else dict(_PAIR.findall(text))
