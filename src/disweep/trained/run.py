"""`disweep.load_run`: a run's model, config, scores and data, from its folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from disweep.common.console import warn
from disweep.common.errors import InputError
from disweep.common.text import listed
from disweep.config import Config
from disweep.datasets.base import ImageSet
from disweep.datasets.io.files import default_data_dir
from disweep.datasets.npz import as_in_training
from disweep.factory import allow_imports_from, build_dataset, trained_vae
from disweep.models import Network, Objective
from disweep.models.cpu.threads import computing_on, usable_cores
from disweep.models.training import storage
from disweep.models.training.generators import seeded
from disweep.results import records, sources, user_code
from disweep.results.folder import RunFolder, find_runs
from disweep.results.records import Json

_BATCH = 256


class TrainedRun(nn.Module):
    """A trained model, in evaluation mode. Calling it on images gives the codes that the run is scored on.

    `disweep.load_run` makes one.

    Args:
        folder: The run's folder.
        record: Its result, or the state of an unfinished run.
        weights: Its weights, or its latest checkpoint.
        step: The updates behind those weights.

    Attributes:
        config: The run's resolved config, as a dict.
        scores: By representation and key, as in `scores["mean"]["mig"]`.
        result: The whole of its metrics.json, which is empty for an unfinished run.
        shape: The (channels, height, width) of the images that it takes, or a vector's (features,).
        step: The updates that it has had.
    """

    def __init__(self, folder: Path, record: Json, weights: storage.Checkpoint, step: int) -> None:
        super().__init__()
        self.folder, self.step = folder, step
        self.config: Json = record["config"]
        self.result: Json = record if "scores" in record else {}
        self.scores: dict[str, Json] = record.get("scores", {"mean": {}, "sampled": {}})
        self.shape: tuple[int, ...] = tuple(weights.notes["shape"])
        self.vae = trained_vae(Config.read(self.config), weights)
        self.eval()

    @property
    def network(self) -> Network:
        """The encoder and the decoder."""
        return self.vae.network

    @property
    def objective(self) -> Objective:
        """What it was trained to minimise."""
        return self.vae.objective

    @property
    def takes_images(self) -> bool:
        """False for a run on a table of vectors."""
        return len(self.shape) == 3

    @property
    def dataset_size(self) -> Json:
        """The setting that makes a dataset's images as large as the run's."""
        return {"size": self.shape[1]} if self.takes_images else {}

    def forward(self, images: ArrayLike | Tensor) -> Tensor:
        """Return the codes of `images` that the run is scored on.

        A float tensor of the run's own shape is taken as it is, and gradients pass through it.
        """
        if isinstance(images, Tensor) and images.is_floating_point() and images.shape[1:] == self.shape:
            # A little outside is allowed, for noise and finite differences. Under `vmap` there is no telling.
            with suppress(RuntimeError):
                if self.takes_images and (images.detach() - 0.5).abs().max().item() > 1:
                    raise InputError("Float images must lie in [0, 1]. Rescale them.")
            return self.vae.represent(self._beside_the_weights(images))
        with torch.no_grad():
            return torch.cat([self.vae.represent(batch) for batch in self._batches(images)])

    @torch.no_grad()
    def encode(self, images: ArrayLike | Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the mean and log-variance for `images`. The log-variance is None without a posterior.

        The images may have any layout, range and size that `dataset=npz` takes, and are prepared as it would.
        """
        means, logvars = zip(*map(self.vae.encode, self._batches(images)), strict=True)
        return torch.cat(means), None if logvars[0] is None else torch.cat(logvars)

    def decode(self, z: ArrayLike | Tensor) -> Tensor:
        """Return what the codes `z` decode to, as (rows, *shape). It has a gradient if `z` has one."""
        codes = self._beside_the_weights(z)
        if codes.ndim != 2 or codes.shape[1] != self.config["latents"]:
            raise InputError(
                f"The codes have shape {tuple(codes.shape)}. Give (rows, {self.config['latents']}), "
                "or z[None] for a single code."
            )
        with torch.set_grad_enabled(torch.is_grad_enabled() and codes.requires_grad):
            return torch.cat([self.vae.decode(batch) for batch in codes.split(_BATCH)])

    def fitted(self, batch: Tensor) -> Tensor:
        """Return a rendered `batch` of any dataset in the shape that the run takes."""
        return batch if batch.shape[1:] == self.shape else torch.cat(self._batches(batch))

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """Compute on all cores and without gradients, and give a model that draws noise the run's seed."""
        with torch.no_grad(), computing_on(usable_cores()), seeded(self.config["seed"]):
            yield

    def _batches(self, images: Any) -> list[Tensor]:
        return list(self._beside_the_weights(as_in_training(images, self.shape)).split(_BATCH))

    def _beside_the_weights(self, values: Any) -> Tensor:
        like = next(self.parameters(), torch.empty(0))
        return torch.as_tensor(values, dtype=like.dtype, device=like.device)

    def open_data(self, data_dir: str | Path | None = None) -> ImageSet:
        """Open the dataset that the run was trained on.

        `data_dir` says where it is now: a data folder, a user's own file or folder, or the folder above that.
        """
        place = None if data_dir is None else Path(data_dir).expanduser().absolute()
        if place is not None and not place.exists():
            raise InputError(f"There is no {place}. Check --data-dir.")
        recorded, entry = Path(self.config["data_dir"]), self.config["dataset"]
        folder = recorded if recorded.is_dir() else default_data_dir()
        if entry.get("path") and entry["_target_"].startswith("disweep."):
            entry = entry | _moved(entry, place)
        elif place is not None:
            folder = place
        dataset = build_dataset(Config.read(self.config | {"dataset": entry}))
        if edited := changed_files(RunFolder(self.folder), self.config, "dataset"):
            warn(f"The run in {self.folder} was trained on the data of another version of {listed(edited)}.")
        content = self.result.get("identity", {}).get("dataset", {}).get("content")
        where = entry.get("path") or f"The dataset '{entry['name']}' in {folder}"
        try:
            if content and dataset.fingerprint(folder) != content:
                raise InputError(f"{where} is not the data that the run was trained on.")
            data = dataset.open(folder)
        except InputError as error:
            raise InputError(f"{error} If the data is elsewhere, say where with --data-dir.") from error
        if data.shape != self.shape:
            raise InputError(f"{where} has rows of shape {data.shape}, and the run takes {self.shape}.")
        return data


