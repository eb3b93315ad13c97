"""The doctor's checks in order, from those of the launching host to those of a node, and their summary."""

import os
import shutil
import tempfile
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from disweep.common.errors import InputError
from disweep.common.text import counted
from disweep.config import Config
from disweep.models.cpu.threads import usable_cores
from disweep.results import records
from disweep.results.locks import FolderLock, is_locked
from disweep.sweep import devices, preflight
from disweep.sweep.doctor import node_checks, slurm_job
from disweep.sweep.doctor.node_checks import Finding
from disweep.sweep.estimates import Pace, Timing
from disweep.sweep.jobs import Job, Plan, write_plan
from disweep.sweep.run import results
from disweep.sweep.slurm import site, submitting

_FILES_PER_RUN = 9
# Checkpoints and SLURM's logs come on top of what finished runs take.
_DISK_MARGIN = 1.25


def examine(jobs: Sequence[Job], patience: float) -> Iterator[Finding]:
    """Check a launch of `jobs`, waiting `patience` seconds for a SLURM job to start.

    Nothing is left in the results folder, but for the log of a job that had a problem.
    """
    config = jobs[0].config
    on_slurm = config.cluster.name == "slurm"
    if on_slurm:
        site.check(config.cluster)
        submitting.check_log_path(config.out)
        site.require_slurm()
    preflight.check_metrics(jobs)
    to_do = [job for job in jobs if not results.is_finished(job)]
    preflight.check_writable(config.out, to_do)
    if on_slurm and submitting.scores_apart(jobs):
        yield _scoring_partition(config)
    yield _disk(config.out, to_do)
    usable = []
    for sample in node_checks.one_for_each(jobs, node_checks.dataset_of):
        on_it = [job for job in jobs if job.setting.config.dataset == sample.setting.config.dataset]
        try:
            configs = preflight.configs_of(on_it)
            preflight.check_models(configs, preflight.check_data(configs))
            usable += on_it
        except InputError as error:
            yield Finding("data", "problem", str(error))
    if not usable:
        yield Finding("step", "skipped", "Nothing can be trained until that is mended.")
        return
    timings: list[Timing] = []
    folder, keeps_log = Path(tempfile.mkdtemp(prefix="doctor-", dir=config.out)), False
    try:
        samples = [replace(job, folder=folder / job.folder.name) for job in node_checks.samples(usable)]
        frozen = write_plan(folder, samples, [range(len(samples))], [range(1)])
        with FolderLock(frozen.folder, patience=0):
            for finding in slurm_job.on_slurm(frozen, to_do, patience) if on_slurm else _here(frozen):
                if isinstance(finding, Timing):
                    timings.append(finding)
                else:
                    keeps_log |= on_slurm and str(folder) in finding.text
                    yield finding
        if timings:
            yield _speed(timings, preflight.to_train(jobs, to_do))
    finally:
        if not keeps_log:
            shutil.rmtree(folder, ignore_errors=True)


def _scoring_partition(config: Config) -> Finding:
    try:
        site.check_accepted(site.for_scoring(config), "scoring tasks")
    except InputError as error:
        return Finding("scoring", "problem", str(error))
    return Finding(
        "scoring", "ok", f"SLURM would take the scoring tasks in {config.cluster.scoring_partition}."
    )


def _speed(timings: Sequence[Timing], to_train: Sequence[Job]) -> Finding:
    first, steps = timings[0], sum(job.setting.config.steps for job in to_train)
    model, dataset = (records.name_of(first.config[group]) for group in ("model", "dataset"))
    text = f"{model} on {dataset} makes {first.steps / first.seconds:,.1f} steps a second."
    if to_train and (estimate := Pace(timings).describe(to_train, first.device)):
        text += f" The {counted(steps, 'step')} still to do take {estimate}."
    return Finding("speed", "ok", text)


def _here(frozen: Plan) -> Iterator[Finding | Timing]:
    if is_locked(frozen.folder):
        yield Finding("locks", "ok", "File locks work on this machine.")
    else:
        yield Finding(
            "locks", "warning", "File locks do not work here. Run one launch at a time in this folder."
        )
    setting = frozen.jobs[0].config.device
    yield from node_checks.examine(frozen.jobs, lambda: devices.choose_devices(setting)[0], usable_cores())
    yield Finding("queue", "skipped", "With cluster=slurm, a job also tests the queue and the requeue.")


def _disk(out: Path, to_do: Sequence[Job]) -> Finding:
    needed, files = preflight.disk_bytes(to_do), _FILES_PER_RUN * len(to_do)
    room = os.statvfs(out)
    free = room.f_bavail * room.f_frsize
    text = f"{counted(len(to_do), 'run')} to do: about {_size(needed)} in {counted(files, 'file')}."
    # A file system without a limit on files reports 0 of them in all.
    if room.f_files and room.f_favail < files:
        return Finding("disk", "problem", f"{text} {out} has room for {counted(room.f_favail, 'file')}.")
    if free < needed * _DISK_MARGIN:
        text += f" {out} has only {_size(free)} free. Choose another `out`."
        return Finding("disk", "problem" if free < needed else "warning", text)
    return Finding("disk", "ok", f"{text} {_size(free)} are free; a quota of your own may allow less.")


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def as_text(finding: Finding) -> str:
    """Format a `finding` to the width of the terminal."""
    head = f"{finding.verdict:<9}{finding.check:<14}"
    return textwrap.fill(
        finding.text,
        shutil.get_terminal_size((110, 24)).columns,
        initial_indent=head,
        subsequent_indent=" " * len(head),
        break_long_words=False,
        break_on_hyphens=False,
    )
