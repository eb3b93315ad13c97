"""Turn results into the papers' figures and tables, with one page that shows them all.

A partial sweep gives every figure that it can; the page says what each other one lacks.

examples:
  disweep report results                    write report/index.html
  disweep report results mine --out both    several results folders together
  disweep report runs.csv --figure 13       one figure, by its number in Locatello et al.
  disweep report aggregate.json             results of disentanglement_lib
"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results",
        nargs="+",
        type=Path,
        metavar="RESULTS",
        help="results folders, runs.csv files, or disentanglement_lib's aggregate JSON or output folder",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("report"),
        metavar="FOLDER",
        help="where to write; an earlier report there is replaced (default: report)",
    )
    parser.add_argument("--figure", type=int, metavar="N", help="draw only this figure, 1 to 28")


def main(arguments: argparse.Namespace) -> int:
    from disweep.analysis.report import write_figure, write_report

    if arguments.figure is None:
        print(write_report(arguments.results, arguments.out))
    else:
        print(*write_figure(arguments.results, arguments.out, arguments.figure), sep="\n")
    return 0
