"""Drawing and corrupting a few labels."""

import json

import numpy as np
import pytest
from made_up_codes import grid

from disweep import InputError
from disweep.common.few_labels import CORRUPTIONS, draw_labels

FACTORS = grid(3, 6, 40, 8)


def test_labels_are_the_ranks_of_distinct_images_values():
    labels = draw_labels(np.column_stack([np.ones(len(FACTORS)), FACTORS / 7 - 1]), count=1000)
    assert len(set(labels.rows)) == 1000
    assert np.array_equal(labels.values, FACTORS[labels.rows])
    assert (labels.sizes, labels.factors, labels.training) == ((3, 6, 40, 8), (1, 2, 3, 4), 900)


def test_the_draw_alone_decides_the_images():
    first = draw_labels(FACTORS, draw=3).rows
    assert all(np.array_equal(draw_labels(FACTORS, draw=3, corruption=c).rows, first) for c in CORRUPTIONS)
    assert len(np.intersect1d(draw_labels(FACTORS, draw=4).rows, first)) < 15


def test_binned_labels_have_five_values_at_most():
    labels = draw_labels(FACTORS, corruption="binned")
    assert labels.sizes == (3, 5, 5, 5)
    assert np.array_equal(labels.values, np.floor(FACTORS[labels.rows] / [1, 6 / 5, 8, 8 / 5]))


def test_the_bins_are_disentanglement_libs(shared):
    for size, expected in json.loads((shared / "followups" / "few_labels.json").read_text())[
        "binned"
    ].items():
        factors = grid(int(size), copies=4)
        labels = draw_labels(factors, count=len(factors), corruption="binned")
        assert np.array_equal(labels.values, np.array(expected)[factors[labels.rows]])


def test_noisy_labels_are_drawn_anew_one_time_in_ten():
    labels = draw_labels(FACTORS, count=5000, corruption="noisy")
    wrong = np.mean(labels.values != FACTORS[labels.rows], axis=0)
    assert wrong == pytest.approx(0.1 * (1 - 1 / np.array(labels.sizes)), abs=0.012)
    assert np.array_equal(labels.values.max(axis=0) + 1, labels.sizes)


def test_partial_labels_keep_two_random_factors():
    draws = [draw_labels(FACTORS, corruption="partial", draw=draw) for draw in range(8)]
    for labels in draws:
        assert len(set(labels.factors)) == 2
        assert np.array_equal(labels.values, FACTORS[labels.rows][:, labels.factors])
    assert len({labels.factors for labels in draws}) > 2


def test_permuted_labels_keep_the_classes_and_lose_their_order():
    labels = draw_labels(FACTORS, count=1000, corruption="permuted")
    true, given = FACTORS[labels.rows, 2], labels.values[:, 2]
    assert len({*zip(true, given, strict=True)}) == len(set(given)) == 40
    assert abs(np.corrcoef(true, given)[0, 1]) < 0.5


def test_a_real_valued_factor_is_labelled_by_bins():
    factors = np.linspace(0, 1, 1000, endpoint=False)[:, None]
    labels = draw_labels(factors)
    assert labels.sizes == (20,)
    assert np.array_equal(labels.values[:, 0], labels.rows // 50)


@pytest.mark.parametrize(
    ("factors", "settings", "message"),
    [
        (FACTORS[:50], {}, "100 images to label, and there are 50"),
        (FACTORS, {"count": 3}, "10 or more"),
        (FACTORS, {"corruption": "noise"}, "noisy"),
        (FACTORS[:, :1], {"corruption": "partial"}, "2 or more factors"),
        (0 * FACTORS, {}, "1 or more factors"),
    ],
)
def test_labels_that_cannot_be_drawn_are_refused(factors, settings, message):
    with pytest.raises(InputError, match=message):
        draw_labels(factors, **settings)
