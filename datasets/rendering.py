"""From stored rows to the float images that a model sees, by tensor operations on its device."""

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn import functional

from disweep.datasets.base import Render


def renderer(device: torch.device, *, size: int) -> Render:
    bits_of_byte = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    bits = torch.tensor(bits_of_byte, dtype=torch.float32, device=device)

    def render(stored: Tensor, generator: Generator | None) -> Tensor:
        if stored.ndim == 2:
            images = functional.embedding(stored.int(), bits).view(-1, size, size, 1)
        else:
            images = stored.float().div_(255)
        return images.permute(0, 3, 1, 2)

    return render
