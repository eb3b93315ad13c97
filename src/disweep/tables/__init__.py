"""The one reader of users' tables, and the writer of ours. docs/file-formats.md says what is accepted."""

from disweep.tables.reading import read_table
from disweep.tables.writing import write_csv

__all__ = ["read_table", "write_csv"]
