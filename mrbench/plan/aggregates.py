"""Aggregates in two halves: partial results in the map's combiner, merged in the reduce."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa

from mrbench.plan import arithmetic
from mrbench.plan.arithmetic import Values
from mrbench.plan.expressions import Expr, Operand, as_expression, decoded, type_error
from mrbench.plan.operators import (
    Names,
    Operator,
    Rounded,
    columns_in,
    computed,
    require_columns,
    require_no_aggregate,
)
from mrbench.plan.tables import table_of
from mrbench.plan.unscaled import magnitude, scaled, unscaled


@dataclass(frozen=True, eq=False)
class Aggregate(Expr):
    """One value for each group. Its signature names the column that carries it in the shuffle."""

    operand: Expr | None
    partial: str
    merge: str

    is_aggregate = True

    def evaluate(self, table: pa.Table) -> Values:
        values = table[self.signature]
        return values if arithmetic.is_quotient(values) else arithmetic.narrow(values)

    def _structure(self) -> list[object]:
        return [*super()._structure(), None if self.operand is None else self.operand.signature]


def _aggregate_of(values: Operand, partial: str, merge: str) -> Expr:
    operand = as_expression(values)
    if isinstance(values, str):  # a column's name, which would be counted as a constant
        raise TypeError(f"an aggregate takes an expression: write col.{values}, not {values!r}")
    return Aggregate(f"{partial}({operand})", operand, partial, merge)


def sum_of(values: Operand) -> Expr:
    """An exact sum; NULL over no rows."""
    return _aggregate_of(values, "sum", "sum")


def min_of(values: Expr) -> Expr:
    return _aggregate_of(values, "min", "min")


def max_of(values: Expr) -> Expr:
    return _aggregate_of(values, "max", "max")


def count(values: Operand | None = None) -> Expr:
    """How many rows, or how many of the values are not NULL."""
    if values is None:
        return Aggregate("count(*)", None, "count_all", "sum")
    return _aggregate_of(values, "count", "sum")


def average(values: Expr) -> Expr:
    return sum_of(values) / count(values)


@dataclass(frozen=True, eq=False)
class Grouping(Operator):
    key: tuple[str, ...]
    outputs: dict[str, Expr]

    @property
    def aggregates(self) -> list[Aggregate]:
        nodes = (node for output in self.outputs.values() for node in output.walk())
        distinct = {node.signature: node for node in nodes if isinstance(node, Aggregate)}
        return list(distinct.values())

    def _aggregate(self, table: pa.Table, kernels: list[tuple[list[str], str]]) -> pa.Table:
        if not self.key and not kernels:  # a total of constants still has its one row
            return table_of({}, 1)
        grouped = table.group_by(list(self.key), use_threads=False).aggregate(kernels)
        grouped = grouped.rename_columns(self._partial_names)
        for at, (names, kernel) in enumerate(kernels, start=len(self.key)):
            # Arrow widens a sum's type, which would no longer say that it is of quotients.
            if kernel == "sum" and arithmetic.is_quotient(summed := table[names[0]]):
                grouped = grouped.set_column(at, names[0], grouped[at].cast(summed.type))
        return grouped

    @property
    def _partial_names(self) -> list[str]:
        return [*self.key, *(each.signature for each in self.aggregates)]


class Combine(Grouping):
    """Rows to one row of partial aggregates for each key."""

    def output_names(self, *inputs: Names) -> Names:
        operands = [each.operand for each in self.aggregates if each.operand is not None]
        require_no_aggregate(operands, "inside another aggregate")
        require_columns([*self.key, *columns_in(operands)], inputs[0])
        return self._partial_names

    def __call__(self, table: pa.Table) -> pa.Table:
        inputs, kernels, decimals = table.select(self.key).unify_dictionaries(), [], {}
        for each in self.aggregates:
            if each.operand is not None:
                values = decoded(each.operand.as_column(table))
                if each.partial == "sum":
                    if not arithmetic.is_exact_number(values.type):
                        raise type_error(each, [each.operand], [values])
                    whole = unscaled(values)
                    # Four times as fast, where the values are small enough to prove it exact.
                    if whole is not None and magnitude(whole) * len(whole) < 2**63:
                        decimals[each.signature], values = values.type, pa.array(whole)
                    else:
                        values = arithmetic.summable(values)
                inputs = inputs.append_column(each.signature, values)
            kernels.append(([] if each.operand is None else [each.signature], each.partial))
        grouped = self._aggregate(inputs, kernels)
        columns = zip(grouped.column_names, map(decoded, grouped.columns), strict=True)
        return pa.table({n: _as_sums(v, decimals[n]) if n in decimals else v for n, v in columns})

    def __str__(self) -> str:
        return ", ".join(map(str, self.aggregates)) or "drop duplicates"


@dataclass(frozen=True, eq=False)
class Merge(Grouping):
    """Partial aggregates to the key and the outputs."""

    rounded: Rounded = None

    def output_names(self, *inputs: Names) -> Names:
        for name in columns_in(self.outputs.values()):
            if name not in self.key:
                raise ValueError(
                    f"{name} is neither a key nor inside an aggregate: "
                    "add it to `by`, or use sum_of, min_of, max_of, count or average"
                )
        return list(dict.fromkeys([*self.key, *self.outputs]))

    def __call__(self, table: pa.Table) -> pa.Table:
        kernels = [([each.signature], each.merge) for each in self.aggregates]
        merged = self._aggregate(table, kernels)
        outputs = computed(self.outputs, merged, self.rounded)
        return pa.table({name: merged[name] for name in self.key} | outputs)

    def __str__(self) -> str:
        outputs = ", ".join(f"{name} = {output}" for name, output in self.outputs.items())
        group = f"group by {', '.join(self.key)}" if self.key else "total"
        return f"{group}: {outputs}" if outputs else "drop duplicates"


def _as_sums(whole: pa.ChunkedArray, summed: pa.Decimal128Type) -> pa.Array:
    """In the type that Arrow's sum would have had, as other tasks' sums may have."""
    sums = scaled(whole.to_numpy(), pa.decimal128(arithmetic.DIGITS, summed.scale))
    wide = pa.types.is_decimal256(arithmetic.summable(pa.array([], summed)).type)
    return sums.cast(pa.decimal256(2 * arithmetic.DIGITS, summed.scale)) if wide else sums
