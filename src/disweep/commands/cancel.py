"""Stop the SLURM jobs that were launched into a results folder, and no others.

Runs that are training checkpoint first, and repeating the launch command resumes them.

example:
  disweep cancel results
"""

import argparse
from pathlib import Path

from disweep.common.errors import InputError
from disweep.results import records


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments on `parser`."""
    parser.add_argument("results", type=Path, nargs="?", default=Path("results"), help="default: results")


def main(arguments: argparse.Namespace) -> int:
    """Run the command with the parsed `arguments`, and return its exit status."""
    from disweep.common.text import counted
    from disweep.sweep.slurm.submitting import cancel

    if not (arguments.results / records.LAUNCHES).is_dir():
        raise InputError(
            f"Nothing was launched into {arguments.results}. Name the folder that was given as out=."
        )
    print(f"Cancelled {counted(cancel(arguments.results.resolve()), 'task')}.")
    return 0
