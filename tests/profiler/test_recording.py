"""Planted causes on real workers. A planted delay is a lower bound, which no noise can break."""

import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from distributed import SchedulerPlugin
from tornado.ioloop import PeriodicCallback

from mrbench.engines.dask.private import worker
from mrbench.plan import Job, Scan, count, join, total
from mrbench.plan.broadcast import broadcast
from mrbench.profiler import clocks, journal
from mrbench.profiler.meters import Meters
from mrbench.profiler.order import StageSpec
from mrbench.profiler.tables import TaskRecords, tabulate
from mrbench.queries.tpch.catalog import QUERIES
from mrbench.records.format import IN_TASKS
from tests import planted
from tests.tables import read_table

ITEMS = Scan("lineitem").select("l_orderkey", "l_linenumber")
Q14 = QUERIES[14].plan()


@pytest.fixture
def profiled(engine, small):
    def run(plan, maps=4, reduces=2):
        outcome = engine.execute(plan, small, maps, reduces)
        assert outcome.error is None
        return tabulate(outcome.records, dict.fromkeys(engine.workers, "host"), engine.slots)

    return run


def assert_booked(tables, component, activity, seconds):
    """The delay is in that activity, and in no other too, since the parts add up."""
    assert tables.split[component] >= tables.split[activity] >= 0.9 * seconds
    assert tables.split["unexplained_s"] == pytest.approx(0, abs=1e-6)


def stage(tables, job, kind, input=""):
    return tables.stages.set_index(["job", "kind", "input"]).loc[job, kind, input]


@pytest.mark.slow
def test_a_delay_in_a_mapper_is_processing_in_that_stage(profiled):
    tables = profiled(planted.with_mapper(Q14, planted.sleeping(1)), maps=2)
    assert_booked(tables, "processing_s", "map_s", 1)
    slowed = stage(tables, "sold", "map", "lineitem")
    assert slowed["map_s"] >= 0.9
    assert slowed["busy_s"] - slowed["cpu_s"] >= 2 * 0.9  # sleeping takes no CPU


@pytest.mark.slow
def test_a_delay_in_reading_is_data_management(profiled, engine):
    with planted.slow_reading(engine.client, 1):
        tables = profiled(QUERIES[6].plan(), maps=2)
    assert_booked(tables, "data_s", "read_s", 1)


@pytest.mark.slow
def test_a_delay_in_the_scheduler_is_system_management(profiled, engine):
    with planted.slow_scheduler(engine.client, 0.4) as slept:
        tables = profiled(Q14, maps=1)
        assert_booked(tables, "system_s", "schedule_s", slept())


@pytest.mark.slow
def test_waiting_for_a_straggler_is_apart_from_scheduler_delay(profiled, tmp_path):
    def first_outlasts_the_second(table):
        if table["l_orderkey"][0].as_py() != 1:
            (tmp_path / "second").touch()
            return table
        while not (tmp_path / "second").exists():
            time.sleep(0.01)
        time.sleep(2)
        return table

    tables = profiled(total("all", ITEMS.apply(first_outlasts_the_second), rows=count()), maps=2)
    assert_booked(tables, "system_s", "straggler_s", 0.8)  # one slot of two, less its sending


@pytest.mark.slow
def test_every_task_has_its_times_and_they_add_up(profiled):
    tables = profiled(QUERIES[9].plan())
    tasks = tables.tasks
    assert tasks[IN_TASKS].sum(axis=1).tolist() == pytest.approx(tasks["seconds"].tolist())
    assert (tasks[IN_TASKS] >= 0).all(axis=None)
    spent = tasks.groupby("phase")[IN_TASKS].sum() > 0
    assert spent.loc["map", ["read_s", "parse_s", "map_s", "combine_s"]].all()
    assert spent.loc["send", ["partition_s", "send_s"]].all()
    assert spent.loc["receive", "spill_s"]
    assert spent["reduce_s"][spent["reduce_s"]].index.tolist() == ["reduce"]
    assert tables.split["wait_s"] > 0
    assert (tasks["cpu_s"][tasks["phase"] != "barrier"] > 0).all()


@pytest.mark.slow
def test_cpu_time_includes_the_parser_and_peak_memory_a_freed_buffer(profiled):
    def hungry(table):
        np.ones(50_000_000).sum()
        return table

    everything = Scan("lineitem").apply(lambda table: table.select([0]))
    plan = total("all", Job("hungry", [everything.by()], hungry), rows=count())
    tables = profiled(plan, maps=1)
    scan, reduce = stage(tables, "hungry", "map", "lineitem"), stage(tables, "hungry", "reduce")
    assert scan["cpu_s"] > 0.01  # no core parses 7 MB sooner
    assert reduce["peak_memory"] > stage(tables, "all", "map", "hungry")["peak_memory"] + 3e8


@pytest.mark.slow
def test_a_retried_task_is_marked_and_counted_once(profiled, engine, small, tmp_path):
    class Forgiving(SchedulerPlugin):
        name = "forgiving"

        def update_graph(self, scheduler, *, tasks, **_):
            for key in tasks:
                scheduler.tasks[key].retries = 1

    def fail_once(table):
        if table["l_orderkey"][0].as_py() == 1 and not (tmp_path / "failed").exists():
            (tmp_path / "failed").touch()
            raise OSError
        return table

    engine.client.register_plugin(Forgiving())
    try:
        tables = profiled(total("all", ITEMS.apply(fail_once), rows=count()))
    finally:
        engine.client.unregister_scheduler_plugin("forgiving")
    assert tables.tasks.query("retried")[["phase", "index"]].to_numpy().tolist() == [["map", 0]]
    scan = stage(tables, "all", "map", "lineitem")
    assert (scan["tasks"], scan["retried"]) == (4, 1)
    assert (scan["rows_in"], scan["bytes_in"]) == (
        len(read_table(small, "lineitem")),
        small.size("lineitem"),
    )


