"""disentanglement_lib's DCI of a table of codes, for benchmarks/trees.py. It runs in that library's Python.

python benchmarks/trees_reference.py CODES.npz ORDERS    # writes CODES.json; an order takes minutes
"""

import json
import sys
from pathlib import Path

import numpy as np
from disentanglement_lib.evaluation.metrics import dci

if __name__ == "__main__":
    path, found = Path(sys.argv[1]), []
    table = np.load(path)
    codes, factors, test = table["codes"].astype(float), table["factors"], slice(10_000, 15_000)
    for order in range(int(sys.argv[2])):
        fit = np.random.RandomState(order).permutation(10_000)
        scores = dci._compute_dci(codes[fit].T, factors[fit].T, codes[test].T, factors[test].T)
        found.append(
            {
                "dci_disentanglement": scores["disentanglement"],
                "dci_informativeness": scores["informativeness_test"],
            }
        )
        path.with_suffix(".json").write_text(json.dumps(found))
