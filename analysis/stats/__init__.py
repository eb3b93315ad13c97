"""The report's statistics, for notebooks. Each takes a table shaped like runs.csv and returns a table.

`metrics` defaults to the disentanglement metrics that the table has, the user's own included. `_low` and
`_high` columns bound a 95% bootstrap interval over seeds, and are NaN with fewer than three seeds a setting.
Runs of different `variant` count as different models.
"""

from collections.abc import Sequence

import pandas as pd

from disweep.analysis.names import Glossary
from disweep.analysis.runs import Inputs, load_results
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


def setting_medians(runs: Inputs, metrics: Sequence[str] | None = None) -> pd.DataFrame:
    """Median and quartiles over seeds, per dataset, model, strength and metric.

    Args:
        runs: A table shaped like runs.csv, a `Results`, or paths.
        metrics: Numeric columns of that table. The default is its disentanglement metrics.
    """
    runs = _table(runs)
    return setting_quartiles(tidy(runs), metric_columns(runs, metrics))


def metric_correlations(runs: Inputs, metrics: Sequence[str] | None = None) -> pd.DataFrame:
    """Spearman's correlation over runs, per dataset and ordered pair of `metrics` (any numeric columns).

    Args:
        runs: A table shaped like runs.csv, a `Results`, or paths.
        metrics: Numeric columns of that table. The default is its disentanglement metrics.
    """
    runs = _table(runs)
    columns = metric_columns(runs, metrics)
    return without_draws(correlation_cells(tidy(runs), columns, columns))


def dataset_correlations(runs: Inputs, metrics: Sequence[str] | None = None) -> pd.DataFrame:
    """Spearman's correlation of the settings' medians, per metric and ordered pair of datasets.

    Args:
        runs: A table shaped like runs.csv, a `Results`, or paths.
        metrics: Numeric columns of that table. The default is its disentanglement metrics.
    """
    runs = _table(runs)
    return dataset_cells(tidy(runs), metric_columns(runs, metrics))


def variance_explained(runs: Inputs, metrics: Sequence[str] | None = None) -> pd.DataFrame:
    """R-squared, plain and adjusted, of the model and of model x strength, per dataset and metric.

    Args:
        runs: A table shaped like runs.csv, a `Results`, or paths.
        metrics: Numeric columns of that table. The default is its disentanglement metrics.
    """
    runs = _table(runs)
    return without_draws(variance_cells(tidy(runs), metric_columns(runs, metrics)))


def transfer(runs: Inputs, metrics: Sequence[str] | None = None) -> pd.DataFrame:
    """How often the best setting is at least as good as a random one on another seed, metric or dataset.

    The default is those of the paper's six that the table has.

    Args:
        runs: A table shaped like runs.csv, a `Results`, or paths.
        metrics: Numeric columns of that table. The default is its disentanglement metrics.
    """
    runs = _table(runs)
    return transfer_cells(tidy(runs), _ranking(runs, metrics), Glossary.of(runs))


def regrets(runs: Inputs, metrics: Sequence[str] | None = None) -> pd.DataFrame:
    """How far below the best run is the one picked at random, by ELBO, by UDR or by a few labels.

    A row per dataset, metric and `chooser`. `regret` is the mean over seeds, each with a pick among its own
    runs, and `versus_random` the gain over a random pick. `overall_regret` is for one pick among all runs.

    Args:
        runs: A table shaped like runs.csv, a `Results`, or paths.
        metrics: Numeric columns of that table. The default is its disentanglement metrics.
    """
    runs = _table(runs)
    return without_draws(regret_cells(tidy(runs), _ranking(runs, metrics), Glossary.of(runs)))


def _table(runs: Inputs) -> pd.DataFrame:
    return runs if isinstance(runs, pd.DataFrame) else load_results(runs).runs


def _ranking(runs: pd.DataFrame, metrics: Sequence[str] | None) -> list[str]:
    return ranking_metrics(runs, Glossary.of(runs)) if metrics is None else metric_columns(runs, metrics)
