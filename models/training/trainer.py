"""One training step, and all the state that the next one depends on."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from disweep.common.seeding import stream_seed
from disweep.models.training import capture
from disweep.models.training.batches import Batches
from disweep.models.training.optimizers import OptimizerSpec, optimizers_for
from disweep.models.vae import VAE

_TOTAL = "total."


class Trainer:
    """Nothing in `update` waits for the host, and its state never moves, so a GPU can replay it."""

    def __init__(self, vae: VAE, batches: Batches, *, seed: int, optimizer: OptimizerSpec) -> None:
        self.device = batches.images.device
        self.vae = vae.to(self.device)
        self.batches = batches
        self.seed = seed
        self.optimizers = optimizers_for(vae, optimizer)
        self.step = torch.zeros((), dtype=torch.int64, device=self.device)
        self.totals: dict[str, Tensor] = {}
        self.stream: torch.cuda.Stream | None = None
        self._replay: Callable[[], None] | None = None
        batches.seed(lambda name: stream_seed(seed, "training", name))
        # For a user's dropout or torch.randn, which draw from the process's own generators.
        self._shared_generators = [torch.default_generator]
        if self.device.type == "cuda":
            self._shared_generators.append(torch.cuda.default_generators[self.step.device.index])
        for generator in self._shared_generators:
            generator.manual_seed(stream_seed(seed, "training", "global"))

    def start(self, *, cuda_graph: bool = True) -> None:
        """On a GPU, move to a stream of this run's own, and capture the step if that can be done."""
        if self.device.type == "cuda":
            self.stream = capture.unused_stream(self)
            with self.on_stream():
                self._replay = capture.trusted_replay(self, capture.as_graph) if cuda_graph else None

    @property
    def is_captured(self) -> bool:
        return self._replay is not None

    def on_stream(self) -> AbstractContextManager[Any]:
        """Whatever reads the trainer's tensors must do so within this, to come after the queued steps."""
        return nullcontext() if self.stream is None else torch.cuda.stream(self.stream)

    def advance(self) -> None:
        with self.on_stream():
            (self._replay or self.update)()

    def update(self) -> None:
        terms = self.vae(self.batches.draw(self.step))
        loss = terms["loss"] + terms["auxiliary"] if "auxiliary" in terms else terms["loss"]
        loss.backward()
        for optimizer in self.optimizers:
            optimizer.step()
        for name, value in terms.items():
            self._total(name).add_(value.detach())
        self.step += 1

    def _total(self, name: str) -> Tensor:
        if name not in self.totals:
            self.totals[name] = torch.zeros((), device=self.device)
        return self.totals[name]

    def take_totals(self) -> dict[str, float]:
        """Each term's sum since the last call. This is the one place that waits for the device."""
        names = sorted(self.totals)
        with self.on_stream():
            sums = torch.stack([self.totals[name] for name in names]).tolist()
            for total in self.totals.values():
                total.zero_()
        return dict(zip(names, sums, strict=True))

    def _tensors(self) -> dict[str, Tensor]:
        return {"step": self.step, **self.vae.state_dict()}

    def _generators(self) -> dict[str, torch.Generator]:
        generators = [
            *self.batches.generators.items(),
            *(("global", each) for each in self._shared_generators),
        ]
        return {f"random.{name}.{each.device.type}": each for name, each in generators}

    def snapshot(self) -> dict[str, Tensor]:
        """A copy of the state, on the CPU."""
        tensors = self._tensors() | {_TOTAL + name: total for name, total in self.totals.items()}
        for optimizer in self.optimizers:
            tensors |= optimizer.tensors()
        with self.on_stream():
            copies = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
        return copies | {name: generator.get_state() for name, generator in self._generators().items()}

    @torch.no_grad()
    def restore(self, snapshot: Mapping[str, Tensor]) -> None:
        for optimizer in self.optimizers:
            optimizer.restore(snapshot)
        for name, tensor in self._tensors().items():
            tensor.copy_(snapshot[name])
        for total in self.totals.values():
            total.zero_()
        for name, tensor in snapshot.items():
            if name.startswith(_TOTAL):
                self._total(name.removeprefix(_TOTAL)).copy_(tensor)
        for name, generator in self._generators().items():
            if name in snapshot:
                generator.set_state(snapshot[name])
            else:
                # The snapshot is from another kind of device, whose generator has another kind of state.
                generator.manual_seed(stream_seed(self.seed, name, str(int(snapshot["step"]))))
