"""From overrides to jobs: each distinct run, with its identity and the recipes of its scores."""

import json
from collections.abc import Sequence
from pathlib import Path

from disweep import factory
from disweep.common.console import note
from disweep.common.errors import InputError
from disweep.common.garbage import collecting_rarely
from disweep.common.text import counted
from disweep.config import INCIDENTAL_KEYS, Component, Config, run_folder, scientific_settings
from disweep.results import user_code
from disweep.results.records import Json
from disweep.sweep.jobs import Job, Setting
from disweep.sweep.planning import grid
from disweep.sweep.planning.composer import Sources, composing
from disweep.sweep.planning.grid import GridPoint

_OF_THE_WHOLE_LAUNCH = ("out", "cluster", "device", "dry_run", "wait")
_NOT_IN_A_LOCAL_RERUN = ("cluster", "wait", "out", "data_dir", "hydra", "seed")


@collecting_rarely()
def jobs_of(
    words: Sequence[str],
    config_dir: Path | None = None,
    config_name: str | None = None,
    *,
    multirun: bool = False,
) -> list[Job]:
    """Plan a job for each distinct run that some overrides ask for. Nothing is written.

    Args:
        words: The overrides, in Hydra's grammar.
        config_dir: The folder of the user's YAML files and modules.
        config_name: The user's primary config in that folder.
        multirun: Whether `-m` was given. It only makes `hydra.sweep.dir` count for a single run.
    """
    sources = Sources(config_dir, config_name)
    factory.allow_imports_from(sources.folder)
    with composing(sources) as composer:
        points = grid.points(composer, composer.read(words), multirun=multirun)
    jobs: dict[Path, Job] = {}
    recipes: dict[str, Json] = {}
    datasets: dict[str, Json] = {}
    for point in points:
        config = point.config
        _check_one_launch(config, points[0].config)
        if (scored_by := repr((config.metrics, config.scoring))) not in recipes:
            recipes[scored_by] = recipes_of(config)
        if (data := repr((config.dataset, config.data_dir))) not in datasets:
            datasets[data] = _data_identity(config)
        setting = Setting(
            config, _identify(config, datasets[data]), recipes[scored_by], _command(point, sources)
        )
        for seed in point.seeds:
            folder = config.out / run_folder({**setting.identity, "seed": seed})
            if (first := jobs.setdefault(folder, Job(setting, seed, folder))).setting is not setting:
                _check_alike(first, config)
    if repeats := sum(len(point.seeds) for point in points) - len(jobs):
        note(f"The sweep names some runs more than once, so it is {counted(repeats, 'run')} shorter.")
    return list(jobs.values())


def _check_one_launch(config: Config, first: Config) -> None:
    for key in _OF_THE_WHOLE_LAUNCH:
        if getattr(config, key) != getattr(first, key):
            cure = "Each run gets its own folder within it." if key == "out" else "Launch them separately."
            raise InputError(f"{key} must be the same for the whole launch, but its runs differ. {cure}")


def _check_alike(first: Job, config: Config) -> None:
    """Two configs of one run must agree on the rest too, or one of them would be dropped."""
    other = first.setting.config
    for group, component in config.components.items():
        check_class(group, component, other.components[group].target, "Another run of this sweep")
    for key in sorted(INCIDENTAL_KEYS - {"study"}):
        if getattr(config, key) != getattr(other, key):
            raise InputError(
                f"The sweep has the run {first.label} twice, with different `{key}`. Launch them separately."
            )


def check_class(group: str, component: Component, target: str, holder: str) -> None:
    """Refuse two classes under one name, since their runs would share a folder.

    Args:
        group: The config group, such as `model`.
        component: What the launch asks for.
        target: The class that another run of the same identity has.
        holder: That run, as the message calls it.
    """
    if component.target.rpartition(".")[2] != target.rpartition(".")[2]:
        raise InputError(
            f"{holder} has the {group} '{component.name}' with the class {target}, not {component.target}. "
            f"Give each class a `name` of its own, as with {group}.name=."
        )


def identify(config: Config) -> Json:
    """Return the identity of the run with this `config`: all that decides its numbers."""
    return _identify(config, _data_identity(config))


def _identify(config: Config, dataset: Json) -> Json:
    stored = config.model_dump(by_alias=True, exclude_unset=True, exclude={"out", "data_dir", "study"})
    try:
        json.dumps(stored, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"Every config value must be text or a finite number: {error}.") from error
    return scientific_settings(stored) | {"dataset": dataset}


def _data_identity(config: Config) -> Json:
    """A user's data enters by its content, not by its path."""
    dataset = factory.build_dataset(config)
    settings: Json = scientific_settings({"dataset": config.dataset.stored()})["dataset"]
    for key in dataset.location_keys:
        settings.pop(key, None)
    if (content := dataset.fingerprint(config.data_dir)) is not None:
        settings["content"] = content
    return settings


def _command(point: GridPoint, sources: Sources) -> list[str]:
    config = point.config
    stated = [
        each
        for each in point.choices
        if each.section not in _NOT_IN_A_LOCAL_RERUN or "searchpath" in each.key
    ]
    # A file may have chosen the cluster.
    here = ["cluster=local"] if config.cluster.name != "local" and sources.config_dir else []
    folders = [f"data_dir={config.data_dir}", f"out={config.out}"]
    return ["disweep", "run", *sources.flags, *map(str, stated), *here, *folders]


def recipes_of(config: Config) -> Json:
    """Check each metric of `config`, and return its recipe: all that its scores depend on but the run."""
    # `disweep status` reads recipes from frozen plans, and need not wait for this import.
    from disweep.metrics import catalog

    scoring = config.scoring.stored()
    representations = scoring.pop("representations")
    if scoring.get("distribution") == "uniform":
        del scoring["distribution"]
    recipes = {}
    for name, spec in config.metrics.items():
        if not isinstance(spec, dict) or not isinstance(spec.get("_target_"), str):
            raise InputError(f"metrics.{name} must be a mapping with a `_target_`. See docs/scores.md.")
        built_in = spec["_target_"].startswith("disweep.")
        settings = catalog.without_neutral(spec)
        recipes[name] = {
            "version": catalog.metric_version(spec),
            "settings": {
                key: value for key, value in settings.items() if not (built_in and key == "_target_")
            },
            "scoring": scoring,
            "representations": representations,
            **({"user_code": files} if (files := user_code.digests(spec)) else {}),
        }
    return recipes
