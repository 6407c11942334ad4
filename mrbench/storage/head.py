"""The start of a text file, which shows how it is written: a `.csv` may well hold pipes."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from mrbench.errors import DataError
from mrbench.storage import text
from mrbench.storage.dataset import TableFile
from mrbench.storage.source import opened

#: The line above a header by which Excel is told the separator.
SEPARATOR_LINE = re.compile(rb'"?sep=.*', re.IGNORECASE)

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5": "zstd"}  # by their first bytes


@dataclass(frozen=True)
class Line:
    """A line of text, without its line end, whose separator is not known beforehand."""

    content: bytes
    number: int = 1
    end: int = 0  # the offset of the next line

    @property
    def separator(self) -> str:
        """The separator that it most likely has."""
        if b"|" in self.content:
            return "|"
        # Text holds commas more often than semicolons, and so do prices like 1,50.
        bare = re.sub(rb'"[^"]*"', b"", self.content).decode(errors="replace")
        return max("\t;,", key=lambda each: sum(map(_is_plain, bare.split(each))))

    @property
    def ends_inside_quotes(self) -> bool:
        opens_a_field = re.search(rb'(?:^|[|,;\t]) ?"(?:[^"]|"")*$', self.content)
        return bool(opens_a_field) and self.content.count(b'"') % 2 == 1

    def split(self, separator: str, quoted: bool) -> list[str]:
        line = self.content.decode(errors="replace").replace("\r", " ").replace("\n", " ")
        return next(csv.reader([line], delimiter=separator, quotechar='"' if quoted else None))


def _is_plain(field: str) -> bool:
    return not re.search(r"[\t;,]", field) or bool(re.fullmatch(r"-?\d+,\d+", field))


@dataclass(frozen=True)
class Head:
    """A text file's first bytes, decompressed: enough of them for two lines."""

    file: TableFile
    content: bytes
    compression: str | None
    is_whole: bool

    @classmethod
    def of(cls, file: TableFile) -> Self:
        size = 2 * file.definition.longest_line + len(codecs.BOM_UTF8)
        with opened(file) as raw:
            compression = _COMPRESSIONS.get(raw.peek(2)[:2])
            with text.decompressed(raw, file, compression) as source:
                content = source.read(size)
        return cls(file, content, compression, is_whole=len(content) < size)

    @property
    def start(self) -> int:
        """The offset after any byte-order mark."""
        return len(codecs.BOM_UTF8) if self.content.startswith(codecs.BOM_UTF8) else 0

    @property
    def newline(self) -> bytes:
        if b"\r\r\n" in self.content:  # from Python's csv module on Windows
            return b"\r\r\n"
        lone_returns = self.content.count(b"\r") - self.content.count(b"\r\n")
        return b"\r" if lone_returns > self.content.count(b"\n") else b"\n"

    def lines(self) -> Iterator[Line]:
        """Yield the lines that hold something."""
        file = self.file
        source = io.BytesIO(self.content.replace(self.newline[-1:], b"\n"))
        source.seek(self.start)
        for number, line in enumerate(source, start=1):
            if number == 1 and b"\0" in line:
                raise DataError(
                    f"{file.url} is neither Parquet nor text in UTF-8, plain, gzip or zstd"
                )
            if len(line) > file.definition.longest_line:
                raise DataError(f"{file.url}, line {number}: {text.too_long(file)}")
            content = line.rstrip(b"\r\n")
            if not text.EMPTY_ROW.fullmatch(content):
                yield Line(content, number, source.tell())
