"""What models, datasets and scores are called, their order in figures, and what each score is for."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from disweep.config import study
from disweep.metrics import Score, catalog

MODELS, STUDY_DATASETS = study.MODEL_NAMES, study.DATASET_NAMES
DATASETS = STUDY_DATASETS | {"dsprites_grid": "dSprites grid", "celeba": "CelebA", "chairs": "3D Chairs"}

# Values that come from training or from `disweep select`, and so from no metric.
_WITHOUT_A_METRIC = {
    "reconstruction": Score("Reconstruction", "label-free", None),
    "kl": Score("KL", "label-free", None),
    "elbo": Score("ELBO", "label-free"),
    "reconstruction_error": Score("Error per pixel", "label-free", None),
    "udr": Score("UDR", "label-free"),
    "validation_loss": Score("Validation loss", "validation", "lower"),
}
BOOKKEEPING = (
    "seconds",
    *(f"{kind}_reconstruction" for kind in ("mean_image", "least", "represented", "likelihood")),
)

# What loaded results have said of users' own models and scores. It is kept here and not in their table,
# because it must still hold for whatever a user or a figure cuts out of that table.
_display_names: dict[str, str] = {}
_declared: dict[str, Score] = {}


def adopt(display_names: Mapping[str, str], scores: Mapping[str, Score]) -> None:
    """From now on, know these models and scores. An empty display name stands for the usual one."""
    _display_names.update(display_names)
    _declared.update(scores)


def built_in(key: str) -> Score | None:
    return _WITHOUT_A_METRIC.get(key) or catalog.describe(key)


def describe(key: str) -> Score | None:
    """What is declared for a column of runs.csv, if anything."""
    mean_key = key.removeprefix("sampled_")
    score = built_in(mean_key) or _declared.get(mean_key)
    if score and key != mean_key:
        return replace(score, label=f"{score.label.removesuffix(' (mean)')} (sampled)")
    return score


def role(key: str) -> str:
    return (describe(key) or Score(key)).role


def direction(key: str) -> int:
    """1 if higher is better, as it is for an undeclared score; -1 if lower is; 0 if neither."""
    return {"higher": 1, "lower": -1, None: 0}[(describe(key) or Score(key)).direction]


def score_label(key: str) -> str:
    return (describe(key) or Score(key)).label


def _labels(role: str, *sets: str) -> dict[str, str]:
    return {key: score.label for key, score in catalog.scores(*sets).items() if score.role == role}


SIX_METRICS, KUMAR_METRICS = _labels("disentanglement", "six"), _labels("disentanglement", "kumar")
FURTHER_METRICS = _labels("further")
LEARNERS = ("lr", "gbt")
SAMPLE_SIZES = tuple(study.shipped("metrics", "gbt")["gbt"]["sizes"])
ATTRIBUTE_ACCURACY = "attribute_accuracy"
_ACCURACY = re.compile(r"(lr|gbt)_accuracy_([1-9][0-9]{0,8})")
ACCURACIES = {key: label for key, label in _labels("downstream").items() if _ACCURACY.fullmatch(key)}
EFFICIENCIES = {key: label for key, label in _labels("downstream").items() if key.endswith("_efficiency")}
SCORES = (
    _labels("disentanglement")
    | FURTHER_METRICS
    | ACCURACIES
    | {key: score.label for key, score in (catalog.scores() | _WITHOUT_A_METRIC).items()}
    | {f"sampled_{key}": score_label(f"sampled_{key}") for key in ("total_correlation", "mutual_information")}
)


def dataset_label(name: str) -> str:
    return DATASETS.get(name, name)


def accuracies(keys: Iterable[str], learners: Sequence[str] = LEARNERS) -> dict[str, int]:
    """The downstream accuracies among `keys`, in order, with their sample sizes, which a study may choose."""
    found = [match for key in keys if (match := _ACCURACY.fullmatch(key)) and match[1] in learners]
    found.sort(key=lambda match: (learners.index(match[1]), int(match[2])))
    return {match[0]: int(match[2]) for match in found}


def method_label(model: str, variant: str) -> str:
    usual: str = MODELS.get(model) or study.shipped("model", model).get("display_name", model)
    label = _display_names.get(model) or usual
    return f"{label} ({variant})" if variant else label


def strength_label(strength: float) -> str:
    return "none" if math.isnan(strength) else f"{strength:g}"


def setting_label(model: str, variant: str, strength: float) -> str:
    label = method_label(model, variant)
    return label if math.isnan(strength) else f"{label} at {strength:g}"


def ordered(names: Iterable[str], known: Mapping[str, str]) -> list[str]:
    """The distinct names: the paper's first, in its order, then the others in natural order."""
    present = set(names)
    return [name for name in known if name in present] + sorted(present - set(known), key=natural_key)


def natural_key(text: str) -> list[tuple[float, str]]:
    """A sort key under which `width=8` comes before `width=16`."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?)", text)
    return [(float(part) if index % 2 else 0.0, part) for index, part in enumerate(parts)]
