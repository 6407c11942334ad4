"""The shuffle when scratch is slow or fails, and what it leaves behind."""

import asyncio
import gc
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pytest
from distributed import get_worker

from mrbench.engines.base import Limits
from mrbench.engines.dask.private import shuffle
from mrbench.plan import Job, Scan, count, total

pytestmark = pytest.mark.slow

ITEMS = Scan("lineitem")
ROWS = 60_175


def counted(rows):
    """A job whose one reducer, which is on the first worker, gets all the rows."""
    return Job("all", [rows.by()], lambda table: pa.table({"rows": [len(table)]}))


@contextmanager
def patched(engine, **methods):
    """Replace methods of the shuffle's runs on the workers."""

    def patch(dask_worker):
        dask_worker.patch = pytest.MonkeyPatch()
        for name, method in methods.items():
            dask_worker.patch.setattr(shuffle.Run, name, method)

    engine.client.run(patch)
    try:
        yield
    finally:
        engine.client.run(lambda dask_worker: dask_worker.patch.undo())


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


def test_scratch_that_fails_just_before_the_barrier_gives_its_own_error(small, engine):
    def move_scratch(suffix, dask_worker):
        dask_worker.local_directory = dask_worker.local_directory.removesuffix("/absent") + suffix

    async def come_late(run, run_ids):
        await asyncio.sleep(0.3)
        return await shuffle._core.ShuffleRun.barrier(run, run_ids)

    # The first worker has the only map task and the barrier, and the other a second job's reducer.
    rows = ITEMS.select("l_comment").attach(total("regions", Scan("region"), n=count()))
    plan = Job("second", [rows.by("l_comment")], lambda table: table[:1])
    engine.client.run(move_scratch, "/absent")
    try:
        with patched(engine, barrier=come_late):
            outcome = engine.execute(plan, small, 1, 1)
    finally:
        engine.client.run(move_scratch, "")
    assert outcome.error.startswith("Cannot write to ")


def test_a_slow_disk_holds_up_the_senders(small, engine, tmp_path):
    def store_slowly(run, parcels):
        time.sleep(0.1)
        (tmp_path / str(run.executor._work_queue.qsize())).touch()
        run.spool.store(parcels)

    plan = counted(ITEMS.apply(lambda table: pa.concat_tables([table] * 8)))
    with patched(engine, _store=store_slowly):
        assert engine.execute(plan, small, 8, 1).answer.to_pylist() == [{"rows": 8 * ROWS}]
    assert max(int(path.name) for path in tmp_path.iterdir()) <= 1


def test_a_message_that_is_sent_again_is_answered_only_once_it_is_stored(small, engine):
    first = min(engine.workers)

    def only_from_the_other(table):
        return table[:0] if get_worker().address == first else table[:20_000]

    async def lose_the_first_reply(run, *message):
        run.lost = asyncio.create_task(shuffle._core.ShuffleRun._send(run, *message))
        await asyncio.sleep(0.2)
        return await shuffle._core.ShuffleRun._send(run, *message)

    def store_slowly(run, parcels):
        time.sleep(1 if parcels else 0)
        run.spool.store(parcels)

    with patched(engine, _send=lose_the_first_reply, _store=store_slowly):
        outcome = engine.execute(counted(ITEMS.apply(only_from_the_other)), small, 2, 1)
    assert outcome.answer.to_pylist() == [{"rows": 20_000}]


def test_an_execution_waits_for_earlier_files_to_go_and_the_event_loop_does_not(small, engine):
    def remove_slowly(dask_worker):
        def remove():
            time.sleep(1)
            answered = threading.Event()
            dask_worker.loop.add_callback(answered.set)
            return answered.wait(5)

        dask_worker.removal = shuffle.SCRATCH_THREAD.submit(remove)

    engine.client.run(remove_slowly)
    with engine.execution_group(1, Limits()):
        answered = engine.client.run(lambda dask_worker: dask_worker.removal.result(timeout=0))
    assert list(answered.values()) == [True, True]
