"""The shuffle when scratch is slow or fails, and what it leaves behind."""

import asyncio
import gc
import time
from pathlib import Path

import pyarrow as pa
import pytest
from distributed import get_worker

from mrbench.engines.base import Limits
from mrbench.plan import Job, Scan, count, total

pytestmark = pytest.mark.slow

ITEMS = Scan("lineitem")


def once_closed(engine, function):
    """Call a function on each worker once its shuffles have been closed."""

    async def call(dask_worker):
        while dask_worker.extensions["shuffle"].shuffle_runs._runs:
            await asyncio.sleep(0.01)
        return function(dask_worker)

    return list(engine.client.run(call).values())


def test_blocks_are_freed_without_a_garbage_collection(small, engine):
    def held():
        return sum(once_closed(engine, lambda _: pa.total_allocated_bytes()))

    plan = total("all", Job("moved", [ITEMS.by("l_orderkey")], lambda t: t), rows=count())
    engine.client.run(gc.collect)
    before = held()
    assert engine.execute(plan, small, 4, 40).error is None
    assert held() - before < small.size("lineitem") / 100


def test_a_reducer_that_outlasts_its_execution_leaves_no_file(small, engine):
    def outlast(table):
        while get_worker().extensions["shuffle"].shuffle_runs._runs:
            time.sleep(0.01)
        return table

    kept = Job("kept", [Scan("region").by()], outlast)
    plan = total("all", kept.attach(total("rows", kept, rows=count())), n=count())
    assert engine.execute(plan, small, 2, 2, Limits(1)).timed_out
    files = once_closed(engine, lambda each: [*Path(each.local_directory).glob("shuffle-*")])
    assert files == [[], []]
