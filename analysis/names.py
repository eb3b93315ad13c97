"""What models, datasets and scores are called, their order in figures, and what each score is for."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from disweep.config import defaults, study
from disweep.metrics import Score, catalog
from disweep.metrics.core.keys import RUN_SCORES
from disweep.metrics.declarations import Declarations

MODELS, STUDY_DATASETS = study.MODEL_NAMES, study.DATASET_NAMES
DATASETS = STUDY_DATASETS | {
    "dsprites_grid": "dSprites grid",
    "abstract_dsprites": "Abstract dSprites",
    "celeba": "CelebA",
    "chairs": "3D Chairs",
}
DECLARED = "disweep_scores"
"""The key in `DataFrame.attrs` under which a table of runs carries what users' metrics declare."""


@dataclass(frozen=True)
class Glossary(Declarations):
    """What the scores and models of some results are called, and which way each score is better.

    Args:
        scores: What users' metrics declare, by column.
        models: The display names of users' models.

    >>> Glossary(models={"mine": "My VAE"}).setting_label("mine", "latents=5", 0.123456)
    'My VAE (latents=5) at 0.123'
    """

    models: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, runs: pd.DataFrame, scores: Mapping[str, Score] | None = None) -> "Glossary":
        """Return the glossary of the table `runs`. `scores` replaces the declarations that it carries."""
        if scores is None:
            scores = {key: Score(**each) for key, each in runs.attrs.get(DECLARED, {}).items()}
        named = runs.reindex(columns=["model", "display_name"]).dropna().drop_duplicates()
        return cls(scores, {str(model): str(name) for model, name in named.to_numpy() if name})

    def method_label(self, model: str, variant: str) -> str:
        """Return the display name of `model`, with its `variant` in brackets."""
        usual: str = MODELS.get(model) or defaults.written("model", model).get("display_name", model)
        label = self.models.get(model) or usual
        return f"{label} ({short_numbers(variant)})" if variant else label

    def setting_label(self, model: str, variant: str, strength: float) -> str:
        """Return the label of `model` and `variant`, followed by the `strength` if there is one."""
        label = self.method_label(model, variant)
        return label if math.isnan(strength) else f"{label} at {strength_label(strength)}"


BUILT_IN = Glossary()
"""For text that names only disweep's own scores and models."""


def _labels(role: str, *sets: str) -> dict[str, str]:
    return {key: score.label for key, score in catalog.scores(*sets).items() if score.role == role}


SIX_METRICS, KUMAR_METRICS = _labels("disentanglement", "six"), _labels("disentanglement", "kumar")
FURTHER_METRICS = _labels("further")
LEARNERS = ("lr", "gbt")
SAMPLE_SIZES = tuple(defaults.written("metrics", "gbt")["gbt"]["sizes"])
ATTRIBUTE_ACCURACY = "attribute_accuracy"
_ACCURACY = re.compile(r"(lr|gbt)_accuracy_([1-9][0-9]{0,8})")
_REASONING = re.compile(r"reasoning_accuracy_([1-9][0-9]{0,8})")
LAST_ROW = "reasoning_last_row"
_LONG_DECIMAL = re.compile(r"(?<==)-?[0-9]+\.[0-9]{4,}(e[+-]?[0-9]+)?(?![\w.])")
ACCURACIES = {key: label for key, label in _labels("downstream").items() if _ACCURACY.fullmatch(key)}
EFFICIENCIES = {key: label for key, label in _labels("downstream").items() if key.endswith("_efficiency")}
SCORES = (
    _labels("disentanglement")
    | FURTHER_METRICS
    | ACCURACIES
    | {key: score.label for key, score in (catalog.scores() | RUN_SCORES).items()}
    | {
        f"sampled_{key}": BUILT_IN.label(f"sampled_{key}")
        for key in ("total_correlation", "mutual_information")
    }
)


def dataset_label(name: str) -> str:
    """Return what the dataset `name` is called in figures and tables."""
    return DATASETS.get(name, name)


def accuracies(keys: Iterable[str], learners: Sequence[str] = LEARNERS) -> dict[str, int]:
    """Return the downstream accuracies of `learners` among `keys`, in order, with their sample sizes."""
    matches = [match for key in keys if (match := _ACCURACY.fullmatch(key)) and match[1] in learners]
    matches.sort(key=lambda match: (learners.index(match[1]), int(match[2])))
    return {match[0]: int(match[2]) for match in matches}


def reasoning_steps(keys: Iterable[object]) -> dict[str, int]:
    """Return the reasoning accuracies among `keys`, with their numbers of steps, in that order."""
    steps = {match[0]: int(match[1]) for key in keys if (match := _REASONING.fullmatch(str(key)))}
    return dict(sorted(steps.items(), key=lambda pair: pair[1]))


def true_factors(accuracy: str) -> str:
    """Return the key of what the true factors reach after as many steps as the reasoning `accuracy`."""
    return accuracy.replace("_accuracy_", "_true_factors_")


def strength_label(strength: float) -> str:
    """Return `strength` with three significant digits. Whole numbers keep all of theirs.

    >>> [strength_label(value) for value in (4.0, 0.0123456, 1234.56, float("nan"))]
    ['4', '0.0123', '1235', 'none']
    """
    if math.isnan(strength):
        return "none"
    return f"{strength:.0f}" if 100 <= abs(strength) < 1e6 else f"{strength:.3g}"


def short_numbers(variant: str) -> str:
    """Return the label `variant` with three significant digits in each decimal, as a search draws them."""
    return _LONG_DECIMAL.sub(lambda number: strength_label(float(number[0])), variant)


def as_names(given: str | Sequence[str] | None) -> list[str] | None:
    """Return the names in `given` once each, as a list. A single string is one name."""
    return None if given is None else list(dict.fromkeys([given] if isinstance(given, str) else given))


def ordered(names: Iterable[str], known: Mapping[str, str]) -> list[str]:
    """Return the distinct `names`: first those that are `known`, in that order, and then the others."""
    present = set(names)
    return [name for name in known if name in present] + sorted(present - set(known), key=natural_key)


def natural_key(text: str) -> list[tuple[float, str]]:
    """Return a sort key for `text` under which `width=8` comes before `width=16`."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?)", text)
    return [(float(part) if index % 2 else 0.0, part) for index, part in enumerate(parts)]
