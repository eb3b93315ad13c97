"""The CPU time of scoring, beside disentanglement_lib 1.5 and today's scikit-learn.

    python benchmarks/scoring.py [--reference-python ENV/bin/python] [--model-codes cars3d.npz]

Tables are npz files of `codes` and `factors` with 15,000 rows or more. Without them, made-up codes on
the grids of Cars3D and of a dSprites subset are used. Everything runs on one thread.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from disweep.metrics.catalog import select
from disweep.metrics.core.sample import choose_rows
from disweep.metrics.core.scoring import score_posterior

# Prints a named figure, records it and returns it.
Show = Callable[[str, float], float]

PARTS = ("model", "table", "growth", "wide")
# The baselines' trees are timed on this many of their 100 rounds.
TIMED_ROUNDS = 2
ONE_THREAD = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

# A child's ru_maxrss starts at its parent's size, so on Linux it reads its own peak.
_TIMED_COMMAND = """
import pathlib, re, resource, sys, time
from disweep.cli import main
assert main(sys.argv[1:]) == 0
status = pathlib.Path("/proc/self/status")
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
peak = int(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1]) * 1024 if status.exists() else peak
print(time.process_time(), peak / 1e6)
"""


def measure(
    *,
    reference_python: Path | None = None,
    model_codes: Path | None = None,
    table: Path | None = None,
    encoding_seconds: float = 0.0,
    parts: tuple[str, ...] = PARTS[:3],
) -> dict[str, float]:
    """Print the figures as they come, and return them. `encoding_seconds` is added to our model's time."""
    figures: dict[str, float] = {}

    def show(name: str, value: float) -> float:
        figures[name] = value
        print(f"{value:10.1f}  {name}", flush=True)
        return value

    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):

        def made_up(rows: int, latents: int, classes: tuple[int, ...]) -> Path:
            return _write_made_up(Path(scratch), rows, latents, classes)

        # The first call may compile the trees, which happens once per installation.
        tiny = made_up(30, 10, (3, 3))
        _command(tiny)
        if "model" in parts:
            print(f"One Cars3D model, mean and sampled ({model_codes or 'made-up codes'})")
            _model(model_codes or made_up(17_568, 10, (4, 24, 183)), reference_python, encoding_seconds, show)
        if "table" in parts:
            print(f"disweep score, every score ({table or 'made-up codes'})")
            path = table or made_up(46_080, 10, (3, 6, 10, 16, 16))
            ours = show("CPU-s, disweep score", _command(path)[0])
            theirs = show(
                f"CPU-s, scikit-learn's DCI trees, from {TIMED_ROUNDS} rounds", _sklearn_trees(path)
            )
            show("times faster than scikit-learn's DCI trees alone", theirs / ours)
        if "growth" in parts:
            print("Growth from 10,000 fitting rows of 10 latents (made-up codes; time less start-up)")
            start_up, classes = _command(tiny)[0], (4, 8)
            seconds, megabytes = _command(made_up(15_000, 10, classes))
            rows = ["--fit-rows=100000", "--test-rows=50000"]
            rows += [f"--set={metric}.sizes=[100,1000,10000,100000]" for metric in ("lr", "gbt")]
            for name, larger in (
                ("rows", _command(made_up(150_000, 10, classes), *rows)),
                ("latents", _command(made_up(15_000, 100, classes))),
            ):
                show(
                    f"times the time, for 10 times the {name}", (larger[0] - start_up) / (seconds - start_up)
                )
                show(f"times the memory, for 10 times the {name}", larger[1] / megabytes)
        if "wide" in parts:
            print("The six metrics on 10,000 rows of 512 latents, five factors of ten values (made-up codes)")
            seconds, megabytes = _command(made_up(10_000, 512, (10,) * 5), "--metrics=six")
            show("CPU-s, 512 latents", seconds)
            show("MB at the peak, 512 latents", megabytes)
    return figures


