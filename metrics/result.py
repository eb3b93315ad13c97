"""What a metric returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

NEEDS_TWO_LATENTS = "It compares latents, and there is only one."
NEEDS_TWO_FACTORS = "It compares factors, and only one varies."


@dataclass
class MetricResult:
    """The scores of one metric on one representation."""

    values: dict[str, float | None] = field(default_factory=dict)
    """By score key; None where the score is undefined."""
    reasons: dict[str, str] = field(default_factory=dict)
    """Why each None is one."""
    matrices: dict[str, Floats] = field(default_factory=dict)
    """What the scores were computed from, each of shape (latents, factors)."""
    warnings: list[str] = field(default_factory=list)

    def without(self, key: str, reason: str) -> "MetricResult":
        """Mark `key` as undefined, and return this result."""
        self.values[key] = None
        self.reasons[key] = reason
        return self
