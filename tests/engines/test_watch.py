"""A suspension spoils a time. A stall of the task's own making is part of it."""

import subprocess
import sys
from textwrap import dedent

import pytest


def standstill(action):
    script = f"""
        import ctypes, os, signal, subprocess, time
        from mrbench.engines.dask import watch
        watch.start_pulse("test")
        time.sleep(0.1)
        {action}
        print(watch.stop_pulse("test"))
    """
    return float(subprocess.check_output([sys.executable, "-c", dedent(script)]))


def test_a_suspended_process_stands_still():
    waker = "subprocess.Popen(f'kill -STOP {os.getpid()}; sleep 3; kill -CONT {os.getpid()}'"
    assert standstill(f"{waker}, shell=True).wait()") > 2.5


@pytest.mark.parametrize(
    "holding",
    ["ctypes.PyDLL(None).sleep(3)", "sum(range(200_000_000))"],
    ids=["asleep", "computing"],
)
def test_a_long_hold_of_the_gil_is_no_standstill(holding):
    assert standstill(holding) < 1.5
