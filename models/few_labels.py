"""The semi-supervised (S2) objectives of Locatello et al., "Disentangling Factors of Variation Using Few
Labels" (ICLR 2020).

A regulariser R ties the mean z_f of a labelled image's latent f to its label y_f, one of n_f values.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from disweep.common.errors import InputError, unknown
from disweep.config.fields import Count, NonNegative, Positive, checked
from disweep.models.base import Batch, Network, Objective, Sampler
from disweep.models.factor_vae import FactorVAE
from disweep.models.objectives import DIPVAEI, DIPVAEII, AnnealedVAE, BetaTCVAE, BetaVAE

# `draw_labels` bins a factor that has more. A table of this width needs no dataset to be built.
_MOST_VALUES = 256


class _CrossEntropy(nn.Module):
    """The cross-entropy of the logit z_f against y_f / n_f, summed over factors and the batch."""

    def forward(self, mean: Tensor, values: Tensor, sizes: Tensor) -> Tensor:
        logits = mean[:, : values.shape[1]]
        return functional.binary_cross_entropy_with_logits(logits, values / sizes, reduction="sum")


class _SquaredError(nn.Module):
    """(b z_f - y_f)^2, summed over factors and the batch. b is learned, from 1."""

    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, mean: Tensor, values: Tensor, sizes: Tensor) -> Tensor:
        return (self.scale * mean[:, : values.shape[1]] - values).square().sum()


class _Covariance(nn.Module):
    """The sum of Cov(z_a, y_f)^2 over all a != f."""

    def forward(self, mean: Tensor, values: Tensor, sizes: Tensor) -> Tensor:
        covariance = (mean - mean.mean(0)).T @ (values - values.float().mean(0)) / len(mean)
        return (covariance.triu(1) + covariance.tril(-1)).square().sum()


class _Embedding(nn.Module):
    """The cross-entropy of y_f on the logits -(sigma (z_f - e))^2, summed over factors, per image.

    Each value of a factor has a learned point e. They start evenly spaced over [-1, 1].
    """

    def __init__(self, latents: int, sigma: float) -> None:
        super().__init__()
        self.sigma = sigma
        self.shifts = nn.Parameter(torch.zeros(latents, _MOST_VALUES))

    def forward(self, mean: Tensor, values: Tensor, sizes: Tensor) -> Tensor:
        factors, sizes = values.shape[1], sizes[0, :, None]
        ranks = torch.arange(_MOST_VALUES, device=mean.device)
        points = 2 * ranks / (sizes - 1) - 1 + self.shifts[:factors]
        logits = -(self.sigma * (mean[:, :factors, None] - points)).square()
        log_chances = logits.masked_fill(ranks >= sizes, -torch.inf).log_softmax(2)
        return -torch.where(ranks == values[:, :, None], log_chances, 0).sum() / len(mean)


_REGULARIZERS: dict[str, Callable[[int, float], nn.Module]] = {
    "xent": lambda latents, sigma: _CrossEntropy(),
    "l2": lambda latents, sigma: _SquaredError(),
    "cov": lambda latents, sigma: _Covariance(),
    "embed": _Embedding,
}
_SCHEDULES: dict[str, Callable[[Tensor, int], Tensor | float]] = {
    "constant": lambda step, steps: 1.0,
    "anneal": lambda step, steps: (step / steps).clamp(max=1),
    "fine_tune": lambda step, steps: step > steps,
}


def _choice(key: str, value: Any, known: Collection[str]) -> str:
    if str(value) not in known:
        raise unknown(key, str(value), list(known))
    return str(value)


class SemiSupervised(Objective):
    """Adds gamma_sup R to the loss of any objective, as in `class S2Mine(SemiSupervised, Mine)`.

    Locatello et al. 2020: https://arxiv.org/abs/1905.01258

    Args:
        gamma_sup: The weight of R.
        sup_regularizer: R, which is `xent`, `l2`, `cov` or `embed`. docs/supervision.md has their formulas.
        sup_sigma: The sigma of `embed`.
        sup_schedule: With `constant` the weight stays. With `anneal` it rises linearly over `sup_steps`, and
            with `fine_tune` it is 0 until after them.
        sup_steps: The length of the schedule, in updates.
        **others: The keys of the other objective.
    """

    needs = "labelled"

    def __init__(
        self,
        *,
        gamma_sup: float,
        sup_regularizer: str = "xent",
        sup_sigma: float = 1,
        sup_schedule: str = "constant",
        sup_steps: int = 100_000,
        **others: Any,
    ) -> None:
        try:
            super().__init__(**others)
        except TypeError as error:
            raise InputError(f"The keys of the model do not fit {type(self).__name__}: {error}.") from error
        self.gamma_sup = checked(NonNegative, "model.gamma_sup", gamma_sup)
        self.sup_regularizer = _choice("model.sup_regularizer", sup_regularizer, _REGULARIZERS)
        self.sup_sigma = checked(Positive, "model.sup_sigma", sup_sigma)
        self.sup_schedule = _choice("model.sup_schedule", sup_schedule, _SCHEDULES)
        self.sup_steps = checked(Count, "model.sup_steps", sup_steps)

    def setup(self, latents: int) -> None:
        """Make R, with any parameters that it has for so many `latents`."""
        super().setup(latents)
        self.sup_term = _REGULARIZERS[self.sup_regularizer](latents, self.sup_sigma)

    def unsupervised_loss(self, network: Network, batch: Batch) -> dict[str, Tensor]:
        """Return the other objective's terms for `network` on `batch`."""
        return super().loss(network, batch)

    def loss(self, network: Network, batch: Batch) -> dict[str, Tensor]:
        """Return the terms for `network` on `batch`, with R as `supervised` and added to the loss."""
        assert batch.labelled_images is not None and batch.labels is not None
        terms = self.unsupervised_loss(network, batch)
        supervised = self.sup_term(network.encode(batch.labelled_images)[0], *batch.labels.unbind(2))
        weight = self.gamma_sup * _SCHEDULES[self.sup_schedule](batch.step, self.sup_steps)
        return {**terms, "loss": terms["loss"] + weight * supervised, "supervised": supervised}

    @torch.no_grad()
    def validation_loss(self, network: Network, batches: Iterable[Tensor], labels: Tensor) -> float:
        """Return R for `network` on all the images in `batches` at once, with their `labels`."""
        mean = torch.cat([network.encode(images)[0] for images in batches])
        return float(self.sup_term(mean, *labels.to(mean.device).unbind(2)))

    def kept_state(self) -> dict[str, Tensor]:
        """Return the other objective's kept state, with the parameters of R."""
        return {**super().kept_state(), **self.sup_term.state_dict(prefix="sup_term.")}

    def check_sampler(self, sampler: Sampler, latents: int) -> None:
        """Refuse a `sampler` that gives no labels, or labels more factors than there are `latents`."""
        super().check_sampler(sampler, latents)
        if latents < sampler.labelled_factors:
            raise InputError(
                f"It ties each of the {sampler.labelled_factors} labelled factors to a latent of its own, "
                f"and there are {latents}. Set latents={sampler.labelled_factors} or more."
            )


