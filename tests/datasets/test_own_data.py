"""A user's own data: tables of vectors, factors for some rows, arrays by name, and words as factors."""

import numpy as np
import pandas as pd
import pytest
import torch
from official_formats import encoded, grid, paint, read_paint, write_members
from rendered import rendered

from disweep import InputError, score
from disweep.datasets.catalog import make_dataset, open_dataset
from disweep.datasets.npz import as_in_training

RANDOM = np.random.default_rng(0)
FACTORS = grid(5, 4)
PICTURES = paint(FACTORS, 64)
VECTORS = (RANDOM.normal(size=(20, 7)) * 10.0 ** np.arange(-3, 4)).astype(np.float32)


@pytest.fixture
def opened(tmp_path):
    def save_and_open(settings=(), **arrays):
        np.savez(tmp_path / "mine.npz", **arrays)
        return open_dataset("npz", path=tmp_path / "mine.npz", **dict(settings))

    return save_and_open


@pytest.fixture
def folder(tmp_path):
    return write_members(tmp_path / "images", {f"{n:02}.png": encoded(p) for n, p in enumerate(PICTURES)})


@pytest.mark.parametrize(
    "saved", [VECTORS, VECTORS.astype(">f8"), np.asfortranarray(VECTORS), VECTORS.astype(np.int32)]
)
def test_vectors_reach_the_model_as_they_were_saved(opened, tmp_path, saved):
    data = opened(images=saved, factors=FACTORS)
    given = data.renderer(torch.device("cpu"))(torch.tensor(data.stored), None)
    assert (data.shape, data.is_images, given.dtype, data.notes) == ((7,), False, torch.float32, ())
    np.testing.assert_array_equal(given, saved)
    np.testing.assert_array_equal(as_in_training(saved, data.shape), saved)
    assert data.value_range == (saved.min(), saved.max())
    assert make_dataset("npz", path=tmp_path / "mine.npz").declared_shape() == (7,)


def test_what_vectors_cannot_keep_or_use_is_said(opened):
    assert "float32" in opened(images=VECTORS.astype(float) + 1e9).notes[0]
    assert "dataset.size is ignored" in opened({"size": 16}, images=VECTORS).notes[0]
    with pytest.raises(InputError, match="variant is for images"):
        opened({"variant": "color"}, images=VECTORS)
    with pytest.raises(InputError, match=r"shape \(rows, 7\)"):
        as_in_training(VECTORS[:, :5], (7,))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_vectors_that_are_not_finite_are_refused(opened, value):
    vectors = VECTORS.astype(float)
    vectors[4, 2] = value
    with pytest.raises(InputError, match=r"row 4 has .* as feature 2"):
        opened(images=vectors)


def test_rows_without_factors_train_and_are_not_scored(opened):
    numbers = FACTORS.astype(float)
    numbers[3], numbers[7, 1] = np.nan, np.nan
    words = np.column_stack([np.array(list("abcde"))[FACTORS[:, 0]], FACTORS[:, 1]])
    words[3], words[7, 1] = "", ""
    for factors in (numbers, words):
        data = opened(images=VECTORS, factors=factors)
        assert (len(data), set(range(20)) - set(data.labelled_rows)) == (20, {3, 7})
        np.testing.assert_array_equal(data.factors[data.labelled_rows], FACTORS[data.labelled_rows])
        assert "All 20 train, and the 18 labelled ones are scored" in data.notes[0]
        assert data.rows_with(FACTORS[[2, 3]]).tolist() == [2, -1]


def test_other_marks_for_no_label_are_pointed_out(opened):
    assert "save NaN" in opened(images=VECTORS, factors=np.where(FACTORS[:, :1] > 3, -1, FACTORS)).notes[0]
    assert "'nan' is a class" in opened(images=VECTORS, factors=["cat", "nan"] * 10).notes[0]


def test_images_without_a_row_are_unlabelled(folder):
    table = pd.DataFrame(FACTORS, [f"{n:02}.png" for n in range(20)], ["a", "b"])
    table.iloc[:2:-1].to_csv(folder / "factors.csv")
    data = open_dataset("folder", path=folder)
    assert data.labelled_rows.tolist() == list(range(3, 20))
    np.testing.assert_array_equal(read_paint(rendered(data), 2)[3:], data.factors[3:])
    assert "no row for 3 of the images, first 00.png" in data.notes[0]


