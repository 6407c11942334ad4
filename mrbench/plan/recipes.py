"""SQL's operations as MapReduce jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from mrbench.plan.aggregates import Combine, Merge, count
from mrbench.plan.expressions import Expr
from mrbench.plan.jobs import Job, Map, Mapper, Rows, TableFunction
from mrbench.plan.operators import Join, JoinKind, Sort


def join(name: str, left: Map, right: Map) -> Job:
    """Every pair of rows with equal keys. The right key's columns are dropped."""
    return _join("inner", name, left, right)


def outer_join(name: str, left: Map, right: Map) -> Job:
    """A join that also keeps unmatched left rows, with NULLs on the right."""
    return _join("outer", name, left, right)


def semi_join(name: str, left: Map, right: Map) -> Job:
    """The left rows that have a match, once each: EXISTS and IN."""
    return _join("semi", name, left, right)


def anti_join(name: str, left: Map, right: Map) -> Job:
    """The left rows that have no match: NOT EXISTS, and NOT IN on keys that are never NULL."""
    return _join("anti", name, left, right)


def _join(kind: JoinKind, name: str, left: Map, right: Map) -> Job:
    if not left.key:
        raise ValueError(f"join {name} has no key: end each input with .by(...)")
    if left.small and (right.small or kind != "inner"):
        raise ValueError(f"join {name} can have only its right side marked small")
    return Job(name, [left, right], Join(kind, left.key, right.key))


def group(name: str, rows: Rows, /, by: Sequence[str], **outputs: Expr) -> Job:
    """One row for each key, with outputs such as `revenue=sum_of(col.price)`."""
    key, rows = tuple(by), rows.as_map()
    if len(rows.mappers) == 1 and (select := rows.first_select):
        rows = replace(rows, mappers=(Mapper(replace(select, coded=True), None),))
    return Job(name, [rows.by(*key, combine=Combine(key, outputs))], Merge(key, outputs))


def total(name: str, rows: Rows, /, **outputs: Expr) -> Job:
    """Aggregates over all rows: always exactly one row, even from none."""
    return group(name, rows, (), **outputs)


def count_distinct(name: str, rows: Rows, by: Sequence[str], of: str, called: str) -> Job:
    """Distinct counts cannot be added up, so a first job brings the duplicates together."""
    return group(name, group(f"distinct_{name}", rows, [*by, of]), by, **{called: count()})


def order(name: str, rows: Rows, by: Sequence[str], limit: int | None = None) -> Job:
    """Sort in one reducer. With a limit, each map task sends only its own top rows."""
    sort = Sort(tuple(by), limit)
    return Job(name, [rows.by(combine=None if limit is None else sort)], sort)


def ordered(job: Job, by: Sequence[str]) -> Job:
    """The same job in one reducer, which also sorts: it saves a step where groups are few."""
    maps = [each.by(combine=each.combiner) for each in job.maps]
    return Job(job.name, maps, _Then(job.reducer, Sort(tuple(by))))


@dataclass(frozen=True)
class _Then:
    first: TableFunction
    second: TableFunction

    def __call__(self, *tables: pa.Table) -> pa.Table:
        return self.second(self.first(*tables))

    def __str__(self) -> str:
        return f"{self.first}; {self.second}"
