"""Writing a report's figures and tables as files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Never

from tqdm import tqdm

from disweep.analysis.figures.catalogue import FigureSpec
from disweep.analysis.figures.drawing import Drawing
from disweep.analysis.figures.render import save
from disweep.analysis.figures.request import file_safe
from disweep.analysis.latex import as_latex
from disweep.analysis.names import dataset_label
from disweep.analysis.report.elements import Picture, ReportFigure, ReportTable
from disweep.analysis.summary import Lacking, Summary
from disweep.common.console import warn
from disweep.tables import write_csv

FOLDER = "figures"


@dataclass(frozen=True)
class Gallery:
    """Draws figures into the report's `figures` folder."""

    summary: Summary
    report: Path
    progress: "tqdm[Never]"
    width: float | None = None

    def add(self, spec: FigureSpec) -> ReportFigure:
        """Write the figure's files, or find out what it lacks."""
        self.progress.set_postfix_str(spec.title)
        try:
            drawings = list(spec.build(self.summary))
        except Lacking as lack:
            return ReportFigure(spec.name, spec.title, [], str(lack))
        return self.write(spec, drawings)

    def write(self, spec: FigureSpec, drawings: list[Drawing]) -> ReportFigure:
        """Write the files of `drawings`, which `spec` built."""
        pictures = []
        for drawing in drawings:
            name = spec.name if drawing.dataset is None else f"{spec.name}_{file_safe(drawing.dataset)}"
            inches = save(drawing, self.report / FOLDER, name, self.width)
            if self.width and inches[0] > self.width + 0.005:
                warn(
                    f"{name} needs {inches[0]:.2f} inches to keep its text at 7 pt. Choose fewer "
                    "--metrics or --models, or a greater --width.",
                )
            caption = drawing.caption + self.summary.caveats(drawing.data) * drawing.of_runs
            dataset = dataset_label(drawing.dataset or "")
            pictures.append(Picture(f"{FOLDER}/{name}", caption, inches, dataset))
            self.progress.update()
        return ReportFigure(spec.name, spec.title, pictures)


def write_table(table: ReportTable, folder: Path, width: float) -> None:
    """Write `table` into `folder` as CSV, and as LaTeX that fits `width` inches."""
    # Scripts rely on the tables at the top of the folder, so those are written even without rows.
    if table.shown.empty and "/" in table.path:
        return
    (folder / table.path).parent.mkdir(exist_ok=True)
    write_csv(table.data, folder / f"{table.path}.csv")
    name = table.path.rpartition("/")[2]
    if table.latex:
        latex = table.latex(name, width)
    else:
        caption = table.caption
        latex = as_latex(
            table.shown, caption, table.stubs, name=name, grouped=table.grouped, width=width, best=table.best
        )
    (folder / f"{table.path}.tex").write_text(latex, encoding="utf-8")
