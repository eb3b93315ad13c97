"""Made-up codes, and the script that asks disentanglement_lib for their scores.

To write tests/metrics/original_scores.json again, run this file with Python 3.7, disentanglement-lib 1.5,
tensorflow 1.15.5 and scikit-learn 0.20.4. docs/performance.md says how to install them.
"""

import itertools
import json
from pathlib import Path

import numpy as np

STORED = Path(__file__).parents[1] / "metrics" / "original_scores.json"
SIZES = (3, 5, 6, 12, 4)
FIT_ROWS, TEST_ROWS = 2_000, 1_500
DOWNSTREAM_SIZES = [100, 1_000]
# How far the factors leak into each other's latents, and the noise on the latents.
TABLES = {"aligned": (0.15, 0.25), "mixed": (0.9, 0.6)}


def table(name):
    """A shuffled grid of factors. Its codes are a bent mixture of them, a latent of noise and a faint one."""
    # Unlike NumPy's newer generators, this one gives the same numbers in every version.
    random, (leak, noise) = np.random.RandomState(0), TABLES[name]
    factors = random.permutation(list(itertools.product(*map(range, SIZES))))
    scaled = (factors - factors.mean(axis=0)) / factors.std(axis=0)
    mixed = scaled @ (np.eye(5) + leak * random.randn(5, 5))
    codes = np.column_stack([mixed + 0.3 * np.sin(2 * mixed), np.zeros((len(factors), 2))])
    codes += random.randn(*codes.shape) * [*[noise] * 5, 1, 0.01]
    return codes.astype(np.float32).astype(np.float64), factors


def many_classes():
    """Codes of 150 tight clusters, on which the original's boosting diverges within two rounds."""
    random = np.random.RandomState(1)
    classes = random.randint(150, size=4_000)
    codes = random.randn(150, 4)[classes] + 0.15 * random.randn(4_000, 4)
    return codes.astype(np.float32).astype(np.float64), classes


class _Images:
    """A dataset for the original whose images are their own codes. `sample` deals out `rows` in turn."""

    num_factors, factors_num_values = len(SIZES), SIZES

    def __init__(self, codes, factors, rows):
        self.codes, self.factors, self.rows = codes, factors, iter(rows)
        self.by_cell = np.argsort(np.ravel_multi_index(factors.T, SIZES))

    def sample(self, count, random):
        rows = list(itertools.islice(self.rows, count))
        return self.factors[rows], self.codes[rows]

    def sample_factors(self, count, random):
        return self.factors[random.randint(len(self.factors), size=count)]

    def sample_observations_from_factors(self, factors, random):
        return self.codes[self.by_cell[np.ravel_multi_index(factors.T, SIZES)]]

    def sample_observations(self, count, random):
        return self.sample_observations_from_factors(self.sample_factors(count, random), random)


def _original_scores(codes, factors):
    import gin
    from disentanglement_lib.evaluation import evaluate as original
    from disentanglement_lib.evaluation.metrics import fairness

    gin.parse_config(["discretizer.discretizer_fn = @histogram_discretizer", "discretizer.num_bins = 20"])
    gin.parse_config("prune_dims.threshold = 0.05")
    random, test = np.random.RandomState(0), range(FIT_ROWS, FIT_ROWS + TEST_ROWS)

    def run(function, num_train=FIT_ROWS, **settings):
        fit = range(num_train[0] if isinstance(num_train, list) else FIT_ROWS)
        images = _Images(codes, factors, [*fit, *test])
        return function(images, lambda code: code, random, num_train=num_train, **settings)

    def mean(function, key, runs, **settings):
        return np.mean([run(function, **settings)[key] for _ in range(runs)])

    dci = run(original.dci.compute_dci, num_test=TEST_ROWS)
    both = run(original.modularity_explicitness.compute_modularity_explicitness, num_test=TEST_ROWS)
    label_free = run(original.unsupervised_metrics.unsupervised_metrics)
    batches = {"batch_size": 64, "num_train": 10_000, "num_eval": 5_000}
    scores = {
        "beta_vae": mean(original.beta_vae.compute_beta_vae_sklearn, "eval_accuracy", 3, **batches),
        "factor_vae": mean(
            original.factor_vae.compute_factor_vae,
            "eval_accuracy",
            3,
            num_variance_estimate=10_000,
            **batches,
        ),
        "mig": run(original.mig.compute_mig)["discrete_mig"],
        "dci_disentanglement": dci["disentanglement"],
        "dci_completeness": dci["completeness"],
        "dci_informativeness": dci["informativeness_test"],
        "modularity": both["modularity_score"],
        "explicitness": both["explicitness_score_test"],
        "irs": run(original.irs.compute_irs, batch_size=16)["IRS"],
        "total_correlation": label_free["gaussian_total_correlation"],
        "wasserstein_correlation": label_free["gaussian_wasserstein_correlation"],
        "mutual_information": label_free["mutual_info_score"],
    }
    for key, continuous in (("sap", False), ("sap_continuous", True)):
        scores[key] = run(original.sap_score.compute_sap, num_test=TEST_ROWS, continuous_factors=continuous)[
            "SAP_score"
        ]
    for learner, predictor in (("lr", "logistic_regression_cv"), ("gbt", "gradient_boosting_classifier")):
        gin.parse_config(f"predictor.predictor_fn = @{predictor}")
        for size in DOWNSTREAM_SIZES:
            found = run(original.downstream_task.compute_downstream_task, [size], num_test=TEST_ROWS)
            scores[f"{learner}_accuracy_{size}"] = found[f"{size}:mean_test_accuracy"]
    unfairness = [run(fairness.compute_fairness, num_test_points_per_class=100) for _ in range(3)]
    for key, kind in (("unfairness", "mean"), ("unfairness_max", "max")):
        scores[key] = np.mean([each[f"{kind}_fairness:mean_pred:mean_sens"] for each in unfairness])
    return {key: round(float(value), 6) for key, value in scores.items()}


def _original_trees():
    from sklearn.ensemble import GradientBoostingClassifier

    codes, classes = many_classes()
    model = GradientBoostingClassifier(n_estimators=2, random_state=0).fit(codes, classes)
    return {
        "largest_logit": float(np.abs(model.decision_function(codes)).max()),
        "accuracy": model.score(codes, classes),
        "importance": model.feature_importances_.round(6).tolist(),
    }


if __name__ == "__main__":
    values = {name: _original_scores(*table(name)) for name in TABLES}
    STORED.write_text(json.dumps({**values, "many_classes": _original_trees()}, indent=1) + "\n")
