"""Headline numbers, and the verdict that their intervals allow on one of the paper's findings."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace

import pandas as pd

from disweep.analysis import names
from disweep.analysis.report.elements import BLANK, ReportTable, number
from disweep.analysis.stats.bootstrap import (
    CORRELATION,
    MIN_SEEDS,
    IntervalEstimate,
    estimate,
    mean_estimate,
    run_sets,
)
from disweep.analysis.stats.grid import by_dataset
from disweep.common.text import listed

SHOWN, NOT_SHOWN, MIXED = "as in the paper", "unlike the paper", "mixed"
UNDECIDED, TOO_FEW, UNTESTED = "undecided", "too few runs", "not tested"
NOISE = "Their scores cannot be told from noise."


@dataclass(frozen=True)
class Headline:
    """A number with its interval. If it is a mean, it keeps what it is the mean of."""

    label: str
    estimate: IntervalEstimate
    runs: int
    published: float = math.nan
    formatter: Callable[[float], str] = number
    # Whether values on either side of 0 say opposite things, as correlations do.
    signed: bool = True
    datasets: Mapping[str, "Headline"] = field(default_factory=dict)
    cells: Sequence[IntervalEstimate] = ()

    @property
    def defined(self) -> bool:
        """Whether the runs give this number."""
        return not math.isnan(self.estimate.value)

    @property
    def opposed(self) -> bool:
        """Whether the datasets have opposite signs, so that their mean says nothing."""
        values = [on_dataset.estimate.value for on_dataset in self.datasets.values()]
        return self.signed and min(values, default=0) < 0 < max(values, default=0)

    @property
    def ends(self) -> list[tuple[str, "Headline"]]:
        """The lowest and the highest dataset, or the only one."""
        ranked = sorted(self.datasets.items(), key=lambda each: each[1].estimate.value)
        return ranked[:1] + ranked[1:][-1:]

    def with_interval(self) -> str:
        """Return the number and its interval as text."""
        value, low, high = map(self.formatter, astuple(self.estimate))
        return value if math.isnan(self.estimate.low) else f"{value} [{low},\N{NO-BREAK SPACE}{high}]"

    def __str__(self) -> str:
        if len(ends := self.ends) < 2:
            return self.with_interval() + "".join(f" on {names.dataset_label(name)}" for name, _ in ends)
        low, high = (
            f"{self.formatter(on_dataset.estimate.value)} on {names.dataset_label(name)}"
            for name, on_dataset in ends
        )
        spread = f"{low}, {high}" if len(self.datasets) == 2 else f"from {low} to {high}"
        return f"{'of opposite signs' if self.opposed else self.with_interval()} ({spread})"


@dataclass(frozen=True)
class PaperClaim:
    """The paper's finding puts `headline` on this `side` (1 above, -1 below) of `bar`."""

    headline: Headline
    side: int
    bar: float

    @property
    def verdict(self) -> str:
        """The verdict that the intervals allow."""
        line = self.headline
        if math.isnan(line.estimate.low):
            return TOO_FEW
        datasets = [on_dataset.estimate for on_dataset in line.datasets.values()]
        each = {self._support(on_dataset) for on_dataset in datasets}
        # Where the signs are opposite, every dataset must speak for itself.
        support = (max(each) if len(each) == 1 else 0) if line.opposed else self._support(line.estimate)
        if line.signed and _cancel(line.cells):
            each |= {-support} & {self._support(cell) for cell in line.cells}
        if {1, -1} <= each | {support} or (line.opposed and not support and _cancel(datasets)):
            return MIXED
        # A mean settles nothing while a dataset's own estimate lies on the other side of the bar.
        if any(support * self.side * (on_dataset.value - self.bar) < 0 for on_dataset in datasets):
            return UNDECIDED
        return {1: SHOWN, -1: NOT_SHOWN, 0: UNDECIDED}[support]

    def _support(self, interval: IntervalEstimate) -> int:
        """1 if the whole interval lies on the claimed side, -1 if on the other, and 0 otherwise."""
        return self.side * ((interval.low > self.bar) - (interval.high < self.bar))


