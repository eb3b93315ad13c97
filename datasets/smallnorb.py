"""smallNORB (LeCun et al. 2004): photographs of 50 toys. Its .mat files are not MATLAB's."""

import gzip
import io
import itertools
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from disweep.datasets.converted import PublishedDataset
from disweep.datasets.io.contents import Contents, StoredFactors
from disweep.datasets.io.sources import FileForm, LocalCopy, SourceFile
from disweep.tables.arrays import BadFileError, StoredArray, reading

_TRAINING, _TESTING = "5x46789x9x18x6x2x96x96-training", "5x01235x9x18x6x2x96x96-testing"
_PARTS = [f"{half}-{kind}" for half in (_TRAINING, _TESTING) for kind in ("dat", "cat", "info")]
_SIZES = (131_896_188, 348, 71_052, 130_799_817, 347, 10_428)
# For each part, the SHA-256 of the published file and the MD5 of its unzipped form.
_CHECKSUMS = (
    ("5ffd6272a07d32695ee1082a26a41a93a37aab8c28da047f8c34ed348d214873", "8138a0902307b32dfa0025a36dfa45ec"),
    ("2784e542c1922060691090952b6cd6278879a216c90f81476f0f00256d42cdaa", "fd5120d3f770ad57ebe620eb61a0b633"),
    ("de7eb932ebe7a4ee16217fead60660d0eb3d23632c2f4d1c51f88c501c17bf32", "19faee774120001fc7e17980d6960451"),
    ("cf7104eed3e51174d2f65b66d1e5878b9da233b886f161b0d88f4510ba2c7474", "e9920b7f7b2869a8f1a12e945b2c166c"),
    ("ecaf6d5bb8c3bc5eab9cf0258f6d2198dd474e016e374836fc097f2e5ff509ff", "fd5120d3f770ad57ebe620eb61a0b633"),
    ("16adf314226327ee006d1a44db8cfef52773c06c829951d5653a9f6f310248a2", "7c5b871cc69dcadec1bf6a18141f5edc"),
)
_DTYPE_OF_MAGIC = {0x1E3D4C55: "u1", 0x1E3D4C54: "<i4"}
_KIND = "a smallNORB matrix"


def _source(part: str, size: int, checksums: tuple[str, str]) -> SourceFile:
    name, (sha256, unzipped_md5) = f"smallnorb-{part}.mat", checksums
    return SourceFile(
        FileForm(f"small_norb/{name}.gz", f"sha256:{sha256}", size),
        f"https://cs.nyu.edu/~ylclab/data/norb-v1.0-small/{name}.gz",
        alternatives=(FileForm(f"small_norb/{name}", f"md5:{unzipped_md5}"),),
    )


class SmallNorb(PublishedDataset):
    """Both halves together, from the first camera. Which of a category's ten toys is shown is no factor."""

    name = "smallnorb"
    licence = "research only"
    sources = tuple(map(_source, _PARTS, _SIZES, _CHECKSUMS))

    def read(self, *copies: LocalCopy) -> Contents:
        """Parse `copies`: the images, categories and details of each half."""
        matrices = [_Matrix(file.path) for file in copies]
        halves = (matrices[:3], matrices[3:])
        values = np.concatenate([_labels(*half) for half in halves])
        factors = StoredFactors(
            values, ("category", "elevation", "azimuth", "lighting"), ("category", "lighting")
        )
        pairs = itertools.chain.from_iterable(images.batches() for images, _, _ in halves)
        return Contents((batch[:, 0, :, :, None] for batch in pairs), len(values), (96, 96), 1, factors)


class _Matrix(StoredArray):
    """Little-endian int32s for the type, the number of axes and max(3, axes) lengths; then the values."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, path.name.rpartition("-")[2].partition(".")[0])
        with reading(path, _KIND), self._open() as file:
            magic, axes = struct.unpack("<ii", file.read(8))
            if magic not in _DTYPE_OF_MAGIC or not 1 <= axes <= 4:
                raise ValueError("its header is wrong")
            self.dtype = np.dtype(_DTYPE_OF_MAGIC[magic])
            self.shape = struct.unpack(f"<{max(3, axes)}i", file.read(4 * max(3, axes)))[:axes]
            self._start = file.tell()

    def batches(self) -> Iterator[NDArray[Any]]:
        with reading(self.path, _KIND), self._open() as file:
            file.seek(self._start)
            yield from self._batches_from(file)
            if file.read(1):  # reaching the end also makes gzip test its checksum
                raise BadFileError(
                    self.path, f"has more than the {math.prod(self.shape):,} values it declares."
                )

    def _open(self) -> io.BufferedIOBase:
        return gzip.open(self.path) if self.path.suffix == ".gz" else self.path.open("rb")


def _labels(images: _Matrix, categories: _Matrix, info: _Matrix) -> NDArray[np.int64]:
    count = images.shape[0]
    if images.shape[1:] != (2, 96, 96) or images.dtype != np.uint8:
        raise images.refusal("not uint8 of shape (24300, 2, 96, 96)")
    for matrix, shape in ((categories, (count,)), (info, (count, 4))):
        if matrix.shape != shape:
            raise matrix.refusal(f"not of shape {shape}")
    _instance, elevation, azimuth, lighting = info.read().T
    return np.column_stack([categories.read(), elevation, azimuth // 2, lighting]).astype(np.int64)
