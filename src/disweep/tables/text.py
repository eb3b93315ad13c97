"""Delimited text: its encoding and separator, where its table starts, its header, and the cells below."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from disweep.common.errors import InputError
from disweep.tables.row_ids import ID_NAME
from disweep.tables.values import has_decimal_point, is_number, is_text, is_word

_SAMPLE_CELLS = 20_000
_SAMPLE_ROWS = 40
_BATCH_CELLS = 500_000
# In order of preference: a file with semicolons often has as regular a number of (decimal) commas.
_SEPARATORS = "\t;|,"
_SAMPLE_LINES = 60
# In order of preference too. Another code page is misspelled as cp1252 or latin_1, but words stay distinct.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "latin_1", "utf_16_le", "utf_16_be"]
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*$', re.IGNORECASE)
_REMARK = re.compile(r"\s*(#+(\s|$)|```)")


class TextRow(NamedTuple):
    """The cells of a row, and the line on which it starts."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Text:
    """A delimited file in UTF-8. A `separator` of " " stands for any run of blanks."""

    path: Path
    content: bytes
    separator: str
    comments: set[int] = field(default_factory=set)
    """The lines that `rows` has skipped as comments so far."""

    def rows(self, first_line: int = 1) -> Iterator[TextRow]:
        """Yield the rows from `first_line` on, without blank ones and comments."""
        lines: Iterator[str] = islice(_lines(self.content), first_line - 1, None)
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        line = first_line

        def without_remarks() -> Iterator[str]:
            for number, text in enumerate(lines, first_line):
                # On a row's later lines we are inside a quoted cell, where nothing is a remark.
                if number == line and _is_remark(text) and not self._is_row(text):
                    self.comments.update([number] if "#" in text else [])
                    text = "\n"
                yield text

        reader = csv.reader(without_remarks(), delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells):
                    yield TextRow(line, cells)
                line = first_line + reader.line_num
        except csv.Error as error:
            raise self.error(
                line, 'a quote (") is not closed where its cell ends. Close or remove it.'
            ) from error

    def _is_row(self, line: str) -> bool:
        """Whether the `#` that starts a line is a cell, as in a column of symbols or above row numbers."""
        first, *rest = self._cells(line)
        is_data = self.separator != " " or any(map(is_number, rest))
        return not first.strip(" #") and 0 < len(rest) == self._width - 1 and is_data

    @cached_property
    def _width(self) -> int:
        lines = (line for line in islice(_lines(self.content), 10 * _SAMPLE_LINES) if not _is_remark(line))
        widths = Counter(len(self._cells(line)) for line in lines if line.strip())
        return max(widths, key=widths.__getitem__, default=0)

    def _cells(self, line: str) -> list[str]:
        return re.sub(r'"[^"]*"', "q", line).split(self.separator.strip(" ") or None)

    def line(self, number: int) -> str:
        """Return the line with that `number`, counted from 1."""
        return next(islice(_lines(self.content), number - 1, None), "").strip()

    def offset(self, line: int) -> int:
        """Return the position in `content` at which `line` starts."""
        return sum(len(text.encode()) for text in islice(_lines(self.content), line - 1))

    def error(self, line: int, problem: str) -> InputError:
        """Return the error for a `problem` on that `line`."""
        return InputError(f"{self.path}, line {line}: {problem}")


def open_text(path: Path, content: bytes) -> Text:
    """Decode the `content` of the file `path`, and find its separator."""
    content = _as_utf8(path, content)
    return Text(path, content, _find_separator(path, content))


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")


def _is_remark(line: str) -> bool:
    return bool(_REMARK.match(line) or _SEPARATOR_LINE.match(line.rstrip("\r\n")))


def _as_utf8(path: Path, content: bytes) -> bytes:
    # Numbers look like noise to a detector that is made for prose, hence the high threshold.
    fitting = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1)
    if not fitting:
        raise InputError(f"{path} is cut off or is not a text table. Save it as CSV, TSV or Parquet.")
    text = str(min(fitting, key=lambda match: _ENCODINGS.index(match.encoding)))
    # Fixed-width exports pad with NUL, and old DOS programs end with Ctrl-Z.
    return text.encode().replace(b"\0", b"").removesuffix(b"\x1a")


