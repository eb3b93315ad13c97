"""One training step, and all the state that the next one depends on."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from disweep.models.adam import Adam
from disweep.models.batches import Batches
from disweep.models.vae import VAE
from disweep.seeding import stream_seed

_TOTAL = "total."


class Trainer:
    """Nothing in `update` waits for the host, and its state never moves, so a GPU can replay it."""

    def __init__(self, vae: VAE, batches: Batches, *, seed: int, adam: Mapping[str, Any]) -> None:
        self.device = batches.images.device
        self.vae = vae.to(self.device)
        self.batches = batches
        self.seed = seed
        self.optimizers = [
            Adam(vae.network.named_parameters("network"), **adam),
            Adam(vae.objective.named_parameters("objective"), **{**adam, **vae.objective.adam_settings()}),
        ]
        self.step = torch.zeros((), dtype=torch.int64, device=self.device)
        self.totals: dict[str, Tensor] = {}
        batches.seed(lambda name: stream_seed(seed, "training", name))
        # For a user's dropout or torch.randn, which draw from the process's own generators.
        self._shared_generators = [torch.default_generator]
        if self.device.type == "cuda":
            self._shared_generators.append(torch.cuda.default_generators[self.step.device.index])
        for generator in self._shared_generators:
            generator.manual_seed(stream_seed(seed, "training", "global"))

    def update(self) -> None:
        terms = self.vae(*self.batches.draw(), self.step)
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
        sums = torch.stack([self.totals[name] for name in names]).tolist()
        for total in self.totals.values():
            total.zero_()
        return dict(zip(names, sums, strict=True))

    def _tensors(self) -> dict[str, Tensor]:
        tensors = {"step": self.step, **self.vae.state_dict()}
        for optimizer in self.optimizers:
            tensors |= {f"adam.{name}": tensor for name, tensor in optimizer.state.items()}
        return tensors

    def _generators(self) -> dict[str, torch.Generator]:
        generators = [
            *self.batches.generators.items(),
            *(("global", each) for each in self._shared_generators),
        ]
        return {f"random.{name}.{each.device.type}": each for name, each in generators}

    def snapshot(self) -> dict[str, Tensor]:
        """A copy of the state, on the CPU."""
        tensors = self._tensors() | {_TOTAL + name: total for name, total in self.totals.items()}
        copies = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
        return copies | {name: generator.get_state() for name, generator in self._generators().items()}

    @torch.no_grad()
    def restore(self, snapshot: Mapping[str, Tensor]) -> None:
        for optimizer in self.optimizers:
            optimizer.clear_gradients()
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
