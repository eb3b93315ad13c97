"""Faster CPU routes for the layers that dominate a step. They compute what PyTorch's own layers do."""

from torch import Tensor
from torch.nn import functional as F

from disweep.models.cpu.cross_entropy import MeanCrossEntropy
from disweep.models.cpu.dense import is_plain_cpu


def bernoulli_loss(logits: Tensor, images: Tensor) -> Tensor:
    """Bernoulli cross-entropy, summed over an image and averaged over the batch."""
    if is_plain_cpu(logits) and logits.shape == images.shape:
        loss: Tensor = MeanCrossEntropy.apply(logits, images)
        return loss
    return F.binary_cross_entropy_with_logits(logits, images, reduction="sum") / len(images)
