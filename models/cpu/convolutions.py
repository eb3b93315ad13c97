"""The encoder's and the decoder's convolutions, each as one differentiable operation.

A chunk of images passes through all layers, with bias and ReLU fused in, before the next one starts.
Chunks are independent and their gradients are added in a fixed order, so the bits do not depend on the
number of threads.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from disweep.models.cpu.layer import CHUNK, KERNELS, Layer, Map, image_layer_between, layer_between
from disweep.models.cpu.product import BIAS, BIAS_RELU, GATED, LANES, Floats
from disweep.models.cpu.threads import map_in_threads

# What one chunk adds to the gradients: a weight's and a bias's for each layer, in the parameters' order.
Share = list[Floats]


def supports(channels: Sequence[int], kernels: Sequence[int]) -> bool:
    return all(width % LANES == 0 for width in channels) and all(kernel in KERNELS for kernel in kernels)


def _pixels_first(tensor: Tensor) -> Floats:
    return tensor.detach().permute(0, 2, 3, 1).numpy()


def _channels_first(maps: Floats) -> Tensor:
    return torch.from_numpy(maps).permute(0, 3, 1, 2)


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


class Encode(torch.autograd.Function):
    """Convolutions that halve the side, each with a ReLU. The images get no gradient."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, *parameters: Tensor) -> Tensor:
        weights, biases = _unpack(parameters)
        pixels = _pixels_first(images)
        layers: list[Layer] = []
        large = Map(*pixels.shape[1:])
        for weight in weights:
            small = Map(large.height // 2, large.width // 2, len(weight))
            layers.append(layer_between(large, small, weight.shape[-1]))
            large = small
        arranged = [Layer.weights_for_down(weight) for weight in weights]
        features = np.empty((len(pixels), *layers[-1].small), np.float32)

        def encode(chunk: slice) -> list[Floats]:
            maps = [layers[0].large.holding(pixels[chunk])]
            for layer, weight, bias in zip(layers, arranged, biases, strict=True):
                maps.append(layer.down(maps[-1], weight, BIAS_RELU, bias))
            features[chunk] = _inside(maps[-1], features[chunk])
            return maps

        ctx.save_for_backward(*parameters)
        ctx.layers, ctx.maps = layers, map_in_threads(encode, _chunks(len(pixels)))
        return _channels_first(features)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        layers: list[Layer] = ctx.layers
        arranged = [Layer.weights_for_up(weight) for weight in _unpack(ctx.saved_tensors)[0]]
        from_above = _pixels_first(gradient)

        def differentiate(work: tuple[slice, list[Floats]]) -> Share:
            chunk, maps = work
            slope = layers[-1].small.holding(from_above[chunk])
            slope *= maps[-1] > 0
            share: Share = []
            for depth, layer in reversed(list(enumerate(layers))):
                share = [layer.weight_gradient(maps[depth], slope), _channel_sums(slope), *share]
                if depth:
                    slope = layer.up(slope, arranged[depth], GATED, maps[depth])
            return share

        shares = map_in_threads(differentiate, list(zip(_chunks(len(from_above)), ctx.maps, strict=True)))
        return None, *_add_shares(shares)


class Decode(torch.autograd.Function):
    """Transposed convolutions of kernel 4 that double the side, each but the last with a ReLU."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, *parameters: Tensor) -> Tensor:
        weights, biases = _unpack(parameters)
        pixels = _pixels_first(features)
        layers: list[Layer] = []
        small = Map(*pixels.shape[1:])
        for weight in weights:
            large = Map(2 * small.height, 2 * small.width, weight.shape[1])
            layers.append(layer_between(large, small, 4))
            small = large
        arranged = [Layer.weights_for_up(weight) for weight in weights[:-1]]
        last = image_layer_between(layers[-1].large, layers[-1].small)
        last_weights, last_bias = last.arrange(weights[-1], biases[-1])
        logits = np.empty((len(pixels), *last.image), np.float32)

        def decode(chunk: slice) -> list[Floats]:
            maps = [layers[0].small.holding(pixels[chunk])]
            for layer, weight, bias in zip(layers[:-1], arranged, biases[:-1], strict=True):
                maps.append(layer.up(maps[-1], weight, BIAS_RELU, bias))
            last.up(maps[-1], last_weights, last_bias, logits[chunk])
            return maps

        ctx.save_for_backward(*parameters)
        ctx.layers, ctx.maps = layers, map_in_threads(decode, _chunks(len(pixels)))
        return _channels_first(logits)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        layers: list[Layer] = ctx.layers
        arranged = [Layer.weights_for_down(weight) for weight in _unpack(ctx.saved_tensors)[0]]
        from_above = _pixels_first(gradient)
        to_features = np.empty((len(from_above), *layers[0].small), np.float32)
        no_bias = np.zeros(layers[0].small.channels, np.float32)

        def differentiate(work: tuple[slice, list[Floats]]) -> Share:
            chunk, maps = work
            slope = layers[-1].large.holding(from_above[chunk])
            share: Share = []
            for depth, layer in reversed(list(enumerate(layers))):
                share = [layer.weight_gradient(slope, maps[depth]), _channel_sums(slope), *share]
                mode, extra = (GATED, maps[depth]) if depth else (BIAS, no_bias)
                slope = layer.down(slope, arranged[depth], mode, extra)
            to_features[chunk] = _inside(slope, to_features[chunk])
            return share

        shares = map_in_threads(differentiate, list(zip(_chunks(len(from_above)), ctx.maps, strict=True)))
        return _channels_first(to_features), *_add_shares(shares)
