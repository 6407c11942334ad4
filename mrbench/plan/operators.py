"""The functions from tables to tables that mappers and reducers are made of."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import acero

from mrbench.plan.arithmetic import Values, is_quotient, round_quotient
from mrbench.plan.comparisons import common_key_type
from mrbench.plan.expressions import Column, Expr, decoded
from mrbench.plan.tables import table_of

JoinKind = Literal["inner", "outer", "semi", "anti"]
#: A table's column names, or None where they are unknown because a user's function makes it.
Names: TypeAlias = list[str] | None
#: The columns whose quotients an operator rounds, or None for all.
Rounded: TypeAlias = frozenset[str] | None

# Arrow's name for each kind, as written and with the inputs swapped.
_ARROW_JOINS = {
    "inner": ("inner", "inner"),
    "outer": ("left outer", "right outer"),
    "semi": ("left semi", "right semi"),
    "anti": ("left anti", "right anti"),
}
_SORT_TERM = re.compile(
    r"\s*(?P<column>.*?)(\s+(?P<direction>asc|desc))?(\s+nulls\s+(?P<nulls>first|last))?\s*",
    re.IGNORECASE | re.DOTALL,
)


class Operator:
    """One of the vocabulary's own functions from tables to a table.

    Unlike a user's function, it has no side effects, takes empty tables, and prints all it does.
    """

    def output_names(self, *inputs: Names) -> Names:
        """Name the columns that it makes of inputs with these columns, or refuse the inputs."""
        raise NotImplementedError


def as_names(names: str | Iterable[str], where: str) -> tuple[str, ...]:
    """Take one column's name or several. `where` says who asked, for the error."""
    listed = (names,) if isinstance(names, str | Expr) else tuple(names)
    for name in listed:
        if not isinstance(name, str):
            raise TypeError(f"{where} takes the names of columns, each in quotes, and not {name}")
    return listed


def require_columns(wanted: Iterable[str], names: Names) -> None:
    if names is None:
        return
    for name in wanted:
        if name not in names:
            choices = f"the columns are {', '.join(names)}" if names else "none was selected"
            raise ValueError(f"no column {name}: {choices}")


def require_no_aggregate(expressions: Iterable[Expr], where: str) -> None:
    for node in (node for each in expressions for node in each.walk()):
        if node.is_aggregate:
            raise ValueError(f"{node} cannot be used {where}: compute it first, by group or total")


def columns_in(expressions: Iterable[Expr]) -> list[str]:
    """List the columns that these expressions read outside aggregates, once each."""
    nodes = (node for each in expressions for node in each.walk())
    return list(dict.fromkeys(node.text for node in nodes if isinstance(node, Column)))


def computed(outputs: dict[str, Expr], table: pa.Table, rounded: Rounded) -> dict[str, Values]:
    """Evaluate each output as a column of this table's rows."""
    columns = {name: each.as_column(table) for name, each in outputs.items()}
    return {
        name: round_quotient(values) if rounded is None or name in rounded else values
        for name, values in columns.items()
    }


def _side_by_side(left: Names, right: Names) -> Names:
    if left is None or right is None:
        return None
    if repeated := [name for name in right if name in left]:
        raise ValueError(
            f"both inputs have {', '.join(repeated)}: "
            f"in one of them, leave it out or rename it with select(other=col.{repeated[0]})"
        )
    return [*left, *right]


@dataclass(frozen=True, eq=False)
class Select(Operator):
    outputs: dict[str, Expr]
    where: Expr | None
    coded: bool = False  # whether a scan's dictionaries may stay, for a combiner to group by
    rounded: Rounded = None

    @property
    def inputs(self) -> list[str]:
        """The columns that it reads."""
        return columns_in(self._expressions)

    @property
    def _expressions(self) -> list[Expr]:
        return [*self.outputs.values(), *([] if self.where is None else [self.where])]

    def output_names(self, *inputs: Names) -> Names:
        require_no_aggregate(self._expressions, "in a select")
        require_columns(self.inputs, inputs[0])
        return list(self.outputs)

    def __call__(self, table: pa.Table) -> pa.Table:
        kept = table.select(columns_in(self.outputs.values()))
        if self.where is not None:
            passes = decoded(self.where.as_column(table))
            if not pa.types.is_boolean(passes.type):
                raise TypeError(f"where needs a condition, but {self.where} is {passes.type}")
            kept = kept.filter(passes) if kept.num_columns else table_of({}, _true_count(passes))
        outputs = computed(self.outputs, kept, self.rounded)
        if not self.coded:
            outputs = {name: decoded(values) for name, values in outputs.items()}
        return table_of(outputs, len(kept))

    def __str__(self) -> str:
        outputs = (n if n == e.text else f"{n} = {e}" for n, e in self.outputs.items())
        where = "" if self.where is None else f" where {self.where}"
        return f"select {', '.join(outputs) or 'no columns'}{where}"


def _true_count(passes: pa.Array | pa.ChunkedArray) -> int:
    return int(pc.sum(passes, min_count=0).as_py())


