"""Time and memory of loading and reporting a made-up study of full size: 12,600 run folders.

The targets are 15 s to load, and 3 minutes and 2 GB for the whole report, on two cores.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "tools"))

from made_up_study import made_up_runs, write_run_folders

_LOAD = "import sys; from disweep.analysis.runs import load_results; load_results(sys.argv[1:])"
# The unit of ru_maxrss.
_BYTES = 1 if sys.platform == "darwin" else 1024


def measure(label: str, *arguments: str | Path) -> None:
    """Run Python in a process of its own, so that imports count and making up the data does not."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{label} failed.")
    print(
        f"{label:<12}{time.perf_counter() - start:7.1f} s wall{usage.ru_utime + usage.ru_stime:7.1f} s CPU"
        f"{usage.ru_maxrss * _BYTES / 1e6:7.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50, help="seeds per setting (default: 50)")
    parser.add_argument("--out", type=Path, help="keep the made-up report in this folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        runs = made_up_runs(seeds=arguments.seeds)
        results = write_run_folders(runs, Path(name, "results"))
        print(f"{len(runs):,} made-up runs")
        report = ["-m", "disweep", "report", results, "--out"]
        measure("load", "-c", _LOAD, results)
        measure("one figure", *report, Path(name, "figure"), "--figure", "13")
        measure("report", *report, arguments.out or Path(name, "report"))


if __name__ == "__main__":
    main()
