"""From results to a folder of figures and tables with one page that shows them all."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tqdm import tqdm

from disweep.analysis.evidence import Evidence
from disweep.analysis.figures.catalogue import FIGURES
from disweep.analysis.report.content import FOLDER, Gallery
from disweep.analysis.report.folder import staged
from disweep.analysis.report.page import INDEX, RUNS, write_page
from disweep.analysis.runs import Results, load_results
from disweep.errors import InputError
from disweep.text import counted

__all__ = ["write_figure", "write_report"]

MAX_PROBLEMS_PRINTED = 10
_progress = partial(tqdm, desc="Drawing", unit=" figures", disable=None, leave=False)


def write_report(inputs: Sequence[Path], out: Path) -> Path:
    """Write the report on `inputs` into `out`, in place of any earlier one, and return its index.html."""
    results, out = _load(inputs), Path(out)
    with staged(out, expected=(INDEX, RUNS)) as stage, _progress() as progress:
        write_page(results, Gallery(Evidence(results.runs), stage, progress))
    return out / INDEX


def write_figure(inputs: Sequence[Path], out: Path, number: int) -> list[Path]:
    """Write only the figure with this number in Locatello et al., and return its files."""
    if number not in FIGURES:
        raise InputError(f"There is no Figure {number}. The paper's figures are 1 to {max(FIGURES)}.")
    evidence, entry, out = Evidence(_load(inputs).runs), FIGURES[number], Path(out)
    with staged(out, replaces=f"{FOLDER}/{entry.name}") as stage, _progress() as progress:
        figure = Gallery(evidence, stage, progress).add(entry)
        if figure.lacks:
            raise InputError(f"{entry.title} cannot be drawn from these results. It needs {figure.lacks}.")
    return [out / f"{picture.path}.{kind}" for picture in figure.pictures for kind in ("pdf", "png", "csv")]


def _load(inputs: Sequence[Path]) -> Results:
    results = load_results(inputs)
    warnings = [
        *results.notes,
        *(f"Skipped {path}: {why}" for path, why in results.problems[:MAX_PROBLEMS_PRINTED]),
    ]
    if results.problems:
        warnings.append(f"{counted(len(results.problems), 'record')} could not be read.")
    if len(results.unfinished):
        counts = results.unfinished["status"].value_counts()
        warnings.append(
            f"Runs left out: {', '.join(f'{count:,} {status}' for status, count in counts.items())}."
        )
    for warning in warnings:
        print(f"disweep: {warning}", file=sys.stderr)
    return results
