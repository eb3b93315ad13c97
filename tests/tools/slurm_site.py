"""A private SLURM for the tests, and ways to look into its queue."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
import tiny

SLURM = ("cluster=slurm", "cluster.cpus=2", "cluster.memory_gb=2", "device=cpu")
HELD = (*SLURM, "+cluster.sbatch.hold=true")

_SCRIPT = Path(__file__).parent / "local-slurm"


@contextmanager
def started(**settings):
    """Yields the cluster's folder. The keys are the script's, without LOCAL_SLURM_."""
    # In CI the script installs SLURM; anywhere else that would be an unwelcome surprise.
    if not os.environ.get("CI") and not (os.geteuid() == 0 and shutil.which("slurmctld", path="/usr/sbin")):
        pytest.skip("needs root, and SLURM installed or CI=true")
    folder = tempfile.mkdtemp(prefix="slurm", dir="/tmp")  # short, because it holds sockets
    chosen = {f"LOCAL_SLURM_{key}": str(value) for key, value in settings.items()}
    subprocess.run(["bash", _SCRIPT, "up", folder], check=True, env=os.environ | chosen)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
            yield Path(folder)
    finally:
        subprocess.run(["bash", _SCRIPT, "down", folder], check=True)
    shutil.rmtree(folder)


def disturb(cluster, how, node):
    """`how` is kill, freeze, isolate or revive."""
    subprocess.run(["bash", _SCRIPT, how, cluster, node], check=True)


def ask(*command):
    """Untouched by the defaults that a test puts into the environment."""
    plain = {name: os.environ[name] for name in ("PATH", "SLURM_CONF")}
    return subprocess.run(command, check=True, capture_output=True, text=True, env=plain).stdout


def queue(field="%i"):
    return ask("squeue", "--noheader", "--array", f"--format={field}").split()


def drain():
    tiny.wait_until(lambda: not queue(), pause=0.3)


def release():
    ask("scontrol", "release", ",".join(set(queue("%F"))))
