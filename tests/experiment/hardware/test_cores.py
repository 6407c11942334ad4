import os
import threading

import pytest

from mrbench.experiment.hardware import cores
from mrbench.experiment.hardware.cores import measure_cores, plan_cores
from mrbench.experiment.hardware.threads import run_together


@pytest.fixture
def smt(tmp_path):
    """Four cores of two hardware threads: 0 and 4, 1 and 5, and so on."""
    for cpu in range(8):
        folder = tmp_path / f"cpu{cpu}/topology"
        folder.mkdir(parents=True)
        (folder / "thread_siblings_list").write_text(f"{cpu % 4},{cpu % 4 + 4}\n")
    return tmp_path


@pytest.mark.parametrize(
    ("cpus", "threads", "passes", "everything"),
    [
        (range(8), 4, [[0, 1, 2, 3], [4, 5, 6, 7]], [0, 1, 2, 3]),
        (range(8), 8, [[0, 1, 2, 3], [4, 5, 6, 7]], [0, 1, 2, 3, 4, 5, 6, 7]),
        (range(8), 3, [[0, 1, 2], [3], [4, 5, 6], [7]], [0, 1, 2]),
        ([0, 1, 4], 3, [[0, 1], [4]], [0, 1, 4]),
        (range(8), 1, [[None]], [None]),
        ([], 2, [[None, None]], [None, None]),
    ],
)
def test_no_pass_has_siblings_or_more_threads_than_the_job(smt, cpus, threads, passes, everything):
    assert plan_cores(cpus, threads, smt) == (passes, everything)


def test_each_cpu_is_tried_pinned_and_no_other_thread_is(monkeypatch):
    allowed = os.sched_getaffinity(0)
    seen = set()
    monkeypatch.setattr(
        cores.hashlib, "sha512", lambda _: seen.add(frozenset(os.sched_getaffinity(0)))
    )
    threads = threading.active_count()
    speeds = measure_cores(plan_cores(allowed, len(allowed)), 0.001)
    assert speeds.by_cpu.keys() == allowed
    assert seen == {frozenset([cpu]) for cpu in allowed}
    assert os.sched_getaffinity(0) == allowed
    assert threading.active_count() <= threads


def test_a_thread_that_fails_before_the_start_frees_the_others_and_is_reported():
    def fail(_):
        raise OSError("no such CPU")

    with pytest.raises(OSError, match="no such CPU"):
        run_together([lambda start: int(start()), fail], 0)