@dataclass(frozen=True)
class Answer:
    """What the runs say to a question. `shown` and `not_shown` are the two clear verdicts in words."""

    facts: str
    claims: Sequence[PaperClaim] = ()
    shown: str = ""
    not_shown: str = ""
    headlines: Sequence[Headline] = ()
    remarks: Sequence[str] = ()
    supervised: bool = False
    noise: bool = False

    @property
    def verdict(self) -> str:
        """The verdict that the intervals allow."""
        return UNTESTED if self.supervised else judge(self.claims, noise=self.noise)

    @property
    def by_dataset(self) -> dict[str, str]:
        """Each dataset's own verdict."""
        pairs = [(name, claim) for claim in self.claims for name in claim.headline.datasets]
        claims_on: dict[str, list[PaperClaim]] = {
            name: [] for name in names.ordered(dict(pairs), names.DATASETS)
        }
        for name, claim in pairs:
            claims_on[name].append(replace(claim, headline=claim.headline.datasets[name]))
        return {name: replace(self, claims=claims).verdict for name, claims in claims_on.items()}

    @property
    def sentence(self) -> str:
        """The verdict in words, and then the numbers behind it."""
        needs = f". It takes several settings with {MIN_SEEDS} seeds each" if self.claims else ""
        opening = {
            SHOWN: self.shown,
            NOT_SHOWN: self.not_shown,
            MIXED: self._mixture(),
            UNDECIDED: f"These runs do not settle it.{f' {NOISE}' * self.noise}",
            TOO_FEW: f"There are too few runs to tell{needs}.",
            UNTESTED: "Every run here had supervision, so none tests a finding on models that have none.",
        }
        return f"{opening[self.verdict]} {self.facts}"

    def _mixture(self) -> str:
        verdicts = self.by_dataset
        if len(set(verdicts.values())) < 2:
            return "The answer is mixed: some models or metrics clearly point one way, and some the other."
        groups = pd.Series(map(names.dataset_label, verdicts)).groupby(
            pd.Series([*verdicts.values()]), sort=False
        )
        words = {MIXED: "mixed among the models or metrics"}
        places = (f"{words.get(str(verdict), verdict)} on {listed(datasets)}" for verdict, datasets in groups)
        return f"The answer depends on the dataset: it is {'; '.join(places)}."


def judge(claims: Sequence[PaperClaim], *, noise: bool = False) -> str:
    """Return the verdict on all of `claims` together. Scores that look like `noise` settle none."""
    verdicts = {claim.verdict for claim in claims}
    verdict = next(
        (each for each in (NOT_SHOWN, MIXED, TOO_FEW, UNDECIDED, SHOWN) if each in verdicts), TOO_FEW
    )
    return UNDECIDED if noise and verdict != TOO_FEW else verdict


def mean_headline(
    label: str,
    cells: pd.DataFrame,
    published: pd.Series | None = None,
    column: str = "draws",
    bounds: tuple[float, float] = CORRELATION,
    formatter: Callable[[float], str] = number,
) -> Headline:
    """Return the mean over the cells of a table of statistics.

    Args:
        label: What the number is called.
        cells: A row per statistic, with its resamples.
        published: The paper's numbers, indexed by dataset.
        column: The column that has the resamples.
        bounds: The least and the greatest value that the statistic can take.
        formatter: Turns a number into text.
    """
    paper = pd.Series(dtype=float) if published is None else published

    def mean(part: pd.DataFrame, printed: pd.Series) -> Headline:
        runs = run_sets(part)
        each = [
            estimate(draws, seeds, bounds, size)
            for draws, seeds, size in zip(part[column], part["seeds"], part["runs"], strict=True)
        ]
        interval = mean_estimate(part, bounds, column)
        return Headline(
            label, interval, int(runs.sum()), printed.mean(), formatter, bounds[0] == -bounds[1], {}, each
        )

    datasets = {name: mean(part, paper[paper.index == name]) for name, part in by_dataset(cells)}
    return replace(
        mean(cells, paper),
        datasets={name: on_dataset for name, on_dataset in datasets.items() if on_dataset.defined},
    )


