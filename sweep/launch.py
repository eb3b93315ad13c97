"""What `disweep run` does with its runs: check them, run or submit those not finished, and sum up."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from disweep.common.console import say
from disweep.common.files import ensure_writable
from disweep.common.text import counted
from disweep.results import records
from disweep.results.locks import BusyError, FolderLock
from disweep.sweep import preflight
from disweep.sweep.jobs import Job, write_plan
from disweep.sweep.run import changed_code, results
from disweep.sweep.run.results import read_result
from disweep.sweep.run.state import RunState
from disweep.sweep.slurm import site, submitting

INTERRUPTED = 130


def launch(jobs: Sequence[Job]) -> int:
    """Returns the exit status: 0 only if every run is done, diverged or submitted."""
    config = jobs[0].config
    out, on_slurm = config.out, config.cluster.name == "slurm"
    if on_slurm:
        site.check(config.cluster)
    preflight.check_metrics(jobs)
    preflight.check_stored_classes(jobs)
    outdated = changed_code.to_retrain(jobs)
    unfinished = [job for job in jobs if job.folder in outdated or not results.is_finished(job)]
    if config.dry_run:
        print(preflight.describe(jobs, unfinished))
        return 0
    say(f"{counted(len(jobs), 'run')} in {out}: {len(jobs) - len(unfinished):,} finished already.")
    preflight.warn_of_late_wishes(jobs)
    _withdraw_failed_scoring(out, jobs, unfinished)
    if unfinished:
        exit_status = _submit(jobs, unfinished) if on_slurm else _run_here(unfinished)
        if exit_status == INTERRUPTED or (on_slurm and not config.wait):
            return exit_status
    else:
        exit_status = 0
    if len(jobs) == 1:
        print_scores(jobs[0])
    elif config.study.name is not None and any(results.read_result(job.folder) for job in jobs):
        from disweep.analysis.report import write_report

        say("Writing the report.")
        print(write_report([out], out / "report"))
    return exit_status


def _withdraw_failed_scoring(out: Path, jobs: Sequence[Job], unfinished: Sequence[Job]) -> None:
    """A run on which an added metric failed counts as done again, once a launch no longer asks for it."""
    to_do = {job.folder for job in unfinished}
    finished = [job for job in jobs if job.folder not in to_do]
    if settled := [job for job in finished if records.read_state(job.folder).get("state") == "failed"]:
        write_plan(out, settled)
        for job in settled:
            with suppress(BusyError):
                RunState(job).finish()


def _prepare(jobs: Sequence[Job]) -> Path:
    """Everything that can refuse a launch comes before its first file."""
    configs = preflight.configs_of(jobs)
    preflight.check_models(configs, preflight.check_data(configs))
    out = configs[0].out
    ensure_writable(out)
    changed_code.set_aside(jobs)
    return out


def _run_here(jobs: Sequence[Job]) -> int:
    from disweep.sweep import devices
    from disweep.sweep.execution import local

    on = devices.choose_devices(jobs[0].config.device)
    frozen = write_plan(_prepare(jobs), jobs)
    # While this is held, `disweep status` counts the runs that wait their turn as queued.
    with FolderLock(frozen.folder, patience=10):
        outcomes = local.run_here(frozen.jobs, on)
    if len(outcomes) < len(jobs):
        say("Stopped. Repeat the command to go on from the checkpoints.")
        return INTERRUPTED
    say_outcomes(outcomes)
    held = [outcome.job for outcome in outcomes if outcome.status == "busy"]
    if held := [job for job in held if not results.is_finished(job)]:
        say(f"Another process is working on {counted(len(held), 'run')}. Repeat the command when it ends.")
    return int(bool(held) or any(outcome.status == "failed" for outcome in outcomes))


def _submit(jobs: Sequence[Job], unfinished: Sequence[Job]) -> int:
    site.require_slurm()
    out = _prepare(unfinished)
    submitting.submit(out, unfinished)
    return submitting.follow(out, jobs) if jobs[0].config.wait else 0


if TYPE_CHECKING:
    from disweep.sweep.execution.pack import Outcome

_OUTCOMES_SHOWN = 10


def say_outcomes(outcomes: Sequence["Outcome"]) -> None:
    if len(outcomes) > 1:
        say(
            ", ".join(f"{count:,} {status}" for status, count in Counter(o.status for o in outcomes).items())
            + "."
        )
    unusual = [o for o in outcomes if o.status == "failed" or (len(outcomes) == 1 and o.status != "done")]
    for outcome in unusual[:_OUTCOMES_SHOWN]:
        say(str(outcome))
        if (outcome.job.folder / records.TRACEBACK).exists():
            say(f"  traceback: {outcome.job.folder / records.TRACEBACK}")
    if len(unusual) > _OUTCOMES_SHOWN:
        say("`disweep status` lists them all.")


def _cell(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def print_scores(job: Job) -> None:
    result = read_result(job.folder)
    if result is None:
        return
    if result["status"] == "done":
        scores = {name: values for name, values in result["scores"].items() if values}
        keys = list(dict.fromkeys(key for values in scores.values() for key in values))
        width = max(map(len, [*keys, *result["training"]]))
        for key, value in result["training"].items():
            reason = result["reasons"].get("training", {}).get(key, "")
            print(f"{key:<{width}}{_cell(value):>12}  {reason}".rstrip())
        if scores:
            print(f"\n{'score':<{width}}" + "".join(f"{name:>12}" for name in scores))
        for key in keys:
            cells = [_cell(values.get(key)) for values in scores.values()]
            reason = next(
                (result["reasons"][name][key] for name in scores if key in result["reasons"][name]), ""
            )
            print(f"{key:<{width}}{''.join(f'{cell:>12}' for cell in cells)}  {reason}".rstrip())
        if result.get("scored_on"):
            print(f"\n{result['scored_on']}")
        for warning in result["warnings"]:
            say(f"warning: {warning}")
    print(f"\n{result['status']}: {job.folder}")
