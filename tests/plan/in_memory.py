"""Runs plans, and DuckDB, on Arrow tables, which costs far less than reading files."""

from dataclasses import replace
from itertools import pairwise

import duckdb
import pyarrow as pa

from mrbench.checks.ranking import DUCKDB_CONFIG
from mrbench.engines.parcels import Parcel
from mrbench.engines.routing import route
from mrbench.engines.spool import Spool
from mrbench.plan import Job
from mrbench.plan.ranges import Sample, Splitters
from mrbench.plan.tables import concatenated


def database(**tables):
    connection = duckdb.connect(config={"threads": 1, **DUCKDB_CONFIG})
    connection.execute("set TimeZone = 'UTC'")
    for name, table in tables.items():
        connection.from_arrow(table).create(name)
    return connection


def run(plan, tables, maps, reduces):
    """Return a plan's answer. Every block is serialised, as in the shuffle."""
    return concatenated(reduced(plan, tables, maps, reduces))


def reduced(plan, tables, maps, reduces):
    """Return what each reducer of a plan's last job gives."""
    outputs = {}

    def mapped(rows, maps):
        source = rows.source
        pieces = outputs[source] if isinstance(source, Job) else _splits(tables, rows, maps)
        for mapper in rows.mappers:
            sides = mapped(mapper.side, 1) if mapper.side else []
            pieces = [mapper.function(piece, *sides) for piece in pieces]
        combiner = rows.combiner
        if isinstance(combiner, Sample):
            combiner = replace(combiner, tasks=len(pieces), reducers=reduces)
        return list(map(combiner, pieces)) if combiner else pieces

    for job in plan.jobs:
        inputs = [
            shuffled(mapped(rows, maps), rows.key, job.reducers(reduces)) for rows in job.maps
        ]
        reducer = job.reducer
        if isinstance(reducer, Splitters):
            reducer = replace(reducer, reducers=reduces)
        outputs[job] = [reducer(*each) for each in zip(*inputs, strict=True)]
    return outputs[plan]


def _splits(tables, rows, maps):
    table = tables[rows.source.name]
    if rows.first_select and maps > 1:  # which a scan may give text to as dictionaries
        for at, column in enumerate(table.schema):
            if column.type == pa.string():
                table = table.set_column(at, column.name, table[at].dictionary_encode())
    bounds = [len(table) * task // maps for task in range(maps + 1)]
    return [table[start:end] for start, end in pairwise(bounds)]


def shuffled(tables, key, reducers):
    """Return each reducer's table, given each map task's."""
    spool = Spool(None, buffer_size=1)
    for index, table in enumerate(tables):
        if len(table) or index == 0:
            packed = Parcel.of(0, route(table, key, reducers)).packed()
            spool.store(spool.add([Parcel.unpacked(packed)]))
    return [spool.read(0, reducer) for reducer in range(reducers)]
