import hashlib

import numpy as np
import pytest
from rendered import rendered

from disweep.common.errors import InputError
from disweep.datasets.catalog import open_dataset


def test_the_pixels_that_stored_runs_were_trained_on_never_change():
    images = open_dataset("sprites")
    assert hashlib.sha256(images.stored).hexdigest().startswith("4cb3ff083af8")
    assert hashlib.sha256(images.factors).hexdigest().startswith("1b8b3ce865aa")


def test_every_image_tells_its_factors():
    images = open_dataset("sprites")
    assert len({row.tobytes() for row in images.stored}) == len(images) == 46_080


def test_factors_do_what_they_are_named_for():
    images = open_dataset("sprites", factor_sizes=[3, 3, 4, 5, 6])
    masks = rendered(images).reshape(3, 3, 4, 5, 6, 64, 64)
    area = masks.sum(axis=(-1, -2))
    assert (np.diff(area, axis=1) > 0).all()
    assert (area == area[..., :1, :1]).all(), "no sprite leaves the image"
    x, y = ((masks.sum(axis=axis) * np.arange(64)).sum(axis=-1) / area for axis in (-2, -1))
    np.testing.assert_allclose(np.diff(x, axis=3), 8)
    np.testing.assert_allclose(np.diff(y, axis=4), 6)


def test_a_smaller_size_averages_areas():
    large, small = (rendered(open_dataset("sprites", factor_sizes=[3, 2, 2, 2, 2], size=n)) for n in (64, 32))
    np.testing.assert_allclose(small, large.reshape(-1, 1, 32, 2, 32, 2).mean(axis=(3, 5)), atol=1 / 255)


@pytest.mark.parametrize(
    "settings",
    [
        {"factor_sizes": [3, 6]},
        {"factor_sizes": [4, 6, 10, 16, 16]},
        {"factor_sizes": [3, 0, 10, 16, 16]},
        {"factor_sizes": 5},
        {"size": 0},
        {"size": 32.5},
        {"variant": "colour"},
    ],
)
def test_senseless_settings_are_refused(settings):
    with pytest.raises(InputError, match=f"dataset.{next(iter(settings))}"):
        open_dataset("sprites", **settings)
