"""The five sections that follow the paper's questions, and their tables."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pandas as pd

from disweep.analysis.evidence import IDLE, Evidence
from disweep.analysis.figures.catalogue import CHOOSING, FIGURES, SEEDS, UNFAIRNESS, Entry
from disweep.analysis.loading.settings import SUPERVISION
from disweep.analysis.names import dataset_label, score_label
from disweep.analysis.report import answers
from disweep.analysis.report.content import (
    BLANK,
    Figure,
    Gallery,
    Section,
    Table,
    crossed,
    number,
    percent,
    with_caveats,
)
from disweep.analysis.report.replication import PREDICTOR_LABELS, transfer_target
from disweep.analysis.report.verdicts import Answer, dataset_table, headline_table
from disweep.analysis.stats.bootstrap import without_draws
from disweep.analysis.stats.choosing import CHOOSERS
from disweep.common.text import counted, listed


def correlation_table(evidence: Evidence) -> Table:
    cells = without_draws(evidence.agreement)
    shown = crossed(
        {"Dataset": cells["dataset"].map(dataset_label), "Metric": cells["metric_a"].map(score_label)},
        cells["metric_b"].map(score_label),
        cells["spearman"].map(number),
    )
    caption = "Spearman's correlation between the metrics, over the runs of each dataset."
    return Table("metric_correlations", "Figure 12 as a table", caption, cells, shown, stubs=2, folded=True)


def variance_table(evidence: Evidence) -> Table:
    cells = without_draws(evidence.variance)
    long = pd.concat(
        cells.assign(predictor=label, text=[*map(_with_adjusted, cells[name], cells[f"{name}_adjusted"])])
        for name, label in PREDICTOR_LABELS.items()
    )
    stubs = {"Predictor": long["predictor"], "Dataset": long["dataset"].map(dataset_label)}
    caption = (
        "Percentage of each score's variance that least squares explains from the model alone, and from "
        "model and strength (R², with adjusted R² in brackets). Plain R² is inflated when seeds are few, and "
        "is 100 with a single seed."
    )
    shown = crossed(stubs, long["metric"].map(score_label), long["text"])
    needs = "two scored runs on one dataset"
    return Table("variance_explained", "Table 5", caption, cells, shown, stubs=2, needs=needs)


def transfer_table(evidence: Evidence) -> Table:
    shown = pd.DataFrame(
        [
            (
                ", ".join(transfer_target(cell["same_metric"], cell["same_dataset"])).capitalize(),
                percent(cell["probability"], ".1f"),
                _interval(cell["probability_low"], cell["probability_high"]),
                percent(cell["chance"], ".1f"),
                f"{cell['trials']:,}",
            )
            for cell in evidence.transfer.to_dict("records")
        ],
        columns=["Target", "At least as good", "95% interval", "Chance", "Trials"],
    )
    caption = (
        "How often the best setting of one seed, metric and dataset scores at least as well as a random "
        "setting on another seed. The rival shares that other seed. Every possible trial is counted; chance "
        "is what choosing blindly achieves, ties included."
    )
    needs = "two scored settings that have two seeds in common"
    return Table("transfer", "Tables 1 and 6", caption, evidence.transfer, shown, needs=needs)


def regret_table(evidence: Evidence) -> Table:
    cells = without_draws(evidence.regret)
    groups = [
        dataset_label(dataset) + (f", trained with {SUPERVISION.get(kind, kind)}" if kind else "")
        for dataset, kind in zip(cells["dataset"], cells["supervision"], strict=True)
    ]
    shown = crossed(
        {"Dataset": pd.Series(groups), "Pick": cells["chooser"].map(CHOOSERS)},
        cells["metric"].map(score_label),
        cells["regret"].map(lambda value: number(value, ".3f")),
    )
    caption = (
        "Each way of choosing picks one of a seed's runs, among the models and strengths that had the same "
        "data and supervision. Shown is how far its score falls below the best of them, on average over "
        "seeds. The CSV has intervals, and as overall_regret the shortfall of a single pick among all seeds."
    )
    return Table(
        "tables/choosing", "Below the best run", caption, cells, shown, 2, len(shown) > 24, grouped=True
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
    answer: Callable[[Evidence], Answer]
    exhibits: tuple[int | Entry | Callable[[Evidence], Table], ...]


QUESTIONS = (
    Question(
        "decorrelation",
        "Do the methods decorrelate the code?",
        "regularisation decorrelates the sampled representation, while the mean grows more correlated",
        answers.decorrelation,
        (1, 8, 9, 10, 25, 26, 27, 28),
    ),
    Question(
        "agreement",
        "Do the metrics agree?",
        "all metrics but Modularity are correlated, to a degree that varies with the dataset",
        answers.agreement,
        (2, 12, correlation_table, 11),
    ),
    Question(
        "variance",
        "Model, strength or seed?",
        "the strength and the seed matter more than the model",
        answers.sources_of_variance,
        (3, variance_table, SEEDS, 13, 14),
    ),
    Question(
        "selection",
        "Can a model be chosen without labels?",
        "no label-free score picks out good runs, and good settings transfer only a little",
        answers.model_selection,
        (regret_table, CHOOSING, 4, transfer_table, 15, 16, 17, 18),
    ),
    Question(
        "downstream",
        "Does disentanglement help downstream?",
        "higher scores do not reliably lower the number of labels that a downstream task needs",
        answers.downstream_use,
        (5, 6, UNFAIRNESS, 19, 20, 21, 22, 23, 24, 7),
    ),
)


def question_sections(gallery: Gallery) -> tuple[Table, str, list[Section]]:
    """The table of headline numbers, what changes without the runs that learned nothing, and the sections."""
    evidence = gallery.evidence
    asked = evidence.unsupervised if len(evidence.unsupervised.runs) else evidence
    learned = asked.where(~asked.runs[IDLE])
    found = _answers(asked)
    without = found if learned is asked else _answers(learned)
    idle = f"the {counted(len(asked.runs) - len(learned.runs), 'run')} that learned nothing"
    titles = [f"{place}. {question.title}" for place, question in enumerate(QUESTIONS, 1)]
    sections, changes = [], []
    for question, title, answer, other in zip(QUESTIONS, titles, found, without, strict=True):
        paragraphs = [*answer.remarks, f"The paper found that {question.papers_answer}."]
        if other.sentence != answer.sentence:
            change = "is still" if other.verdict == answer.verdict else "becomes"
            paragraphs.insert(0, f"Without {idle}, the verdict {change} '{other.verdict}'. {other.facts}")
        if other.verdict != answer.verdict:
            changes.append(f"answer {title[0]} changes from '{answer.verdict}' to '{other.verdict}'")
        exhibits: list[Table | Figure] = [with_caveats(dataset_table(question.anchor, answer), asked)]
        for each in (FIGURES[each] if isinstance(each, int) else each for each in question.exhibits):
            exhibits.append(
                gallery.add(each) if isinstance(each, Entry) else with_caveats(each(evidence), evidence)
            )
        sections.append(
            Section(question.anchor, title, answer.sentence, paragraphs, exhibits, answer.verdict)
        )
    changed = f"Without {idle}, {listed(changes or ['none of the five verdicts changes'])}."
    return (
        with_caveats(headline_table(titles, found, without), asked),
        changed * (learned is not asked),
        sections,
    )


def _answers(evidence: Evidence) -> list[Answer]:
    supervised = bool((evidence.runs["supervision"] != "").any())
    return [replace(question.answer(evidence), supervised=supervised) for question in QUESTIONS]
