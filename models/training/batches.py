"""Drawing batches of images on the training device."""

import gc
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from disweep.models.base import Batch, Sampler

Render = Callable[[Tensor, Generator | None], Tensor]

_UPLOAD_BYTES = 256 << 20
_SHARE_OF_FREE_MEMORY = 0.6


class Images:
    """A dataset's rows on their way to a device. Runs that share the device share one of these.

    Args:
        stored: The rows, as the dataset stores them.
        render: Turns stored rows into what the model sees.
        device: Where training happens. The rows are kept there if they fit.
    """

    def __init__(self, stored: NDArray[Any], render: Render, device: torch.device) -> None:
        self.stored, self.render, self.device = stored, render, device
        # On a CPU the memory map is used as it is, so that jobs on one node share its pages.
        self.resident = _upload(stored, device) if _fits(stored, device) else None

    def __len__(self) -> int:
        return len(self.stored)

    def take(self, rows: Tensor, generator: Generator | None) -> Tensor:
        """Render the images of `rows`, with any colours or noise from `generator`."""
        if self.resident is not None:
            return self.render(self.resident[rows.to(self.device)], generator)
        stored = torch.from_numpy(self.stored[rows.cpu().numpy()])
        if self.device.type == "cuda":
            stored = stored.pin_memory().to(self.device, non_blocking=True)
        return self.render(stored, generator)


def _fits(stored: NDArray[Any], device: torch.device) -> bool:
    if device.type != "cuda":
        return device.type == "meta"

    def has_room() -> bool:
        return stored.nbytes < _SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(device)[0]

    if not has_room():
        # The driver counts PyTorch's cached blocks as used, and those may have held the last dataset.
        gc.collect()
        torch.cuda.empty_cache()
    return has_room()


def _upload(stored: NDArray[Any], device: torch.device) -> Tensor:
    resident = torch.empty(stored.shape, dtype=torch.from_numpy(np.array(stored[:1])).dtype, device=device)
    rows = max(1, _UPLOAD_BYTES // stored[0].nbytes)
    for start in range(0, len(stored), rows):
        resident[start : start + rows] = torch.from_numpy(np.array(stored[start : start + rows]))
    return resident


class Batches:
    """The images that a sampler chooses, with the noise that a step needs.

    Args:
        images: The dataset.
        sampler: Chooses the rows. It may have state, so no other `Batches` may use it.
        size: The batch size.
        latents: The width of the noise.
        likelihood: The name of the reconstruction loss.
    """

    def __init__(
        self, images: Images, sampler: Sampler, size: int, latents: int, likelihood: str = "bernoulli"
    ) -> None:
        self.images, self.size, self.latents, self.likelihood = images, size, latents, likelihood
        # Also for a dataset that stays on the host, so that a seed's batches do not depend on free memory.
        self.sampler = sampler.to(images.device)
        # The meta device, on which steps are tested without a GPU, has no generators.
        streams = () if images.device.type == "meta" else ("rows", "rendering", "noise")
        self.generators = {name: Generator(images.device) for name in streams}

    def seed(self, seed_of: Callable[[str], int]) -> None:
        """Seed each random stream with what `seed_of` gives for its name."""
        for name, generator in self.generators.items():
            generator.manual_seed(seed_of(name))

    def examples(self, most: int) -> Tensor:
        """Render up to `most` rows, picked among those that training may see. No stream is disturbed."""
        rows, generator = self.sampler.rows.cpu(), Generator(self.images.device).manual_seed(0)
        picks = torch.randperm(len(rows), generator=Generator().manual_seed(0))[:most]
        return self.images.take(rows[picks], generator)

    def draw(self, step: Tensor) -> Batch:
        """Draw the batch of `step`."""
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
