"""Turning disentanglement_lib's trained models into runs.

An imported run has `imported` in its config and its identity, so it never stands in for a run trained here.
"""

import hashlib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

from tqdm import tqdm

from disweep import __version__
from disweep.analysis.loading import dlib
from disweep.analysis.loading.run import MALFORMED, RunRecord, reason_for
from disweep.common.console import note, say, warn
from disweep.common.errors import InputError
from disweep.common.files import ensure_writable
from disweep.common.text import counted, listed
from disweep.config import INCIDENTAL_KEYS, Config, defaults, run_folder, run_id, study
from disweep.dlib import output
from disweep.metrics import catalog
from disweep.models.training import storage
from disweep.results import records, sources
from disweep.results.folder import RunFolder, find_runs
from disweep.results.locks import BusyError, FolderLock
from disweep.results.records import Json
from disweep.results.result import REPRESENTATIONS, Result, new_result
from disweep.sweep.jobs import Job, Setting
from disweep.sweep.planning.plan import identify, jobs_of
from disweep.trained import importing

SOURCE = "disentanglement_lib"
_OF_TRAINING = ("out", "study", "model_number", "score_every", "dry_run")
_KEYS = {*INCIDENTAL_KEYS, "dataset", "seed", "hydra"} - {*_OF_TRAINING}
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
    "unfairness": "fairness",
    "validation_mig": "mig_validation",
    "validation_dci": "dci_validation",
    "validation_sap": "sap_score_validation",
    **dict.fromkeys(("sap", "sap_continuous"), "sap_score"),
    **dict.fromkeys(("modularity", "explicitness"), "modularity_explicitness"),
    **dict.fromkeys(("lr", "gbt"), "downstream_task"),
}


