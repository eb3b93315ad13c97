"""The runs of a launch, and the file that freezes them, so that editing a YAML changes no queued job."""

import secrets
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from disweep import factory
from disweep.common.errors import InputError
from disweep.common.files import write_json
from disweep.config import Config, study
from disweep.results import records
from disweep.results.records import Json
from disweep.sweep.provenance import code_digest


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


def number_of(config: Config, seed: int) -> int | None:
    """The run's model number, if it is one of the original study's."""
    setting = config.dataset.name, config.model.name, config.strength
    return study.model_number(*setting, seed) if config.study.name == "paper" else None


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


def write_plan(
    out: Path, jobs: Sequence[Job], tasks: Sequence[range] = (), arrays: Sequence[range] = ()
) -> Plan:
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
        "import_paths": list(factory.import_paths),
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
    return _as_plan(folder, content)


def read_plan(launch: Path) -> Plan:
    """Read the plan in a launch's folder."""
    return _as_plan(launch, records.read_json(launch / records.PLAN))


def _as_plan(folder: Path, content: Json) -> Plan:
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
    return [_as_plan(folder, content) for folder, content in records.plans(out)]


def unmet_recipes(result: Json, recipes: Json) -> list[str]:
    """The metrics that `result` does not have from these recipes."""

    def is_met(stored: Json, recipe: Json) -> bool:
        same = all(stored.get(key) == recipe[key] for key in ("version", "settings", "scoring"))
        return same and set(recipe["representations"]) <= set(stored["representations"])

    stored = result.get("metrics", {})
    return [name for name, recipe in recipes.items() if not is_met(stored.get(name, {}), recipe)]
