"""A new objective: one class, with model/free_bits.yaml beside it."""

from torch import Tensor

from disweep.models import Objective, Posterior


class FreeBits(Objective):
    """beta KL, where each latent may use `free_nats` without a penalty (after Kingma et al. 2016)."""

    def __init__(self, beta: float, free_nats: float) -> None:
        super().__init__()
        self.beta, self.free_nats = beta, free_nats

    def regularizer(self, posterior: Posterior) -> Tensor:
        mean, logvar = posterior.mean, posterior.logvar
        kl_per_latent = 0.5 * (mean.square() + logvar.exp() - logvar - 1).mean(0)
        return self.beta * kl_per_latent.clamp(min=self.free_nats).sum()
