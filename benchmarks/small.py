"""Small work, where overhead counts: a step of the quick study, the whole quick study, and `disweep.run`.

    python benchmarks/small.py [--beside PYTHON] [--parts step study call]

`--beside` names an interpreter that has another release of disweep. The two then take turns.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STEP = ["study=quick", "strength=1", "seed=0", "steps=300", "metrics=none", "eval_batches=1", "threads=1"]
TINY = [
    *("dataset.size=16", "dataset.factor_sizes=[3,2,2,4,4]", "network.channels=[16,16]"),
    *("network.kernels=[4,2]", "steps=50", "eval_batches=2", "metrics=mig"),
]


def launch(python: str, *overrides: str) -> tuple[float, list[dict]]:
    """Return the seconds of one `disweep run` in a new folder, and its runs' results."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        command = [python, "-m", "disweep", "run", "device=cpu", *overrides]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        seconds = time.perf_counter() - start
        return seconds, [json.loads(path.read_text()) for path in Path(folder).rglob("metrics.json")]


def step(pythons: list[str], rounds: int = 3) -> None:
    for model, batch in (("beta_vae", 64), ("beta_vae", 32), ("factor_vae", 64)):
        words = [*STEP, f"model={model}", f"batch_size={batch}", "optimizer.lr=0.001"]
        turns = [[launch(python, *words)[1][0]["training"] for python in pythons] for _ in range(rounds)]
        times = [statistics.median(run["seconds"] for run in runs) / 0.3 for runs in zip(*turns, strict=True)]
        same = len({run["reconstruction"] for runs in turns for run in runs}) == 1
        show(f"a step of {model}, {batch} images", times, "ms", "the same bits" if same else "other bits")


def study(pythons: list[str]) -> None:
    launches = [launch(python, "study=quick") for python in pythons]
    runs = launches[0][1]
    learned = sum(run["status"] == "done" and not run["learned_nothing"] for run in runs)
    show("study=quick", [seconds for seconds, _ in launches], "s", f"{learned} of {len(runs)} runs learned")


def call(_: list[str]) -> None:
    import disweep

    times = []
    with tempfile.TemporaryDirectory() as out:
        for seed in range(4):
            start = time.perf_counter()
            disweep.run(*TINY, f"seed={seed}", f"out={out}")
            times.append(time.perf_counter() - start)
    command = statistics.median(launch(sys.executable, *TINY)[0] for _ in range(3))
    show("a further disweep.run; the command", [statistics.median(times[1:]), command], "s")


def show(name: str, times: list[float], unit: str, remark: str = "") -> None:
    ratio = f"{times[1] / times[0]:6.2f} x" if len(times) > 1 else ""
    print(f"{name:<36}{''.join(f'{each:8.2f} {unit}' for each in times)}{ratio}  {remark}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (step, study, call)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--beside", metavar="PYTHON")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    pythons = [sys.executable, *filter(None, [arguments.beside])]
    for python in pythons:
        # This compiles the kernels, which happens once for each installation.
        launch(python, *TINY, "metrics=six")
    for name in arguments.parts:
        parts[name](pythons)
