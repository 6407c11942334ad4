import math
from types import SimpleNamespace

import pytest

from mrbench.experiment.hardware import rounds
from mrbench.experiment.hardware.rounds import MOST_RETESTS, Rounds

RATE = "rate", 0


class Bench:
    """Hosts that give these rates in turn, and then the last one, on a clock that trials move."""

    def __init__(self, monkeypatch, shared, **rates):
        self.now = 0
        self.trials = []
        self.rates = {host: list(rates.get(host, [100])) for host in shared}
        self.rounds = Rounds(self.trial, shared, slow=0.4, doubtful=0.75)
        monkeypatch.setattr(rounds, "time", SimpleNamespace(monotonic=lambda: self.now))

    def trial(self, hosts, seconds):
        self.now += seconds
        self.trials.append("".join(hosts))
        given = {host: self.rates[host][0] for host in hosts}
        for host in hosts:
            self.rates[host] = self.rates[host][1:] or self.rates[host]
        return {host: {RATE: rate} for host, rate in given.items() if rate}

    def figures(self, deadline=math.inf):
        self.rounds.measure(10, 0.1, 1)
        while self.rounds.retest(deadline):
            pass
        return {host: rates[RATE] for host, rates in self.rounds.confirmed().items()}


def test_only_hosts_that_share_a_part_take_turns(monkeypatch):
    bench = Bench(monkeypatch, {"a": 1, "b": 1, "c": 2, "d": 3})
    assert bench.figures() == dict.fromkeys("abcd", 100)
    assert bench.trials == ["acd", "b"]


def test_noise_is_retested_away_and_a_slow_host_keeps_its_best(monkeypatch):
    bench = Bench(monkeypatch, dict.fromkeys("abcde"), a=[20, 30, 95], b=[10, 12, 9], c=[70])
    assert bench.figures() == {"a": 95, "b": 12, "c": 70, "d": 100, "e": 100}
    assert [bench.trials.count(host) for host in "abcd"] == [3, 1 + MOST_RETESTS, 2, 1]


def test_of_two_hosts_the_slower_is_retested(monkeypatch):
    assert Bench(monkeypatch, dict.fromkeys("ab"), a=[20, 90]).figures() == {"a": 90, "b": 100}


@pytest.mark.parametrize(("rates", "deadline"), [([10], 0), ([10, None], math.inf)])
def test_one_trial_alone_accuses_nobody(monkeypatch, rates, deadline):
    bench = Bench(monkeypatch, dict.fromkeys("abc"), a=rates, b=[70])
    assert bench.figures(deadline) == {"b": 70, "c": 100}


def test_load_that_rises_on_a_shared_part_accuses_nobody(monkeypatch):
    bench = Bench(monkeypatch, dict.fromkeys("abc"), a=[100, 30], b=[100, 30], c=[30])
    assert bench.figures() == {"a": 100, "b": 100}


@pytest.mark.parametrize(("deadline", "kept"), [(7, False), (8, True)])
def test_on_a_shared_part_a_slow_host_counts_only_beside_a_peer(monkeypatch, deadline, kept):
    bench = Bench(monkeypatch, dict.fromkeys("abc"), a=[10])
    assert ("a" in bench.figures(deadline)) == kept
    assert bench.trials == [*"abcaca", *"c" * kept]


def test_a_thousand_hosts_on_one_file_server_are_sampled_within_the_budget(monkeypatch):
    bench = Bench(monkeypatch, dict.fromkeys(map(str, range(1, 1001))))
    assert len(bench.figures(deadline=20)) in range(195, 201)
    assert bench.now <= 20
