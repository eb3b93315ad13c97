"""dSprites (Matthey et al. 2017): binary shapes on a full grid of five factors."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from disweep.datasets.converted import PublishedDataset
from disweep.datasets.io.contents import Contents, StoredFactors
from disweep.datasets.io.pixels import Pixels
from disweep.datasets.io.sources import Form, Found, Source
from disweep.tables.arrays import ArrayFile, BadFileError, StoredArray

_FACTORS = ("shape", "scale", "orientation", "x", "y")
_STEM = "dsprites_ndarray_co1sh3sc6or40x32y32_64x64"
_HDF5 = Form(
    f"dsprites/{_STEM}.hdf5",
    "sha256:729fa22e884c9c500e1f17415d580746b4c5894fbbb780a1319bbcfa39a745bb",
    28_024_106,
)
_WHOLE = Source(
    Form(
        f"dsprites/{_STEM}.npz",
        "sha256:857dc001287e8efa226e0025fac6b29e5745c621b380b0d3363e4e33f4e28fa2",
        19_318_135,
    ),
    "https://github.com/google-deepmind/dsprites-dataset/raw/"
    f"fa310c66517cfc1939d77fe17c725154efc97127/{_STEM}.npz",
    alternatives=(_HDF5,),
)
_GRID = Form(
    "dsprites_subsets/grid.npz",
    "sha256:8a632f70c0dbd279dd771854981a3de945b2448eddbd9b2af59fb83e8728f871",
    1_341_726,
)
_GRID_STEPS = np.array([1, 1, 4, 2, 2])


class DSprites(PublishedDataset):
    name = "dsprites"
    licence = "Apache-2.0"
    sources = (_WHOLE,)

    def read(self, *found: Found) -> Contents:
        file = ArrayFile(found[0].path)
        images, labels = file.require("imgs"), file.require("latents_classes", "latents/classes")
        self.expect_images(images, (46_080 if found[0].form is _GRID else 737_280, 64, 64))
        if labels.shape not in ((images.shape[0], 5), (images.shape[0], 6)) or labels.dtype.kind not in "iu":
            raise labels.refusal(f"not integers of shape {(images.shape[0], 6)}")
        # The first of six columns is the colour, which is always white.
        steps = self._steps(found[0])
        classes, remainders = np.divmod(labels.read()[:, -5:].astype(np.int64), steps)
        kept = np.flatnonzero(~remainders.any(axis=1))
        factors = StoredFactors(classes[kept], _FACTORS, categorical=("shape",))
        return Contents(_masks(images, kept), len(kept), images.shape[1:3], 1, factors, binary=True)

    def _steps(self, found: Found) -> NDArray[Any]:
        """For each factor, the step between the values that are kept."""
        return np.ones_like(_GRID_STEPS)


class DSpritesGrid(DSprites):
    """Every fourth orientation and every second position: 3 x 6 x 10 x 16 x 16 images.

    They are cut from the whole set, unless the same cut lies ready as it was made for
    github.com/colleenjg/neuromatch_ssl_tutorial.
    """

    name = "dsprites_grid"
    sources = (replace(_WHOLE, alternatives=(_GRID, _HDF5)),)

    def _steps(self, found: Found) -> NDArray[Any]:
        return super()._steps(found) if found.form is _GRID else _GRID_STEPS


def _masks(images: StoredArray, kept: NDArray[np.intp]) -> Iterator[Pixels]:
    start = 0
    for batch in images.batches():
        if batch.max() > 1:
            raise BadFileError(images.path, f"has a pixel of {batch.max()}, where dSprites has only 0 and 1.")
        first, last = np.searchsorted(kept, (start, start + len(batch)))
        if last > first:
            yield batch[kept[first:last] - start, ..., None] * np.uint8(255)
        start += len(batch)
