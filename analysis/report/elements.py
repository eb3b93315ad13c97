"""What a page is made of. Every string is plain text; only the writers of HTML and LaTeX escape it."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import pandas as pd

from disweep.analysis.summary import Summary

BLANK = "\N{EN DASH}"


@dataclass(frozen=True)
class ReportTable:
    """`data` goes to PATH.csv, and its text, `shown`, to the page and PATH.tex. `stubs` columns name rows."""

    path: str
    title: str
    caption: str
    data: pd.DataFrame
    shown: pd.DataFrame
    stubs: int = 1
    folded: bool = False
    # Completes "It needs ..." when there is nothing to show.
    needs: str = ""
    # The first column is shown as headings across the table, which leaves it narrower.
    grouped: bool = False
    # The row and column of each cell whose number is bold.
    best: Collection[tuple[int, int]] = ()
    # Makes the LaTeX from a name and a width, for a table that has a form of its own there.
    latex: Callable[[str, float], str] | None = None


@dataclass(frozen=True)
class Picture:
    """A figure on disk, as PATH.png, PATH.pdf and PATH.csv."""

    path: str
    caption: str
    dataset: str = ""


@dataclass(frozen=True)
class ReportFigure:
    """One picture or one per dataset; or none, and what it `lacks`."""

    anchor: str
    title: str
    pictures: list[Picture]
    lacks: str = ""


@dataclass(frozen=True)
class ReportSection:
    """A part of the page: a title, an answer, further paragraphs, and tables and figures."""

    anchor: str
    title: str
    answer: str
    paragraphs: list[str] = field(default_factory=list)
    exhibits: list[ReportTable | ReportFigure] = field(default_factory=list)
    verdict: str = ""


def number(value: float, spec: str = ".2f", unit: str = "") -> str:
    """Format `value` by `spec`, with a proper minus sign and a `unit`. An undefined value is a dash."""
    if math.isnan(value):
        return BLANK
    sign, precision = ("+", spec[1:]) if spec.startswith("+") else ("", spec)
    return f"{value:{sign}z{precision}}{unit}".replace("-", "\N{MINUS SIGN}")


def percent(value: float, spec: str = ".0f") -> str:
    """Format the fraction `value` as a percentage, by `spec`."""
    return number(100 * value, spec, "%")


def crossed(stubs: dict[str, pd.Series], headings: pd.Series, cells: pd.Series) -> pd.DataFrame:
    """Spread `cells` under their `headings`, in rows that `stubs` name.

    Both keep their order of appearance.
    """
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for *stub, heading, cell in zip(*stubs.values(), headings, cells, strict=True):
        rows.setdefault(tuple(stub), {})[heading] = cell
    columns = list(dict.fromkeys(headings))
    lines = [[*stub, *(row.get(column, BLANK) for column in columns)] for stub, row in rows.items()]
    return pd.DataFrame(lines, columns=[*stubs, *columns])


def with_caveats(table: ReportTable, summary: Summary) -> ReportTable:
    """Return `table` with the count of the runs of `summary` behind it that learned nothing."""
    data = (
        summary.with_learned_nothing(table.data)
        if "dataset" in table.data and len(table.data)
        else table.data
    )
    return replace(table, caption=table.caption + summary.caveats(table.data), data=data)
