"""The paper's five questions, answered from the runs.

The paper states its findings in words. The bars below turn them into claims about numbers; each leaves the
paper's own value well on the claimed side. docs/report.md lists them.
"""

import numpy as np
import pandas as pd

from disweep.analysis import names
from disweep.analysis.evidence import Evidence
from disweep.analysis.report.content import percent
from disweep.analysis.report.replication import TRANSFER, VARIANCE, study_numbers, transfer_target
from disweep.analysis.report.verdicts import Answer, Claim, Headline, answer, mean_headline, unanswered
from disweep.analysis.stats.bootstrap import FRACTION, Estimate
from disweep.analysis.stats.variance import PREDICTORS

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
            facts.append(f"{headline} for the {kind} representation (positive in {rising})")
    if not facts:
        return unanswered("total_correlation at two strengths of a model other than AnnealedVAE")
    return answer(
        claims,
        "Only the sampled code: the mean, which is the one in use, grows more correlated.",
        "Not in the way that the paper found.",
        "Over pairs of model and dataset, the rank correlation of strength with total correlation averages "
        f"{' and '.join(facts)}.",
        [claim.headline for claim in claims],
    )


def agreement(evidence: Evidence) -> Answer:
    cells, paper = _of_headline_metrics(evidence, evidence.agreement), _published("Figure 12")
    cells = cells[cells["metric_a"].isin(evidence.headline_metrics) & (cells["metric_a"] < cells["metric_b"])]
    paper = paper[paper["row"] < paper["column"]]
    ours, theirs = (
        (pairs == "modularity").any(axis=1)
        for pairs in (cells[["metric_a", "metric_b"]], paper[["row", "column"]])
    )
    others = mean_headline(
        "Metric against metric, without Modularity", cells[~ours], paper["published"][~theirs].mean()
    )
    modularity = mean_headline(
        "Modularity against the other metrics", cells[ours], paper["published"][theirs].mean()
    )
    if not others.defined:
        return unanswered("three runs on one dataset with two metrics other than Modularity")
    facts = f"The mean rank correlation between two metrics is {others}"
    if modularity.defined:
        facts += f", leaving out Modularity, whose own with the others is {modularity}"
    claims = [Claim(others, 1, WEAK_CORRELATION)]
    return answer(claims, "Largely, yes.", "Hardly.", f"{facts}.", [others, modularity])


def sources_of_variance(evidence: Evidence) -> Answer:
    cells, paper = evidence.variance, _published(VARIANCE)
    cells = cells[cells["metric"].isin(evidence.headline_metrics)]
    cells = cells[(cells["settings"] > 1) & (cells["runs"] > cells["settings"])]
    headlines, facts = [], []
    for name, subject in zip(PREDICTORS, ("the model", "model and strength"), strict=True):
        part = cells[cells["models"] > 1] if name == "model_r2" else cells
        label, published = (
            f"Variance explained by {subject}",
            paper["published"][paper["panel"] == name].mean(),
        )
        plain = mean_headline(label, part, published, f"{name}_draws", FRACTION)
        adjusted = mean_headline(f"{label}, adjusted", part, np.nan, f"{name}_adjusted_draws", (-np.inf, 1))
        headlines += [plain, adjusted]
        if plain.defined:
            facts.append(f"{plain.spell(plain.estimate.value)} for {subject} (adjusted: {adjusted})")
    if not facts:
        return unanswered("two scored settings on one dataset, with more than one seed")
    return answer(
        [Claim(headlines[1], -1, MOST_VARIANCE), Claim(headlines[3], -1, VARIANCE_WITHOUT_SEED)],
        "Strength and seed together matter more than the model, and the seed alone matters too.",
        "The model, or the model with its strength, settles more than the paper found.",
        f"The share of variance explained averages {' and '.join(facts)}; the rest lies between seeds.",
        headlines,
    )


def model_selection(evidence: Evidence) -> Answer:
    cells, paper = _of_headline_metrics(evidence, evidence.selection), _published("Figure 16")
    guides = {
        score: mean_headline(
            f"{names.score_label(score)} against the metrics",
            cells[cells["metric_a"] == score],
            paper["published"][paper["row"] == score].mean(),
        )
        for score in cells.dropna(subset="spearman")["metric_a"].unique()
    }
    transfers = _transfer_headlines(evidence)
    facts = []
    claims = [Claim(guide, side, -side * STRONG_CORRELATION) for guide in guides.values() for side in (-1, 1)]
    if guides:
        best = max(guides, key=lambda score: abs(guides[score].estimate.value))
        facts.append(
            f"The label-free score that follows the metrics most closely is {names.score_label(best)}, "
            f"with a mean rank correlation of {guides[best]}."
        )
    targets = {(True, True): "another seed", (True, False): "another dataset"}
    if shares := [
        f"{transfers[cell]} of trials on {target}" for cell, target in targets.items() if cell in transfers
    ]:
        facts.append(f"The best setting does at least as well as a random one in {' and '.join(shares)}.")
        facts.append(f"A blind choice does so in {percent(evidence.transfer['chance'].iloc[0])}.")
    if (True, False) in transfers:
        claims.append(Claim(transfers[True, False], -1, RELIABLE_TRANSFER))
    if not claims:
        return unanswered("three scored runs on one dataset, with their training values")
    headlines = [*guides.values(), *transfers.values()]
    return answer(claims, "Not reliably.", "Better than the paper found.", " ".join(facts), headlines)


def downstream_use(evidence: Evidence) -> Answer:
    cells, paper = _of_headline_metrics(evidence, evidence.downstream), _published("Figure 19")
    accuracy, efficiency = (
        mean_headline(
            f"Metrics against downstream {kind}",
            cells[cells["metric_a"].isin(list(tasks))],
            paper["published"][paper["row"].isin(list(tasks))].mean(),
        )
        for kind, tasks in (
            ("accuracy", [*names.ACCURACIES, *evidence.accuracies]),
            ("efficiency", names.EFFICIENCIES),
        )
    )
    if not efficiency.defined:
        return unanswered("three runs on one dataset with a metric and lr_efficiency or gbt_efficiency")
    facts = f"The metrics' mean rank correlation with sample efficiency is {efficiency}"
    if accuracy.defined:
        facts += f", and with accuracy itself {accuracy}"
    return answer(
        [Claim(efficiency, -1, WEAK_CORRELATION)],
        "Better-scoring codes do not need markedly fewer labels.",
        "Yes: better-scoring codes need fewer labels.",
        f"{facts}.",
        [efficiency, accuracy],
    )


def _transfer_headlines(evidence: Evidence) -> dict[tuple[bool, bool], Headline]:
    paper = _published(TRANSFER).set_index(["row", "column"])["published"]
    headlines = {}
    for cell in evidence.transfer.to_dict("records"):
        target = transfer_target(cell["same_metric"], cell["same_dataset"])
        estimate = Estimate(cell["probability"], cell["probability_low"], cell["probability_high"])
        headline = Headline(
            f"Transfer: {', '.join(target)}", estimate, cell["runs"], paper[target], share=True
        )
        headlines[cell["same_metric"], cell["same_dataset"]] = headline
    return headlines


def _of_headline_metrics(evidence: Evidence, cells: pd.DataFrame) -> pd.DataFrame:
    return cells[cells["metric_b"].isin(evidence.headline_metrics)]


def _published(source: str) -> pd.DataFrame:
    numbers = study_numbers()
    return numbers[numbers["source"] == source]
