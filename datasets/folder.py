"""A user's folder of image files, with an optional table of factors."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from disweep.datasets.contents import Contents, Pixels
from disweep.datasets.converted import Conversion, ConvertedDataset
from disweep.datasets.digests import file_digest, folder_digest
from disweep.datasets.images import SUFFIXES, image_pixels, is_grey, open_image
from disweep.datasets.locations import cache_dir
from disweep.datasets.members import member_names, read_members
from disweep.datasets.pixels import measure_range, to_bytes
from disweep.datasets.reading import reading
from disweep.errors import InputError


class Folder(ConvertedDataset):
    """Every image under `path`, in the order of their names.

    Factors come from the table `factors_path`, or else from a `factors.csv` in the folder.
    """

    location_keys = ("path", "factors_path")

    def __init__(
        self,
        path: str | Path | None = None,
        factors_path: str | Path | None = None,
        size: int = 64,
        variant: str | None = None,
    ) -> None:
        super().__init__(size, variant)
        if not path:
            raise InputError("dataset=folder needs a folder of images. Add dataset.path=FOLDER.")
        self.path = Path(str(path)).expanduser().absolute()
        self.factors_path = Path(str(factors_path)).expanduser().absolute() if factors_path else None

    def fingerprint(self, data_dir: Path) -> str:
        return str(self.conversion(data_dir).recipe["content"])

    def conversion(self, data_dir: Path) -> Conversion:
        notes = cache_dir(data_dir)
        with reading(self.path, "a folder of images"):
            names, table = self._image_names(), self._table()
            content = folder_digest(self.path, names, notes)
            if table:
                content += f" {file_digest(table, notes)}"
        return Conversion("folder", {"content": content}, partial(self._contents, names, table))

    def _image_names(self) -> list[str]:
        if not self.path.is_dir():
            raise InputError(f"There is no folder {self.path}. Check dataset.path.")
        if names := member_names(self.path, SUFFIXES):
            return names
        raise InputError(f"{self.path} holds no images ({', '.join(SUFFIXES)}). Check dataset.path.")

    def _table(self) -> Path | None:
        table = self.factors_path or self.path / "factors.csv"
        if self.factors_path and not table.is_file():
            raise InputError(f"There is no file {table}. Check dataset.factors_path.")
        return table if table.is_file() else None

    def _contents(self, names: list[str], table: Path | None) -> Contents:
        # Only a conversion needs pandas.
        from disweep.datasets.factor_table import read_factor_table

        factors = read_factor_table(table, names) if table else None
        grey, shapes = True, set()
        for path in (self.path / name for name in names):
            with open_image(path, path) as image:
                grey = grey and is_grey(image)
                shapes.add((image.height, image.width))
        channels = 1 if grey else 3
        levels = measure_range(self._images(names, channels), str(self.path))
        batches = (to_bytes(image, levels.white) for image in self._images(names, channels))
        shape = shapes.pop() if len(shapes) == 1 else None
        return Contents(batches, len(names), shape, channels, factors, binary=levels.two_valued and grey)

    def _images(self, names: list[str], channels: int) -> Iterator[Pixels]:
        for path, content in read_members(self.path, names):
            pixels = image_pixels(content, path)
            yield np.broadcast_to(pixels, (*pixels.shape[:3], channels))
