"""Train and score one run, a sweep or a whole study. Repeating a command does only what is left.

examples:
  disweep run study=quick
  disweep run model=beta_vae strength=4 dataset=cars3d seed=0 steps=2000
  disweep run model=beta_vae,beta_tcvae strength=1,4 seed=0,1
  disweep run study=paper cluster=slurm dry_run=true

models:  beta_vae, annealed_vae, factor_vae, beta_tcvae, dip_vae_i, dip_vae_ii
         on pairs: gvae, mlvae, ada_gvae, ada_mlvae; with a few labels: s2_beta_vae and so on, supervised
studies: quick, pilot, paper, dip_vae, dip_vae_small, supervision_small, udr, fairness, weak, few_labels,
         few_labels_unsupervised, traeuble, roth, reasoning, reasoning_small
`disweep data list` names the datasets, and `disweep run --cfg job` prints every key.
"""

import argparse
import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from disweep.common.console import note, show_warnings
from disweep.common.errors import InputError

if TYPE_CHECKING:
    from disweep.analysis.runs import Results
    from disweep.sweep.jobs import Job


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over comma-separated values")
    parser.add_argument("--json", action="store_true", help="print each run's id, folder and status as JSON")
    parser.add_argument("-r", "--run", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument(
        *("-cd", "--config-dir", "-cp", "--config-path"),
        type=Path,
        metavar="DIR",
        help="a folder of your own YAML files and modules",
    )
    parser.add_argument("-cn", "--config-name", metavar="NAME", help="your own primary config in that folder")
    parser.add_argument(
        "-c", "--cfg", choices=["job", "hydra", "all"], help="print the config and run nothing"
    )
    parser.add_argument("-p", "--package", metavar="KEY", help="with --cfg: print this key alone")
    parser.add_argument(
        "--resolve", action="store_true", help="with --cfg: print the values that the run gets"
    )
    parser.add_argument(
        *("-i", "--info"),
        nargs="?",
        const="defaults",
        metavar="defaults",
        help="list the YAML files that make the config, and run nothing",
    )


def main(arguments: argparse.Namespace) -> int:
    """Launch the runs that `arguments` ask for, or print their config. Return the exit status."""
    from disweep.sweep import launch
    from disweep.sweep.planning import plan, print_config

    given = arguments.overrides, arguments.config_dir, arguments.config_name
    if arguments.json and (arguments.info or arguments.cfg):
        raise InputError("--json lists the runs of a launch, and --cfg and --info launch none. Keep one.")
    if arguments.info and (arguments.cfg or arguments.resolve or arguments.package):
        raise InputError("--info lists files, and --cfg prints the config. Keep one.")
    if arguments.info:
        # `--info model=factor_vae` has an override where Hydra's kind of information may stand.
        if "=" in arguments.info:
            arguments.overrides.insert(0, arguments.info)
        elif arguments.info != "defaults":
            note(f"'{arguments.info}' is not used. --info always lists the files that are merged.")
        print(print_config.files(*given))
        return 0
    if arguments.cfg:
        text = print_config.config(*given, arguments.cfg, arguments.package, resolve=arguments.resolve)
        print(text, end="")
        return 0
    if arguments.resolve or arguments.package:
        raise InputError("--resolve and --package say what --cfg prints. Add --cfg job.")
    if not arguments.json:
        return launch.launch(plan.jobs_of(*given, multirun=arguments.multirun))
    with _stdout_on_stderr():
        jobs = plan.jobs_of(*given, multirun=arguments.multirun)
        exit_status = launch.launch(jobs, print_result=False)
    print(json.dumps({"out": str(jobs[0].config.out), "runs": _listing(jobs)}, indent=1))
    return exit_status


def run(*overrides: str, config_dir: Path | str | None = None, config_name: str | None = None) -> "Results":
    """Do what `disweep run` does, and return the results of just those runs.

    Finished runs are not trained again. On SLURM the call waits for its runs, unless `wait=false` is given.
    A run that fails or diverges raises nothing: it is a row of `Results.unfinished`, with its cause.

    Args:
        *overrides: One `KEY=VALUE` each, as on the command line. Commas make a sweep.
        config_dir: The folder of your own YAML files and modules.
        config_name: Your own primary config in that folder.

    Raises:
        InputError: The launch cannot work. Nothing was trained or submitted.
        KeyboardInterrupt: The launch was stopped. The same call goes on from the checkpoints.

    Examples:
        >>> tiny = ["dataset.size=16", "dataset.factor_sizes=[3,2,2,4,4]", "steps=2", "eval_batches=1"]
        >>> results = run(*tiny, "strength=1,4", "metrics=none", "cluster.workers=1")
        >>> results.runs["strength"].tolist()
        [1.0, 4.0]
    """
    from disweep.analysis.runs import load_runs
    from disweep.results import user_code
    from disweep.sweep import launch
    from disweep.sweep.planning import plan
    from disweep.sweep.run.results import is_finished

    show_warnings()
    words = [_one_override(word) for word in overrides if word not in ("-m", "--multirun")]
    wait = [] if any(word.lstrip("+").startswith("wait=") for word in words) else ["wait=true"]
    folder = None if config_dir is None else Path(config_dir)
    jobs = plan.jobs_of([*words, *wait], folder, config_name, multirun=len(words) < len(overrides))
    _check_importable(jobs)
    try:
        with _script_hidden_from_workers():
            if launch.launch(jobs, print_result=False) == launch.INTERRUPTED:
                raise KeyboardInterrupt
    finally:
        user_code.accept_side_effects()
    return load_runs(jobs[0].config.out, {job.folder: is_finished(job) for job in jobs})


def _one_override(word: object) -> str:
    if not isinstance(word, str):
        raise InputError(
            f'Each override is text, as in run("seed=1", "steps=100") or run(*overrides), not {word!r}.'
        )
    if word.startswith("-"):
        raise InputError(f"disweep.run takes no flag such as {word}. It has config_dir= and config_name=.")
    # Otherwise "out=runs steps=100" would name a folder.
    if re.match(r"""[^'"]*\s[+~]*[\w./@]+=""", word):
        raise InputError(f'"{word}" holds several overrides. Give each as an argument of its own.')
    return word


def _check_importable(jobs: "Sequence[Job]") -> None:
    """Refuse a class of a notebook or a script where another process would have to import it."""
    config = jobs[0].config
    if config.cluster.name == "local" and (len(jobs) == 1 or config.cluster.workers == 1):
        return
    for setting in {id(job.setting): job.setting for job in jobs}.values():
        if target := re.search(r'"_target_": "(__main__[.:][^"]+)"', json.dumps(setting.stored)):
            here = ", or add cluster.workers=1" if config.cluster.name == "local" else ""
            raise InputError(
                f"Other processes cannot import {target[1]}, which this notebook or script defines. "
                f"Move it to a module in config_dir{here}."
            )


@contextmanager
def _script_hidden_from_workers() -> Iterator[None]:
    """A new process runs its parent's script again, and a script without a main guard would launch again."""
    script = vars(sys.modules["__main__"])
    origin: dict[str, object] = {key: script.pop(key) for key in ("__file__", "__spec__") if key in script}
    script["__spec__"] = None
    try:
        yield
    finally:
        script.update(origin)


@contextmanager
def _stdout_on_stderr() -> Iterator[None]:
    """Keep standard output for the JSON, also from a `print` in a user's method in a worker process."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(original, 1)
        os.close(original)


def _listing(jobs: "Sequence[Job]") -> list[dict[str, object]]:
    from disweep.config import run_id

    return [
        {
            "id": run_id(job.identity),
            "folder": str(job.folder),
            "status": _status(job),
            "dataset": job.setting.config.dataset.name,
            "model": job.setting.config.model.name,
            "strength": job.setting.config.strength,
            "seed": job.seed,
        }
        for job in jobs
    ]


def _status(job: "Job") -> str:
    """One of the words of `disweep status`, for a run that a launch has just dealt with."""
    from disweep.results.folder import RunFolder
    from disweep.results.locks import is_locked
    from disweep.sweep.run.results import is_finished

    folder, config = RunFolder(job.folder), job.setting.config
    if is_finished(job):
        return folder.result()["status"]
    state = folder.state().get("state")
    if state == "running" and is_locked(job.folder):
        return "running"
    if config.cluster.name == "slurm" and not config.wait and not config.dry_run:
        return "queued"
    return "failed" if state == "failed" else "missing"
