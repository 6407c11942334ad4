"""A hash of every byte of a data set, which is the same wherever the files are copied."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mrbench.files import atomically
from mrbench.storage.dataset import Dataset
from mrbench.storage.source import opened
from mrbench.storage.splits import Split, Splits

# Both are part of the fingerprint's definition.
_BLOCK = 64 << 20
_DIGITS = 32

MapFunction = Callable[[Callable[[Split], str], Sequence[Split]], Iterable[str]]


def fingerprint(dataset: Dataset, cache: Path, map: MapFunction) -> str:
    """Hash the blocks through `map`, unless no file has been touched since the last time."""
    if known := known_fingerprint(dataset, cache):
        return known
    whole = _digest(map(_hash_block, list(_blocks(dataset))))
    dataset.require_unchanged()
    with atomically(_memo(dataset, cache)) as draft:
        draft.write_text(whole)
    return whole


def known_fingerprint(dataset: Dataset, cache: Path) -> str | None:
    """Return the fingerprint if no file has been touched since it was taken."""
    memo = _memo(dataset, cache)
    return memo.read_text() if memo.exists() and memo.stat().st_size == _DIGITS else None


def _memo(dataset: Dataset, cache: Path) -> Path:
    identities = (f"{file.url} {file.size} {file.stamp}" for file in dataset.files)
    return cache / "fingerprints" / _digest(identities)


def _blocks(dataset: Dataset) -> Iterator[Split]:
    """Cut across a table's files, so that text in parts can have the fingerprint of the whole."""
    for table, files in dataset.tables.items():
        size = dataset.size(table)
        as_bytes = [replace(file, extent=file.size) for file in files]
        yield from Splits.of(as_bytes, [*range(0, size, _BLOCK), size])


def _hash_block(block: Split) -> str:
    digest = hashlib.sha256(block.table.encode())
    for piece in block.pieces:
        digest.update(block.definition.fingerprint_salt(piece.file).encode())
        digest.update("".join(map(ascii, piece.file.constants)).encode())
        with opened(piece.file) as source:
            source.seek(piece.start)
            digest.update(source.read(piece.stop - piece.start))
    return digest.hexdigest()


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256(ascii(list(lines)).encode()).hexdigest()[:_DIGITS]
