"""What a launch does with runs that another version of the user's own code trained: `changed_code`."""

from collections.abc import Sequence
from pathlib import Path

from disweep.common.console import note, warn
from disweep.common.errors import InputError
from disweep.common.garbage import collecting_rarely
from disweep.common.text import counted, listed, some
from disweep.results import records, sources, user_code
from disweep.results.folder import RunFolder
from disweep.results.locks import BusyError, FolderLock
from disweep.sweep.jobs import Job


def changed_files(job: Job, run: RunFolder) -> list[str]:
    """Return the user's files behind `job` that differ from those which trained `run`."""
    current = user_code.of_training(job.setting.stored)
    if not current or not run.path.is_dir():
        return []
    # A run that failed before its first checkpoint has no version, so mending its bug needs no flag.
    return sources.changed(run.trained_by() or None, current)


@collecting_rarely()
def to_retrain(jobs: Sequence[Job]) -> set[Path]:
    """Return the folders of the `jobs` that must be trained anew, or refuse the launch. Nothing is moved."""
    outdated = _outdated(jobs)
    by_choice: dict[str, dict[Path, list[str]]] = {"refuse": {}, "retrain": {}, "keep": {}}
    for job in jobs:
        if job.folder in outdated:
            by_choice[job.setting.config.changed_code][job.folder] = outdated[job.folder]
    if refused := by_choice["refuse"]:
        raise InputError(
            f"{_since(refused)} ({some(list(map(str, refused)), 2)}).\nAdd changed_code=retrain to set the "
            "old runs aside and train again, or changed_code=keep if the edit changes no result."
        )
    if kept := by_choice["keep"]:
        warn(f"{_since(kept)}. The old runs are kept, as changed_code=keep asks.")
    if retrained := by_choice["retrain"]:
        aside = jobs[0].setting.config.out / records.SUPERSEDED
        note(f"{_since(retrained)}. The old runs move to {aside}, and new ones are trained.")
    _warn_of_other_seeds(jobs)
    return set(retrained)


def set_aside(jobs: Sequence[Job]) -> None:
    """Move away the runs that `to_retrain` names among `jobs`. Call it once the launch is sure to go on."""
    for folder in _outdated([job for job in jobs if job.setting.config.changed_code == "retrain"]):
        try:
            with FolderLock(folder, patience=2):
                RunFolder(folder).supersede(jobs[0].setting.config.out)
        except BusyError:
            raise InputError(
                f"The run in {folder} is still at work with the old code. Stop or cancel it first."
            ) from None


def _outdated(jobs: Sequence[Job]) -> dict[Path, list[str]]:
    settings = {id(job.setting): job.setting for job in jobs}
    with_code = {key for key, setting in settings.items() if user_code.of_training(setting.stored)}
    changes = (
        (job.folder, changed_files(job, RunFolder(job.folder)))
        for job in jobs
        if id(job.setting) in with_code
    )
    return {folder: files for folder, files in changes if files}


def _warn_of_other_seeds(jobs: Sequence[Job]) -> None:
    """The launch leaves alone the model's runs that it does not name, but a report will meet them."""
    named, others = {job.folder for job in jobs}, {}
    for parent, job in {job.folder.parent: job for job in jobs}.items():
        if current := user_code.of_training(job.setting.stored):
            for folder in set(parent.glob("*-seed*")) - named:
                stored = RunFolder(folder).trained_by()
                if files := [
                    file for file in sources.changed(stored, current) if file in stored and file in current
                ]:
                    others[folder] = files
    if others:
        warn(f"{_since(others)} that this launch does not name. Reports keep the two versions apart.")


def _since(changes: dict[Path, list[str]]) -> str:
    files = sorted({file for each in changes.values() for file in each})
    verb = "has" if len(files) == 1 else "have"
    return f"{listed(files)} {verb} changed since the training of {counted(len(changes), 'run')}"
