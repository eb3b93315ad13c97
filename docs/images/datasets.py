"""Draw datasets.png, the sample sheet: python docs/images/datasets.py DATA_DIR"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch

from disweep.datasets.catalog import open_dataset

SAMPLES = 10
ROWS = {
    "sprites": ("sprites", {}),
    "color_sprites": ("color_sprites", {}),
    "noisy_sprites": ("noisy_sprites", {}),
    "scream_sprites": ("scream_sprites", {}),
    "dsprites_grid": ("dsprites_grid", {}),
    "dsprites_grid\nsize=32": ("dsprites_grid", {"size": 32}),
    "dsprites_grid\nvariant=scream": ("dsprites_grid", {"variant": "scream"}),
}


def main(data_dir):
    figure, axes = plt.subplots(len(ROWS), SAMPLES, figsize=(9.4, 5.8), layout="constrained")
    generator = torch.Generator().manual_seed(0)
    for row, (label, (name, settings)) in zip(axes, ROWS.items(), strict=True):
        images = open_dataset(name, data_dir, **settings)
        stored = images.stored[np.random.default_rng(3).integers(len(images), size=SAMPLES)]
        batch = images.renderer(torch.device("cpu"))(torch.from_numpy(stored), generator)
        for cell, image in zip(row, batch.expand(-1, 3, -1, -1).permute(0, 2, 3, 1), strict=True):
            cell.imshow(image.numpy(), interpolation="nearest")
            cell.set(xticks=[], yticks=[])
        row[0].set_ylabel(label, rotation=0, ha="right", va="center", family="monospace")
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=90)


if __name__ == "__main__":
    main(sys.argv[1])
