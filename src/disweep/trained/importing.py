"""Turning disentanglement_lib's trained models into runs.

An imported run has `imported` in its config and its identity, so it never stands in for a run trained here.
"""

import hashlib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from torch import Tensor
from tqdm import tqdm

from disweep import __version__
from disweep.analysis.loading import dlib
from disweep.analysis.loading.run import MALFORMED, RunRecord, reason_for
from disweep.common.console import say
from disweep.common.errors import InputError
from disweep.common.files import ensure_writable, write_json
from disweep.config import INCIDENTAL_KEYS, Config, run_folder, run_id, study
from disweep.datasets.base import Dataset, ImageSet
from disweep.dlib import output
from disweep.metrics import catalog
from disweep.models import Objective, Posterior
from disweep.models.training import storage
from disweep.results import records
from disweep.results.locks import BusyError, FolderLock
from disweep.results.records import Json
from disweep.sweep.jobs import Job, Setting
from disweep.sweep.planning.plan import identify, jobs_of
from disweep.sweep.run.results import read_result

SOURCE = "disentanglement_lib"
_KEYS = {*INCIDENTAL_KEYS, "dataset", "seed", "hydra"} - {
    "out",
    "study",
    "model_number",
    "score_every",
    "dry_run",
}
# With any other value of these, the same weights would mean another network.
_ARCHITECTURE = ("encoder.encoder_fn", "decoder.decoder_fn", "reconstruction_loss.activation")
_MORE_SETTINGS = {
    "vae/AdamOptimizer.epsilon": "optimizer.eps",
    "vae/AdamOptimizer.beta1": "optimizer.betas.0",
    "vae/AdamOptimizer.beta2": "optimizer.betas.1",
    "discriminator/AdamOptimizer.learning_rate": "model.discriminator_lr",
    "discriminator/AdamOptimizer.beta1": "model.discriminator_betas.0",
    "discriminator/AdamOptimizer.beta2": "model.discriminator_betas.1",
}
# The function behind each of our metrics, where it has another name.
_FUNCTIONS = {
    "beta_vae": "beta_vae_sklearn",
    "factor_vae": "factor_vae_score",
    "unsupervised": "unsupervised_metrics",
    **dict.fromkeys(("sap", "sap_continuous"), "sap_score"),
    **dict.fromkeys(("modularity", "explicitness"), "modularity_explicitness"),
    **dict.fromkeys(("lr", "gbt"), "downstream_task"),
}


class TrainedElsewhere(Objective):
    """Stands for an objective that only the original has. Its network can be used, but not trained."""

    def regularizer(self, posterior: Posterior) -> Tensor:
        raise InputError("This objective is disentanglement_lib's, and cannot be trained here.")


class DataElsewhere(Dataset):
    """Stands for a dataset that only the original has."""

    def open(self, data_dir: Path) -> ImageSet:
        raise InputError(
            "The model was trained on a dataset that disweep does not have. "
            "Import it again with dataset=npz dataset.path=FILE."
        )


