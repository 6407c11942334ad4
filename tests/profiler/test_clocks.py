"""The correction of workers' clocks, on simulated time."""

import pytest

from mrbench.profiler import clocks


def errors_found(monkeypatch, ahead, trips):
    """Each of the trips has the seconds there and the seconds back."""
    driver = [1000.0]
    monkeypatch.setattr(clocks, "now", lambda: driver[0])

    def read_clocks(workers):
        there, back = trips.pop(0)
        readings = {name: driver[0] + there + ahead[name] for name in workers or ahead}
        driver[0] += there + back
        return readings

    return clocks.clock_errors(read_clocks)


def test_a_clock_that_no_round_trip_disproves_is_trusted(monkeypatch):
    assert errors_found(monkeypatch, {"a": 0, "b": 0.05}, [(0.1, 0.1)]) == {"a": 0, "b": 0}


@pytest.mark.parametrize("ahead", [300, -300, 0.2])
def test_a_wrong_clock_is_measured_by_the_quickest_trip(monkeypatch, ahead):
    trips = [(0.1, 0.1), (2, 0.1), (0.1, 3), (0.01, 0.01), (0.5, 0.1), (0.1, 0.3)]
    found = errors_found(monkeypatch, {"right": 0, "wrong": ahead}, trips)
    assert found == pytest.approx({"right": 0, "wrong": ahead})
