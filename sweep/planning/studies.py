"""The axes that a study adds: its datasets, models and seeds, and its adjustments for some of them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product, starmap
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from disweep.common.errors import InputError, suggestion, unknown
from disweep.config import defaults
from disweep.config import study as paper
from disweep.config.fields import Count, Natural, checked
from disweep.results.records import Json
from disweep.sweep.planning.composer import Composer
from disweep.sweep.planning.overrides import MAX_RUNS, Axes, Choice

KEYS = frozenset(defaults.primary()["study"])
_GROUPS = ("dataset", "model", "sampler")
_ENTRY_KEYS = (*_GROUPS, "metric", "set", "either")


def grid(composer: Composer, template: DictConfig, axes: Axes) -> list[Axes]:
    """Return the axes of the study's datasets and models, or of those that `model_number` touches.

    Args:
        composer: Tells which file sets a key last.
        template: The composed config, which holds the study.
        axes: The axes so far.
    """
    study = _read(template)
    _warn_of_what_is_not_used(composer, study, axes)
    lists = {"dataset": study["datasets"], "model": study["models"]}
    numbered = axes.get("model_number") or [Choice("model_number", template.model_number)]
    added: Axes = {}
    if (numbers := [choice.value for choice in numbered]) != [None]:
        added["model_number"], lists = numbered, _numbered(numbers, study)
    for key, names in lists.items():
        if names and not _is_set_by_a_later_file(composer, axes, key, f"study.{key}s"):
            added[key] = [Choice(key, name) for name in names]
    return [added]


def adjustments(composer: Composer, template: DictConfig, axes: Axes) -> list[Axes]:
    """Return the axes of the study's seeds and of its `adjust`, once for each alternative of an `either`.

    Args:
        composer: Reads the overrides in `adjust`.
        template: The config of one dataset and model.
        axes: The axes so far, which `adjust` does not replace.
    """
    study = _read(template)
    grids: list[Axes] = [{}]
    if study["seeds"] is not None and not _is_set_by_a_later_file(composer, axes, "seed", "study.seeds"):
        count = min(checked(Count, "study.seeds", study["seeds"]), MAX_RUNS + 1)
        grids = [{"seed": [Choice("seed", seed) for seed in range(count)]}]
    for entry in study["adjust"]:
        adjusted = []
        for earlier, applies in _split(grids, entry, template.hydra.runtime.choices):
            for added in _alternatives(composer, template, axes, entry) if applies else [{}]:
                adjusted.append({slot: earlier[slot] for slot in earlier if slot not in added} | added)
        grids = adjusted
    return grids


def _split(grids: list[Axes], entry: Json, chosen: Mapping[str, str]) -> Iterator[tuple[Axes, bool]]:
    """The parts of `grids`, and whether `entry` applies to each. Earlier entries may choose a sampler."""
    for grid in grids:
        keys = [key for key in _GROUPS if key in entry]
        swept = [key for key in keys if key in grid]
        for choices in product(*(grid[key] for key in swept)):
            part = grid | {key: [choice] for key, choice in zip(swept, choices, strict=True)}
            names = (part[key][0].value if key in swept else chosen.get(key) for key in keys)
            yield part, all(name in _listed(entry[key]) for key, name in zip(keys, names, strict=True))


def _warn_of_what_is_not_used(composer: Composer, study: Json, axes: Axes) -> None:
    for key in ("dataset", "model", "seed"):
        if key in axes and f"study.{key}s" in axes:
            composer.warn(f"study.{key}s is not used, because {key}= is given too.")
    for entry in study["adjust"]:
        for group in filter(entry.__contains__, _GROUPS):
            for name in map(str, _listed(entry[group])):
                if name not in (options := composer.options(group)):
                    hint = suggestion(name, options)
                    composer.warn(f"study.adjust names the {group} '{name}', which does not exist.{hint}")
    # The strengths go by a model's `name`, which need not be its file's.
    files = composer.options("model")
    if strange := study["strengths"].keys() - set(files):
        names = [str((composer.content("model", file) or {}).get("name", file)) for file in files]
        for name in sorted(map(str, strange - set(names))):
            hint = suggestion(name, names)
            composer.warn(f"study.strengths names the model '{name}', which does not exist.{hint}")


def _alternatives(composer: Composer, template: DictConfig, axes: Axes, entry: Json) -> list[Axes]:
    """What an entry of `adjust` adds, less the keys that the user has set."""
    always = {
        slot: choices if len(choices) > 1 else [replace(choices[0], implied=True)]
        for slot, choices in composer.read(_listed(entry.get("set", [])), quiet=True).items()
    }

    def is_users(slot: str, key: str) -> bool:
        typed = slot in axes or (key == "seed" and "study.seeds" in axes)
        return typed or _is_set_by_a_later_file(composer, axes, key, "study.adjust")

    def differs(slot: str, choices: list[Choice]) -> bool:
        users_value = axes[slot][0].value if slot in axes else template.hydra.runtime.choices.get(slot, ...)
        return is_users(slot, choices[0].key) and users_value not in [choice.value for choice in choices]

    # The settings of a metric go together, so one that the user changes takes the others with it.
    if "metric" in entry and (
        not _is_chosen(template, entry["metric"]) or any(starmap(differs, always.items()))
    ):
        return [{}]
    grids: list[Axes] = []
    for words in entry.get("either", [[]]):
        alternative = composer.read(words, quiet=True)
        groups = {slot: each for slot, each in alternative.items() if composer.is_group(each[0])}
        # Skip an alternative whose file the user has replaced, or which lacks a key that the user sets.
        if not any(
            differs(slot, each) or _lacks_a_key(composer, each[0], axes) for slot, each in groups.items()
        ):
            kept = {
                slot: each for slot, each in (always | alternative).items() if not is_users(slot, each[0].key)
            }
            grids += [] if kept in grids else [kept]
    return grids or [{}]


def _lacks_a_key(composer: Composer, file: Choice, axes: Axes) -> bool:
    """Whether this file lacks a key that the user has set in its group."""
    content = composer.content(file.key, str(file.value))
    # A file with a defaults list has further keys, and Hydra will say if one is unknown.
    if not content or "defaults" in content:
        return False
    typed = (each[0] for each in axes.values() if each[0].section == file.key and not each[0].prefix)
    return any(one.key.split(".")[1] not in content for one in typed if "." in one.key)


def _read(template: DictConfig) -> Json:
    study = cast(Json, OmegaConf.to_container(template.study))
    if absent := KEYS - study.keys():
        raise InputError(f"The config needs a `{min(absent)}` in study.")
    for key in ("datasets", "models"):
        if not isinstance(study[key] or [], list):
            raise InputError(
                f"study.{key} must be a list, as in [a,b]. Or cut the study down with {key[:-1]}=a,b."
            )
    if not isinstance(study["strengths"], dict):
        raise InputError("study.strengths must give a list for each model, as in {beta_vae: [1, 4]}.")
    if not isinstance(study["adjust"], list) or not all(map(_is_an_entry, study["adjust"])):
        raise InputError("study.adjust must be a list of entries such as {model: beta_vae, set: [steps=9]}.")
    return study


def _is_an_entry(entry: Any) -> bool:
    if not isinstance(entry, dict):
        return False
    if strange := entry.keys() - set(_ENTRY_KEYS):
        raise unknown("key in study.adjust", str(strange.pop()), _ENTRY_KEYS)
    lists = [_listed(entry.get("set", [])), *_listed(entry.get("either", []))]
    return all(isinstance(words, list) and all(isinstance(word, str) for word in words) for words in lists)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_chosen(template: DictConfig, metric: str) -> bool:
    """An entry for a built-in metric is not for a user's own of the same name."""
    target = OmegaConf.select(template, f"metrics.{metric}._target_")
    return target is not None and (target.startswith("disweep.") or metric not in defaults.names("metrics"))


def _is_set_by_a_later_file(composer: Composer, axes: Axes, key: str, part_of_study: str) -> bool:
    """An experiment's file cuts a study down and overrides it, as the command line does."""
    places = composer.setters([choices[0] for choices in axes.values() if composer.takes(choices[0])])
    return places.get(key, -1) > (math.inf if part_of_study in axes else places.get(part_of_study, -1))


def _numbered(numbers: list[Any], study: Json) -> dict[str, list[str]]:
    if study["name"] != "paper":
        raise InputError("model_number picks runs of the original study. Add study=paper.")
    for number in numbers:
        checked(Natural, "model_number", number, le=paper.RUNS - 1)
    datasets, models, _ = zip(*(paper.GRID[int(n) // paper.SEEDS] for n in sorted(numbers)), strict=True)
    return {"dataset": list(dict.fromkeys(datasets)), "model": list(dict.fromkeys(models))}
