"""A user's images and factors in one file."""

from pathlib import Path

import numpy as np

from disweep.datasets.arrays import ArrayFile, StoredArray
from disweep.datasets.contents import Contents, Factors
from disweep.datasets.converted import Conversion, ConvertedDataset
from disweep.datasets.digests import file_digest
from disweep.datasets.locations import cache_dir
from disweep.datasets.pixels import channels_last, measure_range, to_bytes
from disweep.datasets.reading import reading
from disweep.errors import InputError


class Npz(ConvertedDataset):
    """Images in `imgs` or `images`; optional factors in `latents_classes` or `factors`, on a grid or not."""

    location_keys = ("path",)

    def __init__(self, path: str | Path | None = None, size: int = 64, variant: str | None = None) -> None:
        super().__init__(size, variant)
        if not path:
            raise InputError("dataset=npz needs a file. Add dataset.path=FILE.npz.")
        self.path = Path(str(path)).expanduser().absolute()

    def fingerprint(self, data_dir: Path) -> str:
        with reading(self.path, "an npz file"):
            if not self.path.is_file():
                raise InputError(f"dataset.path: there is no file {self.path}.")
            return file_digest(self.path, cache_dir(data_dir))

    def conversion(self, data_dir: Path) -> Conversion:
        return Conversion("npz", {"content": self.fingerprint(data_dir)}, self._contents)

    def _contents(self) -> Contents:
        file = ArrayFile(self.path)
        images = file.require("imgs", "images")
        count, height, width, channels = channels_last(np.broadcast_to(0, images.shape), str(images)).shape
        factors = file.find("latents_classes", "factors")
        labels = _read_factors(factors) if factors else None
        levels = measure_range(images.batches(), f"'{images.name}' in {self.path}")
        batches = (to_bytes(channels_last(batch, str(images)), levels.white) for batch in images.batches())
        binary = levels.two_valued and channels == 1
        return Contents(batches, count, (height, width), 3 if channels >= 3 else 1, labels, binary)


def _read_factors(array: StoredArray) -> Factors:
    values = array.read()
    return Factors(values, tuple(f"factor_{column}" for column in range(values.shape[1])))
