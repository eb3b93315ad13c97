"""The runs of a launch, and the file that freezes them, so that editing a YAML changes no queued job."""

import json
import logging
import secrets
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from disweep import records
from disweep.config import INCIDENTAL_KEYS, Component, Config, run_folder, scientific_settings
from disweep.errors import InputError
from disweep.files import write_json
from disweep.records import Json
from disweep.sweep import building
from disweep.sweep.planning import grid
from disweep.sweep.planning.composing import Sources, composing
from disweep.sweep.planning.grid import Cell
from disweep.sweep.planning.studies import number_of
from disweep.sweep.run.provenance import code_digest
from disweep.text import counted

log = logging.getLogger(__name__)

_OF_THE_WHOLE_LAUNCH = ("out", "cluster", "device", "dry_run", "wait")
_NOT_IN_A_LOCAL_RERUN = ("cluster", "wait", "out", "data_dir", "hydra", "seed")


@dataclass(frozen=True)
class Setting:
    config: Config
    identity: Json
    recipes: Json
    command: list[str]
    """The words that, with a seed, run one of its runs in the foreground."""

    @cached_property
    def stored(self) -> Json:
        return self.config.stored()


@dataclass(frozen=True)
class Job:
    """One run, with all that a process needs to do it."""

    setting: Setting
    seed: int
    folder: Path
    launch: str = ""
    code: str = ""
    """The digest of the code when the run was launched."""
    import_paths: Sequence[str] = field(default=())

    @property
    def config(self) -> Config:
        number = number_of(self.setting.config, self.seed)
        return self.setting.config.model_copy(update={"seed": self.seed, "model_number": number})

    @property
    def identity(self) -> Json:
        return {**self.setting.identity, "seed": self.seed}

    @property
    def label(self) -> str:
        config = self.setting.config
        names = f"{config.dataset.name} {config.model.name}"
        return f"{names} strength={config.strength:g} seed={self.seed}"

    @property
    def command(self) -> str:
        return shlex.join([*self.setting.command, f"seed={self.seed}"])


def jobs_of(
    words: Sequence[str],
    config_dir: Path | None = None,
    config_name: str | None = None,
    *,
    multirun: bool = False,
) -> list[Job]:
    """A job for each distinct run that these overrides ask for."""
    sources = Sources(config_dir, config_name)
    building.allow_imports_from(sources.folder)
    with composing(sources) as composer:
        cells = grid.cells(composer, composer.read(words), multirun=multirun)
    jobs: dict[Path, Job] = {}
    recipes: dict[str, Json] = {}
    datasets: dict[str, Json] = {}
    for cell in cells:
        config = cell.config
        _check_one_launch(config, cells[0].config)
        if (scored_by := repr((config.metrics, config.scoring))) not in recipes:
            recipes[scored_by] = recipes_of(config)
        if (data := repr((config.dataset, config.data_dir))) not in datasets:
            datasets[data] = _data_identity(config)
        setting = Setting(
            config, _identify(config, datasets[data]), recipes[scored_by], _command(cell, sources)
        )
        for seed in cell.seeds:
            folder = config.out / run_folder({**setting.identity, "seed": seed})
            if (first := jobs.setdefault(folder, Job(setting, seed, folder))).setting is not setting:
                _check_alike(first, config)
    if repeats := sum(len(cell.seeds) for cell in cells) - len(jobs):
        log.warning("The sweep names some runs more than once, so it is %s shorter.", counted(repeats, "run"))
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
    """A user's YAML that names one of our classes is known by its name alone, whichever class that is."""
    if component.target.rpartition(".")[2] != target.rpartition(".")[2]:
        raise InputError(
            f"{holder} has the {group} '{component.name}' with the class {target}, not {component.target}. "
            f"Give each class a `name` of its own, as with {group}.name=."
        )


def identify(config: Config) -> Json:
    """All that decides the run's numbers."""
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
    dataset = building.build_dataset(config)
    settings: Json = scientific_settings({"dataset": config.dataset.stored()})["dataset"]
    for key in dataset.location_keys:
        settings.pop(key, None)
    if (content := dataset.fingerprint(config.data_dir)) is not None:
        settings["content"] = content
    return settings


