"""The study of Locatello et al. 2019: its grid, its settings and its names.

The grid is that of conf/study/paper.yaml, and the settings are the defaults of the configs in conf/.
"""

from functools import lru_cache
from typing import Any

from disweep.config import defaults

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

_PAPER = defaults.written("study", "paper")["study"]
# These are in the order of the study's model numbers.
DATASETS: tuple[str, ...] = tuple(_PAPER["datasets"])
MODELS: tuple[str, ...] = tuple(_PAPER["models"])
SEEDS: int = _PAPER["seeds"]
GRID: tuple[tuple[str, str, float], ...] = tuple(
    (dataset, model, strength)
    for dataset in DATASETS
    for model in MODELS
    for strength in defaults.written("model", model)["strengths"]
)
RUNS = len(GRID) * SEEDS


def model_number(dataset: str, model: str, strength: float, seed: int) -> int | None:
    """Return the study's number for the run of this `dataset`, `model`, `strength` and `seed`, or None.

    `GRID[number // SEEDS]` is its setting.

    >>> model_number("cars3d", "beta_vae", 16, 0)
    9250
    """
    setting = dataset, model, strength
    return GRID.index(setting) * SEEDS + seed if setting in GRID and 0 <= seed < SEEDS else None


@lru_cache(maxsize=4096)
def settings(dataset: str, model: str, strength: float | None) -> dict[str, Any]:
    """Return the default config of a run of this `dataset`, `model` and `strength`. Do not change it.

    For the study's own models and datasets, these are the study's settings.
    """
    return defaults.primary() | {
        "steps": defaults.steps(model),
        "dataset": defaults.written("dataset", dataset),
        "model": defaults.resolved("model", model, strength or 0),
        "network": defaults.written("network", "conv"),
        "sampler": defaults.written("sampler", defaults.sampler(model)),
    }


shipped, steps = defaults.written, defaults.steps


def objective(model: str, strength: float | None) -> dict[str, Any]:
    """Return the config of `model` at that `strength`."""
    return defaults.resolved("model", model, strength or 0)
