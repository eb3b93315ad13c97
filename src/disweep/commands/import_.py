"""Turn disentanglement_lib's trained models into runs, which can be shown, encoded, ranked and reported.

It reads one model's output or a tree of thousands, and needs neither TensorFlow nor the data. The scores
that the original computed are kept. With `metrics=...` the runs are also scored here.

examples:
  disweep import unsupervised_study_v1 --out results
  disweep import unsupervised_study_v1 --out results metrics=[mcc,unfairness] cluster=slurm
"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Give `parser` the command's arguments."""
    parser.add_argument("source", type=Path, metavar="DLIB_FOLDER", help="a model's folder, or one above it")
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="as for `disweep run`: metrics, data_dir, cluster"
    )
    parser.add_argument("--out", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    parser.add_argument(
        "-cd", "--config-dir", type=Path, metavar="DIR", help="where your own metrics or dataset are"
    )


def main(arguments: argparse.Namespace) -> int:
    """Run the command with its parsed `arguments`, and return the exit status."""
    from disweep.common.console import say
    from disweep.common.text import counted
    from disweep.dlib.importer import Import
    from disweep.sweep.launch import launch

    work = Import(arguments.source, arguments.out, arguments.overrides, arguments.config_dir)
    work.run()
    jobs = sorted(work.jobs.values(), key=lambda job: job.folder)
    print(
        f"{counted(work.new, 'model')} imported into {arguments.out}; {len(jobs) - work.new:,} there already."
    )
    status = 0
    if jobs and jobs[0].config.metrics:
        status = launch(jobs)
    elif len(jobs) == 1:
        print(jobs[0].folder)
    if work.problems:
        say(f"disweep: {counted(work.problems, 'model or file')} could not be imported; see above.")
    return status or (2 if work.problems else 0)
