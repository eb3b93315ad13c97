"""Refusing a config that makes no sense, before anything is trained or submitted."""

from collections.abc import Collection
from typing import Any

from disweep import checks
from disweep.errors import InputError, unknown
from disweep.records import Json

_COUNTS = ("steps", "batch_size", "latents", "eval_batches", "log_every")
_MAPPINGS = {
    "optimizer": ("lr", "betas", "eps"),
    "scoring": ("fit_rows", "test_rows", "disjoint", "representations"),
}
_SWITCHES = ("cuda_graph", "deterministic", "dry_run", "wait")
_CLUSTER_COUNTS = (
    "workers",
    "runs_at_once",
    "runs_per_task",
    "cpus",
    "minutes",
    "max_concurrent_tasks",
    "max_submitted_tasks",
    "signal_seconds",
)
_MOST_AT_ONCE = 24
_MAY_BE_NULL = ("workers", "runs_per_task", "max_concurrent_tasks", "max_submitted_tasks")


def validated(config: Json) -> Json:
    """`config`, with its counts as integers, so that steps=1e4 works."""
    for key, known in _MAPPINGS.items():
        if not isinstance(config[key], dict) or config[key].keys() != set(known):
            raise InputError(f"{key} has exactly these keys: {', '.join(f'{key}.{name}' for name in known)}.")
    for key in _COUNTS:
        config[key] = checks.whole(key, config[key])
    for key in _SWITCHES:
        _switch(key, config[key])
    config["seed"] = checks.whole("seed", config["seed"], least=0)
    if config["threads"] is not None:
        config["threads"] = checks.whole("threads", config["threads"])
    if not config["out"]:
        raise InputError("out must name a folder.")
    checks.fraction("holdout", config["holdout"])
    checks.positive("checkpoint_seconds", config["checkpoint_seconds"])
    _one_of("device", config["device"], ("auto", "cpu", "cuda"))
    _one_of("precision", config["precision"], ("float32", "bfloat16"))
    checks.positive("optimizer.lr", config["optimizer"]["lr"])
    checks.positive("optimizer.eps", config["optimizer"]["eps"])
    checks.adam_betas("optimizer.betas", config["optimizer"]["betas"])
    for group in ("model", "dataset", "network"):
        for key in ("name", "_target_"):
            if not isinstance(config.get(group), dict) or not isinstance(config[group].get(key), str):
                raise InputError(f"The {group}'s YAML needs a `{key}`, as text.")
    config["metrics"] = config.get("metrics") or {}
    _check_scoring(config["scoring"])
    _check_cluster(config["cluster"])
    return config


def _switch(name: str, value: Any) -> None:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}.")


def _one_of(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in choices:
        raise unknown(name, str(value), choices)


def _check_scoring(scoring: Json) -> None:
    for key in ("fit_rows", "test_rows"):
        scoring[key] = checks.whole(f"scoring.{key}", scoring[key], least=10)
    _switch("scoring.disjoint", scoring["disjoint"])
    if not isinstance(scoring["representations"], list) or not scoring["representations"]:
        raise InputError("scoring.representations must be a list: [mean], [sampled] or [mean,sampled].")
    for representation in scoring["representations"]:
        _one_of("representation", representation, ("mean", "sampled"))


def _check_cluster(cluster: Json) -> None:
    _one_of("cluster.name", cluster.get("name"), ("local", "slurm"))
    for key in _CLUSTER_COUNTS:
        if key in cluster and not (key in _MAY_BE_NULL and cluster[key] is None):
            cluster[key] = checks.whole(f"cluster.{key}", cluster[key])
    if cluster["runs_at_once"] > _MOST_AT_ONCE:
        raise InputError(
            f"cluster.runs_at_once can be at most {_MOST_AT_ONCE}: each run needs a CUDA stream."
        )
