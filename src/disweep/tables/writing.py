"""CSV that is safe to open in a spreadsheet."""

from pathlib import Path

import numpy as np
import pandas as pd

from disweep.common.files import replacing
from disweep.common.spreadsheets import guarded
from disweep.tables.values import is_number


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` to `path` atomically, without its index. What would run as a formula gets a `'`."""
    spelled = frame.copy()
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "iuf":
            cells = [_spell(cell) for cell in frame.iloc[:, position]]
            spelled.isetitem(position, np.array(cells, dtype=object))
    names = [str(_spell(name)) for name in frame.columns]
    with replacing(path) as temporary:
        spelled.to_csv(temporary, index=False, header=names, lineterminator="\n", encoding="utf-8")


def _spell(cell: object) -> object:
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if not isinstance(cell, str):
        return cell
    # Before Python 3.13 a carriage return is not quoted, and what follows it would start a new row.
    text = cell.replace("\r\n", "\n").replace("\r", "\n")
    return text if is_number(text) else guarded(text)