def _command(cell: Cell, sources: Sources) -> list[str]:
    config = cell.config
    stated = [
        each for each in cell.choices if each.section not in _NOT_IN_A_LOCAL_RERUN or "searchpath" in each.key
    ]
    # A file may have chosen the cluster.
    here = ["cluster=local"] if config.cluster.name != "local" and sources.config_dir else []
    folders = [f"data_dir={config.data_dir}", f"out={config.out}"]
    return ["disweep", "run", *sources.flags, *map(str, stated), *here, *folders]


@dataclass(frozen=True)
class Plan:
    folder: Path
    jobs: list[Job]
    tasks: list[range]
    """On SLURM, the jobs of each task."""
    arrays: list[range]
    """On SLURM, the tasks of each array."""

    def array_name(self, number: int) -> str:
        """Known before sbatch is called, so the queue itself tells what was submitted, whatever happens."""
        return f"disweep-{self.folder.name}-{number}"


def freeze(out: Path, jobs: Sequence[Job], tasks: Sequence[range] = (), arrays: Sequence[range] = ()) -> Plan:
    """Write the plan of a new launch."""
    now = time.time()
    name = (
        f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}{int(now % 1 * 1000):03}-{secrets.token_hex(3)}"
    )
    folder = out / records.LAUNCHES / name
    settings = {id(job.setting): job.setting for job in jobs}
    positions = {key: position for position, key in enumerate(settings)}
    content = {
        "format": records.FORMAT,
        "import_paths": list(building.import_paths),
        "settings": [
            {
                "config": setting.stored,
                "identity": setting.identity,
                "recipes": setting.recipes,
                "command": setting.command,
                "code": code_digest(setting.config),
            }
            for setting in settings.values()
        ],
        "runs": [
            {
                "setting": positions[id(job.setting)],
                "seed": job.seed,
                "folder": job.folder.relative_to(out).as_posix(),
            }
            for job in jobs
        ],
        "tasks": [[task.start, task.stop] for task in tasks],
        "arrays": [[array.start, array.stop] for array in arrays],
    }
    try:
        folder.mkdir(parents=True)
        write_json(folder / records.PLAN, content, indent=None)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    return thaw(folder, content)


def thaw(folder: Path, content: Json) -> Plan:
    """The plan that `content`, read from the launch's `folder`, describes."""
    out = folder.parent.parent
    blanks = [
        Job(
            Setting(Config.read(entry["config"]), entry["identity"], entry["recipes"], entry["command"]),
            seed=0,
            folder=out,
            launch=folder.name,
            code=entry["code"],
            import_paths=content["import_paths"],
        )
        for entry in content["settings"]
    ]
    jobs = [
        replace(blanks[run["setting"]], seed=run["seed"], folder=out / run["folder"])
        for run in content["runs"]
    ]
    return Plan(folder, jobs, *([range(*pair) for pair in content[key]] for key in ("tasks", "arrays")))


def plans_in(out: Path) -> list[Plan]:
    return [thaw(folder, content) for folder, content in records.plans(out)]


def recipes_of(config: Config) -> Json:
    """Per metric, all that its scores depend on besides the run. This also checks the metrics' settings."""
    # `disweep status` reads recipes from frozen plans, and need not wait for this import.
    from disweep.metrics import catalog

    scoring = config.scoring.stored()
    representations = scoring.pop("representations")
    if scoring.get("distribution") == "uniform":
        del scoring["distribution"]
    recipes = {}
    for name, spec in config.metrics.items():
        if not isinstance(spec, dict) or not isinstance(spec.get("_target_"), str):
            raise InputError(f"metrics.{name} must be a mapping with a `_target_`. See docs/your-method.md.")
        ours = spec["_target_"].startswith("disweep.")
        settings = catalog.without_neutral(spec)
        recipes[name] = {
            "version": catalog.metric_version(spec),
            "settings": {key: value for key, value in settings.items() if not (ours and key == "_target_")},
            "scoring": scoring,
            "representations": representations,
        }
    return recipes


def unmet_recipes(result: Json, recipes: Json) -> list[str]:
    """The metrics that `result` does not have from these recipes."""

    def is_met(stored: Json, recipe: Json) -> bool:
        same = all(stored.get(key) == recipe[key] for key in ("version", "settings", "scoring"))
        return same and set(recipe["representations"]) <= set(stored["representations"])

    stored = result.get("metrics", {})
    return [name for name, recipe in recipes.items() if not is_met(stored.get(name, {}), recipe)]
