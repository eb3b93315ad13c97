"""Replaying a step as a CUDA graph.

The networks are so small that an eager step is bound by its kernel launches. A replay is one launch, and
runs on different streams overlap.
"""

import logging
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING
from weakref import WeakSet

import torch
from torch import Tensor

if TYPE_CHECKING:
    from disweep.models.training.trainer import Trainer

log = logging.getLogger(__name__)

Step = Callable[[], None]

_EAGER = "Training eagerly, which is slower, because the step could not be captured: %s"
_TRIAL_STEPS = 3
# Kernels that add in a free order differ in their last bits, and Adam magnifies that where a gradient is
# near 0. Other batches or noise, or an update that is missing, make a far larger difference.
_LOSS_TOLERANCE = 2e-3
_MOVEMENT_TOLERANCE = 0.1


_live_trainers: "WeakSet[Trainer]" = WeakSet()


def unused_stream(trainer: "Trainer") -> torch.cuda.Stream:
    """Return a stream for `trainer` that no other run holds.

    PyTorch hands out 32 streams in turn, and a long run may still hold the one that comes round again.
    """
    streams = [torch.cuda.Stream(trainer.device)]
    while len(streams) < 32 and any(other.stream == streams[-1] for other in _live_trainers):
        streams.append(torch.cuda.Stream(trainer.device))
    _live_trainers.add(trainer)
    streams[-1].wait_stream(torch.cuda.current_stream(trainer.device))
    return streams[-1]


def as_graph(trainer: "Trainer") -> Step:
    """Capture the step of `trainer` as a CUDA graph, or raise RuntimeError with the reason."""
    if not all(optimizer.can_be_captured for optimizer in trainer.optimizers):
        raise RuntimeError("only Adam and AdamW, without a schedule, keep all their state on the GPU")
    if trainer.batches.images.resident is None:
        raise RuntimeError("the dataset does not fit on the GPU, so batches come from the host")
    # A step that waits for the host would break off the capture and leave the generators unusable, so it
    # has to be found out beforehand.
    before = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.update()
    finally:
        torch.cuda.set_sync_debug_mode(before)
    graph = torch.cuda.CUDAGraph()
    for generator in trainer.generators.values():
        if generator.device.type == "cuda":
            graph.register_generator_state(generator)
    # Capturing on the run's own stream gives it its own cuBLAS workspace, which concurrent replays need.
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream(), capture_error_mode="thread_local"):
        trainer.update()
    return graph.replay


def trusted_replay(trainer: "Trainer", capture: Callable[["Trainer"], Step]) -> Step | None:
    """Return the step that `capture` makes of `trainer`, or None if it differs from the eager step.

    The trainer goes on from where it was.
    """
    start = trainer.snapshot()
    if problem := trainer.rehearse():
        log.warning(_EAGER, problem)
        return None

    def trial(step: Step) -> dict[str, Tensor]:
        trainer.rewind(start)
        for _ in range(_TRIAL_STEPS):
            step()
        return trainer.snapshot()

    # The eager trial is also the warm-up that a capture needs.
    eager = trial(trainer.update)
    try:
        replay = capture(trainer)
        problem = _mismatch(start, eager, trial(replay))
    except Exception as error:
        problem = str(error).strip().partition("\n")[0] or type(error).__name__
    trainer.rewind(start)
    if problem:
        log.warning(_EAGER, problem)
        return None
    return replay


def _mismatch(
    start: Mapping[str, Tensor], eager: Mapping[str, Tensor], replayed: Mapping[str, Tensor]
) -> str | None:
    if not torch.equal(eager["step"], replayed["step"]):
        return "its step counter differs from the eager one"
    for name in ("total.reconstruction", "total.kl", "total.loss"):
        if name in eager and not torch.allclose(
            replayed[name], eager[name], rtol=_LOSS_TOLERANCE, atol=_LOSS_TOLERANCE
        ):
            return f"its {name.removeprefix('total.')} differs from the eager one"
    for part in ("network.", "objective."):
        names = [name for name in start if name.startswith(part)]
        moved = sum(float((eager[name].float() - start[name].float()).square().sum()) for name in names)
        apart = sum(float((eager[name].float() - replayed[name].float()).square().sum()) for name in names)
        if not apart <= _MOVEMENT_TOLERANCE**2 * moved:
            return f"its update of the {part.rstrip('.')} differs from the eager one"
    return None
