"""The Bernoulli cross-entropy and its gradient in one pass over pieces that fit the cache."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from disweep.models.cpu.threads import map_in_threads

_IMAGES_PER_PIECE = 16


class MeanCrossEntropy(torch.autograd.Function):
    """Summed over an image and averaged over the batch. The images get no gradient."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, images: Tensor) -> Tensor:
        ctx.residual = torch.empty_like(logits)

        def total(piece: tuple[Tensor, ...]) -> Tensor:
            some_logits, pixels, residual = piece
            torch.sigmoid(some_logits, out=residual).sub_(pixels)
            # softplus(x) = max(x, 0) - log(sigmoid(|x|)), which is quicker than log1p(exp(x)).
            loss = some_logits.clamp(min=0).addcmul_(some_logits, pixels, value=-1)
            return loss.sub_(some_logits.abs().sigmoid_().log_()).sum()

        pieces = (tensor.split(_IMAGES_PER_PIECE) for tensor in (logits.detach(), images, ctx.residual))
        return torch.stack(map_in_threads(total, list(zip(*pieces, strict=True)))).sum() / len(images)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.residual * (gradient / len(ctx.residual)), None
