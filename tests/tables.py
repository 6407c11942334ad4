"""Data sets of a few rows, written out in the tests that need them."""

import tempfile
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from mrbench.checks import reference, views
from mrbench.checks.compare import difference
from mrbench.engines.inprocess import run_in_process
from mrbench.plan.broadcast import broadcast
from mrbench.queries.tpch.catalog import QUERIES
from mrbench.queries.tpch.data.discover import open_dataset
from mrbench.queries.tpch.schema import FIXED_SIZE, TABLES
from mrbench.storage import scan


def read_table(dataset, name):
    (whole,) = dataset.splits(name, 1)
    return pa.concat_tables(scan.Reader(whole, TABLES[name].names))


def dbgen(table):
    lines = pc.binary_join_element_wise(*(each.cast("string") for each in table.columns), "\n", "|")
    return "".join(lines.to_pylist()).encode()


def write_text(table, path):
    path.write_bytes(dbgen(table))


def tiny(folder, **tables):
    """Rows are dicts of the columns that matter. A table left out gets one row of defaults."""
    folder.mkdir(exist_ok=True)
    for name, schema in TABLES.items():
        defaults = {field.name: _default(field.type) for field in schema}
        rows = [defaults | row for row in tables.get(name, [{}])]
        for key in range(100 + len(rows), 100 + FIXED_SIZE.get(name, 0)):  # nothing refers to these
            rows.append(defaults | {schema.names[0]: key, schema.names[1]: "filler"})
        assert all(row.keys() == defaults.keys() for row in rows)
        lines = ("".join(f"{value}|" for value in row.values()) + "\n" for row in rows)
        (folder / f"{name}.tbl").write_text("".join(lines))
    return open_dataset(folder)


def _default(kind):
    if pa.types.is_decimal(kind):
        return "0.00" if kind.precision == 3 else "1.00"
    if pa.types.is_date(kind):
        return "1994-06-01"
    return 1 if pa.types.is_integer(kind) else "x"


def reference_for(dataset, sql):
    with (
        tempfile.TemporaryDirectory() as scratch,
        views.connect(dataset, Path(scratch), threads=1) as connection,
    ):
        return reference.answer(connection, sql, dataset.schemas)


def answer(dataset, number, maps=3, reduces=4, **overrides):
    """A query's rows as tuples, once DuckDB agrees with them."""
    query = replace(QUERIES[number], domains={})  # made-up rows may hold any value
    parameters = query.parameters(overrides=overrides)
    table = run_in_process(query.plan(**parameters), dataset, maps, reduces)
    assert difference(table, reference_for(dataset, query.sql(parameters))) is None
    assert run_in_process(broadcast(query.plan(**parameters)), dataset, maps, reduces) == table
    return [tuple(row.values()) for row in table.to_pylist()]
