"""Counts and lists as they read in a sentence."""

from collections.abc import Iterable, Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(words: Sequence[str], most: int, conjunction: str = "and") -> str:
    """`listed`, in at most `most` items, of which the last counts the words left out."""
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return listed(words, conjunction)


def listed(words: Iterable[str], conjunction: str = "and") -> str:
    *others, last = words
    return f"{', '.join(others)} {conjunction} {last}" if others else last
