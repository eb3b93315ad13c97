import re

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from rendered import rendered

from disweep.common.errors import InputError
from disweep.datasets.catalog import make_dataset, open_dataset
from disweep.datasets.io.pixels import measure_range, to_bytes
from disweep.datasets.npz import as_in_training

COLOUR = np.random.default_rng(0).integers(256, size=(6, 64, 64, 3), dtype=np.uint8)
GREY = COLOUR[..., 0]
MASKS = GREY > 127


@pytest.fixture
def opened(tmp_path):
    def save_and_open(**arrays):
        np.savez(tmp_path / "mine.npz", **arrays)
        return open_dataset("npz", path=tmp_path / "mine.npz")

    return save_and_open


@pytest.mark.parametrize(
    "saved", [MASKS, MASKS.astype(np.uint8), MASKS * np.uint8(255), MASKS * 1.0, MASKS * 1]
)
def test_binary_images_are_0_and_1_however_they_were_saved(opened, saved):
    np.testing.assert_array_equal(rendered(opened(imgs=saved))[:, 0], MASKS)


def test_bytes_are_divided_by_255_if_any_image_goes_above_1(opened, monkeypatch):
    monkeypatch.setattr("disweep.tables.arrays._BATCH_BYTES", 1)
    dark = MASKS.astype(np.uint8)
    dark[-1, 0, 0] = 2
    np.testing.assert_allclose(rendered(opened(imgs=dark))[:, 0], dark / 255, atol=1e-7)


@pytest.mark.parametrize("value", [-0.5, 1.01, 255.0, np.nan, np.inf])
def test_floats_outside_0_to_1_are_refused(opened, value):
    images = GREY / 255
    images[4, 2, 3] = value
    with pytest.raises(InputError, match=rf"mine.npz: image 4 has a pixel of {value:g}\."):
        opened(images=images)


@pytest.mark.parametrize(
    "saved",
    [
        COLOUR,
        COLOUR.transpose(0, 3, 1, 2),
        np.asfortranarray(COLOUR),
        (COLOUR / 255).astype(">f4"),
        COLOUR.astype(np.int16),
        np.concatenate([COLOUR, np.full((6, 64, 64, 1), 255, np.uint8)], axis=3),
    ],
    ids=["channels last", "channels first", "column-major", "big-endian floats", "int16", "RGBA"],
)
def test_layouts_give_the_same_images(opened, saved):
    np.testing.assert_array_equal(opened(images=saved).stored, COLOUR)


def test_transparency_is_laid_over_black(opened):
    images = opened(images=np.stack([GREY, MASKS * np.uint8(255)], axis=-1))
    np.testing.assert_array_equal(images.stored[..., 0], GREY * MASKS)


def test_images_that_are_all_alike_get_a_warning(opened):
    for _ in ("converted", "cached"):
        alpha, alike = opened(images=np.stack([0 * GREY, GREY], axis=-1)).notes
        assert ("taken as alpha" in alpha, "all images of npz are the same" in alike) == (True, True)


