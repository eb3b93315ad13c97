"""Images that encode their own factors, in each official format: the labels match."""

import numpy as np
import official_formats as formats
import pytest
from rendered import rendered

from disweep.common.errors import InputError
from disweep.datasets.catalog import dataset_names, default_settings, make_dataset, open_dataset

PUBLISHED = [name for name in dataset_names() if "checksum" in default_settings(name)]
DSPRITES_FACTORS = ("shape", "scale", "orientation", "x", "y")


@pytest.mark.parametrize("hdf5", [False, True])
def test_dsprites(tmp_path, hdf5):
    formats.write_dsprites(tmp_path, hdf5=hdf5)
    images = open_dataset("dsprites", tmp_path, checksum=False)
    assert images.factor_names == DSPRITES_FACTORS
    assert images.categorical == (True, False, False, False, False)
    assert images.stored.shape == (360, 64 * 64 // 8)
    np.testing.assert_array_equal(formats.read_bars(rendered(images), 5), images.factors)


def test_the_dsprites_grid_is_cut_from_the_whole_set_in_any_batches(tmp_path, cache, monkeypatch):
    monkeypatch.setattr("disweep.tables.arrays._BATCH_BYTES", 7 * 64 * 64)
    formats.write_dsprites(tmp_path)
    images = open_dataset("dsprites_grid", tmp_path, checksum=False)
    np.testing.assert_array_equal(images.factors, formats.grid(3, 2, 2, 2, 2))
    np.testing.assert_array_equal(formats.read_bars(rendered(images), 5), images.factors * (1, 1, 4, 2, 2))


def test_a_ready_dsprites_grid_is_read_whole(stand_ins):
    images = open_dataset("dsprites_grid", stand_ins, checksum=False)
    np.testing.assert_array_equal(images.factors, formats.grid(3, 2, 3, 4, 4))
    np.testing.assert_array_equal(formats.read_bars(rendered(images), 5), images.factors)


@pytest.mark.parametrize("zipped", [True, False])
def test_smallnorb(tmp_path, zipped):
    formats.write_smallnorb(tmp_path, zipped=zipped)
    images = open_dataset("smallnorb", tmp_path, checksum=False)
    assert (len(images), images.shape) == (240, (1, 64, 64))
    assert images.factor_names == ("category", "elevation", "azimuth", "lighting")
    np.testing.assert_array_equal(formats.read_paint(rendered(images), 4), images.factors)


@pytest.mark.parametrize("archive", [False, True])
def test_cars3d(tmp_path, archive):
    formats.write_cars3d(tmp_path, archive=archive)
    images = open_dataset("cars3d", tmp_path, checksum=False)
    assert (len(images), images.shape) == (288, (3, 64, 64))
    assert images.factor_names == ("elevation", "azimuth", "object")
    np.testing.assert_array_equal(formats.read_paint(rendered(images), 3), images.factors)


def test_shapes3d(stand_ins):
    images = open_dataset("shapes3d", stand_ins, checksum=False)
    assert images.factor_names == ("floor_hue", "wall_hue", "object_hue", "scale", "shape", "orientation")
    np.testing.assert_array_equal(formats.read_paint(rendered(images), 6), images.factors)


def whole_mpi3d_grid(colours_and_shapes):
    factors = formats.grid(colours_and_shapes, colours_and_shapes, 2, 3, 3, 40, 40)
    return np.pad(factors.astype(np.uint8), ((0, 0), (0, 5))).reshape(-1, 2, 2, 3)


@pytest.mark.parametrize(("name", "colours_and_shapes"), [("mpi3d_real", 6), ("mpi3d_toy", 4)])
def test_mpi3d_takes_its_factors_from_the_row_in_either_release(tmp_path, name, colours_and_shapes):
    formats.write_mpi3d(tmp_path, name, whole_mpi3d_grid(colours_and_shapes))
    images = open_dataset(name, tmp_path, checksum=False, size=2)
    np.testing.assert_array_equal(images.stored.reshape(len(images), -1)[:, :7], images.factors)


def test_the_earlier_mpi3d_does_not_pass_for_the_present_one(tmp_path):
    formats.write_mpi3d(tmp_path, "mpi3d_toy", whole_mpi3d_grid(4))
    with pytest.raises(InputError, match=r"earlier release(.|\n)*dataset.checksum=false"):
        open_dataset("mpi3d_toy", tmp_path)


def test_part_of_mpi3d_gets_no_guessed_factors(stand_ins):
    assert open_dataset("mpi3d_realistic", stand_ins, checksum=False).factors is None


@pytest.mark.parametrize("archive", [True, False])
def test_celeba(tmp_path, archive):
    formats.write_celeba(tmp_path, archive=archive)
    images = open_dataset("celeba", tmp_path, checksum=False)
    assert images.factor_names == tuple(f"Attribute_{k}" for k in range(40))
    cells = rendered(images)[:, 0, 4::8, 4::8].reshape(100, 64)
    np.testing.assert_array_equal(np.rint(cells[:, :40]), images.factors)
    assert rendered(images)[:, :, -1].max() < 0.1, "the grey margin should have been cropped"


@pytest.mark.parametrize("archive", [True, False])
def test_chairs_are_masks_without_factors(tmp_path, archive):
    formats.write_chairs(tmp_path, archive=archive)
    images = open_dataset("chairs", tmp_path, checksum=False)
    assert images.factors is None
    np.testing.assert_array_equal(rendered(images)[:, 0], formats.bars(formats.grid(10, 8)))


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_waiver_is_recorded_and_puts_the_content_into_the_identity(stand_ins, tmp_path, name):
    assert make_dataset(name).fingerprint(tmp_path / "no data here") is None
    waived = make_dataset(name, checksum=False, size=32)
    assert waived.fingerprint(stand_ins).startswith("sha256:")
    images = waived.open(stand_ins)
    assert images.provenance["checksum_waived"] is True
    assert rendered(images, slice(2)).shape == (2, *images.shape) == (2, images.shape[0], 32, 32)


def test_a_download_may_lie_directly_in_the_data_folder(tmp_path):
    path = formats.write_shapes3d(tmp_path)
    path.rename(tmp_path / path.name)
    assert len(open_dataset("shapes3d", tmp_path, checksum=False)) == 288


def test_unknown_names_get_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'cars3d'"):
        open_dataset("car3d")
    with pytest.raises(InputError, match="Did you mean 'size'"):
        open_dataset("sprites", sizes=32)
