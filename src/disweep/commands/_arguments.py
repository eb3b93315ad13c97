"""Argument types that several commands share."""

import re


def names(text: str) -> list[str]:
    """Split `text` at its commas, other than those within a list.

    >>> names("beta_vae:channels=[16,16], mine")
    ['beta_vae:channels=[16,16]', 'mine']
    """
    return [name.strip() for name in re.split(r",(?![^\[]*\])", text)]
