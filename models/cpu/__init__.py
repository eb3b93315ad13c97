"""The one seam between plain PyTorch and the fast kernels.

Each function here is a few lines of ordinary PyTorch, and takes a kernel's route only where nobody could
tell the difference. A kernel knows the value and the first gradient of plain float32 tensors. It stands aside
for other types and devices, forward mode, `torch.func`, compilers, hooks and altered layers. If a backward
pass asks for more than it knows, as a second derivative does, that pass is done again in plain PyTorch.

docs/performance.md has the measurements that earn the kernels their place.
"""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn import functional as F

from disweep.models.cpu.convolutions import Convolutions, supports
from disweep.models.cpu.dense import CrossEntropy, Linear, LogOdds

__all__ = ["bernoulli_loss", "log_odds", "supports", "through"]

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_hooks_of_a_layer = itemgetter(*_HOOKS)
_global_hooks = itemgetter(*(f"_global{hooks}" for hooks in _HOOKS))


def through(features: Tensor, *layers: nn.Module, fast: bool = True) -> Tensor:
    """Pass `features` through `layers`, with ReLUs between them. Without `fast`, no kernel is taken."""
    is_dense = type(layers[0]) is nn.Linear
    worthwhile = fast and features.is_cpu and (not is_dense or Linear.suits(features, layers))
    if worthwhile and (inputs := _inputs(features, layers)):  # noqa: SIM102
        if kernel := Linear() if is_dense else Convolutions.serving(layers, inputs):
            output: Tensor = _by_kernel(kernel, *inputs)
            return output
    for depth, layer in enumerate(layers):
        features = layer(features.relu() if depth else features)
    return features


def bernoulli_loss(logits: Tensor, images: Tensor) -> Tensor:
    """Return the cross-entropy of `logits` for `images`, summed over an image and averaged over them."""
    if _are_plain(logits, images) and CrossEntropy.suits(logits, images):
        loss: Tensor = _by_kernel(CrossEntropy(), logits, images)
        return loss
    return CrossEntropy().plain(logits, images)


def log_odds(rows: Tensor, *layers: nn.Module, slope: float) -> tuple[Tensor, Tensor]:
    """Return a classifier's logit0 - logit1 twice: one copy moves only `rows`, the other only `layers`.

    Leaky ReLUs of `slope` lie between the layers. This kernel saves whole passes, so it serves a GPU too.
    """
    if (inputs := _inputs(rows, layers)) and LogOdds.suits(rows, layers):
        both: tuple[Tensor, Tensor] = _by_kernel(LogOdds(slope), *inputs)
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


def _by_kernel(kernel: _Kernel, *inputs: Tensor) -> Any:
    try:
        return _ByKernel.apply(kernel, *inputs)
    except RuntimeError:
        # `torch.func` refuses a function without `setup_context`: its one public sign of being at work.
        return kernel.plain(*inputs)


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
        computed = iter(torch.autograd.grad(moving, wanted, slopes, create_graph=differentiated_again))
        return None, *(next(computed) if tensor.requires_grad else None for tensor in inputs)


def _inputs(features: Tensor, layers: Sequence[nn.Module]) -> list[Tensor] | None:
    """`features` and each layer's weight and bias, if a kernel may take them and pass the layers by."""
    if not _are_plain(features):
        return None
    inputs = [features]
    try:
        if any(_global_hooks(vars(nn.modules.module))):
            return None
        for layer in layers:
            # A parametrisation changes a layer's class.
            is_standard, held = type(layer) in (nn.Conv2d, nn.ConvTranspose2d, nn.Linear), vars(layer)
            if not is_standard or "forward" in held or any(_hooks_of_a_layer(held)):
                return None
            inputs += held["_parameters"]["weight"], held["_parameters"]["bias"]
    except KeyError:  # These lists are not public, so one that cannot be found counts as holding a surprise.
        return None
    return inputs if all(map(_is_plain, inputs[1:])) else None


def _are_plain(*tensors: Tensor) -> bool:
    """Whether these are plain tensors, with no compiler or autocast at work."""
    traced = torch.compiler.is_compiling() or torch.jit.is_tracing()  # type: ignore[attr-defined]
    if traced or not all(map(_is_plain, tensors)):
        return False
    return not (torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda"))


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
