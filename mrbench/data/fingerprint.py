"""A hash of every byte of a data set, which is the same wherever the files are copied."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from mrbench.data.dataset import Dataset, Split
from mrbench.errors import DataError
from mrbench.files import atomically

_BLOCK = 64 << 20  # part of the fingerprint's definition

MapFunction = Callable[[Callable[[Split], str], Sequence[Split]], Iterable[str]]


def fingerprint(dataset: Dataset, cache: Path, map: MapFunction) -> str:
    """Hash the blocks through `map`, unless no file has been touched since the last time."""
    files = dataset.files.values()
    memo = cache / "fingerprints" / _digest(f"{f.path} {f.size} {f.stamp}" for f in files)
    if not memo.exists():
        blocks = [Split(f, at, at + _BLOCK) for f in files for at in range(0, f.size, _BLOCK)]
        whole = _digest(map(_hash_block, blocks))
        dataset.require_unchanged()
        with atomically(memo) as draft:
            draft.write_text(whole)
    return memo.read_text()


def _hash_block(block: Split) -> str:
    try:
        with block.file.path.open("rb") as file:
            file.seek(block.start)
            data = file.read(block.stop - block.start)
    except OSError as error:
        raise DataError(f"cannot read {block.file.path}: {error.strerror}") from error
    return f"{block.file.path.name} {hashlib.sha256(data).hexdigest()}"


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256(ascii(list(lines)).encode()).hexdigest()[:32]
