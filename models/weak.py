"""Weak supervision: objectives on pairs of images that differ in a few factors."""

import math
from abc import abstractmethod

import torch
from torch import Tensor

from disweep.common.errors import InputError
from disweep.config.fields import NonNegative, checked
from disweep.models.base import Batch, Network, Objective, Sampler
from disweep.models.losses import kl_per_latent


class _OnPairs(Objective):
    """Reconstruction + beta KL, after both posteriors of a pair have taken one value on the shared latents.

    A batch holds the pairs' first images, then their second ones. Means and log-variances are handled in
    the shape (2, pairs, latents).
    """

    needs = "pairs"

    def __init__(self, beta: float) -> None:
        super().__init__()
        self.beta = checked(NonNegative, "model.beta", beta)

    @abstractmethod
    def joint(self, mean: Tensor, logvar: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and log-variance that a pair takes on a shared latent."""

    def shared(self, mean: Tensor, logvar: Tensor, changed: Tensor | None) -> Tensor:
        """Which latents each pair shares: all but the one with the number of a factor that changed."""
        assert changed is not None
        return torch.arange(mean.shape[-1], device=mean.device) != changed[:, None]

    def share(self, mean: Tensor, logvar: Tensor, changed: Tensor | None) -> tuple[Tensor, Tensor]:
        shared = self.shared(mean.detach(), logvar.detach(), changed)
        joint_mean, joint_logvar = self.joint(mean, logvar)
        return torch.where(shared, joint_mean, mean), torch.where(shared, joint_logvar, logvar)

    def loss(self, network: Network, batch: Batch) -> dict[str, Tensor]:
        mean, logvar = (each.unflatten(0, (2, -1)) for each in network.encode(batch.images))
        mean, logvar = (each.flatten(0, 1) for each in self.share(mean, logvar, batch.labels))
        reconstruction = batch.reconstruction_loss(self.reconstruct(network, batch.sample(mean, logvar)))
        kl = kl_per_latent(mean, logvar).sum()
        return {"loss": reconstruction + self.beta * kl, "reconstruction": reconstruction, "kl": kl}

    def check_sampler(self, sampler: Sampler, latents: int) -> None:
        super().check_sampler(sampler, latents)
        if latents < sampler.labelled_factors and not isinstance(self, _Adaptive):
            raise InputError(
                f"It gives each of the {sampler.labelled_factors} factors a latent of its own, and there "
                f"are {latents}. Set latents={sampler.labelled_factors} or more, or use its adaptive form."
            )


class GVAE(_OnPairs):
    """Group VAE: a pair's shared latents take m = (m1 + m2) / 2 and v = (v1 + v2) / 2.

    m is a posterior's mean and v its variance. The loss is then reconstruction + beta KL.

    Hosoya 2019: https://arxiv.org/abs/1809.02383

    Args:
        beta: The weight of the KL.
    """

    def joint(self, mean: Tensor, logvar: Tensor) -> tuple[Tensor, Tensor]:
        """Average each pair's `mean`, and the variances whose logarithms are `logvar`."""
        return mean.mean(0), logvar.logsumexp(0) - math.log(2)


class MLVAE(_OnPairs):
    """Multi-level VAE: shared latents take v = 2 v1 v2 / (v1 + v2) and m = v (m1 / v1 + m2 / v2) / 2.

    As in disentanglement_lib, v is twice the variance of the product of the two Gaussians. The loss is then
    reconstruction + beta KL.

    Bouchacourt et al. 2018: https://arxiv.org/abs/1705.08841

    Args:
        beta: The weight of the KL.
    """

    def joint(self, mean: Tensor, logvar: Tensor) -> tuple[Tensor, Tensor]:
        """Combine each pair's `mean` and `logvar`, weighing each posterior by its precision."""
        return ((-logvar).softmax(0) * mean).sum(0), math.log(2) - (-logvar).logsumexp(0)


class _Adaptive(_OnPairs):
    """Shares the latents on which the two posteriors agree best, without being told which factor changed."""

    def shared(self, mean: Tensor, logvar: Tensor, changed: Tensor | None) -> Tensor:
        log_ratio = logvar[0] - logvar[1]
        kl = 0.5 * (log_ratio.expm1() - log_ratio + (mean[0] - mean[1]).square() * (-logvar[1]).exp())
        least, most = kl.amin(1, keepdim=True), kl.amax(1, keepdim=True)
        return (kl < (least + most) / 2) | (least == most)


class AdaGVAE(_Adaptive, GVAE):
    """Ada-GVAE: a group VAE that shares latent i if KL(q1 || q2)_i < (min KL + max KL) / 2.

    Locatello et al. 2020: https://arxiv.org/abs/2002.02886

    Args:
        beta: The weight of the KL.
    """


class AdaMLVAE(_Adaptive, MLVAE):
    """Ada-ML-VAE: a multi-level VAE that shares latent i if KL(q1 || q2)_i < (min KL + max KL) / 2.

    Locatello et al. 2020: https://arxiv.org/abs/2002.02886

    Args:
        beta: The weight of the KL.
    """
