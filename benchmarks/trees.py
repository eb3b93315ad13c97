"""How far both kinds of tree are from the original's DCI, as means over orders of the fitting rows.

python benchmarks/trees.py CODES.npz ...

Each file has 15,000 random rows of `codes` and `factors`, and beside it the JSON of trees_reference.py.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from disweep.metrics.dci import dci

KEYS = ["dci_disentanglement", "dci_informativeness"]
ORDERS = 3


def measured(path: Path, step_limit: float | None) -> pd.Series:
    runs = []
    with np.load(path) as table:
        codes, factors = table["codes"], table["factors"]
    dci(codes[:300], factors[:300], step_limit=step_limit)  # compiles
    for seed in range(ORDERS):
        rows = np.r_[np.random.default_rng(seed).permutation(10_000), 10_000:15_000]
        start = time.process_time()
        scores = dci(codes[rows], factors[rows], seed=seed, step_limit=step_limit).values
        runs.append({key: scores[key] for key in KEYS} | {"cpu_seconds": time.process_time() - start})
    return pd.DataFrame(runs).mean()


if __name__ == "__main__":
    means = {}
    for path in map(Path, sys.argv[1:]):
        means[path.stem, "original"] = pd.DataFrame(json.loads(path.with_suffix(".json").read_text()))[
            KEYS
        ].mean()
        means[path.stem, "step_limit=36"] = measured(path, 36.0)
        means[path.stem, "step_limit=null"] = measured(path, None)
    table = pd.DataFrame(means).T
    misses = table[KEYS].sub(table.xs("original", level=1)[KEYS], level=0).abs()
    print(table.round(3).to_string(), end="\n\n")
    print("mean miss:", misses.groupby(level=1).mean().round(3).drop("original"), sep="\n")
