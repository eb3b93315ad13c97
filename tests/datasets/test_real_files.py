"""The readers that can meet real files. The digests pin what stored runs were trained on."""

import hashlib

import numpy as np
from rendered import rendered

from disweep.datasets.catalog import open_dataset
from disweep.datasets.converted import open_painting


def test_cars3d(shared):
    images = open_dataset("cars3d", shared / "data")
    assert len(np.unique(images.factors, axis=0)) == len(images) == 4 * 24 * 183
    assert images.factors.max(axis=0).tolist() == [3, 23, 182]
    assert images.provenance["checksum_waived"] is False
    assert hashlib.sha256(images.stored).hexdigest().startswith("eef233c6399c")


def test_the_dsprites_grid(shared):
    images = open_dataset("dsprites_grid", shared / "data")
    assert images.factors.max(axis=0).tolist() == [2, 5, 9, 15, 15]
    assert hashlib.sha256(images.stored).hexdigest().startswith("947ae0da6d4f")
    with np.load(shared / "data/dsprites_subsets/grid.npz") as file:
        in_whole_set = np.ravel_multi_index((images.factors * (1, 1, 4, 2, 2)).T, (3, 6, 40, 32, 32))
        np.testing.assert_array_equal(in_whole_set, file["original_dataset_indices"])


def test_dsprites_on_no_grid_as_a_users_file(shared):
    path = shared / "data/dsprites_subsets/random.npz"
    images = open_dataset("npz", path=path)
    with np.load(path) as file:
        np.testing.assert_array_equal(rendered(images, slice(None, None, 97))[:, 0], file["imgs"][::97])
        np.testing.assert_array_equal(images.factors, file["latents_classes"])


def test_the_painting_has_the_size_that_disentanglement_lib_gives_it(shared):
    assert open_painting(shared / "data", 64)[0].shape == (274, 215, 3)
