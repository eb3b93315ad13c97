"""A table of text as LaTeX (booktabs), with its names as plain text, cut into pieces that fit a page."""

import math
import re
import textwrap
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

import numpy as np
import pandas as pd
from pylatexenc.latexencode import RULE_DICT, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

from disweep.common.errors import InputError

# The text of LaTeX's own article class is this many inches wide, which is less than most journals have.
ARTICLE_WIDTH = 4.75
# In inches: a column and the whole text of a two-column paper, such as ICML's.
WIDTHS = {"column": 3.25, "page": 6.75}
NARROWEST, WIDEST = 2, 20
MAX_ROWS = 40
# Names that are wider than these many inches go on in a second line. The first that saves a block is taken.
_NAME_WIDTHS = (1.7, 1.4, 1.2, 1.0, 0.9, 0.8, 0.7)
_WORD = re.compile(r"[^\W\d]{3}")
_BOLD = 0.045
_MEAN = re.compile(r"\N{MINUS SIGN}?[0-9]+\.[0-9]+(?=±|$)")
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


def inches(width: str | float | None) -> float | None:
    """Return `width`, which is `column`, `page` or a number, in inches."""
    if width is None:
        return None
    number = WIDTHS.get(str(width)) or pd.to_numeric(width, errors="coerce")
    if not NARROWEST <= number <= WIDEST:
        raise InputError(f"'{width}' is no width. Give column, page, or inches from {NARROWEST} to {WIDEST}.")
    return float(number)


def as_latex(
    shown: pd.DataFrame,
    caption: str,
    stubs: int = 1,
    *,
    name: str = "results",
    grouped: bool = False,
    width: float = ARTICLE_WIDTH,
    best: Collection[tuple[int, int]] = (),
) -> str:
    """Return a table as LaTeX. Columns that do not fit go on below, and a long table in further floats.

    Args:
        shown: The cells, as plain text.
        caption: Plain text too.
        stubs: How many columns name the rows.
        name: The table's label is `tab:` and this.
        grouped: Whether the first column becomes headings across the table.
        width: The room, in inches.
        best: The row and column of each cell whose number is bold.
    """
    if shown.empty:
        return "% This table has no rows.\n"
    rare = sorted(set(_RARE.findall("".join([caption, *map(str, shown), *shown.to_numpy().flat]))))
    bold = np.zeros(shown.shape, bool)
    for place in best:
        bold[place] = True
    groups = shown.iloc[:, 0].to_numpy() if grouped else np.full(len(shown), "")
    shown, bold, stubs = shown.iloc[:, int(grouped) :], bold[:, int(grouped) :], stubs - int(grouped)
    widths, blocks = _fitted(shown, bold, stubs, width)
    label = re.sub(r"[^A-Za-z0-9_-]+", "-", name)
    floats: list[str] = []
    for rows in _pages(groups, MAX_ROWS // len(blocks) - 2):
        tabulars = (
            _tabular(shown.iloc[rows, block], bold[rows, block], groups[rows], list(widths[block]), stubs)
            for block in blocks
        )
        floats += [
            r"\begin{table}",
            r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{'Continued.' if floats else escaped(caption)}}}"
            + rf"\label{{tab:{label}}}" * (not floats)
            + r"\smallskip",
            "\n\\par\\medskip\n".join(tabulars),
            r"\end{table}",
        ]
    needs = r"% Needs \usepackage{booktabs}."
    if rare:
        needs += f" These characters may need further packages, or XeLaTeX: {' '.join(rare)}"
    return "\n".join([needs, *floats, ""])


@lru_cache(maxsize=4096)
def escaped(text: str) -> str:
    """Return `text` as LaTeX that prints it."""
    latex: str = _ENCODER.unicode_to_latex("".join(each if each.isprintable() else " " for each in text))
    # At the start of a row, these would be read as arguments of the line break or rule before it.
    return f"{{{latex}}}" if latex.lstrip().startswith(("[", "*")) else latex


def _fitted(
    shown: pd.DataFrame, bold: np.ndarray, stubs: int, room: float
) -> tuple[np.ndarray, list[list[int]]]:
    """Each column's width, and the columns in blocks. Names are wrapped if that saves a block."""
    whole, least = [], []
    for place, (head, column) in enumerate(shown.items()):
        is_names = place < stubs or any(_WORD.search(cell) for cell in column)
        pieces = [word for cell in column for word in (cell.split() if is_names else [cell])]
        extra = _BOLD * bold[:, place].any()
        least.append(
            max([*(_inches(piece) + extra for piece in pieces), *map(_inches, str(head).split()), 0])
        )
        whole.append(max(least[-1], *(_inches(cell) + extra for cell in column)))
    choices = (np.minimum(whole, np.maximum(least, most)).round(3) for most in _NAME_WIDTHS)
    fits = [(widths, _blocks(widths + _PADDING, stubs, room)) for widths in choices]
    return min(fits, key=lambda fit: (len(fit[1]), (fit[0][fit[1][0]] + _PADDING).sum() - _PADDING > room))


def _tabular(
    shown: pd.DataFrame, bold: np.ndarray, groups: np.ndarray, widths: list[float], stubs: int
) -> str:
    sides = ("l" * stubs).ljust(len(widths), "r")
    heads = map(_heading, shown.columns, sides, widths)
    lines = [rf"\begin{{tabular}}{{@{{}}{sides}@{{}}}}", r"\toprule", _row(heads)]
    for place, (group, row) in enumerate(zip(groups, shown.to_numpy(), strict=True)):
        if place == 0 or group != groups[place - 1]:
            lines += [
                r"\midrule",
                *[rf"\multicolumn{{{len(row)}}}{{@{{}}l}}{{\emph{{{escaped(group)}}}}} \\"] * bool(group),
            ]
        lines.append(_row(map(_cell, row, bold[place], sides, widths)))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cell(text: str, bold: bool, side: str, room: float) -> str:
    latex = escaped(text)
    if bold and (mean := _MEAN.search(text)):
        latex = rf"{escaped(text[: mean.start()])}\textbf{{{escaped(mean[0])}}}{escaped(text[mean.end() :])}"
    if _inches(text) + _BOLD * bold <= room + 1e-3:
        return latex
    # The indent shows that a second line belongs to the row above.
    ragged = r"\raggedright\hangindent=0.6em" if side == "l" else r"\raggedleft"
    return rf"\parbox[t]{{{room}in}}{{{ragged}\relax {latex}\strut}}"


def _heading(text: str, side: str, room: float) -> str:
    """On several lines if it is wider than its column."""
    if _inches(text) <= room + 1e-3:
        return escaped(text)
    lines = textwrap.wrap(text, max(1, int(len(text) * room / _inches(text))), break_long_words=False)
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


@lru_cache(maxsize=4096)
def _inches(text: str) -> float:
    """About how wide `text` is in an 8 pt roman."""
    return sum(
        0.036 if each in ".,:()[]-/ il" else 0.06 if each.isdigit() or each.islower() else 0.09
        for each in text
    )
