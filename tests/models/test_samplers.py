import json
import sys

import numpy as np
import pytest
import torch
from trainers import grid, prepared

from disweep.common.errors import InputError
from disweep.common.few_labels import CORRUPTIONS, draw_labels
from disweep.models.samplers import Correlated, Labelled, Pairs, Uniform


def drawn(sampler, size, step=0):
    return sampler.draw(size, torch.tensor(step), torch.Generator().manual_seed(0))


@pytest.mark.parametrize("k", [1, 2, 4, "random"])
def test_pairs_differ_in_as_many_factors_as_the_authors(shared, k):
    reference = json.loads((shared / "followups/weak.json").read_text())["pairs"]
    factors = grid(*reference["factor_sizes"])
    first, second = factors[drawn(prepared(Pairs(k), factors), reference["draws"]).rows.reshape(2, -1)]
    shares = np.bincount((first != second).sum(1), minlength=6) / len(first)
    assert shares == pytest.approx(reference["share_differing_in_0_to_5_factors"][str(k)], abs=0.015)


def pairs_of(sampler, factors, size=4000, rows=None):
    draw = drawn(prepared(sampler, factors, rows), size)
    return factors[draw.rows.reshape(2, size)], draw.labels.numpy()


def test_a_pair_differs_in_no_factor_but_that_of_its_label():
    """The grid is shuffled, real-valued and has a factor of one value, which the labels do not count."""
    factors = np.random.default_rng(0).permutation(grid(3, 1, 4, 5) * 0.37 - 1)
    (first, second), labels = pairs_of(Pairs(), factors)
    differs = (first != second)[:, [0, 2, 3]]
    assert not (differs & (labels[:, None] != np.arange(3))).any()
    assert differs.mean(0) == pytest.approx([2 / 9, 3 / 12, 4 / 15], abs=0.025)


def test_exact_pairs_redraw_k_factors_and_the_label_is_one_of_them():
    (first, second), labels = pairs_of(Pairs(2, exact=True), grid(40, 40, 40))
    differs = first != second
    assert np.bincount(differs.sum(1), minlength=4) / 4000 == pytest.approx([0, 0.05, 0.95, 0], abs=0.015)
    assert differs[np.arange(4000), labels].mean() == pytest.approx(39 / 40, abs=0.01)


def test_pairs_take_any_training_image_of_a_combination_and_no_other():
    factors, rows = np.tile(grid(2, 3), (3, 1)), np.delete(np.arange(18), [0, 6, 7])
    shares = np.bincount(drawn(prepared(Pairs(), factors, rows), 20_000).rows, minlength=18) / 40_000
    expected = np.isin(np.arange(18), rows) / np.tile([1, 2, 3, 3, 3, 3], 3) / 6
    assert shares == pytest.approx(expected, abs=0.008)
    assert not shares[[0, 6, 7]].any()


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_the_labels_are_those_that_validation_uses_and_nine_tenths_are_cycled_in_order(corruption):
    factors = grid(3, 8, 9)
    labels = draw_labels(factors, count=20, corruption=corruption, draw=3)
    sampler = prepared(Labelled(20, corruption, 3), factors)
    for step in range(4):
        draw, turns = drawn(sampler, 8, step), np.arange(8 * step, 8 * step + 8) % 18
        assert draw.labelled_rows.tolist() == labels.rows[turns].tolist()
        assert draw.labels[..., 0].tolist() == labels.values[turns].tolist()
        assert draw.labels[..., 1].tolist() == [list(labels.sizes)] * 8
    rows, held_back = sampler.validation()
    assert (rows.tolist(), held_back[..., 0].tolist()) == (
        labels.rows[18:].tolist(),
        labels.values[18:].tolist(),
    )


def test_the_unlabelled_rows_are_the_uniform_samplers():
    rows = [drawn(prepared(sampler, grid(12, 12)), 16).rows for sampler in (Labelled(), Uniform())]
    assert torch.equal(*rows)


def chances(sampler, factors, **given):
    return np.diff(prepared(sampler, factors, **given).cumulative, prepend=0)


