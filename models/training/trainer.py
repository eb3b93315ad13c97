"""One training step, and all the state that the next one depends on."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from disweep.common.console import warn, warn_once
from disweep.common.seeding import stream_seed
from disweep.models.networks import MLPNetwork
from disweep.models.training import capture
from disweep.models.training.attributes import Attributes
from disweep.models.training.batches import Batches
from disweep.models.training.generators import GlobalGenerators
from disweep.models.training.optimizers import Adam, OptimizerSpec, optimizers_for
from disweep.models.vae import VAE

_TOTAL = "total."
_ROWS_TO_STANDARDISE = 1024
# Marks a parameter that the steps have frozen or unfrozen.
_SWITCHED = "switched."
_HOST_GENERATORS = {
    "random.global.cpu": "PyTorch on the CPU",
    "random.global.numpy": "NumPy",
    "random.global.python": "Python's `random`",
}


class Trainer:
    """Trains one model. `update` never waits for the host and moves no state, so a GPU can replay it.

    Args:
        vae: The model, which is moved to the device of the batches.
        batches: What it trains on.
        seed: The run's seed, from which all its random streams follow.
        optimizer: How the weights are updated.
    """

    def __init__(self, vae: VAE, batches: Batches, *, seed: int, optimizer: OptimizerSpec) -> None:
        self.device = batches.images.device
        self.vae = vae.to(self.device)
        if isinstance(vae.network, MLPNetwork):
            vae.network.standardise(
                batches.examples(_ROWS_TO_STANDARDISE), output=batches.likelihood == "mse"
            )
        self.batches = batches
        self.seed = seed
        self.optimizers = optimizers_for(vae, optimizer)
        self._was_trained = {name: (each, each.requires_grad) for name, each in vae.named_parameters()}
        self._frozen = {name: each for name, each in vae.named_parameters() if not each.requires_grad}
        self.step = torch.zeros((), dtype=torch.int64, device=self.device)
        self.totals: dict[str, Tensor] = {}
        self.stream: torch.cuda.Stream | None = None
        self._replay: Callable[[], None] | None = None
        batches.seed(lambda name: stream_seed(seed, "training", name))
        self._globals = GlobalGenerators(stream_seed(seed, "training", "global"), self.device)
        # Swapping the generators shows in the time of a small step, and built-in parts never draw from them.
        parts = vae.network, vae.objective, batches.sampler
        is_built_in = all(type(part).__module__.startswith("disweep.") for part in parts)
        is_built_in &= all(isinstance(each, Adam) for each in self.optimizers)
        self._own_generators = nullcontext if is_built_in else self._globals.in_use
        streams = [*batches.generators.items(), ("global", self._globals.cpu), ("global", self._globals.gpu)]
        self.generators = {f"random.{name}.{each.device.type}": each for name, each in streams if each}
        self._names = list(self._tensors())
        self._attributes = self._attributes_now()
        self._rehearsed: tuple[dict[str, Tensor], dict[str, Tensor]] | None = None
        """The snapshots around a step that has been made ahead of its turn."""

    def _attributes_now(self) -> Attributes:
        return Attributes(
            network=self.vae.network, objective=self.vae.objective, sampler=self.batches.sampler
        )

    def start(self, *, cuda_graph: bool = True) -> None:
        """On a GPU, move to a stream of this run's own, and capture the step if that can be done."""
        if self.device.type == "cuda":
            self.stream = capture.unused_stream(self)
            with self.on_stream():
                self._replay = capture.trusted_replay(self, capture.as_graph) if cuda_graph else None
            self.wait()

    def rehearse(self) -> str | None:
        """Make an eager step, and say what it does on the host that a replay would leave out, if anything.

        Not all of Python's state can be put back. So such a step counts: the next `advance` takes its result.
        """
        before, attributes = self.snapshot(), self._attributes_now()
        self.update()
        after = self.snapshot()
        problems = [f"it changes `{path}` in Python" for path in attributes.changed_on_the_host()]
        for name, owner in _HOST_GENERATORS.items():
            if not torch.equal(before[name], after[name]):
                problems.append(f"it draws random numbers from {owner}")
        self.rewind(before)
        if not problems:
            return None
        self._rehearsed = before, after
        return f"{problems[0]}, which a replay would not repeat"

    @property
    def is_captured(self) -> bool:
        """Whether steps are replayed from a CUDA graph."""
        return self._replay is not None

    def on_stream(self) -> AbstractContextManager[Any]:
        """Enter the run's stream. Read the trainer's tensors within it, to come after the queued steps."""
        return nullcontext() if self.stream is None else torch.cuda.stream(self.stream)

    def wait(self) -> None:
        """Wait for the queued steps. Until they are done, the run's memory must not be freed."""
        if self.stream is not None:
            self.stream.synchronize()

    def advance(self) -> None:
        """Make one step, or queue it on the run's stream."""
        if self._rehearsed:
            self.rewind(self._rehearsed[1])
            return
        with self.on_stream():
            (self._replay or self.update)()

    def update(self) -> None:
        """Make one eager step on the current stream."""
        with self._own_generators():
            terms = self.vae(self.batches.draw(self.step))
            loss = terms["loss"] + terms["auxiliary"] if "auxiliary" in terms else terms["loss"]
            loss.backward()
            for optimizer in self.optimizers:
                optimizer.step()
        for name in (name for name, each in self._frozen.items() if each.grad is not None):
            warn_once(
                f"`{name}` was frozen when training began, so no optimiser trains it now. Create it with "
                "requires_grad=True, and freeze it in your `loss` until its turn comes."
            )
        for name, value in terms.items():
            self._total(name).add_(value.detach())
        self.step += 1

    def _total(self, name: str) -> Tensor:
        if name not in self.totals:
            self.totals[name] = torch.zeros((), device=self.device)
        return self.totals[name]

    def take_totals(self) -> dict[str, float]:
        """Return each term's sum since the last call. This is the one place that waits for the device."""
        names = sorted(self.totals)
        with self.on_stream():
            sums = torch.stack([self.totals[name] for name in names])
            for total in self.totals.values():
                total.zero_()
            return dict(zip(names, sums.tolist(), strict=True))

    def _tensors(self) -> dict[str, Tensor]:
        return {"step": self.step, **self.vae.state_dict()}

    def snapshot(self) -> dict[str, Tensor]:
        """Return a copy of all the state, on the CPU."""
        if self._rehearsed:
            return self._rehearsed[0]
        tensors = self._tensors() | {_TOTAL + name: total for name, total in self.totals.items()}
        for optimizer in self.optimizers:
            tensors |= optimizer.tensors()
        for name, (parameter, at_first) in self._was_trained.items():
            if parameter.requires_grad != at_first:
                tensors[_SWITCHED + name] = torch.zeros(())
        with self.on_stream():
            tensors |= self._attributes.tensors(self.device)
            copies = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
        return (
            copies
            | {name: each.get_state() for name, each in self.generators.items()}
            | self._globals.tensors()
        )

    def restore(self, snapshot: Mapping[str, Tensor]) -> None:
        """Go on from a checkpoint's `snapshot`, with a warning if it lacks state that the steps change."""
        if lost := self.rewind(snapshot):
            warn(
                f"The run resumes without `{lost[0]}`, which its steps change and a checkpoint cannot hold. "
                "If the loss depends on it, the numbers differ from an uninterrupted run's. Keep such state "
                "in a number or a tensor that is an attribute of your class."
            )

    @torch.no_grad()
    def rewind(self, snapshot: Mapping[str, Tensor]) -> list[str]:
        """Take up the state in `snapshot`. Returns the paths of changing attributes that it does not hold."""
        self._rehearsed = None
        with self.on_stream():
            for optimizer in self.optimizers:
                optimizer.restore(snapshot)
            for name, (parameter, at_first) in self._was_trained.items():
                parameter.requires_grad_(at_first != (_SWITCHED + name in snapshot))
            lost = self._attributes.restore(snapshot, self.device)
            tensors = self._tensors()
            for name in self._names:
                tensors[name].copy_(snapshot[name])
            for total in self.totals.values():
                total.zero_()
            for name, tensor in snapshot.items():
                if name.startswith(_TOTAL):
                    self._total(name.removeprefix(_TOTAL)).copy_(tensor)
        self._globals.restore(snapshot)
        for name, generator in self.generators.items():
            if name in snapshot:
                generator.set_state(snapshot[name])
            else:
                # The snapshot is from another kind of device, whose generator has another kind of state.
                generator.manual_seed(stream_seed(self.seed, name, str(int(snapshot["step"]))))
        return lost
