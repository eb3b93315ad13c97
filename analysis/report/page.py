"""Putting the sections together, and writing the page with its tables."""

from collections.abc import Sequence

import jinja2

from disweep import __version__
from disweep.analysis.compare import Comparison
from disweep.analysis.figures.catalogue import FigureSpec
from disweep.analysis.latex import ARTICLE_WIDTH
from disweep.analysis.names import KUMAR_METRICS, SCORES, SIX_METRICS
from disweep.analysis.report.elements import ReportSection, ReportTable, number
from disweep.analysis.report.output import FOLDER, Gallery, write_table
from disweep.analysis.report.sections.dip_vae import dip_vae_section
from disweep.analysis.report.sections.findings import question_sections
from disweep.analysis.report.sections.methods import methods_section
from disweep.analysis.report.sections.overview import overview
from disweep.analysis.report.sections.replication import replication_section
from disweep.analysis.runs import Results
from disweep.analysis.theorem import demonstrate
from disweep.tables import write_csv

INDEX, RUNS = "index.html", "runs.csv"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("disweep.analysis"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.tests["table"] = lambda exhibit: isinstance(exhibit, ReportTable)


def write_page(
    results: Results, comparisons: Sequence[Comparison], figures: Sequence[FigureSpec], gallery: Gallery
) -> None:
    """`comparisons` and `figures` are for the section on methods."""
    summary, folder = gallery.summary, gallery.report
    top = overview(results, summary)
    headlines, top["without_idle"], sections = question_sections(gallery)
    sections.append(replication_section(gallery))
    if dip_vae := dip_vae_section(gallery):
        # Runs with more of Kumar et al.'s metrics than of Locatello et al.'s were made for that paper.
        leads = len(summary.present(KUMAR_METRICS)) > len(summary.present(SIX_METRICS))
        sections.insert(0 if leads else len(sections), dip_vae)
    sections = [methods_section(comparisons, figures, gallery), *sections, theorem_section(gallery)]
    tables = [
        exhibit for section in sections for exhibit in section.exhibits if isinstance(exhibit, ReportTable)
    ]
    for table in [top["coverage"], top["unfinished"], headlines, *tables]:
        write_table(table, folder, gallery.width or ARTICLE_WIDTH)
    template = _TEMPLATES.get_template("report.html")
    page = template.render(top=top, headlines=headlines, sections=sections, version=__version__)
    # A path that is not valid Unicode can be among the unreadable records.
    (folder / INDEX).write_text(page, encoding="utf-8", errors="replace")


def theorem_section(gallery: Gallery) -> ReportSection:
    """The same whatever was run."""
    drawing, points, (answer, *paragraphs) = demonstrate()
    figure = gallery.add(FigureSpec("theorem", "Theorem 1", lambda _: iter([drawing])))
    write_csv(points, gallery.report / FOLDER / "theorem_points.csv")
    shown = drawing.data.map(lambda cell: cell if isinstance(cell, str) else number(cell, ".3f"))
    shown = shown.rename(columns=lambda key: SCORES.get(key, key.capitalize()))
    caption = "Each representation under each prior."
    table = ReportTable(
        f"{FOLDER}/theorem", "The scores as a table", caption, drawing.data, shown, 2, folded=True
    )
    return ReportSection("theorem", "Theorem 1: why labels are needed", answer, paragraphs, [figure, table])
