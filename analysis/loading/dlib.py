"""Runs from disentanglement_lib 1.5's aggregate JSON or output folder.

Its JSON is a flat record per model, representation and metric, or a table of them. Config values are gin's
source text, quotes included.
"""

import ast
import json
import math
import re
import reprlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

from disweep.analysis.loading import settings
from disweep.analysis.loading.run import (
    MALFORMED,
    Reading,
    RunRecord,
    finite,
    is_number,
    strength_of,
    whole_number,
)
from disweep.common.errors import InputError
from disweep.common.text import listed
from disweep.config import defaults
from disweep.results.records import Json

MAX_BYTES = 2 * 10**9
# A fork may name a stage otherwise, so each is known by a binding that only it makes.
_STAGES = {
    "train": re.compile(r"(\w+)_config\.model\.(?:model|name)"),
    "postprocess": re.compile(r"(postprocess\w*)_config\..+"),
    "evaluation": re.compile(r"(\w+)_config\.evaluation\.(?:evaluation_fn|name)"),
}
_VALIDATION = re.compile(r"^validation(?=_config|_results)|(?<=\.)validation(?=\.|_fn)")

# Its names for our datasets, models and scores, and the values that its study binds.
DATASETS = {"dsprites_full": "dsprites"}
MODELS = {
    "vae": ("beta_vae", "vae.beta"),
    "beta_tc_vae": ("beta_tcvae", "beta_tc_vae.beta"),
    "factor_vae": ("factor_vae", "factor_vae.gamma"),
    "annealed_vae": ("annealed_vae", "annealed_vae.c_max"),
}
# The later studies' models. Each finds its strength among its own bindings.
LATER_MODELS = {
    "group_vae_argmax": "ada_gvae",
    "group_vae_labels": "gvae",
    "mlvae_argmax": "ada_mlvae",
    "mlvae_labels": "mlvae",
    "s2_vae": "s2_beta_vae",
    "s2_beta_tc_vae": "s2_beta_tcvae",
    "s2_factor_vae": "s2_factor_vae",
    "s2_annealed_vae": "s2_annealed_vae",
}
_LATER_VALUES: dict[object, str] = {
    **{f"{name}_labeller": name for name in ("noisy", "partial", "permuted")},
    "perfect_labeller": "none",
    "bin_labeller": "binned",
    "fixed": "constant",
    -1: "random",
}
_LATER_SETTINGS = {
    "dynamics.k": "sampler.k",
    "model.num_labelled_samples": "sampler.labels",
    "model.supervised_data_seed": "sampler.draw",
    "labeller.labeller_fn": "sampler.corruption",
    "supervised_loss.loss_fn": "model.sup_regularizer",
    "annealer.anneal_fn": "model.sup_schedule",
    "annealer.iteration_threshold": "model.sup_steps",
    "s2_annealed_vae.gamma": "model.gamma",
    "s2_annealed_vae.iteration_threshold": "model.anneal_steps",
}
# The functions behind the study's labels, for tables from which the function's column was dropped.
FUNCTIONS = {
    "beta_vae": "vae",
    "dip_vae_i": "dip_vae",
    "dip_vae_ii": "dip_vae",
    "factor_vae_metric": "factor_vae_score",
    "unsupervised": "unsupervised_metrics",
    "downstream_task_boosted_trees": "downstream_task",
    "downstream_task_logistic_regression": "downstream_task",
}
# By the start of the function's name.
SUPERVISION = {
    "s2_": "labelled",
    "supervised": "labelled",
    **dict.fromkeys(("group_vae", "gvae", "mlvae", "ada_"), "pairs"),
}
TRAINING = {"reconstruction_loss": "reconstruction", "kl_loss": "kl", "elbo": "elbo"}
SETTINGS = {
    "model.batch_size": "batch_size",
    "model.eval_steps": "eval_batches",
    "encoder.num_latent": "latents",
    "vae/AdamOptimizer.learning_rate": "optimizer.lr",
    "annealed_vae.gamma": "model.gamma",
    "annealed_vae.iteration_threshold": "model.anneal_steps",
}
NOT_SETTINGS = {
    "dataset.name",
    "dip_vae.dip_type",
    "s2_dip_vae.dip_type",
    *(f"model.{key}" for key in ("model", "model_num", "name", "training_steps")),
    *(
        f"{owner}/AdamOptimizer.{key}"
        for owner in ("vae", "discriminator")
        for key in ("name", "use_locking")
    ),
}
STUDY_TRAINING: Json = {
    "model.batch_size": 64,
    "model.eval_steps": 1000,
    "model.train_percentage": 0.9,
    "encoder.num_latent": 10,
    "encoder.encoder_fn": "conv_encoder",
    "decoder.decoder_fn": "deconv_decoder",
    "discriminator.discriminator_fn": "fc_discriminator",
    "reconstruction_loss.loss_fn": "bernoulli_loss",
    "reconstruction_loss.activation": "logits",
    "bernoulli_loss.subtract_true_image_entropy": False,
    "annealed_vae.gamma": 1000,
    "annealed_vae.iteration_threshold": 100_000,
    **{f"{owner}_optimizer.optimizer_fn": f"{owner}/AdamOptimizer" for owner in ("vae", "discriminator")},
    **{
        f"{owner}/AdamOptimizer.{key}": value
        for owner, betas in (("vae", (0.9, 0.999)), ("discriminator", (0.5, 0.9)))
        for key, value in zip(
            ("beta1", "beta2", "epsilon", "learning_rate"), (*betas, 1e-8, 1e-4), strict=True
        )
    },
}

