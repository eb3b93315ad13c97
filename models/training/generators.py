"""A run's own state of the process-wide generators, which dropout, `torch.randn` and `np.random` draw from.

Runs share a process, so with one state between them a run's numbers would depend on its companions.
"""

import random
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

# NumPy's stubs lack the functions that swap its generator.
_numpy: Any = np.random

_NUMPY, _PYTHON = "random.global.numpy", "random.global.python"


class GlobalGenerators:
    """Generators with `seed` that stand in for Python's, NumPy's, and PyTorch's on the CPU and `device`."""

    def __init__(self, seed: int, device: torch.device | str = "cpu") -> None:
        self.cpu = torch.Generator().manual_seed(seed)
        self.gpu = None
        if (device := torch.device(device)).type == "cuda":
            # Making a tensor starts CUDA, whose list of default generators is empty until then.
            self.gpu = torch.Generator(torch.empty(0, device=device).device).manual_seed(seed)
        self._numpy = np.random.MT19937(seed)
        self._python = random.Random(seed).getstate()[1]

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Put these generators in the place of the process's, and the process's back afterwards."""
        cpu, numpy, python = torch.get_rng_state(), _numpy.get_bit_generator(), random.getstate()
        torch.set_rng_state(self.cpu.get_state())
        _numpy.set_bit_generator(self._numpy)
        random.setstate((python[0], self._python, None))
        if self.gpu is not None:
            # This shares the state and does not copy it, so a graph captured here goes on drawing from it.
            default = torch.cuda.default_generators[self.gpu.device.index]
            gpu = default.graphsafe_get_state()
            default.graphsafe_set_state(self.gpu)
        try:
            yield
        finally:
            self.cpu.set_state(torch.get_rng_state())
            self._python = random.getstate()[1]
            torch.set_rng_state(cpu)
            _numpy.set_bit_generator(numpy)
            random.setstate(python)
            if self.gpu is not None:
                default.graphsafe_set_state(gpu)

    def tensors(self) -> dict[str, Tensor]:
        """Return the states of NumPy's and Python's generators, for a checkpoint."""
        numpy = self._numpy.state["state"]
        words = np.append(numpy["key"].astype(np.int64), numpy["pos"])
        return {_NUMPY: torch.from_numpy(words), _PYTHON: torch.tensor(self._python)}

    def restore(self, snapshot: Mapping[str, Tensor]) -> None:
        """Take up the states that `tensors` gave to `snapshot`. Checkpoints of earlier releases have none."""
        if _NUMPY in snapshot:
            words = snapshot[_NUMPY].numpy()
            key, position = words[:-1].astype(np.uint32), int(words[-1])
            self._numpy.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": position}}
            self._python = tuple(snapshot[_PYTHON].tolist())


def seeded(seed: int, device: torch.device | str = "cpu") -> AbstractContextManager[None]:
    """Run a block with all process-wide generators freshly seeded, and leave the process's own untouched.

    Args:
        seed: What they are seeded with.
        device: If it is a GPU, its generator is seeded too.

    >>> with seeded(0):
    ...     first = torch.rand(()).item(), np.random.rand(), random.random()
    >>> with seeded(0):
    ...     first == (torch.rand(()).item(), np.random.rand(), random.random())
    True
    """
    return GlobalGenerators(seed, device).in_use()
