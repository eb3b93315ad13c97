"""The tests behind `disweep compare`'s verdict. docs/statistics.md gives the reasoning."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtr, stdtrit

from disweep.analysis.compare.tuning import FEWEST_SEEDS, Floats, SeedMean

# The promise is 5%. Scores are not normal and a choice of strength is lumpy, so t tests need a margin.
LEVEL = 0.04
CONFIDENCE = 0.95
POWER = 0.8
MOST_SEEDS = 1000

Verdict = Literal["better", "worse", "inconclusive"]


class Difference:
    """The mean of `candidate` minus that of `baseline`, with Welch's t distribution.

    The standard error is the larger of Welch's and Student's. Welch's alone is far too small when a few
    runs have all missed a rare collapse that the other side's many runs show.
    """

    def __init__(self, candidate: SeedMean, baseline: SeedMean) -> None:
        rounding = 1e-12 * max(abs(candidate.mean), abs(baseline.mean))
        gap = candidate.mean - baseline.mean
        self.value = gap if abs(gap) > rounding else 0.0
        self.error = self.freedom = math.nan
        self._seeds = n, m = candidate.seeds, baseline.seeds
        if math.isnan(candidate.variance + baseline.variance):
            return
        of_candidate, of_baseline = candidate.variance / n, baseline.variance / m
        pooled = ((n - 1) * candidate.variance + (m - 1) * baseline.variance) / (n + m - 2)
        self.error = math.sqrt(max(of_candidate + of_baseline, pooled * (1 / n + 1 / m)))
        if self.error <= rounding:
            self.error, self.freedom = 0.0, n + m - 2
        else:
            share = of_candidate / (of_candidate + of_baseline)
            self.freedom = 1 / (share**2 / (n - 1) + (1 - share) ** 2 / (m - 1))

    def interval(self) -> tuple[float, float]:
        """Return the ends of the difference's 95% interval."""
        margin = float(stdtrit(self.freedom, (1 + CONFIDENCE) / 2)) * self.error
        return self.value - margin, self.value + margin

    def p_value(self, sign: int, handicap: float = 0) -> float:
        """Return the one-sided p-value for a difference of this `sign`, with `handicap` taken off t."""
        if min(self._seeds) < FEWEST_SEEDS or math.isnan(self.error):
            return 1.0
        if self.error == 0:
            # Saturated scores have no spread; what is left is the chance of so clean a split of the runs.
            return 1 / math.comb(sum(self._seeds), self._seeds[0]) if sign * self.value > 0 else 1.0
        return float(stdtr(self.freedom, handicap - sign * self.value / self.error))


@dataclass(frozen=True)
class Contest:
    """One dataset and metric."""

    candidate: SeedMean
    baselines: Sequence[SeedMean]

    @property
    def sides(self) -> list[SeedMean]:
        """The candidate, and then the baselines."""
        return [self.candidate, *self.baselines]

    def test(self, handicap: float = 0) -> tuple[int, float]:
        """Return the candidate's side of the best baseline, and the two-sided p-value with `handicap` off t.

        No baseline is singled out by its results. Above the best means above every one, which needs no
        correction (an intersection-union test); below it means below any one, which needs Bonferroni's.
        """
        differences = [Difference(self.candidate, baseline) for baseline in self.baselines]
        above = max(difference.p_value(1, handicap) for difference in differences)
        below = min(difference.p_value(-1, handicap) for difference in differences) * len(differences)
        return 1 if above < below else -1, min(1.0, 2 * above, 2 * below)

    def with_seeds(self, seeds: int) -> "Contest":
        """Return the same means and variances, as if they came from at least so many `seeds`."""
        candidate, *baselines = (replace(side, seeds=max(side.seeds, seeds)) for side in self.sides)
        return Contest(candidate, baselines)


@dataclass(frozen=True)
class Judgement:
    """Per cell, the p-value corrected for the number of cells, and 1 (above), -1 (below) or 0 (unclear)."""

    verdict: Verdict
    p_values: Floats
    outcomes: NDArray[np.int_]


def judge(cells: Sequence[Contest], *, forfeited: int = 0, handicap: float = 0) -> Judgement:
    """Test each cell, correct for their number, and give the verdict.

    Args:
        cells: One for each dataset and metric.
        forfeited: How many further cells count as not won, because every run of the candidate broke down.
        handicap: What to take off each t statistic.
    """
    signs, raw = np.array([cell.test(handicap) for cell in cells]).T
    p_values = holm(raw)
    outcomes = np.where(p_values <= LEVEL, signs, 0).astype(int)
    above, below = (outcomes > 0).sum(), (outcomes < 0).sum()
    if max(above, below) <= (len(cells) + forfeited) / 2 or min(above, below):
        return Judgement("inconclusive", p_values, outcomes)
    return Judgement("better" if above else "worse", p_values, outcomes)


def holm(p_values: Floats) -> Floats:
    """Apply Holm's step-down correction to `p_values`. It holds under any dependence."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.asarray(stepped.clip(max=1)[np.argsort(order)])


def seeds_needed(cells: Sequence[Contest], *, forfeited: int = 0) -> tuple[int, Verdict] | None:
    """Return the seeds per setting that would settle `cells`, beside `forfeited` ones, and the verdict.

    A cell counts once it would be significant with probability `POWER`. None if `MOST_SEEDS` would not do.
    """
    seeds = max(FEWEST_SEEDS, 1 + min(side.seeds for cell in cells for side in cell.sides))
    while seeds <= MOST_SEEDS:
        projected = [cell.with_seeds(seeds) for cell in cells]
        verdict = judge(projected, forfeited=forfeited, handicap=float(ndtri(POWER))).verdict
        if verdict != "inconclusive":
            return seeds, verdict
        # The figure is rough, so it moves in ever rounder steps.
        step = 1 if seeds < 20 else 5 if seeds < 50 else 10 if seeds < 200 else 50
        seeds += step - seeds % step
    return None
