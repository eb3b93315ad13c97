"""From results to a folder of figures and tables, with one page that shows them all."""

import re
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Unpack

from disweep.analysis.figures.request import Options, Request
from disweep.analysis.report.output import FOLDER, MANY_RUNS, Gallery, SecondProcess
from disweep.analysis.report.page import INDEX, RUNS, write_page
from disweep.analysis.report.sections.methods import comparisons_for
from disweep.analysis.runs import Inputs
from disweep.analysis.theorem import demonstrate
from disweep.common.console import warn
from disweep.common.outputs import staged
from disweep.results.folder import find_runs

__all__ = ["write_figure", "write_report"]


def write_report(
    inputs: Inputs, out: Path | str, *, figure: int | str | None = None, **options: Unpack[Options]
) -> Path:
    """Write the report in place of any earlier one, and return its index.html.

    Args:
        inputs: Paths, a `Results`, or a DataFrame shaped like runs.csv.
        out: The folder to write into.
        figure: Write only this figure, as `--figure` does, and return its first file.
        **options: The other flags of `disweep report`, such as `candidate="mine"` or `by="latents"`.
    """
    if figure is not None:
        return write_figure(inputs, out, figure, **options)[0]
    with SecondProcess() as second:
        # Theorem 1 needs no run, so the second process has work while a large study loads.
        is_large = second.pays_for(_some_run_folders(inputs))
        theorem = second.executor.submit(demonstrate).result if is_large else demonstrate
        out, request = Path(out), Request(inputs, options)
        comparisons = comparisons_for(request)
        with (
            staged(out, "report", expected=(INDEX, RUNS), replaces="") as stage,
            Gallery(request.summary, stage, request.width, second) as gallery,
        ):
            write_page(request, comparisons, gallery, theorem)
    return out / INDEX


def _some_run_folders(inputs: Inputs) -> int:
    """Count the run folders in `inputs`, but stop once they are many."""
    sources = inputs if isinstance(inputs, list | tuple) else [inputs]
    roots = (Path(source) for source in sources if isinstance(source, str | PathLike))
    # Loading the runs names each folder that cannot be listed.
    runs = (run for root in roots for run in find_runs(root, lambda *_: None, follow_links=True))
    return len(list(islice(runs, MANY_RUNS + 1)))


def write_figure(
    inputs: Inputs, out: Path | str, number: int | str, **options: Unpack[Options]
) -> list[Path]:
    """Write one figure of `inputs` into `out`, by its `number` or name, and return its files."""
    out, request = Path(out), Request(inputs, options)
    spec = request.figure(number)
    # by_latents_and_strength is another figure than by_latents.
    its_files = rf"{FOLDER}/{re.escape(spec.name)}(?!_and_)[._]"
    drawings, before = request.drawings(spec), _tables_of(out, spec.name)
    with (
        staged(out, "report", replaces=its_files) as stage,
        Gallery(request.summary, stage, request.width) as gallery,
    ):
        pictures = gallery.write(spec, drawings).pictures
        gallery.finish()
    if before and before != _tables_of(out, spec.name) and (out / INDEX).exists():
        warn(
            f"{out / INDEX} shows {spec.name}, which now has other numbers than that page was written with. "
            "Write the whole report again. To keep a report as it is, give a single figure another --out."
        )
    return [out / f"{picture.path}.{kind}" for picture in pictures for kind in ("pdf", "png", "csv")]


def _tables_of(report: Path, figure: str) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in (report / FOLDER).glob(f"{figure}*.csv") if path.is_file()}
