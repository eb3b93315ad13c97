"""The study's convolutional encoder and decoder (Locatello et al. 2019, Table 2)."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from disweep.common import checks
from disweep.common.errors import InputError
from disweep.models import cpu
from disweep.models.base import Network


def initialise_glorot(module: nn.Module) -> None:
    """Glorot-uniform weights and zero biases: TensorFlow's default, which is not PyTorch's."""
    for parameter in module.parameters():
        if parameter.ndim > 1:
            nn.init.xavier_uniform_(parameter)
        else:
            nn.init.zeros_(parameter)


class ConvNetwork(Network):
    """Convolutions of stride 2 and a dense layer, mirrored by the decoder, with ReLU throughout.

    The dense layers see features in height, width, channel order, as the reference's do. That is also
    their order in memory, so flattening copies nothing. `cpu.through(x, a, b)` is `b(a(x).relu())`.
    """

    def __init__(
        self,
        shape: tuple[int, int, int],
        latents: int,
        channels: Sequence[int] = (32, 32, 64, 64),
        kernels: Sequence[int] = (4, 4, 2, 2),
        hidden: int = 256,
    ) -> None:
        super().__init__()
        _check_layers(shape, channels, kernels)
        hidden = checks.whole("network.hidden", hidden)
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
        return self.encode(images)

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        if images.shape[-3:] != self.shape:
            raise ValueError(
                f"The network takes images of shape {self.shape}, not {tuple(images.shape[-3:])}."
            )
        features = cpu.through(images, *self.encoder_convolutions, fast=self.has_cpu_kernels).relu()
        features = cpu.through(features.movedim(-3, -1).flatten(-3), self.encoder_dense).relu()
        return self.encoder_mean(features), self.encoder_logvar(features)

    def decode(self, z: Tensor) -> Tensor:
        narrow, *wide = self.decoder_dense
        features = cpu.through(narrow(z).relu(), *wide).relu()
        features = features.reshape(-1, *self.feature_shape).movedim(-1, -3)
        return cpu.through(features, *self.decoder_convolutions, fast=self.has_cpu_kernels)


def _check_layers(shape: tuple[int, int, int], channels: Sequence[int], kernels: Sequence[int]) -> None:
    lists = isinstance(channels, list | tuple) and isinstance(kernels, list | tuple)
    if not lists or not channels or len(channels) != len(kernels):
        raise InputError(
            f"network.channels and network.kernels must be lists of one length, not {channels} and {kernels}."
        )
    for width, kernel in zip(channels, kernels, strict=True):
        checks.whole("Each of network.channels", width)
        if checks.whole("Each of network.kernels", kernel) % 2:
            raise InputError(f"network.kernels must be even, not {kernel}.")
    shrink = 2 ** len(channels)
    if shape[1] % shrink or shape[2] % shrink:
        raise InputError(
            f"{len(channels)} convolutions need image sides that are multiples of {shrink}, not "
            f"{shape[1]} x {shape[2]}. Change dataset.size or network.channels."
        )
