"""The whole check of users' files: every value, once for each fingerprint."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pyarrow.compute as pc

from mrbench.data import proportions, strict
from mrbench.data.dataset import Dataset, Split
from mrbench.errors import DataError
from mrbench.files import atomically

_BYTES_PER_TASK = 64 << 20
# Raise this when the check gets stricter, so that data that passed is checked again.
_VERSION = 1

#: By file: its rows, the sum of its keys, and those of its orders or of their first items.
Tallies = dict[Path, Counter[str]]
MapFunction = Callable[[Callable[[Split], Tallies], Sequence[Split]], Iterable[Tallies]]


def check_once(dataset: Dataset, fingerprint: str, cache: Path, map: MapFunction) -> None:
    memo = cache / "checked" / f"{fingerprint}-{_VERSION}"
    if not memo.exists():
        check(dataset, map)
        with atomically(memo) as draft:
            draft.touch()


def check(dataset: Dataset, map: MapFunction = map) -> None:
    files = tally(dataset, map)
    tables = {name: total(files[file.path] for file in own) for name, own in dataset.tables.items()}
    rows = {name: each["rows"] for name, each in tables.items()}
    proportions.require_exactly(dataset, rows)
    twins: dict[tuple[str, int, int], Path] = {}
    for file in (each for each in dataset.files if files[each.path]["rows"] >= 25):
        found = file.table, files[file.path]["rows"], files[file.path]["keys"]
        if (twin := twins.setdefault(found, file.path)) != file.path:
            raise DataError(f"{file.path} repeats the rows of {twin}")
    orders, items = tables["orders"], tables["lineitem"]
    if not proportions.is_toy(rows) and any(orders[n] != items[n] for n in ("orders", "orderkeys")):
        which = f"{items['orders']:,}" if items["orders"] != orders["orders"] else "other"
        raise DataError(
            f"{proportions.place_of(dataset, 'lineitem')} has the items of {which} orders, and "
            f"{proportions.place_of(dataset, 'orders')} has {orders['orders']:,}: one of them is "
            "cut short or repeats rows"
        )


def tally(dataset: Dataset, map: MapFunction) -> Tallies:
    """Reads every value of every table, through `map`."""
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
    for piece in split.pieces:
        for table in strict.read(piece):
            keys = orders = table.column(0)
            if "l_linenumber" in table.column_names:
                orders = keys.filter(pc.equal(table["l_linenumber"], 1))
            found[piece.file.path].update(
                rows=len(keys), keys=_sum(keys), orders=len(orders), orderkeys=_sum(orders)
            )
    return found


def _sum(keys: object) -> int:
    """Of the low halves, which no batch is long enough to make wrap."""
    return int(pc.sum(pc.bit_wise_and(keys, 2**32 - 1), min_count=0).as_py())
