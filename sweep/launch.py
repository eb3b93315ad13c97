"""What `disweep run` does with its runs: check them, run or submit those not finished, and sum up."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from disweep.common.console import say, text_table, warn
from disweep.common.garbage import collecting_rarely
from disweep.common.outputs import holds_output_of
from disweep.common.text import counted
from disweep.results import records
from disweep.results.folder import RunFolder
from disweep.results.locks import BusyError, FolderLock
from disweep.sweep import preflight, status
from disweep.sweep.jobs import Job, seed_by_seed, write_plan
from disweep.sweep.run import changed_code, results
from disweep.sweep.run.state import RunState
from disweep.sweep.slurm import site, submitting

if TYPE_CHECKING:
    from disweep.sweep.execution.pack import Outcome

INTERRUPTED = 130
_OUTCOMES_SHOWN = 10


def launch(jobs: Sequence[Job], *, print_result: bool = True) -> int:
    """Do or submit `jobs`. Returns the exit status: 0 only if every run is done, diverged or submitted.

    Without `print_result`, the scores of a single run are not printed.
    """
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
    preflight.warn_ignored_options(jobs)
    _withdraw_failed_scoring(out, jobs, unfinished)
    if unfinished:
        if holds_output_of("export", out):
            warn(
                f"{out} is an export, but new runs record your paths and host. Export it again to publish it."
            )
        exit_status = _submit(jobs, unfinished) if on_slurm else _run_here(seed_by_seed(unfinished))
        if exit_status == INTERRUPTED or (on_slurm and not config.wait):
            return exit_status
    else:
        exit_status = 0
    if len(jobs) == 1:
        if print_result:
            _print_scores(jobs[0])
    elif config.study.name is not None and any(RunFolder(job.folder).usable_result() for job in jobs):
        from disweep.analysis.report import write_report

        say("Writing the report.")
        print(write_report([out], out / "report"))
    return exit_status


def _withdraw_failed_scoring(out: Path, jobs: Sequence[Job], unfinished: Sequence[Job]) -> None:
    """A run on which an added metric failed counts as done again, once a launch no longer asks for it."""
    to_do = {job.folder for job in unfinished}
    finished = [job for job in jobs if job.folder not in to_do]
    if settled := [job for job in finished if RunFolder(job.folder).has_failed()]:
        write_plan(out, settled)
        for job in settled:
            with suppress(BusyError):
                RunState(job).finish()


@collecting_rarely()
def _prepare(jobs: Sequence[Job]) -> Path:
    """Everything that can refuse a launch comes before its first file."""
    configs = preflight.configs_of(jobs)
    preflight.check_models(configs, preflight.check_data(configs))
    out = configs[0].out
    preflight.check_writable(out, jobs)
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
    _say_outcomes(outcomes)
    held = [outcome.job for outcome in outcomes if outcome.status in ("busy", "lost")]
    if held := [job for job in held if not results.is_finished(job)]:
        say(f"Another process is working on {counted(len(held), 'run')}. Repeat the command when it ends.")
    return int(bool(held) or any(outcome.status in ("failed", "skipped") for outcome in outcomes))


def _submit(jobs: Sequence[Job], unfinished: Sequence[Job]) -> int:
    site.require_slurm()
    out = _prepare(unfinished)
    submitting.submit(out, unfinished)
    return status.follow(out, jobs) if jobs[0].config.wait else 0


def _say_outcomes(outcomes: Sequence["Outcome"]) -> None:
    if len(outcomes) > 1:
        say(
            ", ".join(f"{count:,} {state}" for state, count in Counter(o.status for o in outcomes).items())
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


def _print_scores(job: Job) -> None:
    result = RunFolder(job.folder).usable_result()
    if result is None:
        return
    if result["status"] == "done":
        reasons = result["reasons"]
        training = reasons.get("training", {})
        rows = [[key, _cell(value), training.get(key, "")] for key, value in result["training"].items()]
        print(text_table(rows, "lrl"))
        if scores := {name: values for name, values in result["scores"].items() if values}:
            rows = [["score", *scores, ""]]
            for key in dict.fromkeys(key for values in scores.values() for key in values):
                reason = next((reasons[name][key] for name in scores if key in reasons[name]), "")
                rows.append([key, *(_cell(values.get(key)) for values in scores.values()), reason])
            print(f"\n{text_table(rows, 'l' + 'r' * len(scores) + 'l')}")
        if result.get("scored_on"):
            print(f"\n{result['scored_on']}")
        for warning in result["warnings"]:
            warn(warning)
    print(f"\n{result['status']}: {job.folder}")
