"""A table as LaTeX (booktabs), with the names in it as plain text."""

import unicodedata
from collections.abc import Iterable

from disweep.analysis.page.content import Table

_SPELLINGS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as arguments of the line break or rule before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\N{MINUS SIGN}": "$-$",
    "\N{EN DASH}": "--",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "²": "$^2$",
}


def as_latex(table: Table) -> str:
    columns = table.shown.shape[1]
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{escaped(table.caption)}}}",
        rf"\begin{{tabular}}{{{('l' * table.stubs).ljust(columns, 'r')}}}",
        r"\toprule",
        _row(table.shown.columns),
        r"\midrule",
        *map(_row, table.shown.to_numpy()),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def escaped(text: str) -> str:
    return "".join(map(_spelling, text))


def _row(cells: Iterable[str]) -> str:
    return " & ".join(map(escaped, cells)) + r" \\"


def _spelling(character: str) -> str:
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    if (
        "\N{GREEK SMALL LETTER ALPHA}" <= character <= "ω"
        and character not in "\N{GREEK SMALL LETTER OMICRON}ς"
    ):
        return f"$\\{unicodedata.name(character).split()[-1].lower().replace('lamda', 'lambda')}$"
    return character if character.isprintable() else " "
