"""What is particular to the in-process engine. test_contract.py has the rest."""

import threading

import pyarrow as pa
import pytest

import mrbench
from mrbench.engines.inprocess import InProcessEngine, run_in_process
from mrbench.plan import Job, Scan, order


def test_a_timed_execution_runs_its_tasks_in_the_calling_thread(small):
    threads = []

    def note_thread(table):
        threads.append(threading.current_thread())
        return table

    plan = Job("all", [Scan("region").apply(note_thread).by()], note_thread)
    assert len(InProcessEngine().execute(plan, small, 2, 2).answer) == 5
    assert threads == [threading.current_thread()] * 3


@pytest.mark.parametrize(
    "run",
    [
        run_in_process,
        lambda plan, data: InProcessEngine().compute(plan, data),
        lambda plan, data: mrbench.evaluate(mrbench.Plan(lambda: plan), data=data.folder),
    ],
    ids=["run_in_process", "compute", "evaluate"],
)
def test_a_users_exception_keeps_its_traceback(least, run):
    def users_mapper(table):
        if len(table):
            raise ArithmeticError("planted")
        return table

    with pytest.raises(ArithmeticError, match="planted") as raised:
        run(order("all", Scan("region").apply(users_mapper), by=["r_name"]), least)
    assert raised.traceback[-1].name == "users_mapper"


def test_a_users_mapper_sees_its_tasks_whole_table_however_it_is_read(small, monkeypatch):
    monkeypatch.setattr("mrbench.storage.text._BLOCK", 100_000)
    keys = Scan("lineitem").select("l_orderkey")
    sizes = keys.apply(lambda table: pa.table({"rows": [len(table)]}))
    answer = run_in_process(order("all", sizes, by=["rows"]), small, maps=2)
    assert (len(answer), sum(answer["rows"].to_pylist())) == (2, 60_175)
