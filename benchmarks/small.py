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

QUICK = ["study=quick", "strength=1", "seed=0", "optimizer.lr=0.001"]
STEPS = {
    "beta_vae, 64 images": ["model=beta_vae", "batch_size=64"],
    "beta_vae, 32 images": ["model=beta_vae", "batch_size=32"],
    "factor_vae, 64 images": ["model=factor_vae", "batch_size=64", "model.discriminator_lr=0.001"],
}
TURNS, BURST = 30, 10
# A shared machine's speed changes within seconds, so a run makes a few steps and then waits for its turn.
IN_TURNS = f"""
import sys, time
from disweep.cli import main
from disweep.sweep.run.run import Run

def advance(run, step=Run.advance, start=[0.0]):
    if run.step % {BURST} == 0:
        input()
        start[0] = time.perf_counter()
    step(run)
    if run.step % {BURST} == 0:
        print((time.perf_counter() - start[0]) / {BURST}, flush=True)

Run.advance = advance
main(sys.argv[1:])
"""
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


def step(pythons: list[str]) -> None:
    """The median time of a step, on the cores that this process may use. `taskset -c 0` leaves it one."""
    shared = [*QUICK, "device=cpu", f"steps={TURNS * BURST}", "metrics=none", "eval_batches=1"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    for name, overrides in STEPS.items():
        with tempfile.TemporaryDirectory() as folder:
            runs = [
                subprocess.Popen(
                    [python, "-c", IN_TURNS, "run", *shared, *overrides, f"out={number}"], cwd=folder, **pipes
                )
                for number, python in enumerate(pythons)
            ]
            turns = [[burst(run) for run in runs] for _ in range(TURNS)]
            for run in runs:
                run.communicate()
            logs = {path.read_text() for path in Path(folder).rglob("log.csv")}
        times = [1000 * statistics.median(each) for each in zip(*turns, strict=True)]
        show(name, times, "ms", "the same losses" if len(logs) == 1 else "other losses")


def burst(run: subprocess.Popen) -> float:
    print(file=run.stdin, flush=True)
    return float(run.stdout.readline())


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
