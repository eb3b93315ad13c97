"""Dense products on a CPU.

With AVX-512 they go through oneDNN, as MKL, which `F.linear` uses, runs at half its rate on AMD processors.
With AVX2, MKL is the faster.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from disweep.models.cpu.threads import map_in_threads

_PIECE = 256
_USE_ONEDNN = (
    torch.backends.cpu.get_cpu_capability() == "AVX512"
    and torch.backends.mkldnn.is_available()
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)


def is_plain_cpu(tensor: Tensor) -> bool:
    """Whether `tensor` is float32 on a CPU, with neither the compiler nor autocast at work."""
    if torch.compiler.is_compiling() or not tensor.is_cpu:
        return False
    return tensor.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def matrix_product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right.T + bias`, for use where no gradient is recorded."""
    if _USE_ONEDNN and is_plain_cpu(left):
        product: Tensor = torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")
        return product
    return F.linear(left, right, bias)


def matrix_products(operands: Sequence[tuple[Tensor, ...]]) -> list[Tensor]:
    """Several of `matrix_product`, which threads share out on a CPU."""
    if not is_plain_cpu(operands[0][0]):
        return [matrix_product(*each) for each in operands]
    # Detached, because the other threads do record gradients.
    detached = [[tensor.detach() for tensor in each] for each in operands]
    return map_in_threads(lambda each: matrix_product(*each), detached)


def shared_product(left: Tensor, right: Tensor, *bias: Tensor) -> Tensor:
    """`matrix_product`, which threads share out on a CPU in fixed pieces of `right`."""
    if not is_plain_cpu(left) or min(right.shape) <= _PIECE:
        return matrix_product(left, right, *bias)
    # A piece must be one block of memory, or oneDNN takes a route that is a thousand times slower.
    if right.is_contiguous():
        pieces = zip(*(tensor.split(_PIECE) for tensor in (right, *bias)), strict=True)
        return torch.cat(matrix_products([(left, *piece) for piece in pieces]), dim=1)
    terms = zip(left.split(_PIECE, dim=1), right.split(_PIECE, dim=1), strict=True)
    first, *rest = [(one.contiguous(), other) for one, other in terms]
    return reduce(Tensor.add_, matrix_products([(*first, *bias), *rest]))


class WideLinear(nn.Linear):
    """`nn.Linear`, for layers large enough to repay the detour through Python."""

    def forward(self, features: Tensor) -> Tensor:
        if is_plain_cpu(features):
            output: Tensor = _Linear.apply(features, self.weight, self.bias)
            return output
        return super().forward(features)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(features, weight)
        return matrix_product(features, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features, weight = ctx.saved_tensors
        return matrix_product(gradient, weight.T), matrix_product(gradient.T, features.T), gradient.sum(0)