# These choose which score it is, and so are in its key.
NOT_METRIC_SETTINGS = {"predictor.predictor_fn", "continuous_factors", "matrix_fns"}
_SCORES = {
    "beta_vae_sklearn": {"eval_accuracy": "beta_vae"},
    "factor_vae_score": {"eval_accuracy": "factor_vae"},
    "mig": {"discrete_mig": "mig"},
    "dci": {
        "disentanglement": "dci_disentanglement",
        "completeness": "dci_completeness",
        "informativeness_test": "dci_informativeness",
    },
    "modularity_explicitness": {"modularity_score": "modularity", "explicitness_score_test": "explicitness"},
    "irs": {"IRS": "irs"},
    "fairness": {
        "mean_fairness:mean_pred:mean_sens": "unfairness",
        "max_fairness:mean_pred:mean_sens": "unfairness_max",
    },
    "mig_validation": {"discrete_mig": "validation_mig"},
    "dci_validation": {"disentanglement": "validation_dci"},
    "sap_score_validation": {"SAP_score": "validation_sap"},
    "unsupervised_metrics": {
        "gaussian_total_correlation": "total_correlation",
        "gaussian_wasserstein_correlation": "wasserstein_correlation",
        "mutual_info_score": "mutual_information",
    },
    # Its other entries apply one metric's formula to another's matrix.
    "unified_scores": {
        "importance_gbt_matrix.dci_disentanglement": "dci_disentanglement",
        "importance_gbt_matrix.dci_completeness": "dci_completeness",
        "mutual_information_matrix.mig": "mig",
        "mutual_information_matrix.modularity": "modularity",
    },
}
_LEARNERS = {
    "logistic_regression_cv": "lr",
    "downstream_task_logistic_regression": "lr",
    "gradient_boosting_classifier": "gbt",
    "downstream_task_boosted_trees": "gbt",
}


@dataclass(frozen=True)
class Record:
    """One flat record of disentanglement_lib's, and what messages call it."""

    origin: str
    entries: Json

    def section(self, name: str) -> Json:
        """Return the entries of the section `name`, such as `train_config`, with gin's values parsed."""
        prefix = f"{name}."
        entries = {
            key.removeprefix(prefix): value for key, value in self.entries.items() if key.startswith(prefix)
        }
        if name.endswith("_config"):
            return {
                key: _gin_value(value) if isinstance(value, str) else value for key, value in entries.items()
            }
        return entries


