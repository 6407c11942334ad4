import math
import os
import threading
from functools import partial

import psutil
import pytest

from mrbench import children
from mrbench.cgroups import usable_cores
from mrbench.checks import statements
from mrbench.checks.statements import Statement, Unaffordable, run_on_host
from mrbench.experiment.oracle import run_on_hosts
from mrbench.resources import Resources
from mrbench.units import parse_bytes

NAMES = ["threads", "memory_limit", "temp_directory", "autoinstall_known_extensions"]
SETTINGS = "select " + ", ".join(f"current_setting('{name}') as {name}" for name in NAMES)
#: It needs some 200 MB, and cannot spill.
HUNGRY = "select len(list(range)) as n from range(8_000_000)"
ENDLESS = "select sum(hash(range)) from range(100_000_000_000)"


@pytest.fixture(autouse=True)
def no_child_is_left():
    yield
    children.end(statements.CHILD)


def settings_on(engine, dataset):
    with run_on_hosts([Statement(SETTINGS, dataset)], engine, "") as results:
        ((_, rows),) = results
    return rows.to_pylist()[0]


def test_over_a_little_data_duckdb_stays_within_its_workers_memory(small, engine):
    _, worker = min(engine.workers.items())
    found = settings_on(engine, small)
    assert found["threads"] == min(engine.slots, usable_cores())
    assert parse_bytes(found["memory_limit"]) <= worker["memory"] / 2
    assert found["temp_directory"].startswith(worker["scratch"])
    assert found["autoinstall_known_extensions"] is False


@pytest.mark.slow
def test_over_more_it_has_the_hosts_memory_in_a_child_that_ends(small, engine):
    most = statements._MOST_BYTES_IN_A_WORKER
    set_most = partial(setattr, statements, "_MOST_BYTES_IN_A_WORKER")
    engine.client.run(lambda: set_most(0))
    try:
        found = settings_on(engine, small)
    finally:
        engine.client.run(lambda: set_most(most))
    workers = engine.workers.values()
    assert found["threads"] == min(engine.slots, usable_cores())
    assert parse_bytes(found["memory_limit"]) > sum(each["memory"] for each in workers) / 2
    assert not any(psutil.Process(each["pid"]).children() for each in workers)


@pytest.mark.slow
def test_what_a_worker_cannot_hold_gets_the_host_and_is_given_up_only_there(small, tmp_path):
    run = partial(run_on_host, 50_000_000, statement=Statement(HUNGRY, small))
    assert run(Resources(2, 2_000_000_000, tmp_path))["n"].to_pylist() == [8_000_000]
    given_up = run(Resources(1, 50 << 20, tmp_path))
    assert given_up == Unaffordable("does not fit in a node's 50.00 MiB of memory", math.inf)


@pytest.mark.slow
def test_a_child_that_is_killed_as_if_for_its_memory_does_not_fit(small, tmp_path, monkeypatch):
    monkeypatch.setattr(statements, "_MOST_BYTES_IN_A_WORKER", 0)
    pid = children.named(statements.CHILD, tmp_path).call(os.getpid)
    threading.Timer(0.2, psutil.Process(pid).kill).start()
    given_up = run_on_host(10**9, Resources(1, 1 << 30, tmp_path), Statement(ENDLESS, small))
    assert given_up.reason == "does not fit in a node's 1.00 GiB of memory"
    assert not list(tmp_path.iterdir())


def test_a_slow_statement_is_given_up_with_an_estimate_from_its_pace(small, tmp_path):
    statement = Statement(ENDLESS, small, most_seconds=0.5)
    given_up = run_on_host(10**9, Resources(1, 10**9, tmp_path), statement)
    assert 5 < given_up.seconds < math.inf
