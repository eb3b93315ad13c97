"""Adam with its state allocated up front.

`torch.optim.Adam` makes its state at the first step and replaces it on loading. A captured step needs
tensors that exist beforehand and never move, so this keeps them itself and calls PyTorch's own update.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class Adam:
    def __init__(
        self, parameters: Iterable[tuple[str, nn.Parameter]], lr: float, betas: Sequence[float], eps: float
    ) -> None:
        self.parameters = {name: parameter for name, parameter in parameters if parameter.requires_grad}
        self.lr, self.betas, self.eps = float(lr), betas, float(eps)
        # The meta device, on which steps are tested without a GPU, has no fused kernel.
        self.fused = not any(parameter.is_meta for parameter in self.parameters.values())
        self.state: dict[str, Tensor] = {}
        for name, parameter in self.parameters.items():
            self.state[f"{name}.average"] = torch.zeros_like(parameter)
            self.state[f"{name}.square"] = torch.zeros_like(parameter)
            self.state[f"{name}.updates"] = torch.zeros((), device=parameter.device if self.fused else "cpu")

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients and clear them."""
        moved = {name: (p, p.grad) for name, p in self.parameters.items() if p.grad is not None}
        if not moved:
            return
        adam(
            [parameter for parameter, _ in moved.values()],
            [gradient for _, gradient in moved.values()],
            [self.state[f"{name}.average"] for name in moved],
            [self.state[f"{name}.square"] for name in moved],
            [],
            [self.state[f"{name}.updates"] for name in moved],
            fused=self.fused,
            amsgrad=False,
            beta1=float(self.betas[0]),
            beta2=float(self.betas[1]),
            lr=self.lr,
            weight_decay=0.0,
            eps=self.eps,
            maximize=False,
        )
        self.clear_gradients()

    def clear_gradients(self) -> None:
        for parameter in self.parameters.values():
            parameter.grad = None
