"""How well, and from how few rows, a classifier learns the factors from the codes."""

import importlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from disweep.common.errors import InputError
from disweep.metrics.core.columns import Array, numbered, split, standardised
from disweep.metrics.core.definition import MetricResult, Score, metric
from disweep.metrics.dci import STEP_LIMIT
from disweep.metrics.learners.linear import cross_validated_logistic_regression, decisions

SIZES = (10, 100, 1_000, 10_000)
_FEW_ROWS = 100

# From fitting codes, each factor's labels for them, and test codes, to each factor's predicted labels.
Learner = Callable[[Array, list[Array], Array], Iterator[Array]]


def _scores(learner: str) -> dict[str, Score]:
    return {
        f"{learner}_accuracy_*": Score(f"{learner.upper()} *", "downstream"),
        f"{learner}_efficiency": Score(f"Efficiency ({learner.upper()})", "downstream"),
    }


@metric(_scores("lr"), factors="classes")
def lr(
    codes: Array, factors: Array, *, fit_rows: int | None = None, sizes: Sequence[int] = SIZES, folds: int = 5
) -> MetricResult:
    """Measure how well, and from how few rows, cross-validated logistic regression learns the factors.

        lr_accuracy_N = test accuracy after fitting on N rows, averaged over factors
        lr_efficiency = accuracy from 100 rows / accuracy from the largest N

    Locatello et al. 2019, https://arxiv.org/abs/1811.12359

    Args:
        codes: A row per example and a column per latent.
        factors: The same examples' factors.
        fit_rows: How many leading rows fit. The rest test. None takes 10,000, or two thirds if fewer.
        sizes: Each N, a number of leading fitting rows.
        folds: How many folds choose each class's penalty.

    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (30, 1))
    >>> lr(factors // 2 - 0.5, factors // 2, sizes=[100, 320]).values
    {'lr_accuracy_100': 1.0, 'lr_accuracy_320': 1.0, 'lr_efficiency': 1.0}
    """

    def learn(fit: Array, labels: list[Array], test: Array) -> Iterator[Array]:
        for names, column in map(numbered, labels):
            yield names[
                decisions(cross_validated_logistic_regression(fit, column, folds), test).argmax(axis=1)
            ]

    return _learning_curve("lr", learn, codes, factors, fit_rows, sizes)


@metric(_scores("gbt"), factors="classes", neutral={"step_limit": STEP_LIMIT})
def gbt(
    codes: Array,
    factors: Array,
    *,
    fit_rows: int | None = None,
    seed: int = 0,
    sizes: Sequence[int] = SIZES,
    library: Literal["xgboost", "builtin"] = "xgboost",
    rounds: int = 100,
    depth: int = 3,
    rate: float = 0.1,
    step_limit: float | None = STEP_LIMIT,
) -> MetricResult:
    """Measure how well, and from how few rows, gradient-boosted trees learn the factors.

        gbt_accuracy_N = test accuracy after fitting on N rows, averaged over factors
        gbt_efficiency = accuracy from 100 rows / accuracy from the largest N

    Locatello et al. 2019, https://arxiv.org/abs/1811.12359

    Args:
        codes: A row per example and a column per latent.
        factors: The same examples' factors.
        fit_rows: How many leading rows fit. The rest test. None takes 10,000, or two thirds if fewer.
        seed: Breaks ties between splits.
        sizes: Each N, a number of leading fitting rows.
        library: XGBoost's trees, or the built-in ones that DCI uses.
        rounds: How many rounds of boosting.
        depth: Of each tree.
        rate: The learning rate of boosting.
        step_limit: As in `dci`, for the built-in trees only.

    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (30, 1))
    >>> gbt(factors + 0.0, factors, sizes=[100], rounds=10).values["gbt_accuracy_100"]
    1.0
    """
    check_gbt(library, step_limit)
    trees = _xgboost if library == "xgboost" else partial(_builtin_trees, step_limit=step_limit)
    learn = partial(trees, rounds=rounds, depth=depth, rate=rate, seed=seed)
    return _learning_curve("gbt", learn, codes, factors, fit_rows, sizes)


