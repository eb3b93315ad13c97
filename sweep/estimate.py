"""How long runs take, judged by those that have trained already."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from disweep.sweep.status import RunStatus


class Pace:
    """Seconds per step for each model. A model that has not trained yet gets the pace of all the others."""

    def __init__(self, runs: Iterable[RunStatus]) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._steps: Counter[str] = Counter()
        self.runs = 0
        for run in runs:
            if run.seconds and run.step:
                self._seconds[run.model] += run.seconds
                self._steps[run.model] += run.step
                self.runs += 1

    def seconds_for(self, work: Iterable[tuple[str, int]]) -> float | None:
        """The training time of so many steps of these models, one run after another."""
        if not self.runs:
            return None
        overall = sum(self._seconds.values()) / self._steps.total()
        paces = {model: self._seconds[model] / steps for model, steps in self._steps.items()}
        return sum(paces.get(model, overall) * steps for model, steps in work)
