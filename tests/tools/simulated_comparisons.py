"""Made-up sweeps with a known truth. Run this file to print the tables of docs/statistics.md."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from disweep.analysis.compare.significance import Contest, judge
from disweep.analysis.compare.tuning import tune


def normal(rng, shape):
    return rng.normal(size=shape)


def collapsing(rng, shape):
    """One run in eight collapses."""
    return (rng.normal(size=shape) * 0.1 - (rng.random(shape) < 1 / 8) + 1 / 8) / 0.345


def two_modes(rng, shape):
    return rng.choice([-1.0, 1.0], shape) + 0.05 * rng.normal(size=shape)


def saturated(rng, shape):
    """Two runs in three reach the ceiling."""
    return np.minimum(rng.normal(size=shape) + 0.43, 0) / 0.45


@dataclass(frozen=True)
class Sweep:
    """Scores are in units of the standard deviation between seeds."""

    seeds: int = 10
    baseline_seeds: int | None = None
    cells: int = 1
    baselines: tuple = (0,) * 6
    strengths: tuple = (0,) * 6
    gain: float = 0
    spread: float = 1
    shared: float = 0
    missing: float = 0
    noise: object = normal

    def scores(self, rng, level, seeds, spread=1):
        shape = (self.cells, len(self.strengths), seeds)
        noise = self.shared**0.5 * self.noise(rng, shape[1:]) + (1 - self.shared) ** 0.5 * self.noise(
            rng, shape
        )
        scores = level + np.array(self.strengths)[:, None] + spread * noise
        return np.where(rng.random(shape[1:]) < self.missing, np.nan, scores)

    def draw(self, rng):
        candidate = self.scores(rng, max(self.baselines) + self.gain, self.seeds, self.spread)
        baselines = [self.scores(rng, level, self.baseline_seeds or self.seeds) for level in self.baselines]
        return [
            Contest(tune(ours).estimate, [tune(scores).estimate for scores in theirs])
            for ours, *theirs in zip(candidate, *baselines, strict=True)
        ]

    def hardest_with(self, seeds):
        """Choosing misleads most when strengths lie a few standard errors apart, so they close in."""
        return replace(self, seeds=seeds, strengths=tuple(np.array(self.strengths) * (10 / seeds) ** 0.5))

    def verdicts(self, trials):
        rng = np.random.default_rng(0)
        counts = Counter(judge(self.draw(rng)).verdict for _ in range(trials))
        return {verdict: counts[verdict] / trials for verdict in ("better", "worse", "inconclusive")}


PEAKED = (-1.5, -0.6, 0, -0.4, -0.9, -2)
# A single cell is the hardest case, since one chance result is then a majority.
NULLS = {
    "six equal baselines": Sweep(),
    "one baseline": Sweep(baselines=(0,)),
    "equal to the best of unequal baselines": Sweep(baselines=(0, -0.5, -1, -1, -2, -3)),
    "strengths that are hard to tell apart": Sweep(baselines=(0,), strengths=PEAKED),
    "one good strength in six": Sweep(baselines=(0,), strengths=(0, *[-1.2] * 5)),
    "no strength to choose": Sweep(baselines=(0,), strengths=(0,)),
    "six strongly correlated metrics": Sweep(cells=6, shared=0.9, baselines=(0, -1), strengths=PEAKED),
    "a candidate three times as noisy": Sweep(baselines=(0,), spread=3),
    "two modes": Sweep(baselines=(0,), noise=two_modes),
    "ties at a ceiling": Sweep(baselines=(0,), noise=saturated),
    "rare collapses, against 50 seeds": Sweep(baselines=(0,), baseline_seeds=50, noise=collapsing),
    "a fifth of the runs missing": Sweep(baselines=(0,), missing=0.2),
}
STUDY = Sweep(cells=12, shared=0.5, baselines=(0, 0, -0.5, -1, -1, -2), strengths=PEAKED)


def main():
    print("Called better or worse, of 2,000 sweeps, with 4, 6, 10 and 30 seeds")
    for name, sweep in NULLS.items():
        rates = [1 - sweep.hardest_with(seeds).verdicts(2000)["inconclusive"] for seeds in (4, 6, 10, 30)]
        print(f"| {name} |", *(f"{rate:.1%} |" for rate in rates), flush=True)
    print("Found, of 100 sweeps, with 4, 6, 10, 20 and 50 seeds")
    for gain in (8, 5, 3, 2, 1, -2, -3, -5):
        sweeps = [replace(STUDY, seeds=seeds, gain=gain) for seeds in (4, 6, 10, 20, 50)]
        rates = [sweep.verdicts(100)["better" if gain > 0 else "worse"] for sweep in sweeps]
        print(f"| {gain:+} |", *(f"{rate:.0%} |" for rate in rates), flush=True)


if __name__ == "__main__":
    main()
