"""Whether a table of scores can be told from noise, without which no claim about it means anything."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import fdtrc, ndtr

from disweep.analysis.stats.bootstrap import fisher_z
from disweep.analysis.stats.grid import SETTING, by_dataset, group_numbers

# The promise is 7%. Both tests are approximate when the runs are few, so they get a margin.
LEVEL = 0.03


def looks_like_noise(runs: pd.DataFrame, metrics: Sequence[str], others: Sequence[str]) -> bool:
    """Return True if no score depends on the setting and no metric is correlated with another score.

    Each dataset's ranks are tested, by an analysis of variance and by Spearman's correlation. Bonferroni's
    correction covers all the tests.

    Args:
        runs: A table of runs.
        metrics: The columns that measure disentanglement.
        others: Further columns. Their pairs are not tested, since some are computed from each other.
    """
    columns, p_values = list(dict.fromkeys([*metrics, *others])), list[float]()
    for _, part in by_dataset(runs):
        scores = part[columns].astype(float)
        ranks, settings = scores.rank(), group_numbers(part, SETTING)
        groups = ranks.groupby(settings)
        count, size = (groups.count() > 0).sum(), ranks.count()
        within = ((ranks - groups.transform("mean")) ** 2).sum()
        between = ((ranks - ranks.mean()) ** 2).sum() - within
        p_values += list(fdtrc(count - 1, size - count, between / (count - 1) / (within / (size - count))))
        known = scores.notna().to_numpy(float)
        pairs = np.triu_indices(len(metrics), 1, len(columns))
        z, error = fisher_z(ranks.corr().to_numpy()[pairs], (known.T @ known)[pairs])
        p_values += list(2 * ndtr(-np.abs(z) / error))
    tested = np.array(p_values)[~np.isnan(p_values)]
    return not (tested * len(tested) <= LEVEL).any()
