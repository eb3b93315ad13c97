"""What makes two runs the same run. Stored results depend on every detail here, so none may change."""

import hashlib
import json
import re
from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import Any

import yaml

from disweep.config.fields import INCIDENTAL, Section
from disweep.config.schema import Component, Config

INCIDENTAL_KEYS = frozenset(key for key, field in Config.model_fields.items() if INCIDENTAL in field.metadata)


def scientific_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a stored config that decides a run's numbers, less the keys at their neutral value."""
    return _scientific(Config, canonical({key: stored[key] for key in stored if key not in INCIDENTAL_KEYS}))


def _scientific(section: type[Section], stored: dict[str, Any], group: str = "") -> dict[str, Any]:
    settings = dict(stored)
    if issubclass(section, Component) and is_known_by_name(group, stored):
        del settings["_target_"]
    for key, inner, incidental, neutral in _fields(section):
        if key not in settings:
            continue
        if inner and not incidental and isinstance(settings[key], dict):
            settings[key] = _scientific(inner, settings[key], key)
        if incidental or settings[key] == neutral:
            del settings[key]
    return settings


@cache
def _fields(section: type[Section]) -> list[tuple[str, type[Section] | None, bool, Any]]:
    """Each key, its own section if it is one, whether it is incidental, and its neutral value."""
    found = []
    for name, field in section.model_fields.items():
        kind, neutral = field.annotation, field.get_default(call_default_factory=True)
        inner = kind if isinstance(kind, type) and issubclass(kind, Section) else None
        if inner and isinstance(neutral, Section):
            neutral = _scientific(inner, neutral.stored(), name)
        found.append((field.alias or name, inner, INCIDENTAL in field.metadata, neutral))
    return found


def is_known_by_name(group: str, component: Mapping[str, Any]) -> bool:
    """Our own classes are, which leaves us free to move them, unless the name stands for another class."""
    target, shipped = str(component.get("_target_")), _shipped_target(group, str(component.get("name")))
    return target.startswith("disweep.") and shipped in (None, target) and "_replaces_" not in component


@cache
def _shipped_target(group: str, name: str) -> str | None:
    folder = resources.files("disweep.conf").joinpath(group)
    for file in folder.iterdir() if folder.is_dir() else ():
        if file.name == f"{name}.yaml":
            content = yaml.safe_load(file.read_text(encoding="utf-8"))
            target: str | None = content.get(group, content).get("_target_")
            return target
    return None


def canonical(value: Any) -> Any:
    """A copy in which 4.0 is 4."""
    if isinstance(value, dict):
        return {str(key): canonical(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [canonical(entry) for entry in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def run_id(settings: Mapping[str, Any]) -> str:
    text = json.dumps(settings, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def run_folder(settings: Mapping[str, Any]) -> str:
    """Where the run lives within the results folder."""
    dataset, model = (re.sub(r"[^\w-]", "_", settings[group]["name"])[:80] for group in ("dataset", "model"))
    return f"{dataset}/{model}/strength{settings['strength']:g}-seed{settings['seed']}-{run_id(settings)}"