def _learning_curve(
    prefix: str, learn: Learner, codes: Array, factors: Array, fit_rows: int | None, sizes: Sequence[int]
) -> MetricResult:
    fit, test = split(codes, fit_rows)
    labels = [split(column, fit_rows) for column in factors.T]
    result = MetricResult()
    for size in sorted(set(sizes)):
        key = f"{prefix}_accuracy_{size}"
        if size > len(fit):
            result.without(key, f"Such a score needs {size:,} fitting rows, and there are only {len(fit):,}.")
            continue
        predictions = learn(fit[:size], [known[:size] for known, _ in labels], test)
        hits = [predicted == truth for predicted, (_, truth) in zip(predictions, labels, strict=True)]
        result.values[key] = float(np.mean(hits))

    key, largest = f"{prefix}_efficiency", max(sizes)
    if _FEW_ROWS not in sizes or largest == _FEW_ROWS:
        return result.without(key, f"It needs {_FEW_ROWS} and a larger size among the sizes.")
    few, many = (result.values[f"{prefix}_accuracy_{size}"] for size in (_FEW_ROWS, largest))
    if few is None or many is None:
        return result.without(key, result.reasons[f"{prefix}_accuracy_{largest}"])
    if many == 0:
        return result.without(key, f"The accuracy from {largest:,} rows is 0.")
    result.values[key] = few / many
    return result


def _builtin_trees(fit: Array, labels: list[Array], test: Array, **settings: Any) -> Iterator[Array]:
    from disweep.metrics.learners.trees import boost, lay_out

    columns = lay_out(fit, test)
    return (boost(columns, column, **settings)[0] for column in labels)


def check_gbt(library: str, step_limit: float | None) -> None:
    """Refuse a `library` that cannot be loaded, and a `step_limit` that it would ignore."""
    if library != "xgboost":
        return
    if step_limit != STEP_LIMIT:
        raise InputError("gbt's step_limit is for the built-in trees. Add metrics.gbt.library=builtin.")
    try:
        importlib.import_module("xgboost")
    # Without OpenMP it raises an error of its own, whose class cannot be imported either.
    except Exception as error:
        cause = next((line for line in str(error).splitlines() if line.strip()), type(error).__name__)
        raise InputError(
            f"The metric gbt needs XGBoost, which cannot be loaded: {cause.rstrip('.')}. Mend it (on macOS, "
            "`brew install libomp`), or use the built-in trees: metrics.gbt.library=builtin."
        ) from error


def _xgboost(
    fit: Array, labels: list[Array], test: Array, *, rounds: int, depth: int, rate: float, seed: int
) -> Iterator[Array]:
    """XGBoost, set to behave like the scikit-learn trees of the study."""
    import xgboost

    # Trees do not mind the units, but XGBoost's single precision does.
    fit, test = standardised(fit), standardised(test, like=fit)
    shared = {
        "max_depth": depth,
        "lambda": 0.01,
        "min_child_weight": 0.01,
        # Histogram thresholds sit on data values, not between them, which costs accuracy on few rows.
        "tree_method": "exact" if len(fit) <= _FEW_ROWS else "hist",
        "seed": seed % 2**31,
        "nthread": 1,
    }
    for names, column in map(numbered, labels):
        classes = len(names)
        if classes == 1:
            yield np.repeat(names, len(test))
            continue
        # XGBoost's softmax Hessian is twice scikit-learn's, so its steps are half as long.
        multiclass = {"objective": "multi:softmax", "num_class": classes, "eta": 2 * rate}
        objective = multiclass if classes > 2 else {"objective": "binary:logistic", "eta": rate}
        booster = xgboost.train(shared | objective, xgboost.DMatrix(fit, column, nthread=1), rounds)
        yield names[booster.inplace_predict(test).round().astype(np.intp)]
