"""Checks that need the objects themselves: each dataset opens, and each model and metric can be built."""

import json
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from disweep.records import Json
from disweep.sweep.building import build_dataset, build_vae
from disweep.sweep.holdout import split_rows
from disweep.sweep.plan import Job

log = logging.getLogger(__name__)

Shape = tuple[int, int, int]


def _distinct(configs: Iterable[Json], *keys: str) -> dict[str, Json]:
    return {_key(config, *keys): config for config in configs}


def _key(config: Json, *keys: str) -> str:
    return json.dumps([config[key] for key in keys])


def configs_of(jobs: Sequence[Job]) -> list[Json]:
    return list({id(job.setting): job.setting.config for job in jobs}.values())


def open_datasets(configs: Sequence[Json]) -> dict[str, Shape]:
    """Check and cache each dataset once, before any job needs it. Returns their images' shapes."""
    shapes = {}
    for key, config in _distinct(configs, "dataset", "data_dir").items():
        data = build_dataset(config).open(Path(config["data_dir"]))
        shapes[key] = data.shape
        for holdout in {each["holdout"] for each in configs if each["dataset"] == config["dataset"]} - {0}:
            split_rows(len(data), holdout)
        if data.factors is None and config["metrics"]:
            log.warning(
                "%s has no factors, so it gets the label-free scores only.", config["dataset"]["name"]
            )
    return shapes


def check_models(configs: Sequence[Json], shapes: dict[str, Shape]) -> dict[int, int]:
    """Build each model without its memory. Returns the bytes of each config's weights, by the config's id.

    A dataset that is not in `shapes`, as in a dry run, is taken to have three channels.
    """
    import torch

    sizes: dict[str, int] = {}
    weights = {}
    for config in configs:
        side = config["dataset"].get("size", 64)
        shape = shapes.get(_key(config, "dataset", "data_dir"), (3, side, side))
        key = _key(config, "model", "network", "latents") + str(shape)
        if key not in sizes:
            # A user's constructor may read its tensors' values, which the meta device does not have.
            ours = all(config[group]["_target_"].startswith("disweep.") for group in ("model", "network"))
            with torch.device("meta" if ours else "cpu"):
                sizes[key] = sum(
                    tensor.nbytes for tensor in build_vae(config, shape).network.state_dict().values()
                )
        weights[id(config)] = sizes[key]
    return weights
