"""The five objectives that are a formula of the posterior. FactorVAE is in factor_vae.py."""

import math
from abc import abstractmethod

import torch
from torch import Tensor

from disweep.config.fields import Count, NonNegative, checked
from disweep.models.base import Objective, Posterior


class BetaVAE(Objective):
    """beta KL (Higgins et al. 2017)."""

    def __init__(self, beta: float) -> None:
        super().__init__()
        self.beta = checked(NonNegative, "model.beta", beta)

    def regularizer(self, posterior: Posterior) -> Tensor:
        return self.beta * posterior.kl


class AnnealedVAE(Objective):
    """gamma |KL - C|, where C rises from 0 to c_max over `anneal_steps` (Burgess et al. 2017)."""

    def __init__(self, c_max: float, gamma: float = 1000, anneal_steps: int = 100_000) -> None:
        super().__init__()
        self.c_max = checked(NonNegative, "model.c_max", c_max)
        self.gamma = checked(NonNegative, "model.gamma", gamma)
        self.anneal_steps = checked(Count, "model.anneal_steps", anneal_steps)

    def regularizer(self, posterior: Posterior) -> Tensor:
        capacity = self.c_max * (posterior.step / self.anneal_steps).clamp(max=1)
        return self.gamma * (posterior.kl - capacity).abs()


class BetaTCVAE(Objective):
    """KL + (beta - 1) TC, with TC from minibatch-weighted sampling (Chen et al. 2018).

    As in the reference, the loss leaves out the estimator's constants, which have no gradient. The logged
    `tc` has them, so it is 0 for identical posteriors.
    """

    def __init__(self, beta: float) -> None:
        super().__init__()
        self.beta = checked(NonNegative, "model.beta", beta)

    def regularizer(self, posterior: Posterior) -> Tensor:
        return self.terms(posterior)["regularizer"]

    def terms(self, posterior: Posterior) -> dict[str, Tensor]:
        batch, latents = posterior.z.shape
        # log q(z_i | x_j) per latent, less log(2 pi) / 2, which cancels below.
        offset = posterior.z[:, None] - posterior.mean
        log_density = -0.5 * (offset.square() * (-posterior.logvar).exp() + posterior.logvar)
        tc = (log_density.sum(2).logsumexp(1) - log_density.logsumexp(1).sum(1)).mean()
        return {
            "regularizer": posterior.kl + (self.beta - 1) * tc,
            "tc": tc.detach() + (latents - 1) * math.log(batch),
        }


class _DIPVAE(Objective):
    """KL + lambda_od sum_{i != j} C_ij^2 + lambda_d sum_i (C_ii - 1)^2 (Kumar et al. 2018).

    `third_moment` weighs the sum of the squares of all third central moments of q(z).
    """

    def __init__(self, lambda_od: float, lambda_d: float, third_moment: float = 0) -> None:
        super().__init__()
        self.lambda_od = checked(NonNegative, "model.lambda_od", lambda_od)
        self.lambda_d = checked(NonNegative, "model.lambda_d", lambda_d)
        self.third_moment = checked(NonNegative, "model.third_moment", third_moment)

    @abstractmethod
    def covariance(self, of_means: Tensor, variances: Tensor) -> Tensor:
        """The matrix C that is drawn towards the identity."""

    def regularizer(self, posterior: Posterior) -> Tensor:
        centred = posterior.mean - posterior.mean.mean(0)
        variances = posterior.logvar.exp()
        covariance = self.covariance(centred.T @ centred / len(centred), variances)
        diagonal = covariance.diagonal()
        penalty = self.lambda_od * (covariance - diagonal.diag_embed()).square().sum()
        penalty = penalty + self.lambda_d * (diagonal - 1).square().sum()
        if self.third_moment:
            penalty = penalty + self.third_moment * third_central_moments(centred, variances).square().sum()
        return posterior.kl + penalty


class DIPVAEI(_DIPVAE):
    """DIP-VAE-I: C is the covariance of the posterior means."""

    def covariance(self, of_means: Tensor, variances: Tensor) -> Tensor:
        return of_means


class DIPVAEII(_DIPVAE):
    """DIP-VAE-II: C is the covariance of q(z), which adds the mean posterior variance."""

    def covariance(self, of_means: Tensor, variances: Tensor) -> Tensor:
        return of_means + variances.mean(0).diag_embed()


def third_central_moments(centred: Tensor, variances: Tensor) -> Tensor:
    """E[z_i z_j z_k] for the batch's centred mixture of diagonal Gaussians, in closed form."""
    second = centred[:, :, None] * centred[:, None, :]
    of_means = torch.einsum("bi,bjk->ijk", centred, second) / len(centred)
    mixed = (centred.T @ variances / len(centred)).diag_embed()
    return of_means + mixed + mixed.permute(1, 0, 2) + mixed.permute(1, 2, 0)
