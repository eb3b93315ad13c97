"""The runs behind a report, and the statistics that its figures, tables and sentences share."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import pandas as pd

from disweep.analysis import names
from disweep.analysis.stats import grid
from disweep.analysis.stats.correlations import correlation_cells, dataset_cells, trend_cells
from disweep.analysis.stats.model_selection import regret_cells, transfer_cells
from disweep.analysis.stats.variance import variance_cells
from disweep.common.text import counted, listed

# A user's metric may return any number of values, and a figure has a column for each.
MAX_DRAWN_METRICS = 12
SELECTORS = ("reconstruction", "sampled_total_correlation", "kl", "elbo", "udr")
DOWNSTREAM_PREDICTORS = (
    "sampled_total_correlation",
    "total_correlation",
    "sampled_mutual_information",
    "mutual_information",
    "reconstruction",
    "kl",
)

# The column that flags a run, or counts those of a setting, that reconstructs no better than the mean image.
LEARNED_NOTHING = "learned_nothing"

Method = tuple[str, str]


class Lacking(Exception):
    """The runs do not allow a figure. The message completes the sentence "It needs ..."."""


class Summary:
    """Each statistic is computed when it is first asked for, so that a single figure is quick.

    `metrics` replaces the usual ones. `methods` may name more than `runs` has, so that a figure that is cut
    to some of them keeps its colours.
    """

    def __init__(
        self, runs: pd.DataFrame, metrics: Sequence[str] | None = None, methods: Sequence[Method] = ()
    ) -> None:
        self.runs, self.chosen = grid.tidy(runs), metrics
        self.datasets = names.ordered(self.runs["dataset"], names.DATASETS)
        self.methods = methods or methods_of(self.runs)
        # InfoE measures no disentanglement, but InfoM and InfoC are to be read beside it.
        self.metrics = self.present(metrics or dict.fromkeys([*grid.metric_columns(self.runs), "infoe"]))
        self.drawn_metrics = self.metrics[:MAX_DRAWN_METRICS]
        ranking = [key for key in self.metrics if names.role(key) in ("disentanglement", "further")]
        ranking = [key for key in ranking if names.direction(key) > 0]
        self.headline_metrics = [key for key in ranking if key in names.SIX_METRICS] or ranking
        self.accuracies = self.present(names.accuracies(self.runs.columns))
        self._quartiles: dict[str, pd.DataFrame] = {}

    def where(self, kept: pd.Series) -> "Summary":
        return self if kept.all() else Summary(self.runs[kept], self.chosen, self.methods)

    @cached_property
    def unsupervised(self) -> "Summary":
        """The only runs that can bear on the papers' findings."""
        return self.where(self.runs["supervision"] == "")

    def scored(self, scores: Sequence[str]) -> pd.DataFrame:
        """The runs that have any of `scores`, with those, their names and their flag."""
        return grid.scored(self.runs, scores).join(self.runs[LEARNED_NOTHING])

    def with_learned_nothing(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table of datasets or settings, with how many of each one's runs learned nothing."""
        if not self.runs[LEARNED_NOTHING].any():
            return table.assign(**{LEARNED_NOTHING: 0})
        keys = [key for key in [*grid.RUN, "supervision"] if key in table]
        return table.merge(
            self.runs.groupby(keys, dropna=False)[LEARNED_NOTHING].sum().reset_index(), "left", keys
        )

    def quartiles(self, scores: Sequence[str]) -> pd.DataFrame:
        """Median and quartiles over seeds, per setting and score. Many figures ask for the same ones."""
        for score in set(scores) - set(self._quartiles):
            self._quartiles[score] = self.with_learned_nothing(grid.setting_quartiles(self.runs, [score]))
        return pd.concat([self._quartiles[score] for score in scores], ignore_index=True)

    def caveats(self, table: pd.DataFrame) -> str:
        """What a caption must add about the runs behind `table`."""
        if self.unsupervised is self and not self.runs[LEARNED_NOTHING].any():
            return ""
        keys = [key for key in [*grid.RUN, "supervision"] if key in table and table[key].notna().all()]
        # A figure along a config key names its variants anew.
        keys = [key for key in keys if key != "variant" or table[key].isin(self.runs[key]).all()]
        runs = self.runs.merge(table[keys].drop_duplicates()) if keys and len(table) else self.runs
        idle, supervised = int(runs[LEARNED_NOTHING].sum()), runs["supervision"] != ""
        said = [f" This includes {counted(idle, 'run')} that learned nothing."] * bool(idle)
        if supervised.any() and not supervised.all() and "model" not in table and "supervision" not in table:
            said.append(" It pools runs with and without supervision.")
        return "".join(said)

    def present(self, columns: Iterable[str]) -> list[str]:
        return grid.present(self.runs, columns)

    def require(self, *columns: str) -> list[str]:
        """Those of `columns` that the runs have, which must be one at least."""
        if found := self.present(columns):
            return found
        raise Lacking(f"runs with {listed(columns, 'or')}")

    def require_metrics(self, count: int = 1) -> list[str]:
        if len(self.drawn_metrics) < count:
            wanted = "a disentanglement score" if count == 1 else f"{count} disentanglement scores"
            raise Lacking(f"runs with {wanted}, such as mig and sap")
        return self.drawn_metrics

    def focus(self, papers_choice: str, table: pd.DataFrame) -> tuple[str, pd.DataFrame]:
        """A dataset and its rows: the paper's choice if `table` has it, or else the one with most runs."""
        counts = self.runs["dataset"].value_counts()
        return max(grid.by_dataset(table), key=lambda each: (each[0] == papers_choice, counts[each[0]]))

    def focus_first(self, papers_choice: str, table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
        first, _ = self.focus(papers_choice, table)
        return sorted(grid.by_dataset(table), key=lambda each: each[0] != first)

    @cached_property
    def agreement(self) -> pd.DataFrame:
        """Metric against metric."""
        return correlation_cells(self.runs, self.metrics, self.metrics)

    @cached_property
    def selection(self) -> pd.DataFrame:
        """Label-free score against metric."""
        return correlation_cells(self.runs, self.present(SELECTORS), self.drawn_metrics)

    @cached_property
    def downstream(self) -> pd.DataFrame:
        """Downstream accuracy or efficiency against metric."""
        tasks = self.present([*self.accuracies, *names.EFFICIENCIES])
        return correlation_cells(self.runs, tasks, self.drawn_metrics)

    @cached_property
    def fairness(self) -> pd.DataFrame:
        """Unfairness against metric."""
        return correlation_cells(self.runs, self.present(["unfairness"]), self.drawn_metrics)

    @cached_property
    def label_free_downstream(self) -> pd.DataFrame:
        """Downstream accuracy against label-free score."""
        return correlation_cells(self.runs, self.accuracies, self.present(DOWNSTREAM_PREDICTORS))

    @cached_property
    def between_datasets(self) -> pd.DataFrame:
        return dataset_cells(self.runs, self.drawn_metrics)

    @cached_property
    def trends(self) -> pd.DataFrame:
        """Total correlation against strength. Not for AnnealedVAE, whose strength loosens the regulariser."""
        runs = self.runs[self.runs["model"] != "annealed_vae"]
        return trend_cells(runs, self.present(["sampled_total_correlation", "total_correlation"]))

    @cached_property
    def variance(self) -> pd.DataFrame:
        return variance_cells(self.runs, self.metrics)

    @cached_property
    def transfer(self) -> pd.DataFrame:
        return transfer_cells(self.runs, self.headline_metrics)

    @cached_property
    def regret(self) -> pd.DataFrame:
        """How far each way of choosing falls below the best run, among runs with the same supervision."""
        groups = [*self.runs.groupby("supervision")] or [("", self.runs)]
        cells = [regret_cells(part, self.headline_metrics).assign(supervision=kind) for kind, part in groups]
        return pd.concat([part for part in cells if len(part)] or cells, ignore_index=True)


def methods_of(table: pd.DataFrame) -> list[Method]:
    """The table's (model, variant) pairs in the order of the legends."""
    pairs = set(zip(table["model"], table["variant"], strict=True))
    models = names.ordered(table["model"], names.MODELS)
    return sorted(pairs, key=lambda pair: (models.index(pair[0]), names.natural_key(pair[1])))


def rows_of(table: pd.DataFrame, method: Method) -> pd.DataFrame:
    return table[(table["model"] == method[0]) & (table["variant"] == method[1])]


def in_reading_order(table: pd.DataFrame) -> pd.DataFrame:
    """A table of settings sorted as the figures show them."""
    datasets, methods = names.ordered(table["dataset"], names.DATASETS), methods_of(table)
    places = [
        (datasets.index(dataset), methods.index((model, variant)), strength)
        for dataset, model, variant, strength in table[["dataset", *grid.SETTING]].to_numpy()
    ]
    return table.iloc[sorted(range(len(table)), key=places.__getitem__)]