@pytest.mark.slow
def test_spill_is_what_dask_wrote(profiled, engine):
    def set_target(target, dask_worker):
        before, dask_worker.data.fast.n = dask_worker.data.fast.n, target
        return before

    def written(dask_worker):
        return dask_worker.data.cumulative_metrics["disk-write", "bytes"]

    plan = QUERIES[15].plan()  # its view is read twice, so Dask holds it
    assert profiled(plan).stages["bytes_spilled"].sum() == 0
    before = sum(engine.client.run(written).values())
    target = min(engine.client.run(set_target, 1).values())
    try:
        spilled = profiled(plan).stages["bytes_spilled"].sum()
    finally:
        engine.client.run(set_target, target)
    assert spilled == sum(engine.client.run(written).values()) - before > 0


@pytest.mark.parametrize("ahead", [300, pytest.param(-300, marks=pytest.mark.slow)])
def test_a_clock_that_is_minutes_off_moves_no_task_out_of_its_execution(engine, small, ahead):
    def set_clock(ahead):
        wrong = SimpleNamespace(**vars(time) | {"time": lambda: time.time() + ahead})
        journal.time = clocks.time = worker.time = wrong if ahead else time

    one = [min(engine.workers)]
    engine.client.run(set_clock, ahead, workers=one)
    try:
        outcome = engine.execute(Q14, small, 2, 2)
    finally:
        engine.client.run(set_clock, 0, workers=one)
    tasks = tabulate(outcome.records, {}, engine.slots).tasks
    assert tasks["worker"].nunique() == 2
    error = 0.01 * abs(ahead)  # test_clocks.py checks the correction exactly
    assert -error < tasks["start"].min() < tasks["end"].max() < outcome.records.seconds + error


@pytest.mark.slow
def test_none_of_more_tasks_than_dask_would_remember_is_lost(engine):
    many = 110_000

    def record(firsts, dask_worker):
        journal.begin(["many"], time.perf_counter(), Meters())
        for index in range(firsts[dask_worker.address], many, 2):
            with journal.recording(journal.StageId("many", 0, "map"), index) as task:
                task.entry["rows_in"] = index
        return journal.drain(["many"])["many"]

    journals = engine.client.run(record, dict(zip(engine.workers, [0, 1], strict=True)))
    stages = [StageSpec(1, "j", "map", "part", "", many, ())]
    tables = tabulate(TaskRecords(1000, done=1000, stages=stages, journals=journals), {}, 2)
    assert sorted(tables.tasks["index"]) == list(range(many))
    assert tables.stages[["tasks", "rows_in"]].to_numpy().tolist() == [[many, sum(range(many))]]


@contextmanager
def busy_event_loops(client):
    """As when blocks pour in: each worker's background thread works half of the time."""

    def start(dask_worker):
        def spin():
            until = time.perf_counter() + 0.01
            while time.perf_counter() < until:
                pass

        dask_worker.periodic_callbacks["spin"] = PeriodicCallback(spin, 20)
        dask_worker.periodic_callbacks["spin"].start()

    client.run(start)
    try:
        yield
    finally:
        client.run(lambda dask_worker: dask_worker.periodic_callbacks.pop("spin").stop())


@pytest.mark.slow
def test_a_blocked_task_keeps_its_time_while_its_worker_moves_blocks(profiled, engine):
    plan = planted.with_mapper(QUERIES[6].plan(), planted.sleeping(1))
    with planted.slow_reading(engine.client, 1), busy_event_loops(engine.client):
        scans = profiled(plan, maps=2).tasks.query("phase == 'map'")
    assert (scans["read_s"] >= 1).all()
    assert (scans["map_s"] >= 0.95).all()


@pytest.mark.parametrize(
    ("seconds", "cpu", "background", "lost"),
    [(3, 2, 1, 1), (2, 2, 1, 0), (3, 0, 1, 0), (5, 2, 1, 0.5), (0, 0, 0, 0)],
    ids=["one core", "a core each", "asleep", "half asleep", "no time"],
)
def test_a_task_loses_time_to_the_background_only_while_it_wants_the_core(
    seconds, cpu, background, lost
):
    assert journal._lost_to_background(seconds, cpu, background) == lost


@pytest.mark.slow
def test_a_broadcast_side_is_counted_once_for_each_worker_that_fetches_it(profiled):
    parts = Scan("part").select("p_partkey", "p_name").by("p_partkey", small=True)
    sold = join("sold", Scan("lineitem").select("l_partkey").by("l_partkey"), parts)
    plan = total("all", sold, rows=count())
    assert profiled(plan, maps=6).stages["bytes_fetched"].sum() == 0
    tables = profiled(broadcast(plan), maps=6)
    side = stage(tables, "sold_side", "reduce")["bytes_out"]
    assert stage(tables, "all", "map", "lineitem")["bytes_fetched"] == side > 50_000
    assert tables.stages["bytes_crossed"].sum() == 0
