"""A network with its objective: the model that training, evaluation, pictures and scoring all go through."""

from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import Tensor, nn

from disweep.common.errors import InputError
from disweep.models.base import Batch, Network, Objective, overrides
from disweep.models.losses import LIKELIHOODS

_OBJECTIVE = "objective."


class VAE(nn.Module):
    """A network with its objective. Calling it on a batch gives the objective's terms.

    Args:
        network: The encoder, with or without a decoder.
        objective: What training minimises.
        bfloat16: Run the network's products in that type. The losses and the weights stay float32.
        likelihood: The name of the reconstruction loss, which decides what the decoder's output stands for.
    """

    def __init__(
        self, network: Network, objective: Objective, *, bfloat16: bool = False, likelihood: str = "bernoulli"
    ) -> None:
        super().__init__()
        self.network = network
        self.objective = objective
        self.reduced_precision = bfloat16
        self.likelihood = likelihood
        self.has_decoder = type(network).decode is not Network.decode or overrides(objective, "reconstruct")
        """False if there is no decoder, or if the weights that were loaded never trained it."""
        self.has_posterior = True
        """False once the objective's loss has been seen to give no `kl`."""

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Return the objective's scalars. The noise comes with `batch`, so they depend on nothing else."""
        network = cast(Network, _InBfloat16(self.network)) if self.reduced_precision else self.network
        terms = self.objective.loss(network, batch)
        name = type(self.objective).__name__
        if not isinstance(terms, dict) or "loss" not in terms:
            raise InputError(f"{name}.loss must return a dict with `loss`, as in {{'loss': total}}.")
        for key, value in terms.items():
            if key == "step" or not isinstance(value, Tensor) or value.ndim:
                raise InputError(
                    f"{name} cannot log its term `{key}`. Each must be a tensor of one number, without "
                    "dimensions, and none may be called `step`."
                )
        return terms

    @property
    def can_be_sampled(self) -> bool:
        """Whether the codes are the means of a Gaussian posterior, which can also be sampled."""
        return self.has_posterior and not overrides(self.objective, "represent")

    @property
    def has_own_hooks(self) -> bool:
        """Whether the trained model still needs its objective."""
        return any(overrides(self.objective, hook) for hook in ("loss", "represent", "reconstruct"))

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the encoder's mean for `images`, and its log-variance if the model has a posterior."""
        mean, logvar = self.network.encode(images)
        return mean, logvar if self.has_posterior else None

    def represent(self, images: Tensor) -> Tensor:
        """Return the codes of `images` that are scored: (rows, latents) or (rows, units, width)."""
        codes = self.objective.represent(*self.network.encode(images))
        if not isinstance(codes, Tensor) or codes.ndim not in (2, 3) or len(codes) != len(images):
            raise InputError(
                f"{type(self.objective).__name__}.represent must return a row for each image, in a tensor of "
                "shape (images, latents) or (images, units, width)."
            )
        return codes

    def decodable(self, images: Tensor) -> Tensor:
        """Return the scored codes of `images` if the decoder takes their shape, else the encoder's means."""
        mean, logvar = self.network.encode(images)
        codes = self.objective.represent(mean, logvar)
        return codes if codes.shape == mean.shape and codes.is_floating_point() else mean

    def logits(self, z: Tensor) -> Tensor:
        """Return the decoder's output for codes `z`."""
        if not self.has_decoder:
            raise InputError("The model has no trained decoder, so nothing can be decoded.")
        return self.objective.reconstruct(self.network, z)

    def decode(self, z: Tensor) -> Tensor:
        """Return the data that codes `z` stand for: pixels in [0, 1], or any values with `mse`."""
        return LIKELIHOODS[self.likelihood].expected(self.logits(z))

    def decoder_parameters(self, shape: tuple[int, ...]) -> list[nn.Parameter]:
        """List the trainable parameters on which decoding depends, for data of `shape`."""
        trainable = [parameter for parameter in self.parameters() if parameter.requires_grad]
        with torch.inference_mode(False), torch.enable_grad():
            logits = self.logits(self.network.encode(torch.zeros(2, *shape))[0].detach())
            if not logits.requires_grad:
                return []
            slopes = torch.autograd.grad(logits.sum(), trainable, allow_unused=True)
        return [parameter for parameter, slope in zip(trainable, slopes, strict=True) if slope is not None]

    def weights(self) -> dict[str, Tensor]:
        """Return a copy, on the CPU, of what is kept of a trained model."""
        kept = {_OBJECTIVE + name: tensor for name, tensor in self.objective.kept_state().items()}
        return {name: t.to("cpu", copy=True) for name, t in {**self.network.state_dict(), **kept}.items()}

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Load kept `weights`, or raise `InputError` if they are another model's."""
        of_network = self.network.state_dict()
        of_objective = {
            name: t for name, t in weights.items() if name.startswith(_OBJECTIVE) and name not in of_network
        }
        try:
            self.network.load_state_dict({name: t for name, t in weights.items() if name not in of_objective})
            state = {name.removeprefix(_OBJECTIVE): tensor for name, tensor in of_objective.items()}
            missing = self.objective.load_state_dict(state, strict=False).missing_keys
        except RuntimeError as error:
            raise InputError(
                "The kept weights do not fit the model that the run's config names. Was its class changed?"
            ) from error
        # Runs of release 0.1 kept nothing of their objective, and their codes did not depend on it.
        lost = sorted(self.objective.kept_state().keys() & missing)
        if lost and self.has_own_hooks:
            raise InputError(f"The kept weights lack the objective's `{lost[0]}`. Was its class changed?")


class _InBfloat16:
    """Stands for a network, and computes its two passes in bfloat16."""

    def __init__(self, network: Network) -> None:
        self._network = network

    def __getattr__(self, name: str) -> Any:
        return getattr(self._network, name)

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        # Cached casts would outlive a captured step.
        with torch.autocast(images.device.type, torch.bfloat16, cache_enabled=False):
            mean, logvar = self._network.encode(images)
        return mean.float(), logvar if logvar is None else logvar.float()

    def decode(self, z: Tensor) -> Tensor:
        with torch.autocast(z.device.type, torch.bfloat16, cache_enabled=False):
            return self._network.decode(z).float()
