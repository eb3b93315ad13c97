"""How far predictions of one factor move when only another, sensitive, factor changes."""

from collections.abc import Sequence

import numpy as np

from disweep.common.errors import InputError
from disweep.metrics.core.columns import Array, Floats, fitting, full_grid, varies
from disweep.metrics.core.definition import NEEDS_TWO_FACTORS, Extra, MetricResult, Score, Spec, metric
from disweep.metrics.dci import STEP_LIMIT

SCORES = {
    "unfairness": Score("Unfairness", "downstream", "lower"),
    "unfairness_max": Score("Unfairness (worst value)", "downstream", "lower"),
}
_MOST_IMAGES = 5_000_000


def _interventions(factors: Array, names: Sequence[str], seed: int, settings: Spec) -> Extra:
    """Per sensitive factor and repeat, random points of the grid with that factor set to each of its values.

    An image's labels are the sensitive factor, the repeat and the value.
    """
    if (is_varying := varies(factors)).sum() < 2:
        raise InputError(NEEDS_TWO_FACTORS)
    index = full_grid(factors[:, is_varying])
    sizes, repeats, points = [len(values) for values in index.values], settings["repeats"], settings["points"]
    if repeats * points * sum(sizes) > _MOST_IMAGES:
        raise InputError(f"It would predict over {_MOST_IMAGES:,} images. Lower its repeats or points.")

    random = np.random.default_rng(seed)
    wanted, labels = [], []
    for sensitive, size in enumerate(sizes):
        repeat, point, value = np.indices((repeats, points, size)).reshape(3, -1)
        vectors = random.integers(sizes, size=(repeats, points, len(sizes)))[repeat, point]
        vectors[:, sensitive] = value
        wanted.append(np.ravel_multi_index(tuple(vectors.T), sizes))
        labels.append(np.column_stack([np.full_like(value, sensitive), repeat, value]))
    # Several images may share a combination, as the instances of smallNORB do.
    cell = np.concatenate(wanted)
    places = index.starts[cell] + random.integers(index.counts[cell])
    return Extra(index.order[places], np.concatenate(labels))


@metric(SCORES, factors="classes", choose=_interventions)
def unfairness(
    codes: Array,
    factors: Array,
    *,
    extra: Extra,
    fit_rows: int | None = None,
    seed: int = 0,
    points: int = 100,
    repeats: int = 10,
    rounds: int = 100,
    depth: int = 3,
    rate: float = 0.1,
    step_limit: float | None = STEP_LIMIT,
) -> MetricResult:
    """Measure how far the predictions of one factor move when only another, sensitive, factor changes.

        distance       = total variation between the predictions at one sensitive value and at all values
        unfairness     = mean distance over the values, and over all ordered pairs of factors
        unfairness_max = the same with each pair's largest distance

    DCI's trees learn the target factor on the fitting rows. Lower is better.
    Locatello et al. 2019, https://arxiv.org/abs/1905.13662

    Args:
        codes: A row per example and a column per latent.
        factors: The same examples' factors.
        extra: The images on which the trees predict, encoded.
        fit_rows: How many leading rows fit the trees.
        seed: Breaks ties between splits.
        points: How many combinations of the factors are drawn. Each is shown at every sensitive value.
        repeats: How many such draws are averaged.
        rounds: How many rounds of boosting.
        depth: Of each tree.
        rate: The learning rate of boosting.
        step_limit: As in `dci`.

    >>> import disweep
    >>> factors = np.tile(np.indices((4, 4)).reshape(2, -1).T, (40, 1))
    >>> disweep.score(factors + 0.0, factors, metrics="unfairness").scores
    {'unfairness': 0.0, 'unfairness_max': 0.0}
    """
    from disweep.metrics.learners.trees import boost, lay_out

    sensitive, repeat, value = extra.labels.T
    if sensitive.max() + 1 != factors.shape[1]:
        return MetricResult.undefined(SCORES, "It needs every factor to vary among the fitting rows.")
    # Images repeat, and the trees take as long for a row to predict as for one to fit.
    distinct, places = np.unique(extra.codes, axis=0, return_inverse=True)
    columns = lay_out(fitting(codes, fit_rows), distinct)
    means, maxima = [], []
    for target, values in enumerate(fitting(factors, fit_rows).T):
        names, labels = np.unique(values, return_inverse=True)
        predicted, _ = boost(
            columns, labels, rounds=rounds, depth=depth, rate=rate, step_limit=step_limit, seed=seed
        )
        predicted = predicted[places.ravel()]
        for other in set(range(factors.shape[1])) - {target}:
            rows = sensitive == other
            counts = np.zeros((repeats, len(names), value[rows].max() + 1))
            np.add.at(counts, (repeat[rows], predicted[rows], value[rows]), 1)
            distances = total_variations(counts)
            means.append(distances.mean())
            maxima.append(distances.max(axis=1).mean())
    return MetricResult({"unfairness": float(np.mean(means)), "unfairness_max": float(np.mean(maxima))})


def total_variations(counts: Array) -> Floats:
    """Return each sensitive value's distance from all values, for `counts` as (..., predicted class, value).

    Every value must have equally many predictions.

    >>> total_variations(np.array([[10, 0], [0, 10]])).tolist()
    [0.5, 0.5]
    """
    pooled = counts.sum(axis=-1, keepdims=True)
    return np.asarray(np.abs(counts * counts.shape[-1] - pooled).sum(axis=-2) / (2 * pooled.sum(axis=-2)))
