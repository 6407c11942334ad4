"""What each host moved, and for how long."""

import asyncio
import random
import time
from contextlib import contextmanager

import pyarrow as pa
import pytest

from mrbench.engines.dask.cluster.held import _ClientView
from mrbench.engines.dask.private import io_totals, shuffle
from mrbench.plan import Job, Scan
from mrbench.profiler import io_log
from mrbench.profiler.io_log import Operation, as_frame, host_totals, io_frames
from mrbench.profiler.tables import tabulate
from tests.engines.dask.test_shuffle import patched

HOSTS = {"tls://10.0.0.1:1": "a", "tls://10.0.0.1:2": "a", "tls://10.0.0.2:1": "b"}


@pytest.mark.parametrize("seed", range(3))
def test_seconds_are_the_union_over_a_hosts_workers(seed):
    draw = random.Random(seed)

    def message():
        start = draw.randrange(200)
        step, target = draw.choice([1, 2]), draw.choice("xyz")
        return Operation(
            step, "send", draw.randrange(99), start, start + draw.randrange(20), target
        )

    def expected(**values):
        own = [each for log in logs for each in log if values.items() <= each._asdict().items()]
        moments = {moment for each in own for moment in range(each.start, each.end)}
        return values | {"bytes": sum(each.bytes for each in own), "seconds": len(moments)}

    logs = [[message() for _ in range(count)] for count in (30, 0, 20)]
    totals = host_totals([as_frame(log) for log in logs])
    assert totals.transfers.to_pylist() == [expected(target=each) for each in "xyz"]
    assert totals.io.to_pylist() == [expected(step=each, activity="send") for each in (1, 2)]


def test_rows_name_the_hosts_and_need_the_totals_of_all():
    sent = host_totals([as_frame([Operation(1, "send", 5, 0, 2, "10.0.0.2")])])
    idle = host_totals([as_frame([])])
    io, transfers = io_frames({"10.0.0.1": sent, "10.0.0.2": idle}, HOSTS)
    assert io.to_numpy().tolist() == [[1, "send", "a", 5, 2]]
    assert transfers.to_numpy().tolist() == [["a", "b", 5, 2]]
    assert all(each.empty for each in io_frames({"10.0.0.1": sent}, HOSTS))


@contextmanager
def a_host_for_each_worker(engine):
    """Let each worker's whole address pass for its IP address."""

    def patch():
        changes = pytest.MonkeyPatch()
        for module in (io_log, io_totals, shuffle):
            changes.setattr(module, "ip_of", str)
        return changes

    engine.client.run(lambda dask_worker: setattr(dask_worker, "hosts_patch", patch()))
    own = patch()
    try:
        yield dict(zip(sorted(engine.workers), "ab", strict=True))
    finally:
        own.undo()
        engine.client.run(lambda dask_worker: dask_worker.hosts_patch.undo())


#: Its one reducer is on the first worker.
GATHER = Job("all", [Scan("lineitem").by()], lambda table: pa.table({"rows": [len(table)]}))


@pytest.mark.slow
def test_one_host_records_nothing(small, engine):
    assert engine.execute(GATHER, small, 2, 1).records.io_totals == {}


@pytest.mark.slow
def test_bytes_are_those_of_the_tasks_and_seconds_leave_out_the_receivers_wait(small, engine):
    async def receive_late(run, data):
        await asyncio.sleep(1)
        await shuffle.Run._receive_at_once(run, data)

    async def send_late(run, *message):
        time.sleep(0.1)
        return await shuffle._core.ShuffleRun._send(run, *message)

    def keep_receive():
        shuffle.Run._receive_at_once = shuffle.Run._receive

    engine.client.run(keep_receive)
    with (
        a_host_for_each_worker(engine) as hosts,
        patched(engine, _receive=receive_late, _send=send_late),
    ):
        records = engine.execute(GATHER, small, 2, 1).records
        io, transfers = io_frames(records.io_totals, hosts)
    tasks = tabulate(records, hosts, 2).tasks
    moved = io.set_index(["activity", "host"])["bytes"]
    ((source, target, size, seconds),) = transfers.to_numpy()
    assert (source, target) == ("b", "a")
    assert size == moved["send", "b"] == moved["receive", "a"]
    sent = tasks.query("phase == 'send'").groupby("host")["bytes_out"].sum()
    assert size == pytest.approx(sent["b"], rel=0.01)
    assert moved["write", "a"] == pytest.approx(sent.sum(), rel=0.01)
    assert moved["read"].sum() == small.size("lineitem")
    assert 0.1 <= seconds <= records.seconds - 1


def test_totals_are_collected_through_a_held_clusters_view_of_its_client(engine):
    totals = io_totals.collect_io_totals(_ClientView(engine.client), list(engine.workers), [])
    assert totals == {"127.0.0.1": {}}
