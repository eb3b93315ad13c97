"""Made-up metrics.json files, in the form that a run writes."""

import hashlib
import json

from disweep.config.study import settings, shipped

STUDY_SCORING = {"fit_rows": 10_000, "test_rows": 5_000, "disjoint": False}
_SCIENTIFIC = (
    "steps",
    "batch_size",
    "latents",
    "eval_batches",
    "optimizer",
    "dataset",
    "model",
    "network",
    "sampler",
)


def record(
    dataset="cars3d", model="beta_vae", strength=4, seed=0, *, scores=None, metrics=("mig",), **changes
):
    """A finished run at the study's settings. `network__hidden=8` changes `network.hidden`."""
    config = settings(dataset, model, strength)
    identity = json.loads(json.dumps({key: config[key] for key in _SCIENTIFIC} | {"scoring": STUDY_SCORING}))
    identity["dataset"]["name"], identity["model"]["name"] = dataset, model
    identity |= {"strength": strength, "seed": seed}
    for key, value in changes.items():
        group, _, name = key.rpartition("__")
        (identity[group] if group else identity)[name] = value
    scoring = identity.pop("scoring")
    scores = {"mig": 0.1 + seed / 100} if scores is None else scores
    return {
        "format": 1,
        "id": hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16],
        "status": "done",
        "config": {
            **identity,
            "scoring": STUDY_SCORING,
            "study": {"name": "paper"},
            "out": "/home/me/results",
        },
        "identity": identity,
        "training": {"reconstruction": 1400.5, "kl": 20.25, "elbo": -1420.75},
        "scores": {"mean": scores, "sampled": {key: value and value / 2 for key, value in scores.items()}},
        "metrics": {
            name: {"version": 1, "settings": dict(shipped("metrics", name).get(name, {})), "scoring": scoring}
            for name in metrics
        },
        "provenance": {},
    }


def save(root, *records):
    """Write each record into a run folder below `root`, and return the last one's path."""
    for content in records:
        folder = root / "runs" / f"seed{content['config']['seed']}-{content['id']}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "metrics.json").write_text(json.dumps(content))
    return folder / "metrics.json"
