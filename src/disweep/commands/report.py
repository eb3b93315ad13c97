"""Turn results into the papers' figures and tables, with one page that shows them all.

A partial sweep gives every figure that it can; the page says what each other one lacks.

examples:
  disweep report results                    write report/index.html
  disweep report results mine --out both    several results folders together
  disweep report runs.csv --figure 13       one figure, by its number in Locatello et al.
  disweep report aggregate.json             results of disentanglement_lib
  disweep report results --by latents       also each score against a config key
  disweep report results --by strength,lr   also a heat map over two keys
  disweep report results --candidate mine   also the verdict of `disweep compare`
  disweep report results --figure methods --models mine,beta_vae --width column --out paper
"""

import argparse
from pathlib import Path

from disweep.commands._arguments import names

_CUTS = ("models", "datasets", "metrics")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags of `disweep report` to `parser`."""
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
    parser.add_argument(
        "--figure",
        metavar="N",
        help="draw only this figure: 1 to 28, methods, traversals, tradeoff, training, choosing, "
        "unfairness, reasoning, seeds or by",
    )
    parser.add_argument(
        "--by",
        type=names,
        action="extend",
        metavar="KEY",
        help="draw each score against this config key; two keys give a heat map",
    )
    parser.add_argument(
        "--candidate",
        metavar="MODEL",
        help="the model or variant to judge (default: any that is not the study's)",
    )
    parser.add_argument("--baselines", type=names, metavar="A,B", help="what the candidate is compared with")
    for kind in _CUTS:
        parser.add_argument(
            f"--{kind}", type=names, action="extend", metavar="A,B", help=f"show only these {kind}"
        )
    parser.add_argument(
        "--width",
        help="fit figures and LaTeX tables to a column (3.25 inches), a page (6.75) or so many inches",
    )


def main(arguments: argparse.Namespace) -> int:
    """Write the report or figure that `arguments` ask for, and return the exit status."""
    from disweep.analysis.report import write_figure, write_report

    options = {key: getattr(arguments, key) for key in ("by", *_CUTS, "width", "candidate", "baselines")}
    if arguments.figure is None:
        print(write_report(arguments.results, arguments.out, **options))
    else:
        print(*write_figure(arguments.results, arguments.out, arguments.figure, **options), sep="\n")
    return 0
