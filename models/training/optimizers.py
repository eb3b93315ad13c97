"""The optimisers of a run, with state that a checkpoint can hold as plain tensors."""

import inspect
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from disweep.common.errors import InputError
from disweep.models.training.attributes import LOST
from disweep.models.vae import VAE

_ADAM_DEFAULTS = {"betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0}
# What `torch.optim` calls with `fused=True`, after sorting its tensors anew at each step.
_ADAM_UPDATES: dict[type, Callable[..., None]] = {
    torch.optim.Adam: torch._fused_adam_,
    torch.optim.AdamW: torch._fused_adamw_,
}

_OF_PYTORCH = re.compile(r"(defaults|state|param_groups)$|_opt|_warned|_zero_grad")
"""The attributes that every optimiser has."""

Parameters = Iterable[tuple[str, nn.Parameter]]


class OptimizerSpec(NamedTuple):
    """An optimiser's class `kind`, the `settings` that it takes, and what makes its `schedule`."""

    kind: type
    settings: Mapping[str, Any]
    schedule: Callable[[torch.optim.Optimizer], Any] | None = None

    def build(self, parameters: Parameters) -> "Adam | AnyOptimizer":
        """Make the optimiser for those of the named `parameters` that are trained."""
        trained = {name: parameter for name, parameter in parameters if parameter.requires_grad}
        if (
            self.kind in _ADAM_UPDATES
            and not self.schedule
            and self.settings.keys() <= {"lr", *_ADAM_DEFAULTS}
        ):
            return Adam(trained, _ADAM_UPDATES[self.kind], **{**_ADAM_DEFAULTS, **self.settings})
        return AnyOptimizer(trained, self)

    def check(self, steps: int = 1) -> None:
        """Make one step on one weight, to refuse before a launch what would stop a run of `steps`."""
        if self.settings.get("capturable"):
            raise InputError(
                "optimizer.capturable is not needed: disweep captures Adam and AdamW on a GPU by itself, and "
                "no other optimizer. Remove the key."
            )
        weight = nn.Parameter(torch.zeros(2, 2))
        try:
            optimizer = self.build([("weight", weight)])
            weight.grad = torch.ones(2, 2)
            optimizer.step()
            optimizer.tensors()
            if (total := getattr(getattr(optimizer, "schedule", None), "total_steps", steps)) < steps:
                raise ValueError(f"its total steps are {total:,}, and the run has {steps:,}")
        except (TypeError, ValueError, RuntimeError, KeyError, AssertionError) as error:
            raise InputError(
                f"The optimizer {self.kind.__name__}{' or its schedule' if self.schedule else ''} does not "
                f"work with these settings: {str(error).rstrip('.')}. To leave one to the class, remove "
                "it, as with '~optimizer.eps'."
            ) from error


def optimizers_for(vae: VAE, spec: OptimizerSpec) -> "list[Adam | AnyOptimizer]":
    """Make the optimisers of the network and the objective of `vae`, as `spec` describes them.

    Weight decay is for the network, and not for a codebook or a critic.
    """
    for_objective = spec._replace(settings={**spec.settings, "weight_decay": 0})
    if adam := vae.objective.adam_settings():
        shared = {key: spec.settings[key] for key in ("lr", "betas", "eps") if key in spec.settings}
        for_objective = OptimizerSpec(torch.optim.Adam, {**shared, **adam})
    parts = ((spec, vae.network, "network"), (for_objective, vae.objective, "objective"))
    return [
        each.build(part.named_parameters(name))
        for each, part, name in parts
        if any(parameter.requires_grad for parameter in part.parameters())
    ]


class Adam:
    """Adam or AdamW with its state allocated up front.

    `torch.optim.Adam` makes its state at the first step and replaces it on loading. A captured step needs
    tensors that exist beforehand and never move, so this keeps them itself and calls PyTorch's own update.

    Args:
        parameters: What is trained, by name.
        update: PyTorch's fused update.
        **settings: `lr`, `betas`, `eps` and `weight_decay`.
    """

    can_be_captured = True

    def __init__(
        self, parameters: dict[str, nn.Parameter], update: Callable[..., None], **settings: Any
    ) -> None:
        self.parameters, self._update = parameters, update
        betas = settings.pop("betas")
        self._settings = {k: float(v) for k, v in {"beta1": betas[0], "beta2": betas[1], **settings}.items()}
        # One tensor holds every parameter's count of updates, so that one addition advances them all.
        self._counts = torch.zeros(len(parameters), device=next(iter(parameters.values())).device)
        self.state: dict[str, Tensor] = {}
        # A GPU's kernel takes tensors of one type.
        self._by_type: dict[torch.dtype, list[tuple[Tensor, Tensor, Tensor, Tensor]]] = {}
        for (name, parameter), updates in zip(parameters.items(), self._counts, strict=True):
            average, square = torch.zeros_like(parameter), torch.zeros_like(parameter)
            self.state |= {f"{name}.average": average, f"{name}.square": square, f"{name}.updates": updates}
            self._by_type.setdefault(parameter.dtype, []).append((parameter, average, square, updates))

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients and clear them."""
        for group in self._by_type.values():
            moved = [(*each, gradient) for each in group if (gradient := each[0].grad) is not None]
            if not moved:
                continue
            parameters, averages, squares, updates, gradients = zip(*moved, strict=True)
            for counts in [self._counts] if len(moved) == len(self.parameters) else updates:
                counts.add_(1)
            self._update(
                parameters,
                gradients,
                averages,
                squares,
                [],
                updates,
                amsgrad=False,
                maximize=False,
                **self._settings,
            )
            for parameter in parameters:
                parameter.grad = None

    def tensors(self) -> dict[str, Tensor]:
        """Return the state by name, for a checkpoint."""
        return {f"adam.{name}": tensor for name, tensor in self.state.items()}

    def restore(self, snapshot: Mapping[str, Tensor]) -> None:
        """Take up the state that `tensors` gave to `snapshot`."""
        for name, tensor in self.tensors().items():
            tensor.copy_(snapshot[name])
        for parameter in self.parameters.values():
            parameter.grad = None


class AnyOptimizer:
    """Any optimiser of `parameters` that `spec` describes. Its state must be tensors and numbers."""

    can_be_captured = False

    def __init__(self, parameters: dict[str, nn.Parameter], spec: OptimizerSpec) -> None:
        self.parameters, self._spec = parameters, spec
        self._group = f"optimizer.{next(iter(parameters))}.group"
        self._start()

    def _start(self) -> None:
        takes = inspect.signature(self._spec.kind).parameters
        # Every config has Adam's keys. They are passed over if they were left alone and do not apply.
        settings = {
            key: value
            for key, value in self._spec.settings.items()
            if key in takes or key not in _ADAM_DEFAULTS or value != _ADAM_DEFAULTS[key]
        }
        self._optimizer = self._spec.kind(list(self.parameters.values()), **settings)
        self.schedule = self._spec.schedule(self._optimizer) if self._spec.schedule else None
        self._optimizer.zero_grad()

    def step(self) -> None:
        """Apply the gradients, clear them, and step the schedule."""
        self._optimizer.step()
        self._optimizer.zero_grad()
        if self.schedule is not None:
            self.schedule.step()

    def tensors(self) -> dict[str, Tensor]:
        """Return the state by name, for a checkpoint."""
        (group,) = self._optimizer.param_groups
        # Some optimisers keep a count or an estimate beside their settings.
        holders = {self._group: {k: v for k, v in group.items() if isinstance(v, int | float | Tensor)}}
        own = {key: value for key, value in vars(self._optimizer).items() if not _OF_PYTORCH.match(key)}
        holders[f"{self._group}.attributes"] = {
            k: v for k, v in own.items() if isinstance(v, int | float | Tensor)
        }
        holders[f"{self._group}.state"] = {
            k: v for k, v in self._optimizer.state.items() if isinstance(k, str)
        }
        for name, parameter in self.parameters.items():
            holders[f"optimizer.{name}"] = self._optimizer.state.get(parameter, {})
        tensors = {
            f"{LOST}optimizer.{key}": torch.zeros(())
            for key, value in own.items()
            if self._hides_state(value)
        }
        for prefix, holder in holders.items():
            for key, value in holder.items():
                if isinstance(value, Tensor):
                    tensors[f"{prefix}/{key}/tensor"] = value.detach()
                elif isinstance(value, int | float):
                    kind = torch.float64 if isinstance(value, float) else None
                    tensors[f"{prefix}/{key}/number"] = torch.tensor(value, dtype=kind)
                elif value is not None and prefix == f"{self._group}.state":
                    tensors[f"{LOST}optimizer.state.{key}"] = torch.zeros(())
                elif value is not None:
                    raise TypeError(
                        f"its state `{key}` is neither a tensor nor a number, so it cannot be kept"
                    )
        return tensors

    def _hides_state(self, attribute: Any) -> bool:
        """A wrapper such as Lookahead has another optimiser, or its own copies of the weights."""
        if isinstance(attribute, torch.optim.Optimizer):
            return attribute.state is not self._optimizer.state and bool(attribute.state)
        return isinstance(attribute, list | dict | deque) and bool(attribute)

    def restore(self, snapshot: Mapping[str, Tensor]) -> None:
        """Take up the state that `tensors` gave to `snapshot`."""
        self._start()
        shared: dict[str, Any] = {
            self._group: self._optimizer.param_groups[0],
            f"{self._group}.attributes": vars(self._optimizer),
            f"{self._group}.state": self._optimizer.state,
        }
        device = next(iter(self.parameters.values())).device
        # A schedule's own state holds functions, so it is stepped to where it was instead.
        if self.schedule is not None:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                for _ in range(int(snapshot["step"])):
                    self.schedule.step()
        for stored, tensor in snapshot.items():
            if not stored.startswith("optimizer."):
                continue
            prefix, key, kind = stored.rsplit("/", 2)
            value: Any = tensor.item() if kind == "number" else tensor.clone()
            if prefix in shared:
                # A tensor without axes computes with those of any device.
                shared[prefix][key] = value.to(device) if tensor.ndim and kind == "tensor" else value
            elif (parameter := self.parameters.get(prefix.removeprefix("optimizer."))) is not None:
                if kind == "tensor" and tensor.shape == parameter.shape and key != "step":
                    # The parameter's layout in memory decides the last bits of an update.
                    value = torch.empty_like(parameter, dtype=tensor.dtype).copy_(tensor)
                elif kind == "tensor" and (key != "step" or self._spec.settings.get("fused")):
                    # As in PyTorch's `load_state_dict`: only a fused optimiser counts steps on the device.
                    value = tensor.to(parameter.device, copy=True)
                self._optimizer.state[parameter][key] = value
