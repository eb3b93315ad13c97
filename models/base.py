"""The three things that a new method can replace: the objective, the network and the sampler."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor, nn

from disweep.common.errors import InputError
from disweep.models.losses import LIKELIHOODS, kl_per_latent

if TYPE_CHECKING:
    from disweep.datasets.base import ImageSet


class Posterior(NamedTuple):
    """What a regulariser sees of a batch. The matrices are (batch, latents)."""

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


class Batch(NamedTuple):
    """What one step works on. Its noise comes from the run's own streams, so that a run repeats its bits."""

    images: Tensor
    """(batch, channels, height, width), in [0, 1]."""
    normal: Tensor
    """N(0, 1) noise of shape (batch, latents)."""
    uniform: Tensor
    """U(0, 1) noise of the same shape."""
    step: Tensor
    """Updates made so far."""
    labels: Tensor | None = None
    """Whatever the sampler says about the images, or about `labelled_images`."""
    labelled_images: Tensor | None = None
    likelihood: str = "bernoulli"

    def sample(self, mean: Tensor, logvar: Tensor) -> Tensor:
        """Draw from the posteriors with this `mean` and `logvar`, so that gradients pass through the draw."""
        return mean + (0.5 * logvar).exp() * self.normal

    def reconstruction_loss(self, logits: Tensor) -> Tensor:
        """Return the run's loss for the decoder's `logits`, summed over an image and averaged over images."""
        return LIKELIHOODS[self.likelihood].loss(logits, self.images)

    def posterior(self, mean: Tensor, logvar: Tensor, z: Tensor) -> Posterior:
        """Gather `mean`, `logvar` and the sample `z` in a `Posterior`, with their KL."""
        return Posterior(mean, logvar, z, kl_per_latent(mean, logvar).sum(), self.step, self.uniform)


class Objective(nn.Module, ABC):
    """What training minimises. The constructor takes the keys of the model's YAML.

    Define `regularizer` to add a term to the reconstruction loss, or `loss` to own the whole of it. Use
    tensor operations only (no `.item()`, no `if` on a tensor), or a GPU cannot capture the step.

    Examples:
        >>> class HalfKL(Objective):
        ...     def regularizer(self, posterior):
        ...         return posterior.kl / 2
        >>> batch = Batch(torch.zeros(1, 1, 2, 2), torch.zeros(1, 3), torch.zeros(1, 3), torch.tensor(0))
        >>> mean, logvar = torch.ones(1, 3), torch.zeros(1, 3)
        >>> HalfKL().terms(batch.posterior(mean, logvar, batch.sample(mean, logvar)))
        {'regularizer': tensor(0.7500)}
    """

    needs: ClassVar[str | None] = None
    """The kind of batch that `loss` needs, as a sampler's `gives` names it. None takes any."""

    def setup(self, latents: int) -> None:
        """Make whatever depends on the number of `latents`. Parameters made here are trained and kept."""

    def loss(self, network: "Network", batch: Batch) -> dict[str, Tensor]:
        """Return the scalars of `network` on `batch`, for the loss log.

        `loss` is minimised, and so is `auxiliary` if it is there. The trained run reports `reconstruction`
        and `kl`. A model that gives no `kl` has no posterior.
        """
        mean, logvar = network.encode(batch.images)
        z = batch.sample(mean, logvar)
        reconstruction = batch.reconstruction_loss(self.reconstruct(network, z))
        posterior = batch.posterior(mean, logvar, z)
        terms = self.terms(posterior)
        if "loss" in terms or "regularizer" not in terms:
            raise InputError(
                f"{type(self).__name__}.terms must return a `regularizer`, and no term called `loss`. "
                "To replace the whole loss, define the method `loss(network, batch)`."
            )
        loss = reconstruction + terms["regularizer"]
        return {"loss": loss, "reconstruction": reconstruction, "kl": posterior.kl, **terms}

    def regularizer(self, posterior: Posterior) -> Tensor:
        """Return the scalar that `posterior` adds to the loss. For `super().loss` it defaults to the KL."""
        if overrides(self, "loss"):
            return posterior.kl
        raise NotImplementedError(f"{type(self).__name__} must define regularizer or loss.")

    def terms(self, posterior: Posterior) -> dict[str, Tensor]:
        """Return `regularizer` and more scalars of `posterior`. One called `auxiliary` is minimised too."""
        return {"regularizer": self.regularizer(posterior)}

    def represent(self, mean: Tensor, logvar: Tensor) -> Tensor:
        """Return the codes that are scored and drawn, from the encoder's `mean` and `logvar`.

        Their shape is (images, latents), or (images, units, width) for a vector per unit.
        """
        return mean

    def reconstruct(self, network: "Network", z: Tensor) -> Tensor:
        """Return the logits that `network` gives codes `z`. Override it to put a layer before the decoder."""
        return network.decode(z)

    def adam_settings(self) -> dict[str, Any]:
        """Return `lr`, `betas`, `eps` or `weight_decay` for an Adam of this objective's own parameters."""
        return {}

    def kept_state(self) -> dict[str, Tensor]:
        """Return what is kept with the trained weights. Leave out a large part that only training needs."""
        return self.state_dict()

    def check_sampler(self, sampler: "Sampler", latents: int) -> None:
        """Raise `InputError` if `sampler` cannot serve with so many `latents`. An override calls this one."""
        if self.needs not in (None, sampler.gives):
            raise InputError(f"It needs the batches of sampler={self.needs}.")


def overrides(objective: Objective, method: str) -> bool:
    """Return True if the class of `objective` defines `method` anew."""
    return getattr(type(objective), method) is not getattr(Objective, method)


class Network(nn.Module, ABC):
    """An encoder, and a decoder if the method needs one.

    The constructor takes `shape`, `latents` and the keys of the network's YAML. `shape` is an image's
    (channels, height, width), or a vector's (features,).
    """

    @abstractmethod
    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the posterior's mean and log-variance for `images`, whose pixels lie in [0, 1]."""

    def decode(self, z: Tensor) -> Tensor:
        """Return the logits of codes `z`, in the images' shape. With `likelihood=mse` they are the values.

        A network for a method that reconstructs nothing leaves this out.
        """
        raise InputError(f"The network {type(self).__name__} has no `decode`, so nothing can be decoded.")


class Draw(NamedTuple):
    """The dataset's rows that one step sees."""

    rows: Tensor
    labels: Tensor | None = None
    labelled_rows: Tensor | None = None


class Sampler(nn.Module, ABC):
    """Chooses each step's rows. The constructor takes the keys of the sampler's YAML.

    Keep tables in buffers, which follow the data to its device, and take all randomness from `generator`.
    State that changes, such as a cursor in a buffer, is checkpointed. Measuring uses a new sampler.
    """

    gives: ClassVar[str | None] = None
    """The supervision in its batches: "pairs" or "labelled" if they have the form of those samplers'."""
    labelled_factors = 0
    """How many factors its labels speak of. A dry run opens no dataset, and leaves it at 0."""
    rows: Tensor
    """The rows that training may see: all but those that are held out."""

    def setup(self, data: "ImageSet", rows: NDArray[np.int64], seed: int) -> None:
        """Prepare for a dataset, or raise `InputError` if it cannot serve. An override calls this one.

        Args:
            data: The opened dataset.
            rows: The rows that training may see.
            seed: The run's seed.
        """
        self.register_buffer("rows", torch.from_numpy(rows))

    @abstractmethod
    def draw(self, size: int, step: Tensor, generator: Generator | None) -> Draw:
        """Draw the batch of `size` for `step` from `generator`, by tensor operations alone."""
