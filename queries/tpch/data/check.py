"""The whole check of users' files: every value, once for each fingerprint."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from mrbench.errors import DataError
from mrbench.files import atomically
from mrbench.plan.keys import hashed
from mrbench.queries.tpch.data import plausible, proportions, strict
from mrbench.queries.tpch.schema import PRIMARY_KEYS
from mrbench.storage.dataset import Dataset
from mrbench.storage.splits import Split

_BYTES_PER_TASK = 64 << 20
# Raise this when the check gets stricter, so that data that passed is checked again.
_VERSION = 2

#: By file: counts of its rows and of odd ones, and sums of the hashes of their keys.
Tallies = dict[Path, Counter[str]]
MapFunction = Callable[[Callable[[Split], Tallies], Sequence[Split]], Iterable[Tallies]]


def check_once(dataset: Dataset, fingerprint: str, cache: Path, map: MapFunction) -> Dataset:
    """Check the data unless it has passed before, and return it with its irregular tables."""
    memo = cache / "checked" / f"{fingerprint}-{_VERSION}"
    if memo.exists():
        return replace(dataset, irregular=frozenset(memo.read_text().split()))
    dataset = check(dataset, map)
    with atomically(memo) as draft:
        draft.write_text(" ".join(sorted(dataset.irregular)))
    return dataset


def check(dataset: Dataset, map: MapFunction = map) -> Dataset:
    """Refuse data that is not TPC-H's, and return the rest with its irregular tables."""
    files = tally(dataset, map)
    sums = {name: total(files[file.path] for file in own) for name, own in dataset.tables.items()}
    if not dataset.hand_made:
        proportions.require_exactly(dataset, {name: each["rows"] for name, each in sums.items()})
        _require_no_twins(dataset, files)
        require_plausible(files)
    return replace(dataset, irregular=frozenset(name for name in sums if sums[name]["irregular"]))


def require_plausible(files: Tallies) -> None:
    """Refuse a file with values unlike TPC-H's. One chunk alone may have come through a tool."""
    for path, counted in files.items():
        if complaint := plausible.complaint(counted):
            raise DataError(f"{path}: {complaint}")


def belong_together(orders: Counter[str], items: Counter[str]) -> bool:
    """Say whether the first items are those of exactly these orders.

    Unlike `integrity.check_inserts`, this tells one update set from another, and reads nothing.
    """
    return all(orders[name] == items[name] for name in ("orders", "orderkeys"))


def _require_no_twins(dataset: Dataset, files: Tallies) -> None:
    """Name a file that repeats another. `integrity` finds any repeated key, but not its file."""
    twins: dict[tuple[str, int], str] = {}
    for file in dataset.files:
        twin = twins.setdefault((file.table, files[file.path]["keys"]), file.url)
        if twin != file.url:
            raise DataError(f"{file.url} repeats the rows of {twin}")


def tally(dataset: Dataset, map: MapFunction) -> Tallies:
    """Read every value of every table, through `map`, and return each file's counts."""
    counts = {table: math.ceil(dataset.size(table) / _BYTES_PER_TASK) for table in dataset.tables}
    splits = [split for table, count in counts.items() for split in dataset.splits(table, count)]
    files: Tallies = defaultdict(Counter)
    for found in map(_tally, splits):
        for path, counted in found.items():
            files[path].update(counted)
    dataset.require_unchanged()
    return files


def total(tallies: Iterable[Counter[str]]) -> Counter[str]:
    sums: Counter[str] = Counter()
    for each in tallies:
        sums.update(each)
    return sums


def _tally(split: Split) -> Tallies:
    found: Tallies = defaultdict(Counter)
    key = PRIMARY_KEYS[split.table]
    for piece in split.pieces:
        for table, irregular in strict.read(piece):
            counted = found[piece.file.path]
            firsts = table.select(key)
            if "l_linenumber" in key:
                firsts = firsts.filter(pc.equal(firsts["l_linenumber"], 1))
            counted.update(
                plausible.outliers(table), rows=len(table), keys=_sum(hashed(table, key))
            )
            counted.update(irregular=int(irregular))
            counted.update(orders=len(firsts), orderkeys=_sum(hashed(firsts, key[:1])))
    return found


def _sum(hashes: NDArray[np.uint64]) -> int:
    """Add up hashes, alike however rows are divided. Unsquared, other keys could give that sum."""
    return int(((hashes * hashes) >> np.uint64(22)).sum())  # a block has under 2**22 rows
