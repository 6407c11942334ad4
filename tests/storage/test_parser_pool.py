"""What a task is charged for Polars' threads."""

import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from mrbench.profiler.meters import Meters
from mrbench.queries.own.line_files import parse_json
from mrbench.storage import parser_pool
from tests.tables import read_table


def cpu_of_each(*tasks):
    """Run the tasks side by side, and return each one's CPU time by a worker's meters."""
    meters = Meters(slots=len(tasks))

    def metered(task):
        before = meters.cpu().task
        task()
        return meters.cpu().task - before

    with ThreadPoolExecutor(len(tasks)) as threads:
        return list(threads.map(metered, tasks))


@pytest.mark.parametrize("syntax", ["tbl", "jsonl"])
def test_the_pools_cpu_time_goes_to_the_tasks_that_parse(small, syntax):
    def parse():
        for _ in range(5):
            if syntax == "tbl":
                read_table(small, "lineitem")
            else:
                parse_json(b'{"a": "b", "c": 1}\n' * 200_000, {"a": "string"})

    def compute():
        until = time.thread_time() + 0.1
        while time.thread_time() < until:
            pass

    before = time.process_time()
    *parsing, computing, sleeping = cpu_of_each(parse, parse, compute, lambda: time.sleep(0.1))
    assert sum(parsing) + computing == pytest.approx(time.process_time() - before, rel=0.15)
    assert (computing, sleeping) == pytest.approx((0.1, 0), abs=0.02)


@pytest.mark.parametrize("pool_threads", [2, 64])
@pytest.mark.parametrize(
    ("pool", "other_tasks", "waited"),
    [(2, 0, 0), (1, 1, 0), (2, 1, 0.5), (1, 3, 0)],
    ids=["idle slots lend theirs", "a core each", "a core too many", "others took the extra"],
)
def test_a_call_waits_out_the_cores_that_its_worker_was_not_given(
    pool, other_tasks, waited, monkeypatch, pool_threads
):
    """A second passes on a worker of two threads, in which these two use so much CPU time."""
    clock = SimpleNamespace(wall=0, pool=0, others=0, slept=0)
    fake = SimpleNamespace(
        perf_counter=lambda: clock.wall,
        process_time=lambda: clock.pool + clock.others,
        thread_time=lambda: 0,
        sleep=lambda seconds: setattr(clock, "slept", seconds),
    )
    monkeypatch.setattr(parser_pool, "time", fake)
    monkeypatch.setattr(parser_pool, "_cpu_of_python_threads", lambda: {1: clock.others})
    monkeypatch.setattr(parser_pool, "_worker_threads", None if pool_threads == 2 else 2)
    with parser_pool.using(pool_threads):
        clock.wall, clock.pool, clock.others = 1, pool, other_tasks
    assert clock.slept == waited