def read_records(path: Path) -> list[Record]:
    """Return the records at `path`: an aggregate, by column or as a list, or one stage's file."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES / 1e9:g} GB. Aggregate it in parts.")
        text = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    try:
        rows = _with_usual_stages(_rows(json.loads(text)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged or cut off: {error}. Write or copy it again.") from error
    if not any(key.startswith("train_config.") for row in rows.values() for key in row):
        raise InputError(
            f"{path} is JSON, but has none of disentanglement_lib's train_config columns. "
            "Give its aggregate JSON, a results folder or a runs.csv."
        )
    return [
        Record(f"{path}, row {label}" if label else str(path), _as_evaluation(row))
        for label, row in rows.items()
    ]


def _as_evaluation(row: Json) -> Json:
    """A score on a few labels has a stage of its own, `validation`, which is laid out as an evaluation."""
    if "validation_config.validation.validation_fn" not in row:
        return row
    labels = "validation_config.validation.num_labelled_samples"
    return {
        "evaluation_config.labels" if key == labels else _VALIDATION.sub("evaluation", key): value
        for key, value in row.items()
    }


def _rows(content: Any) -> dict[str, Json]:
    if isinstance(content, list):
        return {str(at): row for at, row in enumerate(content) if isinstance(row, dict)}
    if not isinstance(content, dict):
        return {}
    if not all(isinstance(column, dict) for column in content.values()):
        return {"": content}
    rows: dict[str, Json] = defaultdict(dict)
    for key, column in content.items():
        for label, value in column.items():
            # A null is another metric's column, except in training, where it was a NaN.
            if value is not None or key.startswith("train_results."):
                rows[label][key] = value
    return rows


def _with_usual_stages(rows: dict[str, Json]) -> dict[str, Json]:
    keys = sorted({key for row in rows.values() for key in row})
    renamed: dict[str, str] = {}
    for stage, pattern in _STAGES.items():
        # A later stage can repeat an earlier one's bindings.
        stages = [match[1] for match in map(pattern.fullmatch, keys) if match]
        stages = [name for name in stages if name == stage or name not in _STAGES]
        if stages and not any(key.startswith(f"{stage}_config.") for key in keys):
            name = next((name for name in stages if name.startswith(stage)), stages[0])
            renamed |= {
                key: stage + key.removeprefix(name)
                for key in keys
                if key.startswith((f"{name}_config.", f"{name}_results."))
            }
    if not renamed:
        return rows
    return {
        label: {renamed.get(key, key): value for key, value in row.items()} for label, row in rows.items()
    }


@lru_cache(maxsize=4096)
def _gin_value(text: str) -> Any:
    if text.startswith("@"):
        return text[1:].removesuffix("()")
    with suppress(ValueError, TypeError, SyntaxError, RecursionError):
        return ast.literal_eval(text)
    return text


def read_aggregate(path: Path, reading: Reading) -> None:
    """Add to `reading` the runs of the aggregate at `path`."""
    _add_runs(read_records(path), reading)


def last_stage(files: list[str]) -> list[str]:
    """Return the one of an `aggregate` folder's `files` that has everything.

    Each stage repeats the earlier.
    """
    return [
        name
        for stage in ("validation", *reversed(_STAGES))
        for name in sorted(files)
        if name.startswith(stage) and name.endswith(".json")
    ][:1]


def read_stage_files(paths: Iterable[Path], reading: Reading) -> None:
    """Add to `reading` the runs that the stages' files at `paths` describe."""
    records: list[Record] = []
    for path in paths:
        try:
            records += read_records(path)
        except InputError as error:
            reading.skip(path, error)
    _add_runs(records, reading)


def _add_runs(records: Iterable[Record], reading: Reading) -> None:
    by_model: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        model = record.entries.get("train_results.uuid") or sorted(record.section("train_config").items())
        by_model[str(model)].append(record)
    left_out: Counter[str] = Counter()
    unseeded = count(-1, -1)
    seeds = _seeds([same_model[0] for same_model in by_model.values()], reading)
    for same_model, seed in zip(by_model.values(), seeds, strict=True):
        try:
            run = trained(same_model[0], next(unseeded) if seed is None else seed)
            # Here the draw of the labels is one of the seeds.
            run.settings.pop("sampler.draw", None)
            left_out.update(add_scores(run, same_model))
            reading.runs.append(run)
        except MALFORMED as error:
            reading.skip(same_model[0].origin, error)
    if left_out:
        listing = listed(f"{what} ({number:,})" for what, number in sorted(left_out.items()))
        reading.notes.append(f"Some of disentanglement_lib's evaluations were left out: {listing}.")


def supervision_of(model: str) -> str:
    """Return `pairs` or `labelled` if `model` is one of the later studies' that take them."""
    return next((kind for start, kind in SUPERVISION.items() if model.startswith(start)), "")


def _is_seed(key: str) -> bool:
    return key.endswith(("_seed", ".seed"))


def _seeds(records: list[Record], reading: Reading) -> list[Any]:
    """Each model's seed. The few-label trainer has three: for the weights, the batches and the labels."""
    seeds = [
        {key: value for key, value in record.section("train_config").items() if _is_seed(key)}
        for record in records
    ]
    # Each trainer has its own keys, and one folder may hold the models of several.
    trainers = defaultdict(list)
    for place, bound in enumerate(seeds):
        trainers[frozenset(bound)].append(place)
    chosen: dict[int, Any] = {}
    for places in trainers.values():
        chosen |= zip(places, _telling_seeds([seeds[place] for place in places], reading), strict=True)
    return [chosen[place] for place in range(len(seeds))]


