"""Dense products through oneDNN. MKL, which `F.linear` uses, runs at half its rate on AMD processors."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def is_plain_cpu(tensor: Tensor) -> bool:
    """Whether `tensor` is float32 on a CPU, with neither the compiler nor autocast at work."""
    if torch.compiler.is_compiling() or not tensor.is_cpu:
        return False
    return tensor.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def matrix_product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right.T + bias`, for use where no gradient is recorded."""
    if _HAS_ONEDNN and is_plain_cpu(left):
        product: Tensor = torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")
        return product
    return F.linear(left, right, bias)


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
