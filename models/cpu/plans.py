"""Turning a stack of convolutions into two programs of table-driven products, once for each geometry.

A convolution joins a *large* feature map to a *small* one of half the side. It goes down and its gradient
goes up; a transposed convolution does the reverse. Both keep their weights as (small channels, large
channels, kernel, kernel), so the same three products serve both.

A seed's bits depend on the order of the terms in each sum. The order of the sums is free.
"""

import math
from collections import Counter, deque
from collections.abc import Callable, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from disweep.models.cpu.product import (
    ACCUMULATE,
    BIAS,
    BIAS_RELU,
    GATED,
    LANES,
    Floats,
    Offsets,
    Place,
    Program,
    cost,
    panel_width,
)

CHUNK = 16
"""Images that pass through all layers together. Their terms of a weight's gradient form one sum."""

# The arrays of a program: its input, the weights, the feature maps that the backward pass needs, its working
# space, its output, and what the chunk adds to the gradients.
SOURCE, WEIGHTS, MAPS, SCRATCH, RESULT, SHARE = range(6)

_ZERO = 0
"""The place of a 0 among the parameters."""

_SPARE_ARRAYS = 8
_FLOATS_IN_CACHE = 40_000

Shapes = tuple[Sequence[int], ...]
Mask = NDArray[np.bool_]
Block = tuple[slice, slice]


class Map(NamedTuple):
    """The size of a feature map. In memory it is image, row, column, channel, within a border of zeros."""

    height: int
    width: int
    channels: int

    def pixels(self, rows: Offsets, columns: Offsets) -> Offsets:
        """Return the offsets of the pixels in these `rows` and `columns`, in every image of a chunk."""
        image, row, column = np.ix_(np.arange(CHUNK), rows + 1, columns + 1)
        offsets: Offsets = ((image * (self.height + 2) + row) * (self.width + 2) + column) * self.channels
        return offsets

    def window(self, rows: Offsets, columns: Offsets) -> Offsets:
        """Return the offsets, from a pixel, of each channel of the pixels `rows` and `columns` away."""
        row, column, channel = np.ix_(rows, columns, np.arange(self.channels))
        offsets: Offsets = (row * (self.width + 2) + column) * self.channels + channel
        return offsets

    def lines(self, column: int) -> Offsets:
        """Return the offset of `column` in each row of pixels, leaving out the border's rows."""
        return self.pixels(np.arange(self.height), np.array([column])).ravel()


def aligned_zeros(*shape: int) -> Floats:
    """Return zeros of `shape` that start on a cache line. A vector across two lines loads slowly."""
    count = math.prod(shape)
    spare = np.zeros(count + LANES, np.float32)
    skip = -spare.ctypes.data // 4 % LANES
    return spare[skip : skip + count].reshape(shape)


class Arrays:
    """Lends arrays of `size` floats. They are used again, which saves clearing the borders of their maps."""

    def __init__(self, size: int) -> None:
        self._size, self._spare = size, deque[Floats](maxlen=_SPARE_ARRAYS)
        self.take_back = self._spare.extend

    def lend(self) -> Floats:
        """Return an array that nothing else uses. Any thread may ask."""
        try:
            return self._spare.pop()
        except IndexError:
            return aligned_zeros(self._size)


class Pass(NamedTuple):
    """The forward or the backward pass of a chunk."""

    run: Callable[[tuple[Floats, ...]], None]
    arrange: Callable[[tuple[Floats, ...]], None]
    """Fills WEIGHTS, given the parameters as SOURCE."""
    weights: Arrays
    scratch: Arrays


class StackPlan(NamedTuple):
    """How to compute a stack of layers.

    The parameters are taken as one flat array. It holds a 0, and then each layer's weight, with its large
    channels last, and its bias.
    """

    input: Map
    output: Map
    doubles: bool
    """True for transposed convolutions. Only their backward pass gives the input's gradient."""
    forward: Pass
    backward: Pass
    maps: Arrays
    shares: Arrays
    pairwise_sum: slice | None
    """The part of SHARE that NumPy has to sum into its first place, since it adds in another order."""
    gradients: Offsets
    """For each of the parameters, the place of its gradient in SHARE."""


