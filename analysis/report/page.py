"""Putting the sections together, and writing the page with its tables."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import jinja2

from disweep import __version__
from disweep.analysis.compare import Comparison
from disweep.analysis.figures.catalogue import FigureSpec
from disweep.analysis.figures.request import Request
from disweep.analysis.latex import ARTICLE_WIDTH
from disweep.analysis.names import KUMAR_METRICS, SCORES, SIX_METRICS
from disweep.analysis.report.elements import ReportSection, ReportTable, number
from disweep.analysis.report.output import FOLDER, Gallery, write_table
from disweep.analysis.report.sections.dip_vae import dip_vae_section
from disweep.analysis.report.sections.findings import question_sections
from disweep.analysis.report.sections.methods import methods_section
from disweep.analysis.report.sections.overview import overview
from disweep.analysis.report.sections.replication import replication_section
from disweep.analysis.runs import write_runs_csv
from disweep.analysis.stats.bootstrap import MIN_SEEDS
from disweep.analysis.stats.grid import seeds_per_setting
from disweep.analysis.theorem import Demonstration
from disweep.config import defaults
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
    request: Request,
    comparisons: Sequence[Comparison],
    gallery: Gallery,
    theorem: Callable[[], Demonstration],
) -> None:
    """Write the page, with its tables.

    Args:
        request: The runs, and what to show of them.
        comparisons: The verdicts on their methods.
        gallery: Draws the figures, and knows the report's folder.
        theorem: Gives the demonstration of Theorem 1, if the page shows it.
    """
    summary, folder = gallery.summary, gallery.report
    top = overview(request.results, summary)
    # Runs with too few seeds for any answer can still show their methods, so the page opens with those.
    few = len(summary.runs) > 0 and seeds_per_setting(summary.runs) < MIN_SEEDS
    brief = few and all(map(_is_scaled_down, summary.runs["study"].unique()))
    # This section needs no statistics, so its figures can be drawn while the others are computed.
    methods = methods_section(comparisons, request.of_methods, gallery, leads=few)
    headlines, top["without_flagged"], sections = question_sections(gallery, brief=brief)
    if not brief:
        sections.append(replication_section(gallery))
    if dip_vae := dip_vae_section(gallery):
        # Runs with more of Kumar et al.'s metrics than of Locatello et al.'s were made for that paper.
        leads = len(summary.present(KUMAR_METRICS)) > len(summary.present(SIX_METRICS))
        sections.insert(0 if leads else len(sections), dip_vae)
    if brief:
        drawn = [each for each in methods.exhibits if isinstance(each, ReportTable) or each.pictures]
        sections = [replace(methods, exhibits=drawn), *sections]
    else:
        sections = [methods, *sections, theorem_section(gallery, theorem)]
    tables = [
        exhibit for section in sections for exhibit in section.exhibits if isinstance(exhibit, ReportTable)
    ]
    for table in [top["coverage"], top["unfinished"], headlines, *tables]:
        write_table(table, folder, gallery.width or ARTICLE_WIDTH)
    # All the runs, whatever was chosen: this file may be the input, and the only copy.
    write_runs_csv(request.everything, folder / RUNS)
    template = _TEMPLATES.get_template("report.html")
    page = template.render(
        top=top,
        sizes=gallery.finish(),
        headlines=None if brief else headlines,
        opening=sections[:few],
        sections=sections[few:],
        version=__version__,
    )
    # A path that is not valid Unicode can be among the unreadable records.
    (folder / INDEX).write_text(page, encoding="utf-8", errors="replace")


def _is_scaled_down(study: str) -> bool:
    return bool(defaults.written("study", study).get("study", {}).get("scaled_down"))


def theorem_section(gallery: Gallery, theorem: Callable[[], Demonstration]) -> ReportSection:
    """Build the section on what `theorem` gives, with `gallery`. It is the same whatever was run."""
    drawing, points, (answer, *paragraphs) = theorem()
    figure = gallery.add(FigureSpec("theorem", "Theorem 1", lambda _: iter([drawing])))
    write_csv(points, gallery.report / FOLDER / "theorem_points.csv")
    shown = drawing.data.map(lambda cell: cell if isinstance(cell, str) else number(cell, ".3f"))
    shown = shown.rename(columns=lambda key: SCORES.get(key, key.capitalize()))
    caption = "Each representation under each prior."
    table = ReportTable(
        f"{FOLDER}/theorem", "The scores as a table", caption, drawing.data, shown, 2, folded=True
    )
    return ReportSection("theorem", "Theorem 1: why labels are needed", answer, paragraphs, [figure, table])
