"""A bad source is refused by name, with the way to get a good one, and leaves no cache."""

import gzip
import shutil
import tarfile

import h5py
import numpy as np
import official_formats as formats
import pytest
from scipy.io import savemat

from disweep.common.errors import InputError
from disweep.datasets.catalog import open_dataset
from disweep.datasets.io.sources import FileForm, LocalCopy

FILES = [
    ("dsprites", f"{formats.DSPRITES}.npz"),
    ("dsprites_grid", "dsprites_subsets/grid.npz"),
    ("scream_dsprites", "scream/scream.jpg"),
    ("smallnorb", f"small_norb/smallnorb-{formats.NORB_HALVES[1]}-dat.mat.gz"),
    ("smallnorb", f"small_norb/smallnorb-{formats.NORB_HALVES[0]}-info.mat.gz"),
    ("cars3d", "cars/car_056_mesh.mat"),
    ("shapes3d", "3dshapes/3dshapes.h5"),
    ("mpi3d_real", "mpi3d_real/mpi3d_real.npz"),
    ("celeba", "celeba/img_align_celeba.zip"),
    ("celeba", "celeba/list_attr_celeba.txt"),
    ("chairs", "chairs/rendered_chairs.tar"),
]
DAMAGE = {
    "cut off": lambda content: content[: len(content) // 2 + 1],
    "HTML page": lambda content: b"\n<!DOCTYPE html><title>Quota exceeded</title>",
    "empty": lambda content: b"",
    "Git LFS pointer": lambda content: b"version https://git-lfs.github.com/spec/v1\n",
}


@pytest.fixture
def data(stand_ins, tmp_path):
    return shutil.copytree(stand_ins, tmp_path / "data")


@pytest.fixture
def refusal(data, cache):
    def message(name, checksum=False):
        with pytest.raises(InputError) as caught:
            open_dataset(name, data, checksum=checksum)
        assert not list(cache.glob("*px-*/")), "a cache was left behind"
        assert len(str(caught.value).splitlines()) <= 2
        return str(caught.value)

    return message


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(("name", "file"), FILES)
def test_a_failed_download_is_named_even_with_the_checksum_waived(data, refusal, name, file, damage):
    path = data / file
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    message = refusal(name)
    assert message.startswith(str(path))
    assert damage in message
    assert "disweep data fetch" in message


@pytest.mark.parametrize(
    "name", ["dsprites", "smallnorb", "cars3d", "shapes3d", "mpi3d_toy", "celeba", "chairs"]
)
def test_an_altered_file_needs_the_waiver(data, refusal, name):
    message = refusal(name, checksum=True)
    assert message.startswith(str(data))
    assert "dataset.checksum=false" in message


@pytest.mark.parametrize(
    ("algorithm", "of_abc"),
    [
        ("md5", "900150983cd24fb0d6963f7d28e17f72"),
        ("sha256", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"),
    ],
)
def test_a_file_of_the_right_length_is_held_to_its_checksum(tmp_path, algorithm, of_abc):
    found = LocalCopy(FileForm("file", f"{algorithm}:{of_abc}", 3), tmp_path / "file")
    found.path.write_bytes(b"abc")
    found.check(None)
    found.path.write_bytes(b"abd")
    with pytest.raises(InputError, match="wrong checksum"):
        found.check(None)


def test_a_missing_file_names_the_command_the_address_and_the_place(data, refusal):
    (data / "3dshapes/3dshapes.h5").unlink()
    message = refusal("shapes3d")
    assert f"disweep data fetch shapes3d --data-dir {data}" in message
    assert f"3d-shapes/3dshapes.h5 as {data}/3dshapes/3dshapes.h5" in message


def test_a_missing_car_is_named(refusal):
    assert "car_002_mesh.mat" in refusal("cars3d", checksum=True)


def test_a_missing_face_is_named(data, refusal):
    formats.write_celeba(data, archive=False)
    (data / "celeba/img_align_celeba/000007.jpg").unlink()
    assert "000007.jpg" in refusal("celeba")


def test_wrong_shapes_are_named(data, refusal):
    savemat(data / "cars/car_199_mesh.mat", {"im": np.zeros((128, 128, 3, 4, 24), np.uint8)})
    assert "car_199_mesh.mat has 'im' as uint8 of shape (128, 128, 3, 4, 24)" in refusal("cars3d")
    formats.write_mpi3d(data, images=np.zeros((5, 3, 64, 64), np.uint8))
    assert "shape (5, 3, 64, 64)" in refusal("mpi3d_toy")
    with h5py.File(data / "3dshapes/3dshapes.h5", "r+") as file:
        del file["labels"]
        file["labels"] = np.zeros((287, 6))
    assert "'labels'" in refusal("shapes3d")


def test_wrong_pixel_ranges_are_named(data, refusal):
    classes = formats.grid(1, 2, 2, 2, 2, 2)
    np.savez(data / f"{formats.DSPRITES}.npz", imgs=formats.bars(classes) * 255, latents_classes=classes)
    assert "pixel of 255" in refusal("dsprites")
    formats.write_mpi3d(data, images=np.ones((5, 64, 64, 3), np.float32))
    assert "float32" in refusal("mpi3d_toy")


def test_a_smallnorb_matrix_must_hold_what_it_declares(data, refusal):
    path = data / FILES[3][1]
    whole = gzip.decompress(path.read_bytes())
    path.with_suffix("").write_bytes(whole[:-1])
    assert "cut off" in refusal("smallnorb")
    path.with_suffix("").write_bytes(whole + b"\0")
    assert "more than" in refusal("smallnorb")


@pytest.mark.parametrize(
    "member", ["../escaped.png", "/escaped.png", "a/../../escaped.png", "..\\escaped.png"]
)
@pytest.mark.parametrize(("name", "file"), [FILES[8], FILES[10]])
def test_a_member_that_points_outside_is_refused(data, refusal, name, file, member):
    formats.write_members(data / file, {member: b"content"})
    assert f"points outside its folder: {member!r}" in refusal(name)
    assert not list(data.parent.rglob("*escaped*"))


def test_a_link_that_points_outside_is_refused(data, refusal):
    link = tarfile.TarInfo("rendered_chairs/a/renders/link.png")
    link.type, link.linkname = tarfile.SYMTYPE, "../../../../elsewhere.png"
    with tarfile.open(data / "chairs/rendered_chairs.tar", "a") as archive:
        archive.addfile(link)
    assert "points outside" in refusal("chairs")
