"""The encoder's and the decoder's convolutions of stride 2, as kernels.

A chunk of images passes through all layers in one compiled call, with bias and ReLU fused in. Chunks are
independent and their gradients are added in a fixed order, so any number of threads gives the same bits.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from disweep.models.cpu.plans import CHUNK, Map, Pass, StackPlan, doubling_plan, halving_plan
from disweep.models.cpu.product import COMPILES, LANES, Floats
from disweep.models.cpu.threads import map_in_threads

KERNELS = (2, 4)
"""The kernel sizes that a border of one pixel can serve."""

_ZERO = np.zeros(1, np.float32)
_geometry = attrgetter(
    "__class__", "stride", "padding", "dilation", "output_padding", "groups", "padding_mode"
)


def supports(channels: Sequence[int], kernels: Sequence[int]) -> bool:
    """Return True if convolutions with these `channels` and `kernels` can take the compiled route."""
    return COMPILES and all(width % LANES == 0 for width in channels) and set(kernels) <= set(KERNELS)


class Convolutions:
    """Convolutions that halve the side, or transposed ones that double it, with ReLUs between them.

    Args:
        plan: The two passes, for one size of the input and of each layer.
    """

    def __init__(self, plan: StackPlan) -> None:
        self.plan = plan
        self.maps: list[Floats] = []

    def __del__(self) -> None:
        self.plan.maps.take_back(self.maps)

    @classmethod
    def serving(cls, layers: Sequence[nn.Module], inputs: Sequence[Tensor]) -> "Convolutions | None":
        """Return the kernel for `layers` on `inputs`, their features and parameters, if it can serve them."""
        if any(type(layer) is nn.Linear for layer in layers) or inputs[0].ndim != 4:
            return None
        plan = _plan(tuple(map(_geometry, layers)), inputs[0].shape[1:], *(each.shape for each in inputs[1:]))
        return cls(plan) if plan and (plan.doubles or not inputs[0].requires_grad) else None

    def plain(self, features: Tensor, *parameters: Tensor) -> Tensor:
        """Compute the same as `forward` does for `features` and `parameters`, in differentiable PyTorch."""
        convolve = F.conv_transpose2d if self.plan.doubles else F.conv2d
        for depth, (weight, bias) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
            features = convolve(
                features.relu() if depth else features, weight, bias, 2, weight.shape[-1] // 2 - 1
            )
        return features

    def forward(self, features: Tensor, *parameters: Tensor) -> Tensor:
        """Return what the layers, whose weights and biases are `parameters`, make of `features`."""
        arrays = [
            each.numpy().transpose(0, 2, 3, 1) if each.ndim > 1 else each.numpy() for each in parameters
        ]
        self.shapes, self.parameters = (
            [each.shape for each in arrays],
            np.concatenate([_ZERO, *arrays], axis=None),
        )
        self.maps = [self.plan.maps.lend() for _ in range(0, len(features), CHUNK)]
        return self._run(self.plan.forward, features, self.plan.output, [_ZERO] * len(self.maps))

    def backward(self, inputs: Sequence[Tensor], gradient: Tensor) -> list[Tensor | None]:
        """Return the gradients of the `inputs` of `forward`, given the `gradient` of its result."""
        plan, shares = self.plan, [self.plan.shares.lend() for _ in self.maps]
        to_features = self._run(plan.backward, gradient, plan.input if plan.doubles else Map(0, 0, 0), shares)
        for share in shares:
            if plan.pairwise_sum:
                share[plan.pairwise_sum.start] = share[plan.pairwise_sum].sum()
            if share is not shares[0]:
                shares[0] += share
        flat, start = shares[0].take(plan.gradients, mode="clip"), 0
        plan.shares.take_back(shares)
        gradients = [to_features if plan.doubles else None]
        for shape in self.shapes:
            values = flat[start : (start := start + math.prod(shape))].reshape(shape)
            gradients.append(torch.from_numpy(values.transpose(0, 3, 1, 2) if len(shape) > 1 else values))
        return gradients

    def _run(self, steps: Pass, tensor: Tensor, size: Map, shares: Any) -> Tensor:
        images = tensor.numpy().transpose(0, 2, 3, 1)
        if lacking := -len(images) % CHUNK:
            images = np.concatenate([images, np.zeros((lacking, *images.shape[1:]), np.float32)])
        source = np.ascontiguousarray(images).reshape(len(self.maps), -1)
        result, weights = (
            np.empty((len(self.maps), CHUNK * math.prod(size)), np.float32),
            steps.weights.lend(),
        )
        steps.arrange((self.parameters, *[weights] * 5))

        def compute(chunk: int) -> None:
            scratch = steps.scratch.lend()
            steps.run((source[chunk], weights, self.maps[chunk], scratch, result[chunk], shares[chunk]))
            steps.scratch.take_back([scratch])

        map_in_threads(compute, range(len(self.maps)))
        steps.weights.take_back([weights])
        # Not a view of another tensor, which PyTorch would forbid its users to change in place.
        return torch.from_numpy(result.reshape(len(images), *size)[: len(tensor)].transpose(0, 3, 1, 2))


@lru_cache(maxsize=16)
def _plan(
    geometries: tuple[tuple[Any, ...], ...], features: torch.Size, *shapes: torch.Size
) -> StackPlan | None:
    """None unless the layers have the geometry that the tables assume. The compiled code checks no bounds."""
    kind, (channels, height, width) = geometries[0][0], features
    for geometry, weight, bias in zip(geometries, shapes[::2], shapes[1::2], strict=True):
        if len(weight) != 4:
            return None
        small, large, rows, kernel = weight
        standard = kind, (2, 2), (kernel // 2 - 1,) * 2, (1, 1), (0, 0), 1, "zeros"
        if kind is nn.Conv2d:
            fits = channels == large and height % 2 == width % 2 == 0
            channels, height, width = small, height // 2, width // 2
        else:
            fits, channels = channels == small and kernel == 4, large
        if not (fits and geometry == standard and bias == (channels,) and rows == kernel):
            return None
        if not supports([small], [kernel]):
            return None
    return (halving_plan if kind is nn.Conv2d else doubling_plan)(
        Map(features[1], features[2], features[0]), shapes[::2]
    )
