"""Counts records, adds up their CRC-32s and checks their order, as TeraValidate does.

It reads the files by itself, so that a fault of the scan cannot hide.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrbench.queries.sort.records import KEY_BYTES, RECORD_BYTES
from mrbench.storage.base import Storage
from mrbench.storage.location import Location

_BLOCK = 8_192  # records, which stay in the CPU's cache
_READ_AT_ONCE = 16 * _BLOCK  # since on S3 each read is a request
_KEY = np.dtype({"names": ["key"], "formats": [f"S{KEY_BYTES}"], "itemsize": RECORD_BYTES})


@dataclass(frozen=True)
class Stretch:
    """Some of a file's records, by their numbers from 0. By default, all of them."""

    file: Location
    start: int = 0
    stop: int | None = None

    @property
    def storage(self) -> Storage:
        return self.file.storage


@dataclass
class Summary:
    """What a stretch holds."""

    name: str
    records: int = 0
    checksum: int = 0
    first_key: bytes = b""
    last_key: bytes = b""
    fault: str | None = None


def summarised(stretch: Stretch) -> Summary:
    found = Summary(stretch.file.path.name)
    for block in _blocks(stretch):
        if len(block) % RECORD_BYTES:
            found.fault = f"{found.name} ends in the middle of a record"
            break
        # NumPy pads text with zeros, so keys of one length compare as unsigned bytes.
        keys = np.append(np.bytes_(found.last_key), np.frombuffer(block, _KEY)["key"])
        falls = np.flatnonzero(keys[1:] < keys[:-1])
        if len(falls) and not found.fault:
            number = found.records + int(falls[0]) + 1
            found.fault = f"In {found.name}, record {number:,} sorts before record {number - 1:,}"
        if not found.records:
            found.first_key = block[:KEY_BYTES]
        found.last_key = block[-RECORD_BYTES:][:KEY_BYTES]
        found.records += len(block) // RECORD_BYTES
        found.checksum += int(_crc32s(block).sum(dtype=np.uint64))
    return found


def totals(summaries: Sequence[Summary]) -> pa.Table:
    """Return the count of records, and their checksum as TeraValidate prints it."""
    checksum = sum(each.checksum for each in summaries)
    records = sum(each.records for each in summaries)
    return pa.table({"records": [records], "checksum": [f"{checksum:x}"]})


def disorder(summaries: Iterable[Summary]) -> str | None:
    """Say where files that should be in order end to end are not."""
    filled = [each for each in summaries if each.records or each.fault]
    for each in filled:
        if each.fault:
            return each.fault
    for before, after in pairwise(filled):
        if after.first_key < before.last_key:
            return f"The first record of {after.name} sorts before the last of {before.name}"
    return None


def _blocks(stretch: Stretch) -> Iterator[bytes]:
    file = stretch.file
    with file.storage.reading(file.path, name_host=True), file.open() as source:
        source.seek(stretch.start * RECORD_BYTES)
        left = np.inf if stretch.stop is None else stretch.stop - stretch.start
        while left > 0 and (data := source.read(int(min(left, _READ_AT_ONCE)) * RECORD_BYTES)):
            left -= _READ_AT_ONCE
            for start in range(0, len(data), _BLOCK * RECORD_BYTES):
                yield data[start : start + _BLOCK * RECORD_BYTES]


def _crc32s(block: bytes) -> NDArray[np.uint32]:
    """Return each record's CRC-32, four bytes at a time of all the records at once."""
    words = np.frombuffer(block, "<u4").reshape(-1, RECORD_BYTES // 4).T.copy()
    of_low_half, of_high_half = _crc_tables()
    crcs = np.full(words.shape[1], 0xFFFFFFFF, np.uint32)
    for word in words:
        crcs ^= word
        crcs = of_low_half.take(crcs & 0xFFFF) ^ of_high_half.take(crcs >> 16)
    return ~crcs


@cache
def _crc_tables() -> list[NDArray[np.uint32]]:
    """Return what each value of a word's two halves leaves in the CRC's register."""

    def of_byte(place: int) -> NDArray[np.uint32]:
        words = ((value << 8 * place).to_bytes(4, "little") for value in range(256))
        return np.array([zlib.crc32(word) ^ zlib.crc32(bytes(4)) for word in words], np.uint32)

    return [np.bitwise_xor.outer(of_byte(low + 1), of_byte(low)).ravel() for low in (0, 2)]
