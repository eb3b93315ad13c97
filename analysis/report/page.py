"""Putting the sections together, and writing the page with its tables."""

from collections.abc import Sequence
from pathlib import Path

import jinja2

from disweep import __version__
from disweep.analysis.compare import Comparison
from disweep.analysis.figures.catalogue import Entry
from disweep.analysis.latex import ARTICLE_WIDTH, as_latex
from disweep.analysis.names import KUMAR_METRICS, SCORES, SIX_METRICS
from disweep.analysis.report.content import FOLDER, Gallery, Section, Table, number
from disweep.analysis.report.dip_vae import dip_vae_section
from disweep.analysis.report.methods import methods_section
from disweep.analysis.report.overview import overview
from disweep.analysis.report.questions import question_sections
from disweep.analysis.report.replication import replication_section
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
_TEMPLATES.tests["table"] = lambda exhibit: isinstance(exhibit, Table)


def write_page(
    results: Results, comparisons: Sequence[Comparison], figures: Sequence[Entry], gallery: Gallery
) -> None:
    """`comparisons` and `figures` are for the section on methods."""
    evidence, folder = gallery.evidence, gallery.report
    top = overview(results, evidence)
    headlines, top["without_idle"], sections = question_sections(gallery)
    sections.append(replication_section(gallery))
    if dip_vae := dip_vae_section(gallery):
        # Runs with more of Kumar et al.'s metrics than of Locatello et al.'s were made for that paper.
        leads = len(evidence.present(KUMAR_METRICS)) > len(evidence.present(SIX_METRICS))
        sections.insert(0 if leads else len(sections), dip_vae)
    sections = [methods_section(comparisons, figures, gallery), *sections, theorem_section(gallery)]
    tables = [exhibit for section in sections for exhibit in section.exhibits if isinstance(exhibit, Table)]
    for table in [top["coverage"], top["unfinished"], headlines, *tables]:
        _write_table(table, folder, gallery.width or ARTICLE_WIDTH)
    template = _TEMPLATES.get_template("report.html")
    page = template.render(top=top, headlines=headlines, sections=sections, version=__version__)
    # A path that is not valid Unicode can be among the unreadable records.
    (folder / INDEX).write_text(page, encoding="utf-8", errors="replace")


def theorem_section(gallery: Gallery) -> Section:
    """The same whatever was run."""
    drawing, points, (answer, *paragraphs) = demonstrate()
    figure = gallery.add(Entry("theorem", "Theorem 1", lambda _: iter([drawing])))
    write_csv(points, gallery.report / FOLDER / "theorem_points.csv")
    shown = drawing.data.map(lambda cell: cell if isinstance(cell, str) else number(cell, ".3f"))
    shown = shown.rename(columns=lambda key: SCORES.get(key, key.capitalize()))
    caption = "Each representation under each prior."
    table = Table(f"{FOLDER}/theorem", "The scores as a table", caption, drawing.data, shown, 2, folded=True)
    return Section("theorem", "Theorem 1: why labels are needed", answer, paragraphs, [figure, table])


def _write_table(table: Table, folder: Path, width: float) -> None:
    """Scripts rely on the tables at the top of the folder, so those are written even without rows."""
    if table.shown.empty and "/" in table.path:
        return
    (folder / table.path).parent.mkdir(exist_ok=True)
    write_csv(table.data, folder / f"{table.path}.csv")
    latex = as_latex(table.shown, table.caption, table.stubs, grouped=table.grouped, width=width)
    (folder / f"{table.path}.tex").write_text(latex, encoding="utf-8")
