"""A run's settings: how they differ from the defaults, spelled as `key=value`, and which keys vary."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

import pandas as pd

from disweep.analysis.loading.run import DETAIL_COLUMNS, LABEL_COLUMNS, RunRecord, is_number
from disweep.common.errors import InputError
from disweep.common.text import listed
from disweep.config import defaults, study
from disweep.results.paths import without_paths

USERS_LABEL, REPEAT, FREE_TEXT, CODE = "variant", "repeat", "settings", "code"
"""Entries among a run's settings that tell it from others but are no config keys."""
SCORED_BY = "metric:"
"""Starts the entries of `RunRecord.user_code` that are files of a metric."""
OWN_SEED = "${seed}"
ORIGINAL = "disentanglement_lib"
"""The `study` of runs read from its output. It also marks imported runs, and the scores that it computed."""
SUPERVISION = {"pairs": "pairs of images that share factors", "labelled": "images with labelled factors"}
"""The samplers that give a model more than single images, and what they give."""

_CHOSEN_GROUPS = ("network", "sampler")
_COLUMN_KEYS = {group: f"{group}.name" for group in _CHOSEN_GROUPS}
_CONFIG_KEY = re.compile(
    r"steps|batch_size|latents|eval_batches|holdout|precision|likelihood|lr|sampler|network|schedule"
    r"|(model|network|optimizer|schedule|sampler|dataset|scoring|metrics)\..+"
)
_VERSION = re.compile(r"metrics\.[^.]+\.version")
_PAIR = re.compile(r'([^\s=]+)=("(?:[^"\\]|\\.)*"|[^\s"]+)\s*')


