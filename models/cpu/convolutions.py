"""The encoder's and the decoder's convolutions of stride 2, as table-driven products.

A chunk of images passes through all layers, with bias and ReLU fused in, before the next one starts.
Chunks are independent and their gradients are added in a fixed order, so the bits do not depend on the
number of threads.
"""

import math
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from disweep.models.cpu.product import (
    ACCUMULATE,
    BIAS,
    BIAS_RELU,
    COMPILES,
    GATED,
    LANES,
    Floats,
    Offsets,
    Tables,
    multiply,
)
from disweep.models.cpu.threads import map_in_threads

CHUNK = 16
"""Images that pass through all layers together: few enough to stay in the cache."""

KERNELS = (2, 4)
"""The kernel sizes that a border of one pixel can serve."""

_CACHE_LINE = 64

# What one chunk adds to the gradients: a weight's and a bias's for each layer, in the parameters' order.
Share = list[Floats]


def supports(channels: Sequence[int], kernels: Sequence[int]) -> bool:
    return COMPILES and all(width % LANES == 0 for width in channels) and set(kernels) <= set(KERNELS)


class Halving:
    """Convolutions that halve the side, with ReLUs between them. The images get no gradient."""

    @staticmethod
    def suits(images: Tensor, layers: Sequence[Any]) -> bool:
        if images.ndim != 4 or images.requires_grad:
            return False
        _, channels, height, width = images.shape
        for layer in layers:
            if not _is_standard(layer, nn.Conv2d) or height % 2 or width % 2:
                return False
            if layer.weight.shape[1] != channels or layer.bias.shape != layer.weight.shape[:1]:
                return False
            channels, height, width = len(layer.weight), height // 2, width // 2
        return True

    def plain(self, features: Tensor, *parameters: Tensor) -> Tensor:
        for depth, (weight, bias) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
            padding = weight.shape[-1] // 2 - 1
            features = F.conv2d(features.relu() if depth else features, weight, bias, 2, padding)
        return features

    def forward(self, images: Tensor, *parameters: Tensor) -> Tensor:
        weights, biases = _unpack(parameters)
        pixels = _pixels_first(images)
        self.layers: list[Layer] = []
        large = Map(*pixels.shape[1:])
        for weight in weights:
            small = Map(large.height // 2, large.width // 2, len(weight))
            self.layers.append(layer_between(large, small, weight.shape[-1]))
            large = small
        arranged = [Layer.weights_for_down(weight) for weight in weights]
        modes = [BIAS_RELU] * (len(weights) - 1) + [BIAS]
        features = np.empty((len(pixels), *self.layers[-1].small), np.float32)

        def encode(chunk: slice) -> list[Floats]:
            maps = [self.layers[0].large.holding(pixels[chunk])]
            for layer, weight, mode, bias in zip(self.layers, arranged, modes, biases, strict=True):
                maps.append(layer.down(maps[-1], weight, mode, bias))
            features[chunk] = _inside(maps.pop(), features[chunk])
            return maps

        self.maps = map_in_threads(encode, _chunks(len(pixels)))
        return _channels_first(features)

    def backward(self, inputs: Sequence[Tensor], gradient: Tensor) -> list[Tensor | None]:
        arranged = [Layer.weights_for_up(weight) for weight in _unpack(inputs[1:])[0]]
        from_above = _pixels_first(gradient)

        def differentiate(work: tuple[slice, list[Floats]]) -> Share:
            chunk, maps = work
            slope = self.layers[-1].small.holding(from_above[chunk])
            share: Share = []
            for depth, layer in reversed(list(enumerate(self.layers))):
                share = [layer.weight_gradient(maps[depth], slope), _channel_sums(slope), *share]
                if depth:
                    slope = layer.up(slope, arranged[depth], GATED, maps[depth])
            return share

        shares = map_in_threads(differentiate, list(zip(_chunks(len(from_above)), self.maps, strict=True)))
        return [None, *_add_shares(shares)]


class Doubling:
    """Transposed convolutions of kernel 4 that double the side, with ReLUs between them."""

    @staticmethod
    def suits(features: Tensor, layers: Sequence[Any]) -> bool:
        if features.ndim != 4:
            return False
        channels = features.shape[1]
        for layer in layers:
            if not _is_standard(layer, nn.ConvTranspose2d) or layer.weight.shape[-1] != 4:
                return False
            if len(layer.weight) != channels or layer.bias.shape != layer.weight.shape[1:2]:
                return False
            channels = layer.weight.shape[1]
        return True

    def plain(self, features: Tensor, *parameters: Tensor) -> Tensor:
        for depth, (weight, bias) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
            features = F.conv_transpose2d(features.relu() if depth else features, weight, bias, 2, 1)
        return features

    def forward(self, features: Tensor, *parameters: Tensor) -> Tensor:
        weights, biases = _unpack(parameters)
        pixels = _pixels_first(features)
        self.layers: list[Layer] = []
        small = Map(*pixels.shape[1:])
        for weight in weights:
            large = Map(2 * small.height, 2 * small.width, weight.shape[1])
            self.layers.append(layer_between(large, small, 4))
            small = large
        arranged = [Layer.weights_for_up(weight) for weight in weights[:-1]]
        last = image_layer_between(self.layers[-1].large, self.layers[-1].small)
        last_weights, last_bias = last.arrange(weights[-1], biases[-1])
        logits = np.empty((len(pixels), *last.image), np.float32)

        def decode(chunk: slice) -> list[Floats]:
            maps = [self.layers[0].small.holding(pixels[chunk])]
            for layer, weight, bias in zip(self.layers[:-1], arranged, biases[:-1], strict=True):
                maps.append(layer.up(maps[-1], weight, BIAS_RELU, bias))
            last.up(maps[-1], last_weights, last_bias, logits[chunk])
            return maps

        self.maps = map_in_threads(decode, _chunks(len(pixels)))
        return _channels_first(logits)

    def backward(self, inputs: Sequence[Tensor], gradient: Tensor) -> list[Tensor | None]:
        arranged = [Layer.weights_for_down(weight) for weight in _unpack(inputs[1:])[0]]
        from_above = _pixels_first(gradient)
        to_features = np.empty((len(from_above), *self.layers[0].small), np.float32)
        no_bias = np.zeros(self.layers[0].small.channels, np.float32)

        def differentiate(work: tuple[slice, list[Floats]]) -> Share:
            chunk, maps = work
            slope = self.layers[-1].large.holding(from_above[chunk])
            share: Share = []
            for depth, layer in reversed(list(enumerate(self.layers))):
                share = [layer.weight_gradient(slope, maps[depth]), _channel_sums(slope), *share]
                mode, extra = (GATED, maps[depth]) if depth else (BIAS, no_bias)
                slope = layer.down(slope, arranged[depth], mode, extra)
            to_features[chunk] = _inside(slope, to_features[chunk])
            return share

        shares = map_in_threads(differentiate, list(zip(_chunks(len(from_above)), self.maps, strict=True)))
        return [_channels_first(to_features), *_add_shares(shares)]


def _is_standard(layer: Any, kind: type[nn.Conv2d | nn.ConvTranspose2d]) -> bool:
    """Whether `layer` has the geometry that the tables assume. The compiled product checks no bounds."""
    if type(layer) is not kind or layer.weight.ndim != 4:
        return False
    small_channels, _, rows, kernel = layer.weight.shape
    found = (
        layer.stride,
        layer.padding,
        layer.dilation,
        layer.output_padding,
        layer.groups,
        layer.padding_mode,
    )
    expected = (2, 2), (kernel // 2 - 1,) * 2, (1, 1), (0, 0), 1, "zeros"
    return found == expected and rows == kernel and supports([small_channels], [kernel])


def _pixels_first(tensor: Tensor) -> Floats:
    return tensor.detach().permute(0, 2, 3, 1).numpy()


def _channels_first(maps: Floats) -> Tensor:
    # Not a view of another tensor, which PyTorch would forbid its users to change in place.
    return torch.from_numpy(maps.transpose(0, 3, 1, 2))


def _chunks(images: int) -> list[slice]:
    return [slice(start, start + CHUNK) for start in range(0, images, CHUNK)]


def _inside(maps: Floats, like: Floats) -> Floats:
    return maps[: len(like), 1:-1, 1:-1]


def _channel_sums(maps: Floats) -> Floats:
    # Whole rows first, which keeps numpy's inner loop long.
    sums: Floats = maps.reshape(-1, *maps.shape[2:]).sum(0).sum(0)
    return sums


def _add_shares(shares: Sequence[Share]) -> list[Tensor]:
    totals = shares[0]
    for share in shares[1:]:
        for total, part in zip(totals, share, strict=True):
            total += part
    return [torch.from_numpy(total.transpose(3, 2, 0, 1) if total.ndim > 1 else total) for total in totals]


def _unpack(parameters: Sequence[Tensor]) -> tuple[list[Floats], list[Floats]]:
    arrays = [parameter.detach().numpy() for parameter in parameters]
    return arrays[::2], arrays[1::2]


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
    """The three passes of a convolution that joins a *large* feature map to a *small* one of half the side.

    A convolution goes down and its gradient goes up; a transposed convolution does the reverse. Both keep
    their weights as (small channels, large channels, kernel, kernel), so one class serves both.
    """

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
