"""Time the loading of a made-up study's 12,600 run folders, and of a table of 100,000 x 512 codes."""

import sys
import tempfile
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from disweep.analysis import names
from disweep.analysis.compare import compare
from disweep.analysis.runs import load_results, write_runs_csv
from disweep.config.study import shipped
from disweep.tables import read_table

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "tools"))
from made_up_records import record, save


def timed(label: str, action: Callable[[], object]) -> None:
    start = time.process_time()
    action()
    print(f"{label}: {time.process_time() - start:.1f} CPU-seconds", flush=True)


def time_results(root: Path) -> None:
    random = np.random.default_rng(0)
    metrics = shipped("metrics", "all")["defaults"]
    keys = [*names.SIX_METRICS, *names.FURTHER_METRICS, *names.ACCURACIES, *names.EFFICIENCIES]
    for run in product(names.STUDY_DATASETS, names.MODELS, range(1, 7), range(50)):
        scores = dict(zip(keys, random.random(len(keys)).tolist(), strict=True))
        save(root, record(*run, scores=scores, metrics=metrics))
    timed("12,600 run folders", lambda: write_runs_csv(load_results(root), root / "runs.csv"))
    timed("their runs.csv", lambda: load_results(root / "runs.csv"))
    results = load_results(root / "runs.csv")
    timed("comparing them", lambda: compare(results, "beta_tcvae"))


def time_codes(path: Path) -> None:
    block = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 512)).astype(np.float32))
    for form, options in {"clean": {}, "decimal commas": {"sep": ";", "decimal": ","}}.items():
        path.write_text(block.to_csv(index=False, header=False, **options) * 100)
        timed(f"100,000 x 512 codes, {path.stat().st_size / 1e6:.0f} MB, {form}", lambda: read_table(path))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        time_results(Path(scratch))
        time_codes(Path(scratch) / "codes.csv")


if __name__ == "__main__":
    main()
