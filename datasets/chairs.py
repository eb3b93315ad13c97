"""3D Chairs (Aubry et al. 2014), as the binary masks that DIP-VAE trained on."""

import posixpath
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from disweep.datasets.converted import PublishedDataset
from disweep.datasets.io.contents import Contents
from disweep.datasets.io.files import member_names, read_members
from disweep.datasets.io.pixels import Pixels, decode_image
from disweep.datasets.io.sources import FileForm, LocalCopy, SourceFile

_CHAIRS = 1_393
# The renders have a white background; this leaves room for its anti-aliased border.
_DARKEST_BACKGROUND = 250


class Chairs(PublishedDataset):
    """Binary masks of every render of 1,393 chairs, without factors."""

    name = "chairs"
    licence = "none stated"
    sources = (
        SourceFile(
            FileForm("chairs/rendered_chairs.tar"),
            "https://www.di.ens.fr/willow/research/seeing3Dchairs/data/rendered_chairs.tar",
            alternatives=(FileForm("chairs/rendered_chairs", suffix=".png"),),
        ),
    )

    def read(self, *copies: LocalCopy) -> Contents:
        """Parse `copies`, which holds the archive or the folder of renders."""
        path = copies[0].path
        names = [name for name in member_names(path, (".png",)) if "/renders/" in name]
        self.expect_count(path, len({posixpath.dirname(name) for name in names}), _CHAIRS, "chairs")
        return Contents(_masks(path, names), len(names), None, 1, binary=True)


def _masks(chairs: Path, names: list[str]) -> Iterator[Pixels]:
    for path, content in read_members(chairs, names):
        grey = np.asarray(decode_image(content, path).convert("L"))
        yield (grey < _DARKEST_BACKGROUND)[None, ..., None] * np.uint8(255)
