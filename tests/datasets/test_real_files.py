"""The readers that can meet real files. The digests pin what stored runs were trained on."""

import hashlib
import json

import numpy as np
import pytest
from rendered import rendered

from disweep.datasets.catalog import open_dataset
from disweep.datasets.converted import open_painting


@pytest.mark.slow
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


def test_abstract_dsprites_has_disentanglement_libs_colours(shared, tmp_path):
    whole = tmp_path / "dsprites_ndarray_co1sh3sc6or40x32y32_64x64.npz"
    whole.symlink_to(shared / "data/dsprites_subsets/grid.npz")
    panels = open_dataset("abstract_dsprites", tmp_path, checksum=False)
    on_black = rendered(panels, panels.rows_with([[0, colour, 2, 5, 8, 8] for colour in range(6)]))
    expected = json.loads((shared / "followups/puzzles.json").read_text())["sprite_colours"]
    np.testing.assert_allclose(on_black.max(axis=(2, 3)), expected, atol=1e-6)


def test_dsprites_on_no_grid_as_a_users_file(shared):
    path = shared / "data/dsprites_subsets/random.npz"
    images = open_dataset("npz", path=path)
    with np.load(path) as file:
        np.testing.assert_array_equal(rendered(images, slice(None, None, 97))[:, 0], file["imgs"][::97])
        np.testing.assert_array_equal(images.factors, file["latents_classes"])


def test_the_painting_has_the_size_that_disentanglement_lib_gives_it(shared):
    assert open_painting(shared / "data", 64)[0].shape == (274, 215, 3)
