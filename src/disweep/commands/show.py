"""Draw what one run has learned: reconstructions, samples, traversals, latents against factors, curves.

It works on a CPU from the kept weights, or from the latest checkpoint of an unfinished run.

example:
  disweep show results/cars3d/beta_vae/strength4-seed0-*
"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, help="the run's folder")
    parser.add_argument("--out", type=Path, metavar="DIR", help="where the page goes; default: RUN/show")
    parser.add_argument("--data-dir", type=Path, metavar="DIR", help="default: the one that the run used")
    parser.add_argument("--config-dir", type=Path, metavar="DIR", help="where your own network or dataset is")


def main(arguments: argparse.Namespace) -> int:
    from disweep.show.loading import load_run
    from disweep.show.page import write_page
    from disweep.sweep.building import allow_imports_from
    from disweep.sweep.messages import show_warnings

    show_warnings()
    allow_imports_from(arguments.config_dir)
    print(write_page(load_run(arguments.run, arguments.data_dir), arguments.out or arguments.run / "show"))
    return 0
