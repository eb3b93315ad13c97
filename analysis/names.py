"""What models, datasets and scores are called in figures and tables, and their order there."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

from disweep import study

MODELS, STUDY_DATASETS = study.MODEL_NAMES, study.DATASET_NAMES
DATASETS = STUDY_DATASETS | {"dsprites_grid": "dSprites grid", "celeba": "CelebA", "chairs": "3D Chairs"}

SIX_METRICS = {
    "beta_vae": "BetaVAE score",
    "factor_vae": "FactorVAE score",
    "mig": "MIG",
    "dci_disentanglement": "DCI disent.",
    "modularity": "Modularity",
    "sap": "SAP",
}
KUMAR_METRICS = {"z_diff": "Z-diff", "sap_kumar": "SAP (Kumar)", "sap_grouped": "SAP (grouped)"}
FURTHER_METRICS = {
    "dci_completeness": "DCI compl.",
    "dci_informativeness": "DCI inform.",
    "explicitness": "Explicitness",
    "sap_continuous": "SAP (continuous)",
    "irs": "IRS",
}
LEARNERS = ("lr", "gbt")
SAMPLE_SIZES = (10, 100, 1000, 10000)
ACCURACIES = {
    f"{learner}_accuracy_{rows}": f"{learner.upper()} {rows:,}"
    for learner in LEARNERS
    for rows in SAMPLE_SIZES
}
EFFICIENCIES = {"lr_efficiency": "Efficiency (LR)", "gbt_efficiency": "Efficiency (GBT)"}
LABEL_FREE = {
    "reconstruction": "Reconstruction",
    "sampled_total_correlation": "TC (sampled)",
    "total_correlation": "TC (mean)",
    "sampled_mutual_information": "Avg. MI (sampled)",
    "mutual_information": "Avg. MI (mean)",
    "kl": "KL",
    "elbo": "ELBO",
    "wasserstein_correlation": "Wasserstein corr.",
    "active_latents": "Active latents",
    "reconstruction_error": "Error per pixel",
}
SCORES = SIX_METRICS | KUMAR_METRICS | FURTHER_METRICS | ACCURACIES | EFFICIENCIES | LABEL_FREE
ATTRIBUTE_ACCURACY = "attribute_accuracy"
_ACCURACY = re.compile(r"(lr|gbt)_accuracy_([1-9][0-9]{0,8})")


def dataset_label(name: str) -> str:
    return DATASETS.get(name, name)


def score_label(key: str) -> str:
    if match := _ACCURACY.fullmatch(key):
        return f"{match[1].upper()} {int(match[2]):,}"
    return SCORES.get(key, key)


def accuracies(keys: Iterable[str], learners: Sequence[str] = LEARNERS) -> dict[str, int]:
    """The downstream accuracies among `keys`, in order, with their sample sizes, which a study may choose."""
    found = [match for key in keys if (match := _ACCURACY.fullmatch(key)) and match[1] in learners]
    found.sort(key=lambda match: (learners.index(match[1]), int(match[2])))
    return {match[0]: int(match[2]) for match in found}


def method_label(model: str, variant: str) -> str:
    label = MODELS.get(model, model)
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
