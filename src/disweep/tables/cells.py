"""The cells below a table's header, as Arrow columns."""

from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from disweep.tables.layout import Layout
from disweep.tables.text import Text

_BATCH_CELLS = 500_000


def read_cells(text: Text, layout: Layout) -> list[pa.ChunkedArray]:
    """A column per cell of a row: float64 where that was plain to see, else trimmed text.

    Its rows are those of `text.rows(layout.first_line)`, so a row's line can be found again.
    """
    columns = _read_regular(text, layout) or _read_row_by_row(text, layout)
    columns = [pc.utf8_trim_whitespace(column) if is_text(column) else column for column in columns]
    filled = None
    for column in columns:
        here = pc.not_equal(column, "") if is_text(column) else column.is_valid()
        filled = here if filled is None else pc.or_(filled, here)
        if pc.all(filled).as_py():
            return columns
    return [column.filter(filled) for column in columns]


def is_text(column: pa.ChunkedArray) -> bool:
    return bool(column.type == pa.string())


def _read_regular(text: Text, layout: Layout) -> list[pa.ChunkedArray] | None:
    """Arrow's parser is several times faster than Python's, but lets a stray quote swallow rows."""
    start = text.offset(layout.first_line)
    if any(text.content.find(mark, start) >= 0 for mark in (b'"', b"#", b"`")):
        return None
    names = [str(at) for at in range(layout.width)]
    types = dict.fromkeys(names, pa.string()) | {names[at]: pa.float64() for at in layout.real}
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(text.content)[start:]),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(delimiter=text.separator),
            pyarrow.csv.ConvertOptions(column_types=types, null_values=[""]),
        )
    except ValueError:
        return None
    return list(table.columns)


def _read_row_by_row(text: Text, layout: Layout) -> list[pa.ChunkedArray]:
    rows = _rows_of_equal_width(text, layout)
    chunks: list[list[pa.Array]] = [[] for _ in range(layout.width)]
    while batch := list(islice(rows, 1 + _BATCH_CELLS // layout.width)):
        for column, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            column.append(pa.array(cells, pa.string()))
    return [pa.chunked_array(column) for column in chunks]


def _rows_of_equal_width(text: Text, layout: Layout) -> Iterator[list[str]]:
    for line, cells in text.rows(layout.first_line):
        if len(cells) < layout.width or any(cell.strip() for cell in cells[layout.width :]):
            raise text.error(
                line,
                f"this row has {len(cells)} cells, but the others have {layout.width}. "
                "Mend or remove it; if it is the last, the file may be cut off.",
            )
        yield cells[: layout.width]
