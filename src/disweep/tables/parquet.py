"""Parquet files, made to look like any other table."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from disweep.errors import InputError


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
