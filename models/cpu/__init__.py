"""The one seam between plain PyTorch and the fast kernels.

Each function here is a few lines of ordinary PyTorch, and takes a kernel's route only where nobody could
tell the difference. A kernel knows the value and the first gradient of plain float32 tensors. It stands aside
for other types and devices, forward mode, `torch.func`, compilers, hooks and altered layers. If a backward
pass asks for more than it knows, as a second derivative does, that pass is done again in plain PyTorch.

docs/performance.md has the measurements that earn the kernels their place.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn import functional as F

from disweep.models.cpu.convolutions import Doubling, Halving, supports
from disweep.models.cpu.dense import CrossEntropy, Linear, LogOdds

__all__ = ["bernoulli_loss", "log_odds", "supports", "through"]

_HOOKS = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")


def through(features: Tensor, *layers: nn.Module, fast: bool = True) -> Tensor:
    """Each layer in turn, with a ReLU between one and the next."""
    if fast and (inputs := _inputs(features, layers)) and features.is_cpu:
        for kernel in (Halving, Doubling, Linear):
            if kernel.suits(features, layers):
                output: Tensor = _ByKernel.apply(kernel(), *inputs)
                return output
    for depth, layer in enumerate(layers):
        features = layer(features.relu() if depth else features)
    return features


def bernoulli_loss(logits: Tensor, images: Tensor) -> Tensor:
    """Bernoulli cross-entropy, summed over an image and averaged over the batch."""
    if _are_plain(logits, images) and CrossEntropy.suits(logits, images):
        loss: Tensor = _ByKernel.apply(CrossEntropy(), logits, images)
        return loss
    return CrossEntropy().plain(logits, images)


def log_odds(rows: Tensor, *layers: nn.Module, slope: float) -> tuple[Tensor, Tensor]:
    """A classifier's logit0 - logit1, twice: one copy moves only the rows, the other only the weights.

    Leaky ReLUs of `slope` lie between the layers. This kernel saves whole passes, so it serves a GPU too.
    """
    if (inputs := _inputs(rows, layers)) and LogOdds.suits(rows, layers):
        both: tuple[Tensor, Tensor] = _ByKernel.apply(LogOdds(slope), *inputs)
        return both

    def classify(features: Tensor, frozen: bool) -> Tensor:
        for depth, layer in enumerate(layers):
            held = {name: value.detach() for name, value in layer.named_parameters()} if frozen else {}
            features = torch.func.functional_call(
                layer, held, F.leaky_relu(features, slope) if depth else features
            )
        return features[..., 0] - features[..., 1]

    return classify(rows, frozen=True), classify(rows.detach(), frozen=False)


class _Kernel(Protocol):
    """One call of a fast operation. It keeps what its backward pass needs of its forward pass."""

    def plain(self, *inputs: Any) -> Any:
        """The same operation in differentiable PyTorch."""

    def forward(self, *inputs: Any) -> Any: ...

    def backward(self, inputs: Sequence[Tensor], *gradients: Any) -> Sequence[Tensor | None]: ...


class _ByKernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernel: _Kernel, *inputs: Tensor) -> Any:
        ctx.kernel = kernel
        ctx.save_for_backward(*inputs)
        return kernel.forward(*inputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        differentiated_again = torch.is_grad_enabled()
        if not differentiated_again and _are_plain(*gradients):
            return None, *ctx.kernel.backward(ctx.saved_tensors, *gradients)
        with torch.enable_grad(), torch.autocast("cpu", enabled=False):
            # Views, or an input that was itself computed from these weights would be counted twice.
            inputs = [tensor.view_as(tensor) for tensor in ctx.saved_tensors]
            outputs = ctx.kernel.plain(*inputs)
        pairs = zip([outputs] if isinstance(outputs, Tensor) else outputs, gradients, strict=True)
        moving, slopes = zip(*(pair for pair in pairs if pair[0].requires_grad), strict=True)
        wanted = [tensor for tensor in inputs if tensor.requires_grad]
        found = iter(torch.autograd.grad(moving, wanted, slopes, create_graph=differentiated_again))
        return None, *(next(found) if tensor.requires_grad else None for tensor in inputs)


def _inputs(features: Tensor, layers: Sequence[nn.Module]) -> list[Tensor] | None:
    """`features` and each layer's weight and bias, if a kernel may take them and pass the layers by."""
    if not _are_plain(features) or not all(map(_is_unaltered, layers)):
        return None
    parameters = [getattr(layer, name) for layer in layers for name in ("weight", "bias")]
    return [features, *parameters] if all(map(_is_plain, parameters)) else None


def _is_unaltered(layer: nn.Module) -> bool:
    """A parametrisation changes a layer's class. PyTorch has no public list of hooks, so a list that cannot
    be found counts as holding one."""
    return (
        type(layer) in (nn.Conv2d, nn.ConvTranspose2d, nn.Linear)
        and "forward" not in vars(layer)
        and not any(getattr(layer, f"_{hooks}", True) for hooks in _HOOKS)
        and not any(getattr(nn.modules.module, f"_global_{hooks}", True) for hooks in _HOOKS)
    )


def _are_plain(*tensors: Tensor) -> bool:
    """Whether these are plain tensors, with no compiler, autocast or `torch.func` transform at work."""
    traced = torch.compiler.is_compiling() or torch.jit.is_tracing()  # type: ignore[attr-defined]
    if traced or not all(map(_is_plain, tensors)):
        return False
    if torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda"):
        return False
    try:
        _Probe.apply()
    except RuntimeError:
        return False
    return True


def _is_plain(tensor: object) -> bool:
    """Whether this is float32 in memory of its own, with no tangent."""
    if not isinstance(tensor, Tensor) or type(tensor) not in (Tensor, nn.Parameter):
        return False
    try:
        tensor.data_ptr()
    except RuntimeError:  # It stands for a batch of tensors, or is sparse.
        return False
    return (
        tensor.dtype == torch.float32
        and tensor.numel() > 0
        and forward_ad.unpack_dual(tensor).tangent is None
    )


class _Probe(torch.autograd.Function):
    """`torch.func` refuses a function without `setup_context`: its one public sign of being at work."""

    @staticmethod
    def forward(ctx: Any) -> None:
        return None
