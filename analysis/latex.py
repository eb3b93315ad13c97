"""A table of text as LaTeX (booktabs), with its names as plain text, cut into pieces that fit a page."""

import math
import re
import textwrap
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from pylatexenc.latexencode import RULE_DICT, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

# The text of LaTeX's own article class is this many inches wide, which is less than most journals have.
ARTICLE_WIDTH = 4.75
MAX_ROWS = 40
_LONGEST_STUB = 1.7
_PADDING = 6 / 72
# These spellings need no font that a small installation lacks.
_PLAIN = {
    "|": r"$|$",
    "↓": r"$\downarrow$",
    "†": r"$^\dagger$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "²": "$^2$",
}
# All but Latin and Greek letters, and the usual punctuation, arrows and signs.
_RARE = re.compile(r"[^\s\x00-\u017f\u0391-\u03c9\u2010-\u2026\u2190-\u2194\u2212\u2264\u2265]")
_ENCODER = UnicodeToLatexEncoder(
    conversion_rules=[
        UnicodeToLatexConversionRule(
            RULE_DICT, {ord(key): latex for key, latex in _PLAIN.items()}, replacement_latex_protection="none"
        ),
        "defaults",
    ],
    unknown_char_warning=False,
)


def as_latex(
    shown: pd.DataFrame, caption: str, stubs: int = 1, *, grouped: bool = False, width: float = ARTICLE_WIDTH
) -> str:
    """The first `stubs` columns name the rows. If `grouped`, the first of them becomes headings.

    Columns that do not fit in `width` inches go on in a block below, and a long table in further floats.
    """
    if shown.empty:
        return "% This table has no rows.\n"
    groups = shown.iloc[:, 0].to_numpy() if grouped else np.full(len(shown), "")
    shown, stubs = shown.iloc[:, int(grouped) :], stubs - int(grouped)
    widths = [max(map(_inches, [*column, *str(head).split()])) for head, column in shown.items()]
    widths[:stubs] = [min(inches, _LONGEST_STUB) for inches in widths[:stubs]]
    blocks = _blocks(np.array(widths) + _PADDING, stubs, width)
    floats: list[str] = []
    for rows in _pages(groups, MAX_ROWS // len(blocks) - 2):
        tabulars = (
            _tabular(shown.iloc[rows, block], groups[rows], [widths[each] for each in block], stubs)
            for block in blocks
        )
        floats += [
            r"\begin{table}",
            r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{'Continued.' if floats else escaped(caption)}}}\smallskip",
            "\n\\par\\medskip\n".join(tabulars),
            r"\end{table}",
        ]
    needs = r"% Needs \usepackage{booktabs}."
    if rare := sorted(set(_RARE.findall(shown.to_csv() + caption + "".join(groups)))):
        needs += f" These characters may need further packages, or XeLaTeX: {' '.join(rare)}"
    return "\n".join([needs, *floats, ""])


def escaped(text: str) -> str:
    latex: str = _ENCODER.unicode_to_latex("".join(each if each.isprintable() else " " for each in text))
    # At the start of a row, these would be read as arguments of the line break or rule before it.
    return f"{{{latex}}}" if latex.lstrip().startswith(("[", "*")) else latex


def _tabular(shown: pd.DataFrame, groups: np.ndarray, widths: list[float], stubs: int) -> str:
    sides = ("l" * stubs).ljust(len(widths), "r")
    heads = map(_heading, shown.columns, sides, widths)
    lines = [rf"\begin{{tabular}}{{@{{}}{sides}@{{}}}}", r"\toprule", _row(heads)]
    for place, (group, row) in enumerate(zip(groups, shown.to_numpy(), strict=True)):
        if place == 0 or group != groups[place - 1]:
            lines += [
                r"\midrule",
                *[rf"\multicolumn{{{len(row)}}}{{@{{}}l}}{{\emph{{{escaped(group)}}}}} \\"] * bool(group),
            ]
        lines.append(_row(map(_cell, row, widths)))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cell(text: str, inches: float) -> str:
    wrapped = rf"\parbox[t]{{{inches}in}}{{\raggedright {escaped(text)}\strut}}"
    return wrapped if _inches(text) > inches else escaped(text)


def _heading(text: str, side: str, inches: float) -> str:
    """On several lines if it is wider than its column."""
    if _inches(text) <= inches:
        return escaped(text)
    lines = textwrap.wrap(text, max(1, int(len(text) * inches / _inches(text))), break_long_words=False)
    stacked = r" \\ ".join(map(escaped, lines))
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{stacked}\end{{tabular}}"


def _blocks(widths: np.ndarray, stubs: int, room: float) -> list[list[int]]:
    """The columns in as few even blocks as fit, each after the stubs."""
    values = np.arange(stubs, len(widths))
    for count in range(1, len(values) + 2):
        blocks = [[*range(stubs), *part] for part in np.array_split(values, count)]
        if count >= len(values) or all(widths[block].sum() - _PADDING <= room for block in blocks):
            break
    return blocks


def _pages(groups: np.ndarray, most: int) -> Iterator[slice]:
    """Runs of at most `most` rows and headings, which keep a group whole if they can."""
    start, most = 0, max(most, 4)
    while start < len(groups):
        stop = start + most - 2 * math.ceil(len(set(groups[start : start + most])) / 2)
        ends = [
            end for end in range(start + 1, min(stop, len(groups) - 1) + 1) if groups[end] != groups[end - 1]
        ]
        stop = ends[-1] if ends and stop < len(groups) else max(stop, start + 1)
        yield slice(start, stop)
        start = stop


def _inches(text: str) -> float:
    """About how wide `text` is in an 8 pt roman."""
    return sum(
        0.036 if each in ".,:()[]-/ il" else 0.06 if each.isdigit() or each.islower() else 0.09
        for each in text
    )