@dataclass
class Import:
    """One call of `disweep import`. `overrides` say where the data is, and what to score it with."""

    source: Path
    out: Path
    overrides: Sequence[str] = ()
    config_dir: Path | None = None
    jobs: dict[Path, Job] = field(default_factory=dict)
    new: int = 0
    problems: int = 0
    left_out: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self._keys = {word: re.split(r"[.=/]", word.lstrip("+~"))[0] for word in self.overrides}
        for word, key in self._keys.items():
            if key not in _KEYS:
                raise InputError(
                    f"{word} cannot be set for imported models: their own files say how they were trained. "
                    "Give only metrics, scoring, the dataset, data_dir, and where to run."
                )
            if key == "seed" and not re.fullmatch(r"seed=\d+", word):
                raise InputError(f"{word} must be one number, which picks the models with that seed.")
        self._composed = cache(self._compose)
        self._evaluations = lru_cache(maxsize=8)(self._read_evaluations)

    def run(self) -> None:
        models, self._evaluation_files = output.find_models(self.source)
        self._composed("")  # A wrong override is no model's fault.
        ensure_writable(self.out)
        for model in tqdm(models, desc="importing", unit="model", leave=False, disable=None):
            try:
                self._add(model)
            except (*MALFORMED, PermissionError, BusyError) as error:
                self._pass_over(model, "Its run is being scored." if type(error) is BusyError else error)

    def _pass_over(self, path: Path, cause: Exception | str) -> None:
        self.problems += 1
        say(f"Not imported: {path}. {reason_for(cause, path)}")

    def _add(self, model: Path) -> None:
        gin, losses = output.read_gin(model / "results/gin/train.gin"), output.read_losses(model)
        index, step = output.weights_file(model)
        if step is not None and step < int(gin["model.training_steps"]):
            say(f"warning: {model} did not finish training. It is imported as a run of {step:,} steps.")
            gin, losses = {**gin, "model.training_steps": str(step)}, {}
        entries = {f"train_config.{key}": value for key, value in gin.items()}
        record = dlib.Record(str(model), entries | {f"train_results.{k}": v for k, v in losses.items()})
        given = record.section("train_config")
        seeds = sorted((key for key in given if key.endswith("_seed")), key=lambda key: "model_" not in key)
        run = dlib.trained(record, given.get("model.random_seed", given[seeds[0]] if seeds else 0) or 0)
        if any(key == "seed" and word != f"seed={run.seed}" for word, key in self._keys.items()):
            return
        setting = self._setting(run, given)
        weights = output.read_weights(index, setting.config.latents)
        self.left_out.update(dlib.add_scores(run, [record, *self._evaluations_of(model, record)]))

        # The original's seeds do not fix its numbers, so two models may share all their settings.
        unique = {**setting.identity, "weights": _digest(weights)}
        job = Job(setting, run.seed, setting.config.out / run_folder(unique))
        result = _result(run, job, weights) | {"id": run_id(unique)}
        result["provenance"] = {
            "imported_from": str(model.absolute()),
            "uuid": run.id,
            "disweep": __version__,
        }
        self._store(job.folder, result, weights)
        self.jobs[job.folder] = job

    def _store(self, folder: Path, result: Json, weights: storage.Checkpoint) -> None:
        """A run that is there already keeps its scores, and gains those that it lacks."""
        folder.mkdir(parents=True, exist_ok=True)
        with FolderLock(folder, patience=2):
            stored = read_result(folder)
            try:
                storage.load(folder / records.WEIGHTS)
            except InputError:
                storage.save(folder / records.WEIGHTS, weights)
            if stored is None:
                self.new += 1
            elif stored.get("imported_scores") == result["imported_scores"]:
                return
            else:
                result = stored | {
                    "metrics": result["metrics"] | stored["metrics"],
                    "scores": {name: own | stored["scores"][name] for name, own in result["scores"].items()},
                    "imported_scores": result["imported_scores"],
                }
            write_json(folder / records.METRICS, result)

    def _compose(self, dataset: str) -> Setting:
        """The defaults and the overrides, for one of our datasets or, given "", for any other."""
        own = {"dataset": dataset, "metrics": "none"}
        typed = [word for word, key in self._keys.items() if key != "seed"]
        named = {word.partition("=")[0] for word in typed}
        if not dataset and "dataset" not in named:
            typed = [word for word in typed if self._keys[word] != "dataset"]
        words = [f"{key}={value}" for key, value in own.items() if value != "" and key not in named]
        job, *others = jobs_of([*words, *typed], self.config_dir)
        if others:
            raise InputError("`disweep import` does not sweep. Give each key one value.")
        return job.setting

    def _setting(self, run: RunRecord, given: Json) -> Setting:
        for key in _ARCHITECTURE:
            if given.get(key, studys := dlib.STUDY_TRAINING[key]) != studys:
                raise InputError(f"Its {key} is {given[key]}, and only the study's {studys} can be imported.")
        dataset = run.dataset if study.shipped("dataset", run.dataset) else ""
        usual = self._composed(dataset)
        config = usual.config.stored()
        if not dataset and not any(word.startswith("dataset=") for word in self.overrides):
            config["dataset"] = {"name": run.dataset, "_target_": f"{__name__}.{DataElsewhere.__name__}"}
        config["strength"] = run.strength or 0
        if run.model in study.MODELS:
            config["model"] = deepcopy(study.objective(run.model, run.strength))
        else:
            config["model"] = {"name": run.model, "_target_": f"{__name__}.{TrainedElsewhere.__name__}"}
        config |= {"seed": run.seed, "steps": run.steps, "out": str(self.out.absolute()), "imported": SOURCE}
        others = {key: value for key, value in run.settings.items() if key != "steps"}
        for theirs, ours in (dlib.SETTINGS | _MORE_SETTINGS).items():
            applies = run.model == "annealed_vae" or not theirs.startswith("annealed_vae.")
            if applies and theirs in given and _put(config, ours, given[theirs]):
                others.pop(dlib.SETTINGS.get(theirs, theirs), None)
        if "dip_vae.lambda_d_factor" in given and "lambda_d" in config["model"]:
            config["model"]["lambda_d"] = config["strength"] * float(given["dip_vae.lambda_d_factor"])
            others.pop("dip_vae.lambda_d_factor", None)
        read = Config.read(config | ({"imported_settings": others} if others else {}))
        command = ["disweep", "import", str(self.source.absolute()), f"--out={read.out}"]
        command += [f"--config-dir={self.config_dir.absolute()}"] if self.config_dir else []
        command += [
            word for word, key in self._keys.items() if key not in ("seed", "cluster", "hydra", "wait")
        ]
        return Setting(read, identify(read), usual.recipes, command)

    def _evaluations_of(self, model: Path, trained: dlib.Record) -> list[dlib.Record]:
        """Those nearest to the model in the tree that name it: by its uuid, or else by its settings."""
        uuid, gin = trained.entries.get("train_results.uuid"), trained.section("train_config")
        for folder in filter(self._evaluation_files.__contains__, model.parents):
            by_uuid = self._evaluations(folder)
            alike = [each for each in by_uuid.values() if not uuid and each[0].section("train_config") == gin]
            if found := by_uuid.get(uuid) or (alike[0] if len(alike) == 1 else None):
                return found
        return []

    def _read_evaluations(self, folder: Path) -> dict[Any, list[dlib.Record]]:
        by_uuid = defaultdict(list)
        for path in self._evaluation_files[folder]:
            try:
                for record in dlib.read_records(path):
                    by_uuid[str(record.entries.get("train_results.uuid"))].append(record)
            except InputError as error:
                self._pass_over(path, error)
        return dict(by_uuid)


