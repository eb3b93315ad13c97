"""The names that a run's own values have, which no metric's score may take from them."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any

from disweep.common.errors import InputError
from disweep.metrics.core.definition import Score

SAMPLED = "sampled_"

RUN_SCORES = {
    "reconstruction": Score("Reconstruction", "label-free", None),
    "kl": Score("KL", "label-free", None),
    "elbo": Score("ELBO", "label-free"),
    "reconstruction_error": Score("Error per pixel", "label-free", None),
    "udr": Score("UDR", "label-free"),
    "validation_loss": Score("Validation loss", "validation", "lower"),
}
"""Values that come from training or from `disweep select`, and so from no metric."""
BOOKKEEPING = (
    "seconds",
    *(f"{kind}_reconstruction" for kind in ("mean_image", "least", "represented", "likelihood")),
)
"""Values from training that are not shown as scores."""

_TAKEN = {
    "a value that every run records itself": "|".join([*RUN_SCORES, *BOOKKEEPING]),
    "the first column of scores.csv": "step",
    "a column of runs.csv": "dataset|model|strength|seed|steps|study|id|variant|settings|learned_nothing"
    "|supervision|display_name|folder|status|state|cause",
    "a setting, which can be a column of runs.csv": "batch_size|latents|eval_batches|holdout|precision"
    "|likelihood|lr|sampler|network|schedule"
    r"|(model|network|optimizer|schedule|sampler|dataset|scoring|metrics)\..+",
    "a score of the sampled representation": f"{SAMPLED}.*",
}


# Loading a study asks about the same few keys for each of its 12,600 runs.
@lru_cache(maxsize=4096)
def other_meaning(key: str) -> str | None:
    """Return what else has the name `key` in a run's tables, or None if a score may have it.

    Case, spaces and hyphens make no difference, because they make none when runs.csv is read.

    >>> other_meaning("KL"), other_meaning("mig")
    ('a value that every run records itself', None)
    """
    name = re.sub(r"[\s-]+", "_", key.strip().lower())
    return next((meaning for meaning, pattern in _TAKEN.items() if re.fullmatch(pattern, name)), None)


def refuse_taken(metric: str, keys: Iterable[str]) -> None:
    """Raise an `InputError` if one of the `keys` that `metric` declares has another meaning in a run."""
    for key in keys:
        if meaning := other_meaning(key):
            raise InputError(
                f"The metric {metric} gives a score called '{key}', which is the name of {meaning}. "
                f"Give the score another key, such as 'my_{key}'."
            )


def score_columns(keys: Collection[str], training: Collection[str] = ()) -> dict[str, str]:
    """Return the column of each score. A key that has another meaning gets `score_` in front.

    Args:
        keys: The keys of a run's scores.
        training: The keys of the run's training values.

    >>> score_columns(["mig", "kl"])
    {'mig': 'mig', 'kl': 'score_kl'}
    """
    columns = {key: key for key in keys}
    for key in keys:
        if key in training or other_meaning(key):
            column = f"score_{key}"
            while column in columns.values() or column in training:
                column = f"score_{column}"
            columns[key] = column
    return columns


def renaming_warnings(metric: str, keys: Collection[str]) -> list[str]:
    """Return a warning for each of the `keys` of `metric` whose column has another name."""
    return [
        f"The metric {metric} gives a score called '{key}', which is the name of {other_meaning(key)}. "
        f"Tables call the score '{column}'. Give it another key."
        for key, column in score_columns(keys).items()
        if column != key
    ]


def flat_values(training: Mapping[str, Any], scores: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Return a run's values by column, so that none replaces another.

    Args:
        training: The training values of metrics.json.
        scores: Its scores, by representation and key.

    >>> flat_values({"kl": 0.02}, {"mean": {"kl": 123}, "sampled": {"mig": 0.1}})
    {'kl': 0.02, 'score_kl': 123, 'sampled_mig': 0.1}
    """
    mean, sampled = scores.get("mean") or {}, scores.get("sampled") or {}
    columns = score_columns({**mean, **sampled}, training)
    return {
        **training,
        **{columns[key]: value for key, value in mean.items()},
        **{SAMPLED + columns[key]: value for key, value in sampled.items()},
    }
