"""The three passes of a stride-2 convolution, on a chunk of images, as table-driven products.

A layer joins a *large* feature map to a *small* one of half the side. A convolution goes down and its
gradient goes up; a transposed convolution does the reverse. Both keep their weights as
(small channels, large channels, kernel, kernel), so one class serves both.
"""

import math
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from disweep.models.cpu.product import ACCUMULATE, BIAS, LANES, Floats, Offsets, Tables, multiply

CHUNK = 16
"""Images that pass through all layers together: few enough to stay in the cache."""

KERNELS = (2, 4)
"""The kernel sizes that a border of one pixel can serve."""

_CACHE_LINE = 64


def aligned_empty(*shape: int) -> Floats:
    """An array that starts on a cache line, as a vector that straddles two loads at half the rate."""
    count = math.prod(shape)
    spare = np.empty(count + _CACHE_LINE // 4, np.float32)
    skip = -spare.ctypes.data % _CACHE_LINE // 4
    return spare[skip : skip + count].reshape(shape)


def aligned_copy(array: Floats) -> Floats:
    copy = aligned_empty(*array.shape)
    copy[...] = array
    return copy


class Map(NamedTuple):
    """The layout of a chunk's feature maps: image, row, column, channel, within a border of zeros."""

    height: int
    width: int
    channels: int

    def blank(self) -> Floats:
        """Maps of which only the border is set."""
        maps = aligned_empty(CHUNK, self.height + 2, self.width + 2, self.channels)
        maps[:, :: self.height + 1] = 0
        maps[:, :, :: self.width + 1] = 0
        return maps

    def holding(self, images: Floats) -> Floats:
        """Maps that hold `images`, followed by zeros if those are fewer than a chunk."""
        maps = self.blank()
        maps[: len(images), 1:-1, 1:-1] = images
        maps[len(images) :] = 0
        return maps

    def pixels(self, rows: Offsets, columns: Offsets) -> Offsets:
        """The offsets of these pixels in every image of the chunk."""
        image, row, column = np.ix_(np.arange(CHUNK), rows + 1, columns + 1)
        offsets: Offsets = ((image * (self.height + 2) + row) * (self.width + 2) + column) * self.channels
        return offsets

    def window(self, rows: Offsets, columns: Offsets) -> Offsets:
        """The offsets, from a pixel, of each channel of the pixels at these distances."""
        row, column, channel = np.ix_(rows, columns, np.arange(self.channels))
        offsets: Offsets = (row * (self.width + 2) + column) * self.channels + channel
        return offsets


class Layer:
    def __init__(self, large: Map, small: Map, kernel: int) -> None:
        self.large, self.small, self.kernel = large, small, kernel
        self._rows, self._columns = np.arange(small.height), np.arange(small.width)
        self._reach = np.arange(kernel) - (kernel // 2 - 1)
        small_pixels = small.pixels(self._rows, self._columns)
        large_pixels = large.pixels(2 * self._rows, 2 * self._columns)
        window = large.window(self._reach, self._reach)
        weight_rows = np.arange(window.size) * small.channels
        self._down = Tables.of(small_pixels, large_pixels, window, weight_rows, small.channels)
        self._weight_gradient = Tables.of(weight_rows, window, large_pixels, small_pixels, small.channels)

    @staticmethod
    def weights_for_down(weight: Floats) -> Floats:
        return aligned_copy(weight.transpose(2, 3, 1, 0))

    def down(self, large: Floats, weights: Floats, mode: int, extra: Floats) -> Floats:
        small = self.small.blank()
        multiply(small, large, weights, extra, mode, self._down)
        return small

    @staticmethod
    def weights_for_up(weight: Floats) -> Floats:
        return aligned_copy(weight.transpose(2, 3, 0, 1))

    def up(self, small: Floats, weights: Floats, mode: int, extra: Floats) -> Floats:
        large = self.large.blank()
        for tables in self._up:
            multiply(large, small, weights, extra, mode, tables)
        return large

    @cached_property
    def _up(self) -> list[Tables]:
        """Even and odd rows and columns meet different taps, so each of the four cases is a product."""
        small, large = self.small, self.large
        small_pixels = small.pixels(self._rows, self._columns)
        weight_rows = np.arange(self.kernel**2 * small.channels).reshape(self.kernel, self.kernel, -1)
        phases = []
        for row, column in np.ndindex(2, 2):
            row_taps, column_taps = (self._reach % 2 == row), (self._reach % 2 == column)
            window = small.window(
                (row - self._reach[row_taps]) // 2, (column - self._reach[column_taps]) // 2
            )
            taps = weight_rows[row_taps][:, column_taps] * large.channels
            large_pixels = large.pixels(2 * self._rows + row, 2 * self._columns + column)
            phases.append(Tables.of(large_pixels, small_pixels, window, taps, large.channels))
        return phases

    def weight_gradient(self, large: Floats, small: Floats) -> Floats:
        """In the layout of `weights_for_down`. One of the two maps is the input, the other a gradient."""
        gradient = aligned_empty(self.kernel, self.kernel, self.large.channels, self.small.channels)
        gradient[...] = 0
        multiply(gradient, large, small, gradient, ACCUMULATE, self._weight_gradient)
        return gradient


class ImageLayer:
    """The pass up onto an image, with a kernel of 4. One or three channels would leave a vector nearly empty.

    Rows 2i - 1 and 2i of the image both come from rows i - 1 and i of the small map, and likewise for
    columns. So each such block of 2 x 2 pixels is computed as one vector, and then put in its place.
    """

    def __init__(self, image: Map, small: Map) -> None:
        self.image, self.small = image, small
        self._columns = -(-4 * image.channels // LANES) * LANES
        corners = small.pixels(np.arange(small.height + 1), np.arange(small.width + 1))
        blocks = np.arange(corners.size).reshape(corners.shape) * self._columns
        window = small.window(np.array([0, -1]), np.array([0, -1]))
        self._tables = Tables.of(
            blocks, corners, window, np.arange(window.size) * self._columns, self._columns
        )
        self._size = corners.size * self._columns
        row, column, channel = np.ix_(*(np.arange(extent) for extent in image))
        within = ((row + 1) % 2 * 2 + (column + 1) % 2) * image.channels + channel
        self._places = blocks[0][(row + 1) // 2, (column + 1) // 2] + within

    def arrange(self, weight: Floats, bias: Floats) -> tuple[Floats, Floats]:
        taps = weight.reshape(self.small.channels, self.image.channels, 2, 2, 2, 2).transpose(
            2, 4, 0, 3, 5, 1
        )
        fill = (0, self._columns - 4 * self.image.channels)
        weights = np.pad(taps.reshape(4 * self.small.channels, -1), ((0, 0), fill))
        return aligned_copy(weights), np.pad(np.tile(bias, 4), fill)

    def up(self, small: Floats, weights: Floats, bias: Floats, images: Floats) -> None:
        blocks = aligned_empty(CHUNK, self._size // CHUNK)
        multiply(blocks, small, weights, bias, BIAS, self._tables)
        np.take(blocks[: len(images)], self._places, axis=1, out=images, mode="wrap")


layer_between = cache(Layer)
image_layer_between = cache(ImageLayer)
