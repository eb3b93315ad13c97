"""Counts and lists as they read in a sentence."""

from collections.abc import Iterable, Sequence


def counted(count: int, noun: str) -> str:
    """Return `count` with its `noun`, which gets a plural s where needed.

    >>> counted(1, "run"), counted(12_600, "run")
    ('1 run', '12,600 runs')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(words: Sequence[str], most: int, conjunction: str = "and") -> str:
    """Join at `most` so many `words`, with `conjunction` before the last. That one counts those left out.

    >>> some("abcd", 3)
    'a, b and 2 more'
    """
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return listed(words, conjunction)


def listed(words: Iterable[str], conjunction: str = "and") -> str:
    """Join `words` by commas, with `conjunction` before the last."""
    *others, last = words
    return f"{', '.join(others)} {conjunction} {last}" if others else last
