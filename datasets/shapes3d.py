"""Shapes3D (Kim and Mnih 2018): an object in a room, on a full grid of six factors."""

import numpy as np

from disweep.datasets.converted import PublishedDataset
from disweep.datasets.io.contents import Contents, StoredFactors
from disweep.datasets.io.sources import FileForm, LocalCopy, SourceFile
from disweep.tables.arrays import ArrayFile

_FACTORS = ("floor_hue", "wall_hue", "object_hue", "scale", "shape", "orientation")


class Shapes3D(PublishedDataset):
    """480,000 renders of an object in a room. Each factor is given as the rank of its value."""

    name = "shapes3d"
    licence = "Apache-2.0"
    sources = (
        SourceFile(
            FileForm(
                "3dshapes/3dshapes.h5",
                "sha256:0a0f6ed98baff276a50f3a081a7434d788da63cb135a98189b2a5b5769be1785",
                267_573_662,
            ),
            "https://storage.googleapis.com/3d-shapes/3dshapes.h5",
        ),
    )

    def read(self, *copies: LocalCopy) -> Contents:
        """Parse `copies`, which holds the HDF5 file."""
        file = ArrayFile(copies[0].path)
        images, labels = file.require("images"), file.require("labels")
        self.expect_images(images, (480_000, 64, 64, 3))
        if labels.shape != (images.shape[0], len(_FACTORS)):
            raise labels.refusal(f"not of shape {(images.shape[0], len(_FACTORS))}")
        # The labels are hues, lengths and angles; the study scores each one's rank.
        classes = np.column_stack([np.unique(column, return_inverse=True)[1] for column in labels.read().T])
        factors = StoredFactors(classes, _FACTORS, categorical=("shape",))
        return Contents(images.batches(), images.shape[0], images.shape[1:3], 3, factors)