def _telling_seeds(seeds: list[Json], reading: Reading) -> list[Any]:
    """The values of the one key that tells these models apart, or else a number for each combination."""
    keys = sorted(seeds[0], key=lambda key: (key not in ("model.random_seed", "model.model_seed"), key))
    combinations = [tuple(str(bound[key]) for key in keys) for bound in seeds]
    numbers = {combination: number for number, combination in enumerate(sorted(set(combinations)))}
    for key in keys:
        if len({str(bound[key]) for bound in seeds}) == len(numbers):
            return [bound[key] for bound in seeds]
    if not keys:
        return [None] * len(seeds)
    reading.notes.append(f"Each combination of {listed(keys)} counts as a seed; they are numbered from 0.")
    return [numbers[combination] for combination in combinations]


def trained(record: Record, seed: Any) -> RunRecord:
    """Return the run that `record` describes, with this `seed` and without its scores."""
    config, results = record.section("train_config"), record.section("train_results")
    model, strength_key = _model(config)
    dataset = str(config["dataset.name"])
    run = RunRecord(
        DATASETS.get(dataset, dataset),
        model,
        strength_of(config.pop(strength_key) if strength_key else None),
        whole_number("seed", seed),
        values=_losses(results),
        study=settings.ORIGINAL,
        id=str(results.get("uuid") or ""),
        supervision=supervision_of(model),
    )
    # FactorVAE's two optimisers both advance the step counter.
    per_update = 2 if model in ("factor_vae", "s2_factor_vae") else 1
    if run.supervision and defaults.written("model", model):
        _take_later_settings(config, run, per_update)
    bound = {key: value for key, value in config.items() if key not in NOT_SETTINGS and not _is_seed(key)}
    factor = 10 if model.endswith("dip_vae_i") else 1
    usual = STUDY_TRAINING | {"dip_vae.lambda_d_factor": factor, "s2_dip_vae.lambda_d_factor": factor}
    if "model.training_steps" in config:
        bound["steps"] = run.steps = whole_number("steps", config["model.training_steps"]) // per_update
        usual["steps"] = defaults.steps(model)
    for key, value in settings.differences(bound, usual).items():
        run.settings[SETTINGS.get(key, key)] = value
    if run.values and all(map(math.isnan, run.values.values())):
        run.status, run.cause = "diverged", "the loss is not finite"
    return run


def _take_later_settings(config: Json, run: RunRecord, per_update: int) -> None:
    """Move the bindings of pairs and labels from `config` to the run's settings, under disweep's keys."""
    if config.get("annealer.anneal_fn", "fixed") == "fixed":
        config.pop("annealer.iteration_threshold", None)
    for binding in list(config):
        if key := "model.gamma_sup" if binding.endswith(".gamma_sup") else _LATER_SETTINGS.get(binding):
            value = config.pop(binding)
            if key == "model.sup_steps":
                value = whole_number(binding, value) // per_update
            settings.assign(run, key, _LATER_VALUES.get(value, value))


def _result(results: Json, key: str) -> float:
    """A score or a loss. `json.dump(default=str)` writes NumPy's float32 as text."""
    value = results[key]
    try:
        return finite(None if value is None else float(value))
    except (TypeError, ValueError):
        raise InputError(f"Its {key} is {reprlib.repr(value)}, not a number.") from None


def _losses(results: Json) -> dict[str, float]:
    losses = {key: _result(results, dlib_key) for dlib_key, key in TRAINING.items() if dlib_key in results}
    if math.isnan(losses.get("elbo", math.nan)) and {"reconstruction", "kl"} <= set(losses):
        # FactorVAE reports none.
        losses["elbo"] = -losses["reconstruction"] - losses["kl"]
    return losses


