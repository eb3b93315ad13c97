"""Draw what one run has learned: reconstructions, samples, traversals, latents against factors, curves.

It works on a CPU from the kept weights, or from the latest checkpoint of an unfinished run.

example:
  disweep show results/cars3d/beta_vae/strength4-seed0-*
"""

import argparse
from pathlib import Path


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    """Give `parser` the arguments that name one run, its data and the user's classes."""
    parser.add_argument("run", type=Path, help="the run's folder")
    parser.add_argument(
        "--data-dir",
        type=Path,
        metavar="PATH",
        help="the data folder, or your own npz or folder, if it has moved",
    )
    parser.add_argument("-cd", "--config-dir", type=Path, metavar="DIR", help="where your own classes are")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Give `parser` the command's arguments."""
    add_run_arguments(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="where the page goes; default: RUN/show")


def main(arguments: argparse.Namespace) -> int:
    """Run the command with its parsed `arguments`, and return the exit status."""
    from disweep.show.page import write_page
    from disweep.trained.run import load_run

    run = load_run(arguments.run, config_dir=arguments.config_dir)
    print(write_page(run, arguments.data_dir, arguments.out or arguments.run / "show"))
    return 0
