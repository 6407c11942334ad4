"""Checks a plan's tables, columns and types before it runs, without any data.

The vocabulary's own operators are run on empty tables, so the check cannot disagree with them.
A user's function is never called: it may have side effects, need rows, or need the workers'
software. What it returns is unknown, and later steps are checked as far as they name their own
columns.
"""

import inspect
import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import pyarrow as pa

from mrbench.plan.broadcast import broadcast, gather, pass_on
from mrbench.plan.comparisons import common_key_type, require_comparable
from mrbench.plan.jobs import Job, Map, Scan, TableFunction, require_fixed_size
from mrbench.plan.operators import Names, Operator, require_columns
from mrbench.plan.output import WRITERS, WritingJob
from mrbench.plan.ranges import DropLots, Splitters
from mrbench.plan.schema import Schemas, TableSchema
from mrbench.plan.sorting import Then


@dataclass(frozen=True)
class _Columns:
    """What is known of a table: nothing, its columns' names, or their types too."""

    names: Names = None
    schema: pa.Schema | None = None

    @classmethod
    def of(cls, schema: pa.Schema) -> Self:
        return cls(schema.names, schema)


def check_types(plan: Job, schemas: Schemas) -> Names:
    """Name the answer's columns, if they are known.

    Raise a ValueError that names the first job which cannot run, in either join mode.
    """
    names = _check_jobs(plan, schemas)
    _check_jobs(broadcast(plan), schemas)
    return names


def _check_jobs(plan: Job, schemas: Schemas) -> Names:
    outputs: dict[Job, _Columns] = {}
    for job in plan.jobs:
        try:
            inputs = [_mapped(rows, outputs, schemas) for rows in job.maps]
            _require_like_keys(job, inputs)
            outputs[job] = _result(job.reducer, inputs)
            if isinstance(job, WritingJob):
                _require_writable(job, outputs[job], is_last=job is plan)
        except (ValueError, TypeError, NotImplementedError, OverflowError) as error:
            # The user did not write the jobs that prepare the last job's ranges.
            name = plan.name if isinstance(job.reducer, DropLots | Splitters) else job.name
            raise ValueError(f"in job {name}, {error}") from None
    if outputs[plan].names == []:
        raise ValueError(f"job {plan.name} gives an answer with no columns: select at least one")
    return outputs[plan].names


def _require_writable(job: WritingJob, columns: _Columns, is_last: bool) -> None:
    if not is_last:
        raise ValueError("only a plan's last job can be written: leave out write")
    if columns.schema is not None:
        WRITERS[job.format](columns.schema.empty_table(), io.BytesIO())


def _schema_of(scan: Scan, schemas: Schemas) -> TableSchema:
    if scan.name not in schemas:
        raise ValueError(f"no table {scan.name}: the tables are {', '.join(schemas)}")
    return schemas[scan.name]


def _scanned(scan: Scan, schemas: Schemas) -> _Columns:
    """Return the columns of a scan's table, or refuse the types that the scan declares."""
    table = _schema_of(scan, schemas)
    require_columns(dict(scan.types), table.columns.names)
    if table.provisional:
        return _Columns(table.columns.names)
    for column, declared in scan.types:
        actual = table.columns.field(column).type
        if declared != actual:
            raise ValueError(
                f"column {column} of {scan.name} is {actual}, but is declared as {declared}: "
                "leave it out of `types`, and use cast"
            )
    return _Columns.of(table.columns)


def _mapped(rows: Map, outputs: dict[Job, _Columns], schemas: Schemas) -> _Columns:
    """Work out the columns that a map sends, given those that earlier jobs give."""
    source = rows.source
    columns = _scanned(source, schemas) if isinstance(source, Scan) else outputs[source]
    for mapper in rows.mappers:
        if mapper.side and isinstance(mapper.side.source, Scan):
            scan = mapper.side.source
            require_fixed_size(scan.name, _schema_of(scan, schemas).fixed_size)
        sides = [_mapped(mapper.side, outputs, schemas)] if mapper.side else []
        columns = _result(mapper.function, [columns, *sides])
    if rows.combiner:
        columns = _result(rows.combiner, [columns])
    require_columns(rows.key, columns.names)
    return columns


def _require_like_keys(job: Job, inputs: Sequence[_Columns]) -> None:
    """Refuse keys such as text and numbers, whose rows would never meet in one reducer."""
    keys = [
        [columns.schema.field(name) for name in rows.key]
        for rows, columns in zip(job.maps, inputs, strict=True)
        if columns.schema is not None
    ]
    for column in chain.from_iterable(keys):
        require_comparable(column)
    for other in keys[1:]:
        for pair in zip(keys[0], other, strict=True):
            common_key_type(*pair)


def _result(function: TableFunction, inputs: Sequence[_Columns]) -> _Columns:
    """Work out the columns that a mapper, combiner or reducer makes of these inputs."""
    if function is gather or function is pass_on:
        return inputs[0]
    if isinstance(function, Then):
        return _result(function.sort, [_result(function.reducer, inputs)])
    _require_takes(function, len(inputs))
    if not isinstance(function, Operator):
        return _Columns()
    names = function.output_names(*(each.names for each in inputs))
    schemas = [each.schema for each in inputs if each.schema is not None]
    if len(schemas) < len(inputs):
        return _Columns(names)
    return _Columns.of(function(*(schema.empty_table() for schema in schemas)).schema)


def _require_takes(function: TableFunction, tables: int) -> None:
    """Refuse what is not a function of so many tables."""
    if not callable(function):
        raise TypeError(f"{function} is not a function from tables to a table")
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except ValueError:  # compiled code may not tell
        return
    try:
        signature.bind(*range(tables))
    except TypeError as error:
        name = getattr(function, "__name__", function)
        given = "1 table" if tables == 1 else f"{tables} tables"
        raise TypeError(f"function {name} cannot be called with its {given}: {error}") from None
