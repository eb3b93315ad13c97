"""Is a method better than the baselines, once strength and seed have had their say?"""

import html
import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from disweep.analysis import names
from disweep.analysis.compare import text
from disweep.analysis.compare.caveats import caveats, code_versions, supervision, unequal_scoring
from disweep.analysis.compare.search import Searches, tunable
from disweep.analysis.compare.selectors import contenders
from disweep.analysis.compare.significance import (
    MOST_SEEDS,
    Contest,
    Difference,
    Judgement,
    Verdict,
    judge,
    seeds_needed,
)
from disweep.analysis.compare.tuning import FEWEST_SEEDS, TunedScore, TunedScores, tuned_scores
from disweep.analysis.latex import ARTICLE_WIDTH, inches
from disweep.analysis.loading.run import UNFINISHED
from disweep.analysis.names import as_names
from disweep.analysis.runs import Inputs, Results, load_results
from disweep.analysis.stats.grid import metric_columns, mixes_likelihoods, ranking_metrics
from disweep.common.errors import InputError
from disweep.common.outputs import staged
from disweep.common.text import counted, listed
from disweep.tables import write_csv

_OUTCOMES = {1: "above", -1: "below", 0: "unclear"}


@dataclass(frozen=True)
class Comparison:
    """The verdict and what it rests on. docs/report-reference.md lists the tables' columns.

    Args:
        candidate: The model or variant that was judged.
        verdict: `better`, `worse` or `inconclusive`.
        summary: The grounds for the verdict, in words.
        seeds_needed: The seeds per setting that would settle an inconclusive verdict, if any would.
        cells: A row per dataset and metric, against the best baseline.
        differences: A row per dataset, metric and baseline.
        methods: A row per dataset and model, with its counts of runs.
        warnings: What makes the comparison less fair than it sounds.
        provisional: True while planned runs of either side are missing.
        glossary: The names that tables and captions use.
    """

    candidate: str
    verdict: Verdict
    summary: str
    seeds_needed: int | None
    cells: pd.DataFrame
    differences: pd.DataFrame
    methods: pd.DataFrame
    warnings: list[str]
    provisional: bool = False
    glossary: names.Glossary = field(default=names.BUILT_IN, repr=False)

    def table(self) -> pd.DataFrame:
        """Return `cells` as text for a paper: a row per dataset and metric, under display names."""
        return text.as_table(self)

    @property
    def caption(self) -> str:
        """What `table` shows, with the verdict."""
        return text.as_caption(self)

    def as_csv(self) -> pd.DataFrame:
        """Return `cells` with the candidate and the verdict in each row."""
        return self.cells.assign(provisional=self.provisional, candidate=self.candidate, verdict=self.verdict)

    def write_table(self, path: Path | str, width: str | float | None = None) -> None:
        """Write `cells` with the verdict as a CSV file, and `table` as LaTeX.

        Args:
            path: The name of both files, which get the endings .csv and .tex.
            width: What the LaTeX must fit: `column`, `page` or a number of inches.
        """
        stem = Path(re.sub(r"\.(csv|tex)$", "", str(path)))
        csv, tex = f"{stem.name}.csv", f"{stem.name}.tex"
        latex = text.as_verdict_latex(self, stem.name, inches(width) or ARTICLE_WIDTH)
        with staged(stem.parent, "compare", expected=[csv, tex]) as stage:
            write_csv(self.as_csv(), stage / csv)
            (stage / tex).write_text(latex, encoding="utf-8")

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as strict JSON would hold them: tables are lists of rows, and NaN is None."""
        return {"format": 1} | {
            name: json.loads(value.to_json(orient="records", double_precision=15))
            if isinstance(value, pd.DataFrame)
            else value
            for name, value in vars(self).items()
            if name != "glossary"
        }

    def __str__(self) -> str:
        return "\n".join([text.as_text(self), *(f"warning: {each}" for each in self._further_warnings())])

    def _further_warnings(self) -> list[str]:
        return [each for each in self.warnings if each not in self.summary]

    def _repr_html_(self) -> str:
        caption, *warnings = (
            f"<p>{html.escape(each)}</p>" for each in (self.caption, *self._further_warnings())
        )
        return caption + self.table().to_html(index=False) + "".join(warnings)


def compare(
    results: Inputs,
    candidate: str,
    *,
    baselines: Sequence[str] | None = None,
    metrics: Sequence[str] | None = None,
) -> Comparison:
    """Tune a method and its baselines alike, and test whether the method is better.

    Args:
        results: Paths, a `Results`, or a DataFrame shaped like runs.csv.
        candidate: A model, or a variant such as `beta_vae:latents=20`.
        baselines: Models or variants. The default is the other models, or for a variant the same model's
            other values of that key.
        metrics: Columns of runs.csv. The default is those of the study's six that the runs have.

    Examples:
        >>> seeds = pd.DataFrame({"dataset": "a", "strength": 1, "seed": range(5), "mig": np.arange(5) / 100})
        >>> runs = [seeds.assign(model="beta_vae"), seeds.assign(model="mine", mig=seeds["mig"] + 0.2)]
        >>> compare(runs, "mine").verdict
        'better'
    """
    results = load_results(results)
    glossary = results.glossary
    try:
        models, results = contenders(results, candidate, as_names(baselines))
        results, changes, searches = tunable(_of_contenders(results))
        chosen = _metrics(results.runs, as_names(metrics), glossary)
        comparison = _comparison(results, models, chosen, glossary, searches)
    except InputError as error:
        # What was left out may be the very thing that is lacking.
        raise InputError("\n".join([str(error), *results.left_out()])) from None
    missing = results.still_missing()
    said = [*unequal_scoring(results.runs, chosen), *changes, *code_versions(results.runs)]
    said += [f"{missing} The verdict is provisional until they finish."] * bool(missing)
    comparison = replace(
        comparison,
        summary=" ".join([comparison.summary, *said]),
        warnings=[*comparison.warnings, *said],
        provisional=bool(missing),
    )
    return _flag_learned_nothing(comparison, results, models)


def _of_contenders(results: Results) -> Results:
    runs, unfinished = (
        table[table["is_contender"]].reset_index(drop=True) for table in (results.runs, results.unfinished)
    )
    # A contender's name already says which variant it is, unless it has several.
    alone = runs.groupby(["dataset", "model"])["variant"].transform("nunique") == 1
    runs = runs.assign(variant=runs["variant"].mask(alone, ""))
    if "provisional" in runs:
        # The flag is a whole model's. A list of its missing runs says which variants they are.
        missing = results.unfinished["objective"][results.unfinished["status"] == "missing"]
        runs["provisional"] &= ~runs["objective"].isin(missing)
    runs.attrs.clear()
    return replace(results, runs=runs, unfinished=unfinished)


def _comparison(
    results: Results, models: list[str], metrics: list[str], glossary: names.Glossary, searches: Searches
) -> Comparison:
    candidate, entries = (
        models[0],
        tuned_scores(results.runs, models, {key: glossary.direction(key) for key in metrics}),
    )
    contests = {
        cell: by_model for cell, by_model in entries.items() if candidate in by_model and len(by_model) > 1
    }
    if not contests:
        is_candidate = results.runs["model"] == candidate
        its, others = (
            ", ".join(sorted(set(results.runs["dataset"][side]))) for side in (is_candidate, ~is_candidate)
        )
        raise InputError(
            f"{candidate} (on {its}) shares no dataset and metric with a baseline (on {others or 'none'}). "
            "Run and score them alike."
        )
    cells = [_cell(by_model, candidate) for by_model in contests.values()]
    methods = _methods(results, models, searches)
    forfeited = _forfeited(candidate, methods, entries)
    judgement = judge(cells, forfeited=forfeited)
    settled = judgement.verdict != "inconclusive"
    seeds, outlook = (None, "") if settled else _outlook(cells, contests, forfeited)
    differences = _differences(contests, candidate, glossary)
    if mixes_likelihoods(results.runs):
        differences["reconstruction_cost"] = np.nan
    table = _cells(differences, judgement)
    supervised = supervision(candidate, results.runs)
    summary = [_tally(candidate, judgement, forfeited), _by_dataset(table), outlook, *supervised]
    return Comparison(
        candidate,
        judgement.verdict,
        " ".join(filter(None, summary)),
        seeds,
        table,
        differences,
        methods,
        [
            *results.notes,
            *results.left_out(),
            *supervised,
            *caveats(candidate, results.runs, methods, entries),
        ],
        glossary=glossary,
    )


def _flag_learned_nothing(comparison: Comparison, results: Results, models: list[str]) -> Comparison:
    """Say which runs learned nothing, and whether the verdict rests on them."""
    flagged = results.runs["learned_nothing"]
    if not flagged.any():
        return comparison
    counts = flagged.groupby(results.runs["model"]).agg(["sum", "size"]).query("sum > 0")
    whose = listed(f"{count} of {size} for {model}" for model, count, size in counts.itertuples())
    try:
        metrics = list(comparison.cells["metric"].unique())
        verdict: Verdict | None = _comparison(
            replace(results, runs=results.runs[~flagged]), models, metrics, comparison.glossary, {}
        ).verdict
        without = f"the verdict is {'the same' if verdict == comparison.verdict else verdict}"
    except InputError:
        verdict, without = None, "there is nothing to compare"
    warning = (
        f"Some runs learned nothing: {whose}. They reconstruct no better, or barely better, than the mean "
        f"image. They are counted. Without them {without}."
    )
    summary = comparison.summary if verdict == comparison.verdict else f"{warning} {comparison.summary}"
    return replace(comparison, summary=summary, warnings=[*comparison.warnings, warning])


def _metrics(runs: pd.DataFrame, asked: Sequence[str] | None, glossary: names.Glossary) -> list[str]:
    metrics = (
        ranking_metrics(runs, glossary) if asked is None else metric_columns(runs, list(dict.fromkeys(asked)))
    )
    if not metrics:
        raise InputError("These runs have no disentanglement scores. Run the sweep again with metrics=six.")
    for metric in metrics:
        if not glossary.direction(metric):
            raise InputError(
                f"Higher is not better for {metric}, nor is lower, so it ranks nothing. Leave it out."
            )
    return list(metrics)


def _cell(entries: dict[str, TunedScore], candidate: str) -> Contest:
    baselines = [entry.estimate for model, entry in entries.items() if model != candidate]
    return Contest(entries[candidate].estimate, baselines)


def _differences(contests: TunedScores, candidate: str, glossary: names.Glossary) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "dataset": dataset,
            "metric": metric,
            "baseline": baseline,
            **_versus(by_model[candidate], rival, glossary.direction(metric)),
        }
        for (dataset, metric), by_model in contests.items()
        for baseline, rival in by_model.items()
        if baseline != candidate
    )


def _versus(candidate: TunedScore, rival: TunedScore, sign: int) -> dict[str, Any]:
    """A row of `Comparison.differences`, in the metric's own sign."""
    difference = Difference(candidate.estimate, rival.estimate)
    low, high = sorted(sign * end for end in difference.interval())
    # A tie counts as half a win.
    wins = (1 + np.sign(candidate.scores[:, None] - rival.scores)) / 2
    row: dict[str, Any] = {
        "difference": sign * difference.value + 0.0,
        "low": low,
        "high": high,
        "probability_of_improvement": min(1.0, float(candidate.weights @ wins @ rival.weights)),
        "reconstruction_cost": candidate.reconstruction - rival.reconstruction,
    }
    for side, entry in (("candidate", candidate), ("baseline", rival)):
        row |= {
            f"{side}_score": sign * entry.estimate.mean,
            f"{side}_strength": entry.strength,
            f"{side}_variant": entry.variant,
            f"{side}_setting_mean": sign * entry.setting_mean,
            f"{side}_seeds": entry.estimate.seeds,
        }
    return row | {"direction": "higher" if sign > 0 else "lower"}


