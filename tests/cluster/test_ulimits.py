"""Soft limits on open files and threads are raised, and what hard ones cannot hold is refused."""

import json
import resource
import subprocess
import sys

import pytest

import mrbench
from mrbench.engines.dask.cluster import ulimits
from mrbench.errors import SiteError

SITE = {"scheduler": "loadleveler", "cores": 128, "memory": "256GiB"}

SCRIPT = """
import json, resource, sys, mrbench

def limits():
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]

def pool(dask_worker):
    rpc = dask_worker.rpc
    return rpc.semaphore._value + rpc.open + rpc._n_connecting

with mrbench.open_cluster(nodes=3) as held, held.part(3) as cluster:
    client = cluster.client
    seen = [limits(), client.run_on_scheduler(limits), *client.run(limits).values()]
    seen += client.run(limits, nanny=True).values()
    print(json.dumps([seen, [*client.run(pool).values()]]))
"""


@pytest.mark.slow
def test_three_workers_start_under_a_soft_limit_that_their_nannies_alone_pass(tmp_path):
    shell = 'ulimit -Sn 30 && ulimit -Hn 2000 && exec "$@"'
    command = ["bash", "-c", shell, "bash", sys.executable, "-c", SCRIPT]
    limits, pools = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert (limits, pools) == ([2000] * 8, [1000] * 3)


@pytest.mark.parametrize("start", [mrbench.run, mrbench.open_cluster])
@pytest.mark.parametrize(
    ("hard", "options", "message"),
    [
        ((64, 4096), {"nodes": 2, "threads": 8}, r"each worker needs about 72 open files"),
        ((4096, 512), {"nodes": 1, "threads": 128}, r"694 threads, .* is 512 \(ulimit -Hu\)"),
        ((1024, 4096), {"nodes": 16, "site": SITE}, r"scheduler of 256 .* 1,024 \(ulimit -Hn\)"),
    ],
)
def test_what_the_hard_limits_cannot_hold_is_refused_at_once(
    start, hard, options, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ulimits, "hard_limits", lambda: ulimits.HardLimits(*hard))
    with pytest.raises(SiteError, match=message):
        start(**options)
    assert list(tmp_path.iterdir()) == []


def test_no_limit_holds_any_cluster(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1024, resource.RLIM_INFINITY))
    assert min(ulimits.hard_limits()) > 10**9


@pytest.mark.slow
def test_a_node_raises_its_soft_limit_and_its_hard_one_ends_the_run(loadleveler, least):
    site = loadleveler.site(job_script_prologue=["ulimit -Sn 12", "ulimit -Hn 50"])
    done = loadleveler.mrbench("run", site, f"--data={least.folder}", status=2)
    assert "needs about 56 open files" in done.stderr
    assert "is 50 (ulimit -Hn)" in done.stderr
