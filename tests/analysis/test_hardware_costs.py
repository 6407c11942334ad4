"""A profile names the measured culprits at their cost, and general advice gives way to them."""

import re
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

import mrbench
from mrbench.records.format import SCHEMAS
from mrbench.records.hardware import HardwareMeasurement, write_measurement
from tests.analysis.hardware_frames import cluster, slowed, touching
from tests.runs import made_up

LINKS, HOSTS = cluster(4, noise=0)
BAD_NODE = slowed(LINKS, touching("n2"), 0.01)  # to 10 MB/s
WAITING = {"map_s": 2, "wait_s": 8}


def tasks_of(**seconds):
    """Return three maps on each host. A keyword gives an activity's seconds on n1 to n4."""
    rows = pd.DataFrame({"host": HOSTS["host"], "map_s": 0.5} | seconds)
    rows = pd.concat([rows] * 3).assign(job="scan", kind="map", phase="map", input="part")
    rows = rows.assign(bytes_in=1000, retried=False, worker="", hot_key="")
    return rows.reindex(columns=SCHEMAS["tasks"].names[8:], fill_value=0)


def transfers(seconds, where, slow_s):
    """Return 24 MB for each pair, in so many seconds, or in `slow_s` for the pairs of a query."""
    rows = LINKS[["source", "target"]].assign(bytes=24 * 10**6, seconds=float(seconds))
    return slowed(rows, where, slow_s / seconds, ["seconds"])


@pytest.fixture
def findings(tmp_path):
    def find(spent, links=LINKS, hosts=HOSTS, moved=280e6, tasks=None, earlier=(), **more):
        """Return the findings of a run on four nodes, by kind."""
        now = datetime.now(UTC)
        made_up(
            tmp_path,
            lambda _: spent,
            [{"sf": 1.0, "nodes": 4}],
            repeat=1,
            tasks=tasks_of() if tasks is None else tasks,
            stages={"bytes_crossed": [0, int(moved)], "bytes_shuffled": [0, int(moved)]},
            **more,
        )
        for nodes, hours, other in [*earlier, (4, 1, links)]:
            started = now - timedelta(hours=hours)
            write_measurement(tmp_path, HardwareMeasurement(nodes, started, other, hosts))
        (found,) = mrbench.profile(tmp_path).findings.values()
        return {each.kind: each for each in found}

    return find


def named(found):
    return set(re.findall(r"\bn\d+", " ".join(map(str, found.values()))))


def test_a_bad_link_takes_the_place_of_the_advice_to_get_a_faster_interface(findings):
    found = findings(WAITING, BAD_NODE)
    assert list(found) == ["link", "computing"]
    assert named(found) == {"n2"}
    assert found["link"].share == pytest.approx((70 / 10 - 70 / 1000) / 10)
    assert "costs about 69% of the time" in str(found["link"])


def test_a_link_costs_the_time_that_its_pairs_took_beyond_the_others(findings):
    # What is sent to a slow sender is slow too, since the replies queue behind its data.
    links = slowed(LINKS, "source == 'n2'", 0.01)
    found = findings(WAITING, links, moved=288e6, transfers=transfers(1, touching("n2"), 6))
    assert found["link"].share == pytest.approx(0.5)


def test_a_link_that_went_bad_after_its_measurement_is_named_from_the_shuffles(findings):
    found = findings(WAITING, transfers=transfers(0.1, "source == 'n3'", 7.1))
    assert (list(found), named(found)) == (["link", "computing"], {"n3"})
    assert found["link"].share == pytest.approx(0.7)
    assert "in the run's shuffles" in str(found["link"])


def test_pairs_that_share_a_healthy_link_do_not_accuse_it(findings):
    shared = transfers(0.024, "target == 'n3'", 7.2)  # three senders fill 10 MB/s
    assert named(findings(WAITING, LINKS.assign(bytes_per_s=1e7), transfers=shared)) == set()


def test_equally_slow_links_get_the_general_advice_and_name_no_host(findings):
    found = findings(WAITING, LINKS.assign(bytes_per_s=1e7))
    assert list(found) == ["network", "computing"]
    assert named(found) == set()


def test_bad_links_together_cost_no_more_than_was_spent_waiting(findings, tmp_path):
    findings(WAITING, slowed(LINKS, f"{touching('n1')} or {touching('n2')}", 0.001))
    (found,) = mrbench.profile(tmp_path).findings.values()
    assert [each.share for each in found if each.kind == "link"] == pytest.approx([0.4, 0.4])


def test_a_fault_that_cost_little_is_named_and_hides_nothing(findings):
    found = findings(WAITING, BAD_NODE, moved=1e6)
    assert list(found) == ["network", "computing", "link"]
    assert "costs under 1% of the time" in str(found["link"])


def test_only_the_latest_earlier_measurement_of_the_same_nodes_counts(findings):
    others = [(4, 2, BAD_NODE), (2, 0.5, BAD_NODE), (4, -1, BAD_NODE)]
    assert named(findings(WAITING, earlier=others)) == set()


def test_a_node_that_was_replaced_is_not_accused(findings):
    assert named(findings(WAITING, BAD_NODE, tasks=tasks_of().replace("n2", "n5"))) == set()


@pytest.mark.parametrize(("activity", "accused"), [("send_s", {"n2"}), ("map_s", {"n2", "n3"})])
def test_a_host_behind_a_bad_link_is_slow_only_if_it_computes_slowly(findings, activity, accused):
    tasks = tasks_of(**{activity: [0.5, 0.5, 3, 0.5]})
    assert named(findings(WAITING, BAD_NODE, tasks=tasks)) == accused


def test_slow_cores_are_named_once_at_the_cost_that_the_tasks_show(findings):
    speeds = ["one_core_speed", "all_cores_speed", "slowest_core_speed"]
    hosts = slowed(HOSTS, "host == 'n3'", 0.25, speeds)
    tasks = tasks_of(map_s=[0.5, 0.5, 2, 0.5], kept_idle_s=[0, 0, 4, 0])
    found = findings({"map_s": 3, "straggler_s": 3}, hosts=hosts, tasks=tasks)
    assert list(found) == ["cores", "computing"]
    assert found["cores"].share == pytest.approx(3 * (2 + 4) * 0.75 / 4 / 6)


def test_slow_cores_cost_the_time_of_the_link_that_they_explain(findings):
    speeds = ["one_core_speed", "all_cores_speed", "slowest_core_speed"]
    found = findings(WAITING, BAD_NODE, slowed(HOSTS, "host == 'n2'", 0.25, speeds))
    assert list(found) == ["cores", "computing"]
    assert "costs about 69% of the time" in str(found["cores"])


def test_one_slow_disk_takes_the_place_of_the_advice_to_move_all_scratch(findings):
    hosts = slowed(HOSTS, "host == 'n4'", 0.025, ["write_bytes_per_s"])
    found = findings({"map_s": 2, "spill_s": 8}, hosts=hosts)
    assert list(found) == ["disk", "computing"]
    assert named(found) == {"n4"}
