"""Cars3D (Reed et al. 2015): 183 cars from 4 elevations and 24 azimuths."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from disweep.datasets.converted import PublishedDataset
from disweep.datasets.io.contents import Contents, StoredFactors
from disweep.datasets.io.files import member_names, read_members
from disweep.datasets.io.pixels import Pixels
from disweep.datasets.io.sources import FileForm, LocalCopy, SourceFile
from disweep.tables.arrays import BadFileError, reading

_SUFFIX = "_mesh.mat"
_SHAPE = (128, 128, 3, 24, 4)
_UNUSED_NUMBERS = (55, 76, 77, 82, 84, 99, 105, 106, 117, 129, 134, 140, 143, 147, 185, 197)
_FILES = {f"car_{number:03}{_SUFFIX}" for number in range(1, 200) if number not in _UNUSED_NUMBERS}


class Cars3D(PublishedDataset):
    """17,568 renders of 183 cars, which are numbered in the order of their file names."""

    name = "cars3d"
    licence = "none stated"
    sources = (
        SourceFile(
            FileForm("cars/nips2015-analogy-data.tar.gz", "md5:4e866a7919c1beedf53964e6f7a23686"),
            "http://www.scottreed.info/files/nips2015-analogy-data.tar.gz",
            alternatives=(FileForm("cars", suffix=_SUFFIX), FileForm("data/cars", suffix=_SUFFIX)),
        ),
    )

    def read(self, *copies: LocalCopy) -> Contents:
        """Parse `copies`, which holds the archive or the folder of cars."""
        path = copies[0].path
        names = member_names(path, (_SUFFIX,))
        if self.checksum and (missing := _FILES - {Path(name).name for name in names}):
            raise BadFileError(path, f"lacks {len(missing)} of its {len(_FILES)} cars, first {min(missing)}.")
        self.expect_count(path, len(names), len(_FILES), "cars")
        grid = StoredFactors.grid(
            {"object": len(names), "azimuth": 24, "elevation": 4}, categorical=("object",)
        )
        factors = StoredFactors(grid.values[:, ::-1], grid.names[::-1], grid.categorical)
        return Contents(_views(path, names), len(factors.values), _SHAPE[:2], 3, factors)


def _views(cars: Path, names: list[str]) -> Iterator[Pixels]:
    from scipy.io import loadmat

    for path, content in read_members(cars, names):
        with reading(path, "a MATLAB file with an array 'im'"):
            views = loadmat(io.BytesIO(content))["im"]
        if views.shape != _SHAPE or views.dtype != np.uint8:
            raise BadFileError(path, f"has 'im' as {views.dtype} of shape {views.shape}, not uint8 {_SHAPE}.")
        yield views.transpose(3, 4, 0, 1, 2).reshape(-1, *_SHAPE[:3])
