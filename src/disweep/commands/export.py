"""Write a results folder that is fit to publish: small, with a page, and with no path, user or host name.

Whoever has it can report on it, compare with it and launch into it. Its runs are not trained again.

example:
  disweep export results --out baselines
"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Give `parser` the command's arguments."""
    parser.add_argument("results", type=Path, help="a results folder")
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="where the export goes")
    parser.add_argument(
        "--weights",
        action="store_true",
        help="add the weights, the whole logs, the matrices and the pictures",
    )


def main(arguments: argparse.Namespace) -> int:
    """Run the command with its parsed `arguments`, and return the exit status."""
    from disweep.common.text import counted
    from disweep.trained.export import PAGE, export

    runs = export(arguments.results, arguments.out, weights=arguments.weights)
    print(f"{counted(runs, 'run')} exported. {arguments.out / PAGE} says what they are.")
    return 0
