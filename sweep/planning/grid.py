"""From overrides to the resolved config of every run.

Composing a config takes Hydra a tenth of a second, so it is done once per dataset and model. Strengths are
then filled in, and the seeds are added last.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from disweep import checks
from disweep import study as paper
from disweep.config import Config
from disweep.datasets.io.files import default_data_dir
from disweep.errors import InputError
from disweep.records import Json
from disweep.sweep.planning.composing import Compose
from disweep.sweep.planning.overrides import MAX_RUNS, Axes

_OF_A_PAIR = re.compile(r"[+~]*(model|dataset)\.")


@dataclass(frozen=True)
class Cell:
    """Runs that differ only in their seed."""

    config: Config
    seeds: Sequence[int]
    overrides: Sequence[str]
    """What, with a seed, selects one of these runs on the command line."""


def cells(compose: Compose, axes: Axes) -> list[Cell]:
    # The default model and dataset may lack a key that the swept ones have.
    base = compose([word for word, *more in axes.others if not more and not _OF_A_PAIR.match(word)])
    study = cast(Json, OmegaConf.to_container(base.study, resolve=False))
    for key in ("datasets", "models"):
        if not isinstance(study[key] or [], list):
            raise InputError(
                f"study.{key} must be a list, as in [a,b]. Or cut the study down with {key[:-1]}=a,b."
            )
    own = dict(axes.own)
    numbers = own.pop("model_number", None)
    if numbers is not None:
        own = _numbered(numbers, study) | own
    found: list[Cell] = []
    seeds = _seeds(own, study)
    datasets = own.get("dataset") or study["datasets"] or [base.hydra.runtime.choices.dataset]
    models = own.get("model") or study["models"] or [base.hydra.runtime.choices.model]
    for dataset, model, *others in itertools.product(datasets, models, *axes.others):
        if not isinstance(dataset, str) or not isinstance(model, str):
            raise InputError("model and dataset take names, separated by commas and without brackets.")
        chosen = [f"dataset={dataset}", f"model={model}"]
        config, strengths = _compose(compose, [*chosen, *_adjustments(study, dataset, model)], others)
        if strengths and "strength" in own:
            raise InputError(
                f"The strength of {model} is given twice. Keep strength=, and drop the model's own key."
            )
        for strength in _strengths(strengths or own.get("strength"), config, study):
            overrides = [*chosen, *others, f"strength={strength}"]
            found += _resolve(config, strength, seeds or [config.seed], overrides)
        if sum(len(cell.seeds) for cell in found) > MAX_RUNS:
            raise InputError(f"One launch can hold at most {MAX_RUNS:,} runs. Split the sweep.")
    if numbers is not None:
        found = [
            Cell(cell.config, kept, cell.overrides)
            for cell in found
            if (kept := [seed for seed in cell.seeds if number_of(cell.config, seed) in numbers])
        ]
    if not found:
        raise InputError("No run matches both that model_number and the other settings.")
    return found


def number_of(config: Config, seed: int) -> int | None:
    """The run's model number, if it is one of the original study's."""
    setting = config.dataset.name, config.model.name, config.strength
    return paper.model_number(*setting, seed) if config.study.name == "paper" else None


def _numbered(numbers: list[Any], study: Json) -> dict[str, list[Any]]:
    """The datasets and models that these model numbers touch."""
    if study["name"] != "paper":
        raise InputError("model_number picks runs of the original study. Add study=paper.")
    for number in numbers:
        if checks.whole("model_number", number, least=0) >= paper.RUNS:
            raise InputError(f"model_number runs from 0 to {paper.RUNS - 1}, not to {number}.")
    datasets, models, _ = zip(*(paper.GRID[int(n) // paper.SEEDS] for n in sorted(numbers)), strict=True)
    return {"dataset": list(dict.fromkeys(datasets)), "model": list(dict.fromkeys(models))}


def _seeds(own: dict[str, list[Any]], study: Json) -> list[int] | None:
    if "seed" in own:
        return [checks.whole("seed", seed, least=0) for seed in own["seed"]]
    if study["seeds"] is None:
        return None
    return list(range(min(checks.whole("study.seeds", study["seeds"]), MAX_RUNS + 1)))


def _adjustments(study: Json, dataset: str, model: str) -> list[str]:
    """The study's overrides for this dataset and model. An entry that names neither applies to all."""
    return [
        override
        for entry in study["adjust"]
        if entry.get("dataset", dataset) == dataset and entry.get("model", model) == model
        for override in entry["set"]
    ]


def _compose(compose: Compose, chosen: list[str], typed: list[str]) -> tuple[DictConfig, list[Any] | None]:
    """The config, and its strength if that was typed under the model's name for it, as in model.beta=3."""

    def load(overrides: list[str]) -> DictConfig:
        config = deepcopy(compose(overrides))
        OmegaConf.set_struct(config, False)
        del config["hydra"]
        return config

    config = load([*chosen, *typed])
    untouched = [override for override in typed if not override.lstrip("+").startswith("model.")]
    if untouched != typed:
        model = cast(Json, OmegaConf.to_container(load([*chosen, *untouched]).model, resolve=False))
        for key, value in model.items():
            if value == "${strength}" and not OmegaConf.is_interpolation(config.model, key):
                return config, [config.model.get(key)]
    return config, None


def _strengths(typed: list[Any] | None, config: DictConfig, study: Json) -> list[Any]:
    name = config.model.get("name")
    own = study["strengths"].get(name) or config.model.get("strengths")
    wanted = typed or [config.strength]
    if wanted in ([None], ["all"]):
        if not own or not (isinstance(own, list) or OmegaConf.is_list(own)):
            raise InputError(f"The YAML of model '{name}' lists no `strengths`. Add them, or give strength=.")
        every = wanted == ["all"] or study["name"] is not None
        wanted = list(own) if every else [own[(len(own) - 1) // 2]]
    for strength in wanted:
        checks.non_negative("strength", strength)
    return wanted


def _resolve(config: DictConfig, strength: float, seeds: list[int], overrides: list[str]) -> Iterator[Cell]:
    config.strength = strength
    # Only a config that refers to the seed has to be resolved for each.
    refers_to_seed = "${seed}" in str(OmegaConf.to_container(config, resolve=False))
    for group in [[seed] for seed in seeds] if refers_to_seed else [seeds]:
        config.seed = group[0]
        resolved = cast(Json, OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
        yield Cell(Config.read(_with_absolute_paths(resolved)), group, overrides)


def _with_absolute_paths(config: Json) -> Json:
    """A frozen config is read later, on other nodes and from other folders."""
    if not config["out"]:
        raise InputError("out must name a folder.")
    config["metrics"] = config.get("metrics") or {}
    config["data_dir"] = config["data_dir"] or default_data_dir()
    places = [(config, "out"), (config, "data_dir")]
    places += [
        (config["dataset"], key) for key in config["dataset"] if key == "path" or key.endswith("_path")
    ]
    for holder, key in places:
        if holder[key] is not None:
            holder[key] = str(Path(str(holder[key])).expanduser().resolve())
    return config
