"""From a file's bytes to rows of text cells: encoding, separator and line numbers."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from disweep.errors import InputError
from disweep.tables.spelling import is_number

# In order of preference: a file with semicolons often has as regular a number of (decimal) commas.
_SEPARATORS = "\t;|,"
_SAMPLE_LINES = 60
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*$', re.IGNORECASE)
_REMARK = re.compile(r"\s*(#+(\s|$)|```)")


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Text:
    """A delimited file in UTF-8. A `separator` of " " stands for any run of blanks."""

    path: Path
    content: bytes
    separator: str

    def rows(self, first_line: int = 1) -> Iterator[Row]:
        """The rows from that line on, without blank ones and remarks."""
        lines: Iterator[str] = islice(_lines(self.content), first_line - 1, None)
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        line = first_line

        def without_remarks() -> Iterator[str]:
            for number, text in enumerate(lines, first_line):
                # On a row's later lines we are inside a quoted cell, where nothing is a remark.
                yield "\n" if number == line and _is_remark(text) else text

        reader = csv.reader(without_remarks(), delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells):
                    yield Row(line, cells)
                line = first_line + reader.line_num
        except csv.Error as error:
            raise self.error(
                line, 'a quote (") is not closed where its cell ends. Close or remove it.'
            ) from error

    def line(self, number: int) -> str:
        return next(islice(_lines(self.content), number - 1, None), "").strip()

    def offset(self, line: int) -> int:
        """The position in `content` at which a line starts."""
        return sum(len(text.encode()) for text in islice(_lines(self.content), line - 1))

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {problem}")


def open_text(path: Path, content: bytes) -> Text:
    content = _as_utf8(path, content)
    return Text(path, content, _find_separator(path, content))


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")


def _is_remark(line: str) -> bool:
    return bool(_REMARK.match(line) or _SEPARATOR_LINE.match(line.rstrip("\r\n")))


def _as_utf8(path: Path, content: bytes) -> bytes:
    content = content.removeprefix(codecs.BOM_UTF8)
    if wide := _wide_encoding(content):
        try:
            content = content.decode(wide).encode()
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is cut off or is not {wide.upper()} text. Save it again.") from error
    elif not content.isascii():
        try:
            content.decode()
        except UnicodeDecodeError:
            # Another code page is misspelled this way, but different words stay different.
            content = content.decode("latin-1").translate(_WINDOWS_1252).encode()
    if len(re.findall(rb"[\x00-\x08\x0e-\x19]", content[:1000])) > max(2, len(content[:1000]) // 50):
        raise InputError(f"{path} is not a text table. Save it as CSV, TSV or Parquet.")
    # Fixed-width exports pad with NUL, and old DOS programs end with Ctrl-Z.
    return content.replace(b"\0", b"").removesuffix(b"\x1a")


_WINDOWS_1252 = {code: bytes([code]).decode("cp1252", "ignore") or chr(code) for code in range(0x80, 0xA0)}


def _wide_encoding(content: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return encoding
    for start, encoding in ((1, "utf-16-le"), (0, "utf-16-be")):
        high, low = content[start:400:2], content[1 - start : 400 : 2]
        if high.count(0) > len(high) / 2 and 0 not in low:
            return encoding
    return None


def _find_separator(path: Path, content: bytes) -> str:
    """The separator that splits the most lines into the same number of cells."""
    if declared := _SEPARATOR_LINE.match(next(_lines(content), "").rstrip("\r\n")):
        return declared[1]
    filled = (line for line in _lines(content) if line.strip() and not _is_remark(line))
    sample = re.sub(r'"[^"]*"', "q", "".join(islice(filled, _SAMPLE_LINES))).splitlines()
    regularity = {mark: _regularity([line.count(mark) for line in sample]) for mark in _SEPARATORS}
    best = max(regularity, key=regularity.__getitem__)
    if best == "," and regularity[best] and _is_one_column_with_decimal_commas(path, sample):
        return ";"
    if regularity[best] >= 0.5:
        return best
    words = [line.split() for line in sample]
    if _regularity([len(row) - 1 for row in words]) >= 0.5 and sum(map(is_number, words[-1])) >= 2:
        return " "
    # A single column, or a very short table under a long title.
    return best if sample and best in sample[-1] else "," if not regularity[","] else ";"


def _regularity(counts: list[int]) -> float:
    """The share of lines that have the most common number of separators, not counting lines with none."""
    tally = Counter(count for count in counts if count)
    return max(tally.values()) / len(counts) if tally else 0.0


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
