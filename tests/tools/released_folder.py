"""How tests/releases/6556f25 was written: `python released_folder.py FOLDER`.

Run it with that release's source on PYTHONPATH. The images are made up, and the runs are a few steps long.
"""

import contextlib
import os
import signal
import sys
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np

SETTINGS = [
    "dataset=npz",
    "dataset.path=images.npz",
    "dataset.size=16",
    "network.channels=[16,16]",
    "network.kernels=[4,2]",
    "network.hidden=4",
    "latents=3",
    "batch_size=20",
    "steps=6",
    "log_every=2",
    "eval_batches=2",
    "metrics=[mig,dci,gbt]",
    "metrics.gbt.library=builtin",
    "metrics.gbt.sizes=[10,100]",
    "scoring.fit_rows=200",
    "scoring.test_rows=100",
    "data_dir=data",
    "out=results",
    "cluster.workers=1",
    "threads=1",
]
FACTOR_VAE = ["model=factor_vae", "model.discriminator_layers=2", "model.discriminator_width=8"]


def write_images():
    factors = np.indices((3, 6, 6)).reshape(3, -1).T
    images = np.zeros((len(factors), 16, 16), np.uint8)
    for image, (size, y, x) in zip(images, factors, strict=True):
        image[2 * y : 2 * y + size + 3, 2 * x : 2 * x + size + 3] = 255
    np.savez_compressed("images.npz", images=images, factors=factors)


def main():
    from disweep.cli import main as disweep

    Training = import_module("disweep.sweep.training").Training
    advance = Training.advance

    def interrupt_at_step_3(training):
        advance(training)
        if training.step == 3:
            signal.raise_signal(signal.SIGINT)

    write_images()
    assert disweep(["run", *SETTINGS, "model=beta_vae", "strength=4", "seed=0,1"]) == 0
    assert disweep(["run", *SETTINGS, *FACTOR_VAE, "seed=0"]) == 0
    with mock.patch.object(Training, "advance", interrupt_at_step_3):
        assert disweep(["run", *SETTINGS, *FACTOR_VAE, "seed=1,2"]) == 130
    assert disweep(["run", *SETTINGS, *FACTOR_VAE, "seed=1", "out=uninterrupted"]) == 0


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    os.environ["DISWEEP_CACHE_DIR"] = "cache"
    with contextlib.chdir(sys.argv[1]), mock.patch("platform.node", return_value="node"):
        main()
