"""What differs from node to node: the CPU, the GPU and its driver, locks, and the code."""

import fcntl
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
import torch

from disweep.common.errors import InputError
from disweep.results import records, user_code
from disweep.results.locks import BusyError, FolderLock, is_locked
from disweep.sweep import devices, provenance

ROOT = Path(__file__).parents[2]

KERNEL = """
from disweep.common.jit import compiled

@compiled()
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


def test_compiled_code_is_kept_for_each_kind_of_cpu_and_no_fault_of_that_is_an_error(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    cache = tmp_path / "cache"

    def answer(limit=None, **variables):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), **variables}
        command = [sys.executable, "-B", tmp_path / "kernel.py"]
        return subprocess.check_output(command, env=environment, text=True, preexec_fn=limit).split()

    assert answer(lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))) == ["42", "0"]
    assert not list(cache.rglob("*.nbc"))
    assert answer() == ["42", "0"]
    (index,) = cache.rglob("*.nbi")
    index.write_bytes(index.read_bytes()[:40])
    assert [answer(), answer()] == [["42", "0"], ["42", "1"]]
    assert answer(NUMBA_CPU_NAME="generic") == ["42", "0"]
    assert len({path.parent for path in cache.rglob("*.nbi")}) == 2


def program(folder, name, text):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{text}\n")
    (folder / name).chmod(0o755)
    return folder / name


@pytest.fixture
def cuda_13_build(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120", "compute_120"])


def test_a_driver_that_is_too_old_is_named_with_both_versions(tmp_path, monkeypatch, caplog, cuda_13_build):
    program(
        tmp_path, "nvidia-smi", "echo '| NVIDIA-SMI 535.54  Driver Version: 535.54  CUDA Version: 12.2 |'"
    )
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for request in (("cuda", 0), ("auto", 1)):
        with pytest.raises(InputError, match=r"CUDA 13\.0.*535\.54.*12\.2.*build for CUDA 12") as error:
            devices.choose_devices(*request)
        assert "device=cpu" not in str(error.value)
    assert devices.choose_devices("auto") == [torch.device("cpu")]
    assert "Training on the CPU, because" in caplog.text


def test_a_gpu_that_is_too_old_is_named_with_both_versions(monkeypatch, cuda_13_build):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda gpu: "Tesla V100")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda gpu: (7, 0))
    with pytest.raises(InputError, match=r"CUDA 13\.0.* 7\.5 or more.*V100 has 7\.0"):
        devices.choose_devices("auto")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda gpu: (8, 6))
    assert devices.choose_devices("auto") == [torch.device("cuda", 0)]


def test_setup_installs_the_chosen_build_of_pytorch_and_remembers_it(tmp_path):
    (tmp_path / "bin").mkdir()
    shutil.copy(ROOT / "bin/setup", tmp_path / "bin")
    calls = tmp_path / "calls"
    python = program(tmp_path / ".venv/bin", "python", f'echo "$@" >> {calls}')

    def installs(version, **variables):
        (tmp_path / "pyproject.toml").write_text(version)
        calls.write_text("")
        environment = {"PATH": os.environ["PATH"], "PYTHON": str(python), **variables}
        subprocess.run([tmp_path / "bin/setup"], env=environment, check=True)
        return [line.partition("--quiet ")[2] for line in calls.read_text().splitlines() if "torch" in line]

    assert installs("1") == ["install torch==2.13.0"]
    chosen = "torch==2.8.0 --find-links wheels"
    assert installs("1", TORCH=chosen) == ["uninstall --yes torch", f"install {chosen}"]
    assert (installs("1"), installs("2")) == ([], [f"install {chosen}"])


@pytest.mark.skipif(sys.platform != "linux", reason="record locks are taken on Linux")
@pytest.mark.parametrize("that_holds", ["both", "only the record lock, as on GPFS", "both as one, as on NFS"])
def test_a_lock_keeps_others_out(tmp_path, monkeypatch, that_holds):
    def as_record_lock(file, operation):
        fcntl.lockf(file, operation)

    if that_holds != "both":
        monkeypatch.setattr(
            fcntl, "flock", as_record_lock if "NFS" in that_holds else lambda *arguments: None
        )
    with FolderLock(tmp_path, patience=0):
        assert is_locked(tmp_path)
        with pytest.raises(BusyError):
            FolderLock(tmp_path, patience=0)
        assert is_locked(tmp_path)
    assert not is_locked(tmp_path)


def test_the_locks_of_the_release_and_ours_see_each_other(tmp_path):
    with (tmp_path / records.LOCK).open("ab") as theirs:
        with FolderLock(tmp_path, patience=0), pytest.raises(BlockingIOError):
            fcntl.flock(theirs, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(theirs, fcntl.LOCK_EX)
        assert is_locked(tmp_path)


def test_the_digest_covers_what_decides_numbers_and_nothing_else():
    names = {"/".join(path.parts[-2:]).removeprefix("disweep/") for path in provenance.own_sources()}
    assert {
        "tables/arrays.py",
        "common/few_labels.py",
        "common/seeding.py",
        "config/identity.py",
        "factory.py",
    } <= names
    assert {"run/run.py", "core/scoring.py", "models/objectives.py", "training/trainer.py"} <= names
    assert {name.partition("/")[0] for name in names} >= {"tables", "datasets", "io", "learners", "cpu"}
    assert not {name.partition("/")[0] for name in names} & {
        "slurm",
        "planning",
        "execution",
        "user",
        "doctor",
    }
    assert not names & {"sweep/status.py", "sweep/launch.py", "cli.py"}


def test_the_digest_follows_a_users_imports_among_their_own_files(tmp_path, monkeypatch):
    files = {
        "own_method": "import numpy\nfrom own_base import Base\nclass Method(Base): pass\n",
        "own_base": "import own_terms\nclass Base: pass\n",
        "own_terms": "",
        "own_plots": "",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)

    def digest(target):
        user_code.search_in([])
        return user_code.digests({"_target_": target})

    changed = []
    for name, text in files.items():
        before = digest("own_method.Method")
        (tmp_path / f"{name}.py").write_text(text + "EDITED = True\n")
        changed.append(digest("own_method.Method") != before)
    assert changed == [True, True, True, False]


@pytest.mark.skipif(sys.platform != "linux", reason="looks for the workers in /proc")
def test_ctrl_c_as_workers_start_is_a_line(tmp_path):
    sweep = ("-m", "seed=0,1", "cluster.workers=2", "device=cpu")
    launch = tiny.start(tmp_path, *sweep, stderr=subprocess.PIPE, start_new_session=True)

    def a_worker_is_importing():
        children = Path(f"/proc/{launch.pid}/task/{launch.pid}/children").read_text().split()
        return any("numpy" in Path(f"/proc/{child}/maps").read_text() for child in children[1:])

    tiny.wait_until(a_worker_is_importing, pause=0.01)
    os.killpg(launch.pid, signal.SIGINT)
    said = launch.communicate()[1]
    assert (launch.returncode, "Traceback" in said) == (130, False)
    assert "Stopped. Repeat the command" in said
