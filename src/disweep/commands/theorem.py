"""Show Theorem 1 of Locatello et al. 2019: without labels, disentanglement cannot be identified.

Scores two representations that have the same distribution, for a uniform, an isotropic and an anisotropic
Gaussian prior. Prints the result and writes a figure with its CSVs. It needs no data and no training.

examples:
  disweep theorem
  disweep theorem --out figures --seed 1
"""

import argparse
import textwrap
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags of `disweep theorem` to `parser`."""
    parser.add_argument("--out", type=Path, default=Path("theorem"), metavar="DIR", help="default: theorem")
    parser.add_argument("--seed", type=int, default=0, help="of the random samples (default: 0)")


def main(arguments: argparse.Namespace) -> int:
    """Print and draw the demonstration with these `arguments`, and return the exit status."""
    from disweep.analysis.figures.render import save
    from disweep.analysis.theorem import demonstrate
    from disweep.common.outputs import staged
    from disweep.tables import write_csv

    files = [*(f"theorem.{kind}" for kind in ("png", "pdf", "csv")), "theorem_points.csv"]
    with staged(arguments.out, "theorem", expected=files) as stage:
        drawing, points, paragraphs = demonstrate(arguments.seed)
        save(drawing, stage, "theorem")
        write_csv(points, stage / "theorem_points.csv")
    finding, *explanation = (textwrap.fill(paragraph, 100) for paragraph in paragraphs)
    by_score = drawing.data.set_index(["prior", "representation"]).rename_axis([None, None]).T
    table = by_score.to_string(float_format="{:.3f}".format, na_rep="")
    print(finding, table, *explanation, f"The figure is {arguments.out / 'theorem.png'}.", sep="\n\n")
    return 0
