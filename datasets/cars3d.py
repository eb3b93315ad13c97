"""Cars3D (Reed et al. 2015): 183 cars from 4 elevations and 24 azimuths."""

import io
from collections.abc import Iterator

import numpy as np

from disweep.datasets.contents import Contents, Factors, Pixels
from disweep.datasets.published import PublishedDataset
from disweep.datasets.reading import BadFileError, reading
from disweep.datasets.sources import Form, Found, Source

_SHAPE = (128, 128, 3, 24, 4)


class Cars3D(PublishedDataset):
    name = "cars3d"
    licence = "none stated"
    sources = (Source((Form("cars", suffix="_mesh.mat"),), origin="www.scottreed.info"),)

    def read(self, *found: Found) -> Contents:
        (cars,) = found
        grid = Factors.grid({"object": len(cars.names), "azimuth": 24, "elevation": 4}, ("object",))
        factors = Factors(grid.values[:, ::-1], grid.names[::-1], grid.categorical)
        return Contents(_views(cars), len(factors.values), (128, 128), 3, factors)


def _views(cars: Found) -> Iterator[Pixels]:
    from scipy.io import loadmat

    for name in cars.names:
        with reading(cars.path / name, "a MATLAB file"):
            views = loadmat(io.BytesIO((cars.path / name).read_bytes()), variable_names=["im"])["im"]
        if views.shape != _SHAPE or views.dtype != np.uint8:
            raise BadFileError(f"'im' in {name} is {views.dtype} {views.shape}, not uint8 {_SHAPE}.")
        yield views.transpose(3, 4, 0, 1, 2).reshape(-1, *_SHAPE[:3])