@dataclass
class Import:
    """One call of `disweep import`.

    Args:
        source: A model's folder, or one above any number of them.
        out: The results folder.
        overrides: As for `disweep run`. They say where the data is, and what to score the models with.
        config_dir: Where the user's own metrics or dataset are.

    Attributes:
        jobs: Each model's run, by its folder.
        new: How many of them were not in `out` before.
        problems: How many models or files could not be imported.
    """

    source: Path
    out: Path
    overrides: Sequence[str] = ()
    config_dir: Path | None = None
    jobs: dict[Path, Job] = field(default_factory=dict, init=False)
    new: int = field(default=0, init=False)
    problems: int = field(default=0, init=False)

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
        self._names_a_dataset = any(word.startswith("dataset=") for word in self.overrides)
        self._composed = cache(self._compose)
        self._evaluations = lru_cache(maxsize=8)(self._read_evaluations)
        self._left_out: Counter[str] = Counter()
        self._updated = self._superseded = 0

    def run(self) -> None:
        """Import every model. One that is damaged is named, and stops no other."""
        self._models, self._evaluation_files = output.find_models(self.source)
        # Before any model, since a wrong override is no model's fault.
        named = self._composed(None if self._names_a_dataset else "").config
        self._redirected = _dataset_meant(named, self._models) if self._names_a_dataset else None
        ensure_writable(self.out)
        self._imported_before: dict[object, RunFolder] = {
            key: run for run in find_runs(self.out.absolute()) if (key := _origin(run, run.usable_result()))
        }
        for model in tqdm(self._models, desc="importing", unit="model", leave=False, disable=None):
            try:
                self._add(model)
            except (*MALFORMED, PermissionError, BusyError) as error:
                self._skip(model, "Its run is being scored." if type(error) is BusyError else error)
        if self._left_out:
            listing = listed(f"{what} ({count:,})" for what, count in sorted(self._left_out.items()))
            warn(f"Some of disentanglement_lib's evaluations were left out: {listing}.")
        if self._updated:
            note(f"{counted(self._updated, 'run')} took new or changed scores from disentanglement_lib.")
        if self._superseded:
            note(
                f"{counted(self._superseded, 'model')} had been imported with other settings. "
                f"The earlier runs are now in {self.out / records.SUPERSEDED}."
            )

    def _skip(self, path: Path, cause: Exception | str) -> None:
        self.problems += 1
        say(f"Not imported: {path}. {reason_for(cause, path)}")

    def _add(self, model: Path) -> None:
        gin, losses = output.read_gin(model / output.TRAIN_GIN), output.read_losses(model)
        index, step = output.weights_file(model)
        if step is not None and step < int(gin["model.training_steps"]):
            warn(f"{model} did not finish training. It is imported as a run of {step:,} steps.")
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
        self._left_out.update(dlib.add_scores(run, [record, *self._evaluations_of(model, record)]))

        # The original's seeds do not fix its numbers, so two models may share all their settings.
        unique = {**setting.identity, "weights": _digest(weights)}
        job = Job(setting, run.seed, setting.config.out / run_folder(unique))
        provenance = {"imported_from": str(model.absolute()), "uuid": run.id, "disweep": __version__}
        self._store(RunFolder(job.folder), _result(run_id(unique), run, job, provenance, weights), weights)
        self.jobs[job.folder] = job

    def _store(self, run: RunFolder, result: Result, weights: storage.Checkpoint) -> None:
        run.path.mkdir(parents=True, exist_ok=True)
        with FolderLock(run.path, patience=2):
            try:
                storage.load(run.path / records.WEIGHTS)
            except InputError:
                storage.save(run.path / records.WEIGHTS, weights)
            if (stored := run.usable_result()) is None:
                self.new += 1
                run.write_result(result)
            elif sources.changed(dict(stored), dict(updated := _updated(stored, result))):
                self._updated += 1
                run.write_result(updated)
        # The same model would otherwise count twice, as after importing it again with its dataset.
        earlier = self._imported_before.pop(_origin(run, result), run)
        if earlier.path.name != run.path.name and earlier.path not in self.jobs:
            with FolderLock(earlier.path, patience=2):
                earlier.supersede(self.out.absolute())
            self._superseded += 1

    def _compose(self, dataset: str | None, *sampler: str) -> Setting:
        """The defaults and overrides for one of our datasets, for the user's (None), or another ("")."""
        usual = {"dataset": dataset, "metrics": "none"}
        takes_dataset_keys = dataset is None or (dataset and not self._names_a_dataset)
        typed = [
            w for w, key in self._keys.items() if key != "seed" and (key != "dataset" or takes_dataset_keys)
        ]
        named = {word.partition("=")[0] for word in typed}
        words = [f"{key}={value}" for key, value in usual.items() if value and key not in named]
        job, *others = jobs_of([*words, *sampler, *typed], self.config_dir)
        if others:
            raise InputError("`disweep import` does not sweep. Give each key one value.")
        return job.setting

    def _setting(self, run: RunRecord, given: Json) -> Setting:
        for key in _ARCHITECTURE:
            if given.get(key, studys := dlib.STUDY_TRAINING[key]) != studys:
                raise InputError(f"Its {key} is {given[key]}, and only the study's {studys} can be imported.")
        is_ours = bool(defaults.written("dataset", run.dataset))
        dataset = None if run.dataset == self._redirected else run.dataset if is_ours else ""
        others = {key: value for key, value in run.settings.items() if key != "steps"}
        usual = self._composed(dataset, *_sampler_of(run.model, others))
        config = usual.config.stored()
        if dataset == "":
            config["dataset"] = {"name": run.dataset, "_target_": f"{importing.__name__}.DataElsewhere"}
        config["strength"] = run.strength or 0
        elsewhere = {"name": run.model, "_target_": f"{importing.__name__}.TrainedElsewhere"}
        config["model"] = defaults.resolved("model", run.model, run.strength or 0) or elsewhere
        for name in config["model"] if run.supervision else ():
            if (text := others.pop(f"model.{name}", None)) is not None:
                config["model"][name] = text if isinstance(config["model"][name], str) else float(text)
        # These learn parameters of their own, which disentanglement_lib does not keep with the network.
        if config["model"].get("sup_regularizer") in ("l2", "embed"):
            config["model"] |= elsewhere
        config |= {"seed": run.seed, "steps": run.steps, "out": str(self.out.absolute()), "imported": SOURCE}
        for binding, key in (dlib.SETTINGS | _MORE_SETTINGS).items():
            applies = run.model == "annealed_vae" or not binding.startswith("annealed_vae.")
            if applies and binding in given and _put(config, key, given[binding]):
                others.pop(dlib.SETTINGS.get(binding, binding), None)
        for binding in given.keys() & {"dip_vae.lambda_d_factor", "s2_dip_vae.lambda_d_factor"}:
            if _put(config, "model.lambda_d", config["strength"] * float(given[binding])):
                others.pop(binding, None)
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
            unclaimed = [] if uuid else [by_uuid[key] for key in by_uuid.keys() - self._uuids]
            alike = [each for each in unclaimed if each[0].section("train_config") == gin]
            if evaluations := by_uuid.get(uuid) or (alike[0] if len(alike) == 1 else None):
                return evaluations
        return []

    @cached_property
    def _uuids(self) -> set[object]:
        """Those of all the models. An evaluation that names one is no other model's."""
        uuids = set()
        for model in self._models:
            with suppress(InputError, PermissionError):
                uuids.add(output.read_losses(model).get("uuid"))
        return uuids

    def _read_evaluations(self, folder: Path) -> dict[Any, list[dlib.Record]]:
        by_uuid = defaultdict(list)
        for path in self._evaluation_files[folder]:
            try:
                for record in dlib.read_records(path):
                    by_uuid[str(record.entries.get("train_results.uuid"))].append(record)
            except InputError as error:
                self._skip(path, error)
        return dict(by_uuid)


