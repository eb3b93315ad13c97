"""From a command line's axes to the config of every run.

Files add axes of their own, in this order: `hydra.sweeper.params`, a launcher's settings, a study's grid, and
its adjustments. An axis that is there already stays, so the command line has the last word.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from disweep.common.errors import InputError, suggestion
from disweep.common.text import some
from disweep.config import Cluster, Config
from disweep.config.fields import Natural, NonNegative, checked
from disweep.config.identity import is_known_by_name
from disweep.datasets.io.files import default_data_dir
from disweep.results.records import Json
from disweep.sweep.jobs import number_of
from disweep.sweep.planning import hydra_compat, studies
from disweep.sweep.planning.composer import Composer
from disweep.sweep.planning.interpolation import Resolver
from disweep.sweep.planning.overrides import MAX_RUNS, Axes, Choice

Step = Callable[[Composer, DictConfig, Axes], list[Axes]]
"""Gives the axes that a composed config adds. Each entry of the list is a grid of its own."""


@dataclass(frozen=True)
class GridPoint:
    """Runs that differ only in their seed."""

    config: Config
    seeds: Sequence[int]
    choices: Sequence[Choice]
    """What, with a seed, selects one of these runs on the command line."""


def points(composer: Composer, axes: Axes, *, multirun: bool = False) -> list[GridPoint]:
    """Return every point of the grid, with the points of one dataset together.

    Args:
        composer: Composes each point's files.
        axes: The axes of the command line.
        multirun: Whether `-m` was given.
    """
    multirun = multirun or any(len(choices) > 1 for choices in axes.values())
    steps = [_swept_in_files, launcher_step(multirun=multirun), studies.grid, studies.adjustments]
    grid: list[GridPoint] = []
    runs = 0
    for template, narrowed in expand(composer, axes, steps):
        for point in _points_of(composer, template, narrowed):
            grid.append(point)
            runs = _within_the_limit(runs + len(point.seeds))
    if not grid:
        raise InputError("No run matches both that model_number and the other settings.")
    if numbers := {choice.value for choice in axes.get("model_number", [])} - {None}:
        planned = {number_of(point.config, seed) for point in grid for seed in point.seeds}
        if absent := sorted(numbers - planned):
            composer.warn(f"The other settings leave out model_number {some(list(map(str, absent)), 6)}.")
    # Neighbours share a task, and with it their dataset's memory.
    datasets = list(dict.fromkeys(point.config.dataset.name for point in grid))
    return sorted(grid, key=lambda point: datasets.index(point.config.dataset.name))


def _within_the_limit(runs: int) -> int:
    if runs > MAX_RUNS:
        raise InputError(f"One launch can hold at most {MAX_RUNS:,} runs. Split the sweep.")
    return runs


def expand(composer: Composer, axes: Axes, steps: Sequence[Step]) -> Iterator[tuple[DictConfig, Axes]]:
    """Yield each config that Hydra composes, with all of its axes. Those that Hydra took have one choice.

    Args:
        composer: Composes the files.
        axes: The axes so far.
        steps: What may add further axes, in order.
    """
    _within_the_limit(math.prod(len(axes[slot]) for slot in axes if slot != "model_number"))
    slots = [slot for slot, choices in axes.items() if composer.takes(choices[0])]
    for choices in itertools.product(*(axes[slot] for slot in slots)):
        template = composer.compose(choices)
        narrowed = axes | {slot: [choice] for slot, choice in zip(slots, choices, strict=True)}
        for done, step in enumerate(steps):
            offers = step(composer, template, narrowed)
            if any(offer.keys() - axes.keys() for offer in offers):
                # A file that a sweep in YAML chooses may have a sweep of its own.
                rest = steps if step is _swept_in_files else steps[done + 1 :]
                for offer in offers:
                    added = {slot: offer[slot] for slot in offer if slot not in axes}
                    yield from expand(composer, added | narrowed, rest)
                break
        else:
            yield template, narrowed


def _swept_in_files(composer: Composer, template: DictConfig, axes: Axes) -> list[Axes]:
    return [composer.read(hydra_compat.swept_words(template))]


def launcher_step(*, multirun: bool) -> Step:
    """Return the step that turns the `hydra` node into `out` and `cluster`, for a `multirun` or one run."""

    def step(composer: Composer, template: DictConfig, axes: Axes) -> list[Axes]:
        choices = hydra_compat.implied_choices(template, axes, multirun=multirun, warn=composer.warn)
        return [{choice.key: [choice] for choice in choices}]

    return step


def _points_of(composer: Composer, template: DictConfig, axes: Axes) -> Iterator[GridPoint]:
    chosen = template.hydra.runtime.choices
    composed = {key: Choice(key, chosen[key]) for key in ("dataset", "model") if chosen.get(key)}
    composed |= {slot: choices[0] for slot, choices in axes.items() if composer.takes(choices[0])}
    axes = {slot: choices for slot, choices in axes.items() if slot not in composed}
    numbers = {choice.value for choice in axes.pop("model_number", [])} - {None}
    strengths = [choice.value for choice in axes.pop("strength", [])]
    seeds: list[int] = []
    if not any("${" in str(choice.value) for choice in axes.get("seed", [])):
        seeds = [checked(Natural, "seed", choice.value, lt=2**63) for choice in axes.pop("seed", [])]

    resolver, completed = Resolver(template, composer.apply), _completer()
    for place, choices in enumerate(itertools.product(*axes.values())):
        resolver.move_to(choices)
        stated = [choice for choice in (*composed.values(), *choices) if not choice.implied]
        keys = {key for choice in stated for key in choice.keys_set}
        for strength in _strengths(resolver, strengths, keys):
            for resolved, sharing in resolver.resolved(strength, seeds):
                config = Config.read(completed(resolved, resolver.original))
                kept = sharing or [config.seed]
                if numbers:
                    kept = [seed for seed in kept if number_of(config, seed) in numbers]
                if kept:
                    yield GridPoint(config, kept, [*stated, Choice("strength", config.strength)])
        if place == 0:
            file = composer.content("model", chosen["model"]) if chosen.get("model") else None
            for message in (
                *_idle_keys(config, resolver, keys),
                *_idle_strength(config, resolver, keys, file or {}, len(strengths)),
            ):
                composer.warn(message)


def _names_of_the_strength(resolver: Resolver, keys: set[str]) -> list[str]:
    """Those of `keys` that give a number under the model's name for its strength, such as model.beta."""
    written, now = resolver.original["model"], resolver.plain["model"]
    named = [key for key in written if written[key] == "${strength}" and f"model.{key}" in keys]
    return [key for key in named if key in now and "${" not in str(now[key])]


