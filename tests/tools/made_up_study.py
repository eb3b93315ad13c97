"""Made-up results in the shape of the study, for tests and benchmarks. None of these numbers is a result."""

import json
from itertools import product

import numpy as np
import pandas as pd
from PIL import Image

from disweep.analysis.names import SAMPLE_SIZES, SIX_METRICS, STUDY_DATASETS
from disweep.results import records

STRENGTHS = {
    "beta_vae": (1, 2, 4, 6, 8, 16),
    "factor_vae": (10, 20, 30, 40, 50, 100),
    "beta_tcvae": (1, 2, 4, 6, 8, 10),
    "dip_vae_i": (1, 2, 5, 10, 20, 50),
    "dip_vae_ii": (1, 2, 5, 10, 20, 50),
    "annealed_vae": (5, 10, 25, 50, 75, 100),
}
TRAINING = ("reconstruction", "kl", "elbo", "reconstruction_error")
_NAMING = ("dataset", "model", "strength", "seed", "steps", "study")


def made_up_runs(datasets=tuple(STUDY_DATASETS), models=tuple(STRENGTHS), strengths=6, seeds=50, kumar=False):
    """A table like runs.csv, in which the paper's five findings are planted."""
    rng = np.random.default_rng(0)
    tables = []
    for dataset, model in product(datasets, models):
        rank, seed = np.divmod(np.arange(strengths * seeds), seeds)
        strength = np.array(STRENGTHS.get(model, STRENGTHS["beta_vae"]))[rank]
        level = rank / max(strengths - 1, 1)
        quality = 0.7 * rng.normal() + 1.2 * rng.normal() * (level - 0.5) + 0.8 * rng.normal(size=len(rank))
        names = {"dataset": dataset, "model": model, "strength": strength, "seed": seed}
        names |= {"steps": 150_000 if model == "factor_vae" else 300_000, "study": "made-up"}
        scores = _scores(rng, quality, 1 - level if model == "annealed_vae" else level)
        tables.append(pd.DataFrame(names | scores | (_kumar(rng, quality, level, model) if kumar else {})))
    return pd.concat(tables, ignore_index=True)


def _scores(rng, quality, level):
    def noise(scale=1.0):
        return scale * rng.normal(size=len(quality))

    scores = {"reconstruction": 30 + 25 * level + noise(5), "kl": 28 - 14 * level + noise(2)}
    scores["elbo"] = -scores["reconstruction"] - scores["kl"]
    for metric, centre in zip(SIX_METRICS, (1.6, 0.9, -1.8, -1.2, 1.5, -2.8), strict=True):
        scores[metric] = _squash(
            centre + 0.45 * (noise() if metric == "modularity" else quality + noise(0.6))
        )
    for learner in ("lr", "gbt"):
        for place, rows in enumerate(SAMPLE_SIZES):
            scores[f"{learner}_accuracy_{rows}"] = _squash(
                -1.8 + 0.8 * place + 0.1 * place * quality + noise(0.15)
            )
        scores[f"{learner}_efficiency"] = (
            scores[f"{learner}_accuracy_100"] / scores[f"{learner}_accuracy_10000"]
        )
    scores |= {f"sampled_{key}": 0.8 * value for key, value in scores.items() if key not in TRAINING}
    for key, scale in (("total_correlation", 1), ("mutual_information", 0.2)):
        scores[key] = scale * np.exp(-1.2 + 1.3 * level + noise(0.4))
        scores[f"sampled_{key}"] = scale * np.exp(-1.8 - 1.8 * level + noise(0.4))
    return scores


def _kumar(rng, quality, level, model):
    spread = float(model == "dip_vae_i")
    sap = _squash(-1.5 + 1.5 * level + 0.2 * quality)
    attributes = {
        f"attribute_accuracy_{name}": _squash(1 + 0.2 * rng.normal(size=len(sap)))
        for name in ("Bald", "Young")
    }
    return attributes | {
        "attribute_accuracy": np.mean(list(attributes.values()), axis=0),
        "z_diff": _squash(2 + 0.5 * quality + spread),
        "sap_kumar": sap,
        "sap_grouped": sap + 0.1 * spread + 0.01 * rng.random(len(sap)),
        "dci_completeness": _squash(-spread + 0.1 * quality),
        "active_latents": 5 + 4 * spread + rng.integers(2, size=len(sap)),
        "reconstruction_error": 0.002 * np.exp((1.5 - spread) * level + 0.05 * rng.normal(size=len(sap))),
    }


def _squash(values):
    return 1 / (1 + np.exp(-values))


def write_run_folders(runs, root, pictures=True):
    """The table as a results folder of minimal records, with noise for pictures."""
    rng = np.random.default_rng(0)
    for number, run in enumerate(runs.to_dict("records")):
        folder = root / f"group{number // 300}" / f"run{number}"
        folder.mkdir(parents=True)
        config = {key: run.pop(key) for key in _NAMING}
        config["study"] = {"name": config["study"], "scaled_down": False}
        training = {key: run.pop(key) for key in TRAINING if key in run}
        sampled = {
            key.removeprefix("sampled_"): run.pop(key) for key in list(run) if key.startswith("sampled_")
        }
        scores = {"mean": run, "sampled": sampled}
        record = {"format": 1, "config": config, "training": training, "scores": scores, "provenance": {}}
        (folder / records.METRICS).write_text(json.dumps(record))
        if pictures:
            for name, shape in ((records.RECONSTRUCTIONS, (2, 8)), (records.TRAVERSALS, (10, 9))):
                Image.fromarray(rng.integers(256, size=shape, dtype=np.uint8)).save(folder / name)
    return root
