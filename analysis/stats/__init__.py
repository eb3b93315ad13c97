"""The report's statistics, for notebooks. Each takes a table shaped like runs.csv and returns a table.

`metrics` defaults to the disentanglement metrics that the table has, the user's own included. `_low` and
`_high` columns bound a 95% bootstrap interval over seeds, and are NaN with fewer than three seeds a setting.
Runs of different `variant` count as different models.
"""

from collections.abc import Sequence

import pandas as pd

from disweep.analysis.stats.bootstrap import without_draws
from disweep.analysis.stats.correlations import correlation_cells, dataset_cells
from disweep.analysis.stats.grid import metric_columns, ranking_metrics, setting_quartiles, tidy
from disweep.analysis.stats.model_selection import regret_cells, transfer_cells
from disweep.analysis.stats.variance import variance_cells

__all__ = [
    "dataset_correlations",
    "metric_correlations",
    "regrets",
    "setting_medians",
    "transfer",
    "variance_explained",
]


def setting_medians(runs: pd.DataFrame, metrics: Sequence[str] | None = None) -> pd.DataFrame:
    """Median and quartiles over seeds, per dataset, model, strength and metric."""
    return setting_quartiles(tidy(runs), metric_columns(runs, metrics))


def metric_correlations(runs: pd.DataFrame, metrics: Sequence[str] | None = None) -> pd.DataFrame:
    """Spearman's correlation over runs, per dataset and ordered pair of `metrics` (any numeric columns)."""
    columns = metric_columns(runs, metrics)
    return without_draws(correlation_cells(tidy(runs), columns, columns))


def dataset_correlations(runs: pd.DataFrame, metrics: Sequence[str] | None = None) -> pd.DataFrame:
    """Spearman's correlation of the settings' medians, per metric and ordered pair of datasets."""
    return dataset_cells(tidy(runs), metric_columns(runs, metrics))


def variance_explained(runs: pd.DataFrame, metrics: Sequence[str] | None = None) -> pd.DataFrame:
    """R-squared, plain and adjusted, of the model and of model x strength, per dataset and metric."""
    return without_draws(variance_cells(tidy(runs), metric_columns(runs, metrics)))


def transfer(runs: pd.DataFrame, metrics: Sequence[str] | None = None) -> pd.DataFrame:
    """How often the best setting is at least as good as a random one on another seed, metric or dataset.

    The default is those of the paper's six that the table has.
    """
    return transfer_cells(
        tidy(runs), ranking_metrics(runs) if metrics is None else metric_columns(runs, metrics)
    )


def regrets(runs: pd.DataFrame, metrics: Sequence[str] | None = None) -> pd.DataFrame:
    """How far below the best run is the one picked at random, by ELBO, by UDR or by a few labels.

    A row per dataset, metric and `chooser`. `regret` is the mean over seeds, each with a pick among its own
    runs, and `versus_random` the gain over a random pick. `overall_regret` is for one pick among all runs.
    """
    chosen = ranking_metrics(runs) if metrics is None else metric_columns(runs, metrics)
    return without_draws(regret_cells(tidy(runs), chosen))
