import io
import json

import numpy as np
import pandas as pd
import pytest

import mrbench
from mrbench.analysis import significance
from mrbench.analysis.exports import csv
from mrbench.analysis.noise import drift, spread
from mrbench.cli.main import main
from tests.runs import grid, made_up

POINT = grid([1], [2])


def usual(row):
    return {"read_s": 1, "map_s": 2, "wait_s": 1}


def slow_reading(seconds):
    return lambda row: usual(row) | ({"read_s": 1 + seconds} if row["query"] == 9 else {})


@pytest.fixture
def compared(tmp_path, capsys):
    def run(new, *options, status=0, repeat=5, noise=0.03, **changes):
        shared = {"queries": [1, 6, 9], "repeat": repeat, "noise": noise}
        made_up(tmp_path / "base", usual, POINT, **shared)
        made_up(tmp_path / "new", new, changes.pop("points", POINT), **shared, seed=1, **changes)
        assert main(["compare", str(tmp_path / "base"), str(tmp_path / "new"), *options]) == status
        printed = capsys.readouterr()
        return printed.out if options else " ".join((printed.out + printed.err).split())

    return run


def simulated(random, slowdown):
    """22 queries with five repeats, and noise within a run, between runs and between both."""
    sides = {}
    for side in ("base", "new"):
        logs = random.normal(0, random.uniform(0.02, 0.07, 22), (5, 22))
        logs += random.normal(0, 0.025) + random.normal(0, 0.015, 22)
        logs += 0.5 * (random.random((5, 22)) < 0.02)  # a hiccup
        spreads = [spread(each) for each in np.exp(logs.T)]
        sides |= {f"repeats_{side}": 5, f"spread_{side}": spreads}
        sides[side] = np.exp(np.median(logs, axis=0))
    ratio = sides["new"] / sides["base"] * np.append(slowdown, [1] * 21)
    return significance.Test(0.1, 23).judge(pd.DataFrame(sides | {"ratio": ratio}), 0.03)["verdict"]


def test_noise_seldom_raises_an_alarm_and_a_quarter_more_usually_does():
    random = np.random.default_rng(0)
    assert sum((simulated(random, 1) == "slower").any() for _ in range(300)) <= 15
    assert sum(simulated(random, 1.25)[0] == "slower" for _ in range(100)) >= 80


def test_a_slowdown_exits_1_and_is_traced(compared):
    text = compared(slow_reading(1), status=1, environment={"dask": "2"})
    assert "SLOWER data +" in text
    assert "s in scan: map part" in text
    assert "dask: 1 -> 2" in text
    assert text.endswith("Slower by over 10%: Q9.")


def test_a_significant_change_under_the_threshold_is_no_alarm(compared):
    rows = json.loads(compared(slow_reading(0.3), "--json", "--noise=0", noise=0.001))["table"]
    assert (rows[2]["query"], rows[2]["verdict"]) == (9, "same")
    assert rows[2]["low"] > 1.05


def test_a_gain_is_no_alarm(compared):
    rows = pd.read_csv(io.StringIO(compared(slow_reading(-0.99), "--csv")))
    assert rows["verdict"][2] == "faster"


def test_one_repeat_cannot_tell_and_says_how_many_would(compared):
    text = compared(slow_reading(1), repeat=1)
    assert "Too few repeats to tell for Q1, Q6, Q9 and the total: both runs need --repeat" in text


def test_the_repeats_asked_for_are_just_enough():
    def judged(repeats):
        counts = dict.fromkeys(["repeats_base", "repeats_new"], repeats)
        rows = pd.DataFrame(counts | {"spread_base": 0.1, "spread_new": 0.1, "ratio": [1.25] * 22})
        return significance.Test(0.1, 22).judge(rows, 0.03).iloc[0]

    needed = judged(2)["repeats_needed"]
    assert [judged(n)["verdict"] for n in (needed - 1, needed)] == ["unclear", "slower"]


def test_passes_that_drift_together_count_as_noise_between_runs():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"repeat": np.arange(8000) // 4, "query": np.arange(8000) % 4})
    own, shared = random.normal(0, 0.2, 8000), random.normal(0, 0.2, 2000).repeat(4)
    assert drift(rows.assign(seconds=np.exp(own + shared))) == pytest.approx(0.2, 0.1)
    assert drift(rows.assign(seconds=np.exp(own))) < 0.04


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fingerprint": "other"}, "unlike data at sf 1"),
        ({"format": "parquet"}, "unlike data formats: tbl against parquet"),
        ({"parameters": '{"color": "red"}'}, "color=green against color=red"),
        ({"workload": 2}, "unlike workload versions: 1 against 2"),
        ({"points": grid([3], [2])}, "SFs are 1 against 3"),
    ],
)
def test_unlike_work_is_refused(compared, changes, message):
    assert message in compared(usual, status=2, **changes)


def test_other_nodes_are_compared_and_named(compared):
    assert "--nodes: 2 -> 4" in compared(usual, points=grid([1], [4]))


def test_a_failed_query_is_named_and_left_out_of_both_totals(compared):
    text = compared(lambda row: None if row["query"] == 6 else usual(row), noise=0)
    assert "In the new run, Q6: failed." in text
    assert "Total of 2 8.000 8.000" in text


def test_csv_keeps_text_from_being_a_formula():
    table = pd.DataFrame({"job": ["=1+1", " @x", "-a", "a=b", None], "moved": -1.5})
    assert csv(table).splitlines()[1:] == [
        "'=1+1,-1.5",
        "' @x,-1.5",
        "'-a,-1.5",
        "a=b,-1.5",
        ",-1.5",
    ]


def test_extra_p_gets_every_query_at_every_point_of_what_was_varied(tmp_path):
    def seconds(row):
        return None if (row["query"], row["nodes"]) == (6, 4) else 8 / row["nodes"]

    results = made_up(tmp_path, seconds, grid([1], [2, 4]), queries=[1, 6], repeat=1)
    lines = map(json.loads, mrbench.export(results, to="extrap").splitlines())
    assert [each for each in lines if each["metric"] == "time"] == [
        {"params": {"nodes": nodes}, "callpath": "Q1", "metric": "time", "value": 8 / nodes}
        for nodes in (2, 4)
    ]


def test_one_slow_pass_is_no_drift(tmp_path):
    def cold_start(row):
        return 1.3 if row["repeat"] == 1 else 1

    rows = made_up(tmp_path, cold_start, POINT, queries=[1, 6, 9], noise=0.005).queries
    assert drift(rows) < 0.03


def test_a_slowdown_on_the_driver_is_traced_there(compared):
    assert "s in the driver" in compared(lambda row: usual(row) | {"graph_s": 2}, status=1)


def test_an_uncertain_gain_is_not_called_the_same():
    counts = dict.fromkeys(["repeats_base", "repeats_new"], 3)
    rows = pd.DataFrame(counts | {"spread_base": 0.15, "spread_new": 0.15, "ratio": [0.75]})
    assert significance.Test(0.1, 1).judge(rows, 0.03)["verdict"][0] == "unclear"
