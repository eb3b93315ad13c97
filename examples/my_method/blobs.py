"""A new dataset: one class, with dataset/blobs.yaml beside it."""

from pathlib import Path

import numpy as np

from disweep.datasets.base import Dataset, ImageSet


class Blobs(Dataset):
    """A blurred dot at each point of a square grid."""

    def __init__(self, positions: int) -> None:
        self.positions = positions

    def open(self, data_dir: Path) -> ImageSet:
        factors = np.indices((self.positions, self.positions)).reshape(2, -1).T
        x, y = (6 + 20 * factors / self.positions).T[:, :, None, None]
        rows, columns = np.indices((32, 32))
        images = 255 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 18)
        return ImageSet(
            stored=images.astype(np.uint8),
            shape=(1, 32, 32),
            renderer=lambda device: lambda stored, generator: stored[:, None] / 255,
            factors=factors,
            factor_names=("x", "y"),
            categorical=(False, False),
        )
