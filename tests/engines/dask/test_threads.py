"""Workers with several threads, which one partition of a step must fill and never overfill."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from distributed import get_worker

from mrbench.engines.base import Limits
from mrbench.engines.dask.cluster.local import local_cluster
from mrbench.engines.dask.engine import DaskEngine
from mrbench.engines.inprocess import run_in_process
from mrbench.plan import Job, Scan, count, total
from mrbench.plan.broadcast import broadcast
from mrbench.profiler.tables import tabulate
from mrbench.progress import Progress
from mrbench.queries.tpch.catalog import QUERIES

pytestmark = pytest.mark.slow

THREADS = 10  # more than small tasks of our own operators take
ITEMS = Scan("lineitem").select("l_orderkey")


@pytest.fixture(scope="module")
def threaded(tmp_path_factory):
    with local_cluster(2, tmp_path_factory.mktemp("threads") / "log", threads=THREADS) as cluster:
        yield DaskEngine(cluster, Progress())


@pytest.mark.parametrize("number", [2, 9, 15, 21])
def test_answers_are_those_of_one_thread_and_every_task_has_one_row(threaded, small, number):
    plan = QUERIES[number].plan()
    for each in (plan, broadcast(plan)):
        outcome = threaded.execute(each, small, 53, 23)
        assert outcome.answer == run_in_process(plan, small)
        tables = tabulate(outcome.records, {}, threaded.slots)
        rows = tables.tasks.groupby("stage")["index"].agg(sorted).tolist()
        assert rows == [list(range(stage.tasks)) for stage in outcome.records.stages]
        assert tables.split["unexplained_s"] == pytest.approx(0, abs=1e-6)


def test_a_users_mappers_and_reducers_get_every_thread(threaded, small):
    def meet(table):
        vars(get_worker()).setdefault("meeting", threading.Barrier(THREADS)).wait(60)
        return table

    plan = total("all", Job("moved", [ITEMS.apply(meet).by("l_orderkey")], meet), rows=count())
    outcome = threaded.execute(plan, small, threaded.slots, threaded.slots)
    assert outcome.error is None


def test_executions_that_overlap_share_the_threads(threaded, small):
    def pause(table):
        time.sleep(0.02)
        return table

    plan = total("all", ITEMS.apply(pause), rows=count())
    with threaded.execution_group(4, Limits(60)) as group, ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(lambda _: group.execute(plan, small, 60, 1), range(4)))
    assert {each.answer["rows"][0].as_py() for each in outcomes} == {60_175}
    journals = [journal for each in outcomes for journal in each.records.journals.values()]
    assert max(slot for each in journals for slot in each.entries["slot"].to_pylist()) < THREADS


@pytest.mark.parametrize("ending", ["error", "timeout"])
def test_no_more_tasks_begin_once_an_execution_has_ended(threaded, small, ending):
    def slow(table):
        if ending == "error" and table["l_orderkey"][0].as_py() == 1:
            raise ArithmeticError("planted")
        time.sleep(0.5)
        return table

    plan = total("all", ITEMS.apply(slow), rows=count())
    outcome = threaded.execute(plan, small, 4_000, 1, Limits(1 if ending == "timeout" else None))
    assert outcome.timed_out if ending == "timeout" else outcome.error == "ArithmeticError: planted"
    # The first batch of either worker has 1,000 tasks.
    assert len(tabulate(outcome.records, {}, threaded.slots).tasks.query("phase == 'map'")) < 900


def test_tasks_that_fail_leave_no_rows_in_memory(threaded, small):
    def fail(table):
        time.sleep(0.1)
        raise ArithmeticError("planted")

    def held():
        return sum(threaded.client.run(lambda: pa.total_allocated_bytes()).values())

    threaded.client.run(gc.collect)
    before = held()
    plan = total("all", Scan("lineitem").apply(fail), rows=count())
    assert threaded.execute(plan, small, threaded.slots, 1).error == "ArithmeticError: planted"
    assert held() - before < small.size("lineitem") / 100