def _moved(entry: Json, place: Path | None) -> Json:
    """The paths of a user's own data, as they are now."""
    before = Path(entry["path"]).expanduser()
    if place is None:
        if not before.exists():
            raise InputError(f"The run's data is no longer at {before}. Say where it is with --data-dir.")
        return {}
    path = place / before.name if (place / before.name).exists() else place
    if path.is_dir() and before.suffix == ".npz":
        raise InputError(f"{place} does not hold {before.name}. Give --data-dir the file itself.")
    moved = {"path": str(path)}
    if table := entry.get("factors_path"):
        tables = (folder / Path(table).name for folder in (path, path.parent))
        moved["factors_path"] = str(next(filter(Path.is_file, tables), table))
    return moved


def load_run(path: str | Path, *, config_dir: str | Path | None = None) -> TrainedRun:
    """Load a run on the CPU. It needs no data. An unfinished run gives its last checkpoint.

    It warns if your own network or objective has been edited since the run was trained.

    Args:
        path: The run's folder, which `disweep run` prints.
        config_dir: Where the modules of your own network or objective are, as `--config-dir` says.
    """
    folder = Path(path).expanduser()
    record = _record(folder)
    allow_imports_from(None if config_dir is None else Path(config_dir))
    if record.get("status") == "diverged":
        raise InputError(f"The run in {folder} diverged, so it has no model. See its {records.LOSS_LOG}.")
    if edited := changed_files(RunFolder(folder), record["config"], "model", "network"):
        warn(
            f"The run in {folder} was trained by another version of {listed(edited)}. Its codes may "
            "differ from those that were scored. Give the folder of that version as the config dir."
        )
    if "exported" in record and not (folder / records.WEIGHTS).exists():
        raise InputError(f"The run in {folder} was exported without its weights. Export it with --weights.")
    if "scores" in record or (folder / records.WEIGHTS).exists():
        return TrainedRun(folder, record, storage.load(folder / records.WEIGHTS), record["config"]["steps"])
    checkpoint = storage.load_checkpoint(folder)
    if checkpoint is None:
        raise InputError(
            f"The run in {folder} has no whole checkpoint yet. It writes one every "
            f"{record['config'].get('checkpoint_seconds')} s, and when it is stopped."
        )
    return TrainedRun(folder, record, storage.weights_in(checkpoint), int(checkpoint.tensors["step"]))


def changed_files(run: RunFolder, config: Json, *groups: str) -> list[str]:
    """Return the user's files behind these `groups` of `config` that have changed since `run` was trained."""
    now = user_code.digests([config.get(group) for group in groups])
    return [file for file in sources.changed(run.trained_by() or None, now) if file in now]


def _record(folder: Path) -> Json:
    """The run's metrics.json, or its run.json while it has none."""
    run = RunFolder(folder)
    record: Json = dict(run.result()) if run.has_result else run.state()
    config = record.get("config")
    if isinstance(config, dict) and {"dataset", "network", "latents", "steps"} <= config.keys():
        return record
    if folder.is_file():
        hint = f"Name the folder that holds it, {folder.parent}."
    elif example := next((inner.path for inner in find_runs(folder) if inner != run), None):
        hint = f"Name one of the runs inside it, such as {example}."
    elif any((model / "tfhub").is_dir() for model in (folder, folder / "model")):
        hint = f"`disweep import {folder}` makes one of disentanglement_lib's model."
    else:
        hint = "`disweep run` prints its folder."
    raise InputError(f"{folder} is not the folder of a run. {hint}")
