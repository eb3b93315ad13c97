"""dSprites (Matthey et al. 2017): binary shapes on a full grid of five factors."""

import numpy as np

from disweep.datasets.arrays import ArrayFile
from disweep.datasets.contents import Contents, Factors
from disweep.datasets.published import PublishedDataset
from disweep.datasets.sources import Form, Found, Source

_FACTORS = ("shape", "scale", "orientation", "x", "y")


class DSpritesGrid(PublishedDataset):
    name = "dsprites_grid"
    licence = "Apache-2.0"
    sources = (
        Source((Form("dsprites_subsets/grid.npz"),), origin="github.com/colleenjg/neuromatch_ssl_tutorial"),
    )

    def read(self, *found: Found) -> Contents:
        file = ArrayFile(found[0].path)
        images = file.require("imgs")
        factors = Factors(file.require("latents_classes").read()[:, -5:], _FACTORS, ("shape",))
        batches = (batch[..., None] * np.uint8(255) for batch in images.batches())
        return Contents(batches, images.shape[0], (64, 64), 1, factors, binary=True)
