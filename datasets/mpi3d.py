"""MPI3D (Gondal et al. 2019): an object on a robot arm, rendered at two qualities and photographed."""

import math

from disweep.datasets.converted import PublishedDataset
from disweep.datasets.io.contents import Contents, StoredFactors
from disweep.datasets.io.sources import FileForm, LocalCopy, SourceFile
from disweep.tables.arrays import ArrayFile, BadFileError

_GRID = {"color": 6, "shape": 6, "size": 2, "camera": 3, "background": 3, "horizontal": 40, "vertical": 40}
_EARLIER_GRID = _GRID | {"color": 4, "shape": 4}
_GRID_OF_LENGTH = {math.prod(grid.values()): grid for grid in (_GRID, _EARLIER_GRID)}


class _Mpi3d(PublishedDataset):
    """The files hold no labels. An image's row gives its factors, so only a whole grid has any."""

    licence = "CC BY 4.0"

    def read(self, *copies: LocalCopy) -> Contents:
        images = ArrayFile(copies[0].path).require("images")
        grid = _GRID_OF_LENGTH.get(images.shape[0]) if images.shape else None
        if self.checksum and grid is _EARLIER_GRID:
            raise BadFileError(
                images.path, "is the earlier release, with 4 colours and 4 shapes, not 6 and 6."
            )
        self.expect_images(images, (math.prod(_GRID.values()), 64, 64, 3))
        factors = StoredFactors.grid(grid, categorical=("color", "shape", "background")) if grid else None
        return Contents(images.batches(), images.shape[0], images.shape[1:3], 3, factors)


def _sources(name: str) -> tuple[SourceFile, ...]:
    url = f"https://huggingface.co/datasets/waleedgondal/mpi3d/resolve/main/{name}.npz"
    return (SourceFile(FileForm(f"{name}/{name}.npz"), url),)


class Mpi3dToy(_Mpi3d):
    """1,036,800 simple renders of an object on a robot arm."""

    name = "mpi3d_toy"
    sources = _sources(name)


class Mpi3dRealistic(_Mpi3d):
    """1,036,800 realistic renders of an object on a robot arm."""

    name = "mpi3d_realistic"
    sources = _sources(name)


class Mpi3dReal(_Mpi3d):
    """1,036,800 photographs of an object on a robot arm."""

    name = "mpi3d_real"
    sources = _sources(name)