@dataclass(frozen=True)
class Join(Operator):
    """Gives the left columns and, unless semi or anti, the right ones other than its key."""

    kind: JoinKind
    left_key: tuple[str, ...]
    right_key: tuple[str, ...]

    def output_names(self, *inputs: Names) -> Names:
        left, right = inputs
        require_columns(self.left_key, left)
        require_columns(self.right_key, right)
        if self.kind in ("semi", "anti"):
            return left
        return _side_by_side(left, right and [name for name in right if name not in self.right_key])

    def __call__(self, left: pa.Table, right: pa.Table) -> pa.Table:
        names = self.output_names(left.column_names, right.column_names) or []
        added = names[left.num_columns :]
        kinds = [
            common_key_type(left.field(a), right.field(b))
            for a, b in zip(self.left_key, self.right_key, strict=True)
        ]
        sides = [
            (*_with_key_as(left, self.left_key, kinds), left.column_names),
            (*_with_key_as(right, self.right_key, kinds), added),
        ]
        # Arrow builds its hash table on the second input, so that should be the smaller one.
        swap = len(left) < len(right)
        tables, keys, outputs = zip(*(sides[::-1] if swap else sides), strict=True)
        options = acero.HashJoinNodeOptions(_ARROW_JOINS[self.kind][swap], *keys, *outputs)
        sources = [
            acero.Declaration("table_source", acero.TableSourceNodeOptions(table))
            for table in tables
        ]
        joined = acero.Declaration("hashjoin", options, sources).to_table(use_threads=False)
        return joined.select(names)

    def __str__(self) -> str:
        pairs = (f"{a} = {b}" for a, b in zip(self.left_key, self.right_key, strict=True))
        return f"{self.kind} join on {' and '.join(pairs)}"


def _with_key_as(
    table: pa.Table, key: tuple[str, ...], kinds: list[pa.DataType]
) -> tuple[pa.Table, list[str]]:
    """Add a cast copy of each key column that has another type, and name the columns to join on."""
    names = list(key)
    for at, (name, kind) in enumerate(zip(key, kinds, strict=True)):
        if table.field(name).type != kind:
            names[at] = f"key {at} as {kind}"
            table = table.append_column(names[at], table[name].cast(kind))
    return table, names


@dataclass(frozen=True)
class Attach(Operator):
    """Repeats the columns of a scalar subquery on every row. They are NULL if it has no row."""

    def output_names(self, *inputs: Names) -> Names:
        return _side_by_side(*inputs)

    def __call__(self, table: pa.Table, scalars: pa.Table) -> pa.Table:
        self.output_names(table.column_names, scalars.column_names)  # refuses a repeated name
        if len(scalars) > 1:
            raise ValueError(f"can only attach a single row, not {len(scalars)}")
        for name, column in zip(scalars.column_names, scalars.columns, strict=True):
            value = column[0] if len(column) else pa.scalar(None, column.type)
            table = table.append_column(name, pa.repeat(value, len(table)))
        return table

    def __str__(self) -> str:
        return "attach the one row"


@dataclass(frozen=True)
class Sort(Operator):
    """Orders by terms such as "revenue desc", and keeps the first `limit` rows.

    NULLs come last in either direction, as in DuckDB, unless a term ends in "nulls first".
    """

    terms: tuple[str, ...]
    limit: int | None = None

    def output_names(self, *inputs: Names) -> Names:
        require_columns((_sort_key(term)[0] for term in self.terms), inputs[0])
        return inputs[0]

    def __call__(self, table: pa.Table) -> pa.Table:
        if not table.num_columns:
            return table_of({}, len(range(len(table))[: self.limit]))
        keys = [*map(_sort_key, self.terms)]
        named = {name for name, _, _ in keys}
        compared = table
        for at, name in enumerate(table.column_names):
            # Equal quotients may differ in their last digits.
            if name in named and is_quotient(table[name]):
                compared = compared.set_column(at, name, round_quotient(table[name]))
                compared = compared.append_column(f"{name} unrounded", table[name])
        # The other columns break ties, so the order in which rows arrive never shows.
        others = [name for name in compared.column_names if name not in named]
        keys += [(name, "ascending", "at_end") for name in others]
        return table.take(pc.sort_indices(compared, keys)[: self.limit])

    def __str__(self) -> str:
        limit = "" if self.limit is None else f", first {self.limit}"
        return f"order by {', '.join(self.terms)}{limit}"


def _sort_key(term: str) -> tuple[str, str, str]:
    """Turn a term of SQL's ORDER BY into Arrow's column, direction and place for NULLs."""
    parts = _SORT_TERM.fullmatch(term)
    assert parts  # any text is a column's name
    direction = "descending" if str(parts["direction"]).lower() == "desc" else "ascending"
    nulls = "at_start" if str(parts["nulls"]).lower() == "first" else "at_end"
    return parts["column"], direction, nulls


@dataclass(frozen=True)
class Then:
    """A reducer, ours or a user's, whose output is then sorted."""

    reducer: Callable[..., pa.Table]
    sort: Sort

    def __call__(self, *tables: pa.Table) -> pa.Table:
        return self.sort(self.reducer(*tables))

    def __str__(self) -> str:
        return f"{getattr(self.reducer, '__name__', self.reducer)}; {self.sort}"
