"""The section that sets these runs' numbers beside the published ones."""

import pandas as pd

from disweep.analysis import names
from disweep.analysis.evidence import Evidence
from disweep.analysis.figures.catalogue import Entry
from disweep.analysis.figures.comparisons import ours_against_published
from disweep.analysis.page.content import Section, Table, crossed, number, percent
from disweep.analysis.page.gallery import Gallery
from disweep.analysis.page.study_tables import PREDICTOR_LABELS
from disweep.analysis.replication import TRANSFER, VARIANCE, agreement, side_by_side
from disweep.text import listed

_ANCHOR, _TITLE = "replication", "Beside the published numbers"
_LABELS = names.SCORES | names.DATASETS | PREDICTOR_LABELS
_SUBJECTS = {
    "Figure 12": "metric against metric",
    "Figure 16": "label-free score against metric",
    "Figure 17": "dataset against dataset",
    "Figure 19": "downstream task against metric",
    "Figure 24": "downstream task against label-free score",
    VARIANCE: "variance explained",
    TRANSFER: "transfer",
}


def replication_section(evidence: Evidence, gallery: Gallery) -> Section:
    both = side_by_side(evidence)
    if both.empty:
        datasets = listed(names.STUDY_DATASETS, "or")
        return Section(_ANCHOR, _TITLE, f"Nothing to compare: that takes three scored runs on {datasets}.")
    datasets = listed(label for name, label in names.STUDY_DATASETS.items() if name in evidence.datasets)
    distance = both["difference"].abs()
    answer = (
        f"These runs give {len(both):,} of the published numbers, on {datasets}. They differ from the "
        f"paper's by {number(distance.mean())} on average, and "
        f"{percent((distance <= 0.1).mean())} are within 0.10."
    )
    caveat = (
        "The published numbers are over the whole grid: 6 models, 6 strengths and 50 seeds, fully trained. "
        "Other models, fewer strengths or shorter training change what a correlation or R² measures, and "
        "not only its precision."
    )
    figure = gallery.add(
        Entry("replication", "Ours against published", lambda _: iter([ours_against_published(both)]))
    )
    tables = [_source_table(str(source), part) for source, part in both.groupby("source", sort=False)]
    return Section(_ANCHOR, _TITLE, answer, [caveat], [_agreement_table(both), figure, *tables])


def _agreement_table(both: pd.DataFrame) -> Table:
    data = agreement(both)
    shown = pd.DataFrame(
        {
            "In the paper": [f"{source}: {_SUBJECTS[source]}" for source in data["source"]],
            "Numbers": data["numbers"].astype(str),
            "Mean difference": [number(value, "+.2f") for value in data["mean_difference"]],
            "Mean distance": data["mean_absolute_difference"].map(number),
            "Pearson's r": data["pearson"].map(number),
            "Same sign": data["same_sign"].map(percent),
        }
    )
    caption = "These runs less Locatello et al. (2019), over the numbers that both have. A pair counts once."
    return Table("tables/replication", "Agreement", caption, data, shown)


def _source_table(source: str, part: pd.DataFrame) -> Table:
    panels, rows, columns = (
        part[key].map(lambda name: _LABELS.get(name, name)) for key in ("panel", "row", "column")
    )
    stubs = {"Target": rows} if source == TRANSFER else {"Panel": panels, "Row": rows}
    cells = [
        f"{number(ours, '.0f')} / {number(theirs, '.0f')} ({number(difference, '+.0f')})"
        for ours, theirs, difference in 100 * part[["ours", "published", "difference"]].to_numpy()
    ]
    return Table(
        f"tables/replication_{source.lower().replace(' ', '')}",
        f"Beside {source}: {_SUBJECTS[source]}",
        f"These runs / {source} of Locatello et al. (2019), and the difference in brackets, all times 100.",
        part,
        crossed(stubs, columns, pd.Series(cells)),
        stubs=len(stubs),
        folded=source not in (VARIANCE, TRANSFER),
    )
