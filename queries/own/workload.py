"""The user's own tables, as the harness sees them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import types

from mrbench.errors import DataError, UsageError
from mrbench.plan import Job, Map, Query, Scan, count, group, total
from mrbench.queries.base import Executor, Workload
from mrbench.queries.own import check, discover, layout
from mrbench.queries.own.catalog import CATALOG
from mrbench.queries.own.discover import Needs
from mrbench.storage.base import Storage
from mrbench.storage.dataset import Dataset
from mrbench.storage.location import Location
from mrbench.storage.shared import SHARED
from mrbench.storage.sql import DUCKDB, SPARK

_BYTES_PER_SF = 1e9
_WARM_UP_KEYS = 100_000


class OwnData(Workload):
    """The tables of a folder that some plans scan, or that their SQL names."""

    catalog = CATALOG

    def __init__(
        self,
        folder: Path,
        plans: Sequence[Job],
        statements: Sequence[str] = (),
        storage: Storage = SHARED,
    ) -> None:
        self._storage = storage
        self._statements = statements
        self._needs = _needs_of(plans)
        self._scanned = sorted(self._needs)
        self._opened = self._open(storage.absolute(folder))
        self.schemas = self._opened.schemas

    def open(self, folder: Path, storage: Storage = SHARED) -> Dataset:
        """Open a folder of the storage that it was made for."""
        folder = self._storage.absolute(folder)
        return self._opened if folder == self._opened.folder else self._open(folder)

    def _open(self, folder: Path) -> Dataset:
        entries = layout.table_entries(self._storage, folder)
        scanned = {name.lower() for name in self._scanned}
        others = [name for name in sorted(entries.keys() - scanned) if self._is_in_sql(name)]
        listed = {}
        for name in [*self._scanned, *others]:
            if name.lower() not in entries:
                raise layout.no_such_table(name, Location(folder, self._storage), list(entries))
            own = entries[name.lower()]
            paths = layout.table_paths(self._storage, name, own)
            listed[name] = discover.identified(self._storage, name, paths, folder)
            if not listed[name]:
                raise DataError(f"{name} has no rows: {own[0].path} is empty")
        size = sum(file.size for files in listed.values() for file in files)
        sf = float(f"{size / _BYTES_PER_SF:.3g}")
        tables = {name: discover.looked_at(listed[name], self._needs[name], sf) for name in listed}
        return Dataset(folder, sf, tables)

    def _is_in_sql(self, table: str) -> bool:
        """Say whether the name stands where a table's can. A column's may pass for one."""
        pattern = rf'(?i)(?:\bfrom|\bjoin|,)[\s(]*"?{re.escape(table)}(?![\w(])'
        return any(re.search(pattern, statement) for statement in self._statements)

    def check(self, dataset: Dataset, fingerprint: str, cache: Path, executor: Executor) -> Dataset:
        checked = check.check(dataset, self._needs, fingerprint, cache, executor)
        counts = (
            f"select count(distinct string({SPARK.name(schema.columns.names[0])})) "
            f"from {SPARK.name(name)}"
            for name, schema in checked.schemas.items()
        )
        return replace(checked, warm_up_sql=" union all ".join(counts))

    def sample(self, dataset: Dataset, size: int, executor: Executor) -> Dataset:
        return check.check_start(dataset, self._needs, size, executor)

    def warm_up_query(self) -> Query:
        """Return a query that reads what the plans read and shuffles, without their functions."""
        counts = []
        for at, table in enumerate(self._scanned):
            columns = self._needs[table].columns
            rows = Scan(table) if columns is None else Scan(table).select(*sorted(columns))
            counts.append(group(f"keys_{at}", rows.apply(_numbered), by=["key"], rows=count()))
        together = Job("together", [each.by("key") for each in counts], _concatenated)
        plan = total("warm_up", together, keys=count())
        return Query(0, "Warm-up", lambda: plan, lambda _: {}, "")


def _numbered(table: pa.Table) -> pa.Table:
    return pa.table({"key": np.arange(len(table)) % _WARM_UP_KEYS})


def _concatenated(*tables: pa.Table) -> pa.Table:
    return pa.concat_tables(tables)


def _needs_of(plans: Sequence[Job]) -> defaultdict[str, Needs]:
    needs: defaultdict[str, Needs] = defaultdict(Needs)
    maps = (each for plan in plans for job in plan.jobs for each in job.maps)
    for rows in (each for outer in maps for each in _with_sides(outer)):
        if isinstance(rows.source, Scan):
            table = needs[rows.source.name]
            _declare(table, rows.source)
            if table.columns is not None:
                select = rows.first_select
                table.columns = table.columns.union(select.inputs) if select else None
    return needs


def _with_sides(rows: Map) -> Iterator[Map]:
    yield rows
    for mapper in rows.mappers:
        if mapper.side:
            yield from _with_sides(mapper.side)


def _declare(needs: Needs, scan: Scan) -> None:
    for column, kind in scan.types:
        where = f"column {column} of {scan.name}"
        if not DUCKDB.type(kind) or types.is_nested(kind):
            raise UsageError(
                f"{where} cannot be declared as {kind}: use a number, text, bool, date or timestamp"
            )
        if needs.declared.setdefault(column, kind) != kind:
            raise UsageError(
                f"{where} is declared both as {needs.declared[column]} and as {kind}: a table is "
                "read in one way for all the plans of a run, so use cast for the other type"
            )


create = OwnData
