"""Submitting the whole study, held, with stand-in data; then status, a second launch and cancel.

    python benchmarks/launching.py [OVERRIDE ...]

It needs SLURM. `tests/tools/local-slurm up DIR` starts a private one. No task ever starts.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests" / "tools"))

from official_formats import write_stand_ins


def timed(name: str, *words: str) -> None:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "disweep", *words], stdout=subprocess.PIPE, text=True)
    printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed")
    summary = next(
        (line for line in printed.splitlines() if line.startswith("total")), printed.partition("\n")[0]
    )
    print(
        f"{name:<14}{time.perf_counter() - start:6.1f} s{usage.ru_maxrss / 1024:6.0f} MB   {summary}",
        flush=True,
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_stand_ins(Path(scratch, "data"))
        out = f"{scratch}/results"
        launch = [
            "run",
            "study=paper",
            "cluster=slurm",
            "+cluster.sbatch.hold=true",
            "dataset.checksum=false",
        ]
        launch += [f"data_dir={scratch}/data", f"out={out}", *sys.argv[1:]]
        timed("submit", *launch)
        try:
            timed("status", "status", out)
            timed("submit again", *launch)
        finally:
            timed("cancel", "cancel", out)


if __name__ == "__main__":
    main()
