"""Reading a table as people save it, or saying which line stands in the way."""

import csv
import gzip
import importlib
import io
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from disweep.common.console import note
from disweep.common.errors import InputError
from disweep.common.text import counted, some
from disweep.tables.arrays import open_zip, reading
from disweep.tables.row_ids import DISTINCT_SHARE, Labels, Table, joined
from disweep.tables.text import Layout, Text, find_layout, open_text, read_cells
from disweep.tables.values import CellError, clean_word, convert_columns, is_text

MAX_BYTES = 4 * 10**9
MAX_VALUES = 100_000_000
MAX_COLUMNS = 100_000
_MAX_WORKBOOK_BYTES = 500 * 10**6
_MAX_WORKBOOK_CELLS = 10_000_000
_BLOCK_BYTES = 16 << 20
# Real numbers pack to a half or a third. Only a table of few values packs further, and that is small.
_MOST_UNPACKING, _SMALL_BYTES = 50, 16 << 20

_OTHER_FORMATS = {
    rb"PK\x03\x04": "a zip archive, or a workbook whose name does not end in .xlsx",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook in the old format",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x89HDF": "an HDF5 file",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"ARROW1|FEA1|\xff{4}": "an Arrow or Feather file",
    rb"RD[XA][23]\n|X\n\x00\x00\x00[\x02\x03]": "a file of R objects",
    rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "packed with bzip2, xz, zstd or 7z",
    rb"%%MatrixMarket": "a sparse matrix",
    rb"(?i)\s*<(!doctype|html|\?xml)": "a web page or XML",
    rb'\s*(\{\s*"|\[\s*[\[{])': "JSON",
    rb"version https://git-lfs": "a Git LFS pointer",
}
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?")
# Fewer rows than this could count 0, 1, 2, ... by chance.
_ROWS_TO_PROVE_AN_INDEX = 20


def read_table(path: Path, *, header: bool | None = None) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet or xlsx file. Numbers come back numeric, and other columns as strings.

    An index column is dropped, and a missing value is NaN. Lines that are skipped get a note.

    Args:
        path: The file.
        header: Whether the first row holds names; None works it out. Without names, the columns are
            called "0", "1", ...
    """
    table = read_labelled(path, header)
    for text in table.notes:
        note(text)
    return table.frame


def read_labelled(
    path: Path,
    header: bool | None = None,
    sheet: str | None = None,
    is_used: Callable[[str], bool] = lambda _: True,
    classes: Collection[str] | None = None,
) -> Table:
    """Read a table as `read_table` does, but keep its index and leave its notes to the caller.

    Args:
        path: The file.
        header: Whether the first row holds names; None works it out.
        sheet: Which sheet of a workbook, if it has several.
        is_used: Tells by its name whether a column is used. One that is not is never refused.
        classes: The columns that may mix words and numbers; None where the user has no way to say so.
    """
    if _is_workbook(path):
        text = _sheet_as_text(path, sheet)
    elif (content := _read_bytes(path)).startswith(b"PAR1"):
        return _read_parquet(path, content, is_used)
    else:
        for start, kind in _OTHER_FORMATS.items():
            if re.match(start, content):
                raise InputError(f"{path} is {kind}, not a table. Give a CSV, TSV, Parquet or xlsx file.")
        text = open_text(path, content)
    layout = find_layout(text, header)
    if layout.width > MAX_COLUMNS:
        raise InputError(f"{path} is over the limit of {MAX_COLUMNS:,} columns. Put examples in rows.")

    # The spelling of classes matters, since 1.1 and 1.10 may be two.
    as_text = {
        at for at, name in enumerate(layout.names or map(str, range(layout.width))) if name in (classes or ())
    }
    layout = replace(layout, real=[at for at in layout.real if at not in as_text])

    def error(row: int, problem: str) -> InputError:
        return text.error(next(islice(text.rows(layout.first_line), row, None)).line, problem)

    columns, indexes = _named(text, layout, read_cells(text, layout))
    _refuse_total_row(next(iter(columns.values())), error)
    frame = pd.DataFrame(convert_columns(columns, text.separator, error, is_used, classes))
    notes = []
    if skipped := [str(line) for line in sorted({*layout.titles, *text.comments})]:
        lines = counted(len(skipped), "line")
        notes.append(f"Skipped in {path} as titles or comments: {lines} ({some(skipped, 5)}).")
    # Above whole numbers, the names 0, 1, 2 could be a row like any other.
    could_be_data = all(map(str.isdigit, layout.names or "-")) and all(t.kind == "i" for t in frame.dtypes)
    if header is None and could_be_data:
        cure = "" if classes is None else " If it is data, add --no-header."
        notes.append(f"The first row of {path} counts 0, 1, 2, ..., and is taken as the header.{cure}")
    if any(layout.names is None or index.has_duplicates for index in indexes):
        notes.append(f"The first column of {path} has no name, and is taken as row labels, not as data.")
    return Table(frame, indexes, notes=notes)


def check_size(path: Path, values: float, size: float = 0) -> None:
    """Refuse the table in `path`, before it is loaded, if it has too many `values` or bytes of `size`."""
    if values > MAX_VALUES or size > MAX_BYTES:
        limit = f"{MAX_VALUES:,} values" if values > MAX_VALUES else f"{MAX_BYTES / 1e9:g} GB"
        raise InputError(
            f"{path} is over the limit of {limit} for a table. Keep a random subset of the rows."
        )


def optional_library(module: str, extra: str, path: Path) -> Any:
    """Import `module`, or say that reading `path` needs the `extra` installed."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        cure = f'In disweep\'s source folder, run: pip install ".[{extra}]"'
        raise InputError(f"Reading {path} needs {module}, which cannot be imported. {cure}") from error


