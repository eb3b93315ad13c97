"""Our solvers and trees against scikit-learn's."""

import numpy as np
import pytest
from made_up_codes import noisy
from pytest import approx
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import KFold
from sklearn.svm import LinearSVC

from disweep.metrics.learners.linear import (
    cross_validated_logistic_regression,
    linear_svm,
    logistic_regression,
)
from disweep.metrics.learners.trees import boost, lay_out

TREES = {"rounds": 100, "depth": 3, "rate": 0.1, "step_limit": 36.0, "seed": 0}


def weights_of(model):
    return np.column_stack([model.coef_, model.intercept_])


@pytest.mark.parametrize("spare", [1, 40], ids=["direct", "conjugate gradients"])
def test_logistic_regression_is_liblinears(spare):
    codes, factors = noisy(spare=spare, noise=0.8)
    codes, labels = codes + 1, factors[:, 1]
    model = LogisticRegression(solver="liblinear", C=0.5, tol=1e-8)
    expected = np.vstack([weights_of(model.fit(codes, labels == label)) for label in range(4)])
    assert logistic_regression(codes, labels, 0.5) == approx(expected, abs=3e-3)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("balanced", [False, True])
def test_the_svm_is_liblinears(classes, balanced):
    codes, factors = noisy(sizes=(6, 2))
    labels = factors[:, 0].clip(max=classes - 1)
    model = LinearSVC(
        C=0.01, class_weight="balanced" if balanced else None, dual=True, tol=1e-8, max_iter=10**5
    )
    expected = weights_of(model.fit(codes, labels))
    assert linear_svm(codes, labels, 0.01, balanced=balanced)[-len(expected) :] == approx(expected, abs=1e-4)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_each_class_chooses_its_own_penalty():
    codes, factors = noisy(noise=0.5)
    model = LogisticRegressionCV(Cs=10, cv=KFold(5), scoring="accuracy", tol=1e-8, max_iter=1000)
    expected = np.vstack([weights_of(model.fit(codes, factors[:, 0] == label)) for label in range(3)])
    assert cross_validated_logistic_regression(codes, factors[:, 0], 5) == approx(expected, abs=2e-3)


def test_two_class_trees_are_scikit_learns():
    codes, factors = noisy(rows=400, sizes=(2, 3), noise=1.0)
    labels = factors[:, 0] ^ (factors[:, 1] == 0)
    model = GradientBoostingClassifier(random_state=0).fit(codes[:60], labels[:60])
    predicted, importance = boost(lay_out(codes[:60], codes[60:]), labels[:60], **TREES)
    assert importance == approx(model.feature_importances_, abs=0.02)
    assert np.mean(predicted == model.predict(codes[60:])) > 0.95


def test_many_class_trees_are_close_to_scikit_learns():
    codes, factors = noisy(rows=2_000, sizes=(3, 3), noise=0.5)
    labels = (factors[:, 0] + (factors[:, 1] == 0)) % 3
    model = GradientBoostingClassifier(random_state=0).fit(codes[:1000], labels[:1000])
    predicted, importance = boost(lay_out(codes[:1000], codes[1000:]), labels[:1000], **TREES)
    assert importance == approx(model.feature_importances_, abs=0.02)
    assert np.mean(predicted == model.predict(codes[1000:])) > 0.93


def test_a_boundary_inside_a_bin_is_found_exactly():
    codes = np.random.default_rng(0).random((5_000, 3))
    labels = (codes[:, 1] > 0.4321).astype(int)
    predicted, importance = boost(lay_out(codes, codes), labels, **TREES)
    assert np.array_equal(predicted, labels)
    assert importance == approx([0, 1, 0])


def test_boosting_does_not_diverge_on_many_classes():
    codes, factors = noisy(rows=3_000, sizes=(100, 2), noise=0.02)
    predicted, importance = boost(lay_out(codes[:2000], codes[2000:]), factors[:2000, 0], **TREES)
    assert np.mean(predicted == factors[2000:, 0]) > 0.4
    assert importance[0] > 0.6
