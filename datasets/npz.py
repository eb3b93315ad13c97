"""A user's images and factors in one file."""

from pathlib import Path

import numpy as np

from disweep.arrays import ArrayFile, reading
from disweep.datasets.converted import Conversion, ConvertedDataset
from disweep.datasets.io.contents import Contents, StoredFactors, factors_from_columns
from disweep.datasets.io.files import cache_dir, file_digest
from disweep.datasets.io.pixels import channels_last, measure_range, to_bytes
from disweep.errors import InputError

_LAYOUTS = "(rows, height, width), (rows, height, width, channels) or (rows, channels, height, width)"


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
            if self.path.is_dir():
                raise InputError(f"{self.path} is a folder. For a folder of images, use dataset=folder.")
            if not self.path.is_file():
                raise InputError(f"There is no file {self.path}. Check dataset.path.")
            return file_digest(self.path, cache_dir(data_dir))

    def conversion(self, data_dir: Path) -> Conversion:
        return Conversion("npz", {"content": self.fingerprint(data_dir)}, self._contents)

    def _contents(self) -> Contents:
        file = ArrayFile(self.path)
        images = file.require("imgs", "images")
        layout = channels_last(np.broadcast_to(np.uint8(0), images.shape))
        if layout.ndim != 4 or layout.shape[3] > 4 or 0 in layout.shape:
            raise images.refusal(f"not {_LAYOUTS} with 1 to 4 channels")
        count, height, width, channels = layout.shape
        factors = _read_factors(file, count)
        levels = measure_range(images.batches(), f"'{images.name}' in {self.path}")
        batches = (to_bytes(channels_last(batch), levels.white) for batch in images.batches())
        binary = levels.two_valued and channels == 1
        return Contents(batches, count, (height, width), 3 if channels >= 3 else 1, factors, binary)


def _read_factors(file: ArrayFile, count: int) -> StoredFactors | None:
    array = file.find("latents_classes", "factors")
    if array is None:
        return None
    if array.shape[:1] != (count,) or len(array.shape) > 2 or 0 in array.shape:
        raise array.refusal(f"not a row for each of the {count:,} images and a column per factor")
    values = array.read()
    if fields := values.dtype.names:
        return factors_from_columns(fields, [values[field] for field in fields], str(file.path))
    columns = list(values.reshape(count, -1).T)
    names = [f"factor_{number}" for number in range(len(columns))]
    if given := file.find("factor_names"):
        if given.shape != (len(columns),) or given.dtype.kind not in "SU":
            raise given.refusal(f"not a string for each of the {len(columns)} factors")
        names = [
            name.decode(errors="replace") if type(name) is bytes else name for name in given.read().tolist()
        ]
    return factors_from_columns(names, columns, str(file.path))
