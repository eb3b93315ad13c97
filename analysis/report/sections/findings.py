"""The paper's five questions, answered from the runs.

The paper states its findings in words. The bars below turn them into claims about numbers; each leaves the
paper's own mean well on the claimed side. docs/statistics.md lists them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from disweep.analysis import names
from disweep.analysis.figures.catalogue import CHOOSING, FIGURES, REASONING, SEEDS, UNFAIRNESS, FigureSpec
from disweep.analysis.loading.settings import SUPERVISION
from disweep.analysis.report.claims import (
    MIXED,
    NOT_SHOWN,
    SHOWN,
    Answer,
    Headline,
    PaperClaim,
    dataset_table,
    headline_table,
    judge,
    mean_headline,
)
from disweep.analysis.report.elements import (
    BLANK,
    ReportFigure,
    ReportSection,
    ReportTable,
    crossed,
    number,
    percent,
    with_caveats,
)
from disweep.analysis.report.output import Gallery
from disweep.analysis.report.sections.replication import (
    PREDICTOR_LABELS,
    TRANSFER,
    VARIANCE,
    study_numbers,
    transfer_target,
)
from disweep.analysis.stats.bootstrap import FRACTION, MIN_SEEDS, IntervalEstimate, without_draws
from disweep.analysis.stats.grid import by_dataset
from disweep.analysis.stats.model_selection import CHOOSERS, transfer_cells
from disweep.analysis.stats.variance import PREDICTORS
from disweep.analysis.summary import LEARNED_NOTHING, Summary
from disweep.common.text import counted, listed

WEAK_CORRELATION = 0.3
STRONG_CORRELATION = 0.5
MOST_VARIANCE = 0.5
VARIANCE_WITHOUT_SEED = 0.8
RELIABLE_TRANSFER = 0.7
# The share of the way from chance to certainty at which that bar lies for the study's 36 settings.
BEYOND_CHANCE = 0.38


def decorrelation(summary: Summary) -> Answer:
    """Answer from `summary` whether regularisation decorrelates the code."""
    claims, facts = [], []
    for kind, score, side in (("sampled", "sampled_total_correlation", -1), ("mean", "total_correlation", 1)):
        cells = summary.trends[summary.trends["metric"] == score]
        headline = mean_headline(f"Strength against {summary.glossary.label(score)}", cells)
        claims.append(PaperClaim(headline, side, 0))
        if headline.defined:
            # Models can move in opposite directions, which their mean would hide.
            rising = f"{(cells['spearman'] > 0).sum()} of {cells['spearman'].count()}"
            facts.append(
                f"For the {kind} representation, the rank correlation of strength with total correlation is "
                f"{headline}. It is positive in {rising} pairs of model and dataset."
            )
    if not facts:
        return Answer("It takes total_correlation at two strengths of a model other than AnnealedVAE.")
    shown = "They decorrelate only the sampled code. The mean, which is in use, grows more correlated."
    headlines = [claim.headline for claim in claims]
    return Answer(" ".join(facts), claims, shown, "They do not act as the paper found.", headlines)


def agreement(summary: Summary) -> Answer:
    """Answer from `summary` whether the metrics agree."""
    cells, paper = _of_headline_metrics(summary, summary.agreement), _published("Figure 12")
    cells = cells[cells["metric_a"].isin(summary.headline_metrics) & (cells["metric_a"] < cells["metric_b"])]
    paper = paper[paper["row"] < paper["column"]]
    has_modularity = (cells[["metric_a", "metric_b"]] == "modularity").any(axis=1)
    in_paper = (paper[["row", "column"]] == "modularity").any(axis=1)
    others = mean_headline(
        "Metric against metric, without Modularity", cells[~has_modularity], paper["published"][~in_paper]
    )
    modularity = mean_headline(
        "Modularity against the other metrics", cells[has_modularity], paper["published"][in_paper]
    )
    if not others.defined:
        return Answer("It takes three runs on one dataset with two metrics other than Modularity.")
    facts = f"The mean rank correlation between two metrics is {others}."
    if modularity.defined:
        facts += f" Modularity is left out of that mean. Its correlation with the others is {modularity}."
    return Answer(
        facts,
        [PaperClaim(others, 1, WEAK_CORRELATION)],
        "The metrics largely agree.",
        "The metrics hardly agree.",
        [others, modularity],
    )


def sources_of_variance(summary: Summary) -> Answer:
    """Answer from `summary` whether the model, the strength or the seed decides a score."""
    cells, paper = summary.variance, _published(VARIANCE, "row")
    cells = cells[cells["metric"].isin(summary.headline_metrics)]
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
        [PaperClaim(headlines[1], -1, MOST_VARIANCE), PaperClaim(headlines[3], -1, VARIANCE_WITHOUT_SEED)],
        "Strength and seed together matter more than the model, and the seed alone matters too.",
        "The model, or the model with its strength, settles more than the paper found.",
        headlines,
    )


def model_selection(summary: Summary) -> Answer:
    """Answer from `summary` whether a model can be chosen without labels."""
    cells, paper = _of_headline_metrics(summary, summary.selection), _published("Figure 16")
    guides = {
        score: mean_headline(
            f"{summary.glossary.label(score)} against the metrics",
            cells[cells["metric_a"] == score],
            paper["published"][paper["row"] == score],
        )
        for score in cells.dropna(subset="spearman")["metric_a"].unique()
    }
    transfers, (picks, remarks), facts = _transfer_headlines(summary), _picks(summary), []
    claims = [
        PaperClaim(guide, side, -side * STRONG_CORRELATION) for guide in guides.values() for side in (-1, 1)
    ]
    if guides:
        best = max(
            guides, key=lambda key: sum(abs(part.estimate.value) for part in guides[key].datasets.values())
        )
        facts.append(
            f"The label-free score that follows the metrics most closely is {summary.glossary.label(best)}. "
            f"Its mean rank correlation with them is {guides[best]}."
        )
    targets = {(True, True): "another seed", (True, False): "another dataset"}
    if shares := [
        f"on {target} is {transfers[cell]}" for cell, target in targets.items() if cell in transfers
    ]:
        blind = percent(summary.transfer["chance"].iloc[0])
        facts.append(
            "The share of trials in which the best setting does at least as well as a random one "
            f"{', and '.join(shares)}. For a blind choice it is {blind}."
        )
    if (True, False) in transfers:
        # With few settings a blind choice does well too, so the bar rises with it.
        chance = float(summary.transfer["chance"].iloc[0])
        bar = max(RELIABLE_TRANSFER, chance + BEYOND_CHANCE * (1 - chance))
        claims.append(PaperClaim(transfers[True, False], -1, bar))
    if not claims:
        facts = ["It takes three scored runs on one dataset, with their training values."]
    headlines = [*guides.values(), *transfers.values(), *picks]
    return Answer(
        " ".join(facts),
        claims,
        "No way of choosing is reliable.",
        "Choosing works better than the paper found.",
        headlines,
        remarks,
    )


def downstream_use(summary: Summary) -> Answer:
    """Answer from `summary` whether better-scoring codes help downstream."""
    cells, paper = _of_headline_metrics(summary, summary.downstream), _published("Figure 19")
    accuracy, efficiency = (
        mean_headline(
            f"Metrics against downstream {kind}",
            cells[cells["metric_a"].isin(list(tasks))],
            paper["published"][paper["row"].isin(list(tasks))],
        )
        for kind, tasks in (
            ("accuracy", [*names.ACCURACIES, *summary.accuracies]),
            ("efficiency", names.EFFICIENCIES),
        )
    )
    unfairness = mean_headline("Metrics against unfairness", _of_headline_metrics(summary, summary.fairness))
    facts = f"The metrics' mean rank correlation with sample efficiency is {efficiency}."
    if not efficiency.defined:
        facts = "It takes three runs on one dataset with a metric and lr_efficiency or gbt_efficiency."
    if accuracy.defined:
        facts += f" Their correlation with downstream accuracy is {accuracy}."
    return Answer(
        facts,
        [PaperClaim(efficiency, -1, WEAK_CORRELATION)] if efficiency.defined else [],
        "Better-scoring codes do not need markedly fewer labels.",
        "Better-scoring codes need fewer labels.",
        [efficiency, accuracy, unfairness],
        [_fairness(summary, unfairness), *_reasoning(summary)] if summary.metrics else [],
    )


def _fairness(summary: Summary, unfairness: Headline) -> str:
    if not unfairness.defined:
        return (
            "Fairness is another benefit to test. It takes three runs on one dataset that have the score "
            "unfairness. To add it, repeat the run command with unfairness among its metrics."
        )
    opening = {
        SHOWN: "Fairness is a concrete benefit here: predictions from better-scoring codes are fairer.",
        NOT_SHOWN: "Predictions from better-scoring codes are less fair here.",
        MIXED: "Whether better-scoring codes give fairer predictions depends on the dataset or the metric.",
    }.get(
        judge([PaperClaim(unfairness, -1, 0)], noise=summary.looks_like_noise),
        "These runs do not settle whether better-scoring codes are fairer.",
    )
    return f"{opening} The metrics' mean rank correlation with unfairness is {unfairness}."


def _reasoning(summary: Summary) -> list[str]:
    """Per dataset, the accuracy beside its references, and the score that goes with it most."""
    remarks = []
    for place, runs, cells in summary.reasoning:
        key, steps = [*names.reasoning_steps(runs.dropna(axis=1, how="all")).items()][-1]
        means = runs.reindex(columns=[key, names.true_factors(key), names.LAST_ROW]).mean()
        codes, factors, guesser = map(number, means)
        remark = (
            f"On {names.dataset_label(place)}, the codes solve {codes} of the reasoning puzzles after "
            f"{steps:,} steps. The true factors reach {factors}, and a guesser that reads only the last row "
            f"gets {guesser}."
        )
        if len(last := cells[cells["metric_b"] == key].dropna(subset="spearman")):
            top = last.iloc[last["spearman"].abs().argmax()]
            line = Headline(
                "", IntervalEstimate(*top[["spearman", "spearman_low", "spearman_high"]]), top["runs"]
            )
            remark += (
                f" Of {counted(len(last), 'score')}, {summary.glossary.label(top['metric_a'])} follows that "
                f"accuracy most closely, with a rank correlation of {line}."
            )
        remarks.append(remark)
    return remarks


def _picks(summary: Summary) -> tuple[list[Headline], list[str]]:
    """How far each way of choosing falls below the best run, and whether it beats a pick at random."""
    cells, fine = summary.regret, partial(number, spec=".3f")
    headlines, shortfalls, gains = [], [], []
    for chooser in names.ordered(cells["chooser"], CHOOSERS):
        part, label = cells[cells["chooser"] == chooser], CHOOSERS[chooser]
        way = "at random" if chooser == "random" else f"by {label.replace('Few', 'a few')}"
        regret = mean_headline(f"Best run less the pick {way}", part, None, "draws", (0, np.inf), fine)
        gain = mean_headline("", part, None, "versus_random_draws", (-np.inf, np.inf), fine)
        headlines.append(regret)
        shortfalls.append(f"{fine(regret.estimate.value)} {way}")
        words = {
            SHOWN: "beats chance",
            NOT_SHOWN: "is worse than chance",
            MIXED: "beats chance only in places",
        }
        outcome = words.get(
            judge([PaperClaim(gain, 1, 0)], noise=summary.looks_like_noise),
            "is not clearly better than chance",
        )
        gains += [f"Picking {way} {outcome}. Its gain is {gain}."] * (chooser != "random")
    remarks = []
    if headlines:
        remarks.append(
            "A pick among one seed's runs scores less than the best of them. On average over the metrics, "
            f"the shortfall is {listed(shortfalls)}. {' '.join(gains)}"
        )
        if not summary.present(["udr"]):
            remarks.append("To add UDR, which needs no labels, run disweep select on the results folder.")
        if not any(key.startswith("validation_") for key in cells["chooser"]):
            remarks.append(
                "To add the pick by 100 labels, repeat the run command with validation among its metrics."
            )
    return headlines, remarks


def _transfer_headlines(summary: Summary) -> dict[tuple[bool, bool], Headline]:
    paper = _published(TRANSFER).set_index(["row", "column"])["published"]

    def read(cells: pd.DataFrame) -> dict[tuple[bool, bool], Headline]:
        headlines = {}
        for cell in cells.to_dict("records"):
            key = cell["same_metric"], cell["same_dataset"]
            interval = IntervalEstimate(
                cell["probability"], cell["probability_low"], cell["probability_high"]
            )
            label = f"Transfer: {', '.join(transfer_target(*key))}"
            headlines[key] = Headline(label, interval, cell["runs"], formatter=percent, signed=False)
        return headlines

    each = {
        name: read(transfer_cells(part, summary.headline_metrics, summary.glossary))
        for name, part in by_dataset(summary.runs)
    }
    return {
        key: replace(
            line,
            published=paper[transfer_target(*key)],
            datasets={name: part[key] for name, part in each.items() if key in part},
        )
        for key, line in read(summary.transfer).items()
    }


def _of_headline_metrics(summary: Summary, cells: pd.DataFrame) -> pd.DataFrame:
    return cells[cells["metric_b"].isin(summary.headline_metrics)]


def _published(source: str, dataset: str = "panel") -> pd.DataFrame:
    """The paper's numbers from one figure or table, indexed by the column that names their dataset."""
    numbers = study_numbers()
    return numbers[numbers["source"] == source].set_index(dataset, drop=False)


