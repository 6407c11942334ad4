"""Works out how a text file is written from its first lines, since a `.csv` may well hold pipes."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from mrbench.errors import DataError
from mrbench.queries.tpch.schema import INPUTS
from mrbench.storage import text
from mrbench.storage.dataset import END, Dialect, TableFile
from mrbench.storage.names import recognised
from mrbench.storage.spellings import NUMBER

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5": "zstd"}  # by their first bytes
_MOST_TITLE_LINES = 30
_SEPARATOR_LINE = re.compile(rb'"?sep=.*', re.IGNORECASE)  # which Excel reads


@dataclass(frozen=True)
class Line:
    """A line of text, without its line end, whose separator is not known beforehand."""

    content: bytes
    number: int = 1
    offset: int = 0
    end: int = 0  # the offset of the next line

    @property
    def separator(self) -> str:
        if b"|" in self.content:
            return "|"
        # Text holds commas more often than semicolons, and so do prices like 1,50.
        bare = re.sub(rb'"[^"]*"', b"", self.content).decode(errors="replace")
        return max("\t;,", key=lambda each: sum(map(_is_plain, bare.split(each))))

    @cached_property
    def fields(self) -> list[str]:
        return self.split(self.separator, self.separator != "|" or self.has_quotes)

    @property
    def has_quotes(self) -> bool:
        return bool(text.QUOTED.search(self.content))

    @property
    def ends_inside_quotes(self) -> bool:
        opens_a_field = re.search(rb'(?:^|[|,;\t]) ?"(?:[^"]|"")*$', self.content)
        return bool(opens_a_field) and self.content.count(b'"') % 2 == 1

    @property
    def has_numbers(self) -> bool:
        """Every row has a key, so a line without a number is a title, a header or a note."""
        return any(re.fullmatch(NUMBER, field.strip()) for field in self.fields)

    def split(self, separator: str, quoted: bool) -> list[str]:
        line = self.content.decode(errors="replace").replace("\r", " ").replace("\n", " ")
        return next(csv.reader([line], delimiter=separator, quotechar='"' if quoted else None))


def _is_plain(field: str) -> bool:
    return not re.search(r"[\t;,]", field) or bool(re.fullmatch(r"-?\d+,\d+", field))


def described(file: TableFile) -> TableFile:
    """Return the file with its dialect and its columns. Its extent is 0 if it has no rows."""
    with file.path.open("rb") as raw:
        compression = _COMPRESSIONS.get(raw.peek(2)[:2])
        with text.decompressed(raw, file, compression) as source:
            head = source.read(2 * text.MAX_LINE + 3)
    newline = _newline(head)
    lines = list(islice(_lines(head, newline, file), _MOST_TITLE_LINES + 2))
    header = _header(lines, file)
    last_skipped = header
    if not header and lines and _SEPARATOR_LINE.fullmatch(lines[0].content):
        last_skipped = lines[0]
    rows = lines[lines.index(last_skipped) + 1 :] if last_skipped else lines
    first_two = [header, *rows[:1]] if header else rows[:2]
    if not first_two:
        names = tuple(INPUTS[file.table].names)
        return replace(file, extent=0, names=names, dialect=Dialect("|", False, 0, 0, compression))
    separator = first_two[0].separator
    quoted = separator != "|" or any(line.has_quotes for line in first_two)
    row = rows[0].split(separator, quoted) if rows else []
    names = _names(file, header, row)
    skipped = last_skipped.number if last_skipped else 0
    start = last_skipped.end if last_skipped else _after_byte_order_mark(head)
    dialect = Dialect(separator, quoted, skipped, start, compression, newline)
    extent = (1 if compression else file.size) if rows else 0
    return replace(file, extent=extent, names=names, dialect=dialect)


def _after_byte_order_mark(head: bytes) -> int:
    return len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0


def _newline(head: bytes) -> bytes:
    if b"\r\r\n" in head:  # from Python's csv module on Windows
        return b"\r\r\n"
    lone_returns = head.count(b"\r") - head.count(b"\r\n")
    return b"\r" if lone_returns > head.count(b"\n") else b"\n"


def _lines(head: bytes, newline: bytes, file: TableFile) -> Iterator[Line]:
    """Yield the lines that hold something."""
    source = io.BytesIO(head.replace(newline[-1:], b"\n"))
    source.seek(_after_byte_order_mark(head))
    for number, whole in enumerate(source, start=1):
        if number == 1 and b"\0" in whole:
            raise DataError(
                f"{file.path} is neither Parquet nor text in UTF-8, plain, gzip or zstd"
            )
        if len(whole) > text.MAX_LINE:
            raise DataError(f"{file.path}, line {number}: {text.TOO_LONG}")
        if not text.EMPTY_ROW.fullmatch(content := whole.rstrip(b"\r\n")):
            yield Line(content, number, source.tell() - len(whole), source.tell())


def _header(lines: list[Line], file: TableFile) -> Line | None:
    """Find the line that names the most columns, among those above the first whole row."""
    ours = INPUTS[file.table].names
    header, most = None, 0
    for line in lines:
        named = [name for name in recognised(file.table, line.fields) if name in ours]
        if any(field.strip().lower() in ours for field in line.fields) or 2 * len(named) > len(
            ours
        ):
            if len(named) > most:
                header, most = line, len(named)
        elif line.has_numbers and sum(map(bool, line.fields)) >= len(ours) - len(file.constants):
            break
    for line in lines[: lines.index(header)] if header else []:
        if line.ends_inside_quotes:  # DuckDB would count it with the next line, and lose a row
            raise DataError(
                f"{file.path}, line {line.number}: a title above the header has a line break "
                "inside its quotes: remove the title"
            )
        if line.has_numbers:
            raise DataError(
                f"{file.path}, line {line.number}: a title or a row above the header. It has "
                "numbers, so it could be either: remove it"
            )
    return header


def _names(file: TableFile, header: Line | None, row: list[str]) -> tuple[str, ...]:
    ours = INPUTS[file.table].names
    if header:
        headings = header.fields if header.fields[-1].strip() else header.fields[:-1]
        names = list(recognised(file.table, headings))
    elif sum(map(bool, row)) >= len(ours):
        names = list(ours)
    else:  # a writer may leave out the columns that it names its folders by
        names = [name for name in ours if name not in dict(file.constants)]
    if len(row) == len(names) + 1 and not row[-1].strip():
        names.append(END)
    return tuple(names)
