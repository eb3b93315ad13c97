"""Training, scoring and start-up, ours beside the baselines, with ratios. About 15 minutes on two idle cores.

python benchmarks/run.py [--reference-python ENV/bin/python] [--model-codes cars3d.npz] [--table codes.npz]
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import gpu
import numpy as np
import scoring
import torch
import training

from disweep.models import Objective, evaluation
from disweep.models.cpu.threads import computing_on
from disweep.models.networks import ConvNetwork
from disweep.models.training.batches import Images
from disweep.models.vae import VAE

CARS3D_IMAGES = 17_568


def encoding_seconds() -> float:
    """The CPU time to encode as many images as Cars3D has, of its shape."""
    stored = np.random.default_rng(0).integers(256, size=(CARS3D_IMAGES, 64, 64, 3), dtype=np.uint8)
    images = Images(stored, lambda rows, _: rows.permute(0, 3, 1, 2) / 255, torch.device("cpu"))
    vae = VAE(ConvNetwork((3, 64, 64), 10), Objective())
    start = time.process_time()
    with computing_on(1):
        evaluation.encode(vae, evaluation.rendered(images, np.arange(len(images)), 0))
    return time.process_time() - start


def help_seconds() -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "disweep", "--help"], check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--reference-python", type=Path, help="a Python that has disentanglement_lib 1.5")
    parser.add_argument("--model-codes", type=Path, help="a Cars3D model's mean codes; default: made-up ones")
    parser.add_argument("--table", type=Path, help="the table for `disweep score`; default: a made-up one")
    parser.add_argument(
        "--alternatives", action="store_true", help="also tuned and compiled PyTorch, and bfloat16"
    )
    arguments = vars(parser.parse_args())
    print(f"disweep --help: {help_seconds():.2f} s")
    training.measure(arguments["reference_python"], arguments.pop("alternatives"))
    gpu.measure()
    encoding = encoding_seconds()
    print(f"Encoding Cars3D: {encoding:.1f} CPU-s")
    scoring.measure(**arguments, encoding_seconds=encoding)


if __name__ == "__main__":
    main()
