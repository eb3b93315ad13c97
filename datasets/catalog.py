"""The built-in datasets by name. The YAML files in conf/dataset are the only list of them."""

import pkgutil
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from disweep.common.errors import unknown
from disweep.datasets.base import ImageSet
from disweep.datasets.converted import ConvertedDataset
from disweep.datasets.io.files import default_data_dir

_CONFIGS = resources.files("disweep.conf") / "dataset"


def open_dataset(name: str, data_dir: str | Path | None = None, **settings: Any) -> ImageSet:
    """Open what `disweep run dataset=NAME dataset.KEY=VALUE ...` would train on. Never downloads."""
    folder = default_data_dir() if data_dir is None else Path(data_dir).expanduser().absolute()
    return make_dataset(name, **settings).open(folder)


def dataset_names() -> list[str]:
    return sorted(
        file.name.removesuffix(".yaml") for file in _CONFIGS.iterdir() if file.name.endswith(".yaml")
    )


def default_settings(name: str) -> dict[str, Any]:
    return {key: value for key, value in _config(name).items() if key not in ("name", "_target_")}


def make_dataset(name: str, **settings: Any) -> ConvertedDataset:
    defaults = default_settings(name)
    for key in settings:
        if key not in defaults:
            raise unknown(f"{name} setting", key, defaults)
    dataset: ConvertedDataset = pkgutil.resolve_name(_config(name)["_target_"])(**defaults | settings)
    return dataset


def _config(name: str) -> dict[str, Any]:
    if name not in dataset_names():
        raise unknown("dataset", name, dataset_names())
    return dict(yaml.safe_load((_CONFIGS / f"{name}.yaml").read_text(encoding="utf-8")))
