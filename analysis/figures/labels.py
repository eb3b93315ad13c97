"""Fitting users' names into figures."""

import re
from collections.abc import Sequence

LONGEST_LABEL = 48
_VARIANT = re.compile(r"(.+) \(([^\s=]+)=([^=]+)\)")


def shortened(text: str) -> str:
    """One printable line of bounded length. Names tend to differ at their ends, so the middle goes."""
    line = "".join(character if character.isprintable() else " " for character in text)
    half = LONGEST_LABEL // 2
    return line if len(line) <= LONGEST_LABEL else f"{line[: half - 1]}…{line[-half:]}"


def factored(labels: Sequence[str]) -> tuple[str, list[str]]:
    """A heading and shortened labels. Variants of one model in one setting become that setting's values."""
    parts = [match.groups() for label in labels if (match := _VARIANT.fullmatch(label))]
    if len(parts) == len(labels) > 1 and len({part[:2] for part in parts}) == 1:
        return shortened(" by ".join(parts[0][:2])), [shortened(part[2]) for part in parts]
    return "", [shortened(label) for label in labels]