def _write_made_up(folder: Path, rows: int, latents: int, classes: tuple[int, ...]) -> Path:
    """Noisy, partly mixed codes. Each value of a factor has a random direction, as a car's shape would."""
    random = np.random.default_rng(0)
    factors = random.integers(classes, size=(rows, len(classes)))
    codes = 0.5 * random.standard_normal((rows, latents))
    for index, count in enumerate(classes):
        codes += 0.3 * random.standard_normal((count, latents))[factors[:, index]]
        codes[:, index] += 3 * factors[:, index] / count - 1.5
    path = folder / f"{rows}x{latents}x{sum(classes)}.npz"
    np.savez(path, codes=codes.astype(np.float32), factors=factors)
    return path


def _command(table: Path, *flags: str) -> tuple[float, float]:
    """The CPU-seconds and peak megabytes of `disweep score`, start-up included."""
    command = [sys.executable, "-c", _TIMED_COMMAND, "score", str(table), "--json", *flags]
    seconds, megabytes = _last_line(command).split()
    return float(seconds), float(megabytes)


def _last_line(command: list[str]) -> str:
    finished = subprocess.run(command, capture_output=True, text=True, env=ONE_THREAD, check=False)
    if finished.returncode:
        sys.exit(f"{command[0]} failed:\n{finished.stderr[-2000:]}")
    return finished.stdout.splitlines()[-1]


def _model(path: Path, reference_python: Path | None, encoding_seconds: float, show: Show) -> None:
    specs = {name: spec for name, (spec, _) in select(["all"]).items()}
    seconds = _posterior_seconds(path, specs | {"builtin": {**specs["gbt"], "library": "builtin"}})
    builtin = seconds.pop("builtin")
    for name, spent in seconds.items():
        if spent >= 0.5:
            show(f"CPU-s, {name}", spent)
    encoding = "encoding included" if encoding_seconds else "encoding left out"
    ours = show(f"CPU-s, every score, {encoding}", sum(seconds.values()) + encoding_seconds)
    with_builtin = show("CPU-s, the same with gbt.library=builtin", ours - seconds["gbt"] + builtin)
    if reference_python is None:
        print("            (give --reference-python to compare with disentanglement_lib)")
        return
    script = Path(__file__).with_name("scoring_reference.py")
    parts = json.loads(_last_line([str(reference_python), str(script), str(path), str(TIMED_ROUNDS)]))
    for name, spent in parts.items():
        show(f"CPU-s, disentanglement_lib, twice {name}", 2 * spent)
    theirs = show("CPU-s, disentanglement_lib", 2 * sum(parts.values()))
    show("times faster than disentanglement_lib", theirs / ours)
    show("times faster with gbt.library=builtin", theirs / with_builtin)


def _posterior_seconds(path: Path, metrics: dict) -> dict[str, float]:
    """Per metric, for both representations. The posterior's standard deviation is taken to be 0.2."""
    with np.load(path) as table:
        mean, factors = table["codes"], table["factors"]
    rows = choose_rows(len(mean), seed=0, fit_rows=10_000, test_rows=5_000, disjoint=False)
    mean, factors = mean[rows.images], factors[rows.images]
    results = score_posterior(
        mean,
        np.full_like(mean, 2 * np.log(0.2)),
        factors,
        rows,
        factor_names=(),
        categorical=(),
        seed=0,
        metrics=metrics,
        representations=("mean", "sampled"),
    )
    seconds, before = dict.fromkeys(metrics, 0.0), time.process_time()
    for name, _, _ in results:
        now = time.process_time()
        seconds[name], before = seconds[name] + now - before, now
    return seconds


def _sklearn_trees(path: Path) -> float:
    from sklearn.ensemble import GradientBoostingClassifier

    with np.load(path) as table:
        codes, factors = table["codes"][:10_000], table["factors"][:10_000]
    before = time.process_time()
    for labels in factors.T:
        GradientBoostingClassifier(n_estimators=TIMED_ROUNDS).fit(codes, labels)
    return (time.process_time() - before) * 100 / TIMED_ROUNDS


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--reference-python", type=Path, help="a Python that has disentanglement_lib 1.5")
    parser.add_argument("--model-codes", type=Path, help="a Cars3D model's mean codes")
    parser.add_argument("--table", type=Path, help="the table for `disweep score`")
    parser.add_argument("--encoding-seconds", type=float, default=0.0, help="our CPU time to encode Cars3D")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS[:3], help="default: all but wide")
    measure(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
