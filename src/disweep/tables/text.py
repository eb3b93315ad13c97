"""From a file's bytes to rows of text cells: encoding, separator and line numbers."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from disweep.common.errors import InputError
from disweep.tables.values import is_number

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