def correlation_table(summary: Summary) -> ReportTable:
    """Build the table of correlations between the metrics of `summary`."""
    cells = without_draws(summary.agreement)
    shown = crossed(
        {
            "Dataset": cells["dataset"].map(names.dataset_label),
            "Metric": cells["metric_a"].map(summary.glossary.label),
        },
        cells["metric_b"].map(summary.glossary.label),
        cells["spearman"].map(number),
    )
    caption = "Spearman's correlation between the metrics, over the runs of each dataset."
    return ReportTable(
        "metric_correlations", "Figure 12 as a table", caption, cells, shown, stubs=2, folded=True
    )


def variance_table(summary: Summary) -> ReportTable:
    """Build the paper's Table 5 from `summary`."""
    cells = without_draws(summary.variance)
    long = pd.concat(
        cells.assign(predictor=label, text=[*map(_with_adjusted, cells[name], cells[f"{name}_adjusted"])])
        for name, label in PREDICTOR_LABELS.items()
    )
    stubs = {"Predictor": long["predictor"], "Dataset": long["dataset"].map(names.dataset_label)}
    caption = (
        "Percentage of each score's variance that least squares explains from the model alone, and from "
        "model and strength (R², with adjusted R² in brackets). Plain R² is inflated when seeds are few, and "
        "is 100 with a single seed."
    )
    shown = crossed(stubs, long["metric"].map(summary.glossary.label), long["text"])
    needs = "two scored runs on one dataset"
    return ReportTable("variance_explained", "Table 5", caption, cells, shown, stubs=2, needs=needs)


