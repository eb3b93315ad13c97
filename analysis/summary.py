"""The runs behind a report, and the statistics that its figures, tables and sentences share."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd

from disweep.analysis import names
from disweep.analysis.compare.caveats import unequal_data, unequal_scoring, unequal_steps
from disweep.analysis.loading import settings
from disweep.analysis.runs import records_of
from disweep.analysis.stats import grid
from disweep.analysis.stats.correlations import correlation_cells, dataset_cells, trend_cells
from disweep.analysis.stats.model_selection import regret_cells, transfer_cells
from disweep.analysis.stats.noise import looks_like_noise
from disweep.analysis.stats.variance import variance_cells
from disweep.common.text import counted, listed, some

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
_EXPLAINED = ("total_correlation", "unfairness", "z_diff", "sap_kumar", "active_latents", "dci_completeness")

# The column that flags a run, or counts those of a setting, that reconstructs no better than the mean image.
LEARNED_NOTHING = "learned_nothing"

Method = tuple[str, str]


class Lacking(Exception):
    """The runs do not allow a figure. The message completes the sentence "It needs ..."."""


class Summary:
    """Runs and their statistics. Each is computed when it is first asked for, so that one figure is quick.

    Args:
        runs: A table shaped like runs.csv.
        metrics: The columns to show in place of the usual ones.
        methods: All methods, if `runs` is cut from a larger table. Variants then keep their shades.
        glossary: The names of scores and models. The default is what `runs` carries.
        tunable: The runs among which each `contender` is tuned. The default is all the runs of each model.
        missing: A sentence on planned runs that are missing, if any are.
    """

    def __init__(
        self,
        runs: pd.DataFrame,
        metrics: Sequence[str] | None = None,
        methods: Sequence[Method] = (),
        glossary: names.Glossary | None = None,
        *,
        tunable: pd.DataFrame | None = None,
        missing: str = "",
    ) -> None:
        self.glossary = glossary = glossary or names.Glossary.of(runs)
        self.runs, self.chosen, self.missing = grid.tidy(runs), metrics, missing
        self.tunable = (
            self.runs.assign(contender=self.runs["model"]) if tunable is None else grid.tidy(tunable)
        )
        self.datasets = names.ordered(self.runs["dataset"], names.DATASETS)
        self.methods = methods or methods_of(self.runs)
        # InfoE measures no disentanglement, but InfoM and InfoC are to be read beside it.
        self.metrics = self.present(
            metrics or dict.fromkeys([*grid.metric_columns(self.runs, None, glossary), "infoe"])
        )
        self.drawn_metrics = self.metrics[:MAX_DRAWN_METRICS]
        ranking = [key for key in self.metrics if glossary.role(key) in ("disentanglement", "further")]
        ranking = [key for key in ranking if glossary.direction(key) > 0]
        self.headline_metrics = [key for key in ranking if key in names.SIX_METRICS] or ranking
        self.accuracies = self.present(names.accuracies(self.runs.columns))
        self._quartiles: dict[str, pd.DataFrame] = {}

    def where(self, kept: pd.Series) -> "Summary":
        """Return the summary of the runs that the mask `kept` marks."""
        if kept.all():
            return self
        return Summary(self.runs[kept], self.chosen, self.methods, self.glossary, missing=self.missing)

    def provisional_note(self) -> str:
        """Say that planned runs are missing, if any are."""
        return self.missing and f"{self.missing} These results are provisional until they finish."

    def learned_nothing_note(self) -> str:
        """Say which runs learned nothing, if any did."""
        flagged, places = in_reading_order(self.runs[self.runs[LEARNED_NOTHING]]), []
        for dataset, part in grid.by_dataset(flagged):
            labels = dict.fromkeys(map(self.glossary.setting_label, *(part[key] for key in grid.SETTING)))
            places.append(f"{some(list(labels), 6)} on {names.dataset_label(dataset)}")
        return bool(places) * (
            f"{counted(len(flagged), 'run')} learned nothing: {'; '.join(places)}. Such a run reconstructs "
            "no better, or barely better, than the mean image. It is counted, and marked in figures "
            "and tables."
        )

    def width_note(self) -> str:
        """Say that the runs have different numbers of latents, if they do."""
        distinct = records_of(self.runs.drop_duplicates("settings"))
        widths = names.ordered((str(settings.value_of(run, "latents")) for run in distinct), {})
        return (len(widths) > 1) * (
            f"These runs have {some(widths or [''], 6, 'or')} latents. Scores are not comparable across "
            "widths: idle latents alone can raise DCI disentanglement and completeness."
        )

    @cached_property
    def inequalities(self) -> list[str]:
        """Sentences on how the methods differ in their scoring, their steps or their data."""
        return [
            *unequal_scoring(self.runs, self.metrics),
            *unequal_steps(self.runs),
            *unequal_data(self.tunable),
        ]

    @cached_property
    def unsupervised(self) -> "Summary":
        """The only runs that can bear on the papers' findings."""
        return self.where(self.runs["supervision"] == "")

    def scored(self, scores: Sequence[str]) -> pd.DataFrame:
        """The runs that have any of `scores`, with those, their names and their flag."""
        return grid.scored(self.runs, scores).join(self.runs[LEARNED_NOTHING])

    def with_learned_nothing(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return `table`, of datasets or settings, with how many of each one's runs learned nothing."""
        if not self.runs[LEARNED_NOTHING].any():
            return table.assign(**{LEARNED_NOTHING: 0})
        keys = [key for key in [*grid.RUN, "supervision"] if key in table]
        return table.merge(
            self.runs.groupby(keys, dropna=False)[LEARNED_NOTHING].sum().reset_index(), "left", keys
        )

    def quartiles(self, scores: Sequence[str]) -> pd.DataFrame:
        """Return the median and quartiles of `scores` per setting.

        They are kept, as many figures need them.
        """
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
        """Return those of `columns` for which some run has a value."""
        return grid.present(self.runs, columns)

    def require(self, *columns: str) -> list[str]:
        """Those of `columns` that the runs have, which must be one at least."""
        if present := self.present(columns):
            return present
        raise Lacking(f"runs with {listed(columns, 'or')}")

    def require_metrics(self, count: int = 1) -> list[str]:
        """Return the metrics to draw, or raise `Lacking` if there are fewer than `count`."""
        if len(self.drawn_metrics) < count:
            wanted = "a disentanglement score" if count == 1 else f"{count} disentanglement scores"
            raise Lacking(f"runs with {wanted}, such as mig and sap")
        return self.drawn_metrics

    def focus(self, papers_choice: str, table: pd.DataFrame) -> tuple[str, pd.DataFrame]:
        """Return a dataset and its rows of `table`: the `papers_choice`, or else the one with most runs."""
        counts = self.runs["dataset"].value_counts()
        return max(grid.by_dataset(table), key=lambda each: (each[0] == papers_choice, counts[each[0]]))

    def focus_first(self, papers_choice: str, table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
        """Return each dataset and its rows of `table`, beginning with the `papers_choice` or its stand-in."""
        first, _ = self.focus(papers_choice, table)
        return sorted(grid.by_dataset(table), key=lambda each: each[0] != first)

    @cached_property
    def looks_like_noise(self) -> bool:
        """Whether nothing in these scores goes beyond chance."""
        others = self.present([*_EXPLAINED, *SELECTORS, *self.accuracies, *names.EFFICIENCIES])
        return looks_like_noise(self.runs, self.headline_metrics, others)

    @cached_property
    def reasoning(self) -> list[tuple[str, pd.DataFrame, pd.DataFrame]]:
        """Per dataset and kind of puzzle: its name, its runs, and each score against each accuracy."""
        steps = self.present(names.reasoning_steps(self.runs))
        runs = self.runs.dropna(subset=steps, how="all")
        # Runs that were given other puzzles, or another network, are never pooled.
        changed = pd.DataFrame(settings.of_rows(runs), runs.index).filter(
            regex=r"^metrics\.reasoning\.(?!steps)"
        )
        names_of = runs["dataset"]
        for key in changed:
            if changed[key].nunique(dropna=False) > 1 or key == "metrics.reasoning.kind":
                names_of = names_of + (f" {str(key).rpartition('.')[2]}=" + changed[key]).fillna("")
        most_labels = [[*names.accuracies(self.accuracies, [learner])][-1:] for learner in names.LEARNERS]
        others = ["dci_informativeness", *chain(*most_labels), "reconstruction"]
        scores = [
            key for key in self.present(dict.fromkeys([*self.drawn_metrics, *others])) if key not in steps
        ]
        return [
            (name, part, correlation_cells(part, scores, steps))
            for name, part in grid.by_dataset(runs.assign(dataset=names_of))
        ]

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
        """Dataset against dataset, over the settings' medians."""
        return dataset_cells(self.runs, self.drawn_metrics)

    @cached_property
    def trends(self) -> pd.DataFrame:
        """Total correlation against strength. Not for AnnealedVAE, whose strength loosens the regulariser."""
        runs = self.runs[self.runs["model"] != "annealed_vae"]
        return trend_cells(runs, self.present(["sampled_total_correlation", "total_correlation"]))

    @cached_property
    def variance(self) -> pd.DataFrame:
        """The share of each metric's variance that model and strength explain."""
        return variance_cells(self.runs, self.metrics)

    @cached_property
    def transfer(self) -> pd.DataFrame:
        """How often the best setting stays good on another seed, metric or dataset."""
        return transfer_cells(self.runs, self.headline_metrics, self.glossary)

    @cached_property
    def regret(self) -> pd.DataFrame:
        """How far each way of choosing falls below the best run, among runs with the same supervision."""
        groups = [*self.runs.groupby("supervision")] or [("", self.runs)]
        cells = [
            regret_cells(part, self.headline_metrics, self.glossary).assign(supervision=kind)
            for kind, part in groups
        ]
        return pd.concat([part for part in cells if len(part)] or cells, ignore_index=True)


def methods_of(table: pd.DataFrame) -> list[Method]:
    """Return the pairs of model and variant in `table`, in the order of the legends."""
    pairs = set(zip(table["model"].tolist(), table["variant"].tolist(), strict=True))
    models = names.ordered((model for model, _ in pairs), names.MODELS)
    return sorted(pairs, key=lambda pair: (models.index(pair[0]), names.natural_key(pair[1])))


def rows_of(table: pd.DataFrame, method: Method) -> pd.DataFrame:
    """Return the rows of `table` that have the model and variant of `method`."""
    return table.take(np.flatnonzero(is_method(table, method)))


def is_method(table: pd.DataFrame, method: Method) -> np.ndarray:
    """Return a mask of the rows of `table` that have the model and variant of `method`."""
    model, variant = method
    mask = np.array(table["model"].array == model, bool)
    mask &= np.asarray(table["variant"].array == variant, bool)
    return mask


def in_reading_order(table: pd.DataFrame) -> pd.DataFrame:
    """Sort `table`, which has a row per setting or run, as the figures show it."""
    datasets, methods = names.ordered(table["dataset"], names.DATASETS), methods_of(table)
    places = [
        (datasets.index(dataset), methods.index((model, variant)), strength)
        for dataset, model, variant, strength in table[["dataset", *grid.SETTING]].to_numpy()
    ]
    return table.iloc[sorted(range(len(table)), key=places.__getitem__)]
