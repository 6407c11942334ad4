"""Runs of 22 queries with five repeats, on machines that are noisy in different ways.

Each function returns seconds by run, repeat, query and activity. The last run is the one judged.
"""

import numpy as np

from mrbench.analysis.nightly import Night, judgements
from mrbench.analysis.shifts import Timings, shifts

QUERIES, REPEATS = 22, 5
USUAL = np.geomspace(0.03, 0.4, QUERIES)[np.arange(QUERIES) * 7 % QUERIES]
SHARES = np.array([0.45, 0.05, 0.2, 0.3])  # parsing, mapping, the shuffle, scheduling
UNSTEADINESS = np.array([1, 2.5, 2, 4])


def steady(random, runs):
    """Repeats differ by 3 to 8%, a query's runs by 2% more, and whole runs by 3%."""
    spreads = random.uniform(0.03, 0.08, (QUERIES, 1))
    logs = spreads * random.normal(0, 0.7, (runs, REPEATS, QUERIES, 1))
    logs = logs + spreads * random.normal(0, 0.5 * UNSTEADINESS, (runs, REPEATS, QUERIES, 4))
    logs += random.normal(0, 0.02, (runs, 1, QUERIES, 1)) + random.normal(0, 0.03, (runs, 1, 1, 1))
    return USUAL[:, None] * SHARES * np.exp(logs)


def heavy_tails(random, runs):
    """Each activity has heavy tails that last for a whole run, and the speed varies by 8%."""
    logs = random.standard_t(4, (runs, 1, QUERIES, 4)) * [0.02, 0.05, 0.04, 0.08]
    logs += random.normal(0, 0.08, (runs, 1, 1, 1))
    return (SHARES * np.exp(logs)).repeat(REPEATS, axis=1)


def hiccups(random, runs):
    """One execution in ten waits, for 20 ms on average and at times for far longer."""
    seconds = steady(random, runs)
    waits = 0.03 * random.pareto(2.5, seconds.shape[:3])
    seconds[..., 3] += waits * (random.random(waits.shape) < 0.1)
    return seconds


def bursts(random, runs):
    """For a fifth of the time, in spells of about six executions, all takes a third longer."""
    return steady(random, runs) * _spells(random, runs, share=0.2, mean=0.3)


def drift(random, runs):
    """The speed wanders by a quarter, from pass to pass, and some queries feel that more."""
    speed = np.empty(runs * REPEATS)
    speed[0] = random.normal(0, 0.06)
    for at in range(1, len(speed)):
        speed[at] = 0.9 * speed[at - 1] + random.normal(0, 0.06 * np.sqrt(1 - 0.9**2))
    felt = random.uniform(0.6, 1.4, (QUERIES, 1))
    return steady(random, runs) * np.exp(speed.reshape(runs, REPEATS, 1, 1) * felt)


def noisy_night(random, runs):
    """After steady runs, the last has bursts for half of the time, which go to scheduling."""
    seconds = steady(random, runs)
    spells = _spells(random, 1, share=0.5, mean=0.4)
    seconds[-1, :, :, 3] += (spells[0, :, :, 0] - 1) * USUAL
    return seconds


def all_at_once(random, runs):
    """Drift, with bursts and hiccups."""
    seconds = drift(random, runs) * _spells(random, runs, share=0.15, mean=0.25)
    waits = 0.03 * random.pareto(2.5, seconds.shape[:3])
    seconds[..., 3] += waits * (random.random(waits.shape) < 0.05)
    return seconds


def _spells(random, runs, share, mean):
    """Return a factor for each execution, which is 1 outside the spells."""
    count = runs * REPEATS * QUERIES
    spell = (random.random(count) < 1 / 6).cumsum()
    factors = 1 + random.exponential(mean, count + 1) * (random.random(count + 1) < share)
    return factors[spell].reshape(runs, REPEATS, QUERIES, 1)


MACHINES = [steady, heavy_tails, hiccups, bursts, drift, noisy_night, all_at_once]


def false_alarms(machine, random, trials, earlier=10):
    """Return the share of unchanged runs in which anything is found slower."""
    return np.mean([bool(_slower(machine(random, earlier + 1))) for _ in range(trials)])


def catches(machine, random, trials, earlier=10):
    """Return the shares caught of a quarter more: in mapping, in scheduling, and spread evenly."""
    caught = []
    for _ in range(trials):
        seconds = machine(random, earlier + 1)
        usual = np.median(seconds[:-1].sum(axis=3), axis=(0, 1))
        mapping, scheduling, evenly = slowed = random.choice(QUERIES, 3, replace=False)
        seconds[-1, :, mapping, 1] += 0.25 * usual[mapping]
        seconds[-1, :, scheduling, 3] += 0.25 * usual[scheduling]
        seconds[-1, :, evenly] *= 1.25
        found = _slower(seconds)
        caught.append([query in found for query in slowed])
    return dict(zip(["mapping", "scheduling", "evenly"], np.mean(caught, axis=0), strict=True))


def nightly_alarms(machine, random, nights, earlier=10, step=1):
    """Return whether the gate fails on each of the nights after the earlier ones.

    One alarm may bring others, which single trials cannot show. `step` slows all those nights.
    """
    seconds = machine(random, earlier + nights)
    seconds[earlier:] *= step
    judged = judgements(list(map(_SimulatedNight, _timings(seconds))), threshold=0.1)
    return [each.verdict == "slower" for each in judged][earlier:]


class _SimulatedNight(Night):
    def __init__(self, timings):
        self.finished, self.faults = True, []
        self.keys, self.points = ["sf"], [({"sf": 1}, timings)]


def _timings(seconds):
    queries = list(range(QUERIES))
    with_wall = np.concatenate([seconds.sum(axis=3, keepdims=True), seconds], axis=3)
    return [Timings.of(queries, queries, run) for run in with_wall]


def _slower(seconds):
    *earlier, new = _timings(seconds)
    found = shifts(earlier, new, threshold=0.1, points=1)
    return [each.query for each in found if each.direction > 0 and each.is_beyond_noise]
