"""The five sections that follow the paper's questions."""

from collections.abc import Callable
from dataclasses import dataclass

from disweep.analysis.evidence import Evidence
from disweep.analysis.figures.catalogue import FIGURES, SEEDS, Entry
from disweep.analysis.page import answers, study_tables
from disweep.analysis.page.content import Section, Table
from disweep.analysis.page.gallery import Gallery
from disweep.analysis.page.headlines import Answer, headline_table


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
        (2, 12, study_tables.correlation_table, 11),
    ),
    Question(
        "variance",
        "Model, strength or seed?",
        "the strength and the seed matter more than the model",
        answers.sources_of_variance,
        (3, study_tables.variance_table, SEEDS, 13, 14),
    ),
    Question(
        "selection",
        "Can a model be chosen without labels?",
        "no label-free score picks out good runs, and good settings transfer only a little",
        answers.model_selection,
        (4, study_tables.transfer_table, 15, 16, 17, 18),
    ),
    Question(
        "downstream",
        "Does disentanglement help downstream?",
        "higher scores do not reliably lower the number of labels that a downstream task needs",
        answers.downstream_use,
        (5, 6, 19, 20, 21, 22, 23, 24, 7),
    ),
)


def question_sections(evidence: Evidence, gallery: Gallery) -> tuple[Table, list[Section]]:
    """The table of headline numbers, and a section per question."""
    found = [question.answer(evidence) for question in QUESTIONS]
    sections = []
    for place, (question, answer) in enumerate(zip(QUESTIONS, found, strict=True), 1):
        entries = [FIGURES[each] if isinstance(each, int) else each for each in question.exhibits]
        sections.append(
            Section(
                question.anchor,
                f"{place}. {question.title}",
                answer.sentence,
                [f"The paper found that {question.papers_answer}."],
                [gallery.add(each) if isinstance(each, Entry) else each(evidence) for each in entries],
                answer.verdict,
            )
        )
    return headline_table(found), sections
