"""TPC-H's two refresh functions for one update set: what each reads, and what it must change."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import pyarrow as pa

from mrbench.plan import Job
from mrbench.queries.throughput import Snapshot, WrongRows
from mrbench.queries.tpch.catalog import DELETE, INSERT
from mrbench.queries.tpch.streams import modifications
from mrbench.queries.tpch.streams.updates import UpdateSet
from mrbench.queries.tpch.streams.versions import Version
from mrbench.storage.dataset import Dataset

_SETS_IN_THE_DATA = 1_000


@dataclass(frozen=True)
class _Refresh:
    files: UpdateSet
    rows: dict[str, int]  # in each of the set's three inputs

    def inputs(self, before: Snapshot) -> Dataset:
        return cast(Version, before).beside(self.files)


class Insert(_Refresh):
    number = INSERT

    def plan(self, folder: Path) -> Job:
        return modifications.insert(folder)

    def task_counts(self, maps: int, reduces: int) -> tuple[int, int]:
        # Few, since every later query opens each file that a reducer writes.
        return (
            max(2, math.ceil(maps / _SETS_IN_THE_DATA)),
            max(2, math.ceil(reduces / _SETS_IN_THE_DATA)),
        )

    def commit(self, before: Snapshot, answer: pa.Table, folder: Path) -> Version:
        _require_rows(answer, orders=self.rows["new_orders"], lineitem=self.rows["new_lineitem"])
        return cast(Version, before).inserted(answer, folder, self.files)


class Delete(_Refresh):
    number = DELETE

    def plan(self, folder: Path) -> Job:
        return modifications.delete(folder)

    def task_counts(self, maps: int, reduces: int) -> tuple[int, int]:
        return maps, reduces

    def commit(self, before: Snapshot, answer: pa.Table, folder: Path) -> Version:
        _require_rows(answer, orders=self.rows["old_orders"])
        return cast(Version, before).deleted(answer, folder, self.files)


def _require_rows(answer: pa.Table, **expected: int) -> None:
    files = answer.to_pylist()
    rows = {name: sum(f["rows"] for f in files if f["table"] == name) for name in expected}
    if rows != expected:
        raise WrongRows(f"Changed {rows}, expected {expected}")
