"""Reading a table as people save it, or saying which line stands in the way."""

import gzip
import re
import zlib
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from disweep.errors import InputError
from disweep.tables.layout import Layout, find_layout, read_cells
from disweep.tables.text import Text, open_text
from disweep.tables.values import CellError, clean_word, convert_columns, is_text

MAX_BYTES = 4 * 10**9

_OTHER_FORMATS = {
    rb"PK\x03\x04": "a workbook or a zip archive",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x89HDF": "an HDF5 file",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"(?i)\s*<(!doctype|html|\?xml)": "a web page or XML",
    rb'\s*(\{\s*"|\[\s*[\[{])': "JSON",
    rb"version https://git-lfs": "a Git LFS pointer",
}
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?")
# Fewer rows than this could count 0, 1, 2, ... by chance.
_ROWS_TO_PROVE_AN_INDEX = 20


def read_table(path: Path, *, header: bool | None = None) -> pd.DataFrame:
    """Read a CSV, TSV or Parquet file. Columns of numbers come back numeric, and others as strings.

    `header` says whether the first row holds names; None works it out. Without names, the columns are
    called "0", "1", ... An index column is dropped, and a missing value is NaN.
    """
    content = _read_bytes(path)
    if content.startswith(b"PAR1"):
        return read_parquet(path, content)
    for start, kind in _OTHER_FORMATS.items():
        if re.match(start, content):
            raise InputError(f"{path} is {kind}, not a table. Give a CSV, TSV or Parquet file.")
    text = open_text(path, content)
    layout = find_layout(text, header)

    def error(row: int, problem: str) -> InputError:
        return text.error(next(islice(text.rows(layout.first_line), row, None)).line, problem)

    columns = _named(text, layout, read_cells(text, layout))
    _refuse_total_row(next(iter(columns.values())), error)
    return pd.DataFrame(convert_columns(columns, text.separator, error))


def _read_bytes(path: Path) -> bytes:
    try:
        size = path.stat().st_size
        content = path.read_bytes() if size <= MAX_BYTES else b""
        if content.startswith(b"\x1f\x8b"):
            unpacked = bytearray()
            with gzip.open(pa.BufferReader(content)) as stream:
                while len(unpacked) <= MAX_BYTES and (block := stream.read(1 << 24)):
                    unpacked += block
            size, content = len(unpacked), bytes(unpacked[: MAX_BYTES + 1])
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged or cut-off gzip file. Copy it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES / 1e9:g} GB for a table. Use fewer rows.")
    return content


def _named(text: Text, layout: Layout, cells: list[pa.ChunkedArray]) -> dict[str, pa.ChunkedArray]:
    """The columns by name, without index columns and those that have neither a name nor a value."""
    names = [clean_word(name) for name in layout.names or [""] * layout.width]
    columns = [
        (name, column)
        for name, column in zip(names, cells, strict=True)
        if name or not is_text(column) or pc.any(pc.not_equal(column, "")).as_py()
    ]
    while len(columns) > 1 and _is_index(*columns[0], has_header=layout.names is not None):
        del columns[0]
    names = [name or str(at) for at, (name, _) in enumerate(columns)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{text.path} has {count} columns called '{name}'. Give each its own name.")
    return {name: column for name, (_, column) in zip(names, columns, strict=True)}


def _is_index(name: str, column: pa.ChunkedArray, *, has_header: bool) -> bool:
    if not is_text(column):
        return False
    if has_header and _UNNAMED.fullmatch(name):
        # Filtering, shuffling or joining frames leaves an index with gaps and repeats.
        return bool(pc.all(pc.ascii_is_decimal(column)).as_py() or len(column.unique()) == len(column))
    if name.lower() == "index" or (not has_header and len(column) >= _ROWS_TO_PROVE_AN_INDEX):
        return bool(pc.all(pc.equal(column, pa.array(np.arange(len(column))).cast(pa.string()))).as_py())
    return False


def _refuse_total_row(first_column: pa.ChunkedArray, error: CellError) -> None:
    last = len(first_column) - 1
    label = first_column[last]
    is_total = str(label).lower().rstrip(":") in ("total", "totals", "grand total", "sum")
    if is_total and last > 1 and pc.index(first_column, label).as_py() == last:
        raise error(last, f"'{label}' starts a row of totals, which is not data. Remove it.")


def read_parquet(path: Path, content: bytes) -> pd.DataFrame:
    try:
        table = pyarrow.parquet.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is a damaged or cut-off Parquet file. Save or copy it again.") from error
    if not table.num_rows:
        raise InputError(f"{path} has no rows. Save the table again.")
    columns: dict[str, pa.ChunkedArray] = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if not name.startswith("__index_level_"):
            columns |= _plain_columns(path, name, column)
    return pd.DataFrame({name: column.to_pandas() for name, column in columns.items()})


def _plain_columns(path: Path, name: str, column: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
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
    raise InputError(
        f"{path}: column '{name}' holds neither single values nor vectors of one length. Drop it."
    )
