"""The ways of choosing a step's rows."""

import torch
from torch import Generator, Tensor

from disweep.models.base import Draw, Sampler


class Uniform(Sampler):
    """Every row with the same chance, with replacement, as in the study."""

    def draw(self, size: int, step: Tensor, generator: Generator | None) -> Draw:
        picks = torch.randint(len(self.rows), (size,), generator=generator, device=self.rows.device)
        return Draw(self.rows[picks])
