"""The built-in networks: the study's convolutional one, and a dense one for tables of vectors."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from disweep.common.errors import InputError
from disweep.config.fields import Count, checked
from disweep.models import cpu
from disweep.models.base import Network


def initialise_glorot(module: nn.Module) -> None:
    """Give `module` Glorot-uniform weights and zero biases: TensorFlow's default, which is not PyTorch's."""
    for parameter in module.parameters():
        if parameter.ndim > 1:
            nn.init.xavier_uniform_(parameter)
        else:
            nn.init.zeros_(parameter)


class ConvNetwork(Network):
    """Convolutions of stride 2 and a dense layer, mirrored by the decoder, with ReLU throughout.

    It is the network of Locatello et al. 2019, Table 2: https://arxiv.org/abs/1811.12359
    The dense layers see features in height, width, channel order, as the reference's do. That is also
    their order in memory, so flattening copies nothing. `cpu.through(x, a, b)` is `b(a(x).relu())`.

    Args:
        shape: An image's channels, height and width.
        latents: The number of latents.
        channels: The channels after each of the encoder's convolutions.
        kernels: The side of each of the encoder's kernels. The decoder's are all 4.
        hidden: The width of the dense layer.

    >>> network = ConvNetwork((3, 64, 64), latents=10)
    >>> mean, logvar = network.encode(torch.zeros(5, 3, 64, 64))
    >>> mean.shape, network.decode(mean).shape
    (torch.Size([5, 10]), torch.Size([5, 3, 64, 64]))
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        latents: int,
        channels: Sequence[int] = (32, 32, 64, 64),
        kernels: Sequence[int] = (4, 4, 2, 2),
        hidden: int = 256,
    ) -> None:
        super().__init__()
        _check_layers(shape, channels, kernels)
        hidden = checked(Count, "network.hidden", hidden, le=100_000)
        self.shape = tuple(shape)
        self.has_cpu_kernels = cpu.supports(channels, kernels)
        widths = [shape[0], *channels]
        shrink = 2 ** len(channels)
        self.feature_shape = (shape[1] // shrink, shape[2] // shrink, widths[-1])
        features = math.prod(self.feature_shape)

        self.encoder_convolutions = nn.ModuleList(
            nn.Conv2d(*pair, kernel, stride=2, padding=kernel // 2 - 1)
            for pair, kernel in zip(pairwise(widths), kernels, strict=True)
        )
        self.encoder_dense = nn.Linear(features, hidden)
        self.encoder_mean = nn.Linear(hidden, latents)
        self.encoder_logvar = nn.Linear(hidden, latents)
        self.decoder_dense = nn.ModuleList([nn.Linear(latents, hidden), nn.Linear(hidden, features)])
        self.decoder_convolutions = nn.ModuleList(
            nn.ConvTranspose2d(*pair, 4, stride=2, padding=1) for pair in pairwise(reversed(widths))
        )
        initialise_glorot(self)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Do the same as `encode` on `images`."""
        return self.encode(images)

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the posterior's mean and log-variance for `images`."""
        if images.shape[-3:] != self.shape:
            raise ValueError(
                f"The network takes images of shape {self.shape}, not {tuple(images.shape[-3:])}."
            )
        features = cpu.through(images, *self.encoder_convolutions, fast=self.has_cpu_kernels).relu()
        features = cpu.through(features.movedim(-3, -1).flatten(-3), self.encoder_dense).relu()
        return self.encoder_mean(features), self.encoder_logvar(features)

    def decode(self, z: Tensor) -> Tensor:
        """Return the logits of codes `z`."""
        narrow, *wide = self.decoder_dense
        features = cpu.through(narrow(z).relu(), *wide).relu()
        features = features.reshape(-1, *self.feature_shape).movedim(-1, -3)
        return cpu.through(features, *self.decoder_convolutions, fast=self.has_cpu_kernels)


class MLPNetwork(Network):
    """Dense layers with ReLU, mirrored by the decoder. It takes vectors, and images too.

    The layers work on standardised values, so that data in any units trains. The encoder takes the data as
    it is, and with `likelihood=mse` the decoder gives it back in its own units.

    Args:
        shape: The shape of one example.
        latents: The number of latents.
        hidden: The widths of the encoder's hidden layers.

    >>> network = MLPNetwork((50,), latents=4, hidden=[16])
    >>> mean, logvar = network.encode(torch.zeros(5, 50))
    >>> mean.shape, network.decode(mean).shape
    (torch.Size([5, 4]), torch.Size([5, 50]))
    """

    input_centre: Tensor
    input_spread: Tensor
    output_centre: Tensor
    output_spread: Tensor

    def __init__(self, shape: tuple[int, ...], latents: int, hidden: Sequence[int] = (256, 256)) -> None:
        super().__init__()
        if not isinstance(hidden, list | tuple):
            raise InputError(f"network.hidden must list the layers' widths, as in [256,256], not {hidden!r}.")
        self.shape = tuple(shape)
        widths = [
            math.prod(shape),
            *(checked(Count, "Each of network.hidden", width, le=100_000) for width in hidden),
        ]
        self.encoder = _dense_layers([*widths, 2 * latents])
        self.decoder = _dense_layers([latents, *reversed(widths)])
        initialise_glorot(self)
        for side in ("input", "output"):
            self.register_buffer(f"{side}_centre", torch.zeros(self.shape))
            self.register_buffer(f"{side}_spread", torch.ones(()))

    def standardise(self, examples: Tensor, *, output: bool) -> None:
        """Take each feature's mean and one spread from `examples`, for the input and perhaps the `output`.

        The features share the spread, since one that is 0 in nearly all rows has none to speak of.
        """
        centre = examples.mean(0)
        spread = (examples - centre).double().square().mean().sqrt()
        self.input_centre.copy_(centre)
        self.input_spread.copy_(torch.where(spread > 0, spread, 1))
        if output:
            self.output_centre.copy_(self.input_centre)
            self.output_spread.copy_(self.input_spread)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Do the same as `encode` on `images`."""
        return self.encode(images)

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the posterior's mean and log-variance for `images`."""
        standard = (images - self.input_centre) / self.input_spread
        mean, logvar = self.encoder(standard.flatten(-len(self.shape))).chunk(2, dim=-1)
        return mean, logvar

    def decode(self, z: Tensor) -> Tensor:
        """Return the logits of codes `z`, or with `likelihood=mse` the values."""
        standard: Tensor = self.decoder(z).unflatten(-1, self.shape)
        return self.output_centre + self.output_spread * standard


def _dense_layers(widths: Sequence[int]) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def _check_layers(shape: tuple[int, ...], channels: Sequence[int], kernels: Sequence[int]) -> None:
    if len(shape) != 3:
        raise InputError("network=conv takes images, and the dataset is a table of vectors. Use network=mlp.")
    lists = isinstance(channels, list | tuple) and isinstance(kernels, list | tuple)
    if not lists or not channels or len(channels) != len(kernels):
        raise InputError(
            f"network.channels and network.kernels must be lists of one length, not {channels} and {kernels}."
        )
    for width, kernel in zip(channels, kernels, strict=True):
        checked(Count, "Each of network.channels", width, le=100_000)
        if checked(Count, "Each of network.kernels", kernel, le=1000) % 2:
            raise InputError(f"network.kernels must be even, not {kernel}.")
    shrink = 2 ** len(channels)
    if shape[1] % shrink or shape[2] % shrink:
        raise InputError(
            f"{len(channels)} convolutions need image sides that are multiples of {shrink}, not "
            f"{shape[1]} x {shape[2]}. Change dataset.size or network.channels."
        )
