"""The paper's five questions, answered from the runs.

The paper states its findings in words. The bars below turn them into claims about numbers; each leaves the
paper's own mean well on the claimed side. docs/report.md lists them.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from disweep.analysis import names
from disweep.analysis.evidence import Evidence
from disweep.analysis.report.content import number, percent
from disweep.analysis.report.replication import TRANSFER, VARIANCE, study_numbers, transfer_target
from disweep.analysis.report.verdicts import MIXED, NOT_SHOWN, SHOWN, Answer, Claim, Headline, mean_headline
from disweep.analysis.stats.bootstrap import FRACTION, Estimate
from disweep.analysis.stats.choosing import CHOOSERS, transfer_cells
from disweep.analysis.stats.grid import by_dataset
from disweep.analysis.stats.variance import PREDICTORS
from disweep.common.text import listed

WEAK_CORRELATION = 0.3
STRONG_CORRELATION = 0.5
MOST_VARIANCE = 0.5
VARIANCE_WITHOUT_SEED = 0.8
RELIABLE_TRANSFER = 0.7


def decorrelation(evidence: Evidence) -> Answer:
    claims, facts = [], []
    for kind, score, side in (("sampled", "sampled_total_correlation", -1), ("mean", "total_correlation", 1)):
        cells = evidence.trends[evidence.trends["metric"] == score]
        headline = mean_headline(f"Strength against {names.score_label(score)}", cells)
        claims.append(Claim(headline, side, 0))
        if headline.defined:
            # Models can move in opposite directions, which their mean would hide.
            rising = f"{(cells['spearman'] > 0).sum()} of {cells['spearman'].count()}"
            facts.append(
                f"For the {kind} representation, the rank correlation of strength with total correlation is "
                f"{headline}; it is positive in {rising} pairs of model and dataset."
            )
    if not facts:
        return Answer("It takes total_correlation at two strengths of a model other than AnnealedVAE.")
    shown = "Only the sampled code: the mean, which is the one in use, grows more correlated."
    headlines = [claim.headline for claim in claims]
    return Answer(" ".join(facts), claims, shown, "Not in the way that the paper found.", headlines)


def agreement(evidence: Evidence) -> Answer:
    cells, paper = _of_headline_metrics(evidence, evidence.agreement), _published("Figure 12")
    cells = cells[cells["metric_a"].isin(evidence.headline_metrics) & (cells["metric_a"] < cells["metric_b"])]
    paper = paper[paper["row"] < paper["column"]]
    ours = (cells[["metric_a", "metric_b"]] == "modularity").any(axis=1)
    theirs = (paper[["row", "column"]] == "modularity").any(axis=1)
    others = mean_headline(
        "Metric against metric, without Modularity", cells[~ours], paper["published"][~theirs]
    )
    modularity = mean_headline(
        "Modularity against the other metrics", cells[ours], paper["published"][theirs]
    )
    if not others.defined:
        return Answer("It takes three runs on one dataset with two metrics other than Modularity.")
    facts = f"The mean rank correlation between two metrics is {others}."
    if modularity.defined:
        facts += (
            f" That number and the verdict leave out Modularity, whose own with the others is {modularity}."
        )
    return Answer(
        facts, [Claim(others, 1, WEAK_CORRELATION)], "Largely, yes.", "Hardly.", [others, modularity]
    )


def sources_of_variance(evidence: Evidence) -> Answer:
    cells, paper = evidence.variance, _published(VARIANCE, "row")
    cells = cells[cells["metric"].isin(evidence.headline_metrics)]
    cells = cells[(cells["settings"] > 1) & (cells["runs"] > cells["settings"])]
    headlines, facts = [], []
    for name, subject in zip(PREDICTORS, ("the model", "model and strength"), strict=True):
        part = cells[cells["models"] > 1] if name == "model_r2" else cells
        label, published = f"Variance explained by {subject}", paper["published"][paper["panel"] == name]
        plain = mean_headline(label, part, published, f"{name}_draws", FRACTION, percent)
        adjusted = mean_headline(
            f"{label}, adjusted", part, None, f"{name}_adjusted_draws", (-np.inf, 1), percent
        )
        headlines += [plain, adjusted]
        if plain.defined:
            facts.append(f"{adjusted} for {subject}")
    if not facts:
        return Answer("It takes two scored settings on one dataset, with more than one seed.")
    return Answer(
        f"The adjusted share of variance explained is {', and '.join(facts)}. The rest lies between seeds.",
        [Claim(headlines[1], -1, MOST_VARIANCE), Claim(headlines[3], -1, VARIANCE_WITHOUT_SEED)],
        "Strength and seed together matter more than the model, and the seed alone matters too.",
        "The model, or the model with its strength, settles more than the paper found.",
        headlines,
    )


def model_selection(evidence: Evidence) -> Answer:
    cells, paper = _of_headline_metrics(evidence, evidence.selection), _published("Figure 16")
    guides = {
        score: mean_headline(
            f"{names.score_label(score)} against the metrics",
            cells[cells["metric_a"] == score],
            paper["published"][paper["row"] == score],
        )
        for score in cells.dropna(subset="spearman")["metric_a"].unique()
    }
    transfers, (picks, remarks), facts = _transfer_headlines(evidence), _picks(evidence), []
    claims = [Claim(guide, side, -side * STRONG_CORRELATION) for guide in guides.values() for side in (-1, 1)]
    if guides:
        best = max(
            guides, key=lambda key: sum(abs(own.estimate.value) for own in guides[key].datasets.values())
        )
        facts.append(
            f"The label-free score that follows the metrics most closely is {names.score_label(best)}: its "
            f"mean rank correlation with them is {guides[best]}."
        )
    targets = {(True, True): "another seed", (True, False): "another dataset"}
    if shares := [
        f"on {target} is {transfers[cell]}" for cell, target in targets.items() if cell in transfers
    ]:
        blind = percent(evidence.transfer["chance"].iloc[0])
        facts.append(
            "The share of trials in which the best setting does at least as well as a random one "
            f"{', and '.join(shares)}. For a blind choice it is {blind}."
        )
    if (True, False) in transfers:
        claims.append(Claim(transfers[True, False], -1, RELIABLE_TRANSFER))
    if not claims:
        facts = ["It takes three scored runs on one dataset, with their training values."]
    headlines = [*guides.values(), *transfers.values(), *picks]
    return Answer(
        " ".join(facts), claims, "Not reliably.", "Better than the paper found.", headlines, remarks
    )


def downstream_use(evidence: Evidence) -> Answer:
    cells, paper = _of_headline_metrics(evidence, evidence.downstream), _published("Figure 19")
    accuracy, efficiency = (
        mean_headline(
            f"Metrics against downstream {kind}",
            cells[cells["metric_a"].isin(list(tasks))],
            paper["published"][paper["row"].isin(list(tasks))],
        )
        for kind, tasks in (
            ("accuracy", [*names.ACCURACIES, *evidence.accuracies]),
            ("efficiency", names.EFFICIENCIES),
        )
    )
    unfairness = mean_headline(
        "Metrics against unfairness", _of_headline_metrics(evidence, evidence.fairness)
    )
    facts = f"The metrics' mean rank correlation with sample efficiency is {efficiency}."
    if not efficiency.defined:
        facts = "It takes three runs on one dataset with a metric and lr_efficiency or gbt_efficiency."
    if accuracy.defined:
        facts += f" Their correlation with downstream accuracy is {accuracy}."
    return Answer(
        facts,
        [Claim(efficiency, -1, WEAK_CORRELATION)] if efficiency.defined else [],
        "Better-scoring codes do not need markedly fewer labels.",
        "Yes: better-scoring codes need fewer labels.",
        [efficiency, accuracy, unfairness],
        [_fairness(unfairness)] if evidence.metrics else [],
    )


def _fairness(unfairness: Headline) -> str:
    if not unfairness.defined:
        return (
            "Fairness is another benefit to test. It takes three runs on one dataset that have unfairness: "
            "repeat the run command with that among its metrics."
        )
    opening = {
        SHOWN: "Fairness is a concrete benefit here: predictions from better-scoring codes are fairer.",
        NOT_SHOWN: "Predictions from better-scoring codes are less fair here.",
        MIXED: "Whether better-scoring codes give fairer predictions depends on the dataset or the metric.",
    }.get(
        Claim(unfairness, -1, 0).verdict, "These runs do not settle whether better-scoring codes are fairer."
    )
    return f"{opening} The metrics' mean rank correlation with unfairness is {unfairness}."


def _picks(evidence: Evidence) -> tuple[list[Headline], list[str]]:
    """How far each way of choosing falls below the best run, and whether it beats a pick at random."""
    cells, fine = evidence.regret, partial(number, spec=".3f")
    headlines, shortfalls, gains = [], [], []
    for chooser in names.ordered(cells["chooser"], CHOOSERS):
        own, label = cells[cells["chooser"] == chooser], CHOOSERS[chooser]
        way = "at random" if chooser == "random" else f"by {label.replace('Few', 'a few')}"
        regret = mean_headline(f"Best run less the pick {way}", own, None, "draws", (0, np.inf), fine)
        gain = mean_headline("", own, None, "versus_random_draws", (-np.inf, np.inf), fine)
        headlines.append(regret)
        shortfalls.append(f"{fine(regret.estimate.value)} {way}")
        words = {
            SHOWN: "beats chance",
            NOT_SHOWN: "is worse than chance",
            MIXED: "beats chance only in places",
        }
        outcome = words.get(Claim(gain, 1, 0).verdict, "is not clearly better than chance")
        gains += [f"Picking {way} {outcome}: its gain is {gain}."] * (chooser != "random")
    remarks = []
    if headlines:
        remarks.append(
            "Picking one of a seed's runs falls short of the best of them, on average over the metrics, by "
            f"{listed(shortfalls)}. {' '.join(gains)}"
        )
        if not evidence.present(["udr"]):
            remarks.append("To add UDR, which needs no labels, run disweep select on the results folder.")
        if not any(key.startswith("validation_") for key in cells["chooser"]):
            remarks.append(
                "To add the pick by 100 labels, repeat the run command with validation among its metrics."
            )
    return headlines, remarks


def _transfer_headlines(evidence: Evidence) -> dict[tuple[bool, bool], Headline]:
    paper = _published(TRANSFER).set_index(["row", "column"])["published"]

    def read(cells: pd.DataFrame) -> dict[tuple[bool, bool], Headline]:
        headlines = {}
        for cell in cells.to_dict("records"):
            key = cell["same_metric"], cell["same_dataset"]
            found = Estimate(cell["probability"], cell["probability_low"], cell["probability_high"])
            label = f"Transfer: {', '.join(transfer_target(*key))}"
            headlines[key] = Headline(label, found, cell["runs"], spell=percent, signed=False)
        return headlines

    each = {
        name: read(transfer_cells(part, evidence.headline_metrics))
        for name, part in by_dataset(evidence.runs)
    }
    return {
        key: replace(
            line,
            published=paper[transfer_target(*key)],
            datasets={name: own[key] for name, own in each.items() if key in own},
        )
        for key, line in read(evidence.transfer).items()
    }


def _of_headline_metrics(evidence: Evidence, cells: pd.DataFrame) -> pd.DataFrame:
    return cells[cells["metric_b"].isin(evidence.headline_metrics)]


def _published(source: str, dataset: str = "panel") -> pd.DataFrame:
    """The paper's numbers from one figure or table, indexed by the column that names their dataset."""
    numbers = study_numbers()
    return numbers[numbers["source"] == source].set_index(dataset, drop=False)
