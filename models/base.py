"""The two things that a new method can replace: the objective and the network."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from torch import Tensor, nn


class Posterior(NamedTuple):
    """What an objective sees of a batch. The matrices are (batch, latents)."""

    mean: Tensor
    logvar: Tensor
    z: Tensor
    """The sample that was decoded."""
    kl: Tensor
    """KL to N(0, I), summed over latents and averaged over the batch."""
    step: Tensor
    """Updates made so far. A tensor, so that a captured step sees it change."""
    uniform: Tensor
    """Spare U(0, 1) noise from the run's own stream, for objectives that need randomness."""


class Objective(nn.Module, ABC):
    """All that is added to the reconstruction loss. The constructor takes the keys of the model's YAML.

    Use tensor operations only (no `.item()`, no `if` on a tensor), or the step cannot be captured on a GPU.
    """

    def setup(self, latents: int) -> None:
        """Create whatever depends on the number of latents. Parameters made here are trained and saved."""

    @abstractmethod
    def regularizer(self, posterior: Posterior) -> Tensor:
        """The scalar that is added to the reconstruction loss."""

    def terms(self, posterior: Posterior) -> dict[str, Tensor]:
        """Scalars for the loss log. `regularizer` is minimised, and so is `auxiliary` if it is there."""
        return {"regularizer": self.regularizer(posterior)}

    def adam_settings(self) -> dict[str, Any]:
        """How Adam differs, in `lr`, `betas` or `eps`, for this objective's own parameters."""
        return {}


class Network(nn.Module, ABC):
    """An encoder and a decoder.

    The constructor takes `shape` (channels, height, width), `latents` and the keys of the network's YAML.
    """

    @abstractmethod
    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The posterior's mean and log-variance, for images in [0, 1]."""

    @abstractmethod
    def decode(self, z: Tensor) -> Tensor:
        """Bernoulli logits in the images' shape."""
