"""The functions from tables to tables that mappers and reducers are made of."""

from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import acero

from mrbench.plan.expressions import Column, Expr, decoded

JoinKind = Literal["inner", "outer", "semi", "anti"]

# Arrow's name for each kind, as written and with the inputs swapped.
_ARROW_JOINS = {
    "inner": ("inner", "inner"),
    "outer": ("left outer", "right outer"),
    "semi": ("left semi", "right semi"),
    "anti": ("left anti", "right anti"),
}


@dataclass(frozen=True, eq=False)
class Select:
    outputs: dict[str, Expr]
    where: Expr | None
    coded: bool = False  # whether a scan's dictionaries may stay, for a combiner to group by

    @property
    def inputs(self) -> set[str]:
        """The columns that it reads."""
        return _columns(*self.outputs.values(), self.where)

    def __call__(self, table: pa.Table) -> pa.Table:
        kept = table.select(sorted(_columns(*self.outputs.values())))
        if self.where is not None:
            kept = kept.filter(self.where.evaluate(table))
        outputs = {name: each.evaluate(kept) for name, each in self.outputs.items()}
        return pa.table(outputs if self.coded else {n: decoded(v) for n, v in outputs.items()})

    def __str__(self) -> str:
        outputs = (n if n == e.text else f"{n} = {e}" for n, e in self.outputs.items())
        where = "" if self.where is None else f" where {self.where}"
        return f"select {', '.join(outputs)}{where}"


def _columns(*expressions: Expr | None) -> set[str]:
    nodes = (node for each in expressions if each is not None for node in each.walk())
    return {node.text for node in nodes if isinstance(node, Column)}


@dataclass(frozen=True)
class Join:
    """Gives the left columns and, unless semi or anti, the right ones other than its key."""

    kind: JoinKind
    left_key: tuple[str, ...]
    right_key: tuple[str, ...]

    def __call__(self, left: pa.Table, right: pa.Table) -> pa.Table:
        added = [name for name in right.column_names if name not in self.right_key]
        added = added if self.kind in ("inner", "outer") else []
        sides = [(left, self.left_key, left.column_names), (right, self.right_key, added)]
        # Arrow builds its hash table on the second input, so that should be the smaller one.
        swap = len(left) < len(right)
        tables, keys, outputs = zip(*(sides[::-1] if swap else sides), strict=True)
        options = acero.HashJoinNodeOptions(_ARROW_JOINS[self.kind][swap], *keys, *outputs)
        sources = [
            acero.Declaration("table_source", acero.TableSourceNodeOptions(table))
            for table in tables
        ]
        joined = acero.Declaration("hashjoin", options, sources).to_table(use_threads=False)
        return joined.select([*left.column_names, *added])

    def __str__(self) -> str:
        pairs = (f"{a} = {b}" for a, b in zip(self.left_key, self.right_key, strict=True))
        return f"{self.kind} join on {' and '.join(pairs)}"


@dataclass(frozen=True)
class Attach:
    """Repeats the columns of a one-row table, such as a scalar subquery's, on every row."""

    def __call__(self, table: pa.Table, scalars: pa.Table) -> pa.Table:
        if len(scalars) != 1:
            raise ValueError(f"can only attach a single row, not {len(scalars)}")
        for name in scalars.column_names:
            table = table.append_column(name, pa.repeat(scalars[name][0], len(table)))
        return table

    def __str__(self) -> str:
        return "attach the one row"


@dataclass(frozen=True)
class Sort:
    """Orders by terms such as "revenue desc", and keeps the first `limit` rows."""

    terms: tuple[str, ...]
    limit: int | None = None

    def __call__(self, table: pa.Table) -> pa.Table:
        directions = {
            term.removesuffix(" desc"): "descending" if term.endswith(" desc") else "ascending"
            for term in self.terms
        }
        # The other columns break ties, so the order in which rows arrive never shows.
        directions |= {name: "ascending" for name in table.column_names if name not in directions}
        return table.take(pc.sort_indices(table, list(directions.items()))[: self.limit])

    def __str__(self) -> str:
        limit = "" if self.limit is None else f", first {self.limit}"
        return f"order by {', '.join(self.terms)}{limit}"
