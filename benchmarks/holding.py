"""How long a task holds its allocation after its last training step, with and without a scoring partition.

It needs a SLURM. Further words are overrides of `disweep run`, such as cluster.partition=gpu.

    python benchmarks/holding.py --scoring-partition cpu
"""

import argparse
import tempfile
import time
from pathlib import Path

from disweep.cli import main as disweep
from disweep.results import records
from disweep.sweep.jobs import plans_in
from disweep.sweep.slurm import queue

RUN = ["run", "cluster=slurm", "dataset=sprites", "dataset.size=32", "steps=200", "metrics=all"]


def seconds_held(out: Path, overrides: list[str]) -> float:
    """From the writing of the last weights until SLURM has no training task left."""
    if disweep([*RUN, f"out={out}", *overrides]):
        raise SystemExit("The launch failed.")
    plans = plans_in(out)
    while any(not task.array.only_scores for task in queue.live_tasks(out, plans)):
        time.sleep(0.2)
    held = time.time() - max(path.stat().st_mtime for path in out.rglob(records.WEIGHTS))
    while queue.live_tasks(out, plans):
        time.sleep(1)
    if not all((job.folder / records.METRICS).exists() for job in plans[0].jobs):
        raise SystemExit("A run has no result.")
    return held


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scoring-partition", required=True)
    arguments, overrides = parser.parse_known_args()
    for partition in ("null", arguments.scoring_partition):
        # In the current folder, which the nodes must see.
        with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
            held = seconds_held(Path(folder), [*overrides, f"cluster.scoring_partition={partition}"])
        print(f"cluster.scoring_partition={partition}: held for {held:.1f} s after the last step")