def differences(settings: Mapping[str, Any], usual: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Return the `settings` that `usual` lacks or has otherwise, under dotted keys after `prefix`."""
    changed: dict[str, str] = {}
    if settings == usual:
        return changed
    for key, value in settings.items():
        expected = usual.get(key)
        if value == expected or (key == "_target_" and str(value).startswith("disweep.") and not expected):
            continue
        if isinstance(value, Mapping):
            changed |= differences(
                value, expected if isinstance(expected, Mapping) else {}, f"{prefix}{key}."
            )
        elif (spelled := format_value(value)) != format_value(expected):
            changed[format_key(f"{prefix}{key}")] = spelled
    return changed


def format_value(value: Any) -> str:
    """Return `value` as runs.csv has it, without bare spaces.

    Rounding in the last bits makes no difference.
    """
    if is_number(value):
        return f"{value:.12g}"
    if isinstance(value, list | tuple):
        return format_value(f"[{','.join(plain(format_value(entry)) for entry in value)}]")
    if isinstance(value, str) and re.fullmatch(r'[^\s"]+', value):
        return value
    text = json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
    return format_value(text) if isinstance(value, Mapping) else text


def format_key(name: str) -> str:
    """Return the key `name` without spaces or equals signs."""
    return re.sub(r"[\s=]+", "_", name)


def plain(spelled: str) -> str:
    """Return the formatted value `spelled` without its quotes."""
    try:
        return str(json.loads(spelled)) if spelled.startswith('"') else spelled
    except ValueError:
        return spelled


def as_exported(spelled: str) -> str:
    """Return the formatted value `spelled` as an export has it, with its path cut."""
    text = plain(spelled)
    if text.startswith("["):
        # An export cuts each entry of a list by itself.
        cut = re.sub(r"[^\[\],]+", lambda entry: without_paths(entry[0], told_apart=True), text)
    else:
        cut = without_paths(text, told_apart=True)
    return spelled if cut == text else format_value(cut)


def as_text(settings: Mapping[str, str]) -> str:
    """Return `settings` as `key=value key=value`, which is their form in runs.csv."""
    return " ".join(f"{key}={value}" for key, value in sorted(settings.items()))


def from_text(text: str) -> dict[str, str]:
    """Read `text` that `as_text` wrote. Anything else that a user wrote there is kept as one value."""
    return {FREE_TEXT: format_value(text)} if _PAIR.sub("", text) else dict(_PAIR.findall(text))


def of_rows(runs: pd.DataFrame) -> list[dict[str, str]]:
    """Return the settings of each row of `runs`, a table shaped like runs.csv. Equal ones are one object."""
    texts = runs["settings"].tolist() if "settings" in runs else [""] * len(runs)
    texts = [text if isinstance(text, str) else "" for text in texts]
    parsed = {text: from_text(text) for text in set(texts)}
    return [parsed[text] for text in texts]


def departures(settings: Mapping[str, str]) -> dict[str, str]:
    """Return the `settings` that differ from the study's.

    Leave out those that only mark disentanglement_lib's runs or trees, or a version of the user's code.
    """
    return {
        key: value
        for key, value in settings.items()
        if value != ORIGINAL and key != CODE and not (key.endswith(".step_limit") and value == "null")
    }


def config_keys(table: pd.DataFrame) -> list[str]:
    """Return the columns of `table` that are named like a config key, or that its settings mention."""
    mentioned = {key for each in of_rows(table) for key in each} - {USERS_LABEL, REPEAT, FREE_TEXT}
    return [name for name in map(str, table) if name in mentioned or _CONFIG_KEY.fullmatch(name)]


def usual_config(run: RunRecord, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The config that `run` is compared with. `chosen` names its network and sampler."""
    usual = study.settings(run.dataset, run.model, run.strength)
    return usual | {
        group: {**defaults.written(group, chosen[group]), "name": usual[group]["name"]}
        for group in _CHOSEN_GROUPS
        if chosen.get(group) not in (None, usual[group]["name"])
    }


def default_of(run: RunRecord, key: str) -> str | None:
    """Return the formatted value that `key` has in `run` by default, or None if it has none."""
    default: Any = usual_config(run, {group: run.settings.get(f"{group}.name") for group in _CHOSEN_GROUPS})
    parts = key.split(".")
    if parts[0] == "metrics" and len(parts) > 1:
        default = {"metrics": {parts[1]: metric_defaults(parts[1])}}
    for part in parts:
        if not isinstance(default, Mapping) or part not in default:
            return None
        default = default[part]
    return format_value(default)


@cache
def metric_defaults(name: str) -> dict[str, Any]:
    """Return the settings that the built-in metric `name` has unless they are changed."""
    return dict(defaults.resolved("metrics", name).get(name, {}), version=1)


def value_of(run: RunRecord, key: str) -> str | None:
    """Return the formatted value of `key` in `run`, with links to seed and strength worked out."""
    if key in ("strength", "steps"):
        return None if getattr(run, key) is None else format_value(getattr(run, key))
    if key not in run.settings:
        return default_of(run, key)
    return (
        format_value(run.seed) if run.settings[key] == OWN_SEED else absolute(run.settings[key], run.strength)
    )


def assign(run: RunRecord, key: str, value: Any) -> None:
    """Set `key` to `value` in the settings of `run`, unless that is the default."""
    key, spelled = format_key(_COLUMN_KEYS.get(key, key)), format_value(value)
    if key in run.settings and key != "steps" and spelled == value_of(run, key):
        return
    run.settings[key] = spelled
    if spelled == default_of(run, key):
        del run.settings[key]


def absolute(spelled: str, strength: float | None) -> str:
    """Return `spelled` as a number if it is a multiple of the `strength`, such as `10*strength`."""
    multiple = re.fullmatch(r"(?:(-?[0-9]+\.?[0-9]*(?:e[+-][0-9]+)?)\*)?strength", spelled)
    return format_value(float(multiple[1] or 1) * (strength or 0)) if multiple else spelled


def varying_keys(runs: Sequence[RunRecord]) -> list[str]:
    """The config keys that have more than one value among `runs`."""
    alike = {(run.dataset, run.model, run.strength, as_text(run.settings)): run for run in runs}.values()
    # A model may bring its sampler, which is then in no run's settings.
    keys = {"sampler.name", *(key for run in alike for key in run.settings)}
    keys -= {*LABEL_COLUMNS, *DETAIL_COLUMNS, REPEAT}
    varying = [key for key in sorted(keys) if not _VERSION.fullmatch(key) and _varies(key, alike)]
    return ["steps", *varying] if len({run.steps for run in runs} - {None}) > 1 else varying


def _varies(key: str, runs: Collection[RunRecord]) -> bool:
    # Two models can mean different things by one key, such as gamma.
    models = {run.model for run in runs if key in run.settings or not key.startswith("model.")}
    values = {
        (run.dataset, run.model, run.settings.get(key) or default_of(run, key))
        for run in runs
        if run.model in models
    }
    if "." not in key:
        return len({value for *_, value in values}) > 1
    # A key within a group has no value where another member of that group was chosen.
    absent = {(dataset, model) for dataset, model, value in values if value is None}
    return len({value for *_, value in values if value}) > 1 or any(
        value and (dataset, model) in absent for dataset, model, value in values
    )


def full_key(typed: str, keys: Collection[str]) -> str:
    """Return the one of `keys` that a user means by `typed`. For example, `lr` is `optimizer.lr`."""
    matches = [key for key in (typed, f"{typed}.name") if key in keys][:1] or [
        key for key in keys if key.endswith(f".{typed}")
    ]
    if len(matches) > 1:
        raise InputError(f"'{typed}' could be {listed(matches, 'or')}. Give the whole key.")
    if not matches:
        others = f"The keys that vary are: {', '.join(keys)}." if keys else "No key varies."
        raise InputError(
            f"'{typed}' is no config key that varies among these runs. {others} "
            "To vary a key, sweep over it: disweep run KEY=A,B."
        )
    return matches[0]
