"""The runs of a launch, and the file that freezes them, so that editing a YAML changes no queued job."""

import json
import secrets
import shlex
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from disweep import records
from disweep.config import Config, run_folder, scientific_settings
from disweep.errors import InputError
from disweep.files import write_json
from disweep.records import Json
from disweep.sweep import building
from disweep.sweep.planning.grid import Cell, number_of
from disweep.sweep.run.provenance import code_digest

_NOT_IN_A_LOCAL_RERUN = ("cluster", "wait", "out", "data_dir")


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


def jobs_of(cells: Iterable[Cell], config_dir: Path | None) -> list[Job]:
    """A job for each distinct run."""
    jobs: dict[Path, Job] = {}
    for cell in cells:
        setting = Setting(
            cell.config, _identify(cell.config), recipes_of(cell.config), _command(cell, config_dir)
        )
        for seed in cell.seeds:
            folder = Path(cell.config.out, run_folder({**setting.identity, "seed": seed}))
            jobs.setdefault(folder, Job(setting, seed, folder))
    if len({job.setting.config.out for job in jobs.values()}) > 1:
        raise InputError(
            "out must be one folder for the whole launch. Each run gets its own folder within it."
        )
    return list(jobs.values())


def _identify(config: Config) -> Json:
    try:
        json.dumps(config.model_dump(exclude={"out", "data_dir"}), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"Every config value must be text or a finite number: {error}.") from error
    dataset, settings = building.build_dataset(config), scientific_settings(config.stored())
    # A user's data enters by its content, not by its path.
    for key in dataset.location_keys:
        settings["dataset"].pop(key, None)
    if (content := dataset.fingerprint(config.data_dir)) is not None:
        settings["dataset"]["content"] = content
    return settings


def _command(cell: Cell, config_dir: Path | None) -> list[str]:
    def key_of(override: str) -> str:
        return override.lstrip("+~").partition("=")[0]

    config = cell.config
    typed = [word for word in cell.overrides if key_of(word).partition(".")[0] not in _NOT_IN_A_LOCAL_RERUN]
    folders = [f"data_dir={config.data_dir}", f"out={config.out}"]
    return ["disweep", "run", *([f"--config-dir={config_dir}"] if config_dir else []), *typed, *folders]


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
