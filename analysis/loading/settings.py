"""The study's settings, and the `key=value` spelling of how a run's differ from them."""

import json
import re
from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import Any

import yaml

from disweep.analysis.loading.run import is_number

STUDY_SCORING = {"fit_rows": 10_000, "test_rows": 5_000, "disjoint": False}
_STUDY_TRAINING = {
    "batch_size": 64,
    "latents": 10,
    "eval_batches": 1000,
    "holdout": 0,
    "precision": "float32",
    "network": {"name": "conv", "channels": [32, 32, 64, 64], "kernels": [4, 4, 2, 2], "hidden": 256},
    "optimizer": {"lr": 1e-4, "betas": [0.9, 0.999], "eps": 1e-8},
}
_DISCRIMINATOR = {
    "discriminator_layers": 6,
    "discriminator_width": 1000,
    "discriminator_lr": 1e-4,
    "discriminator_betas": [0.5, 0.9],
}
_PAIR = re.compile(r'([^\s=]+)=("(?:[^"\\]|\\.)*"|[^\s"]+)\s*')


def study_steps(model: str) -> int:
    """The reference counts each FactorVAE update twice."""
    return 150_000 if model == "factor_vae" else 300_000


def study_settings(dataset: str, model: str, strength: float | None) -> dict[str, Any]:
    """The study's config for such a run, in the nesting of metrics.json."""
    return {
        **_STUDY_TRAINING,
        "steps": study_steps(model),
        "dataset": shipped("dataset", dataset),
        "model": study_objective(model, strength),
        "scoring": STUDY_SCORING,
    }


def study_objective(model: str, strength: float | None) -> dict[str, Any]:
    strength = strength or 0
    objectives: dict[str, dict[str, Any]] = {
        "beta_vae": {"beta": strength},
        "beta_tcvae": {"beta": strength},
        "factor_vae": {"gamma": strength, **_DISCRIMINATOR},
        "dip_vae_i": {"lambda_od": strength, "lambda_d": 10 * strength, "third_moment": 0},
        "dip_vae_ii": {"lambda_od": strength, "lambda_d": strength, "third_moment": 0},
        "annealed_vae": {"c_max": strength, "gamma": 1000, "anneal_steps": 100_000},
    }
    return objectives.get(model, {})


@cache
def shipped(group: str, name: str) -> dict[str, Any]:
    """One of our dataset or metric configs, whose defaults are the study's; empty for a user's own."""
    for file in resources.files("disweep.conf").joinpath(group).iterdir():
        if file.name == f"{name}.yaml":
            return dict(yaml.safe_load(file.read_text(encoding="utf-8")))
    return {}


def differences(settings: Mapping[str, Any], study: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """The entries of `settings` that `study` lacks or has otherwise, under dotted keys."""
    found: dict[str, str] = {}
    for key, value in settings.items():
        expected = study.get(key)
        if value == expected or (key == "_target_" and str(value).startswith("disweep.") and not expected):
            continue
        if isinstance(value, Mapping):
            found |= differences(value, expected if isinstance(expected, Mapping) else {}, f"{prefix}{key}.")
        elif (spelled := spell(value)) != spell(expected):
            found[spell_key(f"{prefix}{key}")] = spelled
    return found


def spell(value: Any) -> str:
    """A value without bare spaces. 4 is 4.0, and rounding in the last bits makes no difference."""
    if is_number(value):
        return f"{value:.12g}"
    if isinstance(value, list | tuple):
        return spell(f"[{','.join(plain(spell(entry)) for entry in value)}]")
    if isinstance(value, str) and re.fullmatch(r'[^\s"]+', value):
        return value
    text = json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
    return spell(text) if isinstance(value, Mapping) else text


def spell_key(name: str) -> str:
    return re.sub(r"[\s=]+", "_", name)


def plain(spelled: str) -> str:
    """A spelled value without its quotes."""
    try:
        return str(json.loads(spelled)) if spelled.startswith('"') else spelled
    except ValueError:
        return spelled


def as_text(settings: Mapping[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in sorted(settings.items()))


def from_text(text: str) -> dict[str, str]:
    """The inverse of `as_text`. Anything else that a user wrote there is kept as one value."""
    return {"settings": spell(text)} if _PAIR.sub("", text) else dict(_PAIR.findall(text))
