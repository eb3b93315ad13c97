"""The section on Theorem 1, which is the same whatever was run."""

from pathlib import Path

from PIL import Image

from disweep.analysis.figures.render import DPI
from disweep.analysis.names import SCORES
from disweep.analysis.page.content import Figure, Picture, Section, Table, number
from disweep.analysis.page.gallery import FOLDER
from disweep.analysis.theorem import write_demonstration


def theorem_section(report: Path) -> Section:
    demonstration = write_demonstration(report / FOLDER)
    path, scores = f"{FOLDER}/{demonstration.figure.stem}", demonstration.scores
    with Image.open(demonstration.figure) as image:
        inches = image.width / DPI, image.height / DPI
    caption = "Representations with one distribution and different scores. They are constructed, not trained."
    figure = Figure("theorem-figure", "Theorem 1", [Picture(path, caption, inches)])
    shown = scores.map(lambda cell: cell if isinstance(cell, str) else number(cell, ".3f"))
    shown = shown.rename(columns=lambda key: SCORES.get(key, key.capitalize()))
    table = Table(
        path,
        "The scores as a table",
        "Each representation under each prior.",
        scores,
        shown,
        stubs=2,
        folded=True,
    )
    answer, *paragraphs = demonstration.paragraphs
    return Section("theorem", "Theorem 1: why labels are needed", answer, paragraphs, [figure, table])
