"""The study of Locatello et al. 2019: its grid, its settings and its names.

The grid is that of conf/study/paper.yaml, and the settings are the defaults of the configs in conf/.
"""

import re
from functools import cache, lru_cache
from importlib import resources
from typing import Any

import yaml

# As the paper prints them, in the order of its figures.
MODEL_NAMES = {
    "beta_vae": "β-VAE",
    "factor_vae": "FactorVAE",
    "beta_tcvae": "β-TCVAE",
    "dip_vae_i": "DIP-VAE-I",
    "dip_vae_ii": "DIP-VAE-II",
    "annealed_vae": "AnnealedVAE",
}
DATASET_NAMES = {
    "dsprites": "dSprites",
    "color_dsprites": "Color-dSprites",
    "noisy_dsprites": "Noisy-dSprites",
    "scream_dsprites": "Scream-dSprites",
    "smallnorb": "SmallNORB",
    "cars3d": "Cars3D",
    "shapes3d": "Shapes3D",
}
_MULTIPLE_OF_STRENGTH = re.compile(r"\$\{strength\}|\$\{times:\$\{strength\},([0-9.]+)\}")


@cache
def shipped(group: str, name: str) -> dict[str, Any]:
    """One of the configs that come with disweep, as it is written; empty for a user's own."""
    folder = resources.files("disweep.conf").joinpath(group)
    for file in folder.iterdir() if folder.is_dir() else ():
        if file.name == f"{name}.yaml":
            return dict(yaml.safe_load(file.read_text(encoding="utf-8")) or {})
    return {}


# These are in the order of the study's model numbers.
DATASETS: tuple[str, ...] = tuple(shipped("study", "paper")["study"]["datasets"])
MODELS: tuple[str, ...] = tuple(shipped("study", "paper")["study"]["models"])
SEEDS: int = shipped("study", "paper")["study"]["seeds"]
GRID: tuple[tuple[str, str, float], ...] = tuple(
    (dataset, model, strength)
    for dataset in DATASETS
    for model in MODELS
    for strength in shipped("model", model)["strengths"]
)
RUNS = len(GRID) * SEEDS


def model_number(dataset: str, model: str, strength: float, seed: int) -> int | None:
    """The number of that run in the study, if it had one. `GRID[number // SEEDS]` is its setting."""
    setting = dataset, model, strength
    return GRID.index(setting) * SEEDS + seed if setting in GRID and 0 <= seed < SEEDS else None


@cache
def _model(name: str) -> dict[str, Any]:
    """A model's config, with what it takes from the models in its defaults list and the sampler it brings."""
    own, inherited = shipped("model", name), dict[str, Any]()
    for entry in own.get("defaults", ()):
        if isinstance(entry, str):
            inherited |= _model(entry)
        elif any("/sampler" in group for group in entry):
            (inherited["sampler"],) = entry.values()
    return inherited | own


def steps(model: str) -> int:
    return int(_model(model).get("default_steps", 300_000))


def objective(model: str, strength: float | None) -> dict[str, Any]:
    """A model's config at that strength."""
    return {
        key: (strength or 0) * float(found[1] or 1)
        if (found := _MULTIPLE_OF_STRENGTH.fullmatch(str(value)))
        else value
        for key, value in _model(model).items()
        if key not in ("defaults", "sampler")
    }


@lru_cache(maxsize=4096)
def settings(dataset: str, model: str, strength: float | None) -> dict[str, Any]:
    """The config that such a run has by default, which for the study's models and datasets is the study's."""
    return shipped("", "config") | {
        "steps": steps(model),
        "dataset": shipped("dataset", dataset),
        "model": objective(model, strength),
        "network": shipped("network", "conv"),
        "sampler": shipped("sampler", _model(model).get("sampler", "uniform")),
    }