def _strengths(resolver: Resolver, given: list[Any], keys: set[str]) -> list[Any]:
    model, study = resolver.plain.get("model"), resolver.plain["study"]
    if not isinstance(model, dict):
        raise InputError("A run needs a model. Choose one, as in model=beta_vae.")
    name, wanted = model.get("name"), given or [resolver.original.get("strength")]
    for key in _names_of_the_strength(resolver, keys)[:1]:
        if given not in ([], [model[key]]):
            raise InputError(f"The strength of {name} is given twice. Keep strength=, and drop model.{key}.")
        wanted = [model[key]]
    if wanted in ([None], ["all"]):
        listed = study["strengths"].get(name) or model.get("strengths")
        if "${" in str(listed):
            listed = resolver.config.study.strengths.get(name) or resolver.config.model.strengths
        if not listed or not (isinstance(listed, list) or OmegaConf.is_list(listed)):
            raise InputError(f"The YAML of model '{name}' lists no `strengths`. Add them, or give strength=.")
        takes_all = wanted == ["all"] or study["name"] is not None or name in study["strengths"]
        wanted = list(listed) if takes_all else [listed[(len(listed) - 1) // 2]]
    for strength in wanted:
        if "${" not in str(strength):
            checked(NonNegative, "strength", strength)
    return wanted


def _completer() -> Callable[[Json, Json], Json]:
    """A function that readies a resolved config to be frozen, and read from any node and folder."""
    absolute = cache(lambda path: str(Path(path).expanduser().resolve()))
    data_dir = default_data_dir()

    def completed(config: Json, original: Json) -> Json:
        if not config.get("out"):
            raise InputError("out must name a folder.")
        config |= {
            "metrics": config.get("metrics") or {},
            "model_number": None,
            "out": absolute(str(config["out"])),
            "data_dir": absolute(str(config.get("data_dir") or data_dir)),
        }
        for group in ("model", "dataset", "network", "sampler"):
            now, was = config.get(group), str((original.get(group) or {}).get("_target_", "${"))
            if not isinstance(now, dict):
                continue
            # The identity holds a built-in class by its name, which would not show that it was replaced.
            if "${" not in was and now.get("_target_") != was and is_known_by_name(group, now):
                config[group] = now = now | {"_replaces_": was}
            if group == "dataset":
                paths = [key for key in now if f"_{key}".endswith("_path") and now[key] is not None]
                config[group] = now | {key: absolute(str(now[key])) for key in paths}
        return config

    return completed


def _idle_keys(config: Config, resolver: Resolver, keys: set[str]) -> Iterator[str]:
    """A sentence for each key that was given and has no effect, or not the one that it seems to have."""
    for key, value in config.arguments.items():
        if key not in resolver.interpolations:
            hint = suggestion(key, Config.model_fields)
            if resolver.original["hydra"]["runtime"]["choices"].get(key):
                hint = " To set keys at the top level, start its file with `# @package _global_`."
            elif key == "experiment" and isinstance(value, str):
                hint = " To choose a file, give --config-dir the folder that holds experiment/."
            yield f"disweep does not use the key '{key}'. It only becomes part of each run's identity.{hint}"
    for section, known in (("cluster", Cluster.model_fields.keys()), ("study", studies.KEYS)):
        for key in getattr(config, section).arguments.keys() - known:
            if key not in resolver.interpolations:
                yield f"disweep does not use the key '{section}.{key}'.{suggestion(key, known)}"
    if config.cluster.name == "local":
        changed = config.cluster.model_dump(exclude_defaults=True).keys() & Cluster.model_fields.keys()
        for key in sorted(changed - {"name", "workers", "runs_at_once"}):
            yield f"cluster.{key} is not used on this machine. To launch on SLURM, add cluster=slurm."
    for key in keys & {"model.name", "dataset.name"}:
        yield f"{key} only relabels the runs. To choose one, write {key.partition('.')[0]}=."


def _idle_strength(
    config: Config, resolver: Resolver, keys: set[str], file: Json, given: int
) -> Iterator[str]:
    """A sentence if the strength is not what the model trains with. `file` is the model's own YAML."""
    if _names_of_the_strength(resolver, keys):
        return
    name, listed, now = config.model.name, config.model.strengths, resolver.plain["model"]
    if "strength" not in resolver.interpolations:
        if given > 1 or (isinstance(listed, list) and len(listed) > 1):
            yield f"No key of {name} is ${{strength}}, so the strength only labels its runs."
        return
    for key in [key for key in file if file[key] == "${strength}"][:1]:
        if "${" not in str(now.get(key, "${")):
            yield (
                f"model.{key} is {now[key]}, whatever the strength that labels the runs of {name}. To make "
                f"that the strength, set strength={now[key]} in its place."
            )
