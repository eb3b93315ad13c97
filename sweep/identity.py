"""What makes two runs the same run. Stored results depend on every detail here, so none may change."""

import hashlib
import json
import re
from collections.abc import Collection
from typing import Any

from disweep.records import Json

# Any other key counts, a user's own included.
NOT_SCIENTIFIC = frozenset(
    {
        "checkpoint_seconds",
        "cluster",
        "cuda_graph",
        "data_dir",
        "deterministic",
        "device",
        "dry_run",
        "log_every",
        "metrics",
        "model_number",
        "out",
        "scoring",
        "study",
        "threads",
        "wait",
    }
)

# Keys of a model's YAML that guide the planner and never reach the objective.
MODEL_PLANNING_KEYS = ("strengths", "default_steps")

# An option stays out of the hash while it has the value that does nothing. List every new key here with
# the value that older runs had in effect, and those runs keep their identity.
NEUTRAL_VALUES: dict[tuple[str, ...], Any] = {
    ("holdout",): 0,
    ("precision",): "float32",
    ("model", "third_moment"): 0,
}


def canonical(value: Any) -> Any:
    """A copy in which 4.0 is 4."""
    if isinstance(value, dict):
        return {str(key): canonical(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [canonical(entry) for entry in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def scientific_settings(config: Json, location_keys: Collection[str], content: str | None) -> Json:
    """The part of `config` that decides a run's numbers. A user's data enters by `content`, not by path."""
    settings: Json = canonical({key: value for key, value in config.items() if key not in NOT_SCIENTIFIC})
    for group, keys in (("model", MODEL_PLANNING_KEYS), ("dataset", location_keys), ("network", ())):
        for key in keys:
            settings[group].pop(key, None)
        # Our own classes are known by name, which leaves us free to move them.
        if settings[group]["_target_"].startswith("disweep."):
            del settings[group]["_target_"]
    if content is not None:
        settings["dataset"]["content"] = content
    for (*groups, key), neutral in NEUTRAL_VALUES.items():
        holder = settings[groups[0]] if groups else settings
        if key in holder and holder[key] == neutral:
            del holder[key]
    return settings


def run_id(settings: Json) -> str:
    text = json.dumps(settings, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def run_folder(settings: Json) -> str:
    """Where the run lives within the results folder."""
    dataset, model = (re.sub(r"[^\w-]", "_", settings[group]["name"])[:80] for group in ("dataset", "model"))
    return f"{dataset}/{model}/strength{settings['strength']:g}-seed{settings['seed']}-{run_id(settings)}"
