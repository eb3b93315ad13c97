"""The one reader of users' tables, and the writer of ours. docs/file-formats.md says what is accepted."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["read_table", "write_csv"]

if TYPE_CHECKING:
    from disweep.tables.reading import read_table
    from disweep.tables.writing import write_csv
else:
    # Imported on first use, so that a dataset which only reads arrays does not wait for pandas.
    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'disweep.tables' has no attribute '{name}'")
        home = "reading" if name == "read_table" else "writing"
        return getattr(importlib.import_module(f"disweep.tables.{home}"), name)
