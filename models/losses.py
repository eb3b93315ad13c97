"""The two parts of the ELBO: the likelihoods, and the KL to the prior."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from disweep.models.cpu import bernoulli_loss


class Likelihood(NamedTuple):
    loss: Callable[[Tensor, Tensor], Tensor]
    """Of the decoder's logits and the images: summed over an image and averaged over the batch."""
    least: Callable[[Tensor, Tensor], Tensor]
    """Per pixel, the least loss of one answer for all images whose pixel has this mean and mean square."""


def _squared_error(logits: Tensor, images: Tensor) -> Tensor:
    if logits.shape != images.shape:
        raise ValueError(f"The decoder gave shape {tuple(logits.shape)} for images of {tuple(images.shape)}.")
    return (logits.sigmoid() - images).square().sum() / len(images)


LIKELIHOODS = {
    "bernoulli": Likelihood(
        bernoulli_loss, lambda mean, square: torch.special.entr(mean) + torch.special.entr(1 - mean)
    ),
    # disentanglement_lib's `l2_loss`: a Gaussian of variance 1/2 about the sigmoid, less its constant.
    "gaussian": Likelihood(_squared_error, lambda mean, square: square - mean.square()),
}


def kl_per_latent(mean: Tensor, logvar: Tensor) -> Tensor:
    """KL to N(0, 1) of each latent, averaged over the batch."""
    return 0.5 * (mean.square() + logvar.exp() - logvar - 1).mean(0)
