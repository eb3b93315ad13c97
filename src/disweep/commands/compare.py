"""Say whether a method is better than the baselines, worse, or not clearly either.

Each method's strength is chosen on other seeds than those it is scored on. `better` means significantly
above the best baseline in most dataset and metric cells, and below it in none. `worse` means significantly
below it in most cells, and above it in none. A verdict needs at least 4 seeds per setting. It is
provisional while planned runs of either side are missing.

A candidate or baseline is a model, or one variant of a model, written MODEL:KEY=VALUE.

examples:
  disweep compare results --candidate my_model
  disweep compare results --candidate beta_vae:latents=20 --table verdict --width column
  disweep compare mine published/runs.csv --candidate my_model --metrics mig,sap --json
"""

import argparse
import json
from pathlib import Path

from disweep.commands._arguments import names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags of `disweep compare` to `parser`."""
    parser.add_argument(
        "results",
        nargs="+",
        type=Path,
        help="results folders, runs.csv files, or disentanglement_lib's aggregate JSON or output folder",
    )
    parser.add_argument("--candidate", required=True, metavar="MODEL", help="the model or variant to judge")
    parser.add_argument(
        "--baselines",
        type=names,
        metavar="A,B",
        help="default: every other model, or the other values of a variant's key",
    )
    parser.add_argument("--metrics", type=names, metavar="A,B", help="default: the study's six")
    parser.add_argument(
        "--table", type=Path, metavar="FILE", help="also write the verdict as FILE.csv and FILE.tex"
    )
    parser.add_argument(
        "--width", help="fit FILE.tex to a column (3.25 inches), a page (6.75) or so many inches"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def main(arguments: argparse.Namespace) -> int:
    """Print the verdict that `arguments` ask for, and return the exit status."""
    from disweep.analysis.compare import compare
    from disweep.analysis.compare.text import as_text
    from disweep.common.console import warn
    from disweep.common.errors import InputError

    if arguments.width and not arguments.table:
        raise InputError("--width fits the LaTeX table. Add --table FILE.")
    comparison = compare(
        arguments.results, arguments.candidate, baselines=arguments.baselines, metrics=arguments.metrics
    )
    if arguments.table:
        comparison.write_table(arguments.table, arguments.width)
    print(
        json.dumps(comparison.to_dict(), indent=1, allow_nan=False)
        if arguments.json
        else as_text(comparison),
        flush=True,
    )
    for warning in comparison.warnings:
        warn(warning)
    return 0