def transfer_table(summary: Summary) -> ReportTable:
    """Build the paper's Tables 1 and 6 from `summary`."""
    shown = pd.DataFrame(
        [
            (
                ", ".join(transfer_target(cell["same_metric"], cell["same_dataset"])).capitalize(),
                percent(cell["probability"], ".1f"),
                _interval(cell["probability_low"], cell["probability_high"]),
                percent(cell["chance"], ".1f"),
                f"{cell['trials']:,}",
            )
            for cell in summary.transfer.to_dict("records")
        ],
        columns=["Target", "At least as good", "95% interval", "Chance", "Trials"],
    )
    caption = (
        "A trial takes the best setting for one seed, metric and dataset. It then compares that setting with "
        "a random one, both on another seed. The table says how often the best setting scores at least as "
        "well. Chance is what a blind choice achieves."
    )
    needs = "two scored settings that have two seeds in common"
    return ReportTable("transfer", "Tables 1 and 6", caption, summary.transfer, shown, needs=needs)


def regret_table(summary: Summary) -> ReportTable:
    """Build the table of how far each way of choosing falls below the best run of `summary`."""
    cells = without_draws(summary.regret)
    groups = [
        names.dataset_label(dataset) + (f", trained with {SUPERVISION.get(kind, kind)}" if kind else "")
        for dataset, kind in zip(cells["dataset"], cells["supervision"], strict=True)
    ]
    shown = crossed(
        {"Dataset": pd.Series(groups), "Pick": cells["chooser"].map(CHOOSERS)},
        cells["metric"].map(summary.glossary.label),
        cells["regret"].map(lambda value: number(value, ".3f")),
    )
    caption = (
        "Each way of choosing picks one of a seed's runs, among the models and strengths that had the same "
        "data and supervision. Shown is how far its score falls below the best of them, on average over "
        "seeds. The CSV has intervals, and as overall_regret the shortfall of a single pick among all seeds."
    )
    return ReportTable(
        "tables/choosing", "Below the best run", caption, cells, shown, 2, len(shown) > 24, grouped=True
    )