class _Layer(NamedTuple):
    large: Map
    small: Map
    weight: Offsets
    """The places among the parameters, as (small channels, kernel, kernel, large channels)."""
    bias: Offsets

    @property
    def reach(self) -> Offsets:
        kernel = self.weight.shape[1]
        offsets: Offsets = np.arange(kernel) - (kernel // 2 - 1)
        return offsets

    def pixels(self) -> tuple[Offsets, Offsets]:
        """The small map's pixels, and those of the large map at which their windows are anchored."""
        rows, columns = np.arange(self.small.height), np.arange(self.small.width)
        return self.small.pixels(rows, columns), self.large.pixels(2 * rows, 2 * columns)

    def inside(self) -> tuple[Mask, Mask]:
        """For the small map's rows and for its columns, which taps of the kernel lie within the large map."""
        down, across = (_inside(2 * np.arange(side), self.reach, 2 * side) for side in self.small[:2])
        return down, across


class _Writer:
    """Writes the program of one pass, and lays out its arrays."""

    def __init__(self) -> None:
        self.program, self.arranging, self.sizes = Program(), Program(), Counter[int]()
        self.pairwise_sum: slice | None = None

    def finished(self) -> Pass:
        weights, scratch = Arrays(self.sizes[WEIGHTS]), Arrays(self.sizes[SCRATCH])
        return Pass(self.program.finished(), self.arranging.finished(), weights, scratch)

    def reserve(self, array: int, size: int) -> Place:
        place = Place(array, self.sizes[array])
        self.sizes[array] += size + -size % LANES
        return place

    def zeros(self, size: int) -> Place:
        """Room in SHARE for sums. It is cleared just before its use, which also brings it into the cache."""
        place = self.reserve(SHARE, size)
        self.program.clear(place, size)
        return place

    def arranged(self, places: Offsets) -> Place:
        """Where these parameters will lie, in this order. There must be a multiple of LANES."""
        place, vectors = self.reserve(WEIGHTS, places.size), places.reshape(-1, LANES)
        run = LANES if (np.diff(vectors) == 1).all() else 1
        self.arranging.copy(place, np.arange(0, places.size, run), Place(SOURCE), places.ravel()[::run], run)
        return place

    def blank(self, array: int, size: Map) -> Place:
        """Room for maps. Nothing writes to their border, so it keeps the zeros that it began with."""
        return self.reserve(array, CHUNK * (size.height + 2) * (size.width + 2) * size.channels)

    def read_source(self, array: int, size: Map) -> Place:
        maps, line = self.blank(array, size), size.width * size.channels
        self.program.copy(maps, size.lines(0), Place(SOURCE), np.arange(CHUNK * size.height) * line, line)
        return maps

    def write_result(self, maps: Place, size: Map) -> None:
        line = size.width * size.channels
        self.program.copy(Place(RESULT), np.arange(CHUNK * size.height) * line, maps, size.lines(0), line)

    def _panels(self, weights: Offsets) -> list[tuple[int, int, Place]]:
        """Each tile's columns of (taps, columns) weights, packed: the first, their number and their place."""
        width = panel_width(weights.shape[1])
        firsts = range(0, weights.shape[1], width)
        return [(first, width, self.arranged(weights[:, first : first + width])) for first in firsts]

    def _apply(
        self,
        mode: int,
        out: tuple[Place, Offsets],
        a: tuple[Place, Offsets, Offsets],
        weights: tuple[list[tuple[int, int, Place]], Offsets],
        extra: Place,
    ) -> None:
        """A product for each panel of the weights, of which only the rows with these numbers are used."""
        panels, numbers = weights
        for first, width, panel in panels:
            shifted, shifted_extra = (Place(each.array, each.start + first) for each in (out[0], extra))
            self.program.multiply(mode, (shifted, out[1]), a, (panel, numbers * width), shifted_extra, width)

    def down(self, layer: _Layer, large: Place, array: int, mode: int, extra: Place) -> Place:
        small, (small_pixels, large_pixels) = self.blank(array, layer.small), layer.pixels()
        window = layer.large.window(layer.reach, layer.reach)
        panels = self._panels(layer.weight.reshape(layer.small.channels, -1).T)
        for pixels, taps in _without_border(*layer.inside(), CHUNK, layer.large.channels):
            out, a = (small, small_pixels[:, *pixels]), (large, large_pixels[:, *pixels], window[taps])
            self._apply(mode, out, a, (panels, _numbers(window)[taps]), extra)
        return small

    def up(self, layer: _Layer, small: Place, array: int, mode: int, extra: Place) -> Place:
        """Even and odd rows and columns meet different taps, so each of the four cases has its weights."""
        large, (small_pixels, large_pixels), reach = (
            self.blank(array, layer.large),
            layer.pixels(),
            layer.reach,
        )
        for row, column in np.ndindex(2, 2):
            rows, columns = reach % 2 == row, reach % 2 == column
            away = (row - reach[rows]) // 2, (column - reach[columns]) // 2
            inside = [
                _inside(np.arange(side), each, side) for each, side in zip(away, layer.small[:2], strict=True)
            ]
            window = layer.small.window(*away)
            weights = layer.weight[:, rows][:, :, columns].transpose(1, 2, 0, 3).reshape(window.size, -1)
            panels = self._panels(weights)
            shifted = large_pixels + (row * (layer.large.width + 2) + column) * layer.large.channels
            for pixels, taps in _without_border(inside[0], inside[1], CHUNK, layer.small.channels):
                out, a = (large, shifted[:, *pixels]), (small, small_pixels[:, *pixels], window[taps])
                self._apply(mode, out, a, (panels, _numbers(window)[taps]), extra)
        return large

    def up_to_result(self, layer: _Layer, small: Place) -> None:
        """The pass up onto an image, whose one or three channels would leave a vector nearly empty.

        Rows 2i - 1 and 2i of the image both come from rows i - 1 and i of the small map, and likewise for
        columns. So each such block of 2 x 2 pixels is computed as one vector, and then put in its place.
        """
        (height, width, channels), size = layer.large, layer.small
        columns = LANES // 2 if channels <= 2 else 4 * channels + -4 * channels % LANES
        fill = (0, columns - 4 * channels)
        taps = layer.weight.reshape(size.channels, 2, 2, 2, 2, channels).transpose(1, 3, 0, 2, 4, 5)
        panels = self._panels(np.pad(taps.reshape(-1, 4 * channels), ((0, 0), fill), constant_values=_ZERO))
        bias = self.arranged(
            np.pad(np.tile(layer.bias, 4), (0, -4 * channels % LANES), constant_values=_ZERO)
        )
        corners = size.pixels(np.arange(size.height + 1), np.arange(size.width + 1))
        window = size.window(np.array([0, -1]), np.array([0, -1]))
        starts = np.arange(corners[0].size).reshape(corners[0].shape) * columns
        blocks = self.reserve(SCRATCH, starts.size * columns)
        row, column = np.ix_(np.arange(1, height + 1), np.arange(1, width + 1))
        places = starts[row // 2, column // 2] + (row % 2 * 2 + column % 2) * channels
        for image in range(CHUNK):
            self._apply(
                BIAS, (blocks, starts), (small, corners[image], window), (panels, _numbers(window)), bias
            )
            result = Place(RESULT, image * height * width * channels)
            self.program.copy(result, np.arange(height * width) * channels, blocks, places, channels)

    def weight_gradient(self, layer: _Layer, large: Place, small: Place) -> Offsets:
        """One of the two maps is the layer's input, and the other a gradient. Returns the places in SHARE."""
        (small_pixels, large_pixels), channels = layer.pixels(), layer.small.channels
        window, gradient = (
            layer.large.window(layer.reach, layer.reach),
            self.zeros(layer.weight.size),
        )
        rows, inside = _numbers(window) * channels, [each.T for each in layer.inside()]
        # So many images at a time that their maps stay in the cache from one block of weights to the next.
        count = min(CHUNK, max(1, _FLOATS_IN_CACHE // (math.prod(layer.large) + math.prod(layer.small))))
        blocks = _without_border(inside[0], inside[1], layer.large.channels, count)
        for first in range(0, CHUNK, count):
            for taps, pixels in blocks:
                some = slice(first, first + count), *pixels
                a, b = (large, window[taps], large_pixels[some]), (small, small_pixels[some])
                self.program.multiply(ACCUMULATE, (gradient, rows[taps]), a, b, gradient, channels)
        return gradient.start + np.add.outer(np.arange(channels), rows)

    def bias_gradient(self, slope: Place, size: Map) -> Offsets:
        """Sums the rows of pixels, and then their columns. Returns the places in SHARE."""
        line = (size.width + 2) * size.channels
        sums = self.zeros(line)
        self.program.add_rows(sums, slope, size.lines(-1), line)
        if size.channels == 1:
            self.pairwise_sum = slice(sums.start, sums.start + line)
        else:
            self.program.add_rows(sums, sums, np.arange(1, size.width + 1) * size.channels, size.channels)
        return sums.start + np.arange(size.channels)


def _numbers(table: Offsets) -> Offsets:
    return np.arange(table.size).reshape(table.shape)


def _inside(positions: Offsets, distances: Offsets, side: int) -> Mask:
    """Whether each distance, taken from each position, ends within a map of this side."""
    ends = np.add.outer(positions, distances)
    return (ends >= 0) & (ends < side)


def _without_border(down: Mask, across: Mask, rows_each: int, taps_each: int) -> list[tuple[Block, Block]]:
    """Split a product into blocks of its rows, each with the block of taps that it needs.

    Terms from the border are 0, and on a small map they are a quarter of all. The masks say, for each of the
    two axes, which tap of which row is not one of them. An axis stays whole if that is the quicker.
    """

    def ways_to_split(mask: Mask) -> list[list[tuple[slice, slice]]]:
        cuts = [0, *np.flatnonzero((mask[1:] != mask[:-1]).any(1)) + 1, len(mask)]
        used = [(slice(start, end), np.flatnonzero(mask[start])) for start, end in pairwise(cuts)]
        whole = [(slice(0, len(mask)), slice(0, mask.shape[1]))]
        return [whole, [(rows, slice(taps[0], taps[-1] + 1)) for rows, taps in used if len(taps)]]

    def size(block: Block) -> int:
        return math.prod(int(part.stop - part.start) for part in block)

    splits = [
        [((one[0], other[0]), (one[1], other[1])) for one, other in product(first, second)]
        for first, second in product(ways_to_split(down), ways_to_split(across))
    ]
    return min(
        splits, key=lambda split: sum(cost(size(r) * rows_each, size(t) * taps_each) for r, t in split)
    )


def _layers(first: Map, shapes: Shapes, *, halving: bool) -> list[_Layer]:
    layers, size, count = [], first, _ZERO + 1
    for small, large, kernel, _ in shapes:
        if halving:
            after = Map(size.height // 2, size.width // 2, small)
        else:
            after = Map(size.height * 2, size.width * 2, large)
        weight = count + np.arange(small * kernel**2 * large).reshape(small, kernel, kernel, large)
        bias = count + weight.size + np.arange(after.channels)
        layers.append(_Layer(size, after, weight, bias) if halving else _Layer(after, size, weight, bias))
        size, count = after, count + weight.size + bias.size
    return layers


def _plan(first: Map, last: Map, forward: _Writer, backward: _Writer, gradients: list[Offsets]) -> StackPlan:
    passes, sizes = (
        (forward.finished(), backward.finished()),
        (Arrays(forward.sizes[MAPS]), Arrays(backward.sizes[SHARE])),
    )
    return StackPlan(
        first,
        last,
        last.height > first.height,
        *passes,
        *sizes,
        backward.pairwise_sum,
        np.concatenate(gradients, axis=None),
    )


def halving_plan(images: Map, shapes: Shapes) -> StackPlan:
    """Plan convolutions of `images` with weights of these `shapes`, and ReLUs between them."""
    layers, forward, backward = _layers(images, shapes, halving=True), _Writer(), _Writer()
    maps = [forward.read_source(MAPS, images)]
    for layer in layers:
        array, mode = (SCRATCH, BIAS) if layer is layers[-1] else (MAPS, BIAS_RELU)
        maps.append(forward.down(layer, maps[-1], array, mode, forward.arranged(layer.bias)))
    forward.write_result(maps.pop(), layers[-1].small)

    slope = backward.read_source(SCRATCH, layers[-1].small)
    gradients: list[Offsets] = []
    for layer, below in zip(layers[::-1], maps[::-1], strict=True):
        gradients[:0] = (
            backward.weight_gradient(layer, below, slope),
            backward.bias_gradient(slope, layer.small),
        )
        if layer is not layers[0]:
            slope = backward.up(layer, slope, SCRATCH, GATED, below)
    return _plan(images, layers[-1].small, forward, backward, gradients)


def doubling_plan(features: Map, shapes: Shapes) -> StackPlan:
    """Plan transposed convolutions of `features` with weights of these `shapes`, and ReLUs between them."""
    layers, forward, backward = _layers(features, shapes, halving=False), _Writer(), _Writer()
    maps = [forward.read_source(MAPS, features)]
    for layer in layers[:-1]:
        maps.append(forward.up(layer, maps[-1], MAPS, BIAS_RELU, forward.arranged(layer.bias)))
    forward.up_to_result(layers[-1], maps[-1])

    slope, no_bias = backward.read_source(SCRATCH, layers[-1].large), np.full(features.channels, _ZERO)
    gradients: list[Offsets] = []
    for layer, below in zip(layers[::-1], maps[::-1], strict=True):
        gradients[:0] = (
            backward.weight_gradient(layer, slope, below),
            backward.bias_gradient(slope, layer.large),
        )
        mode, extra = (BIAS, backward.arranged(no_bias)) if layer is layers[0] else (GATED, below)
        slope = backward.down(layer, slope, SCRATCH, mode, extra)
    backward.write_result(slope, features)
    return _plan(features, layers[-1].large, forward, backward, gradients)
