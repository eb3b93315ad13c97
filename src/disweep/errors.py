"""The one error that users are meant to read."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The command line prints the message, which names cause and cure, and exits with 2."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one suggested."""
    options = sorted(choices)
    completions = [option for option in options if name and option.startswith(name)]
    nearest = difflib.get_close_matches(name, completions or options, n=1, cutoff=0 if completions else 0.5)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    listing = f" Choose from: {', '.join(options)}." if len(options) <= 20 or not nearest else ""
    return InputError(f"Unknown {kind} '{name}'.{hint}{listing}")
