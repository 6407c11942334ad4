"""Every second for which nodes are held is counted, and none twice. See also test_slurm.py."""

import time
from types import SimpleNamespace

import pytest

import mrbench
from mrbench.cluster.jobs import NOT_LISTED_YET
from mrbench.cluster.node import Node
from mrbench.cluster.schedulers import JobState
from mrbench.engines.dask.cluster import local
from mrbench.experiment.options.groups import PlacementOptions
from mrbench.experiment.placement import place
from mrbench.progress import Progress

WAITING, RUNNING, ENDED = (JobState(phase, "") for phase in ("waiting", "running", "ended"))


def told(phase, elapsed):
    return JobState(phase, "", elapsed=elapsed)


@pytest.mark.parametrize(
    ("looks", "held"),
    [
        ({10: WAITING, 20: WAITING}, 0),
        ({10: WAITING, 20: RUNNING, 50: ENDED, 60: ENDED}, 40),
        ({10: ENDED, 20: WAITING, 30: RUNNING}, 80),  # at first the queue did not list it
        ({10: WAITING, 40: told("running", 5)}, 65),
        ({10: told("running", 5), 90: told("ended", 30), 95: ENDED}, 30),
        ({10: told("running", 5), 20: told("waiting", 12), 90: told("running", 14)}, 24),
        ({10: told("running", 5), 20: told("waiting", 0), 90: told("running", 4)}, 15 + 14),
        ({10: told("running", 5), 20: told("ending", 0), 30: told("waiting", 0)}, 15),
        ({10: told("running", 5), 20: told("ending", 12), 30: told("ended", 12)}, 12),
        ({10: RUNNING, 20: NOT_LISTED_YET}, 100),
        ({10: RUNNING, 20: None}, 100),
    ],
)
def test_a_job_is_timed_by_what_the_queue_says_at_each_look(monkeypatch, looks, held):
    monkeypatch.setattr(time, "time", lambda: now)
    now = 0
    node = Node("node1")
    for now, state in looks.items():  # noqa: B007
        node.update_running_time(state)
        if state and state.phase == "running":
            node.mark_joined()
    now = 100
    assert node.node_seconds() == held


@pytest.mark.slow
def test_runs_on_a_held_cluster_share_all_its_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clock = SimpleNamespace(now=1)
    monkeypatch.setattr("mrbench.cluster.base.time", SimpleNamespace(time=lambda: clock.now))
    wait_for_workers = local._wait_for

    def taking_100_s(*arguments):
        clock.now += 100
        wait_for_workers(*arguments)

    monkeypatch.setattr(local, "_wait_for", taking_100_s)
    with mrbench.open_cluster(nodes=1, progress=False) as cluster:
        with cluster.part(1) as first:
            clock.now += 5
        clock.now += 20
        cluster.resize(1)
        with cluster.part(1) as second:
            clock.now += 7
    assert (first.node_seconds(), second.node_seconds()) == (100 + 5, 20 + 100 + 7)


@pytest.mark.slow
def test_the_small_job_of_a_submitted_run_counts_as_its_share_of_a_node(loadleveler, monkeypatch):
    monkeypatch.setenv("MRBENCH_JOB_BEGAN", str(time.time() - 40_000))
    site = loadleveler.site_keys | {"cores": 4, "processes": 1}
    placement = place(PlacementOptions(site=site), Progress(quiet=True))
    clusters = []
    for _ in range(2):
        with placement.start(1, loadleveler.folder) as cluster:
            clusters.append(cluster)
    first, second = (each.node_seconds() for each in clusters)
    assert (10_000 < first < 11_000, 0 < second < 1_000) == (True, True)
    assert [each.node_seconds() for each in clusters] == [first, second]
