"""The kernels that are made of PyTorch's own operations: dense layers, the discriminator and the loss.

With AVX-512 the products go through oneDNN, as MKL, which `F.linear` uses, runs at half its rate on AMD
processors. With AVX2, MKL is the faster.
"""

from collections.abc import Sequence
from functools import cache, reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from disweep.models.cpu.threads import map_in_threads

_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
_ROWS_PER_PIECE = 256
_IMAGES_PER_PIECE = 16
_FLOATS_PER_BLOCK = 1 << 15
_FLOATS_PER_LOOP = 64


class Linear:
    """One dense layer by oneDNN, where that is quicker than PyTorch's own route."""

    @staticmethod
    def suits(features: Tensor, layers: Sequence[Any]) -> bool:
        """Return True if this kernel serves `layers` on `features`."""
        return _HAS_AVX512 and len(layers) == 1 and _are_dense(features, layers)

    def plain(self, features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Apply `weight` and `bias` to `features`, in differentiable PyTorch."""
        return F.linear(features, weight, bias)

    def forward(self, features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Apply `weight` and `bias` to `features`."""
        return matrix_product(features, weight, bias)

    def backward(self, inputs: Sequence[Tensor], gradient: Tensor) -> list[Tensor]:
        """Return the gradients of the `inputs`, given the `gradient` of the result."""
        features, weight, _ = inputs
        return [matrix_product(gradient, weight.T), matrix_product(gradient.T, features.T), gradient.sum(0)]


class LogOdds:
    """A classifier's logit0 - logit1, twice: one copy moves only the rows, the other only the weights.

    Both losses see a row through that one number, so their gradients at every layer are multiples of
    its gradient. One forward and one backward pass therefore serve both networks.

    Args:
        slope: That of the leaky ReLUs between the layers.
    """

    def __init__(self, slope: float) -> None:
        self.slope = slope

    @staticmethod
    def suits(rows: Tensor, layers: Sequence[Any]) -> bool:
        """Return True if this kernel serves `layers` on `rows`."""
        return _are_dense(rows, layers) and len(layers[-1].weight) == 2

    def plain(self, rows: Tensor, *parameters: Tensor) -> tuple[Tensor, Tensor]:
        """Classify `rows` with these `parameters`, in differentiable PyTorch."""

        def classify(features: Tensor, values: Sequence[Tensor]) -> Tensor:
            for depth, (weight, bias) in enumerate(zip(values[::2], values[1::2], strict=True)):
                features = F.linear(F.leaky_relu(features, self.slope) if depth else features, weight, bias)
            return features[:, 0] - features[:, 1]

        return classify(rows, [value.detach() for value in parameters]), classify(rows.detach(), parameters)

    def forward(self, features: Tensor, *parameters: Tensor) -> tuple[Tensor, Tensor]:
        """Classify `features` with these `parameters`."""
        self.hidden: list[Tensor] = []
        for weight, bias in zip(parameters[:-2:2], parameters[1:-2:2], strict=True):
            features = F.leaky_relu_(shared_product(features, weight, bias), self.slope)
            self.hidden.append(features)
        logits = matrix_product(features, *parameters[-2:])
        return logits[:, 0] - logits[:, 1], logits[:, 0] - logits[:, 1]

    def backward(self, inputs: Sequence[Tensor], for_rows: Tensor, for_weights: Tensor) -> list[Tensor]:
        """Return the gradients of the `inputs`, given those of the copies `for_rows` and `for_weights`."""
        features, weights = [inputs[0], *self.hidden], inputs[1::2]
        ones = torch.ones_like(for_rows)
        gradient = torch.stack([ones, -ones], dim=1)
        scaled: list[Tensor] = []
        for layer in reversed(range(len(weights))):
            scaled.insert(0, gradient * for_weights[:, None])
            gradient = shared_product(gradient, weights[layer].T)
            if layer:
                gradient = torch.ops.aten.leaky_relu_backward(gradient, features[layer], self.slope, True)
        to_weights = matrix_products([(out.T, into.T) for out, into in zip(scaled, features, strict=True)])
        pairs = zip(to_weights, (out.sum(0) for out in scaled), strict=True)
        return [gradient * for_rows[:, None], *(each for pair in pairs for each in pair)]


class CrossEntropy:
    """The Bernoulli loss and its gradient, in one pass over pieces that fit the cache."""

    @staticmethod
    def suits(logits: Tensor, images: Tensor) -> bool:
        """Return True if this kernel serves these `logits` and `images`."""
        return logits.is_cpu and logits.shape == images.shape and not images.requires_grad

    def plain(self, logits: Tensor, images: Tensor) -> Tensor:
        """Return the loss of `logits` for `images`, in differentiable PyTorch."""
        return F.binary_cross_entropy_with_logits(logits, images, reduction="sum") / len(images)

    def forward(self, logits: Tensor, images: Tensor) -> Tensor:
        """Return the loss of `logits` for `images`."""
        # Inference mode holds for one thread only, and the others could not write into what it made.
        with torch.inference_mode(False):
            self.residual = torch.empty_like(logits)

        def totals(block: tuple[Tensor, ...]) -> list[Tensor]:
            some_logits, pixels, residual = block
            # softplus(x) = max(x, 0) - log(sigmoid(|x|)), which is quicker than log1p(exp(x)).
            loss = some_logits.clamp(min=0).addcmul_(some_logits, pixels, value=-1)
            loss.sub_(torch.abs(some_logits, out=residual).sigmoid_().log_())
            torch.sigmoid(some_logits, out=residual).sub_(pixels)
            return [piece.sum() for piece in loss.split(_IMAGES_PER_PIECE)]

        # Small pieces are computed together and summed apart. Past its last whole vectors PyTorch rounds in
        # another way, so that keeps the bits only if the pieces end on such a boundary.
        size = _IMAGES_PER_PIECE * images.numel() // len(images)
        together = max(1, _FLOATS_PER_BLOCK // size) if size % _FLOATS_PER_LOOP == 0 else 1
        blocks = (
            each.split(together * _IMAGES_PER_PIECE) for each in (logits.detach(), images, self.residual)
        )
        sums = map_in_threads(totals, list(zip(*blocks, strict=True)))
        return torch.stack([each for some in sums for each in some]).sum() / len(images)

    def backward(self, inputs: Sequence[Tensor], gradient: Tensor) -> list[Tensor | None]:
        """Return the gradients of the `inputs`, given the `gradient` of the loss."""
        return [self.residual * (gradient / len(self.residual)), None]


def _are_dense(features: Tensor, layers: Sequence[Any]) -> bool:
    dense = all(type(layer) is nn.Linear for layer in layers)
    return dense and features.ndim == 2 and features.shape[1:] == layers[0].weight.shape[1:]


def _by_onednn(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    # It reads a bias as one block of memory, whatever its strides.
    bias = None if bias is None else bias.contiguous()
    product: Tensor = torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")
    return product


@cache
def _onednn_serves() -> bool:
    """The operation is private, so it is tried first. The public way to oneDNN copies every operand."""
    if not _HAS_AVX512:
        return False
    left, right = torch.arange(6, dtype=torch.float32, device="cpu").view(2, 1, 3)
    try:
        return torch.equal(_by_onednn(left, right, None), left @ right.T)
    except (AttributeError, RuntimeError, TypeError):
        return False


def matrix_product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `left @ right.T + bias`, where no gradient is recorded."""
    return _by_onednn(left, right, bias) if left.is_cpu and _onednn_serves() else F.linear(left, right, bias)


def matrix_products(operands: Sequence[tuple[Tensor, ...]]) -> list[Tensor]:
    """Return `matrix_product` of each of the `operands`. Threads share them out on a CPU."""
    if not operands[0][0].is_cpu:
        return [matrix_product(*each) for each in operands]
    # Detached, because the other threads do record gradients.
    detached = [[tensor.detach() for tensor in each] for each in operands]
    return map_in_threads(lambda each: matrix_product(*each), detached)


def shared_product(left: Tensor, right: Tensor, *bias: Tensor) -> Tensor:
    """Return `left @ right.T + bias`, which threads share out on a CPU in fixed pieces of `right`."""
    if not left.is_cpu or min(right.shape) <= _ROWS_PER_PIECE:
        return matrix_product(left, right, *bias)
    # A piece must be one block of memory, or oneDNN takes a route that is a thousand times slower.
    if right.is_contiguous():
        pieces = zip(*(tensor.split(_ROWS_PER_PIECE) for tensor in (right, *bias)), strict=True)
        return torch.cat(matrix_products([(left, *piece) for piece in pieces]), dim=1)
    terms = zip(left.split(_ROWS_PER_PIECE, dim=1), right.split(_ROWS_PER_PIECE, dim=1), strict=True)
    first, *rest = [(one.contiguous(), other) for one, other in terms]
    return reduce(Tensor.add_, matrix_products([(*first, *bias), *rest]))