@pytest.mark.parametrize(
    ("pairs", "columns"),
    [
        (None, [(1, 2)]),
        ([["a", "c"]], [(0, 2)]),
        ([[0, 1], ["b", 2]], [(0, 1), (1, 2)]),
        ([["b", "all"]], [(1, 0), (1, 2)]),
        ([["a", "all"], ["b", "all"]], [(0, 1), (0, 2), (1, 2)]),
    ],
)
def test_correlated_rows_come_with_roths_weights(pairs, columns):
    ranks = grid(3, 4, 5, 1)
    scaled = ranks / [2, 3, 4, 1]
    weights = np.prod(
        [np.exp(-((scaled[:, a] - scaled[:, b]) ** 2) / (2 * 0.4**2)) for a, b in columns], axis=0
    )
    sampler = Correlated(pairs, sigma=0.4)
    assert chances(sampler, (ranks * 50 + 5).astype(np.uint8), names=tuple("abcd")) == pytest.approx(
        weights / weights.sum()
    )
    shares = np.bincount(drawn(sampler, 50_000).rows, minlength=len(ranks)) / 50_000
    assert shares == pytest.approx(weights / weights.sum(), abs=0.004)


def test_correlated_rows_are_never_held_out_even_if_all_others_weigh_next_to_nothing():
    factors = grid(4, 4)
    rows = np.flatnonzero(factors[:, 0] != factors[:, 1])
    found = factors[drawn(prepared(Correlated(sigma=0.001), factors, rows), 500).rows]
    assert set(np.abs(found[:, 0] - found[:, 1])) == {1}


def test_the_bands_are_traeubles(shared):
    with np.load(shared / "followups/correlated.npz") as tables:
        assert len(tables) == 15
        for key, table in tables.items():
            found = chances(Correlated(band=float(key.partition("_")[2])), grid(*table.shape))
            assert found.reshape(table.shape) == pytest.approx(table, abs=1e-9), key


def test_nothing_is_drawn_outside_the_band():
    factors = grid(10, 10)
    found = factors[drawn(prepared(Correlated(band=0.2), factors), 5000).rows]
    # The line reaches two values to each side of the diagonal, and the blur two more.
    assert np.abs(found[:, 0] - found[:, 1]).max() == 4


def test_a_band_without_opencv_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(InputError, match=r"\[opencv\]"):
        Correlated(band=0.4)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        *(
            (lambda kind=kind: prepared(kind(), None), "the dataset has none")
            for kind in (Pairs, Labelled, Correlated)
        ),
        *((lambda k=k: Pairs(k), "sampler.k must be") for k in (0, -1, 1.5, True, "rnd", None, [1])),
        (lambda: Pairs(exact="yes"), "true or false"),
        (lambda: prepared(Pairs(3), grid(2, 2, 1)), "sampler.k=2 or less"),
        (lambda: prepared(Pairs(), grid(5, 1)), "2 factors that vary"),
        (lambda: prepared(Pairs(), grid(3, 3)[1:]), "3 x 3 = 9 combinations.* has 8 images"),
        (lambda: prepared(Pairs(), np.tile(grid(3, 3)[1:], (2, 1))), "lack 1.$"),
        (lambda: prepared(Pairs(), np.random.default_rng(0).random((900, 12))), "has 900 images"),
        (lambda: prepared(Pairs(), grid(3, 3), np.arange(7)), "lack 2. Set holdout=0"),
        (lambda: Labelled(5), "sampler.labels must be"),
        (lambda: Labelled(corruption="noise"), "Did you mean 'noisy'"),
        (lambda: Labelled(draw=-1), "sampler.draw must be"),
        (lambda: prepared(Labelled(), grid(3, 3)), "100 images to label"),
        (lambda: prepared(Labelled(10), grid(9, 9), np.arange(80)), "holdout=0"),
        *((lambda pairs=pairs: Correlated(pairs), "list pairs") for pairs in ([], ["x", "y"], [[0]], "x")),
        (lambda: Correlated(sigma=0), "sampler.sigma must be"),
        (lambda: Correlated(band=1), "between 0 and 1"),
        (lambda: Correlated(sigma=0.4, band=0.4), "one of them"),
        (lambda: prepared(Correlated([["x", "scal"]]), grid(2, 2), names=("x", "scale")), "mean 'scale'"),
        (lambda: prepared(Correlated([[0, 2]]), grid(2, 2)), "Unknown factor '2'"),
        (lambda: prepared(Correlated([["x", 0]]), grid(2, 2), names=("x", "y")), "with itself"),
        (lambda: prepared(Correlated([[0, 1]]), grid(2, 1, 2)), "has one value"),
        (lambda: prepared(Correlated(), grid(5, 1)), "2 factors that vary"),
        (lambda: prepared(Correlated(band=0.4), grid(1001, 2)), "up to 1,000 values"),
        (lambda: prepared(Correlated(band=0.2), grid(10, 10), np.array([9, 90])), "No training image"),
    ],
)
def test_what_a_sampler_cannot_serve_is_refused_with_the_reason(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
