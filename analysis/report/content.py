"""What a page is made of. Every string is plain text; only the writers of HTML and LaTeX escape it."""

import hashlib
import math
import re
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Never

import pandas as pd
from tqdm import tqdm

from disweep.analysis.evidence import Evidence, Lacking
from disweep.analysis.figures.catalogue import Entry
from disweep.analysis.figures.render import save
from disweep.analysis.names import dataset_label

BLANK = "\N{EN DASH}"
FOLDER = "figures"


@dataclass(frozen=True)
class Table:
    """`data` goes to PATH.csv, and its text, `shown`, to the page and PATH.tex. `stubs` columns name rows."""

    path: str
    title: str
    caption: str
    data: pd.DataFrame
    shown: pd.DataFrame
    stubs: int = 1
    folded: bool = False
    # Completes "It needs ..." when there is nothing to show.
    needs: str = ""
    # The first column is shown as headings across the table, which leaves it narrower.
    grouped: bool = False


@dataclass(frozen=True)
class Picture:
    """A figure on disk, as PATH.png, PATH.pdf and PATH.csv. `inches` is its width and height."""

    path: str
    caption: str
    inches: tuple[float, float]
    dataset: str = ""


@dataclass(frozen=True)
class Figure:
    """One picture or one per dataset; or none, and what it `lacks`."""

    anchor: str
    title: str
    pictures: list[Picture]
    lacks: str = ""


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    answer: str
    paragraphs: list[str] = field(default_factory=list)
    exhibits: list[Table | Figure] = field(default_factory=list)
    verdict: str = ""


def number(value: float, spec: str = ".2f", unit: str = "") -> str:
    """A number with a proper minus sign and no negative zero; a dash if it is undefined."""
    if math.isnan(value):
        return BLANK
    sign, precision = ("+", spec[1:]) if spec.startswith("+") else ("", spec)
    return f"{value:{sign}z{precision}}{unit}".replace("-", "\N{MINUS SIGN}")


def percent(value: float, spec: str = ".0f") -> str:
    return number(100 * value, spec, "%")


def crossed(stubs: dict[str, pd.Series], headings: pd.Series, cells: pd.Series) -> pd.DataFrame:
    """Spread `cells` under their `headings`, keeping rows and columns in order of first appearance."""
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for *stub, heading, cell in zip(*stubs.values(), headings, cells, strict=True):
        rows.setdefault(tuple(stub), {})[heading] = cell
    columns = list(dict.fromkeys(headings))
    lines = [[*stub, *(row.get(column, BLANK) for column in columns)] for stub, row in rows.items()]
    return pd.DataFrame(lines, columns=[*stubs, *columns])


def with_caveats(table: Table, evidence: Evidence) -> Table:
    """A table of statistics, whose caption and CSV say how many of the runs behind it learned nothing."""
    data = evidence.with_idle(table.data) if "dataset" in table.data and len(table.data) else table.data
    return replace(table, caption=table.caption + evidence.caveats(table.data), data=data)


@dataclass(frozen=True)
class Gallery:
    """Draws figures into the report's `figures` folder."""

    evidence: Evidence
    report: Path
    progress: "tqdm[Never]"
    width: float | None = None

    def add(self, entry: Entry) -> Figure:
        """Write the figure's files, or find out what it lacks."""
        self.progress.set_postfix_str(entry.title)
        try:
            drawings = list(entry.build(self.evidence))
        except Lacking as lack:
            return Figure(entry.name, entry.title, [], str(lack))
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
            caption = drawing.caption + self.evidence.caveats(drawing.data) * drawing.of_runs
            dataset = dataset_label(drawing.dataset or "")
            pictures.append(Picture(f"{FOLDER}/{name}", caption, inches, dataset))
            self.progress.update()
        return Figure(entry.name, entry.title, pictures)


def file_safe(name: str) -> str:
    """A user's name as part of a file name. A hash keeps names apart that differ only in what is dropped."""
    safe = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:40]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"
