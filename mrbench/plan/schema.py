"""What is known of a table before any of it is read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pyarrow as pa


@dataclass(frozen=True)
class TableSchema:
    """A table's columns and about how large it is."""

    name: str
    #: The columns, with the one type that each has after a scan.
    columns: pa.Schema
    #: About how many rows it has for each unit of scale factor.
    rows_per_sf: float = 0
    #: Whether it has the same rows at every point of a sweep, and so may be a side input.
    fixed_size: bool = False
    #: Whether the types come from a sample, so that reading all the rows may still change them.
    provisional: bool = False
    #: What a row counts for in the default task counts. A pair of numbers is less work than most.
    row_weight: float = 1


Schemas = Mapping[str, TableSchema]


def weighted_rows(schemas: Iterable[TableSchema], sf: float) -> float:
    """Estimate the rows by which the default task counts are chosen."""
    return sf * max(each.rows_per_sf * each.row_weight for each in schemas)


def most_rows(schemas: Iterable[TableSchema], sf: float) -> float:
    """Estimate the rows of the longest of these tables."""
    return sf * max(each.rows_per_sf for each in schemas)