class S2BetaVAE(SemiSupervised, BetaVAE):
    """The loss of beta-VAE, plus gamma_sup R. It takes the keys of `SemiSupervised` and `BetaVAE`.

    Locatello et al. 2020: https://arxiv.org/abs/1905.01258
    """


class S2AnnealedVAE(SemiSupervised, AnnealedVAE):
    """The loss of AnnealedVAE, plus gamma_sup R. It takes the keys of `SemiSupervised` and `AnnealedVAE`.

    Locatello et al. 2020: https://arxiv.org/abs/1905.01258
    """


class S2FactorVAE(SemiSupervised, FactorVAE):
    """The loss of FactorVAE, plus gamma_sup R. It takes the keys of `SemiSupervised` and `FactorVAE`.

    Locatello et al. 2020: https://arxiv.org/abs/1905.01258
    """


class S2BetaTCVAE(SemiSupervised, BetaTCVAE):
    """The loss of beta-TCVAE, plus gamma_sup R. It takes the keys of `SemiSupervised` and `BetaTCVAE`.

    Locatello et al. 2020: https://arxiv.org/abs/1905.01258
    """


class S2DIPVAEI(SemiSupervised, DIPVAEI):
    """The loss of DIP-VAE-I, plus gamma_sup R. It takes the keys of `SemiSupervised` and `DIPVAEI`.

    Locatello et al. 2020: https://arxiv.org/abs/1905.01258
    """


class S2DIPVAEII(SemiSupervised, DIPVAEII):
    """The loss of DIP-VAE-II, plus gamma_sup R. It takes the keys of `SemiSupervised` and `DIPVAEII`.

    Locatello et al. 2020: https://arxiv.org/abs/1905.01258
    """


class Supervised(SemiSupervised):
    """The supervised baseline, whose loss is gamma_sup R + the reconstruction from a detached z.

    The encoder learns from R alone. Nothing trains the log-variance, so the model reports no KL and counts as
    having no posterior. It takes the keys of `SemiSupervised`.

    Locatello et al. 2020: https://arxiv.org/abs/1905.01258
    """

    def unsupervised_loss(self, network: Network, batch: Batch) -> dict[str, Tensor]:
        """Return the reconstruction loss of `network` on `batch`, which moves only the decoder."""
        with torch.no_grad():
            z = batch.sample(*network.encode(batch.images))
        reconstruction = batch.reconstruction_loss(self.reconstruct(network, z))
        return {"loss": reconstruction, "reconstruction": reconstruction}
