"""The built-in datasets by name. The YAML files in conf/dataset are the only list of them."""

import pkgutil
from pathlib import Path
from typing import Any

from disweep.common.errors import unknown
from disweep.config import defaults
from disweep.datasets.base import ImageSet
from disweep.datasets.converted import ConvertedDataset
from disweep.datasets.io.files import default_data_dir


def open_dataset(name: str, data_dir: str | Path | None = None, **settings: Any) -> ImageSet:
    """Open what `disweep run dataset=NAME dataset.KEY=VALUE ...` would train on. Never downloads.

    Args:
        name: A built-in dataset, or "npz" or "folder" for your own.
        data_dir: Where the dataset's files are, if not in the default folder.
        settings: The keys of the dataset's config, such as `size` or `path`.

    Examples:
        >>> open_dataset("sprites", factor_sizes=[3, 1, 1, 2, 2], size=16).shape
        (1, 16, 16)
    """
    folder = default_data_dir() if data_dir is None else Path(data_dir).expanduser().absolute()
    return make_dataset(name, **settings).open(folder)


def dataset_names() -> list[str]:
    """List the names that `dataset=` takes."""
    return defaults.names("dataset")


def default_settings(name: str) -> dict[str, Any]:
    """Return the keys that the dataset `name` takes, with their defaults."""
    if name not in dataset_names():
        raise unknown("dataset", name, dataset_names())
    written = defaults.written("dataset", name)
    return {key: value for key, value in written.items() if key not in ("name", "_target_")}


def make_dataset(name: str, **settings: Any) -> ConvertedDataset:
    """Build the dataset `name` with these `settings`, without reading its files."""
    known = default_settings(name)
    for key in settings:
        if key not in known:
            raise unknown(f"{name} setting", key, known)
    kind: type[ConvertedDataset] = pkgutil.resolve_name(defaults.written("dataset", name)["_target_"])
    return kind(**known | settings)
