"""Rounds, the budget and retests, on a simulated network with its own clock."""

import math
from collections import Counter
from itertools import combinations, permutations

import pytest

from mrbench.engines.network import pairs
from mrbench.engines.network.streams import Reading
from mrbench.engines.network.survey import measure_network
from mrbench.records.hardware import SCHEMAS

FAST = 1e9


def cluster(hosts, workers=1):
    return {f"n{host}": [f"n{host}:{each}" for each in range(workers)] for host in range(hosts)}


class Simulated:
    """`rate` gets a link and all that are busy, and may return None for no reading."""

    def __init__(self, rate=lambda link, busy: FAST, overhead=0.03):
        self.rate, self.overhead = rate, overhead
        self.now = 0.0
        self.steps = []

    def measure(self, workers, seconds=5, raw_tcp=False):
        return measure_network(workers, self.run, seconds, raw_tcp, lambda: self.now)

    def run(self, streams, raw_tcp, pace):
        busy = {stream.link for stream in streams}
        self.steps.append(busy)
        rates = {link: rate for link in busy if (rate := self.rate(link, busy)) is not None}
        seconds = pace.shortest if min(rates.values(), default=0) > FAST / 20 else pace.longest
        self.now += min(pace.limit, seconds + self.overhead)
        factor = 3 if raw_tcp else 1
        return {link: Reading(factor * rate, 1e-4, seconds) for link, rate in rates.items()}


def by_link(rates, column="bytes_per_s"):
    return rates.links.set_index(["source", "target"])[column].to_dict()


@pytest.mark.parametrize("count", [2, 3, 4, 7, 16])
def test_every_two_hosts_meet_once_and_no_host_twice_in_a_round(count):
    rounds = list(pairs.rounds(cluster(count)))
    assert len(rounds) == pairs.round_count(count) <= count
    met = sorted(tuple(sorted(pair)) for round_ in rounds for pair in round_)
    assert met == list(combinations(sorted(cluster(count)), 2))
    for round_ in rounds:
        assert len({host for pair in round_ for host in pair}) == 2 * len(round_)


def test_all_workers_of_unequal_hosts_take_part():
    streams = pairs.streams_over([("a", "b")], {"a": ["a0", "a1"], "b": ["b0", "b1", "b2"]})
    assert {each.sender for each in streams} == {"a0", "a1"}
    assert {each.receiver for each in streams} == {"b0", "b1", "b2"}


def test_all_at_once_covers_all_pairs_and_loads_every_worker_alike():
    workers = cluster(64, workers=16)
    streams = pairs.streams_among_all(workers)
    assert {each.link for each in streams} == set(permutations(workers, 2))
    for end in ("sender", "receiver"):
        loads = Counter(getattr(each, end) for each in streams)
        assert (len(loads), set(loads.values())) == (1024, {4})


def test_a_healthy_network_is_measured_once_and_no_longer_than_needed():
    network = Simulated()
    rates = network.measure(cluster(4))
    assert by_link(rates) == dict.fromkeys(permutations(cluster(4), 2), FAST)
    assert len(network.steps) == 7 and network.now < 1
    assert rates.links["tcp_bytes_per_s"].isna().all() and not rates.links["retested"].any()
    assert rates.hosts.to_numpy().tolist() == [[host, 3 * FAST, 3 * FAST] for host in cluster(4)]


def test_one_host_has_empty_frames_with_the_stored_columns():
    for name, frame in Simulated().measure(cluster(1, workers=4))._asdict().items():
        assert frame.empty and set(frame) < set(SCHEMAS[name].names)


def test_a_minute_covers_64_hosts_with_raw_tcp():
    rates = Simulated().measure(cluster(64), seconds=60, raw_tcp=True)
    assert by_link(rates, "tcp_bytes_per_s") == dict.fromkeys(
        permutations(cluster(64), 2), 3 * FAST
    )


@pytest.mark.parametrize("slow", [FAST, FAST / 1000])
@pytest.mark.parametrize("count", [63, 1000])
def test_a_sample_gives_every_host_several_partners_both_ways(count, slow):
    network = Simulated(lambda link, busy: slow if "n5" in link else FAST, overhead=0.1)
    links = set(by_link(network.measure(cluster(count))))
    assert network.now <= 5
    assert links == {(target, source) for source, target in links}
    partners = Counter(source for source, _ in links)
    assert len(partners) == count and min(partners.values()) >= 2


def test_partners_come_first_when_calling_the_hosts_takes_most_of_the_time():
    links = Simulated(overhead=1.1).measure(cluster(100)).links
    assert set(links["source"].value_counts()) == {2}


@pytest.mark.parametrize("seconds", [0, 0.1, 1, 5])
def test_the_budget_holds_when_all_is_dead(seconds):
    network = Simulated(lambda link, busy: 0.0, overhead=1)
    assert not network.measure(cluster(8), seconds).links["bytes_per_s"].any()
    assert network.now <= seconds


def test_a_retest_clears_a_link_that_is_slow_only_beside_others():
    def rate(link, busy):
        is_slow = link == ("n0", "n1") or (link == ("n2", "n3") and len(busy) > 1)
        return FAST / 10 if is_slow else FAST

    rates = Simulated(rate).measure(cluster(4))
    assert [link for link, rate in by_link(rates).items() if rate < FAST] == [("n0", "n1")]
    retested = [link for link, again in by_link(rates, "retested").items() if again]
    assert retested == [("n0", "n1"), ("n2", "n3")]


def test_a_bad_hosts_links_do_not_take_all_the_retests():
    unlucky = next(pair for pair in next(pairs.rounds(cluster(64))) if "n5" not in pair)

    def rate(link, busy):
        if "n5" in link:
            return FAST / 10
        return FAST / 3 if link == unlucky and len(busy) > 1 else FAST

    rates = Simulated(rate).measure(cluster(64))
    assert by_link(rates)[unlucky] == FAST
    assert not rates.links.query("source == 'n5'")["retested"].all()


def test_a_lost_worker_leaves_gaps_and_no_low_figures():
    rates = Simulated(lambda link, busy: None if "n0" in link else FAST).measure(cluster(3))
    assert by_link(rates) == {("n1", "n2"): FAST, ("n2", "n1"): FAST}
    assert all(map(math.isnan, rates.hosts["send_bytes_per_s"]))
