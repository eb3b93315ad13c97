"""A training step on this machine's cores: ours, plain PyTorch's, disentanglement_lib's and the limit.

    python benchmarks/training.py [--reference-python ENV/bin/python] [--alternatives]
    python benchmarks/training.py --cpu-time

All train the study's network on batches of 64 colour images. Contenders take turns, and each one's best
round counts, because a shared machine's speed drifts. On a busy machine only `--cpu-time` means anything.
"""

import argparse
import contextlib
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from disweep.cli import main as disweep
from disweep.config.study import MODELS
from disweep.models.cpu.threads import usable_cores

HERE = Path(__file__).parent
STEP_GFLOP = 5.3
STUDY_STEPS = 300_000
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


def ours(steps: int, *overrides: str) -> list[float]:
    """Each run's seconds per step, as `disweep run` records them: batches and logging included."""
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stderr(io.StringIO()) as messages:
        settings = ["dataset=color_sprites", "device=cpu", "metrics=none", "eval_batches=1", f"steps={steps}"]
        with contextlib.redirect_stdout(io.StringIO()):
            if disweep(["run", *settings, f"out={out}", *overrides]):
                sys.exit(messages.getvalue())
        return [
            json.loads(p.read_text())["training"]["seconds"] / steps for p in Path(out).rglob("metrics.json")
        ]


def script(python: Path | str, name: str, *arguments: object, **environment: str) -> float:
    command = [str(word) for word in (python, HERE / name, *arguments)]
    finished = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, check=False
    )
    if finished.returncode:
        sys.exit(f"{name} failed:\n{finished.stderr[-2000:]}")
    return float(finished.stdout.splitlines()[-1])


def plain(model: str, steps: int, *flags: str, **environment: str) -> float:
    return script(sys.executable, "training_plain.py", model, steps, *flags, **environment)


def limit() -> float:
    """A step's arithmetic at the best rate that PyTorch's convolution reaches here."""
    images = torch.randn(64, 64, 16, 16).contiguous(memory_format=torch.channels_last)
    weight = torch.randn(64, 64, 3, 3).contiguous(memory_format=torch.channels_last)
    times = []
    for _ in range(100):
        start = time.perf_counter()
        output = torch.conv2d(images, weight)
        times.append(time.perf_counter() - start)
    return STEP_GFLOP * 1e9 / (2 * output.numel() * weight[0].numel() / min(times))


def show(name: str, seconds: float, against: float) -> None:
    print(f"{name:<44}{1000 * seconds:8.1f} ms{seconds / against:8.2f} x ours", flush=True)


def measure(
    reference_python: Path | None = None, alternatives: bool = False, steps: int = 40, rounds: int = 2
) -> None:
    ours(2)  # compiles the kernels, which happens once per installation
    print(f"One step on {usable_cores()} cores")
    for model in MODELS:
        turns = [(ours(3 * steps, f"model={model}")[0], plain(model, steps)) for _ in range(rounds)]
        mine, theirs = map(min, zip(*turns, strict=True))
        show(f"{model}: disweep run", mine, mine)
        show(f"{model}: plain PyTorch", theirs, mine)
        if model != "beta_vae":
            continue
        if reference_python:
            turns = [script(reference_python, "training_reference.py", steps) for _ in range(rounds)]
            show(f"{model}: disentanglement_lib", min(turns), mine)
        show(f"{model}: the limit", limit(), mine)
        if alternatives:
            for flag in ("tuned", "compiled"):
                show(f"{model}: PyTorch, {flag}", plain(model, steps, f"--{flag}", **KEEP_MEMORY), mine)
            show(
                f"{model}: disweep run precision=bfloat16",
                ours(steps, "precision=bfloat16", f"threads={usable_cores()}")[0],
                mine,
            )
    measure_sweep(steps)


def measure_cpu_time(steps: int, rounds: int) -> None:
    """A beta-VAE step on one core, in CPU time, which other processes hardly change."""

    def our_step() -> float:
        # The difference between two lengths leaves out all that a run does only once.
        marks = [time.process_time()]
        for length in (steps, 4 * steps):
            ours(length)
            marks.append(time.process_time())
        return (marks[2] - 2 * marks[1] + marks[0]) / (3 * steps)

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    contenders = {
        "disweep run": our_step,
        "plain PyTorch": lambda: plain("beta_vae", steps, "--cpu-time"),
        "PyTorch, tuned": lambda: plain("beta_vae", steps, "--cpu-time", "--tuned", **KEEP_MEMORY),
    }
    ours(2)
    turns = [[step() for step in contenders.values()] for _ in range(rounds)]
    medians = [statistics.median(times) for times in zip(*turns, strict=True)]
    print(f"CPU time of a beta-VAE step on one core, the median of {rounds} rounds")
    for name, seconds in zip(contenders, medians, strict=True):
        show(name, seconds, medians[0])


def measure_sweep(steps: int) -> None:
    cores = usable_cores()
    with ThreadPoolExecutor(cores) as pool:
        plain_apart = list(pool.map(lambda _: plain("beta_vae", steps, OMP_NUM_THREADS="1"), range(cores)))
    paces = {
        "disweep, a process per core (the default)": ours(8 * steps, f"seed=range(0,{cores})"),
        "disweep, one process on all cores": ours(3 * steps),
        "plain PyTorch, a process per core": plain_apart,
        "plain PyTorch, one process on all cores": [plain("beta_vae", steps)],
    }
    rates = {name: sum(3600 / STUDY_STEPS / pace for pace in each) for name, each in paces.items()}
    best_plain = max(rate for name, rate in rates.items() if name.startswith("plain"))
    print(f"A sweep of beta-VAEs of {STUDY_STEPS:,} steps")
    for name, rate in rates.items():
        print(f"{name:<44}{rate:8.2f} runs an hour{rate / best_plain:8.2f} x plain PyTorch's best")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--reference-python", type=Path, help="a Python that has disentanglement_lib 1.5")
    parser.add_argument(
        "--alternatives", action="store_true", help="also tuned and compiled PyTorch, and bfloat16"
    )
    parser.add_argument("--steps", type=int, default=40, help="of a baseline's round")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--cpu-time", action="store_true", help="only a beta-VAE, on one core; needs Linux")
    arguments = vars(parser.parse_args())
    if arguments.pop("cpu_time"):
        measure_cpu_time(arguments["steps"], arguments["rounds"])
    else:
        measure(**arguments)


if __name__ == "__main__":
    main()
