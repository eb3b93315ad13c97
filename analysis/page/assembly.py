"""Putting the sections together, and writing the page with its tables."""

from pathlib import Path

import jinja2

from disweep import __version__
from disweep.analysis.evidence import Evidence
from disweep.analysis.names import KUMAR_METRICS, SIX_METRICS
from disweep.analysis.page.beside_paper import replication_section
from disweep.analysis.page.content import Table
from disweep.analysis.page.dip_vae import dip_vae_section
from disweep.analysis.page.gallery import Gallery
from disweep.analysis.page.impossibility import theorem_section
from disweep.analysis.page.latex import as_latex
from disweep.analysis.page.overview import overview
from disweep.analysis.page.questions import question_sections
from disweep.analysis.runs import Results, write_runs_csv
from disweep.tables import write_csv

INDEX, RUNS = "index.html", "runs.csv"


def write_page(results: Results, evidence: Evidence, gallery: Gallery, folder: Path) -> None:
    top = overview(results, evidence)
    headlines, sections = question_sections(evidence, gallery)
    sections.append(replication_section(evidence, gallery))
    if dip_vae := dip_vae_section(evidence, gallery):
        # Runs with more of Kumar et al.'s metrics than of Locatello et al.'s were made for that paper.
        leads = len(evidence.present(KUMAR_METRICS)) > len(evidence.present(SIX_METRICS))
        sections.insert(0 if leads else len(sections), dip_vae)
    sections.append(theorem_section(folder))
    tables = [exhibit for section in sections for exhibit in section.exhibits if isinstance(exhibit, Table)]
    for table in [top.coverage, top.unfinished, headlines, *tables]:
        _write_table(table, folder)
    write_runs_csv(results, folder / RUNS)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("disweep.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.tests["table"] = lambda exhibit: isinstance(exhibit, Table)
    page = templates.get_template("report.html").render(
        top=top, headlines=headlines, sections=sections, version=__version__
    )
    # A path that is not valid Unicode can be among the unreadable records.
    (folder / INDEX).write_text(page, encoding="utf-8", errors="replace")


def _write_table(table: Table, folder: Path) -> None:
    """Scripts rely on the tables at the top of the folder, so those are written even without rows."""
    if table.shown.empty and "/" in table.path:
        return
    (folder / table.path).parent.mkdir(exist_ok=True)
    write_csv(table.data, folder / f"{table.path}.csv")
    if not table.shown.empty:
        (folder / f"{table.path}.tex").write_text(as_latex(table), encoding="utf-8")
