"""Networks, objectives and the training loop.

`Objective`, `Posterior` and `Network` are what a new method builds on; docs/your-method.md shows how.
"""

from disweep.models.base import Network, Objective, Posterior

__all__ = ["Network", "Objective", "Posterior"]