def reasoning_table(summary: Summary) -> ReportTable:
    """Build the table of each score's rank correlation with the reasoning accuracy in `summary`."""
    data = pd.concat(
        [without_draws(cells) for *_, cells in summary.reasoning] or [summary.agreement.iloc[:0, :4]]
    )
    shown = crossed(
        {
            "Dataset": data["dataset"].map(names.dataset_label),
            "Score": data["metric_a"].map(summary.glossary.label),
        },
        data["metric_b"].map(names.reasoning_steps(data["metric_b"])).map("{:,} steps".format),
        data["spearman"].map(number),
    )
    caption = "Spearman's correlation of each score with the reasoning accuracy. The CSV has intervals."
    return ReportTable(
        "tables/reasoning", "Reasoning as a table", caption, data, shown, 2, folded=True, grouped=True
    )


def _with_adjusted(plain: float, adjusted: float) -> str:
    return BLANK if pd.isna(plain) else f"{number(100 * plain, '.0f')} ({number(100 * adjusted, '.0f')})"


def _interval(low: float, high: float) -> str:
    return BLANK if pd.isna(low) else f"[{percent(low, '.1f')}, {percent(high, '.1f')}]"


@dataclass(frozen=True)
class Question:
    """`exhibits` are the paper's figure numbers, other figures and tables, in the order of the page."""

    anchor: str
    title: str
    papers_answer: str
    answer: Callable[[Summary], Answer]
    exhibits: tuple[int | FigureSpec | Callable[[Summary], ReportTable], ...]


