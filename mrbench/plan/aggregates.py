"""Aggregates in two halves: partial results in the map's combiner, merged in the reduce."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa

from mrbench.plan import arithmetic
from mrbench.plan.arithmetic import Values
from mrbench.plan.expressions import Expr, decoded
from mrbench.plan.unscaled import magnitude, scaled, unscaled


@dataclass(frozen=True, eq=False)
class Aggregate(Expr):
    """One value for each group. Its text names the column that carries it through the shuffle."""

    operand: Expr | None
    partial: str
    merge: str

    def evaluate(self, table: pa.Table) -> Values:
        return arithmetic.narrow(table[self.text])


def sum_of(values: Expr) -> Expr:
    """An exact sum; NULL over no rows."""
    return Aggregate(f"sum({values})", values, "sum", "sum")


def min_of(values: Expr) -> Expr:
    return Aggregate(f"min({values})", values, "min", "min")


def max_of(values: Expr) -> Expr:
    return Aggregate(f"max({values})", values, "max", "max")


def count(values: Expr | None = None) -> Expr:
    """How many rows, or how many of the values are not NULL."""
    if values is None:
        return Aggregate("count(*)", None, "count_all", "sum")
    return Aggregate(f"count({values})", values, "count", "sum")


def average(values: Expr) -> Expr:
    return sum_of(values) / count(values)


@dataclass(frozen=True, eq=False)
class Grouping:
    key: tuple[str, ...]
    outputs: dict[str, Expr]

    @property
    def aggregates(self) -> list[Aggregate]:
        nodes = (node for output in self.outputs.values() for node in output.walk())
        return list({node.text: node for node in nodes if isinstance(node, Aggregate)}.values())

    def _aggregate(self, table: pa.Table, kernels: list[tuple[list[str], str]]) -> pa.Table:
        grouped = table.group_by(list(self.key), use_threads=False).aggregate(kernels)
        return grouped.rename_columns([*self.key, *(each.text for each in self.aggregates)])


class Combine(Grouping):
    """Rows to one row of partial aggregates for each key."""

    def __call__(self, table: pa.Table) -> pa.Table:
        inputs, kernels, decimals = table.select(self.key).unify_dictionaries(), [], {}
        for each in self.aggregates:
            if each.operand is not None:
                values = decoded(each.operand.evaluate(table))
                if each.partial == "sum":
                    whole = unscaled(values)
                    # Four times as fast, where the values are small enough to prove it exact.
                    if whole is not None and magnitude(whole) * len(whole) < 2**63:
                        decimals[each.text], values = values.type, pa.array(whole)
                    else:
                        values = arithmetic.summable(values)
                inputs = inputs.append_column(each.text, values)
            kernels.append(([] if each.operand is None else [each.text], each.partial))
        grouped = self._aggregate(inputs, kernels)
        columns = zip(grouped.column_names, map(decoded, grouped.columns), strict=True)
        return pa.table({n: _as_sums(v, decimals[n]) if n in decimals else v for n, v in columns})

    def __str__(self) -> str:
        return ", ".join(map(str, self.aggregates)) or "drop duplicates"


class Merge(Grouping):
    """Partial aggregates to the key and the outputs."""

    def __call__(self, table: pa.Table) -> pa.Table:
        merged = self._aggregate(table, [([each.text], each.merge) for each in self.aggregates])
        outputs = {name: output.evaluate(merged) for name, output in self.outputs.items()}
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
