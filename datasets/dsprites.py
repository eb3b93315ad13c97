"""dSprites (Matthey et al. 2017): binary shapes on a full grid of five factors."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from disweep.common.errors import InputError
from disweep.common.factor_index import FactorIndex
from disweep.datasets.base import ImageSet, Render
from disweep.datasets.converted import PublishedDataset
from disweep.datasets.io.contents import Contents, StoredFactors
from disweep.datasets.io.pixels import Pixels
from disweep.datasets.io.sources import FileForm, LocalCopy, SourceFile
from disweep.tables.arrays import ArrayFile, BadFileError, StoredArray

_FACTORS = ("shape", "scale", "orientation", "x", "y")
_STEM = "dsprites_ndarray_co1sh3sc6or40x32y32_64x64"
_HDF5 = FileForm(
    f"dsprites/{_STEM}.hdf5",
    "sha256:729fa22e884c9c500e1f17415d580746b4c5894fbbb780a1319bbcfa39a745bb",
    28_024_106,
)
_WHOLE = SourceFile(
    FileForm(
        f"dsprites/{_STEM}.npz",
        "sha256:857dc001287e8efa226e0025fac6b29e5745c621b380b0d3363e4e33f4e28fa2",
        19_318_135,
    ),
    "https://github.com/google-deepmind/dsprites-dataset/raw/"
    f"fa310c66517cfc1939d77fe17c725154efc97127/{_STEM}.npz",
    alternatives=(_HDF5,),
)
_GRID = FileForm(
    "dsprites_subsets/grid.npz",
    "sha256:8a632f70c0dbd279dd771854981a3de945b2448eddbd9b2af59fb83e8728f871",
    1_341_726,
)
_GRID_STEPS = np.array([1, 1, 4, 2, 2])
_GREYS = (0, 0.25, 0.5, 0.75, 1)
# As disentanglement_lib paints them.
_COLOURS = (
    (0.909623, 0.58834, 0.365768),
    (0.635018, 0.692773, 0.36269),
    (0.376483, 0.72839, 0.596311),
    (0.39549, 0.707392, 0.787458),
    (0.696364, 0.62207, 0.899716),
    (0.90816, 0.55111, 0.749434),
)


class DSprites(PublishedDataset):
    """737,280 binary images: 3 shapes, 6 scales, 40 orientations and 32 x 32 positions."""

    name = "dsprites"
    licence = "Apache-2.0"
    sources = (_WHOLE,)

    def read(self, *copies: LocalCopy) -> Contents:
        """Parse `copies`, which holds the npz or the HDF5 file."""
        file = ArrayFile(copies[0].path)
        images, labels = file.require("imgs"), file.require("latents_classes", "latents/classes")
        self.expect_images(images, (46_080 if copies[0].form is _GRID else 737_280, 64, 64))
        if labels.shape not in ((images.shape[0], 5), (images.shape[0], 6)) or labels.dtype.kind not in "iu":
            raise labels.refusal(f"not integers of shape {(images.shape[0], 6)}")
        # The first of six columns is the colour, which is always white.
        steps = self._steps(copies[0])
        classes, remainders = np.divmod(labels.read()[:, -5:].astype(np.int64), steps)
        kept = np.flatnonzero(~remainders.any(axis=1))
        factors = StoredFactors(classes[kept], _FACTORS, categorical=("shape",))
        return Contents(_masks(images, kept), len(kept), images.shape[1:3], 1, factors, binary=True)

    def _steps(self, copy: LocalCopy) -> NDArray[Any]:
        """For each factor, the step between the values that are kept."""
        return np.ones_like(_GRID_STEPS)


class DSpritesGrid(DSprites):
    """Every fourth orientation and every second position: 3 x 6 x 10 x 16 x 16 images.

    They are cut from the whole set, unless the same cut lies ready as it was made for
    github.com/colleenjg/neuromatch_ssl_tutorial.
    """

    name = "dsprites_grid"
    sources = (replace(_WHOLE, alternatives=(_GRID, _HDF5)),)

    def _steps(self, copy: LocalCopy) -> NDArray[Any]:
        return super()._steps(copy) if copy.form is _GRID else _GRID_STEPS


class AbstractDSprites(DSprites):
    """dSprites' shapes in six colours on five greys (van Steenkiste et al. 2019, arxiv.org/abs/1905.12506).

    A row is one of 552,960 combinations of factors, and its image is painted on demand. Orientation is no
    factor: it is drawn anew each time, so there are 22,118,400 images.

    Args:
        size: The side of the image that reaches the model.
        checksum: False accepts another full grid of sprites in dSprites' format.
    """

    def __init__(self, size: int = 64, checksum: bool = True) -> None:
        super().__init__(size, checksum)

    def open(self, data_dir: Path) -> ImageSet:
        """Open dSprites in `data_dir`, whose cache holds the masks."""
        masks = super().open(data_dir)
        assert masks.factors is not None
        index = FactorIndex(masks.factors[:, [0, 1, 3, 4, 2]])
        *sizes, orientations = map(len, index.values)
        if len(index.counts) < math.prod(sizes) * orientations:
            raise InputError(
                "abstract_dsprites needs a sprite for every combination of dSprites' factors, and the file "
                f"in {data_dir} lacks some. {self.advice(data_dir)}"
            )
        names = ("background", "color", "shape", "scale", "x", "y")
        counts = dict(zip(names, (len(_GREYS), len(_COLOURS), *sizes), strict=True))
        factors = StoredFactors.grid(counts, categorical=("color", "shape"))
        palette = np.array([[[(grey,) * 3, colour] for colour in _COLOURS] for grey in _GREYS], np.float32)
        mask_rows = index.order[index.starts].reshape(*sizes, orientations)
        settings = {"size": self.size, "masks": masks.stored, "mask_rows": mask_rows, "palette": palette}
        return replace(
            masks,
            stored=np.ascontiguousarray(factors.values, np.min_scalar_type(max(sizes))),
            shape=(3, self.size, self.size),
            renderer=partial(_renderer, **settings),
            factors=factors.values,
            factor_names=names,
            categorical=tuple(name in factors.categorical for name in names),
        )


def _renderer(device: Any, **settings: Any) -> Render:
    # Planning a sweep and fetching data should not wait for torch to load.
    from disweep.datasets.rendering import panel_renderer

    return panel_renderer(device, **settings)


def _masks(images: StoredArray, kept: NDArray[np.intp]) -> Iterator[Pixels]:
    start = 0
    for batch in images.batches():
        if batch.max() > 1:
            raise BadFileError(images.path, f"has a pixel of {batch.max()}, where dSprites has only 0 and 1.")
        first, last = np.searchsorted(kept, (start, start + len(batch)))
        if last > first:
            yield batch[kept[first:last] - start, ..., None] * np.uint8(255)
        start += len(batch)