@pytest.mark.parametrize("shape", [(28, 28), (100, 40), (128, 128)])
def test_other_sizes_are_stretched_and_keep_their_orientation(opened, shape):
    images = np.zeros((2, *shape), np.uint8)
    images[0, : shape[0] // 2, : shape[1] // 4] = 200
    result = opened(images=images).stored[0, :, :, 0]
    assert (result[:24, :8] == 200).all()
    assert result[40:].max() == result[:, 24:].max() == 0


@given(arrays(np.float32, (2, 3, 3, 1), elements=st.floats(0, 1, width=32)))
def test_floats_are_kept_to_half_a_level(images):
    pixels = to_bytes(images, measure_range([images], "").white)
    assert abs(pixels / 255 - images).max() <= 0.5001 / 255


def test_factors_need_no_grid_and_may_be_real_valued(opened):
    factors = np.random.default_rng(0).normal(size=(6, 2))
    images = opened(images=GREY, factors=factors, factor_names=["tilt", "mass"])
    np.testing.assert_array_equal(images.factors, factors)
    assert images.factor_names == ("tilt", "mass")


def test_words_become_categories_and_numbers_beside_them_stay_numbers(opened):
    images = opened(images=GREY, factors=np.column_stack([list("bacbac"), [10, 9, 8, 7, 6, 0.5]]))
    assert images.factors.T.tolist() == [[1, 0, 2, 1, 0, 2], [10, 9, 8, 7, 6, 0.5]]
    assert images.categorical == (True, False)


def test_words_that_differ_only_in_case_stay_apart_with_a_warning(opened):
    images = opened(images=GREY, factors=["Red", "red", "blue"] * 2)
    assert images.factors.max() == 2
    assert "'Red' and 'red'" in images.notes[0]


def test_one_factor_may_be_a_vector_and_none_is_needed(opened):
    assert opened(images=GREY, latents_classes=np.arange(6)).factors.shape == (6, 1)
    assert opened(images=GREY).factors is None


def test_dsprites_real_valued_factors_are_read_and_other_arrays_are_named(opened):
    images = opened(images=GREY, latents_values=np.eye(6, 2) / 2)
    assert (images.factors.max(), images.notes) == (0.5, ())
    images = opened(images=GREY, y=np.eye(6, 2))
    assert images.factors is None
    assert re.search("Not read from .*: y.*latents_values.*dataset.factors_key", images.notes[0])


def test_a_column_of_ids_is_no_factor(opened):
    images = opened(images=GREY, factors=np.column_stack([range(6), [0, 1] * 3]), factor_names=["id", "kind"])
    assert images.factor_names == ("kind",)
    assert "and are no factors: id" in images.notes[0]


def test_a_record_array_names_its_factors(opened):
    factors = np.rec.fromarrays([np.arange(6), list("ababab")], names="step,kind")
    assert opened(images=GREY, factors=factors).factor_names == ("step", "kind")


def test_hdf5_is_read_like_npz(tmp_path):
    with h5py.File(tmp_path / "mine.h5", "w") as file:
        file.update(images=COLOUR, factors=np.arange(12).reshape(6, 2), factor_names=["tilt", "mass"])
    images = open_dataset("npz", path=tmp_path / "mine.h5")
    np.testing.assert_array_equal(images.stored, COLOUR)
    assert images.factor_names == ("tilt", "mass")


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


def test_pickles_are_never_loaded(opened):
    assert len(opened(imgs=GREY, metadata=np.array(Trap()))) == 6
    with pytest.raises(InputError, match="pickle"):
        opened(imgs=GREY, factors=np.array([Trap()] * 6))


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ({"x": GREY}, "no array 'imgs' or 'images'. It has: x"),
        ({"images": GREY.ravel()}, r"shape \(24576,\)"),
        ({"images": GREY[:0]}, r"shape \(0, 64, 64\)"),
        ({"images": np.zeros((6, 64, 64, 5))}, "1 to 4 channels"),
        ({"images": GREY.astype(int) + 100}, "integers in"),
        ({"images": GREY.astype(str)}, "not pixels"),
        ({"images": GREY, "factors": np.zeros((2, 6))}, "a row for each of the 6 images"),
        ({"images": GREY, "factors": [0, 1, np.nan, 3, 4, 5]}, "row 2 .* lacks 'factor_0'"),
        ({"images": GREY, "factors": np.eye(6, 2), "factor_names": ["a"]}, "each of the 2 factors"),
        ({"images": GREY, "factors": np.eye(6, 2), "factor_names": ["a", "a"]}, "2 factors are called 'a'"),
    ],
)
def test_bad_arrays_are_refused(opened, saved, cause):
    with pytest.raises(InputError, match=cause):
        opened(**saved)


def test_bad_paths_are_refused(tmp_path):
    np.save(tmp_path / "bare.npy", GREY)
    for path, cause in [
        (None, "Add dataset.path="),
        (tmp_path / "absent.npz", "There is no file"),
        (tmp_path, "use dataset=folder"),
        (tmp_path / "bare.npy", "not an npz file"),
    ]:
        with pytest.raises(InputError, match=cause):
            open_dataset("npz", path=path)


def test_the_identity_follows_the_content_and_not_the_path(tmp_path):
    for name, images in (("a", GREY), ("b", GREY), ("c", 255 - GREY)):
        np.savez(tmp_path / name, images=images)
    a, b, c = (make_dataset("npz", path=tmp_path / f"{name}.npz").fingerprint(tmp_path) for name in "abc")
    assert a == b != c


@pytest.mark.parametrize("saved", [MASKS, GREY, GREY / 255, COLOUR, COLOUR.transpose(0, 3, 1, 2)])
def test_images_in_memory_are_prepared_as_training_would_see_them(tmp_path, saved):
    np.savez(tmp_path / "mine.npz", images=saved)
    dataset = open_dataset("npz", path=tmp_path / "mine.npz", size=24)
    np.testing.assert_array_equal(as_in_training(saved, dataset.shape), rendered(dataset))


def test_grey_images_suit_a_colour_model_but_not_the_reverse():
    assert as_in_training(GREY, (3, 8, 16)).shape == (6, 3, 8, 16)
    with pytest.raises(InputError, match="Convert them to grey"):
        as_in_training(COLOUR, (1, 64, 64))


@pytest.mark.parametrize("image", [GREY[0], COLOUR[0], COLOUR[0].transpose(2, 0, 1)])
def test_one_image_is_not_taken_for_many(image):
    with pytest.raises(InputError, match=r"images\[None\]"):
        as_in_training(image, (3, 64, 64))
