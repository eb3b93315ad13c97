import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

LOCAL_SLURM = Path(__file__).parents[1] / "tools" / "local-slurm"


@pytest.fixture(scope="package")
def slurm():
    """A real one-node SLURM on loopback, with four CPUs, two fake GPUs and arrays of at most two tasks."""
    # In CI the script installs SLURM; anywhere else that would be an unwelcome surprise.
    if not os.environ.get("CI") and not (os.geteuid() == 0 and shutil.which("slurmctld", path="/usr/sbin")):
        pytest.skip("needs root, and SLURM installed or CI=true")
    folder = tempfile.mkdtemp(prefix="slurm", dir="/tmp")  # short, because it holds sockets
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOCAL_SLURM_MAX_ARRAY_SIZE", "2")
        subprocess.run(["bash", LOCAL_SLURM, "up", folder], check=True)
        patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        yield
        subprocess.run(["bash", LOCAL_SLURM, "down", folder], check=True)
    shutil.rmtree(folder)
