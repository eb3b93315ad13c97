"""A regulariser with a term of its own in the loss log."""

import torch
from torch import Tensor

from disweep.models import Objective, Posterior


class InfoVAE(Objective):
    """(1 - alpha) KL + (alpha + weight - 1) MMD²(q(z), N(0, I)), by a Gaussian kernel (Zhao et al. 2019)."""

    def __init__(self, weight: float, alpha: float) -> None:
        super().__init__()
        self.weight, self.alpha = weight, alpha

    def terms(self, posterior: Posterior) -> dict[str, Tensor]:
        z, prior = posterior.z, torch.special.ndtri(posterior.uniform.clamp(1e-6, 1 - 1e-6))
        mmd = similarity(z, z) + similarity(prior, prior) - 2 * similarity(z, prior)
        regularizer = (1 - self.alpha) * posterior.kl + (self.alpha + self.weight - 1) * mmd
        return {"regularizer": regularizer, "mmd": mmd}


def similarity(a: Tensor, b: Tensor) -> Tensor:
    """The kernel's mean over pairs of different rows, which makes the estimate of MMD² unbiased."""
    kernel = (-(a[:, None] - b).square().mean(2) / 2).exp()
    return (kernel.sum() - kernel.diagonal().sum()) / (len(a) * (len(a) - 1))
