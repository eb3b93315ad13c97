"""How much of a score's variance the model explains, alone and with its strength (the paper's Table 5)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from disweep.analysis.stats.bootstrap import FRACTION, interval_columns, ratio, run_weights
from disweep.analysis.stats.grid import METHOD, SETTING, by_dataset, group_numbers, seeds_per_setting

PREDICTORS = {"model_r2": METHOD, "model_strength_r2": SETTING}
_COLUMNS = [
    "dataset",
    "metric",
    *PREDICTORS,
    *(
        f"{name}_{part}"
        for name in PREDICTORS
        for part in ("adjusted", "low", "high", "draws", "adjusted_draws")
    ),
    "models",
    "settings",
    "runs",
    "seeds",
]


def variance_cells(runs: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """Return R², plain and adjusted, of each of `metrics` on each dataset of `runs`."""
    cells = [
        {"dataset": dataset, "metric": metric, **_explain(part[part[metric].notna()], metric)}
        for dataset, part in by_dataset(runs)
        for metric in metrics
        if part[metric].count() > 1
    ]
    return pd.DataFrame(cells, columns=_COLUMNS)


def _explain(runs: pd.DataFrame, metric: str) -> dict[str, Any]:
    scores, weights, seeds = runs[metric].to_numpy(float), run_weights(runs), seeds_per_setting(runs)
    total, total_freedom = _residuals(scores, np.zeros(len(runs), int), weights)
    cell: dict[str, Any] = {"runs": len(runs), "seeds": seeds}
    for (name, columns), count in zip(PREDICTORS.items(), ("models", "settings"), strict=True):
        groups = group_numbers(runs, columns)
        residual, freedom = _residuals(scores, groups, weights)
        adjusted = 1 - ratio(ratio(residual, freedom), ratio(total, total_freedom))
        # Resamples differ in their degrees of freedom, so each is put on the footing of the data as they are.
        plain = 1 - (1 - adjusted) * freedom[0] / total_freedom[0]
        plain[0] = 1 - ratio(residual, total)[0].clip(*FRACTION)
        cell |= interval_columns(name, plain, seeds, FRACTION)
        cell |= {f"{name}_adjusted": adjusted[0], f"{name}_draws": plain, f"{name}_adjusted_draws": adjusted}
        cell[count] = int(groups.max()) + 1
    return cell


def _residuals(scores: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per resample, the sum of squares about the groups' means, and its degrees of freedom.

    A run drawn twice agrees with itself, which says nothing about its group. So a group's degrees of freedom
    are sum(w) - sum(w^2) / sum(w), which is n - 1 when every run is drawn once.
    """
    order = np.argsort(groups)
    _, starts, groups = np.unique(groups[order], return_index=True, return_inverse=True)
    # Shifting by one of the scores leaves a constant score exactly zero, where its mean would not.
    scores, weights = scores[order] - scores[0], weights[:, order]
    sizes, sums, squared_weights = (
        np.add.reduceat(terms, starts, axis=1) for terms in (weights, weights * scores, weights**2)
    )
    deviations = scores - (sums / np.maximum(sizes, 1))[:, groups]
    return (weights * deviations**2).sum(axis=1), (sizes - squared_weights / np.maximum(sizes, 1)).sum(axis=1)
