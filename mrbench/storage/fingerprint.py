"""A hash of every byte of a data set, which is the same wherever the files are copied."""

import hashlib
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mrbench.errors import DataError
from mrbench.files import atomically
from mrbench.storage.dataset import Dataset, Split, divide

# Both are part of the fingerprint's definition.
_BLOCK = 64 << 20
_DIGITS = 32

MapFunction = Callable[[Callable[[Split], str], Sequence[Split]], Iterable[str]]


def fingerprint(dataset: Dataset, cache: Path, map: MapFunction) -> str:
    """Hash the blocks through `map`, unless no file has been touched since the last time."""
    memo = cache / "fingerprints" / _digest(f"{f.path} {f.size} {f.stamp}" for f in dataset.files)
    if not memo.exists() or memo.stat().st_size != _DIGITS:
        whole = _digest(map(_hash_block, list(_blocks(dataset))))
        dataset.require_unchanged()
        with atomically(memo) as draft:
            draft.write_text(whole)
    return memo.read_text()


def _blocks(dataset: Dataset) -> Iterator[Split]:
    """Across a table's files, so that text in parts has the fingerprint of the whole."""
    for table, files in dataset.tables.items():
        size = dataset.size(table)
        yield from divide(
            [replace(f, extent=f.size) for f in files], [*range(0, size, _BLOCK), size]
        )


def _hash_block(block: Split) -> str:
    digest = hashlib.sha256(block.table.encode())
    for piece in block.pieces:
        digest.update("".join(map(ascii, piece.file.constants)).encode())
        try:
            with piece.file.path.open("rb") as file:
                file.seek(piece.start)
                digest.update(file.read(piece.stop - piece.start))
        except OSError as error:
            where = f"{piece.file.path} on {socket.gethostname()}"
            raise DataError(f"cannot read {where}: {error.strerror}") from error
    return digest.hexdigest()


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256(ascii(list(lines)).encode()).hexdigest()[:_DIGITS]
