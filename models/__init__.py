"""Networks, objectives, samplers and the training step.

These names are what a new method builds on; docs/your-method.md shows how.
"""

from disweep.models.base import Batch, Draw, Network, Objective, Posterior, Sampler

__all__ = ["Batch", "Draw", "Network", "Objective", "Posterior", "Sampler"]
