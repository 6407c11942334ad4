"""Known causes of slowness, for the profiler to find."""

import _socket
import io
import socket
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

from distributed import SchedulerPlugin

from mrbench.plan import Job, Scan, col, count, total
from mrbench.storage.shared import SHARED


def with_mapper(plan, mapper, table="lineitem"):
    """Return the plan with one more mapper wherever it scans the table."""

    @cache  # a job that several others read must stay one job
    def changed_job(job):
        return replace(job, maps=[changed(rows) for rows in job.maps])

    def changed(rows):
        mappers = (replace(each, side=each.side and changed(each.side)) for each in rows.mappers)
        rows = replace(rows, mappers=tuple(mappers))
        if isinstance(rows.source, Job):
            return replace(rows, source=changed_job(rows.source))
        return rows.apply(mapper) if rows.source.name == table else rows

    return changed_job(plan)


def sleeping(seconds, on_host=None):
    def mapper(table):
        time.sleep(seconds if on_host in (None, socket.gethostname()) else 0)
        return table

    return mapper


def skewed_plan(seconds_per_row):
    """Return a plan in which most rows share one key, and the reducer sleeps for each row."""

    def hot(table):
        keys = table["l_orderkey"].to_numpy().copy()
        keys[keys % 5 > 0] = 7
        return table.set_column(0, "l_orderkey", [keys])

    def slow(table):
        time.sleep(seconds_per_row * len(table))
        return table

    rows = Scan("lineitem").select(l_orderkey=col.l_orderkey).apply(hot)
    return total("all", Job("uneven", [rows.by("l_orderkey")], slow), rows=count())


@contextmanager
def slow_reading(client, seconds):
    """Delay the first read of each file that a task opens."""

    def plant(seconds):
        class SlowFile(io.FileIO):
            delay = seconds

            def readinto(self, buffer):
                time.sleep(self.delay)
                self.delay = 0
                return super().readinto(buffer)

        # Set on the one instance, where it hides the class's method.
        if seconds:
            SHARED.open = lambda path, identity: io.BufferedReader(SlowFile(path))
        else:
            del SHARED.open

    client.run(plant, seconds)
    try:
        yield
    finally:
        client.run(plant, 0)


class _SchedulerDelay(SchedulerPlugin):
    name = "scheduler-delay"

    def __init__(self, seconds):
        self.seconds = seconds
        self.slept = 0.0

    def transition(self, key, start, finish, *args, **kwargs):
        if finish == "processing":
            time.sleep(self.seconds)
            self.slept += self.seconds


@contextmanager
def slow_scheduler(client, seconds):
    """Delay each task that the scheduler hands out, and yield a function for the total so far."""
    client.register_plugin(_SchedulerDelay(seconds))
    try:
        yield lambda: client.run_on_scheduler(
            lambda dask_scheduler: dask_scheduler.plugins["scheduler-delay"].slept
        )
    finally:
        client.unregister_scheduler_plugin("scheduler-delay")


@contextmanager
def named_hosts(client):
    """Make each worker claim a host of its own: h0, h1 and so on."""

    def rename(names, dask_worker):
        name = names.get(dask_worker.address)
        socket.gethostname = (lambda: name) if name else _socket.gethostname

    client.run(rename, {address: f"h{at}" for at, address in enumerate(client.nthreads())})
    try:
        yield
    finally:
        client.run(rename, {})