def _read_bytes(path: Path) -> bytes:
    """A block at a time, so that the first blocks give away a file that is past the limits."""
    with reading(path, "readable"), path.open("rb") as file:
        content, values, size = io.BytesIO(), 0, path.stat().st_size
        check_size(path, 0, size)
        packed = file.peek(2).startswith(b"\x1f\x8b")
        with _parsing(path, "gzip"), gzip.open(file) if packed else file as stream:
            is_parquet = stream.peek(4).startswith(b"PAR1")
            while block := stream.read(_BLOCK_BYTES):
                content.write(block)
                # A pipe has no size, and no position.
                used = file.tell() if size else content.tell()
                if packed and content.tell() > max(_SMALL_BYTES, _MOST_UNPACKING * used):
                    raise InputError(
                        f"{path} unpacks to over {_MOST_UNPACKING} times its size, which is over the limit. "
                        "If it really is a table, unpack it first."
                    )
                if not is_parquet and len(block) == _BLOCK_BYTES:
                    values += max(map(block.count, b",;\t|\n"))
                check_size(path, values * max(1, size / used), content.tell())
    return content.getvalue()


@contextmanager
def _parsing(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"{path} is a damaged or cut-off {kind} file. Save or copy it again.") from error


def _named(
    text: Text, layout: Layout, cells: list[pa.ChunkedArray]
) -> tuple[dict[str, pa.ChunkedArray], list[Labels]]:
    """The columns by name, less those that have neither a name nor a value, and the index columns."""
    names = [clean_word(name) for name in layout.names or [""] * layout.width]
    columns = [
        (name, column)
        for name, column in zip(names, cells, strict=True)
        if name or not is_text(column) or pc.any(pc.not_equal(column, "")).as_py()
    ]
    levels = []
    while len(columns) > 1 and _is_index(*columns[0], has_header=layout.names is not None):
        levels.append(columns.pop(0)[1])
    names = [name or str(at) for at, (name, _) in enumerate(columns)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{text.path} has {count} columns called '{name}'. Give each its own name.")
    return {name: column for name, (_, column) in zip(names, columns, strict=True)}, _as_indexes(levels)


def _is_index(name: str, column: pa.ChunkedArray, *, has_header: bool) -> bool:
    if has_header and _UNNAMED.fullmatch(name):
        # Filtering, shuffling or joining frames leaves an index with gaps and repeats.
        whole = is_text(column) and pc.all(pc.ascii_is_decimal(column)).as_py()
        return whole or len(column.unique()) > DISTINCT_SHARE * len(column)
    if is_text(column) and (
        name.lower() == "index" or (not has_header and len(column) >= _ROWS_TO_PROVE_AN_INDEX)
    ):
        return bool(pc.all(pc.equal(column, pa.array(np.arange(len(column))).cast(pa.string()))).as_py())
    return False


def _as_indexes(levels: list[pa.ChunkedArray]) -> list[Labels]:
    """Several are the levels of one index, unless one tells the rows apart by itself."""
    indexes = [pd.Index(level.to_pandas()).rename(None) for level in levels]
    if len(indexes) > 1 and not any(index.is_unique for index in indexes):
        return [joined(pd.DataFrame(dict(enumerate(indexes)))).rename(None)]
    return indexes


def _refuse_total_row(first_column: pa.ChunkedArray, error: CellError) -> None:
    last = len(first_column) - 1
    label = first_column[last]
    is_total = str(label).lower().rstrip(":") in ("total", "totals", "grand total", "sum")
    if is_total and last > 1 and pc.index(first_column, label).as_py() == last:
        raise error(last, f"'{label}' starts a row of totals, which is not data. Remove it.")


def _read_parquet(path: Path, content: bytes, is_used: Callable[[str], bool]) -> Table:
    with _parsing(path, "Parquet"):
        details = pyarrow.parquet.read_metadata(pa.BufferReader(content))
        groups = map(details.row_group, range(details.num_row_groups))
        chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
        check_size(path, sum(c.num_values for c in chunks), sum(c.total_uncompressed_size for c in chunks))
        # A long text that is stored once may be meant for every row, so its size is seen before it is copied.
        texts = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content), read_dictionary=list(texts))
        table = file.read(use_threads=False)
    if not table.num_rows:
        raise InputError(f"{path} has no rows. Save the table again.")
    check_size(path, 0, sum(_spelled_size(chunk) for column in table.columns for chunk in column.chunks))
    columns: dict[str, pa.ChunkedArray] = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        for plain_name, plain in _plain_columns(path, name, column, is_used(name)).items():
            if columns.setdefault(plain_name, plain) is not plain:
                raise InputError(f"{path} has two columns called '{plain_name}'. Give each its own name.")
    stored = (table.schema.pandas_metadata or {}).get("index_columns", [])
    levels = [columns.pop(name) for name in list(columns) if name.startswith("__index_level_")]
    # pandas stores an index that counts, even backwards or in steps, as its range alone.
    ranges = [
        pd.RangeIndex(r["start"], r["stop"], r["step"], name=r["name"]) for r in stored if type(r) is dict
    ]
    frame = pd.DataFrame({name: column.to_pandas() for name, column in columns.items()})
    indexes = [*_as_indexes(levels), *(index for index in ranges if len(index) == len(frame))]
    return Table(frame, indexes, index_columns=[name for name in stored if type(name) is str])


