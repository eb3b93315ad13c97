"""A run's network and data, from its folder, finished or not."""

import logging
from dataclasses import dataclass
from pathlib import Path

from disweep import records
from disweep.config import Config
from disweep.datasets.base import ImageSet
from disweep.datasets.io.files import default_data_dir
from disweep.errors import InputError
from disweep.models.base import Network
from disweep.models.training import storage
from disweep.records import Json
from disweep.sweep.building import build_dataset, build_network

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedRun:
    folder: Path
    config: Json
    result: Json
    """Its metrics.json, or nothing yet."""
    step: int
    network: Network
    data: ImageSet | None
    """None where the dataset is not at hand, as after copying a run from a cluster."""


def load_run(folder: Path, data_dir: Path | None) -> LoadedRun:
    result = records.read_json(folder / records.METRICS) if (folder / records.METRICS).exists() else {}
    config = result.get("config") or records.read_state(folder).get("config")
    if not isinstance(config, dict) or not {"dataset", "network", "latents", "steps"} <= config.keys():
        example = next((found for found in records.run_folders(folder) if found != folder), None)
        hint = (
            f"Name one of the runs inside it, such as {example}."
            if example
            else "`disweep run` prints its folder."
        )
        raise InputError(f"{folder} is not the folder of a run. {hint}")
    weights, step = _weights(folder, config, result)
    data = _data(config, data_dir)
    network = build_network(Config.read(config), data.shape if data else tuple(weights.notes["shape"]))
    try:
        network.load_state_dict(weights.tensors)
    except RuntimeError as error:
        raise InputError(
            f"The weights in {folder} do not fit the network and data that its config names."
        ) from error
    return LoadedRun(folder, config, result, step, network.eval(), data)


def _weights(folder: Path, config: Json, result: Json) -> tuple[storage.Stored, int]:
    if result.get("status") == "diverged":
        raise InputError(
            f"The run in {folder} diverged, so it has nothing to show but its {records.LOSS_LOG}."
        )
    if result or (folder / records.WEIGHTS).exists():
        return storage.load(folder / records.WEIGHTS), config["steps"]
    checkpoint = storage.load_checkpoint(folder)
    if checkpoint is None:
        raise InputError(
            f"The run in {folder} has no whole checkpoint yet. It writes one every "
            f"{config['checkpoint_seconds']} s, and when it is stopped."
        )
    prefix = "network."
    tensors = {
        name.removeprefix(prefix): t for name, t in checkpoint.tensors.items() if name.startswith(prefix)
    }
    return storage.Stored(tensors, checkpoint.notes), int(checkpoint.tensors["step"])


def _data(config: Json, data_dir: Path | None) -> ImageSet | None:
    recorded = Path(config["data_dir"])
    try:
        return build_dataset(Config.read(config)).open(
            data_dir or (recorded if recorded.is_dir() else default_data_dir())
        )
    except InputError as error:
        if data_dir is not None:
            raise
        log.warning("%s Showing what needs no data; --data-dir says where it is.", error)
        return None