def _find_separator(path: Path, content: bytes) -> str:
    if declared := _SEPARATOR_LINE.match(next(_lines(content), "").rstrip("\r\n")):
        return declared[1]
    start = re.sub(r"\"[^\"]*\"|'", "q", "".join(islice(_lines(content), 10 * _SAMPLE_LINES)))
    sample = [line for line in start.splitlines() if line.strip() and not _is_remark(line)][:_SAMPLE_LINES]
    # Titles may stand above the rows of data, and the last row may be cut off.
    rows = sample[len(sample) // 2 : -1] or sample[-1:]
    separator = _sniff(sample) or _sniff(rows)
    if separator == "," and _is_one_column_with_decimal_commas(path, sample):
        return ";"
    if not separator and rows and sum(map(is_number, rows[0].split())) >= 2:
        return " "
    return separator or (";" if any("," in line for line in sample) else ",")  # a single column


def _sniff(lines: list[str]) -> str | None:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff("\n".join(lines), _SEPARATORS).delimiter
    except csv.Error:
        return None


def _is_one_column_with_decimal_commas(path: Path, sample: list[str]) -> bool:
    """Tell a column of `1,5` from two columns of whole numbers."""
    first, *rest = (line.strip() for line in sample)
    named = not is_number(first)
    values = rest if named else [first, *rest]
    if (named and "," in first) or not all(re.fullmatch(r"-?\d+(,\d+)?([eE][-+]?\d+)?", v) for v in values):
        return False
    if any(re.search(r",0\d|^-0,", value) for value in values):
        return True
    if named and all("," in value for value in values):
        raise InputError(
            f"{path}: '{values[0]}' under '{first}' could be one number or two columns. "
            "Write decimals with a point, or give each column a name."
        )
    return named


@dataclass(frozen=True)
class Layout:
    """Where a table lies in its text."""

    names: list[str] | None
    """None without a header."""
    first_line: int
    width: int
    real: list[int]
    """The columns that were seen to have decimal points."""
    titles: list[int]
    """The lines above the table."""


def find_layout(text: Text, header: bool | None) -> Layout:
    """Find the table in `text`. `header` says whether its first row holds names; None works it out."""
    rows = _sample(text)
    if not rows:
        raise InputError(f"{text.path} is empty. Save the table again.")
    shape = _Shape(rows)
    titles = [row.line for row in rows[: _title_rows(rows, shape)]]
    first, *rest = rows[len(titles) :]
    if header is None:
        header = shape.holds_names(first, rest)
    if header and not rest:
        raise InputError(f"{text.path} has a header but no rows. Save the table again.")
    body = rest if header else [first, *rest]
    names = _names(text, first, body, shape) if header else _names_in_remark(text, first, shape.width)
    regular = [row.cells for row in body[:_SAMPLE_ROWS] if len(row.cells) == shape.width]
    real = [at for at, cells in enumerate(zip(*regular, strict=True)) if any(map(has_decimal_point, cells))]
    if names and not header:
        text.comments.discard(first.line - 1)
    return Layout(names, body[0].line, shape.width, real, titles)


def _sample(text: Text) -> list[TextRow]:
    rows = text.rows()
    sample = list(islice(rows, _SAMPLE_ROWS))
    if sample:
        sample += islice(rows, _SAMPLE_CELLS // len(sample[-1].cells))
    return [TextRow(line, [cell.strip() for cell in cells]) for line, cells in sample]


class _Shape:
    """What the rows of data look like, judged by the later half of the sample."""

    def __init__(self, rows: list[TextRow]) -> None:
        later = [row.cells for row in rows[len(rows) // 2 :]]
        widths = Counter(len(row.cells) for row in rows)
        self.width = max(sorted({len(cells) for cells in later}, reverse=True), key=widths.__getitem__)
        columns = list(zip(*(cells for cells in later if len(cells) == self.width), strict=True))
        self.used = [at for at, cells in enumerate(columns) if any(cells)]
        self.numeric = [
            at for at, cells in enumerate(columns) if sum(map(is_number, cells)) > sum(map(is_word, cells))
        ]

    def aligned(self, row: TextRow) -> list[str] | None:
        """A header's cells, one above each column; None if their number rules that out."""
        cells = row.cells
        if len(cells) > self.used[-1] and not any(cells[self.width :]):
            return [*cells, *[""] * self.width][: self.width]
        # R writes no name above its row names.
        return ["", *cells] if len(cells) == self.width - 1 > 1 else None

    def is_full(self, row: TextRow) -> bool:
        """The first column may be an index, which has no name."""
        cells = self.aligned(row)
        return cells is not None and all(cells[at] for at in self.used[1:])

    def holds_names(self, row: TextRow, below: list[TextRow]) -> bool:
        cells = self.aligned(row) or row.cells
        regular = [other.cells for other in below if len(other.cells) == len(cells)]
        words = [at for at, cell in enumerate(cells) if is_word(cell)]
        numbers = [at for at, cell in enumerate(cells) if is_number(cell)]
        above_index = not cells[0] and len(regular) > 2 and _counts_up([other[0] for other in regular])
        if above_index or len(set(words) & set(self.numeric)) >= max(1, len(numbers)):
            return True
        repeated = [at for at in words if any(other[at] == cells[at] for other in regular)]
        if repeated:
            # A column may be called after one of its values, as in `file,tumor`.
            return any(ID_NAME.fullmatch(cells[at]) for at in words if at not in repeated)
        return _counts_columns(cells, numbers, regular) if numbers else bool(words)


def _counts_up(cells: list[str]) -> bool:
    return all(cell == str(count) for count, cell in enumerate(cells))


def _counts_columns(cells: list[str], numbers: list[int], below: list[list[str]]) -> bool:
    """Whether the numbers in a row are the names 0, 1, 2, ... that pandas gives to an array's columns."""
    if not _counts_up([cells[at] for at in numbers]):
        return False
    fractions_below = any(not row[at].lstrip("-").isdigit() for row in below[:5] for at in numbers)
    return not cells[0] or len(numbers) >= 3 or fractions_below


def _title_rows(rows: list[TextRow], shape: _Shape) -> int:
    """How many rows lie above the table: titles, export details and names of column groups."""
    full = [at for at, row in enumerate(rows[:_SAMPLE_ROWS]) if shape.is_full(row)]

    def is_header(at: int) -> bool:
        return at + 1 < len(rows) and shape.holds_names(rows[at], rows[at + 1 :])

    if full and is_header(at := full[0]):
        # A title can be as wide as a narrow table; then only the gap below it gives it away.
        set_apart = rows[at + 1].line > rows[at].line + 1 and is_header(at + 1)
        return at + 1 if set_apart and rows[at + 2].line == rows[at + 1].line + 1 else at
    for at, (row, below) in enumerate(pairwise(rows)):
        filled = [cell for cell in row.cells if cell]
        set_apart = below.line > row.line + 1 and len(row.cells) != shape.width
        if shape.is_full(row) or not is_word(filled[0]) or (len(filled) > 1 and not set_apart):
            return at
    return len(rows) - 1


def _names(text: Text, header: TextRow, body: list[TextRow], shape: _Shape) -> list[str]:
    names = shape.aligned(header)
    shifted = names is not None and len(header.cells) <= shape.used[-1]
    if names is None or (shifted and len({row.cells[0] for row in body}) < len(body)):
        raise text.error(
            header.line,
            f"the header has {len(header.cells)} names, but the rows have {shape.width} cells. Name each "
            "column; if the numbers have decimal commas, separate the cells by semicolons.",
        )
    return names


def _names_in_remark(text: Text, first: TextRow, width: int) -> list[str] | None:
    """numpy.savetxt writes its header as a comment."""
    above = text.line(first.line - 1) if first.line > 1 else ""
    cells = above.lstrip("#").split(text.separator.strip() or None)
    names = [cell.strip() for cell in cells]
    return names if above.startswith("#") and len(set(names)) == len(names) == width else None


def read_cells(text: Text, layout: Layout) -> list[pa.ChunkedArray]:
    """Read the columns that `layout` found in `text`: float64 where that was plain to see, else text.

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