def _spelled_size(chunk: pa.Array) -> int:
    if not pa.types.is_dictionary(chunk.type) or pa.types.is_primitive(chunk.type.value_type):
        return 0
    return int(pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0)


def _plain_columns(path: Path, name: str, column: pa.ChunkedArray, used: bool) -> dict[str, pa.ChunkedArray]:
    """Categories become their values, and a column of vectors becomes `name_0`, `name_1`, ..."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return {name: column.cast(kind.value_type)}
    if pa.types.is_decimal(kind):
        return {name: column.cast(pa.float64())}
    if not pa.types.is_nested(kind):
        return {name: column}
    if hasattr(kind, "value_type") and not pa.types.is_nested(kind.value_type):
        lengths = pc.list_value_length(column).unique().to_pylist()
        if len(lengths) == 1 and lengths[0]:
            return {f"{name}_{at}": pc.list_element(column, at) for at in range(lengths[0])}
    if not used:
        return {}
    raise InputError(
        f"{path}: column '{name}' holds neither single values nor vectors of one length. Drop it."
    )


def sheet_names(path: Path, least_rows: int = 1) -> list[str]:
    """List the sheets of the workbook `path` that have `least_rows`. Another table has the one name ""."""
    if not _is_workbook(path):
        return [""]
    with _workbook(path) as book:
        filled = {
            sheet.title: (row for row in _rows(sheet) if any(c is not None for c in row)) for sheet in book
        }
        return [name for name, rows in filled.items() if len(list(islice(rows, least_rows))) == least_rows]


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    openpyxl = optional_library("openpyxl", "excel", path)
    with reading(path, "an Excel workbook"):
        with open_zip(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"{path} unpacks to over the limit of 500 MB for a workbook. Save it as CSV."
                )
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            yield book


def _rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # some programs declare a size that would cut rows off
    yield from sheet.iter_rows(values_only=True)


def _sheet_as_text(path: Path, name: str | None) -> Text:
    """As CSV, so that titles, headers and stray words are treated as in any table, and a line is a row."""
    if name is None and len(names := sheet_names(path)) != 1:
        raise InputError(
            f"{path} has {len(names)} sheets with content ({', '.join(names)}). Keep exactly one."
        )
    rows, width = [], 0
    with _workbook(path) as book:
        for row in _rows(book[name or names[0]]):
            rows.append(row)
            if len(rows) * (width := max(width, len(row))) > _MAX_WORKBOOK_CELLS:
                raise InputError(
                    f"{path} is over the limit of {_MAX_WORKBOOK_CELLS:,} cells. Save it as CSV."
                )
    text = io.StringIO()
    csv.writer(text).writerows((*row, *[None] * (width - len(row))) for row in rows)
    return Text(path, text.getvalue().encode(), ",")
