"""Drawing figures into the report's `figures` folder."""

import hashlib
import re
from pathlib import Path
from typing import Never

from tqdm import tqdm

from disweep.analysis.evidence import Evidence, Lacking
from disweep.analysis.figures.catalogue import Entry
from disweep.analysis.figures.render import save
from disweep.analysis.names import dataset_label
from disweep.analysis.page.content import Figure, Picture

FOLDER = "figures"


class Gallery:
    def __init__(self, evidence: Evidence, report: Path, progress: "tqdm[Never]") -> None:
        self._evidence, self._report, self._progress = evidence, report, progress

    def add(self, entry: Entry) -> Figure:
        """Write the figure's files, or find out what it lacks."""
        self._progress.set_postfix_str(entry.title)
        try:
            drawings = list(entry.build(self._evidence))
        except Lacking as lack:
            return Figure(entry.name, entry.title, [], str(lack))
        pictures = []
        for drawing in drawings:
            name = entry.name if drawing.dataset is None else f"{entry.name}_{file_safe(drawing.dataset)}"
            inches = save(drawing, self._report / FOLDER, name)
            pictures.append(
                Picture(f"{FOLDER}/{name}", drawing.caption, inches, dataset_label(drawing.dataset or ""))
            )
            self._progress.update()
        return Figure(entry.name, entry.title, pictures)


def file_safe(name: str) -> str:
    """A user's name as part of a file name. A hash keeps names apart that differ only in what is dropped."""
    safe = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:40]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"
