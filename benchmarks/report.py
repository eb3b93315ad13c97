"""Time and memory of the report on a made-up study of full size: 12,600 run folders.

The target is half the time of release 5454182 on two cores, within 1 GB. Give that release's Python as
--beside to time both on the same folders.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "tools"))

from made_up_study import made_up_runs, write_run_folders

_LOAD = "import sys; from disweep.analysis.runs import load_results; load_results(sys.argv[1:])"


def measure(label: str, *command: str | Path) -> None:
    """Run a command, and print its time, each process's CPU time, and the peak of their summed memory."""
    start, seconds, peak = time.perf_counter(), {}, 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, cwd=tempfile.gettempdir())
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            seconds |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.25)
    if process.returncode:
        sys.exit(f"{label} failed.")
    cpu = " + ".join(f"{each:.1f}" for each in seconds.values() if each >= 0.5)
    print(
        f"{label:<14}{time.perf_counter() - start:7.1f} s wall{peak / 1e6:7.0f} MB   {cpu} s CPU", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50, help="seeds per setting (default: 50)")
    parser.add_argument("--out", type=Path, help="keep the made-up report in this folder")
    parser.add_argument("--beside", metavar="PYTHON", help="also time the disweep of this interpreter")
    parser.add_argument("--parts", action="store_true", help="also time loading, and one figure")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        runs = made_up_runs(seeds=arguments.seeds)
        results = write_run_folders(runs, Path(name, "results"))
        print(f"{len(runs):,} made-up runs")
        report = ["-m", "disweep", "report", results, "--out"]
        measure("report", sys.executable, *report, (arguments.out or Path(name, "report")).resolve())
        if arguments.beside:
            measure("report, other", arguments.beside, *report, Path(name, "other"))
        if arguments.parts:
            measure("load", sys.executable, "-c", _LOAD, results)
            measure("one figure", sys.executable, *report, Path(name, "figure"), "--figure", "13")


if __name__ == "__main__":
    main()