def _lead(rows: pd.DataFrame) -> pd.Series:
    """The difference, with the sign that is positive where the candidate is better."""
    return rows["difference"].where(rows["direction"] == "higher", -rows["difference"])


def _cells(differences: pd.DataFrame, judgement: Judgement) -> pd.DataFrame:
    lead = _lead(differences)
    best = differences.loc[lead.groupby([differences["dataset"], differences["metric"]], sort=False).idxmin()]
    outcomes = [_OUTCOMES[outcome] for outcome in judgement.outcomes]
    return best.assign(p_value=judgement.p_values, outcome=outcomes).reset_index(drop=True)


def _methods(results: Results, models: list[str], searches: Searches) -> pd.DataFrame:
    everything = pd.concat([results.runs.assign(status="done"), results.unfinished], ignore_index=True)
    groups = dict(iter(everything.groupby(["dataset", "model"])))
    rows = []
    for dataset in names.ordered(everything["dataset"], names.DATASETS):
        for model in (model for model in models if (dataset, model) in groups):
            runs = groups[dataset, model]
            done = runs[runs["status"] == "done"]
            # A strength at which every run broke down was tried too.
            lost = runs["strength"][
                runs["status"].isin(["failed", "diverged"]) & ~runs["strength"].isin(done["strength"])
            ]
            tried = len(done[["variant", "strength"]].drop_duplicates()) + lost.nunique()
            tried = max(tried, searches.get((dataset, model), 0))
            counts = {status: int((runs["status"] == status).sum()) for status in ("done", *UNFINISHED)}
            counts["learned_nothing"] = int(done["learned_nothing"].sum())
            seeds = done["seed"].nunique()
            rows.append({"dataset": dataset, "model": model, "settings": tried, "seeds": seeds, **counts})
    return pd.DataFrame(rows)


