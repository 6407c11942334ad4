import os
import threading
from types import SimpleNamespace

import pytest

from mrbench.experiment.hardware import cores, threads
from mrbench.experiment.hardware.cores import measure_cores, plan_cores
from mrbench.experiment.hardware.threads import Done, run_together


@pytest.fixture
def smt(tmp_path):
    """Four cores of two hardware threads: 0 and 4, 1 and 5, and so on."""
    for cpu in range(8):
        folder = tmp_path / f"cpu{cpu}/topology"
        folder.mkdir(parents=True)
        (folder / "thread_siblings_list").write_text(f"{cpu % 4},{cpu % 4 + 4}\n")
    return tmp_path


@pytest.mark.parametrize(
    ("cpus", "count", "passes", "everything"),
    [
        (range(8), 4, [[0, 1, 2, 3], [4, 5, 6, 7]], [0, 1, 2, 3]),
        (range(8), 8, [[0, 1, 2, 3], [4, 5, 6, 7]], [0, 1, 2, 3, 4, 5, 6, 7]),
        (range(8), 3, [[0, 1, 2], [3], [4, 5, 6], [7]], [0, 1, 2]),
        ([0, 1, 4], 3, [[0, 1], [4]], [0, 1, 4]),
        (range(8), 1, [[None]], [None]),
        ([], 2, [[None, None]], [None, None]),
    ],
)
def test_no_pass_has_siblings_or_more_threads_than_the_job(smt, cpus, count, passes, everything):
    assert plan_cores(cpus, count, smt) == (passes, everything)


def test_each_cpu_is_tried_pinned_and_no_other_thread_is(monkeypatch):
    allowed = os.sched_getaffinity(0)
    seen = set()
    monkeypatch.setattr(
        cores.hashlib, "sha512", lambda _: seen.add(frozenset(os.sched_getaffinity(0)))
    )
    before = threading.active_count()
    speeds = measure_cores(plan_cores(allowed, len(allowed)), 0.001)
    assert speeds.by_cpu.keys() == allowed
    assert seen == {frozenset([cpu]) for cpu in allowed}
    assert os.sched_getaffinity(0) == allowed
    assert threading.active_count() <= before


@pytest.mark.parametrize(("is_bound", "speed"), [(False, 100), (True, 50)])
def test_a_busy_process_slows_a_cpu_only_if_bound_to_it(smt, monkeypatch, is_bound, speed):
    def beside_a_process_on_cpu_2(works, _):
        cpus = [work.args[1] for work in works]
        stays = is_bound or len(cpus) == 4
        return [Done(50 if cpu == 2 and stays else 100, 0, 1) for cpu in cpus]

    monkeypatch.setattr(cores, "run_together", beside_a_process_on_cpu_2)
    assert measure_cores(plan_cores(range(4), 4, smt), 1).by_cpu == {
        0: 100,
        1: 100,
        2: speed,
        3: 100,
    }


@pytest.mark.parametrize(("clock", "wait"), [(100, 1), (100.75, 0.25), (102, 0), (40, 1)])
def test_hosts_start_together_but_never_wait_out_a_wrong_clock(monkeypatch, clock, wait):
    slept = []
    monkeypatch.setattr(threads, "time", SimpleNamespace(time=lambda: clock, sleep=slept.append))
    assert threads.call_after(100, 1, lambda: slept[0]) == wait


def test_a_thread_that_fails_before_the_start_frees_the_others_and_is_reported():
    def fail(_):
        raise OSError("no such CPU")

    with pytest.raises(OSError, match="no such CPU"):
        run_together([lambda start: int(start()), fail], 0)
