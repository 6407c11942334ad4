"""The vocabulary that queries are written in. A plan is inert data: it reads and runs nothing."""

from mrbench.plan.aggregates import average, count, max_of, min_of, sum_of
from mrbench.plan.expressions import Expr, col
from mrbench.plan.iteration import iterate
from mrbench.plan.jobs import Job, Map, Rows, Scan
from mrbench.plan.output import write
from mrbench.plan.query import Parameters, Query
from mrbench.plan.recipes import (
    anti_join,
    count_distinct,
    group,
    join,
    order,
    ordered,
    outer_join,
    semi_join,
    total,
)

__all__ = [
    "Expr",
    "Job",
    "Map",
    "Parameters",
    "Query",
    "Rows",
    "Scan",
    "anti_join",
    "average",
    "col",
    "count",
    "count_distinct",
    "group",
    "iterate",
    "join",
    "max_of",
    "min_of",
    "order",
    "ordered",
    "outer_join",
    "semi_join",
    "sum_of",
    "total",
    "write",
]
