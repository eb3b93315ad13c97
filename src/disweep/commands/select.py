"""Rank runs without labels, by UDR: how well a run's latents match those of the other seeds of its setting.

It prints each setting's best seed and each dataset's best run. Every score goes to RESULTS/selection.json,
from which the report and runs.csv take the column `udr`.

example:
  disweep select results
"""

import argparse
import json
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Give `parser` the command's arguments."""
    parser.add_argument("results", type=Path, help="a results folder")
    parser.add_argument("--json", action="store_true", help="print selection.json in place of the table")
    parser.add_argument(
        "--method",
        choices=["lasso", "spearman"],
        default="lasso",
        help="how latents are matched; default: lasso",
    )
    parser.add_argument("--data-dir", type=Path, metavar="PATH", help="where the data is, if it has moved")
    parser.add_argument("-cd", "--config-dir", type=Path, metavar="DIR", help="where your own classes are")


def main(arguments: argparse.Namespace) -> int:
    """Run the command with its parsed `arguments`, and return the exit status."""
    from disweep.trained import selection

    chosen = selection.select(arguments.results, arguments.method, arguments.data_dir, arguments.config_dir)
    print(json.dumps(chosen, indent=1) if arguments.json else selection.summary(chosen))
    return 0
