"""Headline numbers, and the verdict that their intervals allow on one of the paper's findings."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, field

import pandas as pd

from disweep.analysis.report.content import BLANK, Table, number, percent
from disweep.analysis.stats.bootstrap import CORRELATION, MIN_SEEDS, Estimate, mean_estimate

SHOWN, NOT_SHOWN, UNDECIDED, TOO_FEW = "as in the paper", "unlike the paper", "undecided", "too few runs"


@dataclass(frozen=True)
class Headline:
    label: str
    estimate: Estimate
    runs: int
    published: float = math.nan
    share: bool = False

    @property
    def defined(self) -> bool:
        return not math.isnan(self.estimate.value)

    def spell(self, value: float) -> str:
        return percent(value) if self.share else number(value)

    def interval(self) -> str:
        low, high = self.estimate.low, self.estimate.high
        return "" if math.isnan(low) else f"[{self.spell(low)}, {self.spell(high)}]"

    def __str__(self) -> str:
        return f"{self.spell(self.estimate.value)} {self.interval()}".strip()

    def side(self, bar: float) -> int:
        """1 if the whole interval lies above `bar`, -1 if below, and 0 otherwise."""
        return (self.estimate.low > bar) - (self.estimate.high < bar)


@dataclass(frozen=True)
class Claim:
    """The paper's finding puts `headline` on this `side` (1 above, -1 below) of `bar`."""

    headline: Headline
    side: int
    bar: float


@dataclass(frozen=True)
class Answer:
    sentence: str
    verdict: str
    headlines: list[Headline] = field(default_factory=list)


def mean_headline(
    label: str,
    cells: pd.DataFrame,
    published: float = math.nan,
    column: str = "draws",
    bounds: tuple[float, float] = CORRELATION,
) -> Headline:
    """The mean over the cells of a table of statistics. Anything but a correlation is shown as a share."""
    # Cells of one dataset (and model, if they have one) are computed on the same runs.
    runs = cells.groupby([key for key in ("dataset", "model", "variant") if key in cells])["runs"].max().sum()
    return Headline(label, mean_estimate(cells, bounds, column), int(runs), published, bounds != CORRELATION)


def judge(claims: Sequence[Claim]) -> str:
    sides = [claim.side * claim.headline.side(claim.bar) for claim in claims]
    if -1 in sides:
        return NOT_SHOWN
    if any(math.isnan(claim.headline.estimate.low) for claim in claims):
        return TOO_FEW
    return UNDECIDED if 0 in sides else SHOWN


def answer(
    claims: Sequence[Claim], shown: str, not_shown: str, facts: str, headlines: Iterable[Headline]
) -> Answer:
    """Open `facts` with the verdict in words."""
    verdict = judge(claims)
    opening = {
        SHOWN: shown,
        NOT_SHOWN: not_shown,
        UNDECIDED: "These runs do not settle it.",
        TOO_FEW: f"There are too few runs to tell: that takes several settings with {MIN_SEEDS} seeds each.",
    }[verdict]
    return Answer(f"{opening} {facts}", verdict, [headline for headline in headlines if headline.defined])


def unanswered(needs: str) -> Answer:
    return Answer(f"There are too few runs to tell: it takes {needs}.", TOO_FEW)


def headline_table(answers: Sequence[Answer]) -> Table:
    data, shown = [], []
    for place, each in enumerate(answers, 1):
        for line in each.headlines:
            data.append((place, line.label, *astuple(line.estimate), line.runs, line.published, each.verdict))
            ours = line.spell(line.estimate.value), line.interval() or BLANK, f"{line.runs:,}"
            shown.append((str(place), line.label, *ours, line.spell(line.published)))
    keys = ["question", "quantity", "estimate", "low", "high", "runs", "published", "verdict"]
    headings = ["Question", "Quantity", "These runs", "95% interval", "Runs", "Paper"]
    tables = pd.DataFrame(data, columns=keys), pd.DataFrame(shown, columns=headings)
    caption = (
        "Means over datasets and metrics, with bootstrap intervals over seeds. Numbers that are not "
        "percentages are rank correlations."
    )
    return Table("tables/headlines", "Headline numbers", caption, *tables, stubs=2)