def _forfeited(candidate: str, methods: pd.DataFrame, entries: TunedScores) -> int:
    """Count the cells in which every run of the candidate failed or diverged. They count as not won."""
    rows = methods[methods["model"] == candidate]
    lost = set(rows["dataset"][(rows["done"] == 0) & (rows["failed"] + rows["diverged"] > 0)])
    return sum(1 for (dataset, _), by_model in entries.items() if by_model and dataset in lost)


def _tally(candidate: str, judgement: Judgement, forfeited: int) -> str:
    above, below = (judgement.outcomes > 0).sum(), (judgement.outcomes < 0).sum()
    return (
        f"{candidate} is significantly above the best baseline in {above} of "
        f"{counted(len(judgement.outcomes) + forfeited, 'dataset and metric cell')}, "
        f"and below it in {below}."
    ) + (f" In {forfeited}, all its runs failed or diverged." if forfeited else "")


def _by_dataset(cells: pd.DataFrame) -> str:
    """Each dataset's part in the tally, unless all say the same."""
    datasets = defaultdict(list)
    for dataset, part in cells.groupby("dataset", sort=False):
        above, below = (int((part["outcome"] == outcome).sum()) for outcome in ("above", "below"))
        lead = _lead(part)
        behind = int(((part["outcome"] == "unclear") & (lead < 0)).sum())
        datasets[above, below, behind, len(part)].append(str(dataset))
    if len({(above, below) for above, below, _, _ in datasets}) == 1:
        return ""
    sides = {np.sign(above - below) for above, below, _, _ in datasets}
    parts = (
        f"on {listed(where)} above in {above} of {size} and below in {below}"
        + (f", and behind without significance in {behind}" if behind else "")
        for (above, below, behind, size), where in datasets.items()
    )
    return f"{'The datasets disagree' if {1, -1} <= sides else 'By dataset'}: {'; '.join(parts)}."


def _outlook(cells: list[Contest], contests: TunedScores, forfeited: int) -> tuple[int | None, str]:
    """How many seeds would settle an inconclusive comparison, as a number and in words."""
    entries = (entry for by_model in contests.values() for entry in by_model.items())
    few = dict.fromkeys(model for model, entry in entries if entry.estimate.seeds < FEWEST_SEEDS)
    lack = f"A test needs {FEWEST_SEEDS} seeds per setting, which {listed(few)} did not have. " if few else ""
    if any(math.isnan(side.variance) for cell in cells for side in cell.sides):
        return (
            FEWEST_SEEDS,
            f"{lack}Run at least that many. Then `compare` can estimate the seeds for a verdict.",
        )
    if needed := seeds_needed(cells, forfeited=forfeited):
        seeds, verdict = needed
        outlook = f"about {seeds} seeds per setting would show that the candidate is {verdict}"
        return seeds, f"{lack}If the differences hold, {outlook}."
    return None, (
        f"{lack}If the differences hold, even {MOST_SEEDS:,} seeds per setting would not settle it. "
        "The differences are too small, are in too few cells, or point both ways."
    )
