"""How the folders in tests/releases were written: `python released_folder.py tests/releases/COMMIT`.

Run it with that release installed. The images are made up, and the runs are a few steps long.
"""

import contextlib
import lzma
import os
import shutil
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
WITH_CURVES = ["model=beta_vae", "strength=0.01", "optimizer.lr=0.02", "score_every=3", "seed=0,1,2"]
SUPERVISED = ["model=s2_factor_vae", *FACTOR_VAE[1:], "model.sup_schedule=anneal", "model.sup_steps=4"]
SUPERVISED += ["sampler.labels=20"]


def write_images():
    factors = np.indices((3, 6, 6)).reshape(3, -1).T
    images = np.zeros((len(factors), 16, 16), np.uint8)
    for image, (size, y, x) in zip(images, factors, strict=True):
        image[2 * y : 2 * y + size + 3, 2 * x : 2 * x + size + 3] = 255
    np.savez_compressed("images.npz", images=images, factors=factors)


def interrupted(trainer):
    """Send a Ctrl-C after step 3 of the release's class that trains."""
    advance = trainer.advance

    def interrupt_at_step_3(training):
        advance(training)
        if training.step == 3:
            signal.raise_signal(signal.SIGINT)

    return mock.patch.object(trainer, "advance", interrupt_at_step_3)


def write_6556f25(disweep):
    assert disweep(["run", *SETTINGS, "model=beta_vae", "strength=4", "seed=0,1"]) == 0
    assert disweep(["run", *SETTINGS, *FACTOR_VAE, "seed=0"]) == 0
    with interrupted(import_module("disweep.sweep.training").Training):
        assert disweep(["run", *SETTINGS, *FACTOR_VAE, "seed=1,2"]) == 130
    assert disweep(["run", *SETTINGS, *FACTOR_VAE, "seed=1", "out=uninterrupted"]) == 0


def write_dlib_model():
    """Its weights repeat, so that the study's whole network packs into a few kilobytes."""
    import made_up_dlib

    model = made_up_dlib.write_model(Path("dlib/0"))
    pattern = np.array([0.03, -0.05, 0.01, 0.04, -0.02, 0.02, -0.025], np.float32)
    arrays = {name: np.resize(pattern, array.shape) for name, array in made_up_dlib.variables().items()}
    made_up_dlib.write_checkpoint(model / "model/tfhub/variables/variables", arrays)


def write_5454182(disweep):
    assert disweep(["run", *SETTINGS, *WITH_CURVES]) == 0
    assert disweep(["run", *SETTINGS, *SUPERVISED, "seed=0"]) == 0
    with interrupted(import_module("disweep.sweep.run.run").Run):
        assert disweep(["run", *SETTINGS, *SUPERVISED, "seed=1"]) == 130
    assert disweep(["run", *SETTINGS, *SUPERVISED, "seed=1", "out=uninterrupted"]) == 0
    write_dlib_model()
    assert disweep(["import", "dlib", "--out", "results", "data_dir=data"]) == 0
    shutil.rmtree("dlib")
    assert disweep(["select", "results"]) == 0
    (weights,) = Path("results/dsprites").rglob("weights.safetensors")
    weights.with_suffix(".safetensors.xz").write_bytes(lzma.compress(weights.read_bytes()))
    weights.unlink()


def unpack(stored, folder):
    """Copy a stored release to `folder`, as the release left it."""
    shutil.copytree(stored, folder)
    for packed in folder.rglob("*.xz"):
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
        packed.unlink()
    return folder


def main(folder):
    from disweep.cli import main as disweep

    folder.mkdir(parents=True)
    os.environ["DISWEEP_CACHE_DIR"] = "cache"
    with contextlib.chdir(folder), mock.patch("platform.node", return_value="node"):
        write_images()
        {"6556f25": write_6556f25, "5454182": write_5454182}[folder.name](disweep)
    for path in folder.rglob("*.json"):
        path.write_text(path.read_text().replace(str(folder), "/study"))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
