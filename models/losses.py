"""The two parts of the ELBO: the likelihoods, and the KL to the prior."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from disweep.models.cpu import bernoulli_loss


class Likelihood(NamedTuple):
    """A reconstruction loss, with what it assumes of the data."""

    loss: Callable[[Tensor, Tensor], Tensor]
    """Of the decoder's logits and the images: summed over an image and averaged over the batch."""
    least: Callable[[Tensor, Tensor], Tensor]
    """Per pixel, the least loss of one answer for all images whose pixel has this mean and mean square."""
    expected: Callable[[Tensor], Tensor] = torch.sigmoid
    """The data that the decoder's output stands for."""
    value_range: tuple[float, float] = (0.0, 1.0)
    """The least and the greatest value that it can describe."""


def _squared_error(decoded: Tensor, images: Tensor) -> Tensor:
    if decoded.shape != images.shape:
        raise ValueError(f"The decoder gave shape {tuple(decoded.shape)} for data of {tuple(images.shape)}.")
    return (decoded - images).square().sum() / len(images)


def _entropy(mean: Tensor, square: Tensor) -> Tensor:
    entropy: Tensor = torch.special.entr(mean) + torch.special.entr(1 - mean)
    return entropy


def _variance(mean: Tensor, square: Tensor) -> Tensor:
    return square - mean.square()


LIKELIHOODS = {
    "bernoulli": Likelihood(bernoulli_loss, _entropy),
    # disentanglement_lib's `l2_loss`: a Gaussian of variance 1/2 about the sigmoid, less its constant.
    "gaussian": Likelihood(lambda logits, images: _squared_error(logits.sigmoid(), images), _variance),
    "mse": Likelihood(_squared_error, _variance, lambda output: output, (-math.inf, math.inf)),
}


def kl_per_latent(mean: Tensor, logvar: Tensor) -> Tensor:
    """Return each latent's KL to N(0, 1), averaged over the rows of `mean` and `logvar`.

    >>> kl_per_latent(torch.tensor([[0.0, 2.0]]), torch.zeros(1, 2))
    tensor([0., 2.])
    """
    return 0.5 * (mean.square() + logvar.exp() - logvar - 1).mean(0)
