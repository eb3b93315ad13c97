"""Writing a report's figures and tables as files."""

import hashlib
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Never

from tqdm import tqdm

from disweep.analysis.figures.catalogue import FigureSpec
from disweep.analysis.figures.render import save
from disweep.analysis.latex import as_latex
from disweep.analysis.names import dataset_label
from disweep.analysis.report.elements import Picture, ReportFigure, ReportTable
from disweep.analysis.summary import Lacking, Summary
from disweep.tables import write_csv

FOLDER = "figures"


@dataclass(frozen=True)
class Gallery:
    """Draws figures into the report's `figures` folder."""

    summary: Summary
    report: Path
    progress: "tqdm[Never]"
    width: float | None = None

    def add(self, entry: FigureSpec) -> ReportFigure:
        """Write the figure's files, or find out what it lacks."""
        self.progress.set_postfix_str(entry.title)
        try:
            drawings = list(entry.build(self.summary))
        except Lacking as lack:
            return ReportFigure(entry.name, entry.title, [], str(lack))
        pictures = []
        for drawing in drawings:
            name = entry.name if drawing.dataset is None else f"{entry.name}_{file_safe(drawing.dataset)}"
            inches = save(drawing, self.report / FOLDER, name, self.width)
            if self.width and inches[0] > self.width + 0.005:
                self.progress.write(
                    f"disweep: {name} needs {inches[0]:.2f} inches to keep its text at 7 pt. Choose fewer "
                    "--metrics or --models, or a greater --width.",
                    sys.stderr,
                )
            caption = drawing.caption + self.summary.caveats(drawing.data) * drawing.of_runs
            dataset = dataset_label(drawing.dataset or "")
            pictures.append(Picture(f"{FOLDER}/{name}", caption, inches, dataset))
            self.progress.update()
        return ReportFigure(entry.name, entry.title, pictures)


def file_safe(name: str) -> str:
    """A user's name as part of a file name. A hash keeps names apart that differ only in what is dropped."""
    safe = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:40]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"


def write_table(table: ReportTable, folder: Path, width: float) -> None:
    """Scripts rely on the tables at the top of the folder, so those are written even without rows."""
    if table.shown.empty and "/" in table.path:
        return
    (folder / table.path).parent.mkdir(exist_ok=True)
    write_csv(table.data, folder / f"{table.path}.csv")
    latex = as_latex(table.shown, table.caption, table.stubs, grouped=table.grouped, width=width)
    (folder / f"{table.path}.tex").write_text(latex, encoding="utf-8")