def test_arrays_are_picked_by_their_keys_which_join_the_identity(opened, tmp_path):
    arrays = {
        "x": VECTORS,
        "images": -VECTORS,
        "y": FACTORS,
        "factors": FACTORS[:, :1],
        "factor_names": ["a"],
    }
    data = opened({"images_key": "x", "factors_key": "y"}, **arrays)
    np.testing.assert_array_equal(data.stored, VECTORS)
    np.testing.assert_array_equal(data.factors, FACTORS)
    np.testing.assert_array_equal(opened(**arrays).stored, -VECTORS)
    keys = [{}, {"images_key": "x"}, {"factors_key": "y"}]
    prints = [make_dataset("npz", path=tmp_path / "mine.npz", **key).fingerprint(tmp_path) for key in keys]
    assert (len(set(prints)), " " in prints[0]) == (3, False)
    with pytest.raises(
        InputError, match=r"It has: X, y\. Save the array as 'images', or give a run dataset\.images_key"
    ):
        opened(X=VECTORS, y=FACTORS)


def test_factors_whose_labels_are_in_another_order_than_the_images_are_refused(opened):
    ids = np.arange(20)
    assert opened(images=VECTORS, factors=FACTORS, image_ids=ids, factor_ids=ids).factors.shape == (20, 2)
    with pytest.raises(InputError, match="two orders, in factor_ids and image_ids"):
        opened(images=VECTORS, factors=FACTORS[::-1], image_ids=ids, factor_ids=ids[::-1])


def test_shapes3ds_name_for_the_factors_counts_if_the_array_fits(opened):
    data = opened(images=VECTORS, labels=FACTORS)
    assert (data.factors.shape, "The factors are 'labels'" in data.notes[0]) == ((20, 2), True)
    assert opened(images=VECTORS, labels=["cat", "dog"]).factors is None
    assert opened(images=VECTORS, labels=np.array([None] * 20)).factors is None


def test_a_folders_factors_may_be_an_array(folder, tmp_path):
    with (tmp_path / "all.labels").open("wb") as file:
        np.save(file, FACTORS)
    names = np.array([f"{n:02}.png" for n in range(20)])
    np.savez(tmp_path / "named.npz", y=FACTORS[::-1], z=VECTORS, filenames=names[::-1])
    np.savez(tmp_path / "unclear.npz", factors=FACTORS, worst_first=names[::-1])
    data = open_dataset("folder", path=folder, factors_path=tmp_path / "all.labels")
    np.testing.assert_array_equal(data.factors, FACTORS)
    assert "in the order of their names" in data.notes[0]
    data = open_dataset("folder", path=folder, factors_path=tmp_path / "named.npz", factors_key="y")
    np.testing.assert_array_equal(data.factors, FACTORS)
    for file, cause in (("named.npz", "dataset.factors_key"), ("unclear.npz", "order is unknown")):
        with pytest.raises(InputError, match=cause):
            open_dataset("folder", path=folder, factors_path=tmp_path / file)


def test_two_columns_that_could_name_the_images_are_refused(folder):
    names = [f"{n:02}.png" for n in range(20)]
    table = pd.DataFrame({"partner": names[::-1], "file": names, "a": FACTORS[:, 0]})
    table.to_csv(folder / "factors.csv", index=False)
    with pytest.raises(InputError, match="'partner' and 'file' both name the images"):
        open_dataset("folder", path=folder)
    table[["file", "partner", "a"]].to_csv(folder / "factors.csv", index=False)
    np.testing.assert_array_equal(open_dataset("folder", path=folder).factors, FACTORS[:, :1])


@pytest.mark.filterwarnings("ignore::disweep.ScoreWarning")
def test_a_dataset_numbers_words_as_score_does_and_the_studys_scores_ignore_the_numbering(opened):
    sizes = RANDOM.integers(3, size=(150, 2))
    words, codes = (
        np.array(["size 1", "size 2", "size 10"])[sizes],
        sizes + RANDOM.normal(0, 0.3, sizes.shape),
    )
    data = opened(images=codes, factors=words)
    np.testing.assert_array_equal(data.factors, sizes)
    assert "size 1, size 2 and size 10" in data.notes[0]
    options = {"metrics": "mig,modularity,sap,irs,mcc", "kinds": {0: "categorical", 1: "categorical"}}
    scores = score(codes, words, **options).scores
    assert scores == score(codes, data.factors, **options).scores
    by_character = score(codes, np.array([0, 2, 1])[sizes], **options).scores
    assert [key for key in scores if scores[key] != pytest.approx(by_character[key])] == ["mcc"]
