"""The five objectives that are a formula of the posterior. FactorVAE is in factor_vae.py."""

import math
from abc import abstractmethod

import torch
from torch import Tensor

from disweep.config.fields import Count, NonNegative, checked
from disweep.models.base import Objective, Posterior


class BetaVAE(Objective):
    """beta-VAE, whose regulariser is beta KL.

    Higgins et al. 2017: https://openreview.net/forum?id=Sy2fzU9gl

    Args:
        beta: The weight of the KL.

    >>> posterior = Posterior(None, None, None, kl=torch.tensor(2.0), step=None, uniform=None)
    >>> BetaVAE(beta=4).regularizer(posterior)
    tensor(8.)
    """

    def __init__(self, beta: float) -> None:
        super().__init__()
        self.beta = checked(NonNegative, "model.beta", beta)

    def regularizer(self, posterior: Posterior) -> Tensor:
        """Return beta times the KL of `posterior`."""
        return self.beta * posterior.kl


class AnnealedVAE(Objective):
    """AnnealedVAE, whose regulariser is gamma |KL - C|, with C = c_max min(1, step / anneal_steps).

    Burgess et al. 2017: https://arxiv.org/abs/1804.03599

    Args:
        c_max: The final capacity C, in nats.
        gamma: The weight of the distance from the capacity.
        anneal_steps: The updates over which the capacity rises from 0.

    >>> halfway = Posterior(None, None, None, kl=torch.tensor(2.0), step=torch.tensor(50), uniform=None)
    >>> AnnealedVAE(c_max=10, gamma=100, anneal_steps=100).regularizer(halfway)
    tensor(300.)
    """

    def __init__(self, c_max: float, gamma: float = 1000, anneal_steps: int = 100_000) -> None:
        super().__init__()
        self.c_max = checked(NonNegative, "model.c_max", c_max)
        self.gamma = checked(NonNegative, "model.gamma", gamma)
        self.anneal_steps = checked(Count, "model.anneal_steps", anneal_steps)

    def regularizer(self, posterior: Posterior) -> Tensor:
        """Return gamma times the distance between the KL of `posterior` and the capacity."""
        capacity = self.c_max * (posterior.step / self.anneal_steps).clamp(max=1)
        return self.gamma * (posterior.kl - capacity).abs()


class BetaTCVAE(Objective):
    """beta-TCVAE, whose regulariser is KL + (beta - 1) TC.

    The total correlation TC = E[log q(z) - sum_i log q(z_i)] is estimated by minibatch-weighted sampling. As
    in disentanglement_lib, the loss leaves out the estimator's constants, which have no gradient. The logged
    `tc` has them, so it is 0 for identical posteriors.

    Chen et al. 2018: https://arxiv.org/abs/1802.04942

    Args:
        beta: The weight of the total correlation, including its share of the KL.
    """

    def __init__(self, beta: float) -> None:
        super().__init__()
        self.beta = checked(NonNegative, "model.beta", beta)

    def regularizer(self, posterior: Posterior) -> Tensor:
        """Return KL + (beta - 1) TC for `posterior`."""
        return self.terms(posterior)["regularizer"]

    def terms(self, posterior: Posterior) -> dict[str, Tensor]:
        """Return the regulariser and the total correlation of `posterior`."""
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
    """KL + lambda_od sum_{i != j} C_ij^2 + lambda_d sum_i (C_ii - 1)^2, for a covariance C."""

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
    """DIP-VAE-I, whose regulariser is KL + lambda_od sum_{i != j} C_ij^2 + lambda_d sum_i (C_ii - 1)^2.

    C is the covariance of the posterior means.

    Kumar et al. 2018: https://arxiv.org/abs/1711.00848

    Args:
        lambda_od: The weight of the entries off the diagonal.
        lambda_d: The weight of the diagonal.
        third_moment: The weight of the sum of the squares of all third central moments of q(z).
    """

    def covariance(self, of_means: Tensor, variances: Tensor) -> Tensor:
        """Return the covariance `of_means`, in which the `variances` play no part."""
        return of_means


class DIPVAEII(_DIPVAE):
    """DIP-VAE-II, whose regulariser is KL + lambda_od sum_{i != j} C_ij^2 + lambda_d sum_i (C_ii - 1)^2.

    C is the covariance of q(z): that of the posterior means, plus the mean posterior variance.

    Kumar et al. 2018: https://arxiv.org/abs/1711.00848

    Args:
        lambda_od: The weight of the entries off the diagonal.
        lambda_d: The weight of the diagonal.
        third_moment: The weight of the sum of the squares of all third central moments of q(z).
    """

    def covariance(self, of_means: Tensor, variances: Tensor) -> Tensor:
        """Return the covariance `of_means`, with the average of the `variances` added to its diagonal."""
        return of_means + variances.mean(0).diag_embed()


def third_central_moments(centred: Tensor, variances: Tensor) -> Tensor:
    """Return E[z_i z_j z_k] for a mixture of diagonal Gaussians with `centred` means and `variances`."""
    second = centred[:, :, None] * centred[:, None, :]
    of_means = torch.einsum("bi,bjk->ijk", centred, second) / len(centred)
    mixed = (centred.T @ variances / len(centred)).diag_embed()
    return of_means + mixed + mixed.permute(1, 0, 2) + mixed.permute(1, 2, 0)