def _model(config: Json) -> tuple[str, str | None]:
    """Our name for the objective, and the key of its strength. `model.name` is only a user's label."""
    function = str(config.get("model.model") or FUNCTIONS.get(config["model.name"], config["model.name"]))
    if function in ("dip_vae", "s2_dip_vae"):
        default = "ii" if config.get("model.name") == "dip_vae_ii" else "i"
        return f"{function}_{config.get(f'{function}.dip_type', default)}", f"{function}.lambda_od"
    if function in MODELS:
        return MODELS[function]
    numbers = [key for key, value in config.items() if key.startswith(f"{function}.") and is_number(value)]
    # A method may inherit its strength, as group_vae_argmax does from group_vae.
    numbers = numbers or [key for key in config if key.endswith("vae.beta") and is_number(config[key])]
    usual = [key for key in numbers if key.endswith((".beta", ".gamma"))]
    usual = [key for key in numbers if key == "s2_annealed_vae.c_max"] or usual
    return LATER_MODELS.get(function, function), usual[0] if usual else numbers[0] if len(
        numbers
    ) == 1 else None


def add_scores(run: RunRecord, records: list[Record]) -> list[str]:
    """Give `run` the scores in `records`, and return the evaluations that gave none."""
    bindings = records[0].section("train_config")
    evaluations = [
        _Evaluation(record, bindings) for record in records if record.section("evaluation_results")
    ]
    left_out, used = [], set()
    # Where two evaluations give the same score, the one nearer the study's goes first.
    evaluations.sort(
        key=lambda evaluation: (evaluation.function == "unified_scores", len(evaluation.settings))
    )
    for evaluation in evaluations:
        new = {key: value for key, value in evaluation.scores.items() if key not in run.values}
        if new:
            run.values |= new
            run.settings |= evaluation.settings
            used.add(evaluation.function)
        else:
            what = f"{evaluation.function} of {evaluation.representation}"
            left_out.append(f"a second {what}" if evaluation.scores else what)
    run.metrics = frozenset(used)
    for prefix in ("lr", "gbt", "sampled_lr", "sampled_gbt"):
        few, many = (run.values.get(f"{prefix}_accuracy_{rows}") for rows in (100, 10_000))
        if few is not None and many:
            run.values[f"{prefix}_efficiency"] = few / many
    return left_out


class _Evaluation:
    """One metric of one representation, in our terms."""

    def __init__(self, record: Record, bindings: Json) -> None:
        config, results = record.section("evaluation_config"), record.section("evaluation_results")
        extracted = record.section("postprocess_config")
        self.representation = str(
            extracted.get("postprocess.postprocess_fn") or extracted.get("postprocess.name") or "mean"
        ).removesuffix("_representation")
        name = str(config.get("evaluation.name"))
        self.function = str(config.get("evaluation.evaluation_fn") or FUNCTIONS.get(name, name))
        prefix = {"mean": "", "sampled": "sampled_"}.get(self.representation)
        keys = _score_keys(self.function, config, results) if prefix is not None else {}
        self.scores = {
            f"{prefix}{ours}": _result(results, dlib_key)
            for dlib_key, ours in keys.items()
            if dlib_key in results
        }
        bound = {
            key.removeprefix(f"{self.function}."): value
            for key, value in config.items()
            if not key.startswith("evaluation.") and value != bindings.get(key)
        }
        shown = {key: value for key, value in bound.items() if key not in NOT_METRIC_SETTINGS}
        self.settings = settings.differences(shown, _study_metric(self.function), f"metrics.{self.function}.")


def _score_keys(function: str, config: Json, results: Json) -> dict[str, str]:
    """Our key for each of a metric's results that is one of our scores."""
    if function == "sap_score":
        return {"SAP_score": "sap_continuous" if config.get("sap_score.continuous_factors") else "sap"}
    learner = _LEARNERS.get(str(config.get("predictor.predictor_fn") or config.get("evaluation.name")))
    if function == "downstream_task" and learner:
        sizes = filter(None, (re.fullmatch(r"(\d+):mean_test_accuracy", key) for key in results))
        return {size[0]: f"{learner}_accuracy_{size[1]}" for size in sizes}
    return _SCORES.get(function, {})


def _study_metric(function: str) -> dict[str, Any]:
    return {
        "num_train": [10, 100, 1000, 10_000] if function == "downstream_task" else 10_000,
        "num_test": 5000,
        "num_eval": 5000,
        "num_variance_estimate": 10_000,
        "batch_size": 64
        if function in ("beta_vae_sklearn", "factor_vae_score")
        else 100
        if "validation" in function
        else 16,
        "num_test_points_per_class": 100,
        "labels": 100,
        "labeller.labeller_fn": "perfect_labeller",
        "diff_quantile": 0.99,
        "prune_dims.threshold": 0.05,
        "discretizer.discretizer_fn": "histogram_discretizer",
        "discretizer.num_bins": 20,
    }
