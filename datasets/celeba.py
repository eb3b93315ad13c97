"""CelebA (Liu et al. 2015): aligned faces with 40 binary attributes."""

import posixpath
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from disweep.datasets.converted import PublishedDataset
from disweep.datasets.io.contents import Contents, StoredFactors
from disweep.datasets.io.files import member_names, read_members
from disweep.datasets.io.pixels import Pixels, decode_image
from disweep.datasets.io.sources import FileForm, LocalCopy, SourceFile
from disweep.tables.arrays import BadFileError, reading

_HOME = "https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html"
_IMAGES = 202_599


class CelebA(PublishedDataset):
    """The central square of each image, with attributes as 0 and 1."""

    name = "celeba"
    licence = "research only"
    sources = (
        SourceFile(
            FileForm(
                "celeba/img_align_celeba.zip",
                "sha256:46fb89443c578308acf364d7d379fe1b9efb793042c0af734b6112e4fd3a8c74",
                1_443_490_838,
            ),
            _HOME,
            alternatives=(FileForm("celeba/img_align_celeba", suffix=".jpg"),),
            by_hand=True,
        ),
        SourceFile(
            FileForm(
                "celeba/list_attr_celeba.txt",
                "sha256:f0e5da289d5ccf75ffe8811132694922b60f2af59256ed362afa03fefba324d0",
                26_721_026,
            ),
            _HOME,
            by_hand=True,
        ),
    )

    def read(self, *copies: LocalCopy) -> Contents:
        """Parse `copies`: the images, and then the list of attributes."""
        images, attributes = (file.path for file in copies)
        files, factors = _read_attributes(attributes)
        self.expect_count(attributes, len(files), _IMAGES, "rows")
        members = {posixpath.basename(name): name for name in member_names(images, (".jpg",))}
        if missing := [file for file in files if file not in members]:
            raise BadFileError(images, f"lacks {len(missing):,} of the listed images, first {missing[0]}.")
        return Contents(_faces(images, [members[file] for file in files]), len(files), None, 3, factors)


def _read_attributes(path: Path) -> tuple[list[str], StoredFactors]:
    """A count, a line of names, then a line per image: its file and -1 or 1 for each name."""
    with reading(path, "CelebA's list of attributes"):
        count, header, *lines = filter(str.strip, path.read_text(encoding="utf-8-sig").splitlines())
        if int(count) != len(lines):
            raise BadFileError(path, f"is cut off or altered: it has {len(lines):,} rows of {int(count):,}.")
        names = tuple(header.split())
        signs = np.loadtxt(lines, np.int8, usecols=range(1, len(names) + 1), ndmin=2)
    if (abs(signs) != 1).any():
        raise BadFileError(path, "has an attribute that is neither -1 nor 1.")
    return [line.split(None, 1)[0] for line in lines], StoredFactors(
        (signs > 0).astype(np.int8), names, names
    )


def _faces(images: Path, names: list[str]) -> Iterator[Pixels]:
    for path, content in read_members(images, names):
        pixels = np.asarray(decode_image(content, path).convert("RGB"))
        height, width, _ = pixels.shape
        side = min(height, width)
        top, left = (height - side) // 2, (width - side) // 2
        yield pixels[None, top : top + side, left : left + side]
