"""What makes two runs the same run. Stored results depend on every detail here, so none may change."""

import hashlib
import json
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from disweep.config import defaults
from disweep.config.fields import INCIDENTAL, Section
from disweep.config.schema import Component, Config

INCIDENTAL_KEYS = frozenset(key for key, field in Config.model_fields.items() if INCIDENTAL in field.metadata)

# Never add to these. A user may already have runs under the name of a new built-in file, with another of the
# built-in classes, and reserving that name would give those runs a new identity.
_RESERVED = {
    "model": {
        *("ada_gvae", "ada_mlvae", "annealed_vae", "beta_tcvae", "beta_vae", "dip_vae_i", "dip_vae_ii"),
        *("factor_vae", "gvae", "mlvae", "s2_annealed_vae", "s2_beta_tcvae", "s2_beta_vae"),
        *("s2_dip_vae_i", "s2_dip_vae_ii", "s2_factor_vae", "supervised"),
    },
    "dataset": {
        *("cars3d", "celeba", "chairs", "color_dsprites", "color_sprites", "dsprites", "dsprites_grid"),
        *("folder", "mpi3d_real", "mpi3d_realistic", "mpi3d_toy", "noisy_dsprites", "noisy_sprites"),
        *("npz", "scream_dsprites", "scream_sprites", "shapes3d", "smallnorb", "sprites"),
    },
    "network": {"conv"},
    "sampler": {"correlated", "labelled", "pairs", "uniform"},
}


def scientific_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys of a `stored` config that decide a run's numbers, less those at their neutral value."""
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
    fields = []
    for name, field in section.model_fields.items():
        kind, neutral = field.annotation, field.get_default(call_default_factory=True)
        inner = kind if isinstance(kind, type) and issubclass(kind, Section) else None
        if inner and isinstance(neutral, Section):
            neutral = _scientific(inner, neutral.stored(), name)
        fields.append((field.alias or name, inner, INCIDENTAL in field.metadata, neutral))
    return fields


def is_known_by_name(group: str, component: Mapping[str, Any]) -> bool:
    """Return True if the identity holds the name of this `component` of `group`, and not its `_target_`.

    That is so for built-in classes, which can then be moved. It is not so if an override replaced the class,
    or if the name is reserved for another class.
    """
    target, name = str(component.get("_target_")), str(component.get("name"))
    reserved_for = defaults.written(group, name)["_target_"] if is_reserved(group, name) else target
    return target.startswith("disweep.") and target == reserved_for and "_replaces_" not in component


def is_reserved(group: str, name: str) -> bool:
    """Return True if, in an identity, this `name` of `group` always means the class of the built-in file."""
    return name in _RESERVED.get(group, ())


def canonical(value: Any) -> Any:
    """Return a copy of `value` in which whole floats are ints, so that 4.0 and 4 are one setting."""
    if isinstance(value, dict):
        return {str(key): canonical(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [canonical(entry) for entry in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def run_id(settings: Mapping[str, Any]) -> str:
    """Hash a run's scientific `settings` to the 16 hex digits that identify it."""
    text = json.dumps(settings, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def run_folder(settings: Mapping[str, Any]) -> str:
    """Return the path, within a results folder, of the run with these scientific `settings`."""
    dataset, model = (re.sub(r"[^\w-]", "_", settings[group]["name"])[:80] for group in ("dataset", "model"))
    return f"{dataset}/{model}/strength{settings['strength']:g}-seed{settings['seed']}-{run_id(settings)}"
