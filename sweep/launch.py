"""What `disweep run` does with its overrides: plan, check, then run or submit what is not finished."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hydra.core.config_loader import ConfigLoader
from omegaconf import DictConfig

from disweep import records
from disweep.files import ensure_writable
from disweep.sweep import dry_run, grid, plan, preflight, results, summary
from disweep.sweep.locks import BusyError, FolderLock
from disweep.sweep.messages import say, show_warnings
from disweep.sweep.overrides import read_axes
from disweep.sweep.plan import Job
from disweep.sweep.slurm import site, submitting
from disweep.sweep.state import RunState
from disweep.text import counted

INTERRUPTED = 130


class SweepEnded(BaseException):
    """Carries the exit status out through Hydra, which drops what a sweeper returns."""

    def __init__(self, exit_status: int) -> None:
        self.exit_status = exit_status


def sweep(loader: ConfigLoader, base: DictConfig, overrides: Sequence[str]) -> None:
    show_warnings()
    config_dirs = [source.path for source in loader.get_sources() if source.provider == "command-line"]
    cells = grid.cells(loader, base, read_axes(overrides, loader))
    raise SweepEnded(launch(plan.jobs_of(cells, config_dirs[0] if config_dirs else None)))


def launch(jobs: Sequence[Job]) -> int:
    config = jobs[0].config
    out, on_slurm = Path(config["out"]), config["cluster"]["name"] == "slurm"
    if on_slurm:
        site.check(config["cluster"])
    unfinished = [job for job in jobs if not results.is_finished(job)]
    if config["dry_run"]:
        print(dry_run.describe(jobs, unfinished))
        return 0
    say(f"{counted(len(jobs), 'run')} in {out}: {len(jobs) - len(unfinished):,} finished already.")
    _withdraw_failed_scoring(out, jobs, unfinished)
    if unfinished:
        exit_status = _submit(jobs, unfinished) if on_slurm else _run_here(unfinished)
        if exit_status == INTERRUPTED or (on_slurm and not config["wait"]):
            return exit_status
    else:
        exit_status = 0
    if len(jobs) == 1:
        summary.print_scores(jobs[0])
    elif config["study"]["name"] is not None and any(results.read_result(job.folder) for job in jobs):
        from disweep.analysis.report import write_report

        say("Writing the report.")
        print(write_report([out], out / "report"))
    return exit_status


def _withdraw_failed_scoring(out: Path, jobs: Sequence[Job], unfinished: Sequence[Job]) -> None:
    """A run on which an added metric failed counts as done again, once a launch no longer asks for it."""
    to_do = {job.folder for job in unfinished}
    finished = [job for job in jobs if job.folder not in to_do]
    if settled := [job for job in finished if records.read_state(job.folder).get("state") == "failed"]:
        plan.freeze(out, settled)
        for job in settled:
            with suppress(BusyError):
                RunState(job).finish()


def _prepare(jobs: Sequence[Job]) -> Path:
    """Everything that can refuse a launch comes before its first file."""
    configs = preflight.configs_of(jobs)
    preflight.check_models(configs, preflight.open_datasets(configs))
    out = Path(configs[0]["out"])
    ensure_writable(out)
    return out


def _run_here(jobs: Sequence[Job]) -> int:
    from disweep.sweep import devices, local

    on = devices.choose_devices(jobs[0].config["device"])
    frozen = plan.freeze(_prepare(jobs), jobs)
    # While this is held, `disweep status` counts the runs that wait their turn as queued.
    with FolderLock(frozen.folder, patience=10):
        outcomes = local.run_here(frozen.jobs, on)
    if len(outcomes) < len(jobs):
        say("Stopped. Repeat the command to go on from the checkpoints.")
        return INTERRUPTED
    summary.say_outcomes(outcomes)
    return int(any(outcome.status == "failed" for outcome in outcomes))


def _submit(jobs: Sequence[Job], unfinished: Sequence[Job]) -> int:
    site.require_slurm()
    out = _prepare(unfinished)
    submitting.submit(out, unfinished)
    return submitting.follow(out, jobs) if jobs[0].config["wait"] else 0
