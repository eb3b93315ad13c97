"""The metrics in conf/metrics, for callers that do not go through Hydra."""

from collections.abc import Iterable
from importlib import resources
from typing import Any

import yaml

from disweep.errors import unknown
from disweep.metrics.spec import Spec, resolve


def _files() -> dict[str, Any]:
    folder = resources.files("disweep.conf") / "metrics"
    files = {
        entry.name.removesuffix(".yaml"): yaml.safe_load(entry.read_text(encoding="utf-8"))
        for entry in folder.iterdir()
        if entry.name.endswith(".yaml")
    }
    # A set that also changes its members' settings refers to a run's config, and only Hydra can read it.
    return {name: content for name, content in files.items() if len(content) <= 1}


def _specs(name: str, files: dict[str, Any]) -> dict[str, Spec]:
    if "defaults" not in files[name]:
        return dict(files[name])
    members = files[name]["defaults"]
    return {metric: spec for member in members for metric, spec in _specs(member, files).items()}


def select(names: Iterable[str]) -> dict[str, tuple[Spec, set[str] | None]]:
    """The metrics behind names of sets, metrics or score keys, each with the keys wanted (None: all)."""
    files = _files()
    specs = {metric: spec for name in files for metric, spec in _specs(name, files).items()}
    owners = {key: metric for metric, spec in specs.items() for key in resolve(spec).keys()}  # noqa: SIM118
    chosen: dict[str, set[str] | None] = {}
    for name in names:
        if name in files:
            chosen.update(dict.fromkeys(_specs(name, files)))
        elif name not in owners:
            raise unknown("metric", name, {*files, *owners})
        elif (keys := chosen.setdefault(owners[name], set())) is not None:
            keys.add(name)
    return {metric: (specs[metric], keys) for metric, keys in chosen.items()}
