"""Drawing batches of images on the training device."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from disweep.models.base import Batch, Sampler

Render = Callable[[Tensor, Generator | None], Tensor]

_UPLOAD_BYTES = 256 << 20
_SHARE_OF_FREE_MEMORY = 0.6


class Images:
    """A dataset's stored rows and their renderer. Runs that share a device share one of these."""

    def __init__(self, stored: NDArray[np.uint8], render: Render, device: torch.device) -> None:
        self.stored, self.render, self.device = stored, render, device
        # On a CPU the memory map is used as it is, so that jobs on one node share its pages.
        self.resident = _upload(stored, device) if _fits(stored, device) else None

    def __len__(self) -> int:
        return len(self.stored)

    @property
    def index_device(self) -> torch.device:
        """Where row numbers must be drawn: beside the rows."""
        return self.device if self.resident is not None else torch.device("cpu")

    def take(self, rows: Tensor, generator: Generator | None) -> Tensor:
        if self.resident is not None:
            return self.render(self.resident[rows.to(self.device)], generator)
        stored = torch.from_numpy(self.stored[rows.numpy()])
        if self.device.type == "cuda":
            stored = stored.pin_memory().to(self.device, non_blocking=True)
        return self.render(stored, generator)


def _fits(stored: NDArray[np.uint8], device: torch.device) -> bool:
    if device.type == "cuda":
        return stored.nbytes < _SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(device)[0]
    return device.type == "meta"


def _upload(stored: NDArray[np.uint8], device: torch.device) -> Tensor:
    resident = torch.empty(stored.shape, dtype=torch.uint8, device=device)
    rows = max(1, _UPLOAD_BYTES // stored[0].nbytes)
    for start in range(0, len(stored), rows):
        resident[start : start + rows] = torch.from_numpy(np.array(stored[start : start + rows]))
    return resident


class Batches:
    """The images that a sampler chooses, with the noise that a step needs."""

    def __init__(
        self, images: Images, sampler: Sampler, size: int, latents: int, likelihood: str = "bernoulli"
    ) -> None:
        self.images, self.size, self.latents, self.likelihood = images, size, latents, likelihood
        self.sampler = sampler.to(images.index_device)
        devices = {"rows": images.index_device, "rendering": images.device, "noise": images.device}
        # The meta device, on which steps are tested without a GPU, has no generators.
        self.generators = {
            name: Generator(device) for name, device in devices.items() if device.type != "meta"
        }

    def seed(self, seed_of: Callable[[str], int]) -> None:
        for name, generator in self.generators.items():
            generator.manual_seed(seed_of(name))

    def draw(self, step: Tensor) -> Batch:
        stream, device = self.generators.get, self.images.device
        rows, labels, labelled = self.sampler.draw(self.size, step, stream("rows"))
        return Batch(
            self.images.take(rows, stream("rendering")),
            torch.randn(len(rows), self.latents, generator=stream("noise"), device=device),
            torch.rand(len(rows), self.latents, generator=stream("noise"), device=device),
            step,
            None if labels is None else labels.to(device),
            None if labelled is None else self.images.take(labelled, stream("rendering")),
            self.likelihood,
        )