def _dataset_meant(named: Config, models: list[Path]) -> str | None:
    """The dataset, as the models name it, for which the user's `dataset=` stands. The others stay theirs."""
    names = set()
    for model in models:
        with suppress(InputError, PermissionError):
            name = output.read_gin(model / output.TRAIN_GIN)["dataset.name"].strip("'\"")
            names.add(dlib.DATASETS.get(name, name))
    given = named.dataset.name
    # A model that names another dataset was not trained on one that disentanglement_lib has too.
    is_in_dlib = given in study.DATASETS or given.startswith(("mpi3d", "abstract_"))
    unknown = {name for name in names if not defaults.written("dataset", name)}
    meant = {given} & names or unknown or (set() if is_in_dlib else names)
    if len(meant) > 1:
        raise InputError(
            f"dataset={given} could stand for {listed(sorted(meant), 'or')}. "
            "Import the models of each dataset on their own."
        )
    if meant - {given}:
        note(f"dataset={given} is taken for the data that the models call {listed(meant)}.")
    if names - meant:
        note(f"dataset={given} does not apply to the models of {listed(sorted(names - meant))}.")
    return next(iter(meant), None)


def _sampler_of(model: str, settings: dict[str, str]) -> list[str]:
    """The overrides for the sampler of a supervised model. They are taken out of `settings`."""
    if (sampler := defaults.sampler(model)) == "uniform":
        return []
    keys = [key for name in defaults.written("sampler", sampler) if (key := f"sampler.{name}") in settings]
    return [f"sampler={sampler}", *(f"{key}={settings.pop(key)}" for key in keys)]


def _origin(run: RunFolder, result: Result | None) -> tuple[str, str | None] | None:
    """What tells one of disentanglement_lib's models from all others, whatever its settings were read as."""
    uuid = result.get("provenance", {}).get("uuid") if result else None
    return (uuid, run.weights_checksum()) if uuid else None


def _updated(stored: Result, new: Result) -> Result:
    """The stored result with disentanglement_lib's latest scores. Those that were computed here stay."""
    result = deepcopy(stored)
    computed_here = {name: entry for name, entry in stored["metrics"].items() if entry["version"] != SOURCE}
    kept = {key for entry in computed_here.values() for key in entry["keys"]}
    result["metrics"] |= new["metrics"] | computed_here
    result["training"], result["reasons"]["training"] = new["training"], new["reasons"]["training"]
    for name in REPRESENTATIONS:
        result.setdefault("imported_scores", {}).setdefault(name, {}).update(new["scores"][name])
        for key in new["scores"][name].keys() - kept:
            result["scores"][name][key] = new["scores"][name][key]
            result["reasons"][name].pop(key, None)
        result["reasons"][name] |= {k: why for k, why in new["reasons"][name].items() if k not in kept}
    return result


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


def _result(name: str, run: RunRecord, job: Job, provenance: Json, weights: storage.Checkpoint) -> Result:
    values = {key: None if math.isnan(value) else value for key, value in run.values.items()}
    training = {key: values.pop(key, None) for key in dlib.TRAINING.values()}
    why = f"{SOURCE} recorded no finite value."
    reasons = {key: why for key, value in training.items() if value is None}
    config: Json = job.config.stored() | {"metrics": {}}
    result = new_result(name, config, job.identity, training, reasons, provenance)
    for column, value in values.items():
        key = column.removeprefix("sampled_")
        representation = "mean" if key == column else "sampled"
        result["scores"][representation][key] = value
        result["reasons"][representation] |= {key: why} if value is None else {}
        _credit(result["metrics"], key, representation, run)
    result["imported_scores"] = deepcopy(result["scores"])
    if run.status == "diverged" or not all(tensor.isfinite().all() for tensor in weights.tensors.values()):
        result["status"], result["cause"] = "diverged", run.cause or "the weights are not finite"
    return result


def _credit(metrics: Json, key: str, representation: str, run: RunRecord) -> None:
    """Note that the original computed this score, and how. Asking for our metric then computes it again."""
    name = _metric_of(key)
    function = _FUNCTIONS.get(key if name == "validation" else name, name)
    prefix = f"metrics.{function if function in (run.metrics or ()) else 'unified_scores'}."
    settings = {k.removeprefix(prefix): value for k, value in run.settings.items() if k.startswith(prefix)}
    entry = metrics.setdefault(name, {"version": SOURCE, "settings": {}, "keys": [], "representations": []})
    entry["settings"] |= settings
    for part, value in (("keys", key), ("representations", representation)):
        entry[part] = list(dict.fromkeys([*entry[part], value]))


@cache
def _metric_of(key: str) -> str:
    # A downstream accuracy may be for a number of rows that our metric does not use by default.
    (name,) = catalog.select([key.partition("_accuracy_")[0]])
    return name