QUESTIONS = (
    Question(
        "decorrelation",
        "Do the methods decorrelate the code?",
        "regularisation decorrelates the sampled representation, while the mean grows more correlated",
        decorrelation,
        (1, 8, 9, 10, 25, 26, 27, 28),
    ),
    Question(
        "agreement",
        "Do the metrics agree?",
        "all metrics but Modularity are correlated, to a degree that varies with the dataset",
        agreement,
        (2, 12, correlation_table, 11),
    ),
    Question(
        "variance",
        "Model, strength or seed?",
        "the strength and the seed matter more than the model",
        sources_of_variance,
        (3, variance_table, SEEDS, 13, 14),
    ),
    Question(
        "selection",
        "Can a model be chosen without labels?",
        "no label-free score picks out good runs, and good settings transfer only a little",
        model_selection,
        (regret_table, CHOOSING, 4, transfer_table, 15, 16, 17, 18),
    ),
    Question(
        "downstream",
        "Does disentanglement help downstream?",
        "higher scores do not reliably lower the number of labels that a downstream task needs",
        downstream_use,
        (5, 6, REASONING, reasoning_table, UNFAIRNESS, 19, 20, 21, 22, 23, 24, 7),
    ),
)
_FROM_FEW_RUNS = (FIGURES[12], SEEDS, FIGURES[7], REASONING)


