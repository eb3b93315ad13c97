import multiprocessing
import os
import shutil
import signal
import time
import tracemalloc
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from official_formats import write_mpi3d, write_shapes3d

from disweep.common.errors import InputError
from disweep.datasets.catalog import open_dataset
from disweep.datasets.io import files
from disweep.datasets.io.cache import open_cache
from disweep.datasets.io.contents import Contents
from disweep.datasets.io.files import cache_dir, default_data_dir

IMAGES = np.arange(4 * 8 * 8, dtype=np.uint8).reshape(4, 8, 8, 1)

# The children only write files, so the threads that other tests left running do them no harm.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def open_toy(data_dir, between_batches=lambda: None):
    def batches():
        yield IMAGES[:2]
        between_batches()
        yield IMAGES[2:]

    return open_cache("toy", {}, 8, data_dir, lambda: Contents(batches(), 4, (8, 8), 1))


def in_processes(count, work):
    processes = [multiprocessing.get_context("fork").Process(target=work) for _ in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def test_many_jobs_that_start_together_convert_once(tmp_path, cache):
    def note_conversion():
        (tmp_path / f"converted-by-{os.getpid()}").touch()
        time.sleep(0.2)

    def job():
        np.testing.assert_array_equal(open_toy(tmp_path, note_conversion).stored, IMAGES)

    assert in_processes(16, job) == [0] * 16
    assert len(list(tmp_path.glob("converted-by-*"))) == 1


def test_builders_whose_locks_do_not_hold_leave_each_other_alone(tmp_path, cache, monkeypatch):
    monkeypatch.setattr("disweep.datasets.io.cache._acquire", lambda *_: nullcontext())
    overtaking = []
    first = open_toy(tmp_path, lambda: overtaking.append(open_toy(tmp_path)))
    for opened in (first, *overtaking):
        np.testing.assert_array_equal(opened.stored, IMAGES)
    (folder,) = cache.iterdir()
    assert sorted(path.name for path in folder.iterdir()) == ["description.json", "images.bin"]


def test_what_a_killed_conversion_left_is_cleared_away(tmp_path, cache):
    assert in_processes(1, lambda: open_toy(tmp_path, lambda: signal.raise_signal(signal.SIGKILL))) == [-9]
    assert list(cache.rglob("*.partial.*"))
    np.testing.assert_array_equal(open_toy(tmp_path).stored, IMAGES)
    assert not list(cache.rglob("*.partial.*"))


def test_a_cache_is_mapped_read_only_and_not_converted_again(tmp_path, cache):
    open_toy(tmp_path)
    stored = open_toy(tmp_path, lambda: pytest.fail("converted again")).stored
    assert isinstance(stored.base, np.memmap)
    assert not stored.flags.writeable


@pytest.mark.parametrize("file", ["images.bin", "factors.npy", "description.json"])
def test_a_damaged_cache_is_rebuilt(stand_ins, cache, file):
    before = open_dataset("shapes3d", stand_ins, checksum=False)
    images, factors = before.stored.copy(), before.factors.copy()
    (path,) = cache.glob(f"*/{file}")
    os.truncate(path, path.stat().st_size // 2)
    after = open_dataset("shapes3d", stand_ins, checksum=False)
    np.testing.assert_array_equal(after.stored, images)
    np.testing.assert_array_equal(after.factors, factors)


def test_a_new_format_gets_a_new_cache(tmp_path, cache, monkeypatch):
    open_toy(tmp_path)
    monkeypatch.setattr("disweep.datasets.io.cache.FORMAT", 1000)
    open_toy(tmp_path)
    assert len(list(cache.glob("toy-*"))) == 2


def test_a_changed_source_is_noticed_even_with_its_old_size_and_date(tmp_path):
    path = write_mpi3d(tmp_path, images=np.full((400, 64, 64, 3), 1, np.uint8))
    old = path.stat()
    assert open_dataset("mpi3d_toy", tmp_path, checksum=False).stored.max() == 1
    write_mpi3d(tmp_path, images=np.full((400, 64, 64, 3), 2, np.uint8))
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert open_dataset("mpi3d_toy", tmp_path, checksum=False).stored.max() == 2


def test_a_large_file_is_hashed_once(tmp_path, cache, monkeypatch):
    (tmp_path / "large").write_bytes(bytes(5 << 20))
    first = files.file_digest(tmp_path / "large", cache)
    monkeypatch.setattr(files, "_hash_file", lambda *_: pytest.fail("hashed again"))
    assert files.file_digest(tmp_path / "large", cache) == first


def test_conversion_holds_a_few_batches_and_not_the_dataset(tmp_path, cache, monkeypatch):
    monkeypatch.setattr("disweep.tables.arrays._BATCH_BYTES", 1 << 18)
    path = write_mpi3d(tmp_path, images=np.ones((2000, 64, 64, 3), np.uint8))
    tracemalloc.start()
    try:
        open_dataset("mpi3d_toy", tmp_path, checksum=False)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 5


def test_a_full_disk_is_refused_before_converting(tmp_path, cache, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    with pytest.raises(InputError, match=r"GB are free\. Set DISWEEP_CACHE_DIR"):
        open_toy(tmp_path, lambda: pytest.fail("converted"))


def test_a_cache_folder_that_cannot_be_made_is_refused(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DISWEEP_CACHE_DIR", str(tmp_path / "file/cache"))
    with pytest.raises(InputError, match="Cannot write the cache"):
        open_toy(tmp_path)


@pytest.fixture
def user_cache(tmp_path, monkeypatch):
    monkeypatch.delenv("DISWEEP_CACHE_DIR")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "home" / name)
    return tmp_path / "home/disweep"


def test_a_read_only_data_folder_is_left_alone(tmp_path, user_cache):
    data = write_shapes3d(tmp_path / "data").parents[1]
    data.chmod(0o555)
    open_dataset("shapes3d", data, checksum=False)
    assert [path.name for path in data.iterdir()] == ["3dshapes"]
    assert len(list(user_cache.glob("cache/shapes3d-*"))) == 1


def test_the_cache_in_a_colleagues_read_only_folder_is_used(tmp_path, user_cache):
    open_toy(tmp_path)
    assert cache_dir(tmp_path).parent == tmp_path
    tmp_path.chmod(0o555)
    assert cache_dir(tmp_path) == user_cache / "cache"
    np.testing.assert_array_equal(open_toy(tmp_path, lambda: pytest.fail("converted again")).stored, IMAGES)


def test_the_data_folder_comes_from_the_environment_or_else_the_users_cache(
    tmp_path, user_cache, monkeypatch
):
    monkeypatch.setenv("DISWEEP_DATA_DIR", str(tmp_path))
    assert default_data_dir() == tmp_path
    monkeypatch.delenv("DISWEEP_DATA_DIR")
    assert default_data_dir() == user_cache / "data"