def _digest(weights: storage.Checkpoint) -> str:
    return hashlib.sha256(
        b"".join(tensor.numpy().tobytes() for tensor in weights.tensors.values())
    ).hexdigest()


def _put(config: Any, key: str, value: Any) -> bool:
    """Set a dotted key, if the config has it."""
    *path, last = (int(part) if part.isdigit() else part for part in key.split("."))
    try:
        for part in path:
            config = config[part]
        config[last], _ = value, config[last]
    except KeyError:
        return False
    return True


def _result(run: RunRecord, job: Job, weights: storage.Checkpoint) -> Json:
    values = {key: None if math.isnan(value) else value for key, value in run.values.items()}
    parts: Json = {"training": dict.fromkeys(dlib.TRAINING.values()), "mean": {}, "sampled": {}}
    metrics: Json = {}
    for column, value in values.items():
        key = column.removeprefix("sampled_")
        part = "training" if key in parts["training"] else "mean" if key == column else "sampled"
        parts[part][key] = value
        if part != "training":
            _credit(metrics, key, part, run)
    reasons = {
        part: {key: f"{SOURCE} recorded no finite value." for key, value in found.items() if value is None}
        for part, found in parts.items()
    }
    training = parts.pop("training")
    result = {
        "format": records.FORMAT,
        "status": "done",
        "config": job.config.stored() | {"metrics": {}},
        "identity": job.identity,
        "training": training,
        "scores": parts,
        "imported_scores": parts,
        "reasons": reasons,
        "metrics": metrics,
        "warnings": [],
    }
    if run.status == "diverged" or not all(tensor.isfinite().all() for tensor in weights.tensors.values()):
        result |= {"status": "diverged", "cause": run.cause or "the weights are not finite"}
    return result


def _credit(metrics: Json, key: str, representation: str, run: RunRecord) -> None:
    """Note that the original computed this score, and how. Asking for our metric then computes it again."""
    name = _metric_of(key)
    function = _FUNCTIONS.get(name, name)
    prefix = f"metrics.{function if function in (run.metrics or ()) else 'unified_scores'}."
    settings = {k.removeprefix(prefix): value for k, value in run.settings.items() if k.startswith(prefix)}
    entry = metrics.setdefault(
        name, {"version": SOURCE, "settings": settings, "keys": [], "representations": []}
    )
    for part, value in (("keys", key), ("representations", representation)):
        entry[part] = list(dict.fromkeys([*entry[part], value]))


@cache
def _metric_of(key: str) -> str:
    # A downstream accuracy may be for a number of rows that our metric does not use by default.
    (name,) = catalog.select([key.partition("_accuracy_")[0]])
    return name