def question_sections(
    gallery: Gallery, *, brief: bool = False
) -> tuple[ReportTable, str, list[ReportSection]]:
    """Return the headline numbers, what changes without the runs that learned nothing, and the sections.

    Args:
        gallery: Draws the figures.
        brief: Whether to give all five questions one section, with only the figures that few runs support.
    """
    summary = gallery.summary
    asked = summary.unsupervised if len(summary.unsupervised.runs) else summary
    learned = asked.where(~asked.runs[LEARNED_NOTHING])
    answers = all_answers(asked)
    without = answers if learned is asked else all_answers(learned)
    idle = f"the {counted(len(asked.runs) - len(learned.runs), 'run')} that learned nothing"
    titles = [f"{place}. {question.title}" for place, question in enumerate(QUESTIONS, 1)]
    sections, changes = [], []
    for question, title, answer, other in zip(QUESTIONS, titles, answers, without, strict=True):
        paragraphs = [*answer.remarks, f"The paper found that {question.papers_answer}."]
        if other.sentence != answer.sentence:
            change = "is still" if other.verdict == answer.verdict else "becomes"
            paragraphs.insert(0, f"Without {idle}, the verdict {change} '{other.verdict}'. {other.facts}")
        if other.verdict != answer.verdict:
            changes.append(f"answer {title[0]} changes from '{answer.verdict}' to '{other.verdict}'")
        exhibits: list[ReportTable | ReportFigure] = [
            with_caveats(dataset_table(question.anchor, answer), asked)
        ]
        for each in (FIGURES[each] if isinstance(each, int) else each for each in question.exhibits):
            if not isinstance(each, FigureSpec):
                exhibits.append(with_caveats(each(summary), summary))
            elif not brief or each in _FROM_FEW_RUNS:
                exhibits.append(gallery.add(each))
        sections.append(
            ReportSection(question.anchor, title, answer.sentence, paragraphs, exhibits, answer.verdict)
        )
    if brief:
        sections = [_brief_section(sections)]
    changed = f"Without {idle}, {listed(changes or ['none of the five verdicts changes'])}."
    headlines = with_caveats(headline_table(titles, answers, without), asked)
    return (
        replace(headlines, caption=f"{headlines.caption} {summary.provisional_note()}".strip()),
        changed * (learned is not asked and not brief),
        sections,
    )


def _brief_section(sections: list[ReportSection]) -> ReportSection:
    exhibits = [exhibit for section in sections for exhibit in section.exhibits]
    pictures = [each for each in exhibits if isinstance(each, ReportFigure) and each.pictures]
    tables = [replace(each, folded=True, needs="") for each in exhibits if isinstance(each, ReportTable)]
    answer = (
        f"These runs give a first look at the study's five questions. An answer needs {MIN_SEEDS} seeds per "
        "setting, which study=pilot has."
    )
    others = "The paper's other figures need more runs. To draw one anyway, use disweep report --figure N."
    return ReportSection("questions", "Towards the study's questions", answer, [others], [*pictures, *tables])


def all_answers(summary: Summary) -> list[Answer]:
    """Answer the five questions from the runs of `summary`."""
    supervised = bool((summary.runs["supervision"] != "").any())
    return [
        replace(question.answer(summary), supervised=supervised, noise=summary.looks_like_noise)
        for question in QUESTIONS
    ]
