"""A trained beta-VAE of Cars3D in disweep and in disentanglement_lib: its pixels, gradients and scores.

python benchmarks/agreement.py RUN DATA_DIR ENV/bin/python    # about 13 minutes on two cores

Where a score is not the published one, this tells a fault of the data, the training or the metric from
the luck of a seed.
"""

import argparse
import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import disweep
from disweep.config import Config
from disweep.dlib.output import LAYERS
from disweep.models import Batch
from disweep.models.cpu.threads import computing_on
from disweep.trained.pool import scored_rows

# How often each score's rows are drawn.
DRAWS = {"dci_disentanglement": 20, "factor_vae": 30, "mig": 30, "irs": 30, "sap": 30}
# The original's trees, as `study=paper` takes them on Cars3D.
SETTINGS = {"dci_disentanglement": {"dci": {"step_limit": None}}}


def as_variables(tensors: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    """The network's `tensors`, with TensorFlow's names and order of axes."""
    variables = {}
    for layer, scope in LAYERS.items():
        weight = tensors[f"{layer}.weight"].detach()
        variables[f"{scope}/kernel"] = (weight.permute(2, 3, 1, 0) if weight.ndim == 4 else weight.T).numpy()
        variables[f"{scope}/bias"] = tensors[f"{layer}.bias"].detach().numpy()
    return variables


def one_step(run, images: torch.Tensor, noise: np.ndarray) -> tuple[float, dict[str, np.ndarray]]:
    """The loss of a batch and its gradients, from the kernels that train."""
    normal = torch.from_numpy(noise)
    with computing_on(1):
        loss = run.vae(Batch(images, normal, torch.zeros_like(normal), torch.tensor(run.step)))["loss"]
        loss.backward()
    return loss.item(), as_variables({name: each.grad for name, each in run.network.named_parameters()})


def drawn_scores(run, data) -> dict[str, list[float]]:
    """Each score of the run's model, on the rows that the seeds from 0 on would draw."""
    # Each image stands for its code, so that it is encoded once and not at every draw.
    codes = run(data.stored).numpy()
    coded = replace(data, stored=codes, shape=codes.shape[1:], renderer=lambda _: lambda rows, _: rows)
    score = partial(disweep.score_encoder, torch.nn.Identity(), coded)
    return {
        key: [score(metrics=key, settings=SETTINGS.get(key), seed=seed).scores[key] for seed in range(draws)]
        for key, draws in DRAWS.items()
    }


def main(folder: Path, data_dir: Path, python: Path) -> None:
    run = disweep.load_run(folder)
    data, random = run.open_data(data_dir), np.random.default_rng(0)
    rows = random.integers(len(data), size=run.config["batch_size"])
    noise = random.standard_normal((len(rows), run.config["latents"]), dtype=np.float32)
    images = data.renderer(torch.device("cpu"))(torch.from_numpy(data.stored[rows]), None)
    loss, gradients = one_step(run, images, noise)
    scored = scored_rows(Config.read(run.config), data)

    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor() as beside:
        shared = Path(name)
        np.savez(shared / "weights.npz", **as_variables(run.network.state_dict()))
        np.savez(shared / "batch.npz", rows=rows, noise=noise, beta=run.config["model"]["beta"])
        np.savez(shared / "scored.npz", fit=scored.images[scored.fit], test=scored.images[scored.test])
        reference = beside.submit(
            subprocess.run,
            [python, Path(__file__).with_name("agreement_reference.py"), shared],
            env=os.environ | {"DISENTANGLEMENT_LIB_DATA": str(data_dir)},
            check=True,
        )
        ours = drawn_scores(run, data)
        reference.result()
        levels = np.abs(np.load(shared / "pixels.npy").astype(np.int16) - data.stored)
        theirs = dict(np.load(shared / "gradients.npz"))
        original = json.loads((shared / "scores.json").read_text())

    # Usually under 1e-4. One ReLU's input that rounds to the other side of 0 can make it 4e-3.
    miss = max(np.linalg.norm(gradients[name] - each) / np.linalg.norm(each) for name, each in theirs.items())
    print(f"At {run.step:,} steps:")
    print(f"{np.count_nonzero(levels):,} of {levels.size:,} pixel values differ, by at most {levels.max()}.")
    print(f"The gradients of {len(theirs)} tensors differ by at most {miss:.1e} of their norm.")
    print(f"The batch's loss is {loss:.4f}, and {original.pop('loss'):.4f} in the original.")
    stored, again = run.scores["mean"]["sap"], original.pop("sap_on_scored_rows")
    print(f"The run's SAP is {stored:.4f}, and the original's on the same rows is {again:.4f}.")
    for key, values in original.items():
        draws = pd.DataFrame({"disweep": pd.Series(ours[key]), "original": pd.Series(values)})
        print(f"\n{key}\n{draws.describe().T.round(4)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="a finished run's folder")
    parser.add_argument("data_dir", type=Path, help="the folder that holds cars/, unpacked")
    parser.add_argument("python", type=Path, help="a Python that has disentanglement_lib 1.5")
    main(**vars(parser.parse_args()))
