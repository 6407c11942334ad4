"""The scheduler of our own clusters has a process of its own."""

import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

import mrbench
from mrbench.errors import MrbenchError
from mrbench.plan import Scan, count, total
from tests.processes import is_over, scheduler_of

pytestmark = pytest.mark.slow

# It has no `if __name__ == "__main__"`, and a child of its own that outlives it.
SCRIPT = """
import os, signal, sys, time, mrbench

with open("ran", "a") as file:
    file.write("once")
with mrbench.open_cluster(nodes=1, progress=False) as held, held.part(1) as cluster:
    if os.fork() == 0:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        sys.stdin.read()
        os._exit(0)
    try:
        print(cluster.client.run_on_scheduler(os.getpid), flush=True)
        time.sleep(600)
    except KeyboardInterrupt:
        print(*cluster.client.run(os.getpid).values(), flush=True)
        time.sleep(600)
"""


def test_the_cluster_outlives_ctrl_c_but_not_its_driver(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    with subprocess.Popen(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as driver:
        try:
            scheduler = psutil.Process(int(driver.stdout.readline()))
            assert scheduler.ppid() == driver.pid
            assert "PRIVATE KEY" not in f"{scheduler.cmdline()} {scheduler.environ()}"
            os.killpg(driver.pid, signal.SIGINT)
            worker = psutil.Process(int(driver.stdout.readline()))
        finally:
            driver.kill()
        assert is_over(scheduler)
        assert is_over(worker)
    assert (tmp_path / "ran").read_text() == "once"


def test_its_death_ends_the_run_and_stores_no_failed_query(least, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mrbench.open_cluster(nodes=1, progress=False) as held:
        with held.part(1) as cluster:
            pid = scheduler_of(cluster.client).pid

        def kill(table):
            if len(table) == 25:  # and not the sample on which a plan's types are checked
                os.kill(pid, signal.SIGKILL)
                time.sleep(600)
            return table

        plan = total("all", Scan("nation").apply(kill), rows=count())
        options = {"cluster": held, "data": least.folder, "maps": 1, "progress": False}
        with pytest.raises(MrbenchError, match=r"scheduler has died: see .*workers\.log"):
            mrbench.run(plans=plan, out="out", **options)
        assert mrbench.load("out").queries.empty
        with pytest.raises(MrbenchError, match="scheduler has died"):
            mrbench.run(queries=6, **options)


def test_a_port_in_use_is_named_before_any_job_is_submitted(loadleveler, least):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        site = loadleveler.site(scheduler_options={"port": taken.getsockname()[1]})
        done = loadleveler.mrbench("run", site, f"--data={least.folder}", status=2)
    assert "cannot listen for workers" in done.stderr
    assert "Address already in use" in done.stderr
