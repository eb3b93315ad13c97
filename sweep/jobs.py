"""The runs of a launch, and the file that freezes them, so that editing a YAML changes no queued job."""

import secrets
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from disweep import factory
from disweep.common.errors import InputError
from disweep.common.files import write_json
from disweep.config import Config, study
from disweep.results import records
from disweep.results.records import Json
from disweep.results.sources import stale_metrics
from disweep.sweep.provenance import code_digest


@dataclass(frozen=True)
class Setting:
    """All the runs that differ only in their seed."""

    config: Config
    identity: Json
    recipes: Json
    command: list[str]
    """The words that, with a seed, run one of its runs in the foreground."""

    @cached_property
    def stored(self) -> Json:
        """The config, as JSON."""
        return self.config.stored()

    @cached_property
    def data_key(self) -> str:
        """A text that is the same for settings that open the same data."""
        return repr((self.config.dataset, self.config.data_dir))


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
        """The setting's config, with this run's seed and model number."""
        number = number_of(self.setting.config, self.seed)
        return self.setting.config.model_copy(update={"seed": self.seed, "model_number": number})

    @property
    def identity(self) -> Json:
        """All that decides the run's numbers."""
        return {**self.setting.identity, "seed": self.seed}

    @property
    def encoded_path(self) -> Path:
        """Where the trained run's codes lie while they wait for a scorer."""
        return self.folder / f"encoded-{self.setting.config.steps}.npz"

    @property
    def label(self) -> str:
        """The run's name in a message."""
        config = self.setting.config
        names = f"{records.dataset_name(self.setting.stored['dataset'])} {config.model.name}"
        return f"{names} strength={config.strength:g} seed={self.seed}"

    @property
    def command(self) -> str:
        """The shell line that does this run alone, in the foreground."""
        return shlex.join([*self.setting.command, f"seed={self.seed}"])


def number_of(config: Config, seed: int) -> int | None:
    """Return the model number of this `config` and `seed`, if that is a run of the original study."""
    setting = config.dataset.name, config.model.name, config.strength
    return study.model_number(*setting, seed) if config.study.name == "paper" else None


@dataclass(frozen=True)
class Plan:
    """The frozen runs of one launch, and its folder."""

    folder: Path
    jobs: list[Job]
    tasks: list[range]
    """On SLURM, the jobs of each task."""
    arrays: list[range]
    """On SLURM, the tasks of each array."""

    def array_name(self, number: int, *, scores: bool = False) -> str:
        """Name the array of this `number`, or the one that `scores` its runs.

        The name is known before sbatch is called, so the queue tells what was submitted, whatever happens.
        """
        return f"disweep-{self.folder.name}-{number}{'-scoring' * scores}"


def write_plan(
    out: Path, jobs: Sequence[Job], tasks: Sequence[range] = (), arrays: Sequence[range] = ()
) -> Plan:
    """Write the plan of a new launch of `jobs` into `out`. On SLURM it has `tasks` and `arrays`."""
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
    """Read the plan of each launch into the results folder `out`, oldest first."""
    return [_as_plan(folder, content) for folder, content in records.plans(out)]


def unmet_recipes(result: Mapping[str, Any], recipes: Json) -> list[str]:
    """List the metrics that `result` does not have from these `recipes`."""
    return stale_metrics(result.get("metrics", {}), recipes)


def seed_by_seed(jobs: Sequence[Job]) -> list[Job]:
    """Sort `jobs` by seed, so that any stop leaves a whole, smaller study, and then by dataset."""
    places: dict[str, int] = {}
    return sorted(jobs, key=lambda job: (job.seed, places.setdefault(job.setting.data_key, len(places))))
