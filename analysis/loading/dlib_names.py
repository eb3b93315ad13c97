"""disentanglement_lib 1.5's names for our datasets, models and scores, and the values its study binds."""

import re
from typing import Any

from disweep.records import Json

DATASETS = {"dsprites_full": "dsprites"}
MODELS = {
    "vae": ("beta_vae", "vae.beta"),
    "beta_tc_vae": ("beta_tcvae", "beta_tc_vae.beta"),
    "factor_vae": ("factor_vae", "factor_vae.gamma"),
    "annealed_vae": ("annealed_vae", "annealed_vae.c_max"),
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
    *(f"model.{key}" for key in ("model", "model_num", "name", "random_seed", "training_steps")),
    *(
        f"{owner}/AdamOptimizer.{key}"
        for owner in ("vae", "discriminator")
        for key in ("name", "use_locking")
    ),
}
STUDY_TRAINING: Json = {
    "model.batch_size": 64,
    "model.eval_steps": 1000,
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


def score_keys(function: str, config: Json, results: Json) -> dict[str, str]:
    """Our key for each of a metric's results that is one of our scores."""
    if function == "sap_score":
        return {"SAP_score": "sap_continuous" if config.get("sap_score.continuous_factors") else "sap"}
    learner = _LEARNERS.get(str(config.get("predictor.predictor_fn") or config.get("evaluation.name")))
    if function == "downstream_task" and learner:
        sizes = filter(None, (re.fullmatch(r"(\d+):mean_test_accuracy", key) for key in results))
        return {size[0]: f"{learner}_accuracy_{size[1]}" for size in sizes}
    return _SCORES.get(function, {})


def study_metric(function: str) -> dict[str, Any]:
    return {
        "num_train": [10, 100, 1000, 10_000] if function == "downstream_task" else 10_000,
        "num_test": 5000,
        "num_eval": 5000,
        "num_variance_estimate": 10_000,
        "batch_size": 64 if function in ("beta_vae_sklearn", "factor_vae_score") else 16,
        "diff_quantile": 0.99,
        "prune_dims.threshold": 0.05,
        "discretizer.discretizer_fn": "histogram_discretizer",
        "discretizer.num_bins": 20,
    }