def headline_table(
    titles: Sequence[str], answers: Sequence[Answer], without: Sequence[Answer]
) -> ReportTable:
    """Build the table of headline numbers.

    Args:
        titles: The questions.
        answers: Their answers.
        without: The same answers without the runs that learned nothing.
    """
    data, shown = [], []
    for place, (title, answer, other) in enumerate(zip(titles, answers, without, strict=True), 1):
        others = {line.label: line.estimate.value for line in other.headlines}
        for line in (line for line in answer.headlines if line.defined):
            ends = [end.estimate.value for _, end in line.ends] or [math.nan]
            judged = any(claim.headline is line for claim in answer.claims)
            data.append(
                {"question": place, "quantity": line.label}
                | dict(zip(("estimate", "low", "high"), astuple(line.estimate), strict=True))
                | {"runs": line.runs, "published": line.published, "verdict": answer.verdict * judged}
                | {"lowest_dataset": ends[0], "highest_dataset": ends[-1], "opposite_signs": line.opposed}
                | {"estimate_without": others.get(line.label), "verdict_without": other.verdict * judged}
            )
            here = "opposite signs" if line.opposed else line.with_interval()
            spread = " to ".join(map(line.formatter, ends)) if len(ends) > 1 else BLANK
            shown.append(
                (f"{title} ({answer.verdict})", line.label, here, spread, line.formatter(line.published))
            )
    text = pd.DataFrame(shown, columns=["Question", "Quantity", "These runs", "Datasets", "Paper"])
    caption = (
        "Means over datasets and metrics with 95% intervals over seeds, and the lowest and highest dataset. "
        "Unless they are percentages or differences of scores, the numbers are rank correlations."
    )
    text = text.drop(columns="Datasets") if (text["Datasets"] == BLANK).all() else text
    return ReportTable(
        "tables/headlines", "Headline numbers", caption, pd.DataFrame(data), text, 2, grouped=True
    )


def dataset_table(anchor: str, answer: Answer) -> ReportTable:
    """Build the table of `answer` on each dataset, named after `anchor`.

    It is empty unless there are several.
    """
    lines = [(name, on_dataset) for line in answer.headlines for name, on_dataset in line.datasets.items()]
    order, verdicts = names.ordered(dict(lines), names.DATASETS), answer.by_dataset
    data, shown = [], []
    for name, on_dataset in sorted(lines if len(order) > 1 else [], key=lambda each: order.index(each[0])):
        verdict = verdicts.get(name, TOO_FEW)
        data.append(
            (
                name,
                on_dataset.label,
                *astuple(on_dataset.estimate),
                on_dataset.runs,
                on_dataset.published,
                verdict,
            )
        )
        heading = f"{names.dataset_label(name)} ({verdict})"
        shown.append(
            (
                heading,
                on_dataset.label,
                on_dataset.with_interval(),
                on_dataset.formatter(on_dataset.published),
            )
        )
    keys = ["dataset", "quantity", "estimate", "low", "high", "runs", "published", "verdict"]
    headings = ["Dataset", "Quantity", "These runs", "Paper"]
    tables = pd.DataFrame(data, columns=keys), pd.DataFrame(shown, columns=headings)
    caption = "Each dataset's own numbers and verdict."
    return ReportTable(
        f"tables/answer_{anchor}", "By dataset", caption, *tables, 2, len(shown) > 16, grouped=True
    )


def _cancel(estimates: Sequence[IntervalEstimate]) -> bool:
    """Whether some of them are clearly positive and some clearly negative."""
    return any(interval.low > 0 for interval in estimates) and any(
        interval.high < 0 for interval in estimates
    )
