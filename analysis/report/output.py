"""Writing a report's figures and tables as files."""

from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Self, cast

import loky
from tqdm import tqdm

from disweep.analysis.figures.catalogue import FigureSpec
from disweep.analysis.figures.drawing import Drawing, Size
from disweep.analysis.figures.render import save, shortened
from disweep.analysis.figures.request import file_safe
from disweep.analysis.latex import as_latex
from disweep.analysis.names import dataset_label
from disweep.analysis.report.elements import Picture, ReportFigure, ReportTable
from disweep.analysis.summary import Lacking, Summary
from disweep.common.console import warn
from disweep.tables import write_csv

FOLDER = "figures"
# With fewer runs than this, a second process would hardly earn back the time that it takes to start.
MANY_RUNS = 200


class SecondProcess(ExitStack):
    """A process that shares a large report's work. It starts with its first task, and ends with the block."""

    @staticmethod
    def pays_for(runs: int) -> bool:
        """Return whether a report on so many `runs` is quicker with a second process."""
        return runs > MANY_RUNS and loky.cpu_count() > 1

    @cached_property
    def executor(self) -> Executor:
        """What takes the process's tasks."""
        # Unlike Python's own pools, loky's can send a closure, and never runs the user's script again.
        executor = loky.ProcessPoolExecutor(1)
        self.callback(executor.shutdown, kill_workers=True)
        return cast(Executor, executor)


class Gallery:
    """Draws figures into a report's folder. Use it in a `with` block, and call `finish` at the end.

    A large report's figures are drawn by a second process, while this one computes the statistics.

    Args:
        summary: The runs and their statistics.
        report: The report's folder.
        width: The inches that each figure must fit, if any.
        second: The process that may draw beside this one. A single figure needs none.
    """

    def __init__(
        self, summary: Summary, report: Path, width: float | None, second: SecondProcess | None = None
    ) -> None:
        self.summary, self.report, self.width = summary, report, width
        self._open = ExitStack()
        self._progress = self._open.enter_context(
            tqdm(desc="Drawing", unit=" figures", disable=None, leave=False)
        )
        self._sizes: dict[str, Size] = {}
        self._waiting: list[tuple[Future[None], Drawing, str]] = []
        self._queue: ThreadPoolExecutor | None = None
        if second and second.pays_for(len(summary.runs)):
            self._process = second.executor
            # It imports the libraries while this process computes the first figure.
            self._process.submit(shortened, "")
            # Two threads keep it busy with one figure in hand. All the others can still be taken back.
            self._queue = ThreadPoolExecutor(2)
            # The process must end before the report's unfinished folder, into which it draws, is removed.
            self._open.callback(second.close)
            self._open.callback(self._queue.shutdown, cancel_futures=True)
        (report / FOLDER).mkdir(exist_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def add(self, spec: FigureSpec) -> ReportFigure:
        """Write the files of the figure `spec`, or find out what it lacks."""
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
            if self._queue:
                self._waiting.append((self._queue.submit(self._draw_elsewhere, drawing, name), drawing, name))
            else:
                self._draw(drawing, name)
            caption = drawing.caption + self.summary.caveats(drawing.data) * drawing.of_runs
            dataset = dataset_label(drawing.dataset or "")
            pictures.append(Picture(f"{FOLDER}/{name}", caption, dataset))
        return ReportFigure(spec.name, spec.title, pictures)

    def finish(self) -> dict[str, Size]:
        """Draw or wait for the remaining figures, and return each picture's size in inches, by its path."""
        # With the largest figures first, neither process waits long for the other's last one.
        by_panels = sorted(self._waiting, key=lambda waiting: sum(map(len, waiting[1].panels)))
        for future, drawing, name in reversed(by_panels):
            if future.cancel():
                self._draw(drawing, name)
        for future, _, _ in self._waiting:
            if not future.cancelled():
                future.result()
        for name, (inches, _) in sorted(self._sizes.items()):
            if self.width and inches > self.width + 0.005:
                warn(
                    f"{name} needs {inches:.2f} inches to keep its text at 7 pt. Choose fewer --metrics or "
                    "--models, or a greater --width."
                )
        return {f"{FOLDER}/{name}": size for name, size in self._sizes.items()}

    def _draw(self, drawing: Drawing, name: str) -> None:
        self._sizes[name] = save(drawing, self.report / FOLDER, name, self.width)
        self._progress.update()

    def _draw_elsewhere(self, drawing: Drawing, name: str) -> None:
        self._sizes[name] = self._process.submit(
            save, drawing, self.report / FOLDER, name, self.width
        ).result()
        self._progress.update()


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
