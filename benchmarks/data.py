"""What it costs to convert, open and draw from datasets.

    python benchmarks/data.py                   # a batch from each kind of renderer
    python benchmarks/data.py --convert dsprites shapes3d mpi3d_toy

`--convert` generates made-up files of the official size and format, and deletes them afterwards. It needs
room in the temporary folder for the largest cache: 6 GB for Shapes3D, 13 GB for MPI3D.
"""

import argparse
import math
import multiprocessing
import os
import resource
import tempfile
import time
import zipfile
import zlib
from pathlib import Path

import numpy as np
from numpy.lib import format as npy
from PIL import Image

from disweep.datasets.catalog import make_dataset, open_dataset

BATCH = 64


def blocky_images(count, channels):
    """Flat patches, which compress about as well as rendered images do."""
    patches = np.random.default_rng(0).integers(256, size=(count, 4, 4, channels), dtype=np.uint8)
    return patches.repeat(16, axis=1).repeat(16, axis=2)


def write_repeated(archive, name, block, count):
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        header = {"descr": block.dtype.str, "fortran_order": False, "shape": (count, *block.shape[1:])}
        npy.write_array_header_1_0(member, header)
        for _ in range(count // len(block)):
            member.write(block.data)


def write_dsprites(path):
    masks = (blocky_images(1024, 1)[..., 0] > 230).astype(np.uint8)
    classes = np.indices((1, 3, 6, 40, 32, 32)).reshape(6, -1).T.copy()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        write_repeated(archive, "imgs", masks, len(classes))
        write_repeated(archive, "latents_classes", classes, len(classes))


def write_shapes3d(path):
    """Chunked as h5py does by default, each chunk spanning thousands of images. One is compressed for all."""
    import h5py

    with h5py.File(path, "w") as file:
        file["labels"] = np.indices((10, 10, 10, 8, 4, 15), float).reshape(6, -1).T
        images = file.create_dataset("images", (480_000, 64, 64, 3), np.uint8, compression="gzip")
        rows, *patch = images.chunks
        levels = np.random.default_rng(0).integers(256, size=rows, dtype=np.uint8)
        chunk = zlib.compress(levels.repeat(math.prod(patch)).tobytes())
        for where in images.iter_chunks():
            images.id.write_direct_chunk(tuple(axis.start for axis in where), chunk)


def write_mpi3d(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        write_repeated(archive, "images", blocky_images(1600, 3), 1_036_800)


WRITERS = {"dsprites": write_dsprites, "shapes3d": write_shapes3d, "mpi3d_toy": write_mpi3d}


def convert(name, data_dir):
    cpu, wall = time.process_time(), time.perf_counter()
    images = open_dataset(name, data_dir, checksum=False)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    start = time.perf_counter()
    open_dataset(name, data_dir, checksum=False)
    reopening = time.perf_counter() - start
    # The same rows twice: a process pays a page fault the first time that it touches each image.
    first, again = batch_milliseconds(images), batch_milliseconds(images)
    print(
        f"{name}: converted in {cpu:.0f} CPU s ({wall:.0f} s wall) with {peak / 1e6:.0f} MB at most, "
        f"to {images.stored.nbytes / 1e9:.2f} GB; opens in {reopening * 1e3:.1f} ms; "
        f"a batch takes {first:.2f} ms at first touch and {again:.2f} ms afterwards",
        flush=True,
    )


def measure_conversion(name):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DISWEEP_CACHE_DIR"] = folder
        path = Path(folder) / make_dataset(name).sources[0].published.path
        path.parent.mkdir()
        # Each in a process of its own, so that the peak of memory is the conversion's alone.
        for work, arguments in ((WRITERS[name], (path,)), (convert, (name, folder))):
            process = multiprocessing.get_context("spawn").Process(target=work, args=arguments)
            process.start()
            process.join()
            if process.exitcode:
                raise SystemExit(f"Measuring {name} failed.")


def batch_milliseconds(images, repeats=2000):
    """The median CPU time to gather random rows from the map and render them, on one thread."""
    import torch

    torch.set_num_threads(1)
    render, generator = images.renderer(torch.device("cpu")), torch.Generator()
    seconds = []
    for rows in np.random.default_rng(0).integers(len(images), size=(repeats, BATCH)):
        start = time.thread_time()
        render(torch.from_numpy(images.stored[rows]), generator)
        seconds.append(time.thread_time() - start)
    return 1e3 * np.median(seconds)


def measure_batches():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DISWEEP_CACHE_DIR"] = folder
        Image.fromarray(blocky_images(1, 3)[0]).resize((215, 274)).save(f"{folder}/scream.jpg")
        kinds = {name: (name, {}) for name in ("sprites", "color_sprites", "noisy_sprites", "scream_sprites")}
        for kind, channels in (("grey bytes", 1), ("colour bytes", 3)):
            np.savez(f"{folder}/{channels}.npz", images=blocky_images(10_000, channels))
            kinds[kind] = ("npz", {"path": f"{folder}/{channels}.npz"})
        print(f"{f'ms per batch of {BATCH}':<20}{'64 px':>7}{'32 px':>7}")
        for kind, (name, settings) in kinds.items():
            costs = (batch_milliseconds(open_dataset(name, folder, size=n, **settings)) for n in (64, 32))
            print(f"{kind:<20}" + "".join(f"{cost:>7.2f}" for cost in costs))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--convert", nargs="+", choices=WRITERS, default=[])
    names = parser.parse_args().convert
    for name in names:
        measure_conversion(name)
    if not names:
        measure_batches()


if __name__ == "__main__":
    main()
