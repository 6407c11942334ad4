"""A suspension spoils a time. A stall of the task's own making is part of it."""

import ctypes
import subprocess
import sys
import time
from textwrap import dedent

import pytest

from mrbench.engines import standstill


@pytest.mark.slow
def test_a_suspended_process_stands_still():
    script = """
        import os, subprocess, time
        from mrbench.engines import standstill
        standstill.start_watching("test")
        time.sleep(0.1)
        subprocess.run(f"kill -STOP {os.getpid()}; sleep 2; kill -CONT {os.getpid()}", shell=True)
        print(standstill.stop_watching("test"))
    """
    assert float(subprocess.check_output([sys.executable, "-c", dedent(script)])) > 1.5


@pytest.mark.slow
@pytest.mark.parametrize(
    "hold_the_gil",
    [lambda: ctypes.PyDLL(None).sleep(2), lambda: sum(range(150_000_000))],
    ids=["asleep", "computing"],
)
def test_the_watch_keeps_waking_while_a_task_holds_the_gil(monkeypatch, hold_the_gil):
    wake_ups = []
    monkeypatch.setattr(standstill, "_TICK_S", 0.05)
    monkeypatch.setattr(standstill, "_seconds_suspended", lambda _, n: wake_ups.append(n) or 0)
    standstill.start_watching("test")
    time.sleep(0.1)
    hold_the_gil()
    standstill.stop_watching("test")
    assert max(wake_ups) > 50


def test_a_sleep_with_a_wake_up_at_every_other_switch_interval_is_no_standstill():
    wake_ups = int(10 / sys.getswitchinterval() / 2)
    assert standstill._seconds_suspended(10, wake_ups) <= 0
    assert standstill._seconds_suspended(10, 1) > 9.9
