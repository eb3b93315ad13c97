"""The study's original model numbers: 1800 dataset + 50 setting + seed."""

from typing import Any

from disweep import checks
from disweep.config import Config
from disweep.errors import InputError
from disweep.records import Json

DATASETS = (
    "dsprites",
    "color_dsprites",
    "noisy_dsprites",
    "scream_dsprites",
    "smallnorb",
    "cars3d",
    "shapes3d",
)
MODELS = ("beta_vae", "factor_vae", "dip_vae_i", "dip_vae_ii", "beta_tcvae", "annealed_vae")
STRENGTHS = 6
SEEDS = 50
RUNS = len(DATASETS) * len(MODELS) * STRENGTHS * SEEDS


def number_of(config: Config, seed: int) -> int | None:
    """The number of the study's run with this dataset, model, strength and seed, if it has one."""
    dataset, model = config.dataset.name, config.model
    if config.study.name != "paper" or dataset not in DATASETS or model.name not in MODELS:
        return None
    if config.strength not in model.strengths[:STRENGTHS] or seed >= SEEDS:
        return None
    pair = DATASETS.index(dataset) * len(MODELS) + MODELS.index(model.name)
    return int((pair * STRENGTHS + model.strengths.index(config.strength)) * SEEDS + seed)


def narrow(axes: dict[str, list[Any]], numbers: list[Any], study: Json) -> dict[str, list[Any]]:
    """`axes`, with the datasets and models that `numbers` touch where none were given."""
    if study["name"] != "paper":
        raise InputError("model_number picks runs of the original study. Add study=paper.")
    pairs = set()
    for number in numbers:
        if checks.whole("model_number", number, least=0) >= RUNS:
            raise InputError(f"model_number runs from 0 to {RUNS - 1}, not to {number}.")
        pairs.add(divmod(int(number) // (STRENGTHS * SEEDS), len(MODELS)))
    return {
        "dataset": [DATASETS[index] for index in sorted({dataset for dataset, _ in pairs})],
        "model": [MODELS[index] for index in sorted({model for _, model in pairs})],
        **axes,
    }
