"""Keeping text in a CSV file from running as a formula when a spreadsheet opens it."""

import re

_FORMULA = re.compile(r"['\s]*[=+\-@]")


def guarded(text: str) -> str:
    """Return `text` with a leading `'` if a spreadsheet would take it for a formula.

    >>> print(guarded("-elbo"), guarded("kl"))
    '-elbo kl
    """
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(cell: str) -> str:
    """Return the text of a `cell` that `guarded` may have written."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
