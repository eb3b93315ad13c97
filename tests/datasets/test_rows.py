"""Asking a dataset for the rows that have given factors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from disweep.common.errors import InputError
from disweep.datasets.base import ImageSet


def image_set(factors):
    return ImageSet(np.zeros((5, 1), np.uint8), (1, 1, 1), None, factors)


def tables(rows):
    return arrays(np.float64, (rows, 3), elements=st.sampled_from([-1, 0, 0.5, 7]))


@given(tables(30), tables(20))
def test_the_first_row_with_the_factors_is_found_or_else_minus_one(factors, others):
    wanted = np.concatenate([factors, others, others + 9])
    expected = [next(iter(np.flatnonzero((factors == row).all(axis=1))), -1) for row in wanted]
    assert image_set(factors).rows_with(wanted).tolist() == expected


def test_any_shape_of_request_is_kept():
    grid = image_set(np.indices((2, 3, 4)).reshape(3, -1).T)
    assert grid.rows_with([1, 2, 3]) == 23
    assert grid.rows_with(grid.factors.reshape(4, 6, 3)).tolist() == np.arange(24).reshape(4, 6).tolist()


def test_many_factors_do_not_overflow():
    factors = np.random.default_rng(0).normal(size=(500, 100))
    assert image_set(factors).rows_with(factors).tolist() == list(range(500))


def test_repeated_combinations_are_drawn_with_equal_chances():
    rows = image_set(np.array([[0], [1], [0], [0]])).rows_with(np.zeros((3000, 1)), np.random.default_rng(0))
    assert np.bincount(rows) == pytest.approx([1000, 0, 1000, 1000], rel=0.1)


@pytest.mark.parametrize(("factors", "count"), [(None, 0), (np.eye(3), 3)])
def test_the_wrong_number_of_factors_is_refused(factors, count):
    with pytest.raises(InputError, match=f"has {count} factors"):
        image_set(factors).rows_with([[0, 1]])
