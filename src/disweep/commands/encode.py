"""Write the codes that a run gives its dataset, or your images, to a file that `disweep score` reads.

examples:
  disweep encode results/cars3d/beta_vae/strength4-seed0-* --out codes.npz
  disweep encode RUN --images photos --factors labels.csv --out codes.npz
"""

import argparse
from pathlib import Path

from disweep.commands.show import add_run_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Give `parser` the command's arguments."""
    add_run_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.npz", help="where the codes go")
    parser.add_argument(
        "--images", type=Path, metavar="PATH", help="a folder of images or an npz; default: the run's dataset"
    )
    parser.add_argument(
        "--factors", type=Path, metavar="TABLE", help="of a folder's images; default: its factors.csv, if any"
    )
    parser.add_argument(
        "--all",
        action="store_true",
        help="every image of a large dataset, not only those that it is scored on",
    )


def main(arguments: argparse.Namespace) -> int:
    """Run the command with its parsed `arguments`, and return the exit status."""
    import numpy as np

    from disweep.common.errors import InputError
    from disweep.common.outputs import output_file, refuse_foreign
    from disweep.trained import encoding
    from disweep.trained.run import load_run

    if arguments.out.suffix != ".npz" or arguments.out.is_dir():
        raise InputError(f"--out must name a file that ends in .npz, not {arguments.out}.")
    if arguments.factors and not (arguments.images and arguments.images.is_dir()):
        raise InputError("--factors describes a folder of images. Add --images FOLDER.")
    run = load_run(arguments.run, config_dir=arguments.config_dir)
    refuse_foreign(arguments.out.parent, [arguments.out.name])
    if arguments.images:
        arrays = encoding.encode_images(run, arguments.images, arguments.factors)
    else:
        arrays = encoding.encode_dataset(run, run.open_data(arguments.data_dir), whole=arguments.all)
    with output_file(arguments.out) as path:
        np.savez(path, **arrays)
    rows, *latents = arrays["codes"].shape
    print(f"{arguments.out}: {rows:,} codes of {' x '.join(map(str, latents))} latents")
    return 0
