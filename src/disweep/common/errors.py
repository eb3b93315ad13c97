"""The one error that users are meant to read."""

import difflib
from collections.abc import Iterable

_MOST_LISTED = 25


class InputError(ValueError):
    """Bad input. The command line prints the message, which names cause and cure, and exits with 2."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """Return the error for a `name` of this `kind` that is not among `choices`. It suggests the nearest."""
    options = sorted(set(choices))
    if len(options) <= _MOST_LISTED:
        rest = f" Choose from: {', '.join(options)}." if options else " There is none to choose from."
    else:
        nearest = _nearest(name, options, cutoff=0.0)
        hinted = bool(_nearest(name, options))
        rest = f" {'Next nearest' if hinted else 'Nearest'}: {', '.join(nearest[hinted:])}."
    return InputError(f"Unknown {kind} '{name}'.{suggestion(name, options)}{rest}")


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence to append, if one of `choices` is near `name`."""
    nearest = _nearest(name, sorted(choices))
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def _nearest(name: str, options: list[str], cutoff: float = 0.5) -> list[str]:
    # `lr` is nearer to `optimizer.lr`, and `cars` to `cars3d`, than their letters say.
    likely = [
        option for option in options if name and (option.startswith(name) or option.endswith(f".{name}"))
    ]
    ranked = difflib.get_close_matches(name, likely, cutoff=0) + difflib.get_close_matches(
        name, options, 4, cutoff
    )
    return list(dict.fromkeys(ranked))[:4]
