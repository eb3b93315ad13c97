"""Deciding whether a stored number is still current.

Each number is stored with its sources: a mapping from a name to whatever the number was computed from.

| number | its sources | when one has changed |
|---|---|---|
| a score | the metric's version, settings, rows and code | it is computed again |
| a curve | those of its score | it is set aside |
| UDR | the weights of each run that was compared | it is left out, with a note |
| an imported score | disentanglement_lib's evaluation | it is imported again |
| a trained model | each of the user's own modules | `changed_code` decides |
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

_OF_A_SCORE = ("version", "settings", "scoring")


def changed(stored: Mapping[str, Any] | None, current: Mapping[str, Any]) -> list[str]:
    """Return the names of the sources that differ, have gone or are new.

    Args:
        stored: The sources of the stored number. None stands for a release that recorded none, whose
            numbers are kept.
        current: The sources that the number would have now.

    >>> changed({"a.py": "1f", "b.py": "2e"}, {"a.py": "1f", "b.py": "77"}), changed(None, {"a.py": "1f"})
    (['b.py'], [])
    """
    if stored is None:
        return []
    return sorted(name for name in {*stored, *current} if stored.get(name) != current.get(name))


def stale_metrics(stored: Mapping[str, Any], recipes: Mapping[str, Any]) -> list[str]:
    """Return the metrics that have to be computed, because they are absent or came from other sources.

    Args:
        stored: The recipes of the stored scores by metric, as in a result's `metrics`.
        recipes: The recipes that are asked for now.
    """

    def is_current(before: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
        return before == now or (
            not changed(*({key: recipe.get(key) for key in _OF_A_SCORE} for recipe in (before, now)))
            and not changed(before.get("user_code"), now.get("user_code", {}))
            and set(now["representations"]) <= set(before["representations"])
        )

    return [name for name, recipe in recipes.items() if not is_current(stored.get(name, {}), recipe)]


def digest(content: Any) -> str:
    """Return 16 hex digits that stand for `content`, which is anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
