"""From results to a folder of figures and tables, with one page that shows them all."""

from pathlib import Path
from typing import Unpack

from disweep.analysis.figures.request import Options, Request
from disweep.analysis.report.output import FOLDER, Gallery
from disweep.analysis.report.page import INDEX, RUNS, write_page
from disweep.analysis.report.sections.methods import comparisons_for
from disweep.analysis.runs import Inputs, write_runs_csv
from disweep.common.outputs import staged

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
    out, request = Path(out), Request(inputs, options)
    comparisons = comparisons_for(request)
    with (
        staged(out, "report", expected=(INDEX, RUNS), replaces="") as stage,
        Gallery(request.summary, stage, request.width, whole=True) as gallery,
    ):
        # All the runs, whatever was chosen: this file may be the input, and the only copy.
        write_runs_csv(request.everything, stage / RUNS)
        write_page(request, comparisons, gallery)
    return out / INDEX


def write_figure(
    inputs: Inputs, out: Path | str, number: int | str, **options: Unpack[Options]
) -> list[Path]:
    """Write one figure of `inputs` into `out`, by its `number` or name, and return its files."""
    out, request = Path(out), Request(inputs, options)
    spec = request.figure(number)
    drawings = request.drawings(spec)
    with (
        staged(out, "report", replaces=f"{FOLDER}/{spec.name}") as stage,
        Gallery(request.summary, stage, request.width) as gallery,
    ):
        pictures = gallery.write(spec, drawings).pictures
        gallery.finish()
    return [out / f"{picture.path}.{kind}" for picture in pictures for kind in ("pdf", "png", "csv")]
