"""Small made-up files in each dataset's official format, whose images encode their own factors.

They have no published checksum, so they are opened with `checksum=false`.
"""

import gzip
import io
import struct
import tarfile
import zipfile

import h5py
import numpy as np
from PIL import Image
from scipy.io import savemat

DSPRITES = "dsprites/dsprites_ndarray_co1sh3sc6or40x32y32_64x64"
NORB_HALVES = ("5x46789x9x18x6x2x96x96-training", "5x01235x9x18x6x2x96x96-testing")
_BANDS = 8


def write_stand_ins(data_dir):
    """Write the files of every published dataset into `data_dir`."""
    write_dsprites(data_dir)
    write_dsprites_grid(data_dir)
    write_painting(data_dir)
    write_smallnorb(data_dir)
    write_cars3d(data_dir)
    write_shapes3d(data_dir)
    for name in ("mpi3d_toy", "mpi3d_realistic", "mpi3d_real"):
        write_mpi3d(data_dir, name)
    write_celeba(data_dir)
    write_chairs(data_dir)


def grid(*sizes):
    return np.indices(sizes).reshape(len(sizes), -1).T


def paint(factors, side, colour=False):
    """Factor k is the brightness of the upper half of band k; in colour, of its red channel."""
    levels = np.zeros((len(factors), _BANDS), np.uint8)
    levels[:, : factors.shape[1]] = 10 * factors + 10
    images = np.zeros((len(factors), side, side), np.uint8)
    images[:, : side // 2] = levels.repeat(side // _BANDS, axis=1)[:, None]
    return np.stack([images, images // 2, 255 - images], axis=-1) if colour else images


def read_paint(images, count):
    """The first `count` factors of rendered images, (rows, channels, 64, 64) in [0, 1]."""
    return np.rint(images[:, 0, 16, 4::8][:, :count] * 25.5 - 1).astype(int)


def bars(factors):
    """Binary images in which factor k is the length of bar k."""
    lengths = np.zeros((len(factors), _BANDS), int)
    lengths[:, : factors.shape[1]] = factors + 1
    return (np.arange(64)[:, None] < lengths.repeat(64 // _BANDS, axis=1)[:, None]).astype(np.uint8)


def read_bars(images, count):
    return np.rint(images[:, 0, :, 4::8].sum(axis=1)[:, :count] - 1).astype(int)


def encoded(pixels, kind="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def write_members(path, members):
    """Write {name: bytes} as a zip, a tar or a folder, by the ending of `path`."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(_parent_made(path), "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
    elif path.suffix in (".tar", ".gz"):
        with tarfile.open(_parent_made(path), "w:gz" if path.suffix == ".gz" else "w") as archive:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    else:
        for name, content in members.items():
            _parent_made(path / name).write_bytes(content)
    return path


def write_dsprites(data_dir, hdf5=False):
    classes = grid(1, 3, 2, 5, 3, 4)
    path = _parent_made(data_dir / f"{DSPRITES}.{'hdf5' if hdf5 else 'npz'}")
    if hdf5:
        with h5py.File(path, "w") as file:
            file.create_dataset("imgs", data=bars(classes[:, 1:]), compression="gzip")
            file["latents/classes"] = classes
    else:
        metadata = np.array({"title": "a pickle, as in the real file"})
        np.savez_compressed(path, metadata=metadata, imgs=bars(classes[:, 1:]), latents_classes=classes)
    return path


def write_dsprites_grid(data_dir):
    classes = grid(3, 2, 3, 4, 4)
    path = _parent_made(data_dir / "dsprites_subsets/grid.npz")
    np.savez_compressed(path, imgs=bars(classes), latents_classes=classes)
    return path


def write_painting(data_dir):
    """Red grows downwards and green to the right, so a crop tells where it is from."""
    down, right = np.indices((274, 215))
    pixels = np.stack([down * 255 // 273, right * 255 // 214, 0 * down], axis=-1).astype(np.uint8)
    path = _parent_made(data_dir / "scream/scream.jpg")
    path.write_bytes(encoded(pixels, "JPEG", quality=100, subsampling=0))
    return path


def write_smallnorb(data_dir, zipped=True):
    for number, half in enumerate(NORB_HALVES):
        factors = np.random.default_rng(number).permutation(grid(5, 3, 4, 2))
        first_camera = paint(factors, 96)
        instance = np.full(len(factors), 7 + number)
        matrices = {
            "dat": np.stack([first_camera, 255 - first_camera], axis=1),
            "cat": factors[:, 0].astype("<i4"),
            "info": np.column_stack([instance, factors[:, 1:] * (1, 2, 1)]).astype("<i4"),
        }
        for part, matrix in matrices.items():
            lengths = (*matrix.shape, 1, 1)[: max(3, matrix.ndim)]
            magic = 0x1E3D4C55 if matrix.dtype == np.uint8 else 0x1E3D4C54
            content = struct.pack(f"<{2 + len(lengths)}i", magic, matrix.ndim, *lengths) + matrix.tobytes()
            path = _parent_made(data_dir / f"small_norb/smallnorb-{half}-{part}.mat{'.gz' * zipped}")
            path.write_bytes(gzip.compress(content, 1) if zipped else content)
    return path.with_name(path.name.replace("info", "dat"))


def write_cars3d(data_dir, archive=False):
    cars = {}
    for index, number in ((2, 199), (0, 1), (1, 56)):
        factors = np.column_stack([grid(24, 4)[:, ::-1], np.full(96, index)])
        views = paint(factors, 128, colour=True).reshape(24, 4, 128, 128, 3).transpose(2, 3, 4, 0, 1)
        savemat(file := io.BytesIO(), {"im": views}, do_compression=True)
        cars[f"car_{number:03}_mesh.mat"] = file.getvalue()
    if archive:
        members = {f"data/cars/{name}": car for name, car in cars.items()} | {"data/sprites/0.mat": b"other"}
        return write_members(data_dir / "cars/nips2015-analogy-data.tar.gz", members)
    return write_members(data_dir / "cars", cars) / "car_056_mesh.mat"


def write_shapes3d(data_dir):
    classes = grid(3, 2, 2, 2, 4, 3)
    path = _parent_made(data_dir / "3dshapes/3dshapes.h5")
    with h5py.File(path, "w") as file:
        file.create_dataset("images", data=paint(classes, 64, colour=True), compression="gzip")
        file["labels"] = classes * (0.1, 0.1, 0.1, 0.5 / 7, 1, 60 / 14) + (0, 0, 0, 0.75, 0, -30)
    return path


def write_mpi3d(data_dir, name="mpi3d_toy", images=None):
    """By default too short for a whole grid, so it has no factors."""
    path = _parent_made(data_dir / name / f"{name}.npz")
    np.savez(path, images=paint(grid(10, 10), 64, colour=True) if images is None else images)
    return path


def write_celeba(data_dir, archive=True):
    """Attribute k lights cell k of an 8 x 8 board that fills the central square."""
    attributes = np.random.default_rng(0).integers(2, size=(100, 40))
    faces, lines = {}, [str(len(attributes)), "".join(f"Attribute_{k} " for k in range(40))]
    for number, row in enumerate(attributes, start=1):
        board = np.pad(row * 255, (0, 24)).reshape(8, 8).astype(np.uint8)
        cell = np.arange(178) * 8 // 178
        face = np.pad(board[cell][:, cell], ((20, 20), (0, 0)), constant_values=128)
        faces[f"img_align_celeba/{number:06}.jpg"] = encoded(np.dstack([face] * 3), "JPEG")
        lines.append(f"{number:06}.jpg " + " ".join(f"{2 * value - 1:2}" for value in row))
    write_members(data_dir / "celeba", {"list_attr_celeba.txt": "\r\n".join([*lines, ""]).encode()})
    path = data_dir / ("celeba/img_align_celeba.zip" if archive else "celeba")
    return write_members(path, dict(reversed(faces.items())))


def write_chairs(data_dir, archive=True):
    renders = {"rendered_chairs/all_chair_names.mat": b"not an image"}
    for chair, view in grid(10, 8)[::-1]:
        mask = bars(np.array([[chair, view]]))[0].repeat(2, axis=0).repeat(2, axis=1)
        name = f"rendered_chairs/{chair:x}beef/renders/image_{view:03}_p020_t{view * 11:03}_r096.png"
        renders[name] = encoded(np.where(mask[..., None], (120, 70, 20), 255).astype(np.uint8))
    return write_members(data_dir / ("chairs/rendered_chairs.tar" if archive else "chairs"), renders)


def _parent_made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
